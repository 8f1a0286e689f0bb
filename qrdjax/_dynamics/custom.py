"""A dynamic from the user's own function."""

import copy
import functools
from collections.abc import Callable
from typing import Any, Literal, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from .._arrays import Array, is_traced, namespace, on_host
from ..games._payoffs import AbstractPayoffs, Scalar, Stacked
from . import probes
from .base import AbstractDynamics
from .chart import AbstractChart
from .fingerprint import Fingerprint, fingerprint

Rule = Callable[[Float[Array, " actions"], Float[Array, " actions"]], Float[Array, " actions"]]
Rows = Float[Array, "rows actions"]

# The host calls the function on blocks of one size, so that one compilation serves every call.
_HOST_BLOCK = 512


class Custom(AbstractDynamics):
    """Your own vector field.

    Args:
        function: From one player's mixed action and its payoff vector, in the game's own units,
            to that player's ẋ. It must be written with `jax.numpy`. If it is an Equinox module,
            `jit`, `vmap` and `grad` reach its parameters.
        name: For reports. By default the function's own.
        rests_at: "nash" if it stops only at Nash equilibria (of a face, if it keeps faces), and
            "quantal" if only at quantal response equilibria.
        smooth: False if the field has kinks at its rest points.
        keeps_faces: Whether an unplayed action stays unplayed. By default the function is probed.
    """

    function: Rule
    name: str = eqx.field(static=True)
    rests_at: Literal["nash", "quantal", "anywhere"] = eqx.field(static=True)
    smooth: bool = eqx.field(static=True)
    keeps_faces: bool | None = eqx.field(static=True)
    # False once the function is seen to ignore a constant added to a player's payoffs.
    _reads_level: bool = eqx.field(static=True)
    _fingerprint: Fingerprint = eqx.field(static=True)

    def __init__(
        self,
        function: Rule,
        *,
        name: str | None = None,
        rests_at: Literal["nash", "quantal", "anywhere"] = "anywhere",
        smooth: bool = True,
        keeps_faces: bool | None = None,
    ):
        if not callable(function):
            raise ValueError(f"function must be callable as f(x, u), but got {function!r}")
        if rests_at not in ("nash", "quantal", "anywhere"):
            raise ValueError(f"rests_at must be 'nash', 'quantal' or 'anywhere', not {rests_at!r}")
        own_name = getattr(function, "__name__", type(function).__name__)
        self.function = function
        self.name = own_name.replace("<lambda>", "custom") if name is None else str(name)
        self.rests_at, self.smooth, self.keeps_faces = rests_at, bool(smooth), keeps_faces
        self._reads_level, self._fingerprint = True, Fingerprint()

    def motion(self, x: Stacked, u: Stacked, mask: Bool[Array, "players actions ..."]) -> Stacked:
        xp = namespace(x, u)
        counts = np.asarray(mask).reshape(x.shape[:2]).sum(1)
        evaluate = functools.partial(_on_host, self._fingerprint) if xp is np else _on_rows
        parts, order = [], []
        # Players with equally many actions share one call, and the function never sees padding.
        for count in np.unique(counts):
            players = np.flatnonzero(counts == count)
            own_x, own_u = (xp.moveaxis(part[players, :count], 1, -1) for part in (x, u))
            rows = evaluate(self.function, own_x.reshape(-1, count), own_u.reshape(-1, count))
            xp_rows = namespace(rows)
            rows = xp_rows.pad(rows, [(0, 0), (0, x.shape[1] - count)])
            parts.append(xp_rows.moveaxis(rows.reshape(own_x.shape[:-1] + x.shape[1:2]), -1, 1))
            order.extend(players)
        return namespace(parts).concatenate(parts)[np.argsort(order)]

    def motion_in(self, x: Stacked, payoffs: AbstractPayoffs, scale: Scalar) -> Stacked:
        u = payoffs.vectors(x)
        if self._reads_level:
            u = u + payoffs.baseline(x)[:, None]
        return self.motion(x, scale * u, payoffs.mask)

    def chart(
        self, payoffs: AbstractPayoffs, scale: Scalar, *, keep_time: bool
    ) -> tuple[AbstractChart, Scalar]:
        dynamics = self.fitted(payoffs.shape)
        if not is_traced(self, payoffs, scale):
            with jax.ensure_compile_time_eval():
                dynamics = dynamics._checked(*on_host((payoffs, scale)))
        return AbstractDynamics.chart(dynamics, payoffs, scale, keep_time=keep_time)

    def fitted(self, shape: tuple[int, ...]) -> Self:
        rows = [np.ones((1, count), np.float32) for count in sorted(set(shape))]
        call = lambda: [_on_rows(self.function, *[jnp.array(row)] * 2) for row in rows]
        if "= random_bits[" in str(jax.make_jaxpr(call)()):
            raise ValueError(
                f"the function {self.name!r} must not draw random numbers, since rest points are "
                "checked in float64, where a key gives others: draw them once, outside it"
            )
        return self._with("_fingerprint", fingerprint(self.function, call))

    def describe(self) -> str:
        return self.name

    def _checked(self, payoffs: AbstractPayoffs, scale: Scalar) -> Self:
        """Refuses a field that leaves the simplex, and returns the form to integrate."""
        x, (faces, dropped) = (
            probes.inner_profiles(payoffs.mask),
            probes.face_profiles(payoffs.mask),
        )
        inner = self.motion_in(x, payoffs, scale)
        if is_traced(inner):  # the function closes over a traced value
            return self
        outer = self.motion_in(np.where(dropped, 0, faces), payoffs, scale)
        if not (np.isfinite(inner).all() and np.isfinite(outer).all()):
            raise ValueError(f"the function {self.name!r} gives NaN or an infinity in this game")
        level = abs(payoffs.baseline(x)).max()
        slack = 1e-5 * probes.pace(inner) + 1e-13 * level * scale
        if (leak := abs(inner.sum(1)).max()) > slack:
            raise ValueError(
                f"the function {self.name!r} must conserve probability, so its result must add "
                f"up to 0, but it adds up to as much as {leak:.3g}"
            )
        if (outflow := np.where(dropped, outer, 0).min()) < -slack:
            raise ValueError(
                f"the function {self.name!r} leaves the simplex: it gives ẋ = {outflow:.3g} "
                "for an action whose probability is 0"
            )
        # A large constant in the payoffs would swamp float32. Where it has no effect, it goes.
        centred = self._with("_reads_level", False)
        if level > 8 and abs(centred.motion_in(x, payoffs, scale) - inner).max() <= slack / 10:
            return centred
        return self

    def _with(self, field: str, value: Any) -> Self:
        changed = copy.copy(self)
        object.__setattr__(changed, field, value)  # `eqx.tree_at` cannot reach a static field
        return changed


def _on_rows(function: Rule, x: Rows, u: Rows) -> Rows:
    try:
        motion = jax.vmap(lambda x, u: jnp.asarray(function(x, u)))(x, u)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise ValueError(
            "the function of a custom dynamic must be written with jax.numpy, with no `if` on "
            f"its arguments: {str(error).splitlines()[0]}"
        ) from None
    except TypeError as error:
        raise ValueError(
            f"the function of a custom dynamic failed as f(x, u) for {x.shape[1]} actions: {error}"
        ) from None
    if motion.shape != x.shape:
        raise ValueError(
            "the function of a custom dynamic must give one number per action, "
            f"shape {x.shape[1:]}, but gave shape {motion.shape[1:]}"
        )
    return motion.astype(x.dtype)


@eqx.filter_jit
def _on_block(fingerprint: Fingerprint, function: Rule, x: Rows, u: Rows) -> Rows:
    motion = _on_rows(function, x, u)
    # A formula such as x·log x has a limit on the boundary, but no value.
    inside = _on_rows(function, jnp.where(x > 0, x, 1e-150), u)
    return jnp.where(jnp.isfinite(motion).all(1, keepdims=True), motion, inside)


def _on_host(fingerprint: Fingerprint, function: Rule, x: Rows, u: Rows) -> Any:
    """The function in float64, which finite differences need."""
    blocks = lambda rows: np.resize(rows, (len(x) // _HOST_BLOCK + 1, _HOST_BLOCK, x.shape[1]))
    with jax.enable_x64(True):
        parts = [
            _on_block(fingerprint, function, *pair)
            for pair in zip(blocks(x), blocks(u), strict=True)
        ]
        if is_traced(parts):
            return jnp.concatenate(parts)[: len(x)].astype(np.float32)
    return np.concatenate(parts)[: len(x)]

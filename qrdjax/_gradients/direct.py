"""The direct term: how the metric changes at the limits, which move too if they are mixed."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Bool, Int

from .._arrays import Array, distance
from ..equilibria._regret import shortfalls
from ..games._payoffs import Stacked
from .boundary import add
from .labels import Flags, Limits
from .metrics import SAME_LIMIT
from .model import Model
from .stages import if_any, stage

# Normalised payoffs this close are tied, as far as an orbit at rest can show.
_TIE = 1e-5
# A rest point that moves this much faster than the payoffs is taken to be singular.
_MOST_SENSITIVE = 1e4
# Once a block has so many irregular limits, its other unproved ones are not examined.
_MOST_IRREGULAR = 16

Support = Bool[Array, "players actions *lanes"]


def direct_term(model: Model, limits: Limits) -> tuple[Any, Int[Array, ""]]:
    """The term summed over starts, and how many end where it is not defined."""
    x, doubtful, term = _at_fixed_limits(model, limits)
    return if_any(doubtful, lambda term: _with_motion(model, x, doubtful, term[0]), term)


@stage
def _at_fixed_limits(model: Model, limits: Limits) -> tuple[Stacked, Flags, tuple[Any, Array]]:
    """The limits, those that are not proved strict, and the term if none of them moved."""
    x = jnp.where(limits.known, limits.x, limits.x[..., limits.known.argmax(), None])
    total = eqx.filter_grad(lambda model: (limits.known * model.metric(x)).sum())(model)
    return x, limits.known & ~limits.certified, (total, jnp.int32(0))


@stage
def _with_motion(model: Model, x: Stacked, doubtful: Flags, total: Any) -> tuple[Any, Array]:
    if model.dynamics.rests_at == "nash":
        played = _support(model, x)
        pure = (played.sum(1) == 1).all(0)
        doubtful &= ~(pure & _is_untied(model, played.astype(x.dtype), played))

    # Starts that share a limit share one linear solve.
    def add_limit(carry: Any) -> Any:
        left, total, irregular, failures = carry
        lane = left.argmax()
        point = x[..., lane]
        alike = left & (distance(x, point[..., None]) < SAME_LIMIT / 5)
        alike = alike.at[lane].set(True)
        gradient, regular = moving_limit(model, point)
        count = alike.sum(dtype=jnp.int32)
        gradient = jax.tree.map(lambda leaf: jnp.where(regular, count * leaf, 0), gradient)
        return (
            left & ~alike,
            add(total, gradient),
            irregular + count * ~regular,
            failures + ~regular,
        )

    unfinished = lambda carry: carry[0].any() & (carry[3] < _MOST_IRREGULAR)
    carry = (doubtful, total, jnp.int32(0), jnp.int32(0))
    left, total, irregular, _ = jax.lax.while_loop(unfinished, add_limit, carry)
    return total, irregular + left.sum(dtype=jnp.int32)


def moving_limit(model: Model, x: Stacked) -> tuple[Any, Bool[Array, ""]]:
    """The metric's gradient through one rest point's motion, and whether that point is regular."""
    support = _support(model, x[..., None])[..., 0]
    x = jnp.where(support, x, 0)
    x /= x.sum(1, keepdims=True)
    jacobian = jax.jacfwd(lambda x: _residual(model, x, support))(x).reshape(x.size, x.size)
    inverse = jnp.linalg.inv(jacobian)
    regular = abs(inverse).max() < _MOST_SENSITIVE
    if model.dynamics.rests_at == "nash":
        regular &= _is_untied(model, x[..., None], support[..., None])[0]
    # A metric may be infinitely steep where a probability cannot move anyway.
    free = support & (support.sum(1, keepdims=True) > 1)
    slope = jnp.where(free, jax.grad(lambda x: model.metric(x[..., None])[0])(x), 0)
    costate = -(slope.reshape(-1, 1) * inverse).sum(0).reshape(x.shape)
    gradient = eqx.filter_grad(lambda model: (costate * _residual(model, x, support)).sum())
    return gradient(model), regular


def _residual(model: Model, x: Stacked, support: Support) -> Stacked:
    """As many equations as probabilities, which pin down a regular rest point."""
    if model.dynamics.rests_at == "nash":
        # Equal payoffs do so better than a field that vanishes on faces, or has kinks there.
        drive = model.payoffs.vectors(x[..., None])[..., 0]
    else:
        drive = model.dynamics.motion_in(x[..., None], model.payoffs, model.setup.scale)[..., 0]
        drive /= jax.lax.stop_gradient(model.setup.time_scale)
    drive = jnp.where(support, drive, 0)
    drive -= drive.sum(1, keepdims=True) / support.sum(1, keepdims=True)
    return jnp.where(support, drive + x.sum(1, keepdims=True) - 1, x)


def _support(model: Model, x: Stacked) -> Support:
    """The actions that are played at the rest points near these ends of orbits."""
    if model.dynamics.rests_at != "nash":
        return x > _TIE
    # An action that is fading has a probability no greater than what it loses.
    played = x > jnp.maximum(30 * shortfalls(model.payoffs, x), _TIE)
    return played | (x == x.max(1, keepdims=True))


def _is_untied(model: Model, x: Stacked, support: Support) -> Flags:
    """Whether each unplayed action pays clearly less, or else more, on a face that traps it."""
    u = model.payoffs.vectors(x)
    gain = u - (x * u).sum(1, keepdims=True)
    return (support | ~model.payoffs.mask[..., None] | (abs(gain) > _TIE / 10)).all((0, 1))

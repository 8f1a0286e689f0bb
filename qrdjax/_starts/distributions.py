"""Distributions of starts that are drawn on the device, and differentiable in their parameters."""

import abc
from collections.abc import Callable
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from .._arrays import Array, is_traced, namespace
from .._dynamics.chart import Start
from .._dynamics.fingerprint import Fingerprint, fingerprint
from .._inputs import instance, non_negative, real_array, real_scalar, require
from ..games._payoffs import Stacked
from ..games._profiles import Profile, checked_profile, pad_and_stack, stack, unstack
from .draws import AbstractDistribution, Uniform
from .gamma import log_gamma_quantile

Mask = Bool[Array, "players actions 1"]
Shape = tuple[int, ...]

# Past these, float32 cannot tell a start from a vertex, or from the mean.
LEAST_CONCENTRATION, MOST_CONCENTRATION = 1e-9, 1e7


class AbstractFitted(AbstractDistribution):
    """A distribution that has to be checked against a game's numbers of actions."""

    @abc.abstractmethod
    def fitted(self, shape: Shape) -> AbstractDistribution:
        """The distribution to draw from in a game of this shape."""


def fitted(distribution: Any, shape: Shape) -> AbstractDistribution:
    """A distribution for the device, checked against a game. It may be traced."""
    instance(distribution, AbstractDistribution, "distribution", "qj.starts.Dirichlet(0.5)")
    return distribution.fitted(shape) if isinstance(distribution, AbstractFitted) else distribution


class Dirichlet(AbstractFitted):
    """Each player's start is Dirichlet, independently. Below 1 it favours the boundary.

    Args:
        concentration: One number; one for each action; or for each player, one for each action.
    """

    concentration: Float[Array, "*actions"] | Profile

    def __init__(self, concentration: Any):
        is_vector = lambda value: isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
        if is_vector(concentration) and any(is_vector(part) for part in concentration):
            self.concentration = tuple(
                _concentration(part, f"concentration[{k}]") for k, part in enumerate(concentration)
            )
        else:
            self.concentration = _concentration(concentration, "concentration")

    def fitted(self, shape: Shape) -> Self:
        given = self.concentration
        vectors = given if isinstance(given, tuple) else (given,) * len(shape)
        if len(vectors) != len(shape):
            raise ValueError(
                f"concentration has {len(vectors)} vectors, but there are {len(shape)} players"
            )
        for k, (vector, count) in enumerate(zip(vectors, shape, strict=True)):
            if vector.ndim and vector.shape != (count,):
                raise ValueError(
                    f"concentration has shape {vector.shape} for player {k + 1}, "
                    f"who has {count} actions"
                )
        if not isinstance(given, tuple):
            return self
        full = [vector + np.zeros(count) for vector, count in zip(vectors, shape, strict=True)]
        return type(self)(full)

    def transform(self, uniforms: Stacked, mask: Mask) -> Start:
        given = self.concentration
        table = pad_and_stack(given) if isinstance(given, tuple) else given.reshape(1, -1)
        return _dirichlet(table[..., None], uniforms, mask)


class Near(AbstractFitted):
    """Dirichlet(1 + concentration·x), whose mode is the profile x. Every start is interior.

    Args:
        profile: The centre. It may be pure.
        concentration: 0 is uniform. A played action strays by about 1/√concentration, and an
            unplayed one by about 1/concentration.
    """

    profile: Profile
    concentration: Float[Array, ""]

    def __init__(self, profile: Any, concentration: Any = 100.0):
        try:
            shape = tuple(len(vector) for vector in profile)
        except TypeError:
            raise ValueError("profile must have one probability vector per player") from None
        self.profile = checked_profile(profile, shape, "profile")
        self.concentration = require(
            non_negative(real_scalar(concentration, "concentration"), "concentration"),
            lambda value: value <= MOST_CONCENTRATION,
            f"concentration must be at most {MOST_CONCENTRATION:g}",
        )

    def fitted(self, shape: Shape) -> Self:
        checked_profile(self.profile, shape, "profile")
        return self

    def transform(self, uniforms: Stacked, mask: Mask) -> Start:
        return _dirichlet(1 + self.concentration * stack(self.profile)[..., None], uniforms, mask)


class Shared(AbstractFitted):
    """All players start at one point: the first player's draw from `distribution`."""

    distribution: AbstractDistribution

    def __init__(self, distribution: AbstractDistribution | None = None):
        self.distribution = Uniform() if distribution is None else distribution
        instance(self.distribution, AbstractDistribution, "distribution", "qj.starts.Uniform()")

    def fitted(self, shape: Shape) -> Self:
        check_alike(shape)
        return type(self)(fitted(self.distribution, shape))

    def transform(self, uniforms: Stacked, mask: Mask) -> Start:
        start = self.distribution.transform(uniforms, mask)
        return Start(*(jnp.broadcast_to(part[:1], part.shape) for part in start))


class Transform(AbstractFitted):
    """Your own distribution, drawn on the device.

    Args:
        function: From one vector per player, with a uniform number in (0, 1) for each action, to
            one profile. It must be written with `jax.numpy`. If it is an Equinox module,
            gradients reach its parameters.
    """

    function: Callable[[Profile], Any]

    def __check_init__(self) -> None:
        if not callable(self.function):
            raise ValueError(f"function must be callable, but got {self.function!r}")

    def fitted(self, shape: Shape) -> AbstractDistribution:
        bound = _BoundTransform(self.function, shape)
        trials = np.random.default_rng(0).uniform(1e-6, 1 - 1e-6, (len(shape), max(shape), 256))
        values = _transformed(self.function, jnp.asarray(trials), shape)
        if not is_traced(values):
            checked_profile(values, shape, "the transform's result")
        return bound

    def transform(self, uniforms: Stacked, mask: Mask) -> Start:
        shape = tuple(np.asarray(mask).sum((1, 2)).tolist())
        return _BoundTransform(self.function, shape).transform(uniforms, mask)


class _BoundTransform(AbstractDistribution):
    """The function is kept in two parts, so that every leaf is an array."""

    arrays: Any
    rest: Any = eqx.field(static=True)
    shape: Shape = eqx.field(static=True)
    _fingerprint: Fingerprint = eqx.field(static=True)

    def __init__(self, function: Callable[[Profile], Any], shape: Shape):
        self.arrays, self.rest = eqx.partition(function, eqx.is_array)
        self.shape = shape
        call = lambda: _transformed(function, jnp.ones((len(shape), max(shape), 1)), shape)
        self._fingerprint = fingerprint(function, call)

    def transform(self, uniforms: Stacked, mask: Mask) -> Start:
        function = eqx.combine(self.arrays, self.rest)
        # One lane at a time, so that a rare bad start is unresolved and spoils no other.
        check = lambda profile: checked_profile(profile, self.shape, "the transform's result")
        x = stack(jax.vmap(check)(_transformed(function, uniforms, self.shape)))
        return Start(x, jnp.where(x == 0, -np.inf, jnp.log(jnp.where(x == 0, 1, x))))


class BrokenStick(AbstractDistribution):
    """Uniform, from one number fewer than a player has actions. Sobol points gain from that."""

    def transform(self, uniforms: Stacked, mask: Mask) -> Start:
        later = mask.sum(1, keepdims=True) - 1 - np.arange(mask.shape[1])[:, None]
        log_kept = jnp.log(uniforms) / jnp.maximum(later, 1)
        log_left = jnp.pad(log_kept[:, :-1].cumsum(1), [(0, 0), (1, 0), (0, 0)])
        log_x = log_left + jnp.where(later > 0, jnp.log(-jnp.expm1(log_kept)), 0)
        log_x = jnp.where(mask, log_x, -np.inf)
        return Start(jnp.exp(log_x), log_x)


def check_alike(shape: Shape) -> None:
    if len(set(shape)) > 1:
        raise ValueError(f"players can share a start only with equally many actions, not {shape}")


def _transformed(function: Callable[[Profile], Any], uniforms: Stacked, shape: Shape) -> Profile:
    one = lambda numbers: tuple(jnp.asarray(vector) for vector in function(numbers))
    try:
        return jax.vmap(one)(unstack(uniforms, shape))
    except TypeError as error:  # which includes JAX's complaints about NumPy
        raise ValueError(
            "a transform must be written with jax.numpy, and take one vector of uniform "
            f"numbers per player to a profile: {str(error).splitlines()[0]}"
        ) from None


def _dirichlet(concentration: Array, uniforms: Stacked, mask: Mask) -> Start:
    # Padding has a concentration of 0 or none; either way it needs a harmless one.
    concentration = namespace(concentration).where(concentration == 0, 1.0, concentration)
    log_weight = jnp.where(mask, log_gamma_quantile(concentration, uniforms), -np.inf)
    log_x = jax.nn.log_softmax(log_weight, 1)
    return Start(jnp.exp(log_x), log_x)


def _concentration(value: Any, name: str) -> Array:
    array = real_array(value, name)
    if array.ndim > 1:
        raise ValueError(f"{name} must be a number or a vector, but has shape {array.shape}")
    return require(
        array,
        lambda entries: (entries >= LEAST_CONCENTRATION) & (entries <= MOST_CONCENTRATION),
        f"{name} must be between {LEAST_CONCENTRATION:g} and {MOST_CONCENTRATION:g}",
    )

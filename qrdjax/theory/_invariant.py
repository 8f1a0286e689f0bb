"""The constant of motion, in logarithms so that it neither overflows nor cancels.

With p a player's part of the mixed equilibrium, ψ_q(x) = Σᵢ ∫ (t − pᵢ) t^(−q) dt from pᵢ to xᵢ.
With L = log(xᵢ/pᵢ), term i is pᵢ^(2−q) · L² · exp[0, (1−q)L, (2−q)L], a divided difference of
exp. That is smooth in q, and has no special case at 1 or 2.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from .._arrays import Array, across_lanes, constant, namespace, on_device
from ..games._game import Game
from ..games._payoffs import PerLane, Stacked
from ..games._profiles import checked_profile, stack
from ._saddle import SHAPE, Saddle, saddle_of

# Stands for log 0. It is far enough for any q < 1 that float32 can tell from 1.
_LOG_ZERO = -1e12
# Series serve below this, where the closed forms cancel. The terms reach float64's precision.
_SERIES_BELOW, _TERMS = 0.5, 14


def invariant(game: Game, q: Any, profile: Any, *, compressed: bool = False) -> PerLane:
    """Ψ_q at a profile, or at each of a batch. It is constant while an orbit is off the boundary.

    It is 0 on the stable and unstable manifolds. For q ≥ 1 it is infinite on the boundary, and NaN
    in the corners.

    Args:
        q: A number, or a `qj.QRD`, which may give each player its own q and rate.
        compressed: Gives arcsinh Ψ_q, which is finite even where Ψ_q overflows.
    """
    return _invariant(*_prepared(game, q, profile), compressed)


def labels(game: Game, q: Any, starts: Any) -> Int[Array, "*batch"]:
    """For each start, the index in `strict_equilibria` of its limit, or -1 if it is neither."""
    return _labels(*_prepared(game, q, starts))


def log_term(mixed: Array, log_ratio: Array, q: Array) -> Array:
    """The logarithm of one action's term in ψ_q, leaving out its factor L²."""
    return (2 - q) * jnp.log(mixed) + _log_exp_difference((1 - q) * log_ratio, (2 - q) * log_ratio)


def _prepared(game: Game, q: Any, profile: Any) -> tuple[Saddle, Stacked]:
    """The saddle, and log(x/p). Concrete input gets it in float64, before any rounding."""
    saddle = saddle_of(game, q)
    x = saddle.relabelled(stack(checked_profile(profile, SHAPE, "profile")))
    xp, mixed = namespace(saddle, x), across_lanes(saddle.mixed, x)
    near = x > mixed / 2
    close = xp.log1p(xp.where(near, x - mixed, 0) / mixed)
    far = xp.log(xp.where(near | (x == 0), mixed, x) / mixed)
    return on_device((saddle, xp.where(x == 0, _LOG_ZERO, close + far)))


def _difference(saddle: Saddle, log_ratio: Stacked) -> tuple[PerLane, PerLane, Array]:
    """Ψ_q as a factor and an exponent, and whether each player's ψ_q is infinite."""
    mixed, weight, q = (across_lanes(part, log_ratio) for part in saddle[:3])
    exponents = weight + log_term(mixed, log_ratio, q)
    largest = constant(exponents.max((0, 1)))
    first, second = (log_ratio**2 * jnp.exp(exponents - largest)).sum(1)
    return first - second, largest, ((log_ratio == _LOG_ZERO) & (q >= 1)).any(1)


@functools.partial(jax.jit, static_argnums=2)
def _invariant(saddle: Saddle, log_ratio: Stacked, compressed: bool) -> PerLane:
    factor, exponent, infinite = _difference(saddle, log_ratio)
    log_size = exponent + jnp.log(abs(jnp.where(factor == 0, 1, factor)))
    large = (log_size > 20) & (factor != 0)
    value = factor * jnp.exp(jnp.minimum(jnp.where(large, 0, exponent), 80))
    log_size, sign = jnp.where(large, log_size, 0), jnp.sign(factor)
    if compressed:
        value = jnp.where(large, sign * (log_size + math.log(2)), jnp.arcsinh(value))
    else:
        value = jnp.where(large, sign * jnp.exp(log_size), value)
    return value + jnp.where(infinite[0], np.inf, 0) - jnp.where(infinite[1], np.inf, 0)


@jax.jit
def _labels(saddle: Saddle, log_ratio: Stacked) -> Int[Array, "*batch"]:
    factor, _, infinite = _difference(saddle, log_ratio)
    first, second = jnp.sign(log_ratio[:, 1] - log_ratio[:, 0])
    # Where the players lean different ways, the one with the greater ψ_q prevails.
    lead = jnp.where(infinite.any(0), 1.0 * infinite[0] - infinite[1], jnp.sign(factor))
    lean = first * (1 + lead) + second * (1 - lead)
    return jnp.select([lean < 0, lean > 0], [0, 1], -1)


def _log_exp_difference(a: Array, b: Array) -> Array:
    """The logarithm of exp's divided difference at 0, a and b."""
    # Swaps, since `maximum` would give each of two equal points half of the same gradient.
    ordered = lambda u, v: (jnp.where(u <= v, u, v), jnp.where(u <= v, v, u))
    low, high = ordered(a, b)
    low, middle = ordered(low, 0 * low)
    middle, high = ordered(middle, high)
    near, far = high - middle, high - low
    small = far < _SERIES_BELOW
    u, v = -jnp.where(small, near, 0), -jnp.where(small, far, 0)
    series, power, polynomial = 0.5, 1.0, 1.0
    for order in range(1, _TERMS):
        power = power * u
        polynomial = polynomial * v + power
        series += polynomial / float(math.factorial(order + 2))
    closed = _mean_decay(near) - jnp.exp(-near) * _mean_decay(middle - low)
    return high + jnp.log(jnp.where(small, series, closed)) - jnp.log(jnp.where(small, 1, far))


def _mean_decay(t: Float[Array, "..."]) -> Float[Array, "..."]:
    """(1 − e^(−t))/t for t ≥ 0, with a gradient that stays right near 0."""
    small = t < _SERIES_BELOW
    short, long, series = jnp.where(small, t, 0), jnp.where(small, 1, t), 1.0
    for order in range(_TERMS, 1, -1):
        series = 1 - short * series * (1 / order)
    return jnp.where(small, series, (1 - jnp.exp(-long)) / long)

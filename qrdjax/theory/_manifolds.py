"""The four branches of the invariant's zero set, which leave the saddle for the corners.

On a branch, each player has gone a fraction of the way from the saddle to a pure action. In the
logits of those fractions a branch is a rising curve, so it meets each line on which they have a
given sum exactly once, whatever q is and however near the saddle lies to an edge.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optimistix
from jaxtyping import Float, Int

from .._arrays import Array, float_dtype, on_device
from .._inputs import whole_number
from ..games._game import Game
from ..games._profiles import Profile, unstack
from ._invariant import log_term
from ._saddle import SHAPE, Saddle, saddle_of

# For each branch, the action that each player is heading for.
STABLE, UNSTABLE = np.array([[1, 0], [0, 1]]), np.array([[1, 1], [0, 0]])
_REACH = 32.0
_MOST_POINTS = 1_000_000


def stable_manifold(game: Game, q: Any, points: int = 401) -> Profile:
    """The separatrix: the starts that end at the mixed equilibrium, in order from edge to edge.

    It gives a (points, 2) array per player. With an odd count, the middle one is the equilibrium.
    """
    return _manifold(game, q, points, STABLE)


def unstable_manifold(game: Game, q: Any, points: int = 401) -> Profile:
    """The orbits that leave the mixed equilibrium, as far as the boundary."""
    return _manifold(game, q, points, UNSTABLE)


def sum_range() -> tuple[float, float]:
    """The sums of logits that matter. Past the upper one, ψ_q's slope may be lost in rounding."""
    return -30.0, min(30.0, -math.log(np.finfo(float_dtype()).eps))


@functools.partial(jnp.vectorize, excluded={0}, signature="(2),()->(2)")
def branch_logits(
    saddle: Saddle, heading: Int[Array, " 2"], total: Float[Array, ""]
) -> Float[Array, " 2"]:
    """The point of a branch at which the players' logits add up to `total`."""
    gaining, losing = saddle.mixed[np.arange(2), heading], saddle.mixed[np.arange(2), 1 - heading]
    logits = lambda split: total / 2 + np.array([1, -1]) * split

    def imbalance(split: Array) -> Array:
        logit = logits(split)
        log_ratio = jnp.stack(
            [jnp.log1p(losing / gaining * jax.nn.sigmoid(logit)), jax.nn.log_sigmoid(-logit)]
        )
        terms = log_term(jnp.stack([gaining, losing]), log_ratio, saddle.q)
        first, second = saddle.log_weight + jnp.logaddexp(*(terms + 2 * jnp.log(abs(log_ratio))))
        return first - second

    def bisect(function: Any, guess: Array) -> Array:
        halvings = 26 if guess.dtype == np.float32 else 42
        return optimistix.root_find(
            lambda split, _: function(split),
            optimistix.Bisection(rtol=0, atol=0, flip=False),
            guess,
            options={"lower": -_REACH, "upper": _REACH},
            max_steps=halvings,
            throw=False,
        ).value

    # Optimistix's own adjoint raises on a NaN, which a bad traced value must pass through.
    split = jax.lax.custom_root(
        imbalance, 0 * total, bisect, lambda slope, y: y / slope(1 + 0 * total)
    )
    return logits(split + 0 * saddle.q.sum())


def _manifold(game: Game, q: Any, points: int, headings: Int[np.ndarray, "2 2"]) -> Profile:
    saddle = saddle_of(game, q)
    place = np.linspace(-1, 1, whole_number(points, "points", 2, _MOST_POINTS))
    fraction = np.clip(abs(place), 1e-12, 1 - 1e-12)
    totals = np.clip(2 * np.log(fraction / (1 - fraction)), *sum_range())
    moved = abs(place) > 1e-12
    return unstack(_trace(*on_device((saddle, headings[1 * (place > 0)], totals, moved))), SHAPE)


@jax.jit
def _trace(
    saddle: Saddle,
    headings: Int[Array, "points 2"],
    totals: Float[Array, " points"],
    moved: Array,
) -> Float[Array, "2 2 points"]:
    logits = branch_logits(saddle, headings, totals).T[:, None]
    target, mixed = jax.nn.one_hot(headings.T, 2, axis=1), saddle.mixed[..., None]
    x = jax.nn.sigmoid(logits) * target + jax.nn.sigmoid(-logits) * mixed
    return saddle.relabelled(jnp.where(moved, x, mixed))

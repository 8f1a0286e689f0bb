"""Finds where short random arcs through the starts cross from one basin into another.

A start is a function of a standard normal vector g. With g' independent of it, every point of
g·cos τ + g'·sin τ is standard normal too, so the arcs sample the boundaries fairly.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int

from .._arrays import Array, distance
from .._dynamics.chart import Start
from .._limits.flow import Lanes, select
from .._limits.pool import PoolShape
from ..games._payoffs import Scalar, Stacked
from .labels import Flags, Limits, limits_of
from .metrics import SAME_LIMIT, AbstractMetric
from .model import Indices, Model, Starts
from .stages import stage, while_any

# An arc that leaves a basin and comes back is missed. That bias falls with the arc's length.
ARC_LENGTH = 0.2
HALVINGS = 10
# By then a bracket seldom holds a third basin, so one whose ends score alike can be dropped.
_HALVINGS_BEFORE_DROPPING = 4
# Rice's formula: the expected number of crossings for each unit of boundary.
CROSSINGS_PER_BOUNDARY = ARC_LENGTH * np.sqrt(2 / np.pi)


class Arcs(NamedTuple):
    origin: Stacked
    heading: Stacked

    def normals(self, angle: Lanes) -> Stacked:
        return self.origin * jnp.cos(angle) + self.heading * jnp.sin(angle)

    def take(self, lanes: Indices) -> "Arcs":
        return Arcs(*(part.take(lanes, -1, mode="clip") for part in self))


class Crossings(NamedTuple):
    arcs: Arcs
    low: Lanes  # the angles on either side of the boundary
    high: Lanes
    jump: Lanes  # the metric at the low end less that at the high end, times the weight


class _End(NamedTuple):
    angle: Lanes
    x: Stacked  # -1 if there is no limit
    value: Lanes


class _Search(NamedTuple):
    """Turn 0 labels the starts, turn 1 the far ends, and the rest halve."""

    turn: Int[Array, ""]
    angle: Lanes  # where the active arcs are labelled in this turn
    active: Flags
    try_fast: Bool[Array, ""]
    first: Limits
    low: _End
    high: _End
    weight: Lanes  # 0 for an arc that is done with
    stand_in: Scalar  # the value of a start without a limit
    jump: Lanes


def start_from(starts: Starts, normals: Stacked) -> Start:
    edge = 2.0**-24  # as far out as the drawn uniforms go
    return starts.transform(jnp.clip(jax.lax.erfc(-normals * 0.5**0.5) / 2, edge, 1 - edge))


def find_crossings(
    model: Model, indices: Indices, wanted: Flags, shape: PoolShape, try_fast: Bool[Array, ""]
) -> tuple[Limits, Crossings]:
    """The limits of these starts, and a narrow bracket on each of their arcs that crosses."""
    arcs, coins, search = _draw(model.starts, indices, wanted, try_fast)

    # As one loop, the integrators are compiled once.
    def take_turn(search: _Search) -> _Search:
        starts_at = jax.tree_util.Partial(_along, model.starts, arcs, search.angle)
        limits = limits_of(model.setup, starts_at, search.active, shape, search.try_fast)
        return _narrow(search, limits, model.metric, model.centre, coins)

    search = while_any(lambda search: search.active, take_turn, search)
    return search.first, Crossings(arcs, search.low.angle, search.high.angle, search.jump)


@stage
def _draw(
    starts: Starts, indices: Indices, wanted: Flags, try_fast: Bool[Array, ""]
) -> tuple[Arcs, Int[Array, " lanes"], _Search]:
    """The arcs, random bits for each, and a search that has not begun."""
    numbers = jax.lax.map(lambda stream: starts.uniforms(indices, stream), jnp.arange(3))
    arcs = Arcs(*(2**0.5 * jax.lax.erf_inv(2 * numbers[:2] - 1)))
    coins = (numbers[2, 0, 0] * 2**23).astype(jnp.int32)
    zeros, x = jnp.zeros(len(indices), numbers.dtype), jnp.zeros_like(arcs.origin)
    end, weight, first = _End(zeros, x, zeros), wanted.astype(x.dtype), Limits(x, wanted, wanted)
    rest = (first, end, end, weight, zeros[0], zeros)
    search = _Search(jnp.int32(0), zeros, wanted, try_fast, *rest)
    return arcs, coins, search


def _along(starts: Starts, arcs: Arcs, angle: Lanes, lanes: Indices) -> Start:
    return start_from(starts, arcs.take(lanes).normals(angle[lanes]))


@stage
def _narrow(
    search: _Search, limits: Limits, metric: AbstractMetric, centre: Scalar, coins: Array
) -> _Search:
    turn, active, low, high = search.turn, search.active, search.low, search.high
    value = metric(limits.x) - centre
    mean = jnp.where(limits.known, value, 0).sum() / jnp.maximum(limits.known.sum(), 1)
    stand_in = search.stand_in
    if not metric.zero_without_limit:
        stand_in = jnp.where(turn == 0, mean, stand_in)
    new = _End(search.angle, *select(limits.known, (limits.x, value), (-1, stand_in)))

    before, after = _differ(low, new), _differ(new, high) & (turn > 1)
    # If both halves cross, one is kept at random and counts twice.
    keep_first = before & (~after | ((coins >> turn) & 1 == 1))
    low = select((turn == 0) | ((turn > 1) & ~keep_first), new, low)
    high = select(keep_first, new, high)
    weight = search.weight * (before.astype(value.dtype) + after)
    weight *= (turn <= _HALVINGS_BEFORE_DROPPING) | (low.value != high.value)
    # With most starts lacking a limit there is no value, and so nothing to differentiate.
    worthwhile = 2 * limits.known.sum() > active.sum()
    weight = jnp.where(turn == 0, search.weight * worthwhile, weight)
    return _Search(
        turn=turn + 1,
        angle=jnp.where(turn == 0, ARC_LENGTH, (low.angle + high.angle) / 2),
        active=(weight > 0) & (turn <= HALVINGS),
        try_fast=jnp.where(turn == 0, mostly_certified(limits, active), search.try_fast),
        first=select(turn == 0, limits, search.first),
        low=low,
        high=high,
        weight=weight,
        stand_in=stand_in,
        jump=jnp.where(weight > 0, weight * (low.value - high.value), 0),
    )


def mostly_certified(limits: Limits, wanted: Flags) -> Bool[Array, ""]:
    return 2 * limits.certified.sum() >= wanted.sum()


def _differ(a: _End, b: _End) -> Flags:
    return distance(a.x, b.x) > SAME_LIMIT

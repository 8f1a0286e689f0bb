"""The q-replicator dynamics."""

from typing import Any, ClassVar

import numpy as np
from jaxtyping import Bool, Float

from .._arrays import Array, across_lanes, constant, is_traced, namespace
from .._inputs import non_negative, positive
from ..games._payoffs import AbstractPayoffs, Scalar, Stacked
from .base import AbstractDynamics
from .chart import AbstractChart
from .log_charts import LogChart, ScoreChart
from .parameters import one_or_per_player, shown
from .player_charts import PacedChart, SplitChart
from .power_charts import PowerChart, ProjectionChart


class QRD(AbstractDynamics):
    """ẋᵢ = xᵢ^q · (uᵢ − Σ xⱼ^q uⱼ / Σ xⱼ^q), for any q ≥ 0.

    q = 1 is the replicator equation and q = 0 is projected gradient ascent. Below 1, an action
    dies in finite time and returns as soon as it pays more than the weighted mean.

    Args:
        q: One number, or one for each player.
        rates: A learning rate for each player. It multiplies that player's ẋ.
    """

    rests_at: ClassVar = "nash"

    q: Float[Array, "*players"]
    rates: Float[Array, "*players"] | None

    def __init__(self, q: Any, rates: Any = None):
        self.q = non_negative(one_or_per_player(q, "q"), "q")
        self.rates = (
            rates if rates is None else positive(one_or_per_player(rates, "rates"), "rates")
        )

    def motion(self, x: Stacked, u: Stacked, mask: Bool[Array, "players actions ..."]) -> Stacked:
        self._check_players(len(x))
        xp = namespace(self, x, u)
        q, live = across_lanes(xp.reshape(self.q, (-1,)), x), x != 0
        log_weight = q * xp.log(xp.where(live, x, 1.0))
        moving = live | ((q == 0) & _returning(u, live, mask))
        # Relative to the largest, or the mean would be 0/0 at large q.
        largest = constant(xp.where(moving, log_weight, -np.inf).max(1, keepdims=True))
        weight = moving * xp.exp(xp.where(moving, log_weight - largest, 0.0))
        mean = (weight * u).sum(1, keepdims=True) / weight.sum(1, keepdims=True)
        motion = weight * xp.exp(largest) * (u - mean)
        # At q = 1 the field is smooth at the boundary, and its slope there is not 0.
        motion = motion + ((q == 1) & ~live & mask) * x * (u - mean)
        if self.rates is None:
            return motion
        return across_lanes(xp.reshape(self.rates, (-1,)), x) * motion

    def chart(
        self, payoffs: AbstractPayoffs, scale: Scalar, *, keep_time: bool
    ) -> tuple[AbstractChart, Scalar]:
        self._check_players(len(payoffs.shape))
        chart = _chart_for(self.q.reshape(-1), payoffs.mask, keep_time)
        if self.rates is None:
            return chart, scale
        fastest = constant(self.rates.max())
        return PacedChart(chart, self.rates.reshape(-1) / fastest), scale * fastest

    def describe(self) -> str:
        return f"q = {shown(self.q)}" + (
            "" if self.rates is None else f"; rates {shown(self.rates)}"
        )

    def _check_players(self, players: int) -> None:
        for name, values in (("q", self.q), ("rates", self.rates)):
            if values is not None and values.ndim and len(values) != players:
                raise ValueError(
                    f"{name} has {len(values)} entries, but there are {players} players"
                )


def _chart_for(q: Array, real: Array, keep_time: bool) -> AbstractChart:
    mask, actions = None if real.all() else real, real.shape[1]
    if not is_traced(q):
        q = np.asarray(q)
        if (q == 0).all():
            return ProjectionChart(mask)
        if (q == 1).all():
            return ScoreChart()
        if (q < 1).all():
            return PowerChart(1 - q, mask, actions)
        if (q >= 1).all():
            return LogChart(q, keep_time)
    xp, below = namespace(q), q < 1
    # Each side gets a harmless q where it is unused; adding 0·q lets a NaN through.
    power = PowerChart(xp.where(below, 1 - q, 0.5), mask, actions)
    return SplitChart(below, power, LogChart(xp.where(below, 1.0, q) + 0 * q, keep_time=True))


def _returning(u: Stacked, live: Array, mask: Array) -> Bool[Array, "players actions *lanes"]:
    """The dead actions that move when `u` is projected on the simplex's tangent cone."""
    xp, u = namespace(u, live), constant(u)
    dead = mask & ~live
    total, count = xp.where(live, u, 0).sum(1, keepdims=True), live.sum(1, keepdims=True)
    # The threshold is the greatest mean over the live actions and the best few dead ones.
    best_first = -xp.sort(xp.where(dead, -u, np.inf), axis=1)
    added = across_lanes(np.arange(1, u.shape[1] + 1)[None], u)
    means = (total + best_first.cumsum(1)) / (count + added)
    return dead & (u >= xp.maximum(total / count, means.max(1, keepdims=True)))

"""Charts for players who do not all learn alike."""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Bool, Float

from .._arrays import Array, across_lanes
from ..games._payoffs import Outlook, PerLane, Stacked
from .best_reply import regret, remaining_ratio
from .chart import ABSENT, AbstractChart, Start
from .log_charts import LogChart
from .power_charts import PowerChart


class SplitChart(AbstractChart):
    """The power chart for players with q < 1 and the log chart for the rest.

    It also serves a traced q, whose side of 1 is not known when the program is built.
    """

    below_one: Bool[Array, " _players"]
    power: PowerChart
    log: LogChart

    @property
    def has_kinks(self) -> bool:
        return True

    def enter(self, start: Start) -> Stacked:
        return self._each(lambda chart: chart.enter(start))

    def profile(self, z: Stacked) -> Stacked:
        return self._each(lambda chart: chart.profile(z))

    def velocity(self, z: Stacked, x: Stacked, u: Stacked) -> Stacked:
        return self._each(lambda chart: chart.velocity(z, chart.profile(z), u))

    def reset(self, z: Stacked) -> Stacked:
        return self._each(lambda chart: chart.reset(z))

    def step_error(self, z0: Stacked, z1: Stacked, estimate: Stacked, advance: Stacked) -> Stacked:
        return self._each(lambda chart: chart.step_error(z0, z1, estimate, advance))

    def passing_error(self, z0: Stacked, estimate: Stacked) -> Stacked:
        return self._each(lambda chart: chart.passing_error(z0, estimate))

    def unrest(self, z: Stacked, x: Stacked, u: Stacked) -> PerLane:
        real = True if self.power.mask is None else across_lanes(self.power.mask, z)
        return regret(x, u, real & (z > ABSENT / 2))

    def outlook(self, z: Stacked, x: Stacked) -> Outlook:
        return Outlook(False, lambda chosen: remaining_ratio(chosen, x))

    def _each(self, method: Callable[[AbstractChart], Stacked]) -> Stacked:
        below, above = method(self.power), method(self.log)
        return jnp.where(across_lanes(self.below_one, below), below, above)


class PacedChart(AbstractChart):
    """A chart in which each player moves at its own rate. Best replies gain just as surely."""

    chart: AbstractChart
    rates: Float[Array, " _players"]

    @property
    def tolerance(self) -> float:
        return self.chart.tolerance

    @property
    def has_kinks(self) -> bool:
        return self.chart.has_kinks

    def enter(self, start: Start) -> Stacked:
        return self.chart.enter(start)

    def profile(self, z: Stacked) -> Stacked:
        return self.chart.profile(z)

    def velocity(self, z: Stacked, x: Stacked, u: Stacked) -> Stacked:
        return across_lanes(self.rates, z) * self.chart.velocity(z, x, u)

    def reset(self, z: Stacked) -> Stacked:
        return self.chart.reset(z)

    def step_error(self, z0: Stacked, z1: Stacked, estimate: Stacked, advance: Stacked) -> Stacked:
        return self.chart.step_error(z0, z1, estimate, advance)

    def passing_error(self, z0: Stacked, estimate: Stacked) -> Stacked:
        return self.chart.passing_error(z0, estimate)

    def unrest(self, z: Stacked, x: Stacked, u: Stacked) -> PerLane:
        return self.chart.unrest(z, x, u)

    def outlook(self, z: Stacked, x: Stacked) -> Outlook | None:
        return self.chart.outlook(z, x)

    def clock(self, z: Stacked) -> PerLane:
        return self.chart.clock(z)

    def first_step(self, z: Stacked, velocity: Stacked) -> PerLane:
        return self.chart.first_step(z, velocity)

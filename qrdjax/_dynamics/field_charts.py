"""The charts of a dynamic that supplies only its vector field."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

from .._arrays import Array, across_lanes, over_actions
from ..games._payoffs import AbstractPayoffs, Outlook, PerLane, Scalar, Stacked
from .best_reply import regret, remaining_ratio
from .chart import ABSENT, AbstractChart, Start
from .log_charts import AbstractLogChart


class PacedField(eqx.Module):
    """A dynamic in one game, slowed or sped up so that it is of order 1."""

    dynamics: Any  # an AbstractDynamics, which builds these charts
    payoffs: AbstractPayoffs
    scale: Scalar
    pace: Scalar
    # Whether the field's size must show rest, which must then be approached without chatter.
    seeks_rest: bool = eqx.field(static=True)

    def motion(self, x: Stacked) -> Stacked:
        return self.dynamics.motion_in(x, self.payoffs, self.scale) / self.pace

    def growth(self, log_x: Stacked) -> Stacked:
        return self.dynamics.growth_in(log_x, self.payoffs, self.scale) / self.pace

    def error(self, estimate: Stacked, change: Stacked, size: Array) -> Stacked:
        """A step's error in coordinates of this size."""
        if self.seeks_rest:
            # Also relative to the motion. Otherwise a faint action hovers about its resting
            # value at the tolerance, and seems to be on its way back for ever.
            own = 100 * abs(change) + 3e-3 * size
            # And a slow spiral must lose more to its damping than it gains from the solver.
            overall = 3 * over_actions(jnp.maximum, abs(change)) + 3e-5 * size
            size = jnp.minimum(size, jnp.minimum(own, overall))
        return abs(estimate) / size


class SimplexChart(AbstractChart):
    """The probabilities themselves, for a field under which unplayed actions come back."""

    field: PacedField
    # The inflow keeps an action's probability above about this, so errors count relative to it.
    faint: Scalar

    @property
    def tolerance(self) -> float:
        return 3e-4

    @property
    def has_kinks(self) -> bool:
        return not self.field.dynamics.smooth

    def enter(self, start: Start) -> Stacked:
        return start.x

    def profile(self, z: Stacked) -> Stacked:
        x = jnp.where(z < 0, 0, z)
        return x / x.sum(1, keepdims=True)

    def velocity(self, z: Stacked, x: Stacked, u: Stacked) -> Stacked:
        return self.field.motion(x)

    def reset(self, z: Stacked) -> Stacked:
        return self.profile(z)

    def step_error(self, z0: Stacked, z1: Stacked, estimate: Stacked, advance: Stacked) -> Stacked:
        # What the reset clips away is an error too, and one that no solver sees.
        estimate = jnp.maximum(abs(estimate), -z1)
        return self.field.error(estimate, z1 - z0, jnp.maximum(z0, z1) + self.faint)

    def unrest(self, z: Stacked, x: Stacked, u: Stacked) -> PerLane:
        if self.field.dynamics.rests_at == "nash":
            return regret(x, u, across_lanes(self.field.payoffs.mask, x))
        motion = self.field.motion(x)
        return over_actions(jnp.maximum, jnp.maximum(abs(motion), motion / (x + self.faint)))


class BestReplyChart(SimplexChart):
    """For a field under which a strict best reply only gains, so that certificates hold."""

    def outlook(self, z: Stacked, x: Stacked) -> Outlook:
        return Outlook(False, lambda chosen: remaining_ratio(chosen, x))


class GrowthChart(AbstractLogChart):
    """Log-probabilities, for a field that keeps faces: clipping would kill an action for good."""

    field: PacedField

    def velocity(self, z: Stacked, x: Stacked, u: Stacked) -> Stacked:
        growth = self.field.growth(jax.nn.log_softmax(z, 1))
        return jnp.where(z > ABSENT / 2, growth, 0)

    def step_error(self, z0: Stacked, z1: Stacked, estimate: Stacked, advance: Stacked) -> Stacked:
        return self.field.error(estimate, z1 - z0, 1 - jnp.maximum(z0, self.reset(z1)))

    def unrest(self, z: Stacked, x: Stacked, u: Stacked) -> PerLane:
        if self.field.dynamics.rests_at == "nash":
            return super().unrest(z, x, u)
        growth = self.velocity(z, x, u)
        return over_actions(jnp.maximum, jnp.maximum(abs(x * growth), growth))

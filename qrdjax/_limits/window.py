"""Running statistics of a stretch of an orbit, which tell cycles from slow convergence."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Bool

from .._arrays import Array, distance, over_actions
from ..games._payoffs import Stacked
from .flow import Lanes


class _Earlier(NamedTuple):
    """What is kept of the window before."""

    low_z: Stacked
    swing_z: Lanes
    swing_x: Lanes
    path: Lanes


class Window(NamedTuple):
    low_z: Stacked
    high_z: Stacked
    low_x: Stacked
    high_x: Stacked
    path: Lanes  # the distance travelled
    start: Lanes
    length: Lanes
    mean_x: Stacked
    mean_observed: Lanes
    earlier: _Earlier

    @staticmethod
    def first(z: Stacked, x: Stacked) -> "Window":
        zero = jnp.zeros(z.shape[2:], z.dtype)
        return Window(z, z, x, x, zero, zero, zero, x, zero, _Earlier(z, zero, zero, zero))

    def next(self, z: Stacked, x: Stacked) -> "Window":
        earlier = _Earlier(self.low_z, self._swing_z(), self._swing_x(), self.path)
        return self.first(z, x)._replace(start=self.start + self.length, earlier=earlier)

    def extended(
        self, z: Stacked, x0: Stacked, x1: Stacked, observed: Lanes, elapsed: Lanes
    ) -> "Window":
        """The window after one more step, from `x0` to `x1`."""
        weight = elapsed / (self.length + elapsed)
        return self._replace(
            low_z=jnp.minimum(self.low_z, z),
            high_z=jnp.maximum(self.high_z, z),
            low_x=jnp.minimum(self.low_x, x1),
            high_x=jnp.maximum(self.high_x, x1),
            path=self.path + distance(x1, x0),
            length=self.length + elapsed,
            mean_x=self.mean_x + weight * ((x0 + x1) / 2 - self.mean_x),
            mean_observed=self.mean_observed + weight * (observed - self.mean_observed),
        )

    def width(self) -> Lanes:
        return distance(self.high_x, self.low_x)

    def decay(self) -> Lanes:
        # In the chart, where a spiral shrinks visibly even while it hugs the boundary.
        return self._swing_z() / self.earlier.swing_z

    def is_steady(self) -> Bool[Array, " lanes"]:
        """Whether the orbit goes round as it did in the window before."""
        growing = self._swing_x() > 1.25 * self.earlier.swing_x
        # A rising floor is a faded action on its way back, or a drift under the cycle.
        rise = self.low_z - self.earlier.low_z
        drifting = over_actions(jnp.logical_or, rise > 0.3 * (self.high_z - self.low_z) + 1e-4)
        return self._goes_round(self.path) & (self.decay() >= 0.95) & ~growing & ~drifting

    def is_undamped(self) -> Bool[Array, " lanes"]:
        """A weaker test, for when there will be no further window."""
        return self._goes_round(self.path + self.earlier.path) & (self.decay() >= 0.9)

    def _goes_round(self, path: Lanes) -> Bool[Array, " lanes"]:
        return (path > 3 * self.width() + 1e-3) & (self.width() > 1e-4)

    def _swing_x(self) -> Lanes:
        return over_actions(jnp.add, self.high_x - self.low_x)

    def _swing_z(self) -> Lanes:
        in_play = self.high_x > 1e-2 * self.high_x.max(1, keepdims=True)
        return over_actions(jnp.add, jnp.where(in_play, self.high_z - self.low_z, 0))

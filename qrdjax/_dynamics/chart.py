"""Coordinates in which a dynamic is integrated, chosen so that it cannot leave the simplex."""

import abc
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp

from .._arrays import over_actions
from ..games._payoffs import AbstractPayoffs, Outlook, PerLane, Stacked

# The coordinate of an action that can never be played. Finite, so that differences stay numbers.
ABSENT = -1e30


class Start(NamedTuple):
    """Stacked profiles. The logarithms keep probabilities that float32 would round to 0."""

    x: Stacked
    log_x: Stacked


class AbstractChart(eqx.Module):
    """A dynamic in coordinates z, for normalised payoffs. Arrays are stacked, lanes last."""

    @property
    def tolerance(self) -> float:
        """The error per step at which about one start in 10,000 gets the wrong limit."""
        return 1e-4

    @property
    def has_kinks(self) -> bool:
        """Whether orbits often turn corners, where a solver of high order misjudges its error."""
        return False

    @abc.abstractmethod
    def enter(self, start: Start) -> Stacked:
        """The coordinates of a profile."""

    @abc.abstractmethod
    def profile(self, z: Stacked) -> Stacked:
        """The profile at any z, including those that a solver tries between its steps."""

    @abc.abstractmethod
    def velocity(self, z: Stacked, x: Stacked, u: Stacked) -> Stacked:
        """ż, given the profile and its payoff vectors. `reset` must not change it."""

    @abc.abstractmethod
    def reset(self, z: Stacked) -> Stacked:
        """The coordinates from which to go on after a step. The profile is unchanged."""

    @abc.abstractmethod
    def step_error(self, z0: Stacked, z1: Stacked, estimate: Stacked, advance: Stacked) -> Stacked:
        """The error of a step from `z0` to `z1`, before the reset, to compare with a tolerance.

        `estimate` is the solver's own, and `advance` is the step size times ż at `z1`.
        """

    def passing_error(self, z0: Stacked, estimate: Stacked) -> Stacked:
        """Error that leaves the end of a step right, but spoils the states on the way there."""
        return jnp.zeros_like(estimate)

    def unrest(self, z: Stacked, x: Stacked, u: Stacked) -> PerLane:
        """Zero exactly where the dynamic stops for good, and small only near there."""
        return over_actions(jnp.maximum, abs(self.velocity(z, x, u)))

    def outlook(self, z: Stacked, x: Stacked) -> Outlook | None:
        """What the dynamic guarantees to a certificate. By default, nothing."""
        return None

    @property
    def has_outlook(self) -> bool:
        return type(self).outlook is not AbstractChart.outlook

    def clock(self, z: Stacked) -> PerLane:
        """Normalised time per unit of the chart's own time."""
        return jnp.ones(z.shape[2:], z.dtype)

    def first_step(self, z: Stacked, velocity: Stacked) -> PerLane:
        """A step size that a solver of order 3 is likely to accept at a tolerance of 1e-3."""
        return 0.1 / jnp.maximum(over_actions(jnp.maximum, abs(velocity)), 0.01)


class Field(eqx.Module):
    """A dynamic on one game, as Diffrax takes it."""

    chart: AbstractChart
    payoffs: AbstractPayoffs

    def __call__(self, t: object, z: Stacked, args: object) -> Stacked:
        x = self.chart.profile(z)
        return self.chart.velocity(z, x, self.payoffs.vectors(x))

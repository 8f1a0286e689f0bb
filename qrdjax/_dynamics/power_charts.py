"""Charts for q < 1, in which actions die in finite time and return as soon as they pay.

With p = 1 − q, the scores z = (x^p − 1)/p of live actions follow ż = u − ū. The profile at any z
comes from the threshold τ at which the probabilities of z − τ add up to 1. Newton's method finds
it, and the reset lifts dead actions back to the floor so that they carry no debt.
"""

import abc
import math

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float

from .._arrays import Array, across_lanes, action_max, action_sum, namespace, over_actions
from ..games._payoffs import Outlook, PerLane, Stacked
from .best_reply import Choice, at_choice, regret, remaining_ratio
from .chart import ABSENT, AbstractChart, Start

# Enough because ż is centred, so τ stays near 0. What is left counts as error in the step.
NEWTON_STEPS = 2


class AbstractThresholdChart(AbstractChart):
    mask: eqx.AbstractVar[Bool[Array, "players actions"] | None]

    @property
    def tolerance(self) -> float:
        return 3.5e-4

    @property
    def has_kinks(self) -> bool:
        return True

    @abc.abstractmethod
    def floor(self, z: Stacked) -> Array:
        """The score of a dead action."""

    @abc.abstractmethod
    def masses(self, z: Stacked) -> tuple[Stacked, Stacked]:
        """x and x^q at these scores, before any threshold. Both are 0 for a dead action."""

    @abc.abstractmethod
    def threshold_step(self, z: Stacked) -> Array:
        """Newton's step towards the threshold, from 0."""

    def profile(self, z: Stacked) -> Stacked:
        x, _ = self.masses(self._lowered(z))
        return x / action_sum(x)

    def velocity(self, z: Stacked, x: Stacked, u: Stacked) -> Stacked:
        return _centred(u, self.masses(self._lowered(z))[1])

    def reset(self, z: Stacked) -> Stacked:
        lowered = self._lowered(z)
        return jnp.where(lowered > self.floor(z), lowered, self.floor(z))

    def step_error(self, z0: Stacked, z1: Stacked, estimate: Stacked, advance: Stacked) -> Stacked:
        lowered = self._lowered(z1)
        before, after = z0 - self.floor(z0), lowered - self.floor(z0)
        # An action that sank below the floor and turned upwards within the step should have
        # risen from the floor itself. No solver sees that. A parabola gives the height it lost.
        rise = after - before
        turned = (advance > 0) & (rise < advance / 2)
        regained = advance**2 / (4 * jnp.where(turned, advance - rise, 1))
        lost = jnp.where(turned, regained - jnp.maximum(after, 0), 0)
        x, weight = self.masses(lowered)
        estimate = abs(_centred(estimate, weight))  # the threshold absorbs a common error
        error = jnp.maximum(jnp.where(after > -estimate, estimate, 0), lost)
        unconverged = abs(action_sum(x) - 1) - 8 * jnp.finfo(x.dtype).eps
        error = jnp.maximum(error, unconverged / action_sum(weight))
        return error / self.error_scale(z0, lowered)

    def passing_error(self, z0: Stacked, estimate: Stacked) -> Stacked:
        # An action that ends far below the floor may have been alive for most of the step.
        lowered = self._lowered(z0)
        return abs(_centred(estimate, self.masses(lowered)[1])) / self.error_scale(z0, lowered)

    @abc.abstractmethod
    def error_scale(self, z0: Stacked, z1: Stacked) -> Array:
        """The change in a score that counts as large."""

    def unrest(self, z: Stacked, x: Stacked, u: Stacked) -> PerLane:
        return regret(x, u, None if self.mask is None else across_lanes(self.mask, x))

    def first_step(self, z: Stacked, velocity: Stacked) -> PerLane:
        speed = over_actions(jnp.maximum, abs(velocity) / self.error_scale(z, z))
        return 0.15 / jnp.maximum(speed, 0.01)

    def _lowered(self, z: Stacked) -> Stacked:
        """z − τ."""
        if self.mask is not None:
            z = jnp.where(across_lanes(self.mask, z), z, ABSENT)
        # The top score belongs to a probability between 1/m and 1, whatever a solver tries.
        top = action_max(z)
        least, most = self.top_range(z)
        z = z - jax.lax.stop_gradient(top - jnp.clip(top, least, most))
        for _ in range(NEWTON_STEPS):
            z = z - self.threshold_step(z)
        return z

    @abc.abstractmethod
    def top_range(self, z: Stacked) -> tuple[Array, Array]:
        """The scores of the probabilities 1/m and 1."""


class ProjectionChart(AbstractThresholdChart):
    """q = 0: x is the Euclidean projection of z on the simplex."""

    mask: Bool[Array, "players actions"] | None

    def enter(self, start: Start) -> Stacked:
        return start.x

    def floor(self, z: Stacked) -> Array:
        return 0.0

    def top_range(self, z: Stacked) -> tuple[Array, Array]:
        return 1 / z.shape[1], 1.0

    def masses(self, z: Stacked) -> tuple[Stacked, Stacked]:
        return jnp.where(z <= 0, 0, z), (z > 0).astype(z.dtype)

    def threshold_step(self, z: Stacked) -> Array:
        x, live = self.masses(z)
        return (action_sum(x) - 1) / action_sum(live)

    def error_scale(self, z0: Stacked, z1: Stacked) -> Array:
        return action_max(z1)

    def outlook(self, z: Stacked, x: Stacked) -> Outlook:
        def ratio_bound(chosen: Choice) -> Stacked:
            # The lead x_a − x_j only grows, and x_a + x_j ≤ 1.
            weight = at_choice(chosen, x)
            lead = weight - x
            bound = jnp.where(lead > 0, 1 - lead, x) / jnp.where(lead > 0, 1 + lead, weight)
            return jnp.minimum(bound, remaining_ratio(chosen, x))

        return Outlook(False, ratio_bound)


class PowerChart(AbstractThresholdChart):
    """0 ≤ q < 1: x = (1 + p·(z − τ))^(1/p), in a form that stays accurate as p nears 0."""

    p: Float[Array, " _players"]
    mask: Bool[Array, "players actions"] | None
    # XLA would move each use of these out of the loop by itself, and then not see that the dear
    # formulas which follow are alike.
    exponent: Float[Array, " _players"]
    dead_score: Float[Array, " _players"]
    even_score: Float[Array, " _players"]

    def __init__(self, p: Array, mask: Array | None, actions: int):
        self.p, self.mask, self.exponent, self.dead_score = p, mask, 1 / p, -1 / p
        self.even_score = namespace(p).expm1(-p * math.log(actions)) / p

    def enter(self, start: Start) -> Stacked:
        p = across_lanes(self.p, start.log_x)
        return jnp.expm1(p * jnp.maximum(start.log_x, ABSENT)) / p

    def floor(self, z: Stacked) -> Array:
        return across_lanes(self.dead_score, z)

    def top_range(self, z: Stacked) -> tuple[Array, Array]:
        return across_lanes(self.even_score, z), 0.0

    def masses(self, z: Stacked) -> tuple[Stacked, Stacked]:
        p = across_lanes(self.p, z)
        dead = p * z <= jnp.finfo(z.dtype).eps - 1
        base = jnp.where(dead, 1, 1 + p * z)
        # log1p(p·z), which XLA computes ten times slower, as a logarithm plus what rounding took.
        lost = jax.lax.stop_gradient(jnp.where(dead, 0, p * z - (base - 1)) / base)
        x = jnp.where(dead, 0, jnp.exp((jnp.log(base) + lost) * across_lanes(self.exponent, z)))
        return x, x / base

    def threshold_step(self, z: Stacked) -> Array:
        # Newton's method on (Σx)^p, which is linear in τ when the live scores are equal.
        p = across_lanes(self.p, z)
        x, weight = self.masses(z)
        total = action_sum(x)
        return -total * jnp.expm1(p * -jnp.log(total)) / (p * action_sum(weight))

    def error_scale(self, z0: Stacked, z1: Stacked) -> Array:
        # As in the other charts: x_top at q = 0, and 1 + |log(x / x_top)| as q nears 1.
        p, top = across_lanes(self.p, z0), action_max(z1)
        return 1 + p * top + (1 - p) * jnp.maximum(top - jnp.maximum(z0, z1), 0)

    def outlook(self, z: Stacked, x: Stacked) -> Outlook:
        def ratio_bound(chosen: Choice) -> Stacked:
            # The lead in scores only grows, and x_a ≤ 1.
            lead = at_choice(chosen, self.reset(z)) - self.reset(z)
            bound = jnp.where(lead > 0, self.masses(-abs(lead))[0], x / at_choice(chosen, x))
            return jnp.minimum(bound, remaining_ratio(chosen, x))

        return Outlook(False, ratio_bound)


def _centred(values: Stacked, weight: Stacked) -> Stacked:
    return values - action_sum(weight * values) / action_sum(weight)

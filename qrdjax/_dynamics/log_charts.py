"""Charts for q ≥ 1: log-probabilities, in which an action fades without ever dying."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Float

from .._arrays import Array, across_lanes, action_argmax, action_sum, over_actions
from ..games._payoffs import Outlook, PerLane, Stacked
from ..games._profiles import one_hot
from .best_reply import Choice, at_choice, regret, remaining_ratio
from .chart import ABSENT, AbstractChart, Start


class AbstractLogChart(AbstractChart):
    """x = softmax(z)."""

    @property
    def tolerance(self) -> float:
        return 1e-3

    def enter(self, start: Start) -> Stacked:
        return jnp.maximum(start.log_x, ABSENT)

    def profile(self, z: Stacked) -> Stacked:
        weight = jnp.exp(self.reset(z))
        return weight / weight.sum(1, keepdims=True)

    def reset(self, z: Stacked) -> Stacked:
        # Scores that drift together would use up float32's digits.
        return z - jax.lax.stop_gradient(z.max(1, keepdims=True))

    def step_error(self, z0: Stacked, z1: Stacked, estimate: Stacked, advance: Stacked) -> Stacked:
        # An error that all scores share changes nothing.
        estimate = estimate - action_sum(self.profile(z1) * estimate)
        # Relative for faded actions: they must not rule the step, but may yet come back.
        return abs(estimate) / (1 - jnp.maximum(z0, self.reset(z1)))

    def unrest(self, z: Stacked, x: Stacked, u: Stacked) -> PerLane:
        return regret(x, u, z > ABSENT / 2)

    def first_step(self, z: Stacked, velocity: Stacked) -> PerLane:
        # Near a rest point the motion is slow, but it still curves at a rate near the largest x.
        spread = velocity - velocity.min(1, keepdims=True)
        return 0.6 / over_actions(jnp.maximum, jnp.maximum(spread, 0.4 * self.profile(z)))


class ScoreChart(AbstractLogChart):
    """q = 1: each action's score grows by its payoff."""

    def velocity(self, z: Stacked, x: Stacked, u: Stacked) -> Stacked:
        return u

    def outlook(self, z: Stacked, x: Stacked) -> Outlook:
        return Outlook(True, lambda chosen: x / at_choice(chosen, x))


class LogChart(AbstractLogChart):
    """Any q ≥ 1: żⱼ = xⱼ^(q−1)·(uⱼ − ū).

    Motion near a corner slows like x^(q−1). Unless `keep_time` is set, one factor for all players
    speeds time up so that the fastest of the lighter actions always moves at a rate near 1.
    """

    q: Float[Array, " _players"]
    keep_time: bool = eqx.field(static=True)

    def velocity(self, z: Stacked, x: Stacked, u: Stacked) -> Stacked:
        heaviest, log_rate, speed_up = self._rates(z)
        # Measured from the heaviest action, since its own uₐ − ū is lost to rounding.
        lead = u - at_choice(heaviest, u)
        rate = jnp.exp(jnp.where(heaviest, ABSENT, log_rate) + speed_up)
        weight = jnp.exp(across_lanes(self.q, z) * self.reset(z))
        mean = action_sum(weight * lead) / action_sum(weight)
        lighter = rate * (lead - mean)
        balance = -action_sum(x * lighter) / at_choice(heaviest, x)
        return jnp.where(heaviest, balance, lighter)

    def step_error(self, z0: Stacked, z1: Stacked, estimate: Stacked, advance: Stacked) -> Stacked:
        error = super().step_error(z0, z1, estimate, advance)
        # Rates go as x^q, so an error in z counts q times in deciding which player moves first.
        return error if self.keep_time else across_lanes(self.q, error) * error

    def clock(self, z: Stacked) -> PerLane:
        return jnp.exp(self._rates(z)[2])

    def outlook(self, z: Stacked, x: Stacked) -> Outlook:
        def ratio_bound(chosen: Choice) -> Stacked:
            ratio = x / at_choice(chosen, x)
            return jnp.where(ratio <= 1, ratio, remaining_ratio(chosen, x))

        return Outlook(True, ratio_bound)

    def first_step(self, z: Stacked, velocity: Stacked) -> PerLane:
        return super().first_step(z, velocity) / jnp.sqrt(self.q.max())

    def _rates(self, z: Stacked) -> tuple[Choice, Stacked, PerLane]:
        """The heaviest actions, log x^(q−1), and the logarithm of the factor on time."""
        heaviest, present = one_hot(action_argmax(z), z.shape[1]), z > ABSENT / 2
        log_x = self.reset(z) - jnp.log(jnp.exp(self.reset(z)).sum(1, keepdims=True))
        log_rate = (across_lanes(self.q, z) - 1) * jnp.where(present, log_x, 0)
        log_rate = jnp.where(present, log_rate, ABSENT)
        if self.keep_time:
            return heaviest, log_rate, jnp.zeros(z.shape[2:], z.dtype)
        lighter = jnp.where(heaviest, ABSENT, log_rate)
        fastest = jax.lax.stop_gradient(over_actions(jnp.maximum, lighter))
        total = fastest + jnp.log(over_actions(jnp.add, jnp.exp(lighter - fastest)))
        return heaviest, log_rate, jnp.where(total > ABSENT / 2, -total, 0)  # 0 at a pure profile

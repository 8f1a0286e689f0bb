"""Rules that multiply each action's weight. They keep its logarithm, which cannot underflow."""

from typing import ClassVar, NamedTuple

import numpy as np
from jaxtyping import Bool

from .._arrays import Array, constant, namespace
from .._dynamics.chart import ABSENT, Start
from ..games._payoffs import Scalar, Stacked
from .base import AbstractLearner, AbstractStepped, Memory, Promise, Round
from .simplex import softmax
from .sums import Sum


class _Weights(NamedTuple):
    logs: Sum
    last: Stacked | None = None  # the payoff vectors of the round before

    def times_exp(self, gain: Stacked) -> "_Weights":
        # Scores that drift together would use up float32's digits.
        return self._replace(logs=self.logs.plus(gain - self.logs.high.max(1, keepdims=True)))


class _AbstractWeighted(AbstractLearner):
    def init(self, start: Start, mask: Bool[Array, "players actions ..."]) -> _Weights:
        return _Weights(Sum.of(namespace(start).maximum(start.log_x, ABSENT)))

    def profile(self, state: _Weights) -> Stacked:
        return softmax(state.logs.high)

    def log_profile(self, state: _Weights) -> Stacked:
        return state.logs.high - constant(state.logs.high.max(1, keepdims=True))

    def fades(self, players: int) -> Bool[Array, " players"]:
        return np.ones(players, bool)

    @property
    def promise(self) -> Promise | None:
        return None if getattr(self, "is_scheduled", False) else "ratios"

    @property
    def memory(self) -> Memory:
        return "more" if getattr(self, "is_scheduled", False) else "nothing"


class MWU(AbstractStepped, _AbstractWeighted):
    """Multiplicative weights, or Hedge: x⁺ ∝ x · exp(ηu). Small steps follow q = 1.

    Args:
        step: η. One number, one for each player, or an Optax schedule.
    """

    def update(self, state: _Weights, x: Stacked, u: Stacked, round: Round) -> _Weights:
        return state.times_exp(self.step_size(x, round) * u)


class OptimisticMWU(AbstractStepped, _AbstractWeighted):
    """x⁺ ∝ x · exp(η(2u − u⁻)), where u⁻ is from the round before, and at first 0.

    Args:
        step: η. One number, one for each player, or an Optax schedule.
    """

    damps: ClassVar = True

    def init(self, start: Start, mask: Bool[Array, "players actions ..."]) -> _Weights:
        return super().init(start, mask)._replace(last=0 * start.x)

    def update(self, state: _Weights, x: Stacked, u: Stacked, round: Round) -> _Weights:
        return state.times_exp(self.step_size(x, round) * (2 * u - state.last))._replace(last=u)

    @property
    def promise(self) -> None:
        return None  # a best reply whose lead is shrinking can lose weight

    @property
    def memory(self) -> Memory:
        return "more" if self.is_scheduled else "last_payoffs"


class LinearMWU(AbstractStepped, _AbstractWeighted):
    """x⁺ ∝ x · (1 + ηu). No factor may be negative, and a constant in the payoffs matters.

    Args:
        step: η. One number, one for each player, or an Optax schedule.
    """

    reads_level: ClassVar = True

    def update(self, state: _Weights, x: Stacked, u: Stacked, round: Round) -> _Weights:
        step = self.step_size(x, round)
        return state.times_exp(_log_factors(x, step * u, 1 + step * round.level(), round.mask))

    def check_payoffs(self, least: np.ndarray) -> None:
        largest = self.step(np.arange(1024)).max() if self.is_scheduled else self.step
        if (factor := (1 + largest * least).min()) < -1e-9:
            raise ValueError(
                f"LinearMWU needs 1 + step × payoff to be at least 0, but it is as low as "
                f"{factor:g}: take a smaller step"
            )

    def pace(self, spread: Scalar, level: Scalar) -> Scalar:
        plain = super().pace(spread, level)
        return plain / (1 + plain * level / spread)


class ReplicatorMap(_AbstractWeighted):
    """x⁺ ∝ x · u. No payoff may be negative, and a constant added to them slows it down."""

    reads_level: ClassVar = True

    def update(self, state: _Weights, x: Stacked, u: Stacked, round: Round) -> _Weights:
        return state.times_exp(_log_factors(x, u, round.level(), round.mask))

    def check_payoffs(self, least: np.ndarray) -> None:
        if least.min() < 0:
            raise ValueError(
                f"ReplicatorMap needs payoffs of at least 0, but one is {least.min():g}: "
                "add a constant to them"
            )

    def pace(self, spread: Scalar, level: Scalar) -> Scalar:
        return spread / (spread + level)


def _log_factors(x: Stacked, own: Stacked, common: Array, mask: Array) -> Stacked:
    """log(own + common) less a constant for each player, or NaN where that sum is negative."""
    xp = namespace(x, own, common)
    numbers, factors = xp.finfo(x.dtype), own + common
    is_negative = mask & (factors < -16 * numbers.eps * abs(own).max(1, keepdims=True))
    # Beside a large common part, the differences would be lost to rounding.
    is_large = common > 2 * abs(own).max(1, keepdims=True)
    small = xp.log1p(xp.where(is_large, own, 0) / xp.where(is_large, common, 1))
    logs = xp.where(is_large, small, xp.log(xp.maximum(factors, numbers.tiny)))
    return logs * xp.where(is_negative, np.nan, 1.0)

"""Rules that play in proportion to regret."""

from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Bool

from .._arrays import Array
from .._dynamics.chart import Start
from ..games._payoffs import Stacked
from .base import AbstractLearner, Round
from .sums import Sum


class _Regrets(NamedTuple):
    regrets: Sum
    x: Stacked


class RegretMatching(AbstractLearner):
    """Q⁺ = Q + u − ⟨x, u⟩, and x⁺ ∝ max(Q⁺, 0). With no positive regret, play is uniform."""

    jumps: ClassVar = True
    _forgets: ClassVar[bool] = False

    def init(self, start: Start, mask: Bool[Array, "players actions ..."]) -> _Regrets:
        return _Regrets(Sum.of(0 * start.x), start.x)

    def profile(self, state: _Regrets) -> Stacked:
        return state.x

    def update(self, state: _Regrets, x: Stacked, u: Stacked, round: Round) -> _Regrets:
        regrets = state.regrets.plus(round.mask * (u - (x * u).sum(1, keepdims=True)))
        positive = Sum(*(jnp.where(regrets.high <= 0, 0, part) for part in regrets))
        weight = jnp.where((positive.high == 0).all(1, keepdims=True), round.mask, positive.high)
        x = weight / weight.sum(1, keepdims=True)
        return _Regrets(positive if self._forgets else regrets, x)


class RegretMatchingPlus(RegretMatching):
    """Regret matching that forgets negative regrets: Q⁺ = max(Q + u − ⟨x, u⟩, 0)."""

    _forgets: ClassVar[bool] = True

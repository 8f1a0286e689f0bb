"""Projected gradient ascent, and its optimistic and extragradient forms."""

from typing import ClassVar, NamedTuple

from jaxtyping import Bool

from .._arrays import Array, constant, namespace
from .._dynamics.chart import Start
from ..games._payoffs import Stacked
from .base import AbstractStepped, Memory, Promise, Round
from .simplex import threshold, top
from .sums import Sum


class GradientAscent(AbstractStepped):
    """x⁺ = Π(x + ηu), where Π projects on the simplex. Small steps follow q = 0.

    Args:
        step: η. One number, one for each player, or an Optax schedule.
    """

    def init(self, start: Start, mask: Bool[Array, "players actions ..."]) -> Sum:
        return Sum.of(start.x)

    def profile(self, state: Sum) -> Stacked:
        return state.high

    def update(self, state: Sum, x: Stacked, u: Stacked, round: Round) -> Sum:
        return _pushed(state, self.step_size(x, round) * u, round)

    @property
    def promise(self) -> Promise | None:
        return None if self.is_scheduled else "leads"

    @property
    def memory(self) -> Memory:
        return "more" if self.is_scheduled else "nothing"


class Extragradient(GradientAscent):
    """x′ = Π(x + ηu(x)), then x⁺ = Π(x + ηu(x′)). Only x counts as played.

    Args:
        step: η. One number, one for each player, or an Optax schedule.
    """

    looks_ahead: ClassVar = True
    damps: ClassVar = True


class _Optimist(NamedTuple):
    anchor: Sum
    x: Stacked


class OptimisticGradient(AbstractStepped):
    """z⁺ = Π(z + ηu), then x⁺ = Π(z⁺ + ηu), with z at first the start.

    Args:
        step: η. One number, one for each player, or an Optax schedule.
    """

    damps: ClassVar = True

    def init(self, start: Start, mask: Bool[Array, "players actions ..."]) -> _Optimist:
        return _Optimist(Sum.of(start.x), start.x)

    def profile(self, state: _Optimist) -> Stacked:
        return state.x

    def update(self, state: _Optimist, x: Stacked, u: Stacked, round: Round) -> _Optimist:
        push = self.step_size(x, round) * u
        anchor = _pushed(state.anchor, push, round)
        return _Optimist(anchor, _pushed(anchor, push, round).high)

    @property
    def memory(self) -> Memory:
        return "more" if self.is_scheduled else "last_payoffs"


def _pushed(x: Sum, push: Stacked, round: Round) -> Sum:
    """Π(x + push), as a compensated sum, so that steps under float32's spacing still add up."""
    if not round.on_simplex:
        return x.plus(push)
    push = push - constant(top(push, round.mask))
    moved = x.plus(push - threshold(x.high + push, round.mask))
    dead = ~round.mask | (moved.high <= 0)
    return Sum(*(namespace(part).where(dead, 0, part) for part in moved))

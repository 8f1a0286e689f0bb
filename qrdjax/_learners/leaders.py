"""Rules that follow the action with the best total payoff, more or less closely."""

from typing import Any, ClassVar, Literal, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri
from jaxtyping import Bool

from .._arrays import Array, constant, namespace
from .._dynamics.chart import ABSENT, Start
from .._inputs import instance
from ..games._payoffs import Stacked
from .base import AbstractLearner, AbstractStepped, Memory, Promise, Round
from .regularisers import AbstractRegulariser, Entropy
from .simplex import first_best, top
from .step_sizes import checked_step
from .sums import Sum

# The quantile function of each kind of noise.
_NOISES = {
    "gumbel": lambda p: -jnp.log(-jnp.log(p)),
    "normal": ndtri,
    "exponential": lambda p: -jnp.log(p),
    "uniform": lambda p: p,
}


class _Totals(NamedTuple):
    totals: Sum
    x: Stacked
    prior: Stacked | None = None

    @staticmethod
    def at(start: Start) -> "_Totals":
        return _Totals(Sum.of(0 * start.x), start.x)


class FTRL(AbstractStepped):
    """Follow the regularised leader: x⁺ maximises ⟨x, z₁ + ηS⟩ − h(x).

    S is the sum of the payoff vectors so far, and z₁ = ∇h(start). Unlike gradient ascent, an
    action that has died must earn back all that it lost before it returns.

    Args:
        step: η. One number, one for each player, or an Optax schedule.
        regulariser: h. `Entropy()`, the default, gives MWU at a constant step. There are also
            `Euclidean()` and `QFamily(q)`.
    """

    regulariser: AbstractRegulariser

    def __init__(self, step: Any, regulariser: AbstractRegulariser | None = None):
        self.step = checked_step(step)
        self.regulariser = Entropy() if regulariser is None else regulariser
        instance(self.regulariser, AbstractRegulariser, "regulariser", "qj.learners.QFamily(0.5)")

    def init(self, start: Start, mask: Bool[Array, "players actions ..."]) -> _Totals:
        scores = namespace(self, start, mask).where(mask, self.regulariser.scores(start), ABSENT)
        if self.is_scheduled:
            return _Totals.at(start)._replace(prior=scores)
        return _Totals(Sum.of(scores), start.x)

    def profile(self, state: _Totals) -> Stacked:
        return state.x

    def update(self, state: _Totals, x: Stacked, u: Stacked, round: Round) -> _Totals:
        step = self.step_size(x, round)
        if state.prior is None:  # the totals are the scores themselves
            totals = state.totals.plus(step * u - top(state.totals.high, round.mask))
            return _Totals(totals, self.regulariser.choice(totals.high, round.mask))
        totals = state.totals.plus(u)
        scores = state.prior + step * _leads(totals, round.mask)
        return _Totals(totals, self.regulariser.choice(scores, round.mask), state.prior)

    def log_profile(self, state: _Totals) -> Stacked:
        logs = self.regulariser.log_choice(state.totals.high, state.x)
        if logs is not None and state.prior is None:
            return logs
        # An action whose probability has underflowed can still return.
        xp, scores = namespace(state), state.totals.high if state.prior is None else state.prior
        logs = xp.log(xp.maximum(state.x, xp.finfo(state.x.dtype).tiny))
        return xp.where(scores < ABSENT / 2, ABSENT, logs)

    def fades(self, players: int) -> Bool[Array, " players"]:
        return np.ones(players, bool) & self.regulariser.is_steep

    @property
    def promise(self) -> Promise | None:
        if self.is_scheduled:
            return None
        return "ratios" if type(self.regulariser) is Entropy else "rises"

    @property
    def memory(self) -> Memory:
        is_ours = type(self.regulariser).__module__ == Entropy.__module__  # so it runs in NumPy
        return "nothing" if is_ours and not self.is_scheduled else "more"

    def describe(self) -> str:
        return f"{super().describe()}, {self.regulariser.describe()}"


class FTPL(AbstractStepped):
    """Follow the perturbed leader: play the action with the greatest ηS + ξ.

    S is the sum of the payoff vectors so far, and ξ is drawn afresh for each action and round.

    Args:
        step: η. One number, one for each player, or an Optax schedule.
        noise: The law of ξ: "gumbel", "normal", "exponential" or "uniform", each in standard form.
            With Gumbel noise, the chance of each action is that under MWU.
    """

    is_random: ClassVar = True

    noise: str = eqx.field(static=True)

    def __init__(self, step: Any, noise: str = "gumbel"):
        self.step, self.noise = checked_step(step), _one_of(noise, _NOISES, "noise")

    def init(self, start: Start, mask: Bool[Array, "players actions ..."]) -> _Totals:
        return _Totals.at(start)

    def profile(self, state: _Totals) -> Stacked:
        return state.x

    def update(self, state: _Totals, x: Stacked, u: Stacked, round: Round) -> _Totals:
        totals, noise = state.totals.plus(u), _NOISES[self.noise](round.uniforms(0)[round.own])
        scores = self.step_size(x, round) * _leads(totals, round.mask) + noise
        return _Totals(totals, _pure(jnp.where(round.mask, scores, ABSENT), scores))

    def describe(self) -> str:
        return f"{super().describe()}, {self.noise} noise"


class FictitiousPlay(AbstractLearner):
    """Play a best reply to all past play, in which the start counts as one round.

    With whole payoffs under 2²³ and a pure start, its totals are exact up to 2⁴⁷, in float32 too.

    Args:
        ties: "keep" stays with the current action if it is among the best. "lowest" always takes
            the first of them.
    """

    jumps: ClassVar = True

    ties: str = eqx.field(static=True)

    def __init__(self, ties: Literal["keep", "lowest"] = "keep"):
        self.ties = _one_of(ties, ("keep", "lowest"), "ties")

    def init(self, start: Start, mask: Bool[Array, "players actions ..."]) -> _Totals:
        return _Totals.at(start)

    def profile(self, state: _Totals) -> Stacked:
        return state.x

    def update(self, state: _Totals, x: Stacked, u: Stacked, round: Round) -> _Totals:
        totals = state.totals.plus(u)
        leads = ranks = jnp.where(round.mask, _leads(totals, round.mask), ABSENT)
        if self.ties == "keep":
            # Computed twice and rounded differently, no lead might equal the max.
            ranks = jnp.where(first_best(leads) | (leads == leads.max(1, keepdims=True)), x, -1)
        return _Totals(totals, _pure(ranks, leads))

    @property
    def promise(self) -> Promise:
        return "rises"  # the leader of a strict equilibrium only adds to its lead

    def describe(self) -> str:
        return "FictitiousPlay" + ("" if self.ties == "keep" else ", lowest on ties")


def _leads(totals: Sum, mask: Array) -> Stacked:
    """The totals less a constant, without rounding among those that are near the best."""
    return (totals.high - constant(top(totals.high, mask))) + totals.low


def _pure(ranks: Stacked, source: Stacked) -> Stacked:
    """The pure profile of the best ranks. A NaN in their source is passed on."""
    return first_best(ranks).astype(ranks.dtype) + 0 * source


def _one_of(value: Any, allowed: Any, name: str) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")
    return value

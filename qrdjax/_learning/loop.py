"""The one loop that plays rounds, and the sums that it keeps."""

import functools
import math
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from .._arrays import Array
from .._learners.base import AbstractLearner, Round, State
from .._learners.simplex import FEW_ACTIONS, start_of, top
from .._learners.sums import Sum
from ..games._dense import Dense
from ..games._diagonal import Diagonal
from ..games._payoffs import AbstractPayoffs, PerLane, Stacked
from ..games._population import Population
from .compiling import is_ours

# What is kept of correlations: the joint distribution, or each player's regrets for swaps.
Correlation = Literal["joint", "swaps", "none"]

# A run whose largest array is no larger than this is quicker as one kernel.
_SMALL = 2048


class Snapshots(NamedTuple):
    """The run after chosen numbers of updates, on a first axis. A spare place comes last."""

    x: Array
    play: Array
    gains: Array


class Tally(NamedTuple):
    state: State
    play: Sum  # of x
    gains: Sum  # of u − ⟨x, u⟩
    pairs: Sum | None  # of what `Correlation` names
    best: Stacked
    best_gap: PerLane
    best_step: Int[Array, "*lanes"]
    snapshots: Snapshots | None
    taken: Int[Array, ""] | None


class Match(eqx.Module):
    """A learner, what pays it, and what is to be kept."""

    learner: AbstractLearner
    # A game's payoffs, or a function from the count of updates to those of that round.
    payoffs: Any
    key: Array | None
    marks: Int[Array, " marks"] | None  # the counts of updates after which to take snapshots
    shape: tuple[int, ...] = eqx.field(static=True)  # of the joint distribution
    correlation: Correlation = eqx.field(static=True)

    def is_small(self, x: Stacked) -> bool:
        """Whether `run_compiled` should make one kernel of a run from x."""
        is_plain = type(self.payoffs) in (Dense, Diagonal, Population) and is_ours(self.learner)
        size = max(math.prod(self.shape), len(x) * x.shape[1] ** 2) * math.prod(x.shape[2:])
        return is_plain and x.shape[1] <= FEW_ACTIONS and size <= _SMALL

    def begin(self, x: Stacked) -> Tally:
        zeros, lanes = jnp.zeros_like(x), x.shape[2:]
        pairs = None if self.correlation == "none" else Sum.of(0 * self._pairs(x, x))
        state = self.learner.init(start_of(x), self._round(jnp.int32(0), x).mask)
        best = x, jnp.full(lanes, np.inf, x.dtype), jnp.zeros(lanes, jnp.int32)
        history = None, None
        if self.marks is not None:
            empty = jnp.zeros((len(self.marks) + 1, *x.shape), x.dtype)
            history = Snapshots(empty, empty, empty), jnp.int32(0)
        return Tally(state, Sum.of(zeros), Sum.of(zeros), pairs, *best, *history)

    def play(self, count: Int[Array, ""], tally: Tally) -> Tally:
        """The tally after one more round."""
        count = count.astype(jnp.int32)
        x = self.learner.profile(tally.state)
        round = self._round(count, x)
        u = round.vectors(x)
        gains = u - (x * u).sum(1, keepdims=True)
        gap = top(gains, round.mask).max((0, 1))
        is_best = gap < tally.best_gap
        return Tally(
            self.learner.advance(tally.state, u, round),
            tally.play.plus(x),
            tally.gains.plus(gains),
            None if tally.pairs is None else tally.pairs.plus(self._pairs(x, u)),
            jnp.where(is_best, x, tally.best),
            jnp.minimum(gap, tally.best_gap),
            jnp.where(is_best, count, tally.best_step),
            *self._noted(count, tally, x),
        )

    def _noted(self, count: Int[Array, ""], tally: Tally, x: Stacked) -> tuple[Any, Any]:
        """Overwrites the next snapshot, and moves on if its time has come."""
        if self.marks is None:
            return None, None
        write = lambda all_, new: jax.lax.dynamic_update_index_in_dim(all_, new, tally.taken, 0)
        now = Snapshots(x, tally.play.high, tally.gains.high)
        is_due = jax.lax.dynamic_index_in_dim(self.marks, tally.taken, keepdims=False) == count
        return jax.tree.map(write, tally.snapshots, now), tally.taken + is_due

    def _round(self, count: Int[Array, ""], x: Stacked) -> Round:
        payoffs = self.payoffs if isinstance(self.payoffs, AbstractPayoffs) else self.payoffs(count)
        key = None if self.key is None else jax.random.wrap_key_data(self.key, impl="threefry2x32")
        return Round(count, payoffs, x, key)

    def _pairs(self, x: Stacked, u: Stacked) -> Array:
        if self.correlation == "swaps":
            return x[:, :, None] * (u[:, None] - u[:, :, None])
        # One population meets itself.
        factors = [x[k % len(x), :count] for k, count in enumerate(self.shape)]
        return functools.reduce(lambda table, own: jnp.expand_dims(table, -own.ndim) * own, factors)


def played(match: Match, start: Stacked | Tally, first: Any, stop: Any) -> tuple[Tally, Stacked]:
    """The tally after the rounds from `first` to `stop`, and the profile that comes next.

    With static counts the loop is a `scan`, which `grad` can reverse.
    """
    tally = start if isinstance(start, Tally) else match.begin(start)
    tally = jax.lax.fori_loop(first, stop, lambda count, tally: match.play(count, tally), tally)
    x = match.learner.profile(tally.state)
    snapshots, taken = match._noted(jnp.int32(stop), tally, x)
    return tally._replace(snapshots=snapshots, taken=taken), x

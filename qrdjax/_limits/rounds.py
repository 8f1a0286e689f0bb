"""Lets a learner take the place of a flow: each step of the pool plays a few of its rounds."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays import Array, across_lanes
from .._dynamics.best_reply import regret, remaining_ratio
from .._dynamics.chart import ABSENT, AbstractChart, Field, Start
from .._dynamics.log_charts import ScoreChart
from .._dynamics.power_charts import ProjectionChart
from .._learners.base import AbstractLearner, Promise, Round, State, check_scale
from .._learners.simplex import softmax
from ..games._payoffs import AbstractPayoffs, Outlook, PerLane, Scalar, Stacked
from .flow import Attempt, Flow, Position, select

# Bounds the work of one step, however small the learner's own steps are.
_MOST_ROUNDS = 2048
# The most payoffs that are read to learn what a rule will do in a game.
_MOST_READ = 2**22


class _View(AbstractChart):
    """Shows a learner to the classifier: z is log x for players whose actions fade, or else x."""

    fades: Bool[Array, " players"]
    mask: Bool[Array, "players actions"]
    promise: Promise | None = eqx.field(static=True)

    def profile(self, z: Stacked) -> Stacked:
        return jnp.where(across_lanes(self.fades, z), softmax(z), z)

    def unrest(self, z: Stacked, x: Stacked, u: Stacked) -> PerLane:
        return regret(x, u, across_lanes(self.mask, z) & (z > ABSENT / 2))

    def outlook(self, z: Stacked, x: Stacked) -> Outlook | None:
        # The proofs of the certificates use only what is monotone, so they hold for any step size.
        if self.promise == "ratios":
            return ScoreChart().outlook(z, x)
        if self.promise == "leads":
            return ProjectionChart(None).outlook(z, x)
        return Outlook(False, lambda chosen: remaining_ratio(chosen, x)) if self.promise else None

    @property
    def has_outlook(self) -> bool:
        return self.promise is not None

    def _of_flows_only(self, *_: Any) -> Any:
        raise TypeError("a learner is played, not integrated")

    enter = velocity = reset = step_error = _of_flows_only  # pyright: ignore[reportAssignmentType]


class Rounds(Flow):
    """A `Flow` whose steps have no error. Its solver's state is the learner's, and a count."""

    learner: AbstractLearner
    payoffs: AbstractPayoffs  # not normalised, so that rounds are those of `qj.learn`
    rounds: Int[Array, "*games"]  # in one step
    dt: Float[Array, "*games"]

    def begin(self, start: Start) -> Position:
        lanes = start.x.shape[2:]
        state = self.learner.init(start, across_lanes(self.payoffs.mask, start.x))
        memory = state, jnp.zeros(lanes, jnp.int32)
        if self.learner.jumps:  # so an equilibrium from which it leaps is not taken for rest
            memory = self._play(memory)
        return self._position(memory, jnp.full(lanes, self.dt))

    def attempt(self, position: Position) -> Attempt:
        def play(index: Array, memory: Any) -> Any:
            new = self._play(memory)
            return select(index < self.rounds, new, memory) if self.rounds.ndim else new

        memory = jax.lax.fori_loop(jnp.int32(0), self.rounds.max(), play, position.solver_state)
        new = self._position(memory, position.dt)
        return Attempt(new, new.z, jnp.zeros_like(new.z), jnp.zeros_like(new.dt))

    def conclude(
        self, old: Position, attempt: Attempt, running: Bool[Array, " lanes"]
    ) -> tuple[Bool[Array, " lanes"], Position]:
        return running, select(running, attempt.position, old)

    def _play(self, memory: tuple[State, Array]) -> tuple[State, Array]:
        state, count = memory
        round = Round(count, self.payoffs, self.learner.profile(state))
        return self.learner.advance(state, round.vectors(round.x), round), count + 1

    def _position(self, memory: tuple[State, Array], dt: Array) -> Position:
        x, view = self.learner.profile(memory[0]), self.field.chart
        assert isinstance(view, _View)
        z = jnp.where(across_lanes(view.fades, x), self.learner.log_profile(memory[0]), x)
        return Position(z, memory, dt)


def rounds_of(payoffs: AbstractPayoffs, learner: AbstractLearner) -> tuple[Rounds, Scalar, Scalar]:
    """The flow of concrete games, the scale of their payoffs, and its time per round."""
    learner = learner.fitted(payoffs.shape)
    normalised, scale = payoffs.normalised()
    check_scale(scale)
    promise = learner.promise if _is_known_to_suit(payoffs, learner) else None
    view = _View(learner.fades(len(payoffs.shape)), payoffs.mask, promise)
    level = 0.0
    if learner.reads_level:
        level = abs(payoffs.baseline(payoffs.mask / payoffs.mask.sum(1, keepdims=True))).max()
    # A step lasts about as long as it takes a flow to move by 1.
    pace = np.clip(learner.pace(scale, level) + 0 * scale, 1e-12, 1)
    rounds = np.minimum(np.round(1 / pace), _MOST_ROUNDS).astype(np.int32)
    parts = dict(learner=learner, payoffs=payoffs, rounds=rounds, dt=rounds * pace)
    return Rounds(Field(view, normalised), None, np.float64(0), **parts), scale, pace  # pyright: ignore[reportArgumentType]


def _is_known_to_suit(payoffs: AbstractPayoffs, learner: AbstractLearner) -> bool:
    """Whether no weight can be multiplied by a negative factor. If one can, it raises."""
    if not learner.reads_level:
        return True
    if not is_readable(payoffs):
        return False
    table = payoffs.dense()
    learner.check_payoffs(table.reshape(len(table), -1).min(1))
    return True


def is_readable(payoffs: AbstractPayoffs) -> bool:
    return bool(len(payoffs.shape) * np.prod(payoffs.shape, dtype=float) <= _MOST_READ)

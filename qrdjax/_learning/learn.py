"""Repeated play of a game, or against a given sequence of payoffs."""

import math
import numbers
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays import Array, across_lanes, constant, float_dtype, is_traced, namespace
from .._dynamics.fingerprint import Fingerprint, fingerprint
from .._inputs import instance, real_array, whole_number
from .._learners.base import AbstractLearner, check_scale
from .._learners.compound import checked_learner
from .._starts.draws import key_of
from ..games._game import Game
from ..games._payoffs import Stacked, check_dense_size, exact_offset, usable_scale
from ..games._profiles import checked_profile, stack
from .compiling import is_staged, run_compiled
from .gaps import joint_shape
from .loop import Correlation, Match, played
from .report import Names
from .result import Run, result_of

MAX_STEPS = 2_000_000_000
# The most numbers in a history, and in the joint distributions of a batch.
MAX_KEPT = 2**28
# A joint distribution is kept by default if it has at most so many entries, or no more than the
# game has numbers.
_SMALL_JOINT = 2**16


def learn(
    game: Game,
    learner: Any,
    steps: int = 10_000,
    start: Any = None,
    *,
    seed: Any = 0,
    history: Any = None,
    joint: bool | None = None,
) -> Run:
    """Plays a game again and again, and measures the play as it goes, in constant memory.

    It works under `jit`, `vmap` and `grad`, with respect to the game, the learner and the start.

    Args:
        learner: One of `qj.learners`, or a list with one for each player.
        steps: The number of rounds, each followed by an update. It is static under `jit`.
        start: The first profile, or a batch of them with leading axes. By default uniform.
        seed: An integer or a JAX key, for rules that draw at random.
        history: How many evenly spaced snapshots to keep, from the start to the end. Or the
            numbers of updates after which to take them, such as `np.geomspace(1, steps)`, which
            are rounded.
        joint: Whether to keep the joint distribution. By default it is kept unless it is larger
            than both the game and 65,536 entries. False also leaves out the CE gap.
    """
    instance(game, Game, "game", "qj.Game(payoffs)")
    x, steps = first_profile(start, game.shape), whole_number(steps, "steps", 1, MAX_STEPS)
    match = match_in(game, learner, x, seed, marks_of(history, steps, x), joint)
    return _run(match, x, steps, game, names_of(game, match.learner))


def learn_against(
    payoffs: Any,
    learner: AbstractLearner,
    steps: int | None = None,
    start: Any = None,
    *,
    seed: Any = 0,
    history: Any = None,
) -> Run:
    """One player faces a sequence of payoff vectors. Its profiles have one entry.

    Args:
        payoffs: Shape (rounds, actions). Or an adversary: a JAX function from the count of earlier
            rounds and the player's mixed action to a payoff vector. That needs `steps` and `start`.
        steps: By default, all the rounds of the array.
        start: The first mixed action, or a batch of them. By default uniform.
        learner, seed, history: As for `learn`.
    """
    if callable(payoffs):
        if steps is None or start is None:
            raise ValueError("steps and start must be given when payoffs is a function")
        actions, most = real_array(start, "start").shape[-1:], MAX_STEPS
        if actions in ((), (0,)):
            raise ValueError("start must be a vector of probabilities")
        source = _Adversary(payoffs, actions[0])
    else:
        table = real_array(payoffs, "payoffs")
        if table.ndim != 2 or table.size == 0:
            raise ValueError(f"payoffs must have shape (rounds, actions), but has {table.shape}")
        check_scale(usable_scale((table.max(1) - table.min(1)).max()))
        levels, actions, most = constant(exact_offset(table, 1)), table.shape[1:], len(table)
        source = _Sequence(table - levels, levels)
    steps = whole_number(most if steps is None else steps, "steps", 1, most)
    x = first_profile(None if start is None else [start], actions)
    learner = checked_learner(learner)
    learner.check_players(1)
    key, marks = key_of(seed) if learner.is_random else None, marks_of(history, steps, x)
    swaps = "swaps" if actions[0] * x.size <= _SMALL_JOINT * 256 else "none"
    match = Match(learner, source, key, marks, actions, swaps)
    labels = tuple(str(i + 1) for i in range(actions[0]))
    return _run(match, x, steps, None, Names("", _name(learner), ("Player",), (labels,)))


def match_in(game: Game, learner: Any, x: Stacked, seed: Any, marks: Any, joint: Any) -> Match:
    learner, key, shape = checked_learner(learner), key_of(seed), joint_shape(game)
    learner.check_players(len(game.shape))
    check_scale(game.incentives.normalised()[1])
    correlation = _correlation(game, joint, math.prod(x.shape[2:]))
    return Match(
        learner, game.incentives, key if learner.is_random else None, marks, shape, correlation
    )


def first_profile(start: Any, shape: tuple[int, ...]) -> Stacked:
    start = [np.full(count, 1 / count) for count in shape] if start is None else start
    x = stack(checked_profile(start, shape, "start"))
    if x.size == 0:
        raise ValueError("start must hold at least one profile")
    return x


def names_of(game: Game, learner: AbstractLearner) -> Names:
    return Names(game.title, _name(learner), game.players, game.actions)


def marks_of(history: Any, steps: int, x: Stacked) -> Int[np.ndarray, " marks"] | None:
    """The counts of updates after which to take snapshots."""
    if history is None:
        return None
    if isinstance(history, numbers.Real):
        count = min(whole_number(history, "history", 2, MAX_STEPS + 1), steps + 1)
        _check_kept(3 * count * x.size, "the history")
        history = np.linspace(0, steps, count)
    marks = real_array(history, "history")
    if is_traced(marks) or marks.ndim != 1 or not marks.size:
        raise ValueError("history must be a count, or a concrete list of numbers of updates")
    marks = np.unique(marks.round())
    if marks[0] < 0 or marks[-1] > steps:
        raise ValueError(
            f"history must lie between 0 and steps = {steps:,}, "
            f"but runs from {marks[0]:,.0f} to {marks[-1]:,.0f}"
        )
    _check_kept(3 * len(marks) * x.size, "the history")
    return marks.astype(np.int32)


def check_finite(learner: AbstractLearner, *values: Any) -> None:
    """Refuses the outcome of a concrete run that broke down."""
    if is_traced(values) or all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(values)):
        return
    causes = ["a schedule gave a negative step", f"a number passed the range of {float_dtype()}"]
    if learner.reads_level:
        causes.insert(0, "a weight was multiplied by a negative factor")
    raise ValueError(f"{learner.describe()} gave NaN or an infinity: {', or '.join(causes)}")


def _run(match: Match, x: Stacked, steps: int, game: Game | None, names: Names) -> Run:
    # Outside a trace the counts are arrays, so that one compilation serves runs of any length.
    counts = (0, steps) if is_staged(match, x) else (np.int32(0), np.int32(steps))
    tally, last = run_compiled(played, match, x, *counts, is_small=match.is_small(x))
    check_finite(match.learner, last, tally.gains)
    return result_of(match, tally, last, steps, game, names)


def _name(learner: AbstractLearner) -> str:
    return type(learner).__name__ if is_traced(learner) else learner.describe()


def _correlation(game: Game, joint: Any, runs: int) -> Correlation:
    if joint is not None and not isinstance(joint, bool | np.bool_):
        raise ValueError(f"joint must be True, False or None, but got {joint!r}")
    entries, swaps = math.prod(joint_shape(game)), sum(max(game.shape) ** 2 for _ in game.shape)
    if joint is not None:
        if joint:
            check_dense_size(joint_shape(game))
            _check_kept(2 * entries * runs, "the joint distributions")
        return "joint" if joint else "none"
    most = max(_SMALL_JOINT, sum(leaf.size for leaf in jax.tree.leaves(game.incentives)))
    if entries <= most and 2 * entries * runs <= MAX_KEPT:
        return "joint"
    return "swaps" if swaps <= 16 * most and 2 * swaps * runs <= MAX_KEPT else "none"


def _check_kept(count: int, what: str) -> None:
    if count > MAX_KEPT:
        raise ValueError(f"{what} would hold {count:,} numbers; the limit is {MAX_KEPT:,}")


class _OneRound(eqx.Module):
    """What a lone player is paid in one round, in the form of a game's payoffs."""

    vectors: Callable[[Stacked], Stacked]
    level: Any
    mask: Bool[np.ndarray, "1 actions"]

    def baseline(self, x: Stacked) -> Float[Array, "1 *lanes"]:
        return 0 * x[:, 0] + self.level


class _Sequence(eqx.Module):
    centred: Float[Array, "rounds actions"]
    levels: Float[Array, "rounds 1"]

    def __call__(self, count: Int[Array, ""]) -> _OneRound:
        # As a slice, the row would count as the whole table, and XLA would not fuse the loop.
        vector = self.centred[count, np.arange(self.centred.shape[1])][None]
        vectors = lambda x: namespace(x).broadcast_to(across_lanes(vector, x), x.shape)
        return _OneRound(vectors, self.levels[count, 0], np.ones(vector.shape, bool))


class _Adversary(eqx.Module):
    function: Callable[[Array, Array], Any]
    actions: int = eqx.field(static=True)
    _fingerprint: Fingerprint = eqx.field(static=True)

    def __init__(self, function: Callable[[Array, Array], Any], actions: int):
        call = lambda: jnp.asarray(function(jnp.zeros((), jnp.int32), jnp.ones(actions) / actions))
        try:
            shape = jax.eval_shape(call).shape
        except (TypeError, jax.errors.JAXIndexError) as error:
            raise ValueError(
                "payoffs must be written with jax.numpy, as f(count, x) with no `if` on its "
                f"arguments: {str(error).splitlines()[0]}"
            ) from None
        if shape != (actions,):
            raise ValueError(f"payoffs must give shape ({actions},), but gave {shape}")
        self.function, self.actions = function, actions
        self._fingerprint = fingerprint(function, call)

    def __call__(self, count: Int[Array, ""]) -> _OneRound:
        def vectors(x: Stacked) -> Stacked:
            one = lambda own: jnp.asarray(self.function(count, own), x.dtype)
            return jax.vmap(one, 1, 1)(x.reshape(self.actions, -1)).reshape(x.shape)

        return _OneRound(vectors, 0.0, np.ones((1, self.actions), bool))

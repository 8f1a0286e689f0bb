"""Rules that are made from others: one for each player, turns, and bandit feedback."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool

from .._arrays import Array, namespace
from .._dynamics.chart import Start
from .._inputs import instance, real_scalar, require
from ..games._payoffs import Scalar, Stacked
from .base import AbstractLearner, Memory, Promise, Round, State

Mask = Bool[Array, "players actions ..."]


def checked_learner(learner: Any, name: str = "learner") -> AbstractLearner:
    """The learner itself, or one made from a list with a rule for each player."""
    if isinstance(learner, list | tuple):
        return PerPlayer(learner)
    instance(learner, AbstractLearner, name, "qj.learners.MWU(0.1)")
    return learner


class PerPlayer(AbstractLearner):
    """A rule for each player. `qj.learn` takes a plain list as well.

    Args:
        rules: In the players' order. Players who are given the same object share one computation.
    """

    rules: tuple[AbstractLearner, ...]
    groups: tuple[tuple[int, ...], ...] = eqx.field(static=True)

    def __init__(self, rules: Sequence[AbstractLearner]):
        if not isinstance(rules, list | tuple) or not rules:
            raise ValueError("rules must be a list with one learner for each player")
        groups: dict[int, list[int]] = {}
        for player, rule in enumerate(rules):
            instance(rule, AbstractLearner, f"the rule of player {player}", "qj.learners.MWU(0.1)")
            if isinstance(rule, PerPlayer | Alternating):
                raise ValueError(
                    f"{type(rule).__name__} is about all the players, so it cannot be the rule "
                    "of one: put it round the list"
                )
            groups.setdefault(id(rule), []).append(player)
        self.groups = tuple(map(tuple, groups.values()))
        self.rules = tuple(rules[group[0]] for group in self.groups)

    def init(self, start: Start, mask: Mask) -> State:
        return tuple(
            rule.init(Start(start.x[own], start.log_x[own]), mask[own]) for rule, own in self._parts
        )

    def profile(self, state: State) -> Stacked:
        return self._gathered(lambda rule, own, part: rule.profile(part), state)

    def log_profile(self, state: State) -> Stacked:
        return self._gathered(lambda rule, own, part: rule.log_profile(part), state)

    def update(self, state: State, x: Stacked, u: Stacked, round: Round) -> State:
        return tuple(
            rule.update(part, x[own], u[own], dataclasses.replace(round, own=own))
            for (rule, own), part in zip(self._parts, state, strict=True)
        )

    def advance(self, state: State, u: Stacked, round: Round) -> State:
        ahead = self._gathered(lambda rule, own, _: np.full(len(own), rule.looks_ahead), state)
        if ahead.any():
            xp, ahead = namespace(u), ahead.reshape((-1,) + (1,) * (u.ndim - 1))
            foreseen = self.profile(self.update(state, round.x, u, round))
            u = xp.where(ahead, round.vectors(xp.where(ahead, foreseen, round.x)), u)
        return self.update(state, round.x, u, round)

    def merged(self, chosen: Bool[Array, " players"], new: State, old: State) -> State:
        parts = zip(self._parts, new, old, strict=True)
        return tuple(rule.merged(chosen[own], a, b) for (rule, own), a, b in parts)

    def check_players(self, players: int) -> None:
        if (count := sum(map(len, self.groups))) != players:
            raise ValueError(f"there must be one rule per player, {players} in all, not {count}")
        for rule, own in self._parts:
            rule.check_players(len(own))

    def check_payoffs(self, least: np.ndarray) -> None:
        for rule, own in self._parts:
            rule.check_payoffs(least[own])

    def fades(self, players: int) -> Bool[Array, " players"]:
        return self._gathered(lambda rule, own, _: rule.fades(len(own)), self.rules)

    def pace(self, spread: Scalar, level: Scalar) -> Scalar:
        paces = [rule.pace(spread, level) for rule in self.rules]
        return functools.reduce(namespace(paces).maximum, paces)

    @property
    def is_random(self) -> bool:
        return any(rule.is_random for rule in self.rules)

    @property
    def reads_level(self) -> bool:
        return any(rule.reads_level for rule in self.rules)

    @property
    def jumps(self) -> bool:
        return any(rule.jumps for rule in self.rules)

    @property
    def damps(self) -> bool:
        return any(rule.damps for rule in self.rules)

    @property
    def promise(self) -> Promise | None:
        promises: list[Promise | None] = [rule.promise for rule in self.rules]
        if None in promises:
            return None
        return promises[0] if len(set(promises)) == 1 else "rises"

    @property
    def memory(self) -> Memory:
        kinds: set[Memory] = {rule.memory for rule in self.rules}
        return kinds.pop() if len(kinds) == 1 else "more"

    def describe(self) -> str:
        players = lambda group: ", ".join(str(player + 1) for player in group)
        pairs = zip(self.rules, self.groups, strict=True)
        return " and ".join(f"{rule.describe()} (for {players(group)})" for rule, group in pairs)

    @property
    def _parts(self) -> Iterator[tuple[AbstractLearner, np.ndarray]]:
        return zip(self.rules, map(np.array, self.groups), strict=True)

    def _gathered(self, function: Callable[..., Array], parts: Any) -> Array:
        """What each group gives, in the players' order."""
        found = [function(*group, part) for group, part in zip(self._parts, parts, strict=True)]
        return namespace(found).concatenate(found)[np.argsort(np.concatenate(self.groups))]


class Alternating(AbstractLearner):
    """The players update in turn, each seeing the moves of those before it.

    The profile that counts as played is the one from which a round begins.

    Args:
        rule: A learner, or a list with one for each player.
    """

    rule: AbstractLearner

    def __init__(self, rule: Any):
        self.rule = checked_learner(rule, "rule")

    def init(self, start: Start, mask: Mask) -> State:
        return self.rule.init(start, mask)

    def profile(self, state: State) -> Stacked:
        return self.rule.profile(state)

    def log_profile(self, state: State) -> Stacked:
        return self.rule.log_profile(state)

    def update(self, state: State, x: Stacked, u: Stacked, round: Round) -> State:
        return self.rule.update(state, x, u, round)

    def advance(self, state: State, u: Stacked, round: Round) -> State:
        xp, players = namespace(self, state, u), len(u)

        def moved(player: Any, state: State, u: Stacked, round: Round) -> State:
            chosen = xp.arange(players) == player
            return self.merged(chosen, self.rule.advance(state, u, round), state)

        def turn(player: Any, state: State) -> State:
            key = None if round.key is None else jax.random.fold_in(round.key, player)
            now = dataclasses.replace(round, x=self.profile(state), key=key)
            return moved(player, state, now.vectors(now.x), now)

        state = moved(0, state, u, round)
        if xp is np or players <= 2:
            return functools.reduce(lambda state, k: turn(k, state), range(1, players), state)
        return jax.lax.fori_loop(1, players, turn, state)

    def merged(self, chosen: Bool[Array, " players"], new: State, old: State) -> State:
        return self.rule.merged(chosen, new, old)

    def check_players(self, players: int) -> None:
        self.rule.check_players(players)

    def check_payoffs(self, least: np.ndarray) -> None:
        self.rule.check_payoffs(least)

    def fades(self, players: int) -> Bool[Array, " players"]:
        return self.rule.fades(players)

    def pace(self, spread: Scalar, level: Scalar) -> Scalar:
        return self.rule.pace(spread, level)

    @property
    def is_random(self) -> bool:
        return self.rule.is_random

    @property
    def reads_level(self) -> bool:
        return self.rule.reads_level

    @property
    def jumps(self) -> bool:
        return self.rule.jumps

    @property
    def damps(self) -> bool:
        return self.rule.damps

    @property
    def promise(self) -> Promise | None:
        return self.rule.promise

    @property
    def memory(self) -> Memory:
        return "nothing" if self.rule.memory == "nothing" else "more"

    def describe(self) -> str:
        return f"alternating {self.rule.describe()}"


class _Gambler(NamedTuple):
    inner: State
    x: Stacked
    ceiling: Array  # the best payoff seen


class Bandit(AbstractLearner):
    """A rule that sees only the payoff of one action, drawn from its own mixed action.

    The other players' actions are drawn as well. The rule is fed the unbiased estimate that gives
    the drawn action (payoff − c) / its probability and the others 0, with c the best payoff of
    earlier rounds. With MWU this is EXP3.

    Args:
        rule: A learner that needs neither the level of the payoffs nor a look ahead.
        exploration: The weight of the uniform action in what is played after the start.
    """

    is_random: ClassVar = True

    rule: AbstractLearner
    exploration: Scalar

    def __init__(self, rule: AbstractLearner, exploration: Any = 0.01):
        instance(rule, AbstractLearner, "rule", "qj.learners.MWU(0.1)")
        if isinstance(rule, PerPlayer | Alternating | Bandit):
            raise ValueError(f"Bandit takes a plain rule, not {type(rule).__name__}")
        if rule.looks_ahead or rule.reads_level:
            raise ValueError(f"{type(rule).__name__} cannot learn from one sampled payoff")
        self.rule = rule
        self.exploration = require(
            real_scalar(exploration, "exploration"),
            lambda weight: (weight >= 0) & (weight <= 1),
            "exploration must be between 0 and 1",
        )

    def init(self, start: Start, mask: Mask) -> _Gambler:
        return _Gambler(self.rule.init(start, mask), start.x, 0 * start.x[:, :1])

    def profile(self, state: _Gambler) -> Stacked:
        return state.x

    def update(self, state: _Gambler, x: Stacked, u: Stacked, round: Round) -> _Gambler:
        drawn, earned = round.sampled()
        ceiling = jnp.where(round.count == 0, earned, state.ceiling)
        estimate = jnp.where(drawn, earned - ceiling, 0) / jnp.where(drawn, x, 1)
        inner = self.rule.update(state.inner, self.rule.profile(state.inner), estimate, round)
        x = self.rule.profile(inner)
        x = x + self.exploration * (round.mask / round.mask.sum(1, keepdims=True) - x)
        return _Gambler(inner, x, jnp.maximum(ceiling, earned))

    def check_players(self, players: int) -> None:
        self.rule.check_players(players)

    def describe(self) -> str:
        return f"bandit {self.rule.describe()}, exploration {self.exploration:g}"

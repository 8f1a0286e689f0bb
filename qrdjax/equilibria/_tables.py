"""Payoff tables on the host, and what plain comparisons of their entries show."""

import math
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays import is_traced, on_host
from .._inputs import check_finite_arrays, instance
from ..games._game import Game
from ..games._payoffs import MAX_DENSE_PAYOFFS

EPSILON = float(np.finfo(np.float64).eps)
_DOMINANCE_COMPARISONS = 2e8

Actions = Int[np.ndarray, "profiles players"]


class Table(NamedTuple):
    """Payoffs, and how far rounding may have moved each. Those that overlap count as tied.

    A tolerance in proportion to the range would let one huge penalty tie all other payoffs.
    """

    payoffs: Float[np.ndarray, "players *shape"]
    noise: Float[np.ndarray, "players *shape"]

    @classmethod
    def of(cls, game: Game) -> Self:
        payoffs = np.asarray(game.payoffs, np.float64)
        noise = np.zeros_like(payoffs)
        for k, own in enumerate(payoffs):
            if abs(own).max() > 2**53 or (own != own.round()).any():
                regrets = own.max(k, keepdims=True) - own
                # The second term covers payoffs that cancelled, such as 0.1 + 0.2 - 0.3.
                noise[k] = EPSILON * (2 * abs(own) + 32 * _typical(regrets))
        return cls(payoffs, noise)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.payoffs.shape[1:]

    @property
    def is_population(self) -> bool:
        return len(self.shape) > len(self.payoffs)

    def restricted(self, kept: list[Int[np.ndarray, " _actions"]]) -> Self:
        index = (slice(None), *np.ix_(*kept))
        return type(self)(self.payoffs[index], self.noise[index])

    def own_first(self, player: int) -> Self:
        """One player's entries as a matrix: a row per action, a column per profile of the rest."""
        flat = lambda part: np.moveaxis(part[player], player, 0).reshape(self.shape[player], -1)
        return type(self)(flat(self.payoffs), flat(self.noise))


def concrete(game: Game) -> Game:
    """The game in NumPy float64."""
    instance(game, Game, "game", "qj.Game(payoffs)")
    if is_traced(game):
        raise ValueError(
            "game must be concrete: equilibria are found on the host, outside jit, vmap and grad"
        )
    game = on_host(game)
    check_finite_arrays(game, "game")
    return game


def has_table(game: Game, limit: int = MAX_DENSE_PAYOFFS) -> bool:
    """Whether the dense array has at most this many entries."""
    profiles = math.prod(game.shape)
    return (profiles**2 if game.is_one_population else len(game.shape) * profiles) <= limit


def pure_equilibria(game: Game, *, strict: bool = False) -> Actions:
    """Every pure Nash equilibrium, as a row of actions counted from 0.

    With `strict`, only those at which every deviation loses. A game that is too large for
    `game.payoffs` is refused.
    """
    actions, tied = pure_profiles(Table.of(concrete(game)))
    return actions[~tied] if strict else actions


def pure_profiles(table: Table) -> tuple[Actions, Bool[np.ndarray, " profiles"]]:
    """The pure equilibria, and whether some player has another best reply at each."""
    nash, tied = np.ones(table.shape, bool), np.zeros(table.shape, bool)
    for k, (own, noise) in enumerate(zip(*table, strict=True)):
        best = own + noise >= (own - noise).max(k, keepdims=True)
        nash &= best
        tied |= best.sum(k, keepdims=True) > 1
    if table.is_population:
        nash, tied = nash.diagonal(), tied.diagonal()
    return np.argwhere(nash), tied[nash]


def has_tie(table: Table) -> bool:
    """Whether two actions of a player pay the same at a pure profile, best replies or not."""
    if table.is_population:
        own, noise = table.payoffs[0], table.noise[0]
        return bool((abs(own - own.diagonal()) <= noise + noise.diagonal()).sum() > len(own))
    for k in range(len(table.payoffs)):
        own, noise = table.own_first(k)
        order = own.argsort(0)
        own, noise = np.take_along_axis(own, order, 0), np.take_along_axis(noise, order, 0)
        if (np.diff(own, axis=0) <= noise[1:] + noise[:-1]).any():
            return True
    return False


def undominated(table: Table) -> list[Int[np.ndarray, " _actions"]]:
    """The actions left by repeatedly removing those that another action always beats.

    No equilibrium uses the others. On a large table it stops early, and so keeps more.
    """
    kept, budget = [np.arange(count) for count in table.shape], _DOMINANCE_COMPARISONS
    players, player, unchanged = len(table.payoffs), 0, 0
    while unchanged < players:
        budget -= table.payoffs[0].size * (table.shape[player] + 8)
        if budget < 0:
            break
        own, noise = table.own_first(player)
        low = own - noise
        alive = np.flatnonzero([not (low > high).all(1).any() for high in own + noise])
        unchanged += 1
        if len(alive) < len(own):
            unchanged, staying = 0, [np.arange(count) for count in table.shape]
            for axis in (0, 1) if table.is_population else (player,):
                kept[axis], staying[axis] = kept[axis][alive], alive
            table = table.restricted(staying)
        player = (player + 1) % players
    return kept


def _typical(sizes: np.ndarray) -> float:
    sizes = sizes[sizes > 0]
    sample = sizes[:: max(1, len(sizes) // 1009)]
    return float(np.quantile(sample, 0.25, method="lower")) if len(sample) else 0.0

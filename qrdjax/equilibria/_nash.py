"""Lists of equilibria, with what is known of each and of the whole."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import overload

import jax
import numpy as np
from jaxtyping import Float

from .._arrays import in_batches
from ..games._game import Game
from ..games._payoffs import AbstractWelfare, Stacked
from ..games._profiles import Profile, unstack
from ._methods import find
from ._supports import Found
from ._tables import concrete

# In a sum, relative to the sizes of its terms.
_ROUNDING = 1e-14


@dataclasses.dataclass(frozen=True, eq=False)
class Equilibrium:
    """One equilibrium. A restricted one that is not Nash has none of the three qualities."""

    profile: Profile
    welfare: float
    payoffs: Float[np.ndarray, " players"]
    pure: bool
    nash: bool
    strict: bool
    quasi_strict: bool
    regular: bool


class Equilibria(Sequence[Equilibrium]):
    """A sequence of equilibria, the greatest welfare first.

    Attributes:
        left_out: What the list may lack, in words. It is empty if the list is complete.
        degenerate: With two players, whether a strategy has more best replies than it uses
            actions. Otherwise, whether an equilibrium is not regular. None if it is not known.
        profiles: All the profiles as a batch: one (n, m_k) array per player.
        welfare, is_pure: Shape (n,).
        payoffs: Shape (n, players).
    """

    def __init__(self, game: Game, found: Found):
        welfare = welfare_at(game, found.x)
        order = np.argsort(-welfare, kind="stable")
        self._found = found = found.take(order)
        self.left_out, self.degenerate = found.left_out, found.degenerate
        self.profiles, self.welfare = unstack(found.x, game.shape), welfare[order]
        self.is_pure = ((found.x > 0).sum(1) == 1).all(0)
        own = game.incentives
        paid = lambda x: (x * own.vectors(x)).sum(1) + own.baseline(x)
        self.payoffs = in_batches(paid, found.x, game.incentives.work, (len(game.shape),)).T

    @property
    def complete(self) -> bool:
        """Whether these are all the equilibria or, where they form sets, all their corners."""
        return not self.left_out

    @functools.cached_property
    def components(self) -> tuple[tuple[int, ...], ...] | None:
        """The indices in each connected set of Nash equilibria; None unless all are known."""
        if self._found.components is None:
            return None
        groups: dict[int, list[int]] = {}
        for index, component in enumerate(self._found.components.tolist()):
            groups.setdefault(component, []).append(index)
        return tuple(map(tuple, groups.values()))

    def __len__(self) -> int:
        return len(self.welfare)

    @overload
    def __getitem__(self, index: int) -> Equilibrium: ...
    @overload
    def __getitem__(self, index: slice) -> list[Equilibrium]: ...
    def __getitem__(self, index: int | slice) -> Equilibrium | list[Equilibrium]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        found, profile = self._found, tuple(vectors[index] for vectors in self.profiles)
        pure, nash = bool(self.is_pure[index]), bool(found.nash[index])
        quasi_strict = nash and not found.tied[index]
        return Equilibrium(
            profile,
            float(self.welfare[index]),
            self.payoffs[index],
            pure=pure,
            nash=nash,
            strict=pure and quasi_strict,
            quasi_strict=quasi_strict,
            regular=nash and bool(found.regular[index]),
        )

    def __repr__(self) -> str:
        scope = "complete" if self.complete else f"left out: {self.left_out}"
        return f"Equilibria({len(self):,}; {'degenerate; ' * bool(self.degenerate)}{scope})"


def nash_equilibria(game: Game, *, quick: bool = False) -> Equilibria:
    """The Nash equilibria; of one population, the symmetric ones.

    Where equilibria form a set, its extreme points are listed. The list is complete for two
    players up to 12×12 (9×9 if `quick`) once dominated actions are removed. Otherwise
    `left_out` says what it lacks.
    """
    game = concrete(game)
    return Equilibria(game, find(game, quick=quick))


def restricted_equilibria(game: Game) -> Equilibria:
    """The Nash equilibria of all the games made by removing actions.

    They are the profiles at which each player's played actions pay alike: the rest points of the
    replicator equation. The list is complete for two players up to 11×11.
    """
    game = concrete(game)
    return Equilibria(game, find(game, restricted=True))


def welfare_at(game: Game, x: Stacked) -> Float[np.ndarray, " lanes"]:
    """Welfare, which is exactly 0 where it cannot be told from 0: ratios depend on its sign."""
    absolute = lambda leaf: abs(leaf) if np.asarray(leaf).dtype.kind == "f" else leaf
    sizes: AbstractWelfare = jax.tree.map(absolute, game.social)
    welfare = in_batches(game.social.total, x, game.incentives.work)
    small = np.flatnonzero(abs(welfare) <= _ROUNDING * max(map(abs, sizes.total_bounds())))
    size = in_batches(sizes.total, x[..., small], game.incentives.work)
    welfare[small[abs(welfare[small]) <= _ROUNDING * abs(size)]] = 0
    return welfare

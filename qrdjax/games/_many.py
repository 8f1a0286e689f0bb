"""Many concrete games of one structure, held as one whose every array ends in an axis of games."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self, TypeVar

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays import Array
from ._dense import Dense, WelfareTable
from ._diagonal import Diagonal
from ._game import Game
from ._payoffs import AbstractCertificate, AbstractPayoffs, AbstractWelfare, Scalar, Stacked
from ._profiles import one_hot

T = TypeVar("T")
PerGame = Float[np.ndarray, " games"]


def picked(many: T, games: Any) -> T:
    """One game, by its index, or several."""
    return jax.tree.map(lambda leaf: leaf[..., games], many)


def concatenated(parts: Sequence[T]) -> T:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves, -1), *parts)


def has_lanes(games: Game) -> bool:
    """Whether the formulas of these games take them all at once."""
    kinds = {type(games.incentives), type(games.social)}
    return kinds <= {Dense, Diagonal, WelfareTable} and games.given_optimum is None


def welfare_range_and_values(
    welfare: AbstractWelfare, actions: Int[np.ndarray, "players n"], games: Int[np.ndarray, " n"]
) -> tuple[PerGame, PerGame, Float[np.ndarray, " n"]]:
    """Each game's least and greatest welfare, and that of these pure profiles in these games."""
    if isinstance(welfare, Diagonal):
        x = one_hot(actions, welfare.shape[0]).astype(float)
        return *welfare.total_bounds(), picked(welfare, games).total(x)
    table = welfare.dense().sum(0) if isinstance(welfare, Dense) else welfare.table  # pyright: ignore[reportAttributeAccessIssue]
    flat = table.reshape(-1, table.shape[-1])
    return flat.min(0), flat.max(0), table[*actions, games]


class Padded(AbstractPayoffs):
    """Games of several sizes in tables of one size. The mask says which actions each one has.

    A padded action starts at 0 and stays there. Its payoffs change neither a game's scale nor
    what its certificate can prove, but they are no guide to welfare.
    """

    payoffs: Dense | Diagonal
    real: Bool[Array, "players actions games"]

    @classmethod
    def of(cls, games: Any, count: int, shape: tuple[int, ...]) -> Self:
        real = np.arange(max(shape)) < np.array(games.shape)[:, None]
        return cls(games.padded(shape), real[..., None].repeat(count, -1))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.payoffs.shape

    @property
    def mask(self) -> Bool[Array, "players actions games"]:
        return self.real

    def vectors(self, x: Stacked) -> Stacked:
        return self.payoffs.vectors(x)

    def baseline(self, x: Stacked) -> Float[Array, "players *lanes"]:
        return self.payoffs.baseline(x)

    def normalised(self) -> tuple[Self, Scalar]:
        payoffs, scale = self.payoffs.normalised()
        return dataclasses.replace(self, payoffs=payoffs), scale

    def certificate(self) -> AbstractCertificate:
        return self.payoffs.certificate()

    def _unpadded_only(self, *_: Any, **__: Any) -> Any:
        raise TypeError("padded games serve only to integrate: ask the games themselves")

    dense = total_bounds = with_bonus = _unpadded_only

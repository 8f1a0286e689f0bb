"""A finite game: its incentives, its welfare and its names."""

import reprlib
from collections.abc import Mapping, Sequence, Sized
from typing import Any, Self

import equinox as eqx
import numpy as np
from jaxtyping import Float

from .._arrays import Array, is_traced, namespace
from .._inputs import index_of, real_array, real_scalar, require
from .._text import printable, shortened
from ._congestion import Congestion
from ._dense import Dense, WelfareTable
from ._payoffs import AbstractPayoffs, AbstractWelfare, check_dense_size
from ._population import Population
from ._profiles import Profile, checked_profile, per_player, stack

MAX_DENSE_PLAYERS = 24
_PLAYERS_SHOWN = 8
# Error bars need the cube of a welfare to fit in float64.
_LARGEST_PAYOFF = 1e100


class Game(eqx.Module):
    """A game in normal form.

    Args:
        payoffs: Shape (players, m1, ..., mN). `payoffs[k][i, j]` pays player k at row i, column j.
        welfare: Shape (m1, ..., mN). By default welfare is the sum of the players' payoffs.
        optimum: The greatest welfare, or least cost, for a game too large to enumerate.
        costs: Whether welfare is minus a cost. Ratios are then cost over least cost.
        players: A name for each player.
        actions: For each player, a name for each action.
        title: A name for the game.
    """

    incentives: AbstractPayoffs
    own_welfare: AbstractWelfare | None
    given_optimum: Float[Array, ""] | None
    costs: bool = eqx.field(static=True)
    players: tuple[str, ...] = eqx.field(static=True)
    actions: tuple[tuple[str, ...], ...] = eqx.field(static=True)
    title: str = eqx.field(static=True)

    def __init__(
        self,
        payoffs: Any,
        *,
        welfare: Any = None,
        optimum: Any = None,
        costs: bool = False,
        players: Sequence[str] | None = None,
        actions: Sequence[Sequence[str]] | None = None,
        title: str = "",
    ):
        self.incentives = payoffs if isinstance(payoffs, AbstractPayoffs) else _dense(payoffs)
        shape = self.incentives.shape
        self.own_welfare = _welfare(welfare, self.incentives)
        self.given_optimum = None if optimum is None else real_scalar(optimum, "optimum")
        self.costs = bool(costs)
        self.players = _names(players, len(shape), "players", "Player ")
        if actions is not None and not _is_list_of(actions, len(shape)):
            raise ValueError(
                f"actions must have one list of names per player, {len(shape)} in all, "
                f"but got {reprlib.repr(actions)}"
            )
        self.actions = tuple(
            _names(None if actions is None else actions[k], count, f"actions[{k}]", "")
            for k, count in enumerate(shape)
        )
        self.title = str(title)

    @classmethod
    def bimatrix(cls, A: Any, B: Any, **options: Any) -> Self:
        """Two players, paid `A[row, column]` and `B[row, column]`."""
        A, B = real_array(A, "A"), real_array(B, "B")
        if A.ndim != 2 or A.shape != B.shape:
            raise ValueError(
                f"A and B must be matrices of one shape, but have shapes {A.shape} and {B.shape}"
            )
        return cls(namespace(A, B).stack([A, B]), **options)

    @classmethod
    def symmetric(cls, A: Any, **options: Any) -> Self:
        """Two populations, with B = Aᵀ."""
        A = square_matrix(A, "A")
        return cls.bimatrix(A, A.T, **options)

    @classmethod
    def common_interest(cls, A: Any, **options: Any) -> Self:
        """Every player is paid `A`, which has one axis per player."""
        A = real_array(A, "A")
        if A.ndim == 0:
            raise ValueError("A must have one axis per player, but is a single number")
        check_dense_size(A.shape)
        return cls(namespace(A).stack([A] * A.ndim), **options)

    @classmethod
    def one_population(cls, A: Any, **options: Any) -> Self:
        """A single population x, in which action i earns (Ax)ᵢ. Welfare is xᵀAx.

        Profiles have one entry. `welfare=` is a matrix W like A, for a welfare of xᵀWx.
        """
        return cls(Population.of(square_matrix(A, "A")), **options)

    @property
    def is_one_population(self) -> bool:
        """Whether the game's one entry is a population that plays against itself."""
        return isinstance(self.incentives, Population)

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of actions of each player."""
        return self.incentives.shape

    @property
    def payoffs(self) -> Float[Array, "players *shape"]:
        """The dense array, transfers included. It is refused past 20 million entries.

        For one population it is `A[None]`, of shape (1, m, m).
        """
        return self.incentives.dense()

    @property
    def social(self) -> AbstractWelfare:
        """What welfare is measured by."""
        return self.incentives if self.own_welfare is None else self.own_welfare

    @property
    def optimum(self) -> Float[Array, ""] | None:
        """The greatest welfare, or None if it was not given and cannot be enumerated."""
        if self.given_optimum is None:
            return self.social.optimum()
        return -self.given_optimum if self.costs else self.given_optimum

    def pure(self, *actions: str | int) -> Profile:
        """The profile in which each player takes this action, given by name or by index."""
        if len(actions) != len(self.shape):
            raise ValueError(
                f"give one action per player, {len(self.shape)} in all, but got {len(actions)}"
            )
        return tuple(
            (np.arange(len(names)) == index_of(action, names, f"actions[{k}]")).astype(float)
            for k, (action, names) in enumerate(zip(actions, self.actions, strict=True))
        )

    def __str__(self) -> str:
        named = zip(self.players[:_PLAYERS_SHOWN], self.actions, strict=False)
        lines = [self.title or "Game", *(f"{who}: {', '.join(what)}" for who, what in named)]
        if len(self.players) > _PLAYERS_SHOWN:
            lines.append(f"and {len(self.players) - _PLAYERS_SHOWN} more players")
        lines = [shortened(printable(line), 100) for line in lines]
        if len(self.shape) <= 2 and max(self.shape) <= 12 and not is_traced(self):
            lines.append(f"payoffs =\n{np.array2string(np.asarray(self.payoffs), precision=6)}")
        return "\n".join(lines)

    def welfare(self, profile: Any) -> Float[Array, "*batch"]:
        """Expected welfare at a profile, or at each of a batch."""
        return self.social.total(stack(checked_profile(profile, self.shape, "profile")))

    def loads(self, profile: Any) -> Float[Array, "*batch resources"]:
        """In a congestion game, the expected number of players on each resource."""
        if not isinstance(self.incentives, Congestion):
            raise ValueError("only a congestion game has loads")
        loads = self.incentives.loads(stack(checked_profile(profile, self.shape, "profile")))
        return namespace(loads).moveaxis(loads, 0, -1)

    def with_transfers(self, transfers: Any) -> Self:
        """The game with `transfers[k][i]` paid to player k for action i. Welfare is unchanged."""
        vectors = per_player(transfers, self.shape, "transfers")
        if vectors[0].ndim != 1:
            raise ValueError(f"transfers[0] must be a vector, but has shape {vectors[0].shape}")
        return eqx.tree_at(
            lambda game: (game.incentives, game.own_welfare),
            self,
            (self.incentives.with_bonus(stack(vectors)), self.social),
            is_leaf=lambda node: node is None,
        )


def check_given_optimum(game: Game, reached: float) -> None:
    """Refuses an `optimum=` that is worse than a welfare that some profile has."""
    if game.given_optimum is None:
        return
    sign, (low, high) = -1 if game.costs else 1, game.social.total_bounds()
    if reached > sign * game.given_optimum + 1e-6 * (high - low) + 1e-12 * abs(reached):
        raise ValueError(
            f"optimum is given as {float(game.given_optimum):g}, but a profile does better, "
            f"with {sign * reached:g}"
        )


def square_matrix(value: Any, name: str) -> Float[Array, "actions actions"]:
    matrix = real_array(value, name)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.size == 0:
        raise ValueError(f"{name} must be a square matrix, but has shape {matrix.shape}")
    return matrix


def _dense(payoffs: Any) -> Dense:
    table = real_array(payoffs, "payoffs")
    if table.ndim < 2 or len(table) != table.ndim - 1:
        raise ValueError(
            "payoffs must have shape (players, m1, ..., mN), with one axis of actions per player, "
            f"but has shape {table.shape}"
        )
    if table.size == 0:
        raise ValueError(f"every player needs an action, but payoffs has shape {table.shape}")
    if len(table) > MAX_DENSE_PLAYERS:
        raise ValueError(f"payoffs has {len(table)} players; the limit is {MAX_DENSE_PLAYERS}")
    check_dense_size(table.shape[1:])
    if not is_traced(table):
        message = f"payoffs must lie within ±{_LARGEST_PAYOFF:g}"
        require(table, lambda entries: abs(entries) <= _LARGEST_PAYOFF, message)
    return Dense.of(table)


def _welfare(welfare: Any, incentives: AbstractPayoffs) -> AbstractWelfare | None:
    if welfare is None or isinstance(welfare, AbstractWelfare):
        return welfare
    table, shape = real_array(welfare, "welfare"), incentives.shape
    if isinstance(incentives, Population):
        if table.shape != shape * 2:
            raise ValueError(
                f"welfare must have the shape of A, {shape * 2}, but has {table.shape}"
            )
        return Population.of(table)
    if table.shape != shape:
        raise ValueError(f"welfare must have the game's shape {shape}, but has {table.shape}")
    return WelfareTable(table)


def _is_list_of(value: Any, count: int) -> bool:
    # A set has no order, so it would put the names on actions at random.
    is_list = isinstance(value, Sized) and not isinstance(value, str | set | frozenset | Mapping)
    return is_list and len(value) == count


def _names(names: Sequence[str] | None, count: int, argument: str, prefix: str) -> tuple[str, ...]:
    """The names as text. Missing and empty ones become numbers, counted from 1."""
    if names is None:
        names = [""] * count
    if not _is_list_of(names, count):
        raise ValueError(
            f"{argument} must be a list of {count} names, but got {reprlib.repr(names)}"
        )
    return tuple(str(name) or f"{prefix}{i + 1}" for i, name in enumerate(names))

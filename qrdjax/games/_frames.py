"""Makes a game from a table with one row per pure profile."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from .._inputs import instance
from .._text import counted
from ._game import MAX_DENSE_PLAYERS, Game
from ._payoffs import check_dense_size

_NAMED = 5


def game_from_frame(
    frame: pd.DataFrame,
    actions: Sequence[Hashable],
    payoffs: Sequence[Hashable] | Hashable,
    *,
    welfare: Hashable | None = None,
    **options: Any,
) -> Game:
    """A game from a pandas table in which every pure profile has exactly one row.

    Each player's actions are sorted, or follow the order of a categorical column, so the order
    of the rows does not matter.

    Args:
        actions: For each player, the column or index level with its action. These name the
            players.
        payoffs: For each player, the column with its payoff. Or one column that pays them all.
        welfare: A column with the welfare, if that is not the sum of the payoffs.
        options: As for `Game`.
    """
    instance(frame, pd.DataFrame, "frame", "pandas.DataFrame(rows)")
    actions = _labels(actions)
    payoffs = _labels(payoffs) * (1 if pd.api.types.is_list_like(payoffs) else len(actions))
    if not 1 <= len(actions) <= MAX_DENSE_PLAYERS:
        raise ValueError(f"actions must name 1 to {MAX_DENSE_PLAYERS} columns, not {len(actions)}")
    if len(payoffs) != len(actions):
        raise ValueError(
            f"payoffs must name one column per player, {len(actions)} in all, "
            f"but names {len(payoffs)}"
        )
    if len(frame) == 0:
        raise ValueError("frame has no rows")
    grid = _Grid(frame, actions)
    table = np.stack([grid.table(_column(frame, label)) for label in payoffs])
    names = {"players": actions, "actions": grid.actions}
    own_welfare = None if welfare is None else grid.table(_column(frame, welfare))
    return Game(table, welfare=own_welfare, **names | options)


class _Grid:
    """Which row of a frame belongs to which profile."""

    def __init__(self, frame: pd.DataFrame, players: list[Hashable]):
        self.players = players
        factors = [_actions(frame, label) for label in players]
        codes, self.actions = tuple(code for code, _ in factors), [names for _, names in factors]
        self.shape = tuple(map(len, self.actions))
        check_dense_size(self.shape)
        self.cells = np.ravel_multi_index(codes, self.shape)
        rows = np.bincount(self.cells, minlength=math.prod(self.shape))
        faults = []
        if (missing := np.flatnonzero(rows == 0)).size:
            faults.append(f"no row for {self._name(missing)}")
        if (repeated := np.flatnonzero(rows > 1)).size:
            faults.append(
                f"repeated rows for {self._name(repeated)}; to average repeated trials, pass "
                f"frame.groupby({players!r}).mean(numeric_only=True)"
            )
        if faults:
            raise ValueError(f"frame has {', and '.join(faults)}")

    def table(self, column: pd.Series) -> Float[np.ndarray, "*shape"]:
        if column.dtype.kind in "cmM":
            raise ValueError(f"column {column.name!r} must hold real numbers, not {column.dtype}")
        values = pd.Series(pd.to_numeric(column, errors="coerce"))
        values = values.to_numpy(np.float64, na_value=np.nan)
        if (bad := np.flatnonzero(~np.isfinite(values))).size:
            raise ValueError(
                f"column {column.name!r} has no finite number for {self._name(self.cells[bad])}; "
                f"the first holds {column.iloc[bad[:1]].tolist()[0]!r}"
            )
        table = np.empty(self.shape)
        table.flat[self.cells] = values
        return table

    def _name(self, cells: Int[np.ndarray, " cells"]) -> str:
        def one(cell: int) -> str:
            profile = map(int, np.unravel_index(cell, self.shape))
            parts = zip(self.players, self.actions, profile, strict=True)
            return f"({', '.join(f'{player}={own[i]!r}' for player, own, i in parts)})"

        more = f" and {len(cells) - _NAMED:,} more" if len(cells) > _NAMED else ""
        return f"{counted(len(cells), 'profile')}: {', '.join(map(one, cells[:_NAMED]))}{more}"


def _actions(frame: pd.DataFrame, label: Hashable) -> tuple[Int[np.ndarray, " rows"], list[Any]]:
    try:
        codes, actions = pd.factorize(_column(frame, label), sort=True)
    except TypeError as error:
        raise ValueError(f"column {label!r} must hold names or numbers: {error}") from None
    if (blank := np.flatnonzero(codes < 0)).size:
        raise ValueError(f"column {label!r} has no action in row {frame.index[blank[0]]}")
    return codes, actions.tolist()


def _column(frame: pd.DataFrame, label: Hashable) -> pd.Series:
    labels = [*frame.columns, *(name for name in frame.index.names if name is not None)]
    if label not in labels:
        raise ValueError(f"frame has no column {label!r}; it has {', '.join(map(repr, labels))}")
    if label not in frame.columns:
        return pd.Series(frame.index.get_level_values(label))  # pyright: ignore[reportArgumentType]
    if not isinstance(column := frame[label], pd.Series):
        raise ValueError(f"frame has more than one column called {label!r}")
    return column


def _labels(labels: Any) -> list[Hashable]:
    return list(labels) if pd.api.types.is_list_like(labels) else [labels]

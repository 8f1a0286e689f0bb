"""Support enumeration for two players and for one population.

Pairing vertices, and not just systems on equal supports, also gives the extreme equilibria of a
degenerate game. Every other equilibrium is a mixture of those.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph
from jaxtyping import Bool, Int

from ..games._payoffs import Stacked
from ..games._profiles import pad_and_stack
from ._tables import Table
from ._vertices import Vertices, row_numbers, vertices

Flags = Bool[np.ndarray, " equilibria"]
Indices = Int[np.ndarray, " equilibria"]

MAX_LISTED = 100_000
_MAX_LISTED_ENTRIES = 10_000_000
_PAIRS_PER_BATCH = 2**22
# Beyond this error in a probability, a vertex's zeros and ties are guesses.
_MAX_ERROR = 1e-3


class Found(NamedTuple):
    """Equilibria of a game or of its restrictions, and what is known of the set of all."""

    x: Stacked
    nash: Flags
    tied: Flags  # whether an unplayed action pays as much as the played ones
    regular: Flags
    degenerate: bool | None
    left_out: str
    components: Indices | None = None

    def take(self, index: np.ndarray) -> "Found":
        return self._replace(
            x=self.x[..., index],
            nash=self.nash[index],
            tied=self.tied[index],
            regular=self.regular[index],
            components=None if self.components is None else self.components[index],
        )


def most_listed(shape: tuple[int, ...]) -> int:
    return max(1, min(MAX_LISTED, _MAX_LISTED_ENTRIES // (len(shape) * max(shape))))


def largest_support(shape: tuple[int, ...], budget: float, *, same_sets: bool = False) -> int:
    """The size up to which supports can be enumerated for this much arithmetic."""
    rows, columns = shape
    # Solutions with positive weights are compared with every reply, and long ones fill memory.
    width = rows + columns + 16 * abs(rows - columns)
    for size in range(1, min(shape) + 1):
        systems = math.comb(rows, size) * (1 if same_sets else math.comb(columns, size))
        budget -= systems * (size**2 * (2 if same_sets else 1) + width / size)
        if budget < 0:
            return size - 1
    return min(shape)


def two_players(table: Table, largest: int, *, restricted: bool) -> Found:
    rows, _ = vertices(table.own_first(1), largest, best_only=not restricted)
    columns, _ = vertices(table.own_first(0), largest, best_only=not restricted)
    limit = most_listed(table.shape)
    row, column = _matches(rows, columns, limit)
    degenerate = bool(rows.degenerate.any() or columns.degenerate.any())
    left_out = _omissions(table, largest, len(row) > limit, rows, columns)
    if not (left_out or restricted) and (len(row) == 0 if degenerate else len(row) % 2 == 0):
        # Every game has an equilibrium, and a nondegenerate one has an odd number.
        left_out = _HIDDEN
    row, column = row[:limit], column[:limit]
    x, y = rows.take(row), columns.take(column)
    tied = (x.ties != y.support).any(1) | (y.ties != x.support).any(1)
    # Extreme equilibria that share one player's strategy have a segment of equilibria between.
    components = _components(row, len(rows.x) + column, len(rows.x) + len(columns.x))[row]
    return Found(
        pad_and_stack([x.x.T, y.x.T]),
        x.best & y.best,
        tied,
        ~tied,
        degenerate or (None if left_out else False),
        left_out,
        None if left_out or restricted else components,
    )


def one_population(table: Table, budget: float, *, restricted: bool) -> Found:
    own, largest = table.own_first(0), largest_support(table.shape, budget, same_sets=True)
    found, singular = vertices(own, largest, best_only=not restricted, same_sets=True)
    if singular:
        # A set of equilibria may end where an unplayed action starts to pay.
        largest = largest_support(table.shape, budget)
        more, _ = vertices(own, max(largest, 1), best_only=not restricted)
        found = found.joined(more)
    found = found.take(np.flatnonzero((found.ties >= found.support).all(1)))
    limit = most_listed(table.shape[:1])
    left_out = _omissions(table, max(largest, 1), len(found.x) > limit, found)
    if not (left_out or len(found.x)):
        left_out = _HIDDEN
    found = found.take(np.arange(len(found.x))[:limit])
    tied, components = found.degenerate, None
    if not (left_out or restricted):
        components = _components(*_matches(found, found, np.inf), len(found.x))
    degenerate = bool(tied.any()) or (None if left_out else False)
    return Found(found.x.T[None], found.best, tied, ~tied, degenerate, left_out, components)


_HIDDEN = "any equilibria hidden by rounding, as the game is too ill-conditioned for float64"


def _omissions(table: Table, largest: int, too_many: bool, *sides: Vertices) -> str:
    notes = []
    if largest < min(table.shape):
        actions = "one action" if largest == 1 else f"{largest} actions"
        notes.append(f"equilibria in which a player uses more than {actions}")
    if too_many:
        notes.append(f"all but the first {most_listed(table.shape[: len(sides)]):,} equilibria")
    if any((side.errors > _MAX_ERROR).any() for side in sides):
        notes.append(_HIDDEN)
    return "; ".join(notes)


def _matches(rows: Vertices, columns: Vertices, limit: float) -> tuple[Indices, Indices]:
    """The pairs in which each plays only what the other ties. It stops once past the limit."""
    # Two nondegenerate vertices match only if their sets are equal, which a sort can find.
    wide_rows, wide_columns = rows.degenerate, columns.degenerate
    row, column = np.flatnonzero(~wide_rows), np.flatnonzero(~wide_columns)
    numbers = row_numbers(
        np.concatenate([rows.support[row], columns.ties[column]]),
        np.concatenate([rows.ties[row], columns.support[column]]),
    )
    _, first, second = np.intersect1d(numbers[: len(row)], numbers[len(row) :], return_indices=True)
    pairs, count = [(row[first], column[second])], len(first)

    needs = np.concatenate([rows.support, ~rows.ties], 1).astype(np.float32)
    lacks = np.concatenate([~columns.ties, columns.support], 1).astype(np.float32)
    blocks = (np.flatnonzero(wide_rows), np.arange(len(lacks))), (row, np.flatnonzero(wide_columns))
    for some_rows, some_columns in blocks:
        batch, others = max(1, _PAIRS_PER_BATCH // max(1, len(some_columns))), lacks[some_columns].T
        for start in range(0, len(some_rows), batch):
            if count > limit:
                break
            part = some_rows[start : start + batch]
            first, second = np.nonzero(needs[part] @ others == 0)
            pairs.append((part[first], some_columns[second]))
            count += len(first)
    row, column = map(np.concatenate, zip(*pairs, strict=True))
    return row, column


def _components(first: Indices, second: Indices, nodes: int) -> Int[np.ndarray, " nodes"]:
    graph = scipy.sparse.coo_array((np.ones(len(first)), (first, second)), shape=(nodes, nodes))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1]

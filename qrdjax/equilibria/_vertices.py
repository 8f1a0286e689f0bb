"""The mixed actions at which an opponent is indifferent between as many replies as are mixed.

They are the vertices of the best-reply polytope and, if the replies need not be the best, of its
restrictions. Each solves one small linear system. Zeros and ties are judged against a bound on
that solution's own error, so no tolerance depends on the units or the range of the payoffs.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from ._tables import EPSILON, Table

Subsets = Int[np.ndarray, "systems size"]
Matrices = Float[np.ndarray, "systems size size"]

_BATCH_ENTRIES = 2**19
# A matrix is singular if rounding can change its determinant by this share.
SINGULAR = 0.1


class Vertices(NamedTuple):
    x: Float[np.ndarray, "vertices actions"]
    ties: Bool[np.ndarray, "vertices replies"]  # the replies that pay alike
    best: Bool[np.ndarray, " vertices"]  # whether no other reply pays more
    errors: Float[np.ndarray, " vertices"]

    @property
    def support(self) -> Bool[np.ndarray, "vertices actions"]:
        return self.x > 0

    @property
    def degenerate(self) -> Bool[np.ndarray, " vertices"]:
        return self.ties.sum(1) > self.support.sum(1)

    def take(self, index: np.ndarray) -> Self:
        return type(self)(*(part[index] for part in self))

    def joined(self, *others: "Vertices") -> "Vertices":
        return _distinct(Vertices(*map(np.concatenate, zip(self, *others, strict=True))))


def vertices(
    opponent: Table, largest: int, *, best_only: bool, same_sets: bool = False
) -> tuple[Vertices, bool]:
    """The vertices that mix at most `largest` actions, and whether any system was singular.

    `opponent` has a row per reply. With `same_sets`, the replies are the mixed actions themselves.
    """
    # A power of 2 scales without rounding.
    unit = 2.0 ** math.frexp(np.ptp(opponent.payoffs, axis=0).max())[1]
    opponent = Table(opponent.payoffs / unit, opponent.noise / unit)
    parts, any_singular = [], False
    for size in range(1, largest + 1):
        for replies, support in _systems(opponent, size, same_sets):
            part, singular = _solve(opponent, replies, support, best_only, same_sets)
            parts.append(_distinct(part) if part.degenerate.any() else part)
            any_singular |= singular
    return Vertices.joined(*parts), any_singular


def row_numbers(*flags: Bool[np.ndarray, "rows _columns"]) -> Int[np.ndarray, " rows"]:
    """A number for each row, shared by equal rows."""
    packed = np.ascontiguousarray(np.packbits(np.concatenate(flags, 1), axis=1))
    return np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_inverse=True)[1]


def sensitivity(inverses: Matrices, noise: Matrices) -> Float[np.ndarray, " systems"]:
    """The share by which this noise in a matrix can change its determinant."""
    return np.einsum("sij,sji->s", abs(inverses), noise)


def invertible(matrices: Matrices) -> Bool[np.ndarray, " systems"]:
    return np.linalg.slogdet(matrices)[0] != 0


def _systems(opponent: Table, size: int, same_sets: bool) -> Iterator[tuple[Subsets, Subsets]]:
    replies, actions = opponent.payoffs.shape
    subsets = lambda count: np.fromiter(
        itertools.combinations(range(count), size), (np.intp, (size,)), math.comb(count, size)
    )
    rows, columns = subsets(replies), subsets(actions)
    total = len(rows) * (1 if same_sets else len(columns))
    batch = max(1, _BATCH_ENTRIES // (size * max(replies, actions)))
    for first in range(0, total, batch):
        index = np.arange(first, min(first + batch, total))
        yield rows[index % len(rows)], columns[index if same_sets else index // len(rows)]


def _solve(
    opponent: Table, replies: Subsets, support: Subsets, best_only: bool, find_singular: bool
) -> tuple[Vertices, bool]:
    # The first equation makes probabilities add up to 1; the rest match the first reply's pay.
    matrices = opponent.payoffs[replies[:, :, None], support[:, None]]
    matrices[:, 1:] -= matrices[:, :1]
    matrices[:, 0] = 1
    target = np.eye(replies.shape[1])[0]
    try:
        weights = np.linalg.solve(matrices, target)
    except np.linalg.LinAlgError:
        weights, solvable = np.full(replies.shape, np.nan), invertible(matrices)
        weights[solvable] = np.linalg.solve(matrices[solvable], target)
    # Most systems have a negative weight, and are spared the cost of an error bound.
    kept = np.isfinite(weights).all(1) & ((weights.min(1) > -1e-9) | find_singular)
    replies, support, matrices, weights = (a[kept] for a in (replies, support, matrices, weights))

    noise = opponent.noise[replies[:, :, None], support[:, None]]
    noise[:, 1:] += noise[:, :1]
    noise[:, 0] = 0
    noise += 4 * len(target) * EPSILON * abs(matrices)
    inverses = np.linalg.inv(matrices)
    weights += _times(inverses, target - _times(matrices, weights))
    misfit = abs(target - _times(matrices, weights)) + _times(noise, abs(weights))
    # Column j is how far the weights move if equation j is off by all that it may be.
    moves = inverses * misfit[:, None]
    regular = sensitivity(inverses, noise) < SINGULAR
    singular = not (kept.all() and regular.all())

    # A weight of 0 gives a vertex that a smaller system has found already.
    kept = regular & (weights > abs(moves).sum(2)).all(1)
    found = _against_all(opponent, replies[kept, 0], support[kept], weights[kept], moves[kept])
    return found.take(found.best) if best_only else found, singular


def _against_all(
    opponent: Table,
    reply: Int[np.ndarray, " systems"],
    support: Subsets,
    weights: Float[np.ndarray, "systems size"],
    moves: Matrices,
) -> Vertices:
    """Compares every reply with one of those that were made to pay alike."""
    systems = np.arange(len(reply))
    payoffs, noise = (part.T[support] for part in opponent)
    leads = payoffs - payoffs[systems, :, reply][..., None]
    noise = noise + noise[systems, :, reply][..., None]
    average = lambda values, weights: np.einsum("skr,sk->sr", values, weights)
    gains = average(leads, weights)
    doubt = average(noise + 4 * EPSILON * abs(leads), weights) + 2 * abs(moves.mT @ leads).sum(1)
    x = np.zeros((len(reply), opponent.payoffs.shape[1]))
    np.put_along_axis(x, support, weights / weights.sum(1, keepdims=True), 1)
    return Vertices(x, abs(gains) <= doubt, (gains <= doubt).all(1), abs(moves).sum(2).max(1))


def _distinct(found: Vertices) -> Vertices:
    """Several systems give each degenerate vertex. Keeps the most accurate."""
    found = found.take(found.errors.argsort(kind="stable"))
    return found.take(np.unique(row_numbers(found.support, found.ties), return_index=True)[1])


def _times(matrices: Matrices, vectors: Float[np.ndarray, "systems size"]) -> np.ndarray:
    return np.einsum("sij,sj->si", matrices, vectors)

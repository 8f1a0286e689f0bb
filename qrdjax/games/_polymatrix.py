"""Players on a graph, each paid the sum of its two-player games with its neighbours."""

import dataclasses
import math
from typing import Self

import equinox as eqx
import jax
import numpy as np
import scipy.sparse
from jaxtyping import Float, Int

from .._arrays import Array, across_lanes, constant, contract, namespace
from ._optimum import if_proved
from ._pairwise import AbstractPairwise, PerAction, PerPlayer, centred, times_each
from ._payoffs import Scalar, Stacked, usable_scale

# With one arc for every so many pairs of players, a product with the adjacency matrix is as quick
# as gathering along the arcs.
_PAIRS_PER_ARC = 32


class Polymatrix(AbstractPairwise):
    """Each edge is two arcs, e and e + edges. Arc e pays its owner `weights[e]` times a block.

    A block's rows are the owner's actions and its columns the neighbour's. It is `blocks[e]` plus
    `column_offsets[e]`. If there is one block, every arc has it.
    """

    owners: Int[Array, " arcs"]
    weights: Float[Array, " arcs"]
    blocks: Float[Array, "#arcs actions actions"]
    column_offsets: Float[Array, "#arcs actions"]
    bonus: PerAction
    offset: Float[Array, " players"]
    counts: tuple[int, ...] = eqx.field(static=True)
    # The weights as a matrix, kept for integration where that is quicker.
    adjacency: Float[Array, "players players"] | None = None

    @classmethod
    def of(
        cls,
        edges: Int[np.ndarray, "edges 2"],
        weights: Array,
        blocks: Array,
        shape: tuple[int, ...],
    ) -> Self:
        """`blocks` is padded with zeros, and has those of the edges' first players first."""
        owners, width = edges.T.ravel().astype(np.int32), max(shape)
        rows = np.arange(width) < np.array(shape)[owners[: len(blocks)], None]
        blocks, column_offsets = centred(blocks, rows)
        return cls(
            owners=owners,
            weights=namespace(weights).tile(weights, 2),
            blocks=blocks,
            column_offsets=column_offsets,
            bonus=np.zeros((len(shape), width)),
            offset=np.zeros(len(shape)),
            counts=shape,
        )

    @property
    def work(self) -> int:
        if self.adjacency is not None:
            return super().work
        return max(super().work, len(self.owners) * max(self.shape))

    def interaction(self, x: Stacked) -> Stacked:
        return self._against_neighbours(self.blocks, x)

    def background(self, x: Stacked) -> PerPlayer:
        return self._against_neighbours(constant(self.column_offsets)[:, None], x)[:, 0]

    def interaction_bounds(self) -> tuple[PerAction, PerAction]:
        columns = self._real(self._neighbours)[:, None]
        low, high = _extremes(self.blocks, columns[: len(self.blocks)], 2)
        xp, ends = namespace(self), [self.weights[:, None] * end for end in (low, high)]
        return self._by_owner(xp.minimum(*ends)), self._by_owner(xp.maximum(*ends))

    def exposure(self, straying: PerPlayer) -> PerPlayer:
        xp = namespace(self)
        rows = self._real(self.owners)[: len(self.blocks), :, None]
        columns = self._real(self._neighbours)[: len(self.blocks), None]
        # A lead moves by a difference of two rows and two columns. Measuring from the first
        # column bounds it, and exactly so with two actions.
        low, high = _extremes(self.blocks - self.blocks[..., :1], rows, 1)
        widths = xp.where(columns[:, 0], high - low, 0.0)
        swing = xp.minimum(xp.sort(widths)[:, -2:].sum(1), 2 * xp.ptp(self.blocks, axis=(1, 2)))
        adjacency = None if self.adjacency is None else abs(self.adjacency)
        unsigned = dataclasses.replace(self, weights=abs(self.weights), adjacency=adjacency)
        return unsigned._against_neighbours(swing[:, None, None], straying[:, None])[:, 0]

    def normalised(self) -> tuple[Self, Scalar]:
        # What a neighbour pays whatever the owner does must not count towards the scale.
        rows = self._real(self.owners)[: len(self.blocks), :, None]
        best = constant(_extremes(self.blocks, rows, 1)[1])
        blocks, offsets = rows * (self.blocks - best[:, None]), self.column_offsets + best
        regrets = dataclasses.replace(self, blocks=blocks, column_offsets=offsets)
        return super(Polymatrix, regrets).normalised()  # pyright: ignore[reportReturnType]

    def divided(self, scale: Scalar) -> Self:
        players = len(self.shape)
        # Both factors end up of order 1, so that neither can leave float32's range.
        size = usable_scale(constant(abs(self.weights).max()))
        weights, adjacency = self.weights / size, None
        if len(self.blocks) == 1 and players**2 <= _PAIRS_PER_ARC * len(self.owners):
            cells = self.owners * players + self._neighbours
            adjacency = _segment_sum(weights, cells, players**2).reshape(players, players)
        return dataclasses.replace(
            self,
            weights=weights,
            blocks=self.blocks * (size / scale),
            column_offsets=self.column_offsets * (size / scale),
            adjacency=adjacency,
        )

    def total_bounds(self) -> tuple[Scalar, Scalar]:
        if (totals := self.totals()) is not None:
            return totals.min(), totals.max()
        on_edges, alone = (_extremes(*part) for part in self._parts_of_welfare())
        low, high = (a.sum() + b.sum() for a, b in zip(on_edges, alone, strict=True))
        return low, high

    def optimum(self) -> Scalar | None:
        """By enumeration, or where all players taking one action get the most from every edge."""
        if (totals := self.totals()) is not None:
            return totals.max()
        xp, (on_edges, alone) = namespace(self), self._parts_of_welfare()
        agreed = xp.concatenate([xp.diagonal(on_edges[0], axis1=1, axis2=2), alone[0]])
        agreed = agreed[:, : min(self.shape)]
        most = xp.concatenate([_extremes(*on_edges)[1], _extremes(*alone)[1]])
        attained = (agreed >= most[:, None]).all(0)
        return if_proved(agreed[:, attained.argmax()].sum(), attained.any(), on_edges[0])

    @property
    def _neighbours(self) -> Int[Array, " arcs"]:
        return self.owners.reshape(2, -1)[::-1].ravel()

    def _real(self, players: Int[Array, " arcs"]) -> Array:
        return namespace(players).asarray(self.mask)[players]

    def _parts_of_welfare(self) -> list[tuple[Array, Array, int | tuple[int, int]]]:
        """What each edge pays its two players, and what each player gets alone, for `_extremes`."""
        edges = len(self.owners) // 2
        paid = self.weights[:, None, None] * (self.blocks + constant(self.column_offsets)[:, None])
        real = self._real(self.owners)
        real = real[:edges, :, None] & real[edges:, None]
        return [
            (paid[:edges] + paid[edges:].swapaxes(1, 2), real, (1, 2)),
            (self.bonus + constant(self.offset)[:, None], self.mask, 1),
        ]

    def _against_neighbours(
        self, blocks: Float[Array, "#arcs rows columns"], x: Float[Array, "players columns *lanes"]
    ) -> Float[Array, "players rows *lanes"]:
        if self.adjacency is not None:
            return times_each(blocks, contract(self.adjacency, x, 1))
        if namespace(self, x) is np:
            met = x[self._neighbours]
        else:
            met = jax.numpy.asarray(x).at[self._neighbours]
            met = met.get(mode="promise_in_bounds", wrap_negative_indices=False)
        met = across_lanes(self.weights, met) * met
        if len(blocks) == 1:
            return times_each(blocks, self._by_owner(met))
        return self._by_owner(times_each(blocks, met))

    def _by_owner(self, values: Float[Array, "arcs ..."]) -> Float[Array, "players ..."]:
        return _segment_sum(values, self.owners, len(self.shape))


def _segment_sum(values: Array, segments: Int[Array, " terms"], count: int) -> Array:
    if namespace(values, segments) is not np:
        return jax.ops.segment_sum(values, segments, count, mode="promise_in_bounds")
    terms, rest = len(values), values.shape[1:]
    adder = scipy.sparse.csc_array((np.ones(terms), segments, np.arange(terms + 1)), (count, terms))
    return (adder @ values.reshape(terms, math.prod(rest))).reshape((count, *rest))


def _extremes(values: Array, real: Array, axis: int | tuple[int, int]) -> tuple[Array, Array]:
    """The least and the greatest of the values that are not padding."""
    xp = namespace(values, real)
    return xp.where(real, values, np.inf).min(axis), xp.where(real, values, -np.inf).max(axis)

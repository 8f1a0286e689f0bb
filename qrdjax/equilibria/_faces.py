"""Derivatives along faces of the product of simplices, for batches of profiles on the host."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from ..games._payoffs import Stacked

Support = Bool[np.ndarray, "players actions lanes"]

# Bounds the numbers held at once while differencing.
_BATCH_ENTRIES = 2**22


class Faces(NamedTuple):
    """Faces of one dimension. Each coordinate moves weight to an action from its player's pivot."""

    lanes: Int[np.ndarray, " faces"]
    players: Int[np.ndarray, "faces dimension"]
    actions: Int[np.ndarray, "faces dimension"]
    pivots: Int[np.ndarray, "faces dimension"]

    def coordinates(self, values: Float[np.ndarray, "players actions faces ..."]) -> np.ndarray:
        return values[self.players, self.actions, np.arange(len(self.lanes))[:, None]]

    def over_pivot(self, values: Float[np.ndarray, "players actions faces ..."]) -> np.ndarray:
        at_pivot = values[self.players, self.pivots, np.arange(len(self.lanes))[:, None]]
        return self.coordinates(values) - at_pivot

    def moved(self, x: Stacked, step: Float[np.ndarray, "faces dimension"]) -> Stacked:
        """The profiles of these faces, each moved by a step in its coordinates."""
        x, face = x[..., self.lanes], np.arange(len(self.lanes))[:, None]
        x[self.players, self.actions, face] += step
        np.subtract.at(x, (self.players, self.pivots, face), step)
        return x

    def slopes(
        self, function: Callable[[Stacked], Stacked], x: Stacked, step: float
    ) -> Float[np.ndarray, "players actions faces dimension"]:
        """Central differences along each coordinate. They are exact for payoff vectors."""
        x = x[..., self.lanes]
        face, coordinate = np.indices(self.players.shape)
        direction = np.zeros(x.shape + self.players.shape[1:])
        direction[self.players, self.actions, face, coordinate] = 1
        direction[self.players, self.pivots, face, coordinate] = -1
        at = lambda points: function(points.reshape(x.shape[:2] + (-1,))).reshape(points.shape)
        ahead, behind = (at(x[..., None] + sign * step * direction) for sign in (1, -1))
        return (ahead - behind) / (2 * step)


def faces_of(x: Stacked, support: Support, work: int) -> Iterator[Faces]:
    """The faces spanned by `support`, in batches of equal dimension. Vertices are left out."""
    pivots = np.where(support, x, -np.inf).argmax(1)
    free = support & (np.arange(x.shape[1])[:, None] != pivots[:, None])
    dimensions = free.sum((0, 1))
    for dimension in np.unique(dimensions[dimensions > 0]):
        alike = np.flatnonzero(dimensions == dimension)
        size = max(1, _BATCH_ENTRIES // (dimension * work))
        for lanes in np.split(alike, range(size, len(alike), size)):
            _, players, actions = np.nonzero(np.moveaxis(free[..., lanes], -1, 0))
            players, actions = players.reshape(-1, dimension), actions.reshape(-1, dimension)
            yield Faces(lanes, players, actions, pivots[players, lanes[:, None]])


def project(z: Stacked, allowed: Support) -> Stacked:
    """The Euclidean projection on the simplex of the allowed actions."""
    z = np.where(allowed, z, -np.inf)
    sums = -np.sort(-z, axis=1).cumsum(1)
    threshold = ((sums - 1) / np.arange(1, z.shape[1] + 1)[:, None]).max(1, keepdims=True)
    return np.maximum(z - threshold, 0)

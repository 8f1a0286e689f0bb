"""Labels the pixels of a plane, spending most starts near the borders between basins."""

from typing import NamedTuple

import numpy as np
import scipy.ndimage
from jaxtyping import Bool, Int

from .._attractors.register import Status
from .._attractors.result import Basins
from .._attractors.run import basins
from .._dynamics.base import AbstractDynamics
from ..games._game import Game
from ..games._profiles import unstack
from ._planes import Plane, Points

NO_LIMIT, UNRESOLVED = -1, -2
# Pixels along the side of a coarse cell. It is odd, so that one of them is its centre.
CELL = 7
# In pixels. A symmetric game's separatrix would else run exactly through a line of starts.
# Every other row moves the opposite way, so that such a line is shared fairly.
_OFF_CENTRE = np.array([0.07, 0.03])


class Raster(NamedTuple):
    labels: Int[np.ndarray, "t s"]  # indices into the result's attractors, or one of the above
    inside: Bool[np.ndarray, "t s"]
    result: Basins  # its starts crowd round the borders, so its shares are no areas


def centres(count: int) -> Points:
    middles = (np.arange(count) + 0.5) / count
    return np.stack(np.meshgrid(middles, middles))


def raster(game: Game, dynamics: AbstractDynamics, plane: Plane, cells: int) -> Raster:
    """A coarse grid is followed, and then each pixel of the cells near a border between basins."""
    side = cells * CELL
    points = centres(side) + _OFF_CENTRE[:, None, None] * (-1) ** np.arange(side)[:, None] / side
    inside = plane.covers(points, -1e-9)

    def follow(chosen: Bool[np.ndarray, "t s"]) -> Raster:
        starts = unstack(plane.profiles(points[:, chosen]), game.shape)
        result = basins(game, dynamics, starts)
        labels = np.zeros(chosen.shape, int)
        labels[chosen] = np.where(result.status == Status.UNRESOLVED, UNRESOLVED, result.labels)
        # The other pixels take the label of the nearest one that was followed.
        nearest = scipy.ndimage.distance_transform_edt(~chosen, None, False, True)
        return Raster(labels[tuple(nearest)], inside, result)  # pyright: ignore[reportArgumentType]

    on_grid = np.arange(side) % CELL == CELL // 2
    on_grid[[0, -1]] = True
    # Small and thin basins lie along the rim, so the grid's lines are followed there too.
    rim = inside & np.logical_not(scipy.ndimage.binary_erosion(inside, [[1, 1, 1]]))
    coarse = on_grid[:, None] & (on_grid | rim)
    rough = follow(coarse & inside)
    extremes = (scipy.ndimage.minimum_filter, scipy.ndimage.maximum_filter)
    least, most = (extreme(rough.labels, 2 * CELL + 1) for extreme in extremes)
    # Starts without an attractor are slow, and the border between their two kinds means nothing.
    doubtful = (least != most) & (most >= 0)
    return follow((coarse | doubtful) & inside) if doubtful.any() else rough

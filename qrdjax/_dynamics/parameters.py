"""Parameters of a dynamic that are one number, or one for each player."""

from typing import Any

import numpy as np

from .._arrays import Array, across_lanes
from .._inputs import real_array
from ..games._payoffs import Stacked


def one_or_per_player(value: Any, name: str) -> Array:
    array = real_array(value, name)
    if array.ndim > 1 or array.size == 0:
        raise ValueError(f"{name} must be a number, or one per player, but has shape {array.shape}")
    return array


def by_player(values: Array, name: str, x: Stacked) -> Array:
    """The parameter, shaped to broadcast against stacked profiles."""
    if values.ndim and len(values) != len(x):
        raise ValueError(f"{name} has {len(values)} entries, but there are {len(x)} players")
    return across_lanes(values.reshape(-1), x)


def shown(values: Array) -> str:
    return ", ".join(f"{value:g}" for value in np.ravel(values))

"""Converts between users' profiles, one vector per player, and stacked arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from .._arrays import Array, across_lanes, namespace
from .._inputs import non_negative, real_array, require
from ._payoffs import Stacked

Profile = tuple[Float[Array, "*batch _actions"], ...]

# Lets through probabilities that were rounded to two or three digits.
SUM_TOLERANCE = 0.011


def pad_and_stack(vectors: Sequence[Float[Array, "_actions *lanes"]]) -> Stacked:
    xp = namespace(vectors)
    width = max(len(vector) for vector in vectors)
    padding = lambda vector: [(0, width - len(vector))] + [(0, 0)] * (vector.ndim - 1)
    return xp.stack([xp.pad(vector, padding(vector)) for vector in vectors])


def stack(profile: Profile) -> Stacked:
    return pad_and_stack([namespace(vector).moveaxis(vector, -1, 0) for vector in profile])


def unstack(x: Stacked, shape: tuple[int, ...]) -> Profile:
    return tuple(namespace(x).moveaxis(x[k, :count], 0, -1) for k, count in enumerate(shape))


def one_hot(actions: Int[Array, "players *lanes"], width: int) -> Array:
    """The stacked pure profile with these actions, as booleans."""
    chosen = actions[:, None]
    return across_lanes(namespace(actions).arange(width)[None], chosen) == chosen


def per_player(value: Any, shape: tuple[int, ...], name: str) -> Profile:
    """Checks that `value` has one array per player, with one entry per action on its last axis."""
    if isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0:
        raise ValueError(f"{name} must have one array per player, but got {type(value).__name__}")
    if len(value) != len(shape):
        raise ValueError(
            f"{name} must have one array per player, {len(shape)} in all, but has {len(value)}"
        )
    vectors = tuple(real_array(vector, f"{name}[{k}]") for k, vector in enumerate(value))
    for k, (vector, count) in enumerate(zip(vectors, shape, strict=True)):
        expected = vectors[0].shape[:-1] + (count,)
        if vector.shape != expected:
            raise ValueError(f"{name}[{k}] must have shape {expected}, but has {vector.shape}")
    return vectors


def checked_profile(value: Any, shape: tuple[int, ...], name: str) -> Profile:
    """A profile, or a batch of them, on the simplex to within rounding, and then exactly."""
    vectors = []
    for k, vector in enumerate(per_player(value, shape, name)):
        vector = non_negative(vector, f"the probabilities in {name}[{k}]")
        total = require(
            vector.sum(-1),
            lambda total: abs(total - 1) <= SUM_TOLERANCE,
            f"the probabilities in {name}[{k}] must add up to 1",
        )
        vectors.append(vector / total[..., np.newaxis])
    return tuple(vectors)

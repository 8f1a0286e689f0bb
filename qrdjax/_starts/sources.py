"""A run's starts as the host sees them: numbered, and fetched a chunk at a time."""

import abc
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Int

from .._arrays import float_dtype, is_traced, on_device
from .._dynamics.chart import Start
from ..games._payoffs import Stacked
from ..games._profiles import checked_profile, stack
from .draws import AbstractDistribution, Drawn, Key, Listed

MAX_STARTS = 2_000_000_000


class AbstractSource(abc.ABC):
    count: int
    # Start i belongs to replicate i mod this. With several, errors come from their spread.
    replicates: int = 1
    # Whether the first few starts are a fair sample, so that a run may stop early.
    is_stream: bool = False
    # Whether chunks are made on the device, so that they take no memory.
    on_device: bool = False

    @abc.abstractmethod
    def pick(self, indices: Int[np.ndarray, " lanes"]) -> Start:
        """These starts, in NumPy."""

    def chunk(self, first: int, size: int, capacity: int) -> Drawn | Listed:
        """Consecutive starts, for a pool of this capacity."""
        return listed(self.pick(np.arange(first, first + size)), capacity)


class RandomSource(AbstractSource):
    is_stream = on_device = True

    def __init__(
        self,
        distribution: AbstractDistribution,
        mask: Bool[np.ndarray, "players actions"],
        key: Key,
        count: int,
    ):
        self.count = count
        self._parts = on_device((distribution, mask, key))

    def pick(self, indices: Int[np.ndarray, " lanes"]) -> Start:
        drawn = self.chunk(0, 0, 0)
        # Blocks of one size, so that one compilation serves every request.
        block = max(64, 2**18 // drawn.mask.size)
        padded = np.resize(indices.astype(np.uint32), -(-len(indices) // block) * block)
        blocks = [_draw(drawn, part) for part in padded.reshape(-1, block)]
        return Start(
            *(np.concatenate(parts, -1)[..., : len(indices)] for parts in zip(*blocks, strict=True))
        )

    def chunk(self, first: int, size: int, capacity: int) -> Drawn:
        return Drawn(*self._parts, np.uint32(first))


class OwnSource(AbstractSource):
    """The user's own starts: one (n, actions) array per player, or a single profile."""

    def __init__(self, starts: Any, shape: tuple[int, ...]):
        profile = checked_profile(starts, shape, "starts")
        if is_traced(profile):
            raise ValueError("starts must be concrete here, not traced by jit, vmap or grad")
        if profile[0].ndim > 2 or profile[0].size == 0:
            raise ValueError(
                "starts must hold one (n, actions) array per player with n at least 1, "
                f"but starts[0] has shape {profile[0].shape}"
            )
        self._x = stack(tuple(np.atleast_2d(vector) for vector in profile))
        self.count = self._x.shape[-1]

    def pick(self, indices: Int[np.ndarray, " lanes"]) -> Start:
        return start_at(self._x[..., indices])


def start_at(x: Stacked) -> Start:
    with np.errstate(divide="ignore"):
        return Start(x, np.log(x))


def listed(starts: Start, capacity: int) -> Listed:
    """Starts for the device, padded to a pool's capacity with copies of the last."""
    padding = [(0, 0), (0, 0), (0, capacity - starts.x.shape[-1])]
    return Listed(Start(*(np.pad(part.astype(float_dtype()), padding, "edge") for part in starts)))


_draw = jax.jit(Drawn.at)

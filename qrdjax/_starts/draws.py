"""Starts on the device. Each depends on the seed and its own index, and on nothing else."""

import abc
import numbers
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int, UInt32

from .._arrays import Array, across_lanes, float_dtype, is_key, is_traced
from .._dynamics.chart import Start
from ..games._payoffs import Stacked

Key = UInt32[Array, " 2"]


class AbstractDistribution(eqx.Module):
    """A distribution of starts, as a transform of uniform random numbers."""

    @abc.abstractmethod
    def transform(self, uniforms: Stacked, mask: Bool[Array, "players actions 1"]) -> Start:
        """Profiles from one number in (0, 1) for each action. `mask` is False for padding."""


class Uniform(AbstractDistribution):
    """Uniform on each player's simplex, independently."""

    def transform(self, uniforms: Stacked, mask: Bool[Array, "players actions 1"]) -> Start:
        weight = jnp.where(mask, -jnp.log(uniforms), 0)
        x = weight / weight.sum(1, keepdims=True)
        # Guarded, or the derivative would be 0/0 where a player has fewer actions than another.
        return Start(x, jnp.where(mask, jnp.log(jnp.where(mask, x, 1)), -np.inf))


class Drawn(eqx.Module):
    """The starts of a seed, counted from `first`."""

    distribution: AbstractDistribution
    mask: Bool[Array, "players actions"]
    key: Key
    first: UInt32[Array, ""]

    def __call__(self, offset: Int[Array, ""], size: int) -> Start:
        return self.at(self.first + jnp.uint32(offset) + jnp.arange(size, dtype=jnp.uint32))

    def at(self, indices: UInt32[Array, " lanes"]) -> Start:
        numbers = uniforms(self.key, indices, *self.mask.shape)
        return self.distribution.transform(numbers, across_lanes(self.mask, numbers))


class Listed(eqx.Module):
    """Starts that are already in memory."""

    starts: Start

    def __call__(self, offset: Int[Array, ""], size: int) -> Start:
        return Start(
            *(jax.lax.dynamic_slice_in_dim(part, offset, size, -1) for part in self.starts)
        )


def uniforms(key: Key, indices: UInt32[Array, " lanes"], players: int, actions: int) -> Stacked:
    """Numbers in (0, 1), by Threefry with (start, player, pair of actions) as the counter.

    So they do not depend on chunks or padding, and they are the same in float32 and float64.
    """
    pairs = (actions + 1) // 2
    place = (np.arange(players)[:, None] << 16 | np.arange(pairs)).astype(np.uint32)
    bits = jnp.stack(threefry(key, indices, place[..., None]), 2).reshape(players, 2 * pairs, -1)
    return ((bits[:, :actions] >> 9).astype(float_dtype()) + 0.5) * 2.0**-23


def threefry(key: Key, first: Array, second: Array) -> tuple[Array, Array]:
    """JAX's Threefry-2×32, written out. On a CPU JAX's own is a loop, several times slower."""
    keys = key[0], key[1], key[0] ^ key[1] ^ np.uint32(0x1BD11BDA)
    first, second = first + keys[0], second + keys[1]
    for block in range(1, 6):
        for shift in (13, 15, 26, 6) if block % 2 else (17, 29, 16, 24):
            first = first + second
            second = (second << shift | second >> 32 - shift) ^ first
        first, second = first + keys[block % 3], second + keys[(block + 1) % 3] + block
    return first, second


def key_of(seed: Any) -> Key:
    """The two words of a seed: an integer, which may be traced, or a JAX key."""
    if is_key(seed):
        if seed.ndim == 0:
            return jax.random.key_data(seed)[-2:]
    elif isinstance(seed, numbers.Integral) and not isinstance(seed, bool):
        if -(2**63) <= int(seed) < 2**64:
            return np.array(divmod(int(seed) % 2**64, 2**32), np.uint32)
    elif isinstance(seed, jax.Array | np.ndarray) and jnp.issubdtype(seed.dtype, jnp.integer):
        if seed.shape == (2,) and seed.dtype == np.uint32:
            return seed
        if seed.ndim == 0 and not is_traced(seed):
            return key_of(int(seed))
        if seed.ndim == 0:
            # Two shifts, since one of 32 bits is undefined for a 32-bit integer.
            return jnp.stack([seed >> 16 >> 16, seed]).astype(jnp.uint32)
    raise ValueError(f"seed must be one 64-bit integer or one JAX key, but got {seed!r}")

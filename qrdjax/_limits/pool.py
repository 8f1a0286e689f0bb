"""The one integration loop: a fixed pool of lanes, refilled as starts finish."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Bool, Int

from .._arrays import Array
from .flow import select


class AbstractProcess(eqx.Module):
    """Takes starts to outcomes. States and outcomes are trees of arrays with lanes last."""

    @abc.abstractmethod
    def init(self, start: Any) -> Any: ...

    @abc.abstractmethod
    def step(self, state: Any) -> Any:
        """Advances the running lanes. It leaves the outcomes of the others alone."""

    def stepper(self, state: Any, taken: Bool[Array, " lanes"]) -> Callable[[Any], Any]:
        """One step or more, for as long as the lanes that are `taken` keep their jobs."""
        return lambda state: self.step(state)

    @abc.abstractmethod
    def running(self, state: Any) -> Bool[Array, " lanes"]:
        """Every lane must stop running after a bounded number of steps."""

    @abc.abstractmethod
    def outcome(self, state: Any) -> Any: ...


class PoolShape(NamedTuple):
    lanes: int  # starts in flight
    tile: int  # starts drawn at a time
    capacity: int  # the most starts in one run; a multiple of the tile


class _Pool(NamedTuple):
    state: Any
    job: Int[Array, " lanes"]  # the start in each lane; `capacity` if the lane is free
    outcomes: Any


def run_pool(
    process: AbstractProcess,
    draw: Callable[[Int[Array, ""], int], Any],
    count: Int[Array, ""],
    shape: PoolShape,
) -> Any:
    """The outcomes of jobs 0 to `count` − 1, in arrays of length `shape.capacity`.

    `draw(first, size)` gives the starts of consecutive jobs. `count` may be traced, so one
    compilation serves any number of starts. Only one tile of them exists at a time.
    """
    lanes, tile, capacity = shape
    free = jnp.int32(capacity)

    def run_tile(index: Int[Array, ""], pool: _Pool) -> _Pool:
        first = index * tile
        fresh = process.init(draw(first, tile))
        # Many starts are decided where they stand, and never take a lane.
        write = lambda all_, new: jax.lax.dynamic_update_slice_in_dim(all_, new, first, -1)
        pool = pool._replace(outcomes=jax.tree.map(write, pool.outcomes, process.outcome(fresh)))
        waiting = process.running(fresh) & (first + jnp.arange(tile) < count)
        queue, _, queued = queue_of(waiting)
        is_last = first + tile >= count

        def unfinished(carry: tuple[_Pool, Array]) -> Array:
            pool, served = carry
            return (served < queued) | (is_last & (pool.job < free).any())

        def refill_and_step(carry: tuple[_Pool, Array]) -> tuple[_Pool, Array]:
            pool, served = carry
            vacant = pool.job == free
            turn = served + _ranks(vacant)
            filled = vacant & (turn < queued)
            source = take(queue, jnp.minimum(turn, tile - 1))
            state = select(filled, jax.tree.map(lambda leaf: take(leaf, source), fresh), pool.state)
            job = jnp.where(filled, first + source, pool.job).astype(jnp.int32)
            served = served + filled.sum(dtype=jnp.int32)
            # A refill costs as much as a step, so it waits until a quarter of the lanes are idle.
            busy = lambda state: (process.running(state) & (job < free)).sum()
            enough = jnp.where(served < queued, 3 * lanes // 4, jnp.where(is_last, 0, lanes - 1))
            state = jax.lax.while_loop(
                lambda state: busy(state) > enough, process.stepper(state, job < free), state
            )
            running = process.running(state)
            store = lambda all_, new: all_.at[..., jnp.where(running, free, job)].set(
                new, mode="drop"
            )
            outcomes = jax.tree.map(store, pool.outcomes, process.outcome(state))
            return _Pool(state, jnp.where(running, job, free), outcomes), served

        return jax.lax.while_loop(unfinished, refill_and_step, (pool, jnp.int32(0)))[0]

    state = jax.eval_shape(lambda: process.init(draw(jnp.int32(0), tile)))
    zeros = lambda tree, size: jax.tree.map(
        lambda leaf: jnp.zeros(leaf.shape[:-1] + (size,), leaf.dtype), tree
    )
    outcomes = zeros(jax.eval_shape(process.outcome, state), capacity)
    empty = _Pool(zeros(state, lanes), jnp.full(lanes, free), outcomes)
    return jax.lax.fori_loop(jnp.int32(0), (count + tile - 1) // tile, run_tile, empty).outcomes


def take(values: Array, lanes: Int[Array, " lanes"]) -> Array:
    return values.at[..., lanes].get(mode="promise_in_bounds", wrap_negative_indices=False)


def queue_of(
    flags: Bool[Array, " size"],
) -> tuple[Int[Array, " size"], Int[Array, " size"], Int[Array, ""]]:
    """The flagged indices padded with zeros, each one's place among them, and their number.

    It is quicker than `nonzero`.
    """
    indices, ranks = jnp.arange(len(flags), dtype=jnp.int32), _ranks(flags)
    slots = jnp.where(flags, ranks, len(flags))
    queue = jnp.zeros_like(indices).at[slots].set(indices, mode="drop")
    return queue, ranks, flags.sum(dtype=jnp.int32)


def _ranks(flags: Bool[Array, " size"]) -> Int[Array, " size"]:
    """How many flags are set before each one."""
    return jnp.cumsum(flags, dtype=jnp.int32) - flags.astype(jnp.int32)

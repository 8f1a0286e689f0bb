"""Lets many games share the one pool: each lane holds the index of its game."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Bool, Int, UInt32

from .._arrays import Array, across_lanes, float_dtype
from .._dynamics.chart import Start
from .._starts.draws import AbstractDistribution, uniforms
from .fused import fused
from .hardware import compiler_options
from .pool import AbstractProcess, PoolShape, run_pool, take

_AXIS = "devices"
_PROGRAMS_KEPT = 1024


class ManyGames(AbstractProcess):
    """One process in many games. Its starts and its states are paired with indices of games."""

    tables: Any  # the arrays in which the games differ, each ending in an axis of games
    shared: Any  # the rest of the process
    # Whether its formulas take a table for each lane. If not, they are mapped over the lanes.
    has_lanes: bool = eqx.field(static=True)
    most_lines: int = eqx.field(static=True, default=0)  # of a kernel, which needs such tables

    def init(self, start: tuple[Start, Array]) -> tuple[Any, Array]:
        profile, game = start
        return self._in(game, lambda process, start: process.init(start))(profile), game

    def step(self, state: tuple[Any, Array]) -> tuple[Any, Array]:
        return self.stepper(state, self.running(state))(state)

    def stepper(
        self, state: tuple[Any, Array], taken: Bool[Array, " lanes"]
    ) -> Callable[[Any], Any]:
        step = self._in(state[1], lambda process, state: process.stepper(state, taken)(state))
        return lambda state: (step(state[0]), state[1])

    def running(self, state: tuple[Any, Array]) -> Bool[Array, " lanes"]:
        return eqx.combine(self.tables, self.shared).running(state[0])

    def outcome(self, state: tuple[Any, Array]) -> Any:
        return eqx.combine(self.tables, self.shared).outcome(state[0])

    def _in(self, game: Int[Array, " lanes"], method: Any) -> Callable[[Any], Any]:
        """A method of the process, with each lane in its own game."""
        tables = jax.tree.map(lambda leaf: _of_games(leaf, game), self.tables)
        if self.has_lanes:
            return functools.partial(method, fused(self.shared, self.most_lines, tables))

        def one_lane(tables: Any, value: Any) -> Any:
            value = jax.tree.map(lambda leaf: leaf[..., None], value)
            result = method(eqx.combine(tables, self.shared), value)
            return jax.tree.map(lambda leaf: leaf[..., 0], result)

        return functools.partial(jax.vmap(one_lane, -1, -1), tables)


def _of_games(table: Array, game: Int[Array, " lanes"]) -> Array:
    """Each lane's entries, one by one. XLA would fetch a whole table by lane, then transpose."""
    rows = jnp.arange(0, table.size, table.shape[-1], dtype=game.dtype)
    return take(table.ravel(), rows.reshape(*table.shape[:-1], 1) + game)


class Seeds(NamedTuple):
    """What each game's starts depend on. A mask without an axis of games is that of them all."""

    key: UInt32[Array, "2 games"]
    mask: Bool[Array, "players actions *games"]


class Jobs(NamedTuple):
    """Job j is start `first + j % span` of game `j // span`. A device does `count` of them."""

    first: UInt32[Array, ""]
    span: UInt32[Array, ""]
    count: Int[Array, ""]
    chosen: UInt32[Array, " capacity"] | None  # which ones, if not the first


def run_many(
    process: ManyGames,
    distribution: AbstractDistribution,
    seeds: Seeds,
    jobs: Sequence[Jobs],
    shape: PoolShape,
    devices: Sequence[Any],
) -> Any:
    """The outcomes of each device's jobs, in order. The devices hold equal blocks of the games."""
    mesh = Mesh(np.array(devices), (_AXIS,))

    def placed(leaf: Any, spec: PartitionSpec) -> Any:
        if eqx.is_inexact_array(leaf):
            with np.errstate(over="ignore"):  # offsets can pass float32's range; orbits ignore them
                leaf = np.asarray(leaf, float_dtype())
        return jax.device_put(leaf, NamedSharding(mesh, spec))

    own = (
        process.tables,
        Seeds(seeds.key, seeds.mask if seeds.mask.ndim == 3 else None),
        jax.tree.map(lambda *leaves: np.concatenate(list(map(np.atleast_1d, leaves))), *jobs),
    )
    shared = (process.shared, distribution, seeds.mask if seeds.mask.ndim == 2 else None)
    shared, static = eqx.partition(shared, eqx.is_array)
    arguments = (
        jax.tree.map(lambda leaf: placed(leaf, _by_last_axis(leaf)), own),
        jax.tree.map(lambda leaf: placed(leaf, PartitionSpec()), shared),
    )
    leaves, structure = jax.tree.flatten(arguments)
    types = tuple(jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=x.sharding) for x in leaves)
    signature = (mesh, (static, process.has_lanes, process.most_lines, shape), structure, types)
    # Left to `jit`, every thread that arrives during a compilation would repeat it.
    with _lock_for(*signature):
        program = _compiled(*signature)
    outcomes = program(*arguments)
    done = lambda leaf: [part[..., : own.count] for part, own in zip(leaf, jobs, strict=True)]
    return jax.tree.map(lambda leaf: np.concatenate(done(np.asarray(leaf)), -1), outcomes)


@functools.lru_cache(_PROGRAMS_KEPT)
def _lock_for(*signature: Any) -> threading.Lock:
    return threading.Lock()


@functools.lru_cache(_PROGRAMS_KEPT)
def _compiled(mesh: Mesh, static: Any, structure: Any, types: tuple[Any, ...]) -> Any:
    lowered = jax.jit(functools.partial(kernel, mesh, static)).lower(*structure.unflatten(types))
    return lowered.compile(compiler_options(mesh.devices.flat[0].platform))


def kernel(mesh: Mesh, static: Any, own: Any, shared: Any) -> Any:
    """Runs one pool on each device. They exchange nothing."""
    rest, has_lanes, most_lines, shape = static

    def on_one_device(own: Any, shared: Any) -> Any:
        tables, seeds, jobs = own
        process, distribution, one_mask = eqx.combine(shared, rest)

        def draw(first: Int[Array, ""], size: int) -> tuple[Start, Array]:
            job = jnp.uint32(first) + jnp.arange(size, dtype=jnp.uint32)
            if jobs.chosen is not None:
                job = jax.lax.dynamic_slice_in_dim(jobs.chosen, first, size)
            # The end of the last tile lies past the last game.
            game = jnp.minimum(job // jobs.span, seeds.key.shape[-1] - 1)
            mask = one_mask if seeds.mask is None else _of_games(seeds.mask, game)
            index = jobs.first + job - game * jobs.span
            numbers = uniforms(_of_games(seeds.key, game), index, *mask.shape[:2])
            start = distribution.transform(numbers, across_lanes(mask, numbers))
            return start, game.astype(jnp.int32)

        process = ManyGames(tables, process, has_lanes, most_lines)
        outcomes = run_pool(process, draw, jobs.count[0], shape)
        return jax.tree.map(lambda leaf: leaf[None], outcomes)

    specs = (jax.tree.map(_by_last_axis, own), PartitionSpec())
    # The check cannot follow a value that becomes particular to a device within a loop.
    return jax.shard_map(
        on_one_device, mesh=mesh, in_specs=specs, out_specs=PartitionSpec(_AXIS), check_vma=False
    )(own, shared)


def _by_last_axis(leaf: Any) -> PartitionSpec:
    return PartitionSpec(*[None] * (leaf.ndim - 1), _AXIS)

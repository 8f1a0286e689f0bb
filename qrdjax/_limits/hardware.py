"""Fits the pool to the device, and spreads chunks over its cores."""

import collections
import concurrent.futures
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import equinox as eqx
import jax

from .pool import PoolShape, run_pool

Job = TypeVar("Job")
Result = TypeVar("Result")


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def pool_shape(work: int, *, holds_profiles: bool) -> PoolShape:
    """A pool for a game with this much work per lane.

    A CPU wants the state in its cache, and an accelerator wants enough lanes to fill it. A run
    whose starts or outcomes are whole profiles in memory gets a smaller capacity.
    """
    if on_cpu():
        lanes = _power_of_two(2**13 // work, 16, 512)
        return PoolShape(lanes, 8 * lanes, (32 if holds_profiles else 512) * lanes)
    lanes = _power_of_two(2**22 // work, 256, 2**18)
    return PoolShape(lanes, 2 * lanes, (2 if holds_profiles else 32) * lanes)


def compiler_options(platform: str | None = None) -> dict[str, Any] | None:
    """For a program of which each core runs its own copy."""
    if (platform or jax.default_backend()) != "cpu":
        return None
    # Handing a small loop to another thread or to a library costs more than the loop, and a whole
    # step in one kernel is vectorised less well. XLA ignores the name of a pass that it lacks.
    passes = "cpu-parallel-task-assigner,dot-library-rewriter,small-while-loop-hoisting"
    # XLA keeps to 256-bit vectors unless asked; processors without wider ones ignore this.
    return {"xla_cpu_prefer_vector_width": 512, "xla_disable_hlo_passes": passes}


@functools.cache
def compiled_pool() -> Callable[..., Any]:
    def run(arrays: Any, static: Any, count: Any, shape: PoolShape) -> Any:
        process, draw = eqx.combine(arrays, static)
        return run_pool(process, draw, count.astype("int32"), shape)

    jitted = jax.jit(run, static_argnums=(1, 3), compiler_options=compiler_options())
    return lambda process, draw, count, shape: jitted(
        *eqx.partition((process, draw), eqx.is_array), count, shape
    )


def worker_count() -> int:
    """One thread for each core. An accelerator gets two, so the host's work overlaps its own."""
    if not on_cpu():
        return 2
    if hasattr(os, "sched_getaffinity"):  # Linux, where a scheduler may grant only some cores
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_in_order(function: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
    """`map` on worker threads, a few jobs ahead. XLA releases the interpreter while it runs."""
    workers = worker_count()
    # JAX's context managers are local to a thread, so the caller's settings are passed on.
    x64, device = jax.config.jax_enable_x64, jax.config.jax_default_device  # pyright: ignore[reportAttributeAccessIssue]

    def run(job: Job) -> Result:
        with jax.enable_x64(x64), jax.default_device(device):
            return function(job)

    executor = concurrent.futures.ThreadPoolExecutor(workers)
    try:
        pending = collections.deque()
        for job in jobs:
            pending.append(executor.submit(run, job))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        executor.shutdown(cancel_futures=True)


def _power_of_two(wanted: int, least: int, most: int) -> int:
    return min(max(2 ** (max(wanted, 1).bit_length() - 1), least), most)

"""Fits the pool to the device, and spreads chunks over its cores."""

import collections
import concurrent.futures
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ParamSpec, TypeVar

import equinox as eqx
import jax
import jax.extend

from .pool import PoolShape

P = ParamSpec("P")
Job = TypeVar("Job")
Result = TypeVar("Result")

LONG_RUN = 10_000_000


def default_platform() -> str:
    """Where new arrays go. A user's `jax.default_device` counts."""
    device: Any = jax.config.jax_default_device  # pyright: ignore[reportAttributeAccessIssue]
    return getattr(device, "platform", device) or jax.default_backend()


def on_cpu() -> bool:
    return default_platform() == "cpu"


def has_pallas() -> bool:
    """Pallas promises no stable interface, so only the releases that we know are trusted."""
    return (0, 11, 2) <= jax.__version_info__ < (0, 13)


def has_kernels(device: Any = None) -> bool:
    """Whether Pallas can make kernels for a device: by default, the one to which arrays go."""
    # They have yet to run on a real GPU, so they must be asked for.
    if os.environ.get("QRDJAX_GPU_KERNELS") != "1" or not has_pallas():
        return False
    default = jax.extend.backend.get_default_device()
    # It compiles for the default device's generation. Those of AMD are not numbers.
    generation = str(getattr(default, "compute_capability", "")).split(".")[0]
    return generation in ("8", "9", "10") and (device or default).device_kind == default.device_kind


def kernel_lines(starts: int = 0, device: Any = None) -> int:
    """The longest program that is worth making into a kernel, for a run of so many starts.

    A short one compiles as quickly as its arrays would. A long one takes some seconds more.
    """
    if not has_kernels(device):
        return 0
    return 14_000 if starts >= LONG_RUN else 2_600


def pool_shape(work: int, *, holds_profiles: bool) -> PoolShape:
    """A pool for a game with this much work per lane.

    A CPU wants the state in its cache, and an accelerator wants enough lanes to fill it. A run
    whose starts or outcomes are whole profiles in memory gets a smaller capacity.
    """
    if on_cpu():
        lanes = _power_of_two(2**13 // work, 16, 512)
        return PoolShape(lanes, 8 * lanes, (32 if holds_profiles else 512) * lanes)
    if holds_profiles:
        lanes = _power_of_two(2**22 // work, 256, 2**15)
        return PoolShape(lanes, 2 * lanes, 4 * lanes)
    # A run ends with its slowest start in an empty pool, so a long one wastes least.
    lanes = _power_of_two(2**23 // work, 256, 2**18)
    return PoolShape(lanes, 2 * lanes, min(256 * lanes, 2**24))


def compiler_options(platform: str | None = None) -> dict[str, Any] | None:
    """For a loop of small steps, of which each core runs its own copy."""
    platform = platform or default_platform()
    if platform == "gpu":
        # The whole loop as one graph, so that no step waits for the host to read its condition.
        kinds = "FUSION,CUBLAS,CUBLASLT,CUSTOM_CALL,WHILE,CONDITIONAL"
        return {"xla_gpu_enable_command_buffer": kinds, "xla_gpu_graph_min_graph_size": 1}
    if platform != "cpu":
        return None
    # Handing a small loop to another thread or to a library costs more than the loop, and a whole
    # step in one kernel is vectorised less well. XLA ignores the name of a pass that it lacks.
    passes = "cpu-parallel-task-assigner,dot-library-rewriter,small-while-loop-hoisting"
    # XLA keeps to 256-bit vectors unless asked; processors without wider ones ignore this.
    return {"xla_cpu_prefer_vector_width": 512, "xla_disable_hlo_passes": passes}


def compiled(function: Callable[P, Result]) -> Callable[P, Result]:
    """`function` under `jit` with those options. Whatever is not an array is static."""

    @functools.cache
    def jitted(platform: str) -> Any:
        def run(arrays: Any, static: Any) -> Result:
            layout, others = static
            leaves = (b if a is None else a for a, b in zip(arrays, others, strict=True))
            return function(*layout.unflatten(leaves))  # pyright: ignore[reportCallIssue]

        run.__name__ = function.__name__
        return jax.jit(run, static_argnums=1, compiler_options=compiler_options(platform))

    # `eqx.filter_jit` takes no such options, and several times longer over each call.
    @functools.wraps(function)
    def call(*arguments: Any) -> Result:
        leaves, layout = jax.tree.flatten(arguments)
        arrays = [leaf if eqx.is_array(leaf) else None for leaf in leaves]
        others = tuple(leaf if a is None else None for leaf, a in zip(leaves, arrays, strict=True))
        return jitted(default_platform())(arrays, (layout, others))

    return call  # pyright: ignore[reportReturnType]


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

"""The hardware, versions and clock behind a figure."""

import concurrent.futures
import importlib.metadata
import multiprocessing
import os
import platform
import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):  # Linux, where a scheduler may grant only some cores
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def fresh_processes() -> concurrent.futures.Executor:
    """A process for each job, so that it has its own peak and pays for its own compilation."""
    context = multiprocessing.get_context("spawn")
    return concurrent.futures.ProcessPoolExecutor(1, context, max_tasks_per_child=1)


def clock() -> float:
    """CPU seconds on a CPU, since other load has little effect on them. Elsewhere, wall seconds."""
    import jax

    return time.process_time() if jax.default_backend() == "cpu" else time.perf_counter()


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    import jax

    before = clock()
    return jax.block_until_ready(work()), clock() - before


def describe(packages: Iterable[str] = ()) -> str:
    import jax  # here, so that the libraries' worker processes need not load it

    from qrdjax._limits.hardware import has_kernels

    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = model[1] if model else platform.machine()
    names = dict.fromkeys(["qrdjax", "jax", "diffrax", "numpy", *packages])
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)
    device = jax.devices()[0].device_kind + ", with fused kernels" * has_kernels()
    return (
        f"{processor}, {cores()} cores, {platform.system()}; JAX runs on "
        f"{device}. Python {platform.python_version()}, {versions}."
    )

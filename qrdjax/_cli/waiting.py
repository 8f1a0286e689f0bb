"""Waits for long work, with a progress bar and a prompt answer to Ctrl-C."""

import concurrent.futures
import contextlib
import sys
import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")
Notify = Callable[[int, int], None]

QUIET_SECONDS = 1.0


def wait_for(label: str, work: Callable[[Notify], Result]) -> Result:
    """Runs `work`, which may report how much is done and how much is planned.

    It gets its own thread, because Python hears no signal while XLA is compiling.
    """
    executor = concurrent.futures.ThreadPoolExecutor(1)
    counts: dict[str, int] = {}
    future = executor.submit(work, lambda done, total: counts.update(completed=done, total=total))
    executor.shutdown(wait=False)
    show_at, draw = time.monotonic() + QUIET_SECONDS, None
    is_watched = sys.stderr and sys.stderr.isatty()  # asked now, since a bar replaces the stream
    with contextlib.ExitStack() as cleanup:
        while not concurrent.futures.wait([future], timeout=0.1).done:
            if is_watched and time.monotonic() >= show_at:
                draw = draw or _bar(label, cleanup)
                draw(**counts)
    return future.result()


def _bar(label: str, cleanup: contextlib.ExitStack) -> Callable[..., None]:
    """Shows a bar until `cleanup` closes. It pulses for as long as it has no total."""
    from rich import console, progress

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task(label, total=None)
    cleanup.enter_context(bar)
    return lambda **counts: bar.update(task, refresh=True, **counts)

"""Time and memory of everything that a user can call: `python -m benchmarks.interfaces`."""

import argparse
import os
import sys

from . import machine
from .jobs import JOBS
from .memory import peak_megabytes
from .rules import timed

HEADER = """\
| Call | Size | First call (s) | Again (s) | At 10× the size (s) | Peak MB | At 10× | Right |
|---|--:|--:|--:|--:|--:|--:|---|"""


def measure(name: str) -> tuple[str, bool]:
    """The first call includes qrdjax's own imports. Each later time is the better of two."""
    (run, size, unit), answers = JOBS[name], []
    once = lambda size: timed(lambda: answers.append(bool(run(size))))
    first, again, memory = once(size), min(once(size), once(size)), peak_megabytes()
    larger = min(once(10 * size), once(10 * size))
    times = f"{first:.1f} | {again:.2g} | {larger:.2g}"
    verdict = "yes" if all(answers) else "**NO**"
    line = f"| {name} | {size:,} {unit} | {times} | {memory:.0f} | {peak_megabytes():.0f} |"
    return f"{line} {verdict} |", all(answers)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.interfaces", description=__doc__)
    parser.add_argument("--only", default="", help="the calls whose names contain this text")
    only = parser.parse_args().only
    os.environ.update(JAX_ENABLE_COMPILATION_CACHE="0", MPLBACKEND="agg")
    wrong = []
    with machine.fresh_processes() as pool:
        print(f"{pool.submit(machine.describe).result()}\n\n{HEADER}")
        for name in (name for name in JOBS if only in name):
            line, is_right = pool.submit(measure, name).result()
            print(line, flush=True)
            wrong += [] if is_right else [name]
    if wrong:
        sys.exit(f"Wrong answers: {'; '.join(wrong)}")


if __name__ == "__main__":
    main()

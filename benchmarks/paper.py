"""The paper's Figure 4 beside plain Diffrax: `python -m benchmarks.paper`.

qrdjax runs the whole experiment in a new process with no compile cache, and then warm in this one.
Plain Diffrax would take too long, so it runs a part of a few sizes, and its pace at the others is
interpolated.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas

from qrdjax._paper.experiments import SIZES, Effort, diagonal

from . import machine
from .cases import Case, uniform_starts
from .contenders.plain_diffrax import PlainDiffrax
from .reference import true_labels

PER_SIZE = Effort().games * Effort().starts
TIMED_SIZES, TIMED_GAMES = (2, 5, 10, 20), 16
MOST_CHECKED = 2048
TOLERANCES = PlainDiffrax.tolerances[:3]
# Far more than qrdjax allows itself, so that the choice of tolerance favours plain Diffrax.
MOST_WRONG = 0.01
# (m, q): the mean and the deviation of APoA over 2,000 games, by an independent program.
KNOWN = {
    (2, 0): (1.074, 0.04),
    (2, 1): (1.089, 0.05),
    (3, 0): (1.102, 0.05),
    (3, 1): (1.132, 0.06),
    (5, 0): (1.119, 0.05),
    (5, 1): (1.174, 0.07),
    (10, 0): (1.119, 0.04),
    (10, 1): (1.198, 0.07),
    (20, 0): (1.106, 0.03),
    (20, 1): (1.199, 0.06),
}


def clocked(job: Callable[[], Any]) -> tuple[Any, np.ndarray]:
    """The result, with wall and CPU seconds. Child processes count."""
    now = lambda: np.array([time.perf_counter(), time.process_time() + sum(os.times()[2:4])])
    before = now()
    return job(), now() - before


def whole_experiment() -> tuple[np.ndarray, float]:
    """The seconds, and the largest distance of a mean from its known value in standard errors."""
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "0"}
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "qrdjax", "reproduce", "table1", "--out", out]
        _, seconds = clocked(
            lambda: subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
        )
        table = pandas.read_csv(Path(out, "table1.csv")).set_index(["m", "q"])
    means, deviations = np.array(list(KNOWN.values())).T
    errors = deviations / np.sqrt(Effort().games)
    return seconds, float((abs(table["mean"][list(KNOWN)].to_numpy() - means) / errors).max())


def once_compiled() -> np.ndarray:
    """The seconds of the quickest warm run, from the seed to a row for each game."""
    runs = [clocked(lambda: diagonal(Effort()))[1] for _ in range(3)]
    return min(runs[1:], key=lambda seconds: seconds[0])


def plain_diffrax(m: int, q: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Seconds for each start at the fastest fair tolerance, seconds to compile, and the starts."""
    case = Case(True, 2, m, q)
    contender = PlainDiffrax(case)
    games = [case.game(seed) for seed in range(TIMED_GAMES)]
    starts = uniform_starts(0, (1 if q else 2) * contender.batch, case)
    truth = np.array([true_labels(game, q, starts[:MOST_CHECKED]) for game in games])
    count = len(games) * len(starts)
    one = lambda: contender.labels(games[0], starts, TOLERANCES[0])
    compiling = clocked(one)[1] - clocked(one)[1]
    trials = []
    for tolerance in TOLERANCES:
        job = lambda own=tolerance: [contender.labels(game, starts, own) for game in games]
        labels, seconds = clocked(job)
        wrong = np.mean(np.array(labels)[:, :MOST_CHECKED] != truth)
        trials.append((wrong, seconds / count, tolerance))
    allowed = max(MOST_WRONG, min(wrong for wrong, *_ in trials))
    fair = [trial for trial in trials if trial[0] <= allowed]
    clock = int(jax.default_backend() == "cpu")  # as `machine.clock` chooses
    wrong, pace, tolerance = min(fair, key=lambda trial: trial[1][clock])
    print(
        f"| {m} | {q} | {count:,} | {tolerance:g} | {wrong:.2%} | {1 / pace[0]:,.0f} |",
        flush=True,
    )
    return pace, compiling, count


def main() -> None:
    jax.config.update("jax_enable_compilation_cache", False)
    print(machine.describe(), end="\n\n")
    (ours, distance), warm = whole_experiment(), once_compiled()
    print("| m | q | Starts timed | Tolerance | Wrong labels | Plain Diffrax, starts/s |")
    print("|---|---|---|---|---|---|")
    solving, compiling, timed = np.zeros(2), np.zeros(2), 0
    for q in (0, 1):
        paces, first_calls, counts = zip(*(plain_diffrax(m, q) for m in TIMED_SIZES), strict=True)
        for clock, own in enumerate(np.log(paces).T):
            between = np.interp(np.log(SIZES), np.log(TIMED_SIZES), own)
            solving[clock] += PER_SIZE * np.exp(between).sum()
        compiling += len(SIZES) * np.mean(first_calls, 0)
        timed += sum(counts)
    total = 2 * len(SIZES) * PER_SIZE
    print(f"\n| {total:,} trajectories | Wall seconds | CPU seconds |\n|---|---|---|")
    for name, (wall, cpu) in {
        "qrdjax, with imports and compilation": ours,
        "qrdjax, once compiled": warm,
        f"Plain Diffrax, solving (at its pace on {timed:,} starts)": solving,
        "Plain Diffrax, compiling each size": compiling,
        "**Times faster**": (solving + compiling) / ours,
        "Times faster if Diffrax compiled for free": solving / ours,
    }.items():
        print(f"| {name} | {wall:,.2f} | {cpu:,.2f} |")
    print(f"\nqrdjax's means lie within {distance:.1f} standard errors of the known ones.")
    if not distance < 4:
        sys.exit("That is too far: the table is wrong.")


if __name__ == "__main__":
    main()

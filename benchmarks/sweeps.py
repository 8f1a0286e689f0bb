"""A sweep's throughput beside the main job's, and its peak memory: `python -m benchmarks.sweeps`.

Each sweep runs in a fresh process, so its time includes compilation, writing and loading.
"""

import argparse
import tempfile
from typing import Any

import numpy as np

import qrdjax as qj

from . import machine
from .machine import timed
from .memory import peak_megabytes

STARTS, MAIN_STARTS = 1000, 250_000
# The main job's speed depends on the game, so it is measured on this many of the sweep's own.
MAIN_GAMES = 40


def swept(family: str, m: int, q: float, games: int) -> tuple[Any, float, float]:
    """The first rows, the seconds and the peak megabytes."""
    sweep, rule = qj.sweep, qj.QRD(q)
    with tempfile.TemporaryDirectory() as out:
        table, seconds = timed(lambda: sweep(family, rule, {"m": m}, count=games, out=out))
    assert table.game.tolist() == list(range(games))
    return table.head(MAIN_GAMES), seconds, peak_megabytes()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweeps", description=__doc__)
    parser.add_argument("--family", default="diagonal")
    parser.add_argument("--m", type=int, default=5)
    parser.add_argument("--q", type=float, default=1)
    parser.add_argument("--games", type=int, default=100_000)
    options = parser.parse_args()
    case, rule = (options.family, options.m, options.q), qj.QRD(options.q)

    # The sweeps go first, since a process inherits the peak memory of its parent.
    sizes = options.games // 10, options.games
    with machine.fresh_processes() as pool:
        runs = [pool.submit(swept, *case, size).result() for size in sizes]
    seeds = runs[0][0].seed.tolist()
    games = [(qj.random_game(options.family, seed, m=options.m), seed) for seed in seeds]
    apoas = lambda starts: [qj.basins(game, rule, starts, seed).apoa for game, seed in games]
    expected = apoas(STARTS)
    main_seconds = timed(lambda: apoas(MAIN_STARTS))[1]
    main_rate = len(games) * MAIN_STARTS / main_seconds

    print(f"{machine.describe(['pyarrow'])}\n")
    print(
        f"| {options.family}, m = {options.m}, q = {options.q:g} | Seconds | Starts a second | "
        "Of the main job | Peak memory | Largest gap to `basins` in APoA |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    print(
        f"| `basins`, {len(games)} games × {MAIN_STARTS:,} starts, compiled | {main_seconds:.1f} | "
        f"{main_rate:,.0f} | | | |"
    )
    for size, (rows, seconds, megabytes) in zip(sizes, runs, strict=True):
        rate, gap = size * STARTS / seconds, abs(rows.apoa - expected)
        assert np.all(gap <= rows.apoa_stderr / 2 + 1e-6), "the sweep disagrees with basins"
        print(
            f"| `sweep`, {size:,} games × {STARTS:,} starts | {seconds:.1f} | {rate:,.0f} | "
            f"{rate / main_rate:.0%} | {megabytes:,.0f} MB | {gap.max():.1e} |"
        )


if __name__ == "__main__":
    main()

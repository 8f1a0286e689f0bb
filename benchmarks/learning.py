"""Fictitious play beside Nashpy and QuantEcon: `python -m benchmarks.learning`.

All play the same random zero-sum games. Each line gives the Nash gap of the average play, and how
far that average is from the one that qrdjax finds from the same start in as many steps. qrdjax also
keeps regrets, the best iterate and the joint distribution, which the others do not.
"""

import collections
import sys
import time
from collections.abc import Callable
from typing import Any

import nashpy
import numpy as np
from quantecon.game_theory import FictitiousPlay, NormalFormGame

import qrdjax as qj

from . import machine

STEPS, LONG_STEPS = 20_000, 500_000
BATCH, BATCH_STEPS = 100, 1000
REPEATS = 2

# From a game, the first actions of each run and a number of steps, to each player's average play.
Contender = Callable[[qj.Game, np.ndarray, int], Any]


def with_qrdjax(game: qj.Game, first: np.ndarray, steps: int) -> Any:
    start = np.eye(game.shape[0])[first.T.squeeze()]
    average = qj.learn(game, qj.learners.FictitiousPlay(), steps, start).average
    return np.reshape(average, (2, len(first), -1))


def with_nashpy(game: qj.Game, first: np.ndarray, steps: int) -> Any:
    theirs, units = nashpy.Game(*game.payoffs), np.eye(game.shape[0])
    runs = (theirs.fictitious_play(steps - 1, list(units[own])) for own in first)
    return np.stack([collections.deque(run, 1)[0] for run in runs], 1) / steps


def with_quantecon(game: qj.Game, first: np.ndarray, steps: int) -> Any:
    theirs = FictitiousPlay(NormalFormGame(np.moveaxis(game.payoffs, 0, -1)))
    # Its default tolerance would count near ties as ties.
    return np.stack([theirs.play(tuple(own), steps - 1, tol=0) for own in first.tolist()], 1)


def timed(contender: Contender, *arguments: Any) -> tuple[float, float, Any]:
    """The time of a first call, the best of the calls after it, and the answer."""
    times, answer = [], None
    for _ in range(1 + REPEATS):
        began = time.perf_counter()
        answer = contender(*arguments)
        times.append(time.perf_counter() - began)
    return times[0], min(times[1:]), answer


def rows(actions: int, runs: int) -> None:
    random = np.random.default_rng(actions)
    # Payoffs that float32 holds exactly, so that all contenders play the same game.
    A = random.uniform(-1, 1, (actions, actions)).astype(np.float32)
    game, first = qj.Game.bimatrix(A, -A), random.integers(actions, size=(runs, 2))
    steps = STEPS if runs == 1 else BATCH_STEPS
    contenders = [("QuantEcon", with_quantecon, steps), ("qrdjax", with_qrdjax, steps)]
    if runs == 1:
        contenders = [("Nashpy", with_nashpy, steps), *contenders]
        contenders.append(("qrdjax", with_qrdjax, LONG_STEPS))
    results = [timed(contender, game, first, count) for _, contender, count in contenders]
    ours = next(
        own for (name, *_), own in zip(contenders, results, strict=True) if name == "qrdjax"
    )
    rates = [runs * own[2] / result[1] for own, result in zip(contenders, results, strict=True)]
    for (name, _, count), (cold, _, answer), rate in zip(contenders, results, rates, strict=True):
        apart = f"{abs(answer - ours[2]).max():.0e}" if count == steps else ""
        ratios = [f"{rate / own:,.0f}×" for own in rates[: 1 + (runs == 1)]] * (name == "qrdjax")
        cells = [f"{actions}×{actions}", runs, f"{count:,}", name, f"{cold:.2f}", f"{rate:,.0f}"]
        cells += [*([""] * 2 + ratios)[-2:], f"{qj.nash_gap(game, answer).mean():.1e}", apart]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
        # Rounding can flip a near tie, after which two runs agree only roughly.
        if count == steps and not abs(answer - ours[2]).max() < 0.05:
            sys.exit(f"qrdjax and {name} disagree.")


def main() -> None:
    print(machine.describe(["nashpy", "quantecon"]), end="\n\n")
    columns = ["Game", "Runs", "Steps", "Library", "First call (s)", "Steps a second"]
    columns += ["Over Nashpy", "Over QuantEcon", "Nash gap", "Apart"]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    for actions, runs in ((3, 1), (5, 1), (10, 1), (30, 1), (3, BATCH), (10, BATCH)):
        rows(actions, runs)


if __name__ == "__main__":
    main()

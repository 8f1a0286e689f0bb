"""Gradients beside central differences, and search beside chance: `python -m benchmarks.gradients`.

`--horizons` prints the bias and noise of `smooth_apoa` instead. Times are those of `clock`.
"""

import argparse
import sys
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import qrdjax as qj

from . import machine
from .machine import clock, timed
from .memory import peak_megabytes

PAYOFFS = 1 + np.random.default_rng(0).random((10, 10))
RISKY = qj.games.risky_diagonal([1, 2, 3, 4, 5], 4)
EFFICIENT = (np.eye(5)[4],) * 2
TARGET, BUDGET = 0.9, 8.0


def common_interest(payoffs: Any) -> tuple[qj.Game, qj.QRD]:
    return qj.Game.common_interest(payoffs), qj.QRD(1)


def welfare_by_start(payoffs: np.ndarray, starts: int) -> np.ndarray:
    result = qj.basins(*common_interest(payoffs), starts=starts, seed=1)
    return np.array([*(a.welfare for a in result.attractors), np.nan])[result.labels]


def central_difference(nudge: np.ndarray, starts: int) -> tuple[float, float]:
    """Half the change in APoA from −nudge to +nudge on common starts, and its standard error."""
    terms = []
    for payoffs in (PAYOFFS + nudge, PAYOFFS - nudge):
        welfare = welfare_by_start(payoffs, starts)
        mean = np.nanmean(welfare)
        terms.append(2 * payoffs.max() / mean * (2 - welfare / mean))  # APoA, to first order
    changes = (terms[0] - terms[1]) / 2
    return np.nanmean(changes), np.nanstd(changes) / starts**0.5


def against_differences(starts: int) -> None:
    slope = lambda starts: jax.grad(lambda A: qj.apoa(*common_interest(A), starts))(PAYOFFS)
    (_, first), (_, seconds) = timed(lambda: slope(starts)), timed(lambda: slope(starts))
    before, (_, longer) = peak_megabytes(), timed(lambda: slope(5 * starts))
    memory = f"{before:,.0f} MB, and {peak_megabytes():,.0f} MB"
    report = qj.sensitivity(common_interest, PAYOFFS, starts)
    per_run = min(timed(lambda: welfare_by_start(PAYOFFS, starts))[1] for _ in range(4))
    relative = np.linalg.norm(report.stderr) / np.linalg.norm(report.gradient)
    table(
        f"100 partial derivatives of a 10×10 game at q = 1, {starts:,} starts",
        {
            "`jax.grad(qj.apoa)`, first call": f"{first:.1f} s",
            "Later calls": f"{seconds:.2f} s",
            "With 5 times the starts": f"{longer:.2f} s",
            "Peak memory before that run, and after": memory,
            "Standard error, over the gradient's norm": f"{relative:.1%}",
            "One run of `qj.basins`": f"{per_run:.2f} s",
        },
    )

    # Differences are taken in the 10 noisiest entries, and in 10 that stand for the other 90.
    chosen = np.argsort(-report.stderr.ravel())[[*range(10), *range(14, 100, 9)]]
    weights = np.repeat([1, 9], 10)
    ours, our_errors = report.gradient.ravel()[chosen], report.stderr.ravel()[chosen]
    print("Central differences on common starts: their cost for the same variance, over ours.\n")
    print("| Step | Gap, in standard errors | Equal starts for each entry | Best share of starts |")
    print("|--:|--:|--:|--:|")
    for step in (0.01, 0.001):
        nudges = step * np.eye(100)[chosen].reshape(-1, 10, 10)
        means, errors = np.array([central_difference(nudge, starts) for nudge in nudges]).T / step
        gap = np.linalg.norm(means - ours) / np.linalg.norm([errors, our_errors])
        unit = 2 * per_run / seconds / (report.stderr**2).sum()
        # The best share gives each entry starts in proportion to its error.
        equal, best = unit * 100 * (weights @ errors**2), unit * (weights @ errors) ** 2
        print(f"| {step:g} | {gap:.1f} | {equal:,.0f} | {best:,.0f} |", flush=True)
    if not gap < 2:
        sys.exit("The gradient is too far from the finest differences.")
    print()


def subsidised(transfers: Any) -> tuple[qj.Game, qj.QRD]:
    return RISKY.with_transfers(tuple(transfers)), qj.QRD(1)


def share(transfers: np.ndarray, starts: int, seed: int = 0) -> float:
    return float(qj.basin_share(*subsidised(transfers), EFFICIENT, starts, seed))


def gradient_search(**options: Any) -> Any:
    """The least transfers under which the efficient equilibrium wins the target share."""
    goal = dict(objective=qj.basin_share, profile=EFFICIENT, maximise=True, target=TARGET)
    return qj.search(subsidised, np.zeros((2, 5)), budget=BUDGET, **goal, **options)


def random_search(keep_going: Callable[[int], bool], starts: int, seed: int) -> np.ndarray:
    """Perturbs the best transfers so far, and shrinks them while they still win.

    It has a head start: it begins with a subsidy for the efficient action, and never proposes to
    pay for all actions alike.
    """
    random, tries = np.random.default_rng(seed), 0
    centred = lambda transfers: transfers - transfers.mean(1, keepdims=True)
    sized = lambda transfers, size: transfers * size / np.linalg.norm(transfers)
    best = trial = sized(centred(np.array(EFFICIENT)), BUDGET)
    while keep_going(tries := tries + 1):
        size = np.linalg.norm(best)
        if share(trial := sized(trial, 0.98 * size), starts) >= TARGET:
            best = trial
        else:
            trial = best + 0.05 * size * centred(random.normal(size=(2, 5)))
    return best


def against_chance(steps: int, starts: int, seeds: int = 7) -> None:
    """Both searches are random, so one seed would say little."""
    search = lambda seed: gradient_search(
        steps=steps, starts=starts, final_starts=20_000, seed=seed
    )
    outcome = lambda t: f"{np.linalg.norm(t):.2f} | {share(t, 100_000, seed=99):.1%}"
    print("Least transfers that win 90% of starts in a risky 5×5 game.", end=" ")
    print(f"The first call of `qj.search` takes {timed(lambda: search(0))[1]:.1f} s.\n")
    print("| Seed | Seconds | `qj.search`: norm | Wins | Random search: norm | Wins |")
    print("|--:|--:|--:|--:|--:|--:|")
    for seed in range(seeds):
        found, seconds = timed(lambda seed=seed: search(seed))
        end = clock() + seconds
        rival = random_search(lambda _, end=end: clock() < end, starts, seed)
        cells = f"{seconds:.1f} | {outcome(found.parameters)} | {outcome(rival)}"
        print(f"| {seed} | {cells} |", flush=True)
        if not share(found.parameters, 100_000, seed=99) > TARGET - 0.02:
            sys.exit("The search's transfers miss the target.")
    print()


def horizons(seeds: int = 16) -> None:
    """∂APoA/∂β in Γ(2, −4) at q = 1, from 4,096 starts: the mean and spread over seeds."""
    game, dynamics = lambda beta: qj.games.coordination(2, beta), qj.QRD(1)
    exact = lambda beta: float(qj.theory.apoa(game(beta), 1))
    unit = float(qj.default_horizon(game(-4), dynamics))
    smooth = lambda beta, seed, time: qj.smooth_apoa(game(beta), dynamics, 4096, seed, time)
    smooth = jax.jit(jax.value_and_grad(smooth))
    sharp = jax.value_and_grad(lambda beta, seed: qj.apoa(game(beta), dynamics, 4096, seed))

    def row(name: str, function: Callable[..., Any], *rest: float) -> None:
        values, slopes = np.array([function(-4.0, seed, *rest) for seed in range(seeds)]).T
        print(f"| {name} | {values.mean():.3f} | {slopes.mean():.3f} | {slopes.std(ddof=1):.3f} |")

    print("| Horizon | APoA | ∂/∂β, mean | Its spread |\n|---|--:|--:|--:|")
    for factor in (0.25, 0.5, 1, 2, 4, 8):
        row(f"{factor * unit:.1f}" + " (default)" * (factor == 1), smooth, factor * unit)
    row("`qj.apoa`", sharp)
    print(f"| Exact | {exact(-4):.3f} | {(exact(-3.999) - exact(-4.001)) / 0.002:.3f} | |")


def table(title: str, rows: dict[str, str]) -> None:
    print(f"| {title} | |\n|---|--:|")
    print("".join(f"| {name} | {value} |\n" for name, value in rows.items()), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gradients", description=__doc__)
    parser.add_argument("--starts", type=int, default=50_000)
    parser.add_argument("--horizons", action="store_true")
    options = parser.parse_args()

    print(f"{machine.describe()}\n")
    if options.horizons:
        return horizons()
    against_differences(options.starts)
    against_chance(steps=60, starts=2048)


if __name__ == "__main__":
    main()

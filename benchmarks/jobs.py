"""What a user can call. Each job takes a size, does the work, and says whether it was right."""

import functools
import io
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import qrdjax as qj


class Job(NamedTuple):
    run: Callable[[int], Any]
    size: int
    unit: str


# Not the sizes or the games of the other benchmarks, to which the pool was tuned.
RANDOM = np.random.default_rng(11)
DENSE, FOUR_PLAYERS = RANDOM.random((6, 7)), RANDOM.random((3, 3, 3, 3))
RING = [(k, (k + 1) % 30) for k in range(30)]
START = ([0.5, 0.3, 0.2], [0.2, 0.3, 0.5])


def dense() -> qj.Game:
    return qj.Game.common_interest(DENSE)


def basins(game: Callable[[], qj.Game], dynamics: Callable[[], Any], size: int, **options) -> Job:
    """Right if nearly every start has a limit, and each that is called an equilibrium is one."""

    def run(starts: int) -> bool:
        made = {name: option() for name, option in options.items()}
        result = qj.basins(game(), dynamics(), starts, **made)
        named = [a for a in result.attractors[:20] if a.kind not in ("quantal", "non_nash")]
        gaps = [qj.nash_gap(result.game, attractor.profile) for attractor in named]
        return result.unresolved + result.no_limit < 1e-3 and max(gaps, default=0) < 1e-3

    return Job(run, size, "starts")


def cycling(starts: int) -> bool:
    return qj.basins(qj.games.rock_paper_scissors(), qj.QRD(1), starts).no_limit > 0.999


def trajectories(count: int) -> bool:
    starts = tuple(np.random.default_rng(0).dirichlet([3] * 3, (2, count)))
    orbits = qj.trajectory(qj.games.rock_paper_scissors(), qj.QRD(1), starts, np.arange(50))
    return np.ptp(np.log(orbits).sum((0, 3)), 1).max() < 1e-3  # conserved


def equilibria(count: int) -> bool:
    games = [qj.Game(table) for table in np.random.default_rng(0).random((count, 2, 7, 7))]
    return all(len(qj.equilibria.nash_equilibria(game)) % 2 for game in games)  # an odd number


def derivative(apoa: Callable[..., Any], starts: int, allowed: float) -> bool:
    build = lambda w: qj.games.coordination(w, -1.0)
    slope = jax.grad(lambda w: apoa(build(w), qj.QRD(1), starts=starts))(3.0)
    return abs(slope - exact_slope()) < allowed


@functools.cache
def exact_slope() -> float:
    from tests.exact_coordination import apoa

    at = lambda w: apoa([[1, 0], [-1, w]], [[1, -1], [0, w]], 1)
    return (at(3.001) - at(2.999)) / 0.002


def sensitivity(starts: int) -> bool:
    build = lambda payoffs: (qj.Game.common_interest(payoffs), qj.QRD(1))
    report = qj.sensitivity(build, DENSE, starts)
    # APoA does not change with the payoffs' scale.
    return abs((report.gradient * DENSE).sum()) < np.linalg.norm(report.stderr) < np.inf


def search(steps: int) -> bool:
    build = lambda subsidy: (qj.games.stag_hunt().with_transfers([[subsidy, 0]] * 2), qj.QRD(1))
    return qj.search(build, 0.0, bounds=(0, 0.5), steps=steps, progress=False).parameters > 0.45


def sweep(count: int) -> bool:
    table = qj.sweep("potential", qj.QRD(1), {"m": 3}, count=count, progress=False)
    return len(table) == count and (table.apoa >= 1).all()


def learn(rule: Callable[[], Any], steps: int) -> bool:
    return qj.learn(qj.games.rock_paper_scissors(), rule(), steps, START).average_gap < 0.05


@functools.cache
def saved_game(payoffs: int) -> tuple[Path, np.ndarray, Any]:
    folder, table = tempfile.TemporaryDirectory(), RANDOM.random((2, payoffs // 200, 100))
    path, numbers = Path(folder.name, "game.nfg"), " ".join(map(repr, table.T.ravel().tolist()))
    path.write_text(f'NFG 1 R "" {{ "1" "2" }} {{ {table.shape[1]} 100 }}\n{numbers}')
    return path, table, folder


def load(payoffs: int) -> bool:
    path, table, _ = saved_game(payoffs)
    return np.allclose(qj.load_game(path).payoffs, table)


def plot(cells: int) -> bool:
    ax = qj.plots.basin_map(qj.games.coordination(2, 0), qj.QRD(1), cells=round(cells**0.5))
    ax.figure.savefig(io.BytesIO(), format="png")
    return any("73.6%" in text.get_text() for text in ax.get_legend().get_texts())


def compared(starts: int) -> bool:
    both = qj.compare(qj.games.coordination(2, 0), {"0": qj.QRD(0), "1": qj.QRD(1)}, starts)
    return both.difference("1", "0").apoa.low > 0  # Theorem 4.6


def resampled(count: int) -> bool:
    found = qj.resample_payoffs(
        np.diag([1, 2]), 0.1, qj.QRD(1), game=qj.Game.symmetric, count=count
    )
    apoa = found.intervals.loc["q = 1", "apoa"]
    return apoa.min() < qj.theory.apoa(qj.games.coordination(2, 0), 1) < apoa.max()


def chaos(steps: int) -> bool:
    links = qj.games.two_links([0.25, 0.35])
    return qj.cycles.lyapunov_exponent(links, qj.learners.MWU(40), [[0.3, 0.7]], steps) > 0.3


def rank_one(count: int) -> bool:
    tables = np.random.default_rng(0).random((count, 8, 6))
    games = [qj.Game.bimatrix(t[:6], np.outer(t[6], t[7]) - t[:6]) for t in tables]
    return all(qj.solve_rank_one(game, eps=1e-3).met for game in games)


def three_player_equilibria(count: int) -> bool:
    games = [qj.Game(table) for table in np.random.default_rng(0).random((count, 3, 3, 3, 3))]
    found = [(game, own) for game in games for own in qj.equilibria.nash_equilibria(game)]
    return max(qj.nash_gap(game, own.profile) for game, own in found) < 1e-8


def arrivals(starts: int) -> bool:
    return np.isfinite(qj.basins(dense(), qj.QRD(1), starts).arrival_times()).mean() > 0.999


def against_a_table(steps: int) -> bool:
    table, step = np.random.default_rng(0).random((steps, 10)), steps**-0.5
    regret = qj.learn_against(table, qj.learners.MWU(step)).regret[0]
    return regret < np.log(10) / step + step * steps / 8  # the bound for Hedge


def nash_or_cce(count: int) -> bool:
    """Right if what it claims is so. In about one game in eight it runs out of steps."""
    games = [qj.Game(table) for table in np.random.default_rng(0).random((count, 2, 6, 6))]
    met = [(game, own) for game in games if (own := qj.nash_or_strong_cce(game)).met]
    return len(met) > 0 and all(
        qj.nash_gap(game, own.profile) <= 1e-3
        if own.kind == "nash"
        else qj.cce_gap(game, own.joint) <= -1e-3
        for game, own in met
    )


def from_frame(rows: int) -> bool:
    import pandas

    table = np.random.default_rng(0).random((rows // 100, 100))
    row, column = np.indices(table.shape).reshape(2, -1)
    frame = pandas.DataFrame({"row": row, "column": column, "pay": table.ravel()})
    return np.allclose(qj.game_from_frame(frame, ["row", "column"], "pay").payoffs, table)


def sliced(cells: int) -> bool:
    ax = qj.plots.basin_slice(dense(), qj.QRD(1), cells=round(cells**0.5))
    ax.figure.savefig(io.BytesIO(), format="png")
    return len(ax.get_legend().get_texts()) > 1


def diagram(count: int) -> bool:
    links = qj.games.two_links([0.25, 0.35])
    build = lambda step: (links, qj.learners.MWU(step))
    found = qj.cycles.bifurcation(build, np.linspace(5, 40, count), [[0.3, 0.7]])
    qj.plots.bifurcation(found).figure.savefig(io.BytesIO(), format="png")
    return found.exponents[0] < 0 < found.exponents[-1]


def q_rule(q: float) -> Callable[[], qj.QRD]:
    return lambda: qj.QRD(q)


JOBS = {
    **{f"basins, 6×7, q = {q}": basins(dense, q_rule(q), 100_000) for q in (0, 0.5, 1, 2)},
    "basins, 4 players": basins(lambda: qj.Game.common_interest(FOUR_PLAYERS), q_rule(1), 30_000),
    "basins, diagonal 50": basins(lambda: qj.games.diagonal(np.arange(50) + 1), q_rule(1), 30_000),
    "basins, one population": basins(lambda: qj.Game.one_population(-np.eye(4)), q_rule(1), 10_000),
    "basins, network of 30": basins(
        lambda: qj.games.network_coordination(RING, np.diag([1, 1.3])), q_rule(1), 10_000
    ),
    "basins, Braess for 10": basins(lambda: qj.games.braess(10), q_rule(1), 1000),
    "basins, cycles": Job(cycling, 1000, "starts"),
    "basins, logit": basins(dense, lambda: qj.dynamics.Logit(0.05), 10_000),
    "basins, Smith": basins(dense, lambda: qj.dynamics.Smith(), 10_000),
    "basins, BNN": basins(dense, lambda: qj.dynamics.BNN(), 10_000),
    "basins, mutator": basins(dense, lambda: qj.dynamics.ReplicatorMutator(0.001), 10_000),
    "basins, Boltzmann Q": basins(dense, lambda: qj.dynamics.BoltzmannQ(0.05), 10_000),
    "basins, own field": basins(
        dense, functools.cache(lambda: qj.dynamics.Custom(lambda x, u: x * (u - x @ u))), 10_000
    ),
    "basins, MWU": basins(dense, lambda: qj.learners.MWU(0.1), 10_000),
    "basins, Dirichlet starts": basins(
        dense, q_rule(1), 100_000, distribution=lambda: qj.starts.Dirichlet(0.5)
    ),
    "basins, Sobol starts": basins(dense, q_rule(1), 2**16, distribution=lambda: qj.starts.Sobol()),
    "compare, 2×2": Job(compared, 100_000, "starts"),
    "arrival_times": Job(arrivals, 10_000, "starts"),
    "trajectory": Job(trajectories, 100, "orbits"),
    "nash_equilibria, 7×7": Job(equilibria, 10, "games"),
    "nash_equilibria, 3×3×3": Job(three_player_equilibria, 3, "games"),
    "grad of apoa": Job(lambda n: derivative(qj.apoa, n, 0.02), 100_000, "starts"),
    "grad of smooth_apoa": Job(lambda n: derivative(qj.smooth_apoa, n, 0.03), 4096, "starts"),
    "sensitivity, 6×7": Job(sensitivity, 10_000, "starts"),
    "search": Job(search, 20, "steps"),
    "sweep, 3×3": Job(sweep, 300, "games"),
    "resample_payoffs, 2×2": Job(resampled, 200, "games"),
    "learn, MWU": Job(lambda n: learn(lambda: qj.learners.MWU(0.01), n), 100_000, "rounds"),
    "learn, fictitious play": Job(
        lambda n: learn(qj.learners.FictitiousPlay, n), 100_000, "rounds"
    ),
    "learn, optimistic gradient": Job(
        lambda n: learn(lambda: qj.learners.OptimisticGradient(0.05), n), 100_000, "rounds"
    ),
    "learn, regret matching": Job(
        lambda n: learn(qj.learners.RegretMatching, n), 100_000, "rounds"
    ),
    "learn_against, 10 actions": Job(against_a_table, 100_000, "rounds"),
    "lyapunov_exponent": Job(chaos, 100_000, "rounds"),
    "solve_rank_one, 6×6": Job(rank_one, 1, "games"),
    "nash_or_strong_cce, 6×6": Job(nash_or_cce, 10, "games"),
    "game_from_frame": Job(from_frame, 100_000, "rows"),
    "load_game": Job(load, 200_000, "payoffs"),
    "basin_map, saved": Job(plot, 72**2, "cells"),
    "basin_slice, saved": Job(sliced, 72**2, "cells"),
    "bifurcation, saved": Job(diagram, 200, "values"),
}

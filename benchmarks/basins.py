"""qrdjax beside other ways to measure basins, at equal accuracy: `python -m benchmarks.basins`."""

import argparse
import functools
import importlib.util
import sys
import time
import traceback
from typing import NamedTuple
from unittest import mock

import jax
import numpy as np

import qrdjax as qj
from qrdjax._limits import hardware

from . import machine, rules
from .cases import CASES, UNRESOLVED, Case, Contender, Labels, Matrix, Starts, tally, uniform_starts
from .rules import Choice, Sample, Timing


class Entry(NamedTuple):
    """Where a contender lives. It is imported only if it is chosen."""

    title: str
    module: str
    class_name: str
    package: str
    backends: tuple[str, ...] = ("cpu",)
    replicator_only: bool = False  # and for two players

    def takes(self, case: Case) -> bool:
        return not self.replicator_only or (case.q == 1 and case.players == 2)


CONTENDERS = {
    "diffrax": Entry(
        "Plain Diffrax", "plain_diffrax", "PlainDiffrax", "optax", ("cpu", "gpu", "tpu")
    ),
    "numba": Entry("Numba loop", "compiled_loop", "CompiledLoop", "numba"),
    # Before the CUDA loop: CuBIE gets its memory pool only if it is the first to use the device.
    "cubie": Entry("CuBIE", "cubie_batch", "CubieBatch", "cubie", ("gpu",)),
    "cuda": Entry("CUDA loop", "cuda_loop", "CudaLoop", "numba_cuda", ("gpu",)),
    "scipy": Entry("Stacked SciPy", "libraries", "StackedSciPy", "scipy", replicator_only=True),
    "egttools": Entry("EGTtools", "libraries", "EGTtools", "egttools", replicator_only=True),
    "nashpy": Entry("Nashpy", "libraries", "Nashpy", "nashpy", replicator_only=True),
}


# Without its floor, pip falls back on a numba-cuda that is too old where the new one has no build.
GPU_CONTENDERS = " 'cubie[cuda13]==0.14.*' 'numba-cuda>=0.30'"


class Effort(NamedTuple):
    games: int
    starts: int  # timed, for each game
    labelled: int  # compared with the reference, for each game
    checked: int  # on which the reference is compared with SciPy's, for each game
    trial_seconds: float  # for each tolerance of each contender
    timing_seconds: float


FULL = Effort(3, 1_000_000, 8192, 40, trial_seconds=0.6, timing_seconds=1.5)
ACCELERATED = FULL._replace(starts=20_000_000, trial_seconds=1.0, timing_seconds=2.0)
QUICK = Effort(1, 100_000, 4096, 10, trial_seconds=0.1, timing_seconds=0.3)


class Row(NamedTuple):
    title: str
    choice: Choice
    first_call: float
    timing: Timing


@functools.cache
def compilations() -> list[float]:
    """The durations of JAX's compilations, from the first call of this function on."""

    def note(event: str, seconds: float, **_) -> None:
        if event.endswith("backend_compile_duration"):
            seen.append(seconds)

    seen: list[float] = []
    jax.monitoring.register_event_duration_secs_listener(note)
    return seen


def game_for(case: Case, matrix: Matrix) -> "qj.Game":
    return qj.games.diagonal(np.diag(matrix)) if case.diagonal else qj.Game.common_interest(matrix)


def measure_qrdjax(case: Case, sample: Sample, effort: Effort) -> Row:
    is_long = effort.starts >= hardware.LONG_RUN

    def basins(matrix: Matrix, starts: int | tuple[Starts, ...]) -> qj.Basins:
        return qj.basins(game_for(case, matrix), qj.QRD(case.q), starts=starts, seed=0)

    def codes(result: qj.Basins) -> list:
        return [
            np.ravel_multi_index(np.argmax(a.profile, 1), case.shape)
            if a.kind == "strict"
            else UNRESOLVED
            for a in result.attractors
        ]

    def labels(matrix: Matrix) -> Labels:
        # So few starts must be given the kernels that the timed runs get.
        with mock.patch.object(hardware, "LONG_RUN", 0 if is_long else hardware.LONG_RUN):
            result = basins(matrix, tuple(sample.starts.swapaxes(0, 1)))
        return np.array([*codes(result), UNRESOLVED])[result.labels]

    def shares(matrix: Matrix) -> Matrix:
        result = basins(matrix, effort.starts)
        return tally(np.array(codes(result)), matrix, [a.share for a in result.attractors])

    def job(count: int, games: list[Matrix] = sample.games) -> None:
        for matrix in games:
            if (used := basins(matrix, count).count) != count:
                raise RuntimeError(f"{case.name}: qrdjax stopped after {used} of {count} starts")

    qj.basins, qj.games.diagonal  # noqa: B018 (lazy imports, which are timed for no entrant)
    jax.clear_caches()
    few = hardware.LONG_RUN if is_long else effort.starts // 10
    first_call = rules.first_call_cost(lambda: job(few, sample.games[:1]))
    job(few)
    # A rare start can need a program that no earlier one did. Such a run is not a warm one.
    before = len(compilations())
    timing = rules.steady(job, effort.starts, effort.games, effort.timing_seconds)
    if len(compilations()) > before:
        timing = rules.steady(job, effort.starts, effort.games, effort.timing_seconds)
    wrong = np.array([labels(matrix) for matrix in sample.games]) != sample.truth
    rules.check_shares(list(map(shares, sample.games)), effort.starts, sample, wrong)
    return Row("qrdjax", Choice(None, wrong, True), first_call, timing)


def measure(entry: Entry, case: Case, sample: Sample, standard: rules.Wrong, effort: Effort) -> Row:
    module = importlib.import_module(f".contenders.{entry.module}", __package__)
    contender: Contender = getattr(module, entry.class_name)(case)
    game, batch = sample.games[0], contender.batch
    middling = contender.tolerances[len(contender.tolerances) // 2]
    first_call = rules.first_call_cost(lambda: contender.shares(game, 0, batch, middling))
    choice = rules.choose(contender, sample, standard, effort.trial_seconds)

    def job(count: int) -> list[Matrix]:
        return [contender.shares(game, 0, count, choice.tolerance) for game in sample.games]

    starts = rules.affordable(job, batch, effort.starts, effort.timing_seconds)
    timing = rules.steady(job, starts, effort.games, effort.timing_seconds)
    rules.check_shares(job(starts), starts, sample, choice.wrong)
    return Row(entry.title, choice, first_call, timing)


def draw_sample(case: Case, effort: Effort) -> tuple[Sample, int]:
    """Games, starts and their true labels, and how often SciPy's reference differs on a few."""
    from .reference import scipy_labels, true_labels

    games = [case.game(seed) for seed in range(effort.games)]
    starts = uniform_starts(0, effort.labelled, case)
    truth = np.array([true_labels(game, case.q, starts) for game in games])
    if (truth == UNRESOLVED).any():
        raise RuntimeError(f"{case.name}: the reference left some starts unresolved")
    second = [scipy_labels(game, case.q, starts[: effort.checked]) for game in games]
    return Sample(games, starts, truth), int((second != truth[:, : effort.checked]).sum())


HEADER = """\
| Case | Entrant | Tolerance | Wrong labels | Starts timed | First call adds (s) | Starts a second \
| qrdjax's lead |
|---|---|--:|--:|--:|--:|--:|--:|"""


def table_line(case: Case, row: Row, ours: Row) -> str:
    tolerance, wrong, as_accurate = row.choice
    cells = [
        case.name,
        row.title,
        "default" if tolerance is None else f"{tolerance:g}",
        f"{wrong.sum():,} of {wrong.size:,}" + ("" if as_accurate else f" ({wrong.mean():.2%}) †"),
        f"{row.timing.starts:,}",
        f"{row.first_call:.1f}",
        f"{_rounded(row.timing.per_second):,.0f}",
        "" if row is ours else f"{_rounded(ours.timing.per_second / row.timing.per_second):,g}×",
    ]
    return f"| {' | '.join(cells)} |"


def notes(effort: Effort, disagreements: int, checked: int) -> str:
    return f"""
- Each case has {effort.games} seeded common-interest game(s): diagonal, with sorted uniform \
payoffs below m and a last one of m, or dense, with uniform payoffs. Every entrant goes from a \
game and a seed to shares.
- "Starts timed" is for each game: {effort.starts:,}, or what a slower entrant does in about \
{effort.timing_seconds:g} s. "First call adds" is a cold call less the same call warm: \
compilation, or for the libraries, starting one process for each core and importing in it.
- Wrong labels, unresolved ones included, are counted against a float64 integration to a strict \
equilibrium. It differs from the tests' SciPy reference on {disagreements} of {checked:,} starts.
- qrdjax runs with its defaults. A contender gets the loosest tolerance with at most \
k + {rules.SIGMAS}√k wrong labels (one is always forgiven), \
where k is qrdjax's count on the same starts, or 1 in \
{1 / rules.FLOOR:,.0f} if that is more; a tighter one if it is clearly faster. \
A trial ends after {effort.trial_seconds:g} s or \
{rules.ENOUGH_ERRORS} wrong labels, so slow contenders are judged on fewer starts.
- † No tolerance is that accurate. This is the fastest that matches the contender's own best."""


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def main() -> None:
    names, backend = [case.name for case in CASES], jax.default_backend()
    parser = argparse.ArgumentParser(prog="python -m benchmarks.basins", description=__doc__)
    add = parser.add_argument
    add("--cases", nargs="+", choices=names, default=names, metavar="CASE", help=" ".join(names))
    fitting = [name for name, entry in CONTENDERS.items() if backend in entry.backends]
    usual = [name for name in fitting if name != "egttools" or sys.version_info < (3, 13)]
    add("--contenders", nargs="*", choices=fitting, default=usual)
    add("--starts", type=int, help="how many starts are timed for each game")
    add("--quick", action="store_true", help="one game and few starts: rough figures")
    options = parser.parse_args()
    effort = QUICK if options.quick else FULL if backend == "cpu" else ACCELERATED
    if options.starts is not None:
        if options.starts < 1000:
            parser.error(f"--starts must be at least 1000, but got {options.starts}")
        effort = effort._replace(starts=options.starts)
    entries = [CONTENDERS[name] for name in options.contenders]
    packages = ["numba", *(entry.package for entry in entries)]
    if missing := {name for name in packages if importlib.util.find_spec(name) is None}:
        gpu = GPU_CONTENDERS if missing & {"cubie", "numba_cuda"} else ""
        parser.error(f"{', '.join(sorted(missing))} not found: pip install '.[benchmark]'{gpu}")

    # A program read from disk would flatter the first call.
    jax.config.update("jax_enable_compilation_cache", False)
    say = functools.partial(print, flush=True)
    say(f"{machine.describe(packages)}\n\n{HEADER}")
    cases = [case for case in CASES if case.name in options.cases]
    disagreements, failed, began = 0, [], time.perf_counter()
    for case in cases:
        sample, differing = draw_sample(case, effort)
        disagreements += differing
        ours = measure_qrdjax(case, sample, effort)
        say(table_line(case, ours, ours))
        for entry in (entry for entry in entries if entry.takes(case)):
            try:
                row = measure(entry, case, sample, ours.choice.wrong, effort)
            except Exception:  # the others are still worth timing
                traceback.print_exc()
                failed.append(f"{entry.title} on {case.name}")
            else:
                say(table_line(case, row, ours))
    say(notes(effort, disagreements, len(cases) * effort.games * effort.checked))
    print(f"Took {time.perf_counter() - began:.0f} s.", file=sys.stderr)
    if failed:
        sys.exit(f"These failed, or gave a wrong answer: {', '.join(failed)}")


if __name__ == "__main__":
    main()

"""Start-up, compilation, and the cost of a step for each q: `python -m benchmarks.overheads`."""

import functools
import os
import subprocess
import sys
import tempfile

import equinox as eqx
import jax
import numpy as np

import qrdjax as qj
from qrdjax._arrays import on_device
from qrdjax._limits.hardware import compiler_options, pool_shape
from qrdjax._limits.setup import prepare
from qrdjax._starts.choice import source_for

from . import machine
from .basins import compilations, game_for
from .cases import FAMILIES, Case
from .rules import timed

STEPS = 200
BASELINE = "import jax, diffrax"


def commands() -> None:
    program = [sys.executable, "-m", "qrdjax"]
    lines = {
        f'python -c "{BASELINE}"': [sys.executable, "-c", BASELINE],
        'python -c "import qrdjax"': [sys.executable, "-c", "import qrdjax"],
        "qrdjax --help": [*program, "--help"],
        "qrdjax info stag-hunt": [*program, "info", "stag-hunt"],
        "qrdjax basins stag-hunt": [*program, "basins", "stag-hunt"],
        "qrdjax basins stag-hunt --starts 1e8": [*program, "basins", "stag-hunt", "--starts=1e8"],
        "qrdjax learn stag-hunt --steps 1e7": [*program, "learn", "stag-hunt", "--steps=1e7"],
    }
    print(f"| Command | First (s) | Later (s) | Over `{BASELINE}` |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
        run = functools.partial(subprocess.run, env=environment, check=True, capture_output=True)
        times = [[timed(functools.partial(run, line)) for line in lines.values()] for _ in range(6)]
    later = np.median(times[1:], 0)
    for name, first, own in zip(lines, times[0], later, strict=True):
        print(f"| `{name}` | {first:.2f} | {own:.2f} | {own / later[0]:.2f}× |")


def recompilations() -> None:
    tables = np.random.default_rng(0).random((2, 2, 4, 4)) + np.eye(4)
    print("\n| After a first call | Compilations |\n|---|--:|")
    for q, new in ((0.3, 0.7), (2, 3.5)):
        qj.basins(qj.Game(tables[0]), qj.QRD(q), 5000)
        before = len(compilations())
        qj.basins(qj.Game(tables[1]), qj.QRD(new), 20_000, seed=1)
        count = len(compilations()) - before
        print(f"| A new game, seed and number of starts, and q from {q} to {new} | {count} |")
        if count:
            sys.exit("Nothing should have been compiled.")


def step_time(case: Case) -> float:
    """Nanoseconds for one lane's step on the fast path, certificate included, on one thread."""
    game = game_for(case, case.game(0))
    process = on_device(prepare(game.incentives, qj.QRD(case.q), starts=1).fast())
    lanes = pool_shape(game.incentives.work, holds_profiles=False).lanes
    arrays, static = eqx.partition(process, eqx.is_array)

    @functools.partial(jax.jit, compiler_options=compiler_options())
    def run(arrays, start):
        process = eqx.combine(arrays, static)
        return jax.lax.fori_loop(0, STEPS, lambda _, at: process.step(at), process.init(start))

    start = on_device(source_for(game, lanes, 0).pick(np.arange(lanes)))
    seconds = min(timed(lambda: jax.block_until_ready(run(arrays, start))) for _ in range(8))
    return 1e9 * seconds / (STEPS * lanes)


def steps() -> None:
    print("\n| Game | A step at q = 1 (ns) | q = 0.5 | q = 2 |\n|---|--:|--:|--:|")
    for family in FAMILIES:
        plain, below, above = (step_time(Case(*family, q)) for q in (1, 0.5, 2))
        name = Case(*family, 1).name.removesuffix("-q1")
        print(f"| {name} | {plain:.0f} | {below / plain:.1f}× | {above / plain:.1f}× |", flush=True)


def main() -> None:
    commands()
    print(f"\n{machine.describe()}")
    recompilations()
    steps()


if __name__ == "__main__":
    main()

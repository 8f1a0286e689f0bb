"""Time and memory of `basins` in games of many players: `python -m benchmarks.many_players`.

Times are those of `machine.clock`.
"""

import argparse

import numpy as np

import qrdjax as qj
from qrdjax._limits.engine import Engine
from qrdjax._starts.choice import source_for

from . import machine
from .memory import peak_megabytes


def network(players: int, edges: int, *, ties: bool = False) -> qj.Game:
    """A ring with random chords. Without ties, weights are random and one action pays more."""
    random = np.random.default_rng(0)
    pairs = {tuple(sorted((k, (k + 1) % players))) for k in range(players)}
    while len(pairs) < edges:
        pairs.add(tuple(sorted(random.choice(players, 2, replace=False).tolist())))
    if ties:
        return qj.games.network_coordination(sorted(pairs))
    weights = random.uniform(0.5, 1.5, edges)
    return qj.games.network_coordination(sorted(pairs), np.diag([1, 1.2]), weights=weights)


def roads(players: int, resources: int, *, shared: bool = False) -> qj.Game:
    """Five routes, each on a random quarter of the resources, for each player or for all."""
    random = np.random.default_rng(0)
    menu = lambda: [random.choice(resources, resources // 4, replace=False) for _ in range(5)]
    strategies = menu() if shared else [menu() for _ in range(players)]
    slopes, intercepts = random.uniform(0.5, 1.5, resources), random.uniform(0, 5, resources)
    return qj.games.congestion(strategies, slopes, intercepts, players=players)


MAIN = {
    "100 players, 200 edges": lambda: network(100, 200),
    "100 players, 200 edges, ties": lambda: network(100, 200, ties=True),
    "50 players, 20 resources, own routes": lambda: roads(50, 20),
    "50 players, 20 resources, shared routes": lambda: roads(50, 20, shared=True),
    "Pigou, 50 players": lambda: qj.games.pigou(50),
    "Braess, 50 players": lambda: qj.games.braess(50),
}
GROWTH = {
    **{f"{n} players, {2 * n} edges": lambda n=n: network(n, 2 * n) for n in (100, 400, 1600)},
    **{f"400 players, {e} edges": lambda e=e: network(400, e) for e in (1600, 6400)},
    **{f"50 players, {r} resources": lambda r=r: roads(50, r) for r in (20, 200, 2000)},
}


def whole_run(name: str, q: float, starts: int) -> str:
    began = machine.clock()
    result = qj.basins(MAIN[name](), qj.QRD(q), starts=starts, seed=0)
    repr(result)
    seconds = machine.clock() - began
    gap = max(qj.nash_gap(result.game, attractor.profile) for attractor in result.attractors[:20])
    if not (gap < 1e-3 and result.unresolved < 0.01):
        raise RuntimeError(f"{name}: a Nash gap of {gap:g}, and {result.unresolved:.2%} unresolved")
    return (
        f"| {name} | {q:g} | {result.count:,} | {seconds:.1f} "
        f"| {peak_megabytes():,.0f} | {len(result.attractors):,} | {result.unresolved:.2%} |"
    )


def growth(name: str, q: float, starts: int) -> str:
    """The cost of one step of one start, from a second run of at most 64 steps each."""
    game = GROWTH[name]()
    engine = Engine(game, qj.QRD(q), starts=starts, tolerance=1e-6, solver=None, max_steps=64)
    source, indices = source_for(game, starts, 0), np.arange(starts)
    engine.follow(source, indices[:1])
    began = machine.clock()
    steps = engine.follow(source, indices).steps.sum()
    per_step = (machine.clock() - began) / steps
    return f"| {name} | {q:g} | {1e6 * per_step:.1f} | {peak_megabytes():,.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.many_players", description=__doc__)
    parser.add_argument("--starts", type=int, default=10_000)
    parser.add_argument("--q", type=float, action="append")
    parser.add_argument("--only", default="", help="the games whose names contain this text")
    parser.add_argument("--growth", action="store_true", help="the cost of a step, by game size")
    options = parser.parse_args()

    print(f"{machine.describe()}\n")
    if options.growth:
        job, games, starts = growth, GROWTH, min(options.starts, 256)
        print("| Game | q | µs a step | Peak MB |\n|---|--:|--:|--:|")
    else:
        job, games, starts = whole_run, MAIN, options.starts
        print("| Game | q | Starts | Seconds | Peak MB | Attractors | Unresolved |")
        print("|---|--:|--:|--:|--:|--:|--:|")
    with machine.fresh_processes() as pool:
        for name in (name for name in games if options.only in name):
            for q in options.q or (0, 1):
                print(pool.submit(job, name, q, starts).result(), flush=True)


if __name__ == "__main__":
    main()

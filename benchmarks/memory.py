"""Peak memory and time for a very large run of a 2×2 game: `python -m benchmarks.memory`."""

import argparse
import math
import resource
import sys
import time

import qrdjax as qj

from . import machine

# The share of the payoff-dominant equilibrium of Γ(2, 0), by q.
EXACT = {0: 7 / 9, 1: (9 + 2 * math.sqrt(3) * math.pi) / 27}


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.memory", description=__doc__)
    parser.add_argument("--starts", type=int, default=100_000_000)
    parser.add_argument("--q", type=int, choices=EXACT, default=1)
    options = parser.parse_args()

    print(f"{machine.describe()}\n", flush=True)
    basins, game = qj.basins, qj.games.coordination(2, 0)
    idle, began = peak_megabytes(), time.perf_counter()
    result = basins(game, qj.QRD(options.q), starts=options.starts, seed=0)
    seconds = time.perf_counter() - began
    share, stderr, low, high = result.share_estimate(([0, 1], [0, 1]))
    exact = EXACT[options.q]
    rows = {
        "Starts": f"{result.count:,}",
        "Time, compilation included": f"{seconds:.1f} s",
        "Peak resident memory": f"{peak_megabytes():,.0f} MB",
        "Of which before the run": f"{idle:,.0f} MB",
        "Share of the payoff-dominant equilibrium": f"{share:.6f} (95%: {low:.6f} to {high:.6f})",
        "Exact share": f"{exact:.6f}",
        "Difference, in standard errors": f"{(share - exact) / stderr:+.2f}",
    }
    print(f"| Γ(2, 0) at q = {options.q} | |\n|---|--:|")
    print("\n".join(f"| {name} | {value} |" for name, value in rows.items()))
    if not abs(share - exact) < 4 * stderr:
        sys.exit("The share is too far from the exact one.")


if __name__ == "__main__":
    main()

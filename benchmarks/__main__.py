"""Every benchmark, one after another, on the device that JAX finds: `python -m benchmarks`."""

import argparse
import subprocess
import sys
from pathlib import Path

PARTS = "basins overheads interfaces paper sweeps gradients learning many_players memory".split()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks.md"))
    options = parser.parse_args()
    options.out.parent.mkdir(parents=True, exist_ok=True)
    failed = []
    with options.out.open("w", encoding="utf-8") as out:
        for part in options.parts:
            command = [sys.executable, "-X", "utf8", "-m", f"benchmarks.{part}"]
            done = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8")
            for stream in (out, sys.stdout):
                print(f"## {part}\n\n{done.stdout}", file=stream, flush=True)
            failed += [part] if done.returncode else []
    if failed:
        sys.exit(f"These failed, or gave a wrong answer: {', '.join(failed)}")


if __name__ == "__main__":
    main()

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

        def write(text: str) -> None:
            for stream in (out, sys.stdout):
                print(text, end="", file=stream, flush=True)

        for part in options.parts:
            write(f"\n## {part}\n\n")
            command = [sys.executable, "-u", "-X", "utf8", "-m", f"benchmarks.{part}"]
            with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as done:
                for line in done.stdout:  # as it comes, so that an interruption loses no row
                    write(line)
            failed += [part] if done.returncode else []
    if failed:
        sys.exit(f"These failed, or gave a wrong answer: {', '.join(failed)}")


if __name__ == "__main__":
    main()

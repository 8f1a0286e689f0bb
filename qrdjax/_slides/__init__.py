"""Pictures of what learning does in two-player games: cycles, optimism, chaos and slowness."""

import os
from pathlib import Path


def write(out: str | os.PathLike[str]) -> list[Path]:
    """Draws each picture in a directory, as `slides-NAME.png`, and returns the files."""
    from ..plots._files import save
    from .pictures import PICTURES

    Path(out).mkdir(parents=True, exist_ok=True)
    paths = [Path(out, f"slides-{name}.png") for name in PICTURES]
    for path, draw in zip(paths, PICTURES.values(), strict=True):
        save(draw(), path)
    return paths

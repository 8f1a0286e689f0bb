"""Whole figures for the command line, made without pyplot and so without a window."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from .._attractors.result import Basins
from ._maps import basin_map
from ._planes import fits_a_page
from ._shares import height_for, shares

DOTS_PER_INCH = 200


def sheet(width: float, height: float) -> Figure:
    return Figure((width, height), layout=ConstrainedLayoutEngine(h_pad=0.1, w_pad=0.1))


def picture_of(results: Sequence[Basins]) -> Figure:
    """A map for each result if the game has one, and else all their shares."""
    if not fits_a_page(results[0].game):
        figure = sheet(8, 4)
        ax = shares(results, ax=figure.add_subplot())
        names = [tick.get_text() for tick in ax.get_yticklabels()]
        figure.set_size_inches(8, height_for(names, len(results)))
        return figure
    columns = min(len(results), 2)
    rows = math.ceil(len(results) / columns)
    figure = sheet(7.2 * columns, 4.4 * rows)
    for index, result in enumerate(results):
        basin_map(result, ax=figure.add_subplot(rows, columns, index + 1))
    return figure


def save(figure: Figure, path: Path) -> None:
    """The file is touched only once the figure is drawn."""
    drawn, kind = io.BytesIO(), path.suffix[1:].lower()
    figure.savefig(drawn, format=kind, dpi=DOTS_PER_INCH, bbox_inches="tight")
    path.write_bytes(drawn.getvalue())

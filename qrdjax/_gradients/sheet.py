"""Shows a sensitivity report as text, HTML, a data frame or a heat map."""

import dataclasses
import itertools
import math
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from .._measures import Estimate
from .._text import counted, printable, shortened
from ..equilibria._phrases import to_place
from ..games._game import Game
from .parameters import path_name

if TYPE_CHECKING:
    import matplotlib.figure
    import pandas

MAX_ROWS = 24
MAX_PANELS = 24
_MOST_TICKS = 30
_MOST_ANNOTATED = 100


class _Block(NamedTuple):
    """One array of parameters, with a name for each place on each axis."""

    name: str
    axes: list[tuple[str, ...]]
    values: np.ndarray
    gradient: np.ndarray
    stderr: np.ndarray

    def labels(self) -> list[str]:
        places = itertools.product(*self.axes)
        return [f"{self.name}[{', '.join(place)}]" if place else self.name for place in places]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Sensitivity:
    """The partial derivatives of one average over limits.

    Attributes:
        estimate: The average itself, with its error bar.
        parameters, gradient, stderr: Trees of one shape, of NumPy arrays.
        crossings: The boundary crossings on which the gradient rests.
        undefined_because: Why some derivatives, or all, are NaN. It is None if none is.
    """

    objective: str
    estimate: Estimate
    parameters: Any
    gradient: Any
    stderr: Any
    starts: int
    crossings: int
    undefined_because: str | None
    notes: tuple[str, ...] = ()
    game: Game | None = None  # whose names label the payoffs and transfers

    def to_frame(self) -> "pandas.DataFrame":
        """One row per parameter."""
        import pandas  # slow to import, and most runs do without it

        labels, *numbers = self._columns()
        columns = dict(zip(("value", "derivative", "stderr"), numbers, strict=True))
        return pandas.DataFrame(columns, index=pandas.Index(labels, name="parameter"))

    def plot(self) -> "matplotlib.figure.Figure":
        """A heat map for each array of parameters. A dot marks what is within 2 errors of 0."""
        from matplotlib import pyplot

        panels = [panel for block in self._blocks() for panel in _panels(block)]
        if len(panels) > MAX_PANELS:
            raise ValueError(
                f"the report has {len(panels)} tables, and a heat map shows at most {MAX_PANELS}: "
                "use to_frame()"
            )
        columns = min(len(panels), 2 if len(panels) <= 6 else 4)
        rows = -(-len(panels) // columns)
        heights = [
            max(1.3 if min(panel.gradient.shape) == 1 else 3.6 for panel in panels[at:][:columns])
            for at in range(0, len(panels), columns)
        ]
        figure = pyplot.figure(figsize=(4.6 * columns, sum(heights) + 0.7), layout="constrained")
        grid = figure.add_gridspec(rows, columns, height_ratios=heights)
        # The tables of one parameter share a scale. Others have other units.
        limits: dict[str, float] = {}
        family = lambda panel: panel.name.split("[")[0]
        for panel in panels:
            largest = float(np.nan_to_num(abs(panel.gradient)).max())
            limits[family(panel)] = max(limits.get(family(panel), 0), largest)
        for index, panel in enumerate(panels):
            _draw(figure.add_subplot(grid[index]), panel, limits[family(panel)] or 1.0)
        title = f"Derivatives of {self.objective}"
        if self.undefined_because is not None:
            title += f"\nGrey is undefined: {self.undefined_because}"
        figure.suptitle(title, wrap=True, fontsize="medium")
        return figure

    def __repr__(self) -> str:
        rows, notes = self._sheet()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n\n".join(filter(None, [self._heading(), "\n".join(lines), "\n".join(notes)]))

    def _repr_html_(self) -> str:
        rows, notes = self._sheet()
        cell = lambda tag, text: f'<{tag} style="text-align:left">{escape(text)}</{tag}>'
        body = "".join(
            f"<tr>{''.join(cell('td' if index else 'th', text) for text in row)}</tr>"
            for index, row in enumerate(rows)
        )
        # Without these classes, notebooks typeset whatever lies between two dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{escape(self._heading())}'
            f"</strong></p><table>{body}</table>"
            f"{''.join(f'<p>{escape(note)}</p>' for note in notes)}</div>"
        )

    def _heading(self) -> str:
        return (
            f"Derivatives of {self.objective} = {with_error(*self.estimate[:2])}; "
            f"{counted(self.starts, 'start')}, {counted(self.crossings, 'boundary crossing')}"
        )

    def _sheet(self) -> tuple[list[list[str]], list[str]]:
        """The rows of the table, largest derivative first, and the notes."""
        labels, values, gradient, stderr = self._columns()
        notes = list(self.notes)
        if self.undefined_because is not None:
            notes.insert(0, f"Undefined: {self.undefined_because}.")
        if np.isnan(gradient).all():
            return [], notes
        order = np.argsort(-np.nan_to_num(abs(gradient), nan=np.inf), kind="stable")
        if len(order) > MAX_ROWS:
            notes.append(f"{len(order) - MAX_ROWS:,} more are in to_frame().")
        rows = [
            [shortened(labels[i], 60), f"{values[i]:.6g}", with_error(gradient[i], stderr[i])]
            for i in order[:MAX_ROWS]
        ]
        return [["parameter", "value", "derivative"], *rows], notes

    def _columns(self) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray]:
        blocks = self._blocks()
        column = lambda name: np.concatenate([getattr(block, name).ravel() for block in blocks])
        labels = [label for block in blocks for label in block.labels()]
        return labels, column("values"), column("gradient"), column("stderr")

    def _blocks(self) -> list[_Block]:
        paths = jax.tree.leaves_with_path(self.parameters)
        others = zip(jax.tree.leaves(self.gradient), jax.tree.leaves(self.stderr), strict=True)
        blocks = [
            _Block(*self._names(path, np.shape(values)), *map(np.asarray, (values, *rest)))
            for (path, values), rest in zip(paths, others, strict=True)
            if np.size(values)
        ]
        return sorted(blocks, key=lambda block: -min(block.values.ndim, 2))

    def _names(self, path: Any, shape: tuple[int, ...]) -> tuple[str, list[tuple[str, ...]]]:
        name, axes = path_name(path), [tuple(map(str, range(size))) for size in shape]
        if (game := self.game) is not None:
            actions = list(game.actions) * (2 if game.is_one_population else 1)
            if name.startswith("transfers"):
                player = path[1].idx
                name, axes = f"transfers[{game.players[player]}]", [game.actions[player]]
            elif name in ("payoffs", "welfare", "diagonal"):
                axes = [game.players, *actions] if len(shape) > len(actions) else actions
        return printable(name), [tuple(map(printable, axis)) for axis in axes[: len(shape)]]


def with_error(value: Any, stderr: Any) -> str:
    """The value to two digits of its standard error."""
    if math.isnan(value):
        return "undefined"
    if not stderr > 1e-6 * abs(value):
        return f"{value + 0.0:.6g}"
    return f"{to_place(value, stderr / 10)} ± {to_place(stderr, stderr / 10)}"


def _panels(block: _Block) -> list[_Block]:
    """Matrices: one for each place on the first axis, if there are more axes than two."""
    name, axes, *arrays = block
    if len(axes) <= 2:
        axes = [("",)] * (2 - len(axes)) + axes
        return [_Block(name, axes, *map(np.atleast_2d, arrays))]
    columns = tuple(", ".join(place) for place in itertools.product(*axes[2:]))
    matrices = lambda index: (array[index].reshape(len(axes[1]), -1) for array in arrays)
    return [
        _Block(f"{name}[{place}]", [axes[1], columns], *matrices(index))
        for index, place in enumerate(axes[0])
    ]


def _draw(axes: Any, panel: _Block, limit: float) -> None:
    axes.set_facecolor("0.8")
    image = axes.imshow(panel.gradient, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    axes.figure.colorbar(image, ax=axes, aspect=5 if len(panel.gradient) == 1 else 20)
    axes.set_title(shortened(panel.name, 40), parse_math=False, fontsize="medium")
    for axis, names in zip((axes.yaxis, axes.xaxis), panel.axes, strict=True):
        places = range(0, len(names), -(-len(names) // _MOST_TICKS)) if any(names) else []
        labels = [shortened(names[place], 16) for place in places]
        turn = 90 if axis is axes.xaxis and sum(map(len, labels)) > 40 else 0
        axis.set_ticks(places, labels, parse_math=False, rotation=turn, fontsize="small")
    unclear = abs(panel.gradient) < 2 * panel.stderr
    if panel.gradient.size > _MOST_ANNOTATED or panel.gradient.shape[1] > 6:
        axes.plot(*np.nonzero(unclear)[::-1], ".", color="0.3", markersize=3)
        return
    for place, value in np.ndenumerate(panel.gradient):
        colour = "white" if abs(value) > 0.6 * limit else "black"
        text = "" if np.isnan(value) else "·" if unclear[place] else f"{value + 0.0:.2g}"
        axes.text(*place[::-1], text, ha="center", va="center", color=colour, fontsize="small")

"""The course of a search."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._gradients.optimise import Search
from .._inputs import instance
from . import _style


def search_history(search: Search, parameter: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The objective at each step of each restart, and the final score on new starts.

    Args:
        parameter: Shows this column of `search.history.to_frame()` in place of the objective.
    """
    instance(search, Search, "search", "qj.search(build, initial)")
    values = search.history.values
    if parameter is not None:
        frame = search.history.to_frame().iloc[:, 1:]
        if parameter not in (names := list(frame.columns)):
            raise ValueError(f"parameter must be one of {names[:12]}, but got {parameter!r}")
        values = frame.iloc[:, names.index(parameter)].to_numpy().reshape(values.shape)
    ax, steps = _style.axes(ax), np.arange(values.shape[1])
    name = "best restart" if len(values) > 1 else "search"
    ax.plot(steps, values[search.best], color=_style.colour(0), zorder=3, label=name)
    if len(others := np.delete(values, search.best, 0)):
        lines = ax.plot(steps, others.T, color=_style.OTHERS, linewidth=0.8)
        lines[0].set_label("other restarts")
    if parameter is None and np.isfinite(search.score).all():
        value, _, low, high = search.score
        error = [[max(value - low, 0)], [max(high - value, 0)]]
        look = {"fmt": "D", "markersize": 4, "capsize": 3, "color": _style.colour(5), "zorder": 4}
        ax.errorbar(len(steps), value, error, label="final score,\n95% interval", **look)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    _style.label(ax, "step", _style.plain(search.objective if parameter is None else parameter))
    _style.tidy(ax)
    _style.legend(ax)
    return ax

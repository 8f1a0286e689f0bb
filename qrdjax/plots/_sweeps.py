"""Curves and surfaces from the table of a sweep."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas
import scipy.stats
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from .._groups import of_whole
from .._inputs import instance
from . import _style
from ._style import plain

_MOST_CELLS = 10**7


def shares_along(table: pandas.DataFrame, parameter: str, *, ax: Axes | None = None) -> Axes:
    """Each attractor's share against a parameter, in a band of 1.96 standard errors.

    Args:
        table: From `qj.sweep(..., shares=True)`. Draws are averaged, and each dynamic gets its
            own dashes. Any other parameter must have one value.
        parameter: A column, such as "w" or "q".
    """
    instance(table, pandas.DataFrame, "table", "qj.sweep(...)")
    if "attractors" not in table:
        raise ValueError("table has no attractors: make it with qj.sweep(..., shares=True)")
    series = _series(table, [parameter], ["no_limit", "unresolved"])
    found: Any = pandas.DataFrame([own for row in table["attractors"] for own in row])
    names, looks = [], {}
    if len(found):
        totals = found.groupby("name")["share"].sum().sort_values(ascending=False, kind="stable")
        names = sorted(totals.index[: _style.MOST_NAMED])
        largest = found.loc[found.groupby("name")["share"].idxmax()].set_index("name").loc[names]
        colours = _style.colours_of(zip(largest["profile"], largest["kind"], strict=True))
        looks = dict(zip(names, colours, strict=True))
    ax, handles = _style.axes(ax), {}
    texts = _style.apart(plain(f"({name})", 100) for name in names)
    for index, (_, rows) in enumerate(series):
        records = [{own["name"]: own for own in row} for row in rows["attractors"]]
        column = lambda name, key, records=records: [r.get(name, {}).get(key, 0) for r in records]
        curves = [
            (_style.wrapped(text), looks[name], column(name, "share"), column(name, "stderr"))
            for name, text in zip(names, texts, strict=True)
        ]
        others = [sum(own["share"] for n, own in r.items() if n not in looks) for r in records]
        for name, colour, values in (
            ("other attractors", _style.OTHERS, others),
            ("no limit", _style.tint(_style.NO_LIMIT, -0.1), rows["no_limit"].tolist()),
            ("unresolved", _style.UNRESOLVED, rows["unresolved"].tolist()),
        ):
            if any(values):
                curves.append((name, colour, values, [0.0] * len(rows)))
        for name, colour, values, errors in curves:
            share, reach = np.array(values, float), 1.96 * np.array(errors, float)
            _band(ax, rows[parameter], share, share - reach, share + reach, colour, index)
            handles[name] = Line2D([], [], color=colour, label=name)
    keys = [
        Line2D([], [], color=_style.INK, linestyle=_style.dashes(index), label=plain(name))
        for index, (name, _) in enumerate(series)
    ]
    ax.set_ylim(-0.02, 1.02)
    title = plain(series[0][0]) if len(series) == 1 else None
    _style.label(ax, plain(parameter), "share of starts", title)
    _style.tidy(ax)
    _style.legend(ax, [*handles.values(), *keys * (len(series) > 1)])
    return ax


def apoa_along(table: pandas.DataFrame, parameter: str, *, ax: Axes | None = None) -> Axes:
    """APoA against a parameter for each dynamic, with its 95% interval. A gap means undefined.

    Args:
        table: From `qj.sweep`. With draws, it shows their mean and the interval of that mean.
    """
    series = _series(table, [parameter], ["apoa", "apoa_low", "apoa_high"])
    ax = _style.axes(ax)
    for index, (name, rows) in enumerate(series):
        columns = [rows[column].to_numpy(float) for column in ("apoa", "apoa_low", "apoa_high")]
        line = _band(ax, rows[parameter], *columns, colour=_style.colour(index), dashes=index)
        line.set_label(plain(name))
    _style.label(ax, plain(parameter), "APoA, with 95% interval")
    _style.tidy(ax)
    _style.legend(ax)
    return ax


def apoa_surface(
    table: pandas.DataFrame, x: str, y: str, *, value: str = "apoa", ax: Axes | None = None
) -> Axes:
    """APoA over a grid of two parameters: a heat map with contours or, on 3-D axes, a surface.

    Args:
        table: From `qj.sweep`, or any frame with these three columns. Draws are averaged. It must
            hold one dynamic, unless "q" is an axis.
        value: Another column to show, such as "expected_welfare".
    """
    if x == y:
        raise ValueError(f"x and y must be two columns, but both are {x!r}")
    (name, rows), *others = _series(table, [x, y], [value])
    if others:
        raise ValueError("table has several dynamics: choose one, as in table[table.q == 1]")
    for column in (x, y, value):
        if not pandas.api.types.is_numeric_dtype(rows[column]):
            raise ValueError(f"{column} must be a column of numbers")
    sizes = [len(set(rows[column])) for column in (x, y)]
    if min(sizes) < 2 or sizes[0] * sizes[1] > min(_MOST_CELLS, 4 * len(rows)):
        raise ValueError(f"{x} and {y} must form a grid, with at least two values of each")
    grid = of_whole(rows.groupby([y, x])[value], "mean").unstack()
    heights = np.ma.masked_invalid(grid.to_numpy(float))
    xs, ys = np.meshgrid(grid.columns.to_numpy(float), grid.index.to_numpy(float))
    quantity = "APoA" if value == "apoa" else plain(value)
    ax = _style.axes(ax, (5.6, 4.2))
    _style.label(ax, plain(x), plain(y), plain(name) or None)
    colours = colormaps[_style.SEQUENTIAL].with_extremes(bad=_style.NO_LIMIT)
    if ax.name == "3d":
        solid: Any = ax
        solid.plot_surface(xs, ys, heights.filled(np.nan), cmap=colours, linewidth=0)
        solid.set_zlabel(quantity, usetex=False)
        return ax
    mesh = ax.pcolormesh(xs, ys, heights, cmap=colours, shading="nearest", rasterized=True)
    bar = ax.figure.colorbar(mesh, ax=ax)
    bar.set_label(quantity, usetex=False)
    if levels := [at for at in bar.get_ticks() if heights.min() < at < heights.max()]:
        bar.add_lines(ax.contour(xs, ys, heights, levels, colors="white", linewidths=0.7))
    if np.ma.is_masked(heights):
        key = Patch(color=_style.NO_LIMIT, label="undefined")
        _style.legend(ax, [key], loc="best", frameon=True)
    return ax


def _series(table: Any, parameters: Sequence[str], values: Sequence[str]) -> list[tuple[str, Any]]:
    """The rows of each dynamic. They may differ only in the parameters and the draw."""
    instance(table, pandas.DataFrame, "table", "qj.sweep(...)")
    for name in (*parameters, *values):
        if not isinstance(name, str) or name not in table:
            known = ", ".join(map(str, table.columns[:12]))
            raise ValueError(f"table has no column {name!r}; it begins with {known}")
    if not len(table):
        raise ValueError("table has no rows")
    if lacking := [name for name in parameters if table[name].isna().any()]:
        raise ValueError(f"{lacking[0]} has no value in some rows")
    by_dynamics = "dynamics" in table and not {"q", "dynamics"} & set(parameters)
    keys = [*parameters, *["dynamics"] * by_dynamics, *["draw"] * ("draw" in table)]
    keys = list(dict.fromkeys(keys))
    if (repeated := table.duplicated(keys, keep=False)).any():
        _, alike = next(iter(table[repeated].groupby(keys, observed=True)))
        inputs = alike.loc[:, :"seed"] if "seed" in table else alike.iloc[:, :0]
        varying = [
            c for c in inputs if c not in ("game", "seed") and inputs[c].astype(str).nunique() > 1
        ]
        advice = f"choose one value of {' and '.join(varying)}" if varying else "choose one"
        raise ValueError(f"table has several rows for each {' and '.join(parameters)}: {advice}")
    if not by_dynamics:
        return [("", table)]
    groups = table.groupby("dynamics", sort=False, observed=True)
    return [(str(name), rows) for name, rows in groups]


def _band(
    ax: Axes, places: Any, value: Any, low: Any, high: Any, colour: str, dashes: int
) -> Line2D:
    """A line in its interval. Several draws give their mean, and the interval of that."""
    is_number = pandas.api.types.is_numeric_dtype(places)
    frame = pandas.DataFrame({"value": value, "low": low, "high": high})
    groups = frame.groupby((places if is_number else places.map(str)).to_numpy(), sort=is_number)
    mean = of_whole(groups, "mean")
    along = mean.index if is_number else _style.apart(map(plain, mean.index))
    count: Any = groups.size()
    reach = scipy.stats.t.ppf(0.975, count - 1) * groups["value"].sem()
    low = mean["low"].where(count == 1, mean["value"] - reach)
    high = mean["high"].where(count == 1, mean["value"] + reach)
    if pandas.api.types.is_integer_dtype(places):
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.fill_between(along, low, high, color=colour, alpha=0.25, linewidth=0)
    look = {"linestyle": _style.dashes(dashes), "marker": "o" if len(mean) <= 25 else ""}
    return ax.plot(along, mean["value"], color=colour, markersize=3, **look)[0]

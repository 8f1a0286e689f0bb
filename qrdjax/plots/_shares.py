"""Shares of attractors as bars."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from .. import _measures
from .._attractors.records import Attractor
from .._attractors.result import Basins
from .._measures import Estimate
from . import _style
from ._maps import attractor_names


class _Row(NamedTuple):
    name: str
    colour: str
    estimates: list[Estimate]  # one for each result


def shares(
    results: Basins | Sequence[Basins] | Mapping[str, Basins], *, ax: Axes | None = None
) -> Axes:
    """Each attractor's share as a bar, with its 95% interval.

    Past ten attractors, the smallest share one bar. Starts with no limit and unresolved ones
    have bars of their own.

    Args:
        results: One from `qj.basins`, or several for games of one shape, to set side by side.
            A dictionary, or a result of `qj.compare`, gives them their names.
    """
    given = list(map(str, results)) if isinstance(results, Mapping) else None
    results = list(results.values()) if isinstance(results, Mapping) else results
    results = results if isinstance(results, Sequence) else [results]
    if not results or not all(isinstance(result, Basins) for result in results):
        raise ValueError("results must be what qj.basins returns, or a list of those")
    if len({result.game.shape for result in results}) > 1:
        raise ValueError("results must be for games of one shape")
    rows, count = _rows(results), len(results)
    ax = _style.axes(ax, (7.0, height_for([row.name for row in rows], count)))
    names, height = given or [result.dynamics.describe() for result in results], 0.8 / count
    if len(set(names)) < count:
        names = [f"result {i + 1}" for i in range(count)]
    for place, row in enumerate(rows):
        for index, (value, _, low, high) in enumerate(row.estimates):
            at = place + (index - (count - 1) / 2) * height
            fill = _style.tint(row.colour, 0.2 + 0.45 * index / max(count - 1, 1))
            ax.barh(at, value, 0.9 * height, color=fill)
            error = [[max(value - low, 0)], [max(high - value, 0)]]
            ax.errorbar(value, at, xerr=error, color=_style.INK, linewidth=1, capsize=2.5)
            text = _style.percent(value) + (f"  ({_style.plain(names[index])})" * (count > 1))
            beside = {"xytext": (5, 0), "textcoords": "offset points", "va": "center"}
            ax.annotate(text, (max(high, value), at), fontsize="small", usetex=False, **beside)
    longest = max(own.high for row in rows for own in row.estimates)
    ax.set(xlim=(0, min(1.15 * longest, 1.0)), ylim=(len(rows) - 0.5, -0.5))
    ax.set_yticks(range(len(rows)), [row.name for row in rows], usetex=False)
    title = _style.title(results[0].game, results[0].dynamics if count == 1 else None)
    _style.label(ax, "share of starts, with 95% interval", "where they end", title)
    _style.tidy(ax, "x")
    return ax


def height_for(names: Sequence[str], bars: int) -> float:
    """In inches, for rows with these names and so many bars each."""
    lines = max(name.count("\n") + 1 for name in names)
    return 1.5 + len(names) * (0.25 + 0.2 * max(bars, lines - 1))


def _rows(results: Sequence[Basins]) -> list[_Row]:
    candidates = [(a, result) for result in results for a in result.attractors[: _style.MOST_NAMED]]
    shown: list[Attractor] = []
    for attractor, result in sorted(candidates, key=lambda pair: -pair[0].share):
        is_new = all(result.attractor_at(own.profile) is not attractor for own in shown)
        if is_new and len(shown) < _style.MOST_NAMED:
            shown.append(attractor)
    colours = _style.colours_of((a.profile, a.kind) for a in shown)
    rows = [
        _Row(name, colour, [r.share_estimate(a.profile) for r in results])
        for a, name, colour in zip(
            shown, attractor_names(results[0].game, shown), colours, strict=True
        )
    ]

    def others(result: Basins) -> float:
        named = {result.attractor_at(own.profile) for own in shown}
        return sum(own.share for own in result.attractors if own not in named)

    for name, colour, values in (
        ("other attractors", _style.OTHERS, [others(result) for result in results]),
        ("no limit", _style.NO_LIMIT, [result.no_limit for result in results]),
        ("unresolved", _style.UNRESOLVED, [result.unresolved for result in results]),
    ):
        if any(values):
            counts = [result.count for result in results]
            rows.append(_Row(name, colour, list(map(_binomial, values, counts))))
    return rows


def _binomial(share: float, count: int) -> Estimate:
    hits, starts = np.array([round(share * count)], float), np.array([count], float)
    return Estimate(*map(float, _measures.share(hits, starts, np.zeros(1))))

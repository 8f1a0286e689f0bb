"""Basins as coloured regions."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import scipy.ndimage
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Polygon

from .._attractors.phrases import Plays
from .._attractors.records import Attractor
from .._attractors.result import Basins
from .._attractors.run import concrete
from .._dynamics.base import AbstractDynamics
from .._inputs import whole_number
from ..games._game import Game
from ..games._profiles import stack
from . import _raster, _style
from ._orbits import PLANE_SIZE, mark, mark_equilibria, stream
from ._planes import Plane, plane_of_axes, plane_of_corners, whole_plane
from ._raster import Raster

_MOST_CELLS = 512
_MOST_NUMBERS = 10**8
_LIGHTER = 0.35
_WITHOUT = {_raster.NO_LIMIT: "no limit", _raster.UNRESOLVED: "unresolved"}


def basin_map(
    game: Game | Basins,
    dynamics: AbstractDynamics | None = None,
    *,
    flow: bool = True,
    cells: int = 72,
    ax: Axes | None = None,
) -> Axes:
    """Every start of a 2×2 game, or of one population with three actions, by where it ends.

    Separatrices are drawn as lines, attractors as filled dots, other Nash equilibria as open ones.

    Args:
        game: A game, for which the legend gives each basin's area. Or a result of `qj.basins`,
            for which it gives the result's shares.
        flow: Whether to draw streamlines.
        cells: How many lie along an edge. Those near a border are cut into 7×7 pixels; a basin
            thinner than a cell may be missed.
    """
    result = game if isinstance(game, Basins) else None
    game, dynamics = _subject(game, dynamics)
    plane = whole_plane(game, "basin_slice")
    ax, found = _labelled(game, dynamics, plane, cells, ax)

    def share(label: int) -> float:
        if result is None:
            return float(np.mean(found.labels[found.inside] == label))
        if label >= 0:
            return result.share_of(found.result.attractors[label].profile)
        return result.no_limit if label == _raster.NO_LIMIT else result.unresolved

    border = plane.frame(ax)
    if flow:
        stream(ax, game, dynamics, plane, border, colour="#555555", width=0.5)
    _paint(ax, plane, found, border, lambda label: f": {_style.percent(share(label))}")
    if result is not None:
        _add_unseen(ax, plane, found, result)
    mark_equilibria(ax, game, plane, found.result, result or found.result)
    _style.legend(ax)
    return ax


def basin_slice(
    game: Game | Basins,
    dynamics: AbstractDynamics | None = None,
    *,
    x: Any = None,
    y: Any = None,
    through: Any = None,
    corners: Any = None,
    cells: int = 72,
    ax: Axes | None = None,
) -> Axes:
    """A two-dimensional slice of the starts of any game, by where each ends.

    Orbits leave the slice, and its areas are not shares.

    Args:
        game: A game, or a result of `qj.basins`.
        x, y: The probabilities that vary, each a (player, action) pair of names or indices. By
            default the first actions of the first two players. Two of one player span a triangle.
        through: A profile in the slice, uniform by default. Other actions keep its proportions.
        corners: In place of those: three profiles that span a triangle, or a mapping from names.
        cells: As for `basin_map`.
    """
    game, dynamics = _subject(game, dynamics)
    if corners is None:
        plane = plane_of_axes(game, x, y, through)
    elif x is None and y is None and through is None:
        plane = plane_of_corners(game, corners)
    else:
        raise ValueError("give either corners, or x, y and through")
    ax, found = _labelled(game, dynamics, plane, cells, ax)
    _paint(ax, plane, found, plane.frame(ax), lambda label: "")
    _style.legend(ax)
    return ax


def attractor_names(game: Game, attractors: Iterable[Attractor]) -> list[str]:
    """For one plot, so no two are alike."""
    plays = Plays(game)
    return [_style.wrapped(name) for name in _style.apart(_name(plays, a) for a in attractors)]


def _name(plays: Plays, attractor: Attractor) -> str:
    play = ", ".join(plays.cells(attractor.profile))
    play = _style.plain(f"({play})" if len(plays.columns) > 1 else play, 100)
    if attractor.kind == "continuum":
        return f"continuum through {play}"
    notes = {"weak": "weak", "unstable": "unstable", "non_nash": "not Nash"}
    return f"{play}, {notes[attractor.kind]}" if attractor.kind in notes else play


def _subject(game: Any, dynamics: Any) -> tuple[Game, AbstractDynamics]:
    if not isinstance(game, Basins):
        return concrete(game, dynamics)
    if dynamics is not None:
        raise ValueError("a result has its own dynamics: give it alone, or give result.game")
    return game.game, game.dynamics


def _labelled(
    game: Game, dynamics: AbstractDynamics, plane: Plane, cells: Any, ax: Axes | None
) -> tuple[Axes, Raster]:
    most = min(_MOST_CELLS, int(np.sqrt(_MOST_NUMBERS / plane.origin.size) / _raster.CELL))
    found = _raster.raster(game, dynamics, plane, whole_number(cells, "cells", 4, max(most, 4)))
    ax = _style.axes(ax, PLANE_SIZE)
    _style.label(ax, title=_style.title(game, dynamics))
    return ax, found


def _paint(
    ax: Axes, plane: Plane, found: Raster, border: Polygon, suffix: Callable[[int], str]
) -> None:
    attractors = found.result.attractors
    # Negative labels count from the end, here and in the colours.
    count = len(attractors) + 2
    areas = np.bincount(found.labels[found.inside] % count, minlength=count)
    shown = [int(i) for i in np.argsort(-areas[:-2], kind="stable")[: _style.MOST_NAMED]]
    own = _style.colours_of((attractors[i].profile, attractors[i].kind) for i in shown)
    colours = dict(zip(shown, own, strict=True))
    fills = [_style.tint(colours.get(i, _style.OTHERS), _LIGHTER) for i in range(len(attractors))]
    fills += [_style.UNRESOLVED, _style.NO_LIMIT]
    pixels = (255 * to_rgba_array(fills)).round().astype(np.uint8)[found.labels]
    ax.imshow(pixels, origin="lower", extent=(0, 1, 0, 1), zorder=0).set_clip_path(border)

    key = lambda fill, name: ax.fill([], [], facecolor=fill, label=name)
    middles = _raster.centres(len(found.labels))
    names = attractor_names(found.result.game, (attractors[i] for i in shown))
    for index, name in zip(shown, names, strict=True):
        attractor = attractors[index]
        key(fills[index], name + suffix(index))
        region = scipy.ndimage.gaussian_filter(1.0 * (found.labels == index), 1.5, mode="nearest")
        if region.min() < 0.5 < region.max():
            line = ax.contour(*middles, region, [0.5], colors=_style.INK, linewidths=1.1)
            line.set_clip_path(border)
        if attractor.kind == "continuum":
            ends = stack(found.result.limits)[..., found.result.labels == index]
            points = np.unique(plane.points_within(ends).round(2), axis=1)
            mark(ax, points, _style.tint(colours[index], -0.4), markersize=5, markeredgewidth=0)
        else:
            mark(ax, plane.points_within(stack(attractor.profile)[..., None]), colours[index])
    if hidden := len(attractors) - len(shown):
        key(_style.tint(_style.OTHERS, _LIGHTER), f"{hidden:,} more")
    for label, name in _WITHOUT.items():
        if areas[label]:
            key(fills[label], name + suffix(label))


def _add_unseen(ax: Axes, plane: Plane, found: Raster, result: Basins) -> None:
    """What the result's starts met and no pixel did, so that the legend leaves out no share."""
    largest = result.attractors[: _style.MOST_NAMED]
    unseen = [own for own in largest if found.result.attractor_at(own.profile) is None]
    for own, name in zip(unseen, attractor_names(result.game, unseen), strict=True):
        point = plane.points(stack(own.profile)[..., None])
        colour = _style.colour_of(own.profile, own.kind)
        mark(ax, point, colour, label=f"{name}: {_style.percent(own.share)}")
    shares = (result.no_limit, result.unresolved)
    for (label, name), share in zip(_WITHOUT.items(), shares, strict=True):
        if share and label not in found.labels:
            ax.plot([], [], " ", label=f"{name}: {_style.percent(share)}")

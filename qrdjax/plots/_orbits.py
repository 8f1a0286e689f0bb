"""The motion itself: streamlines, orbits, and play against time."""

from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.patches import Polygon

from .._arrays import on_host
from .._attractors.phrases import Plays
from .._attractors.result import Basins
from .._attractors.run import concrete
from .._dynamics.base import AbstractDynamics
from .._inputs import positive, real_scalar, whole_number
from .._limits import trajectory as solving
from ..equilibria._nash import nash_equilibria
from ..games._game import Game
from ..games._payoffs import Stacked
from ..games._profiles import checked_profile, stack
from . import _style
from ._planes import Plane, Points, action_name, whole_plane
from ._raster import centres

PLANE_SIZE = (6.8, 4.2)
_FIELD_POINTS = 160
_MOST_NUMBERS = 10**7


def phase_portrait(
    game: Game, dynamics: AbstractDynamics, *, density: float = 1.0, ax: Axes | None = None
) -> Axes:
    """Streamlines and Nash equilibria of a 2×2 game, or of one population with three actions.

    Streamlines show the direction only. `orbits` integrates accurately, and can go on top.
    """
    game, dynamics = concrete(game, dynamics)
    plane = whole_plane(game, "trajectory")
    if not 0.1 <= real_scalar(density, "density") <= 10:
        raise ValueError(f"density must be between 0.1 and 10, but got {density}")
    ax = _style.axes(ax, PLANE_SIZE)
    stream(ax, game, dynamics, plane, plane.frame(ax), "#666666", 0.7, density)
    mark_equilibria(ax, game, plane)
    _style.label(ax, title=_style.title(game, dynamics))
    _style.legend(ax)
    return ax


def orbits(
    game: Game,
    dynamics: AbstractDynamics,
    start: Any,
    time: float,
    *,
    points: int = 1000,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """The paths from one start, or a batch, on the square or the triangle. A dot marks each start.

    Args:
        time: How long to follow them, in the game's own time.
        points: How many times to sample. Raise it if fast cycles look angular.
        style: For Matplotlib's `plot`, such as `color=` or `label=`.
    """
    game, dynamics = concrete(game, dynamics)
    plane = whole_plane(game, "trajectory")
    times, x = _followed(game, dynamics, start, time, points)
    s, t = plane.points(x).reshape(2, -1, len(times))
    ax = _style.axes(ax, PLANE_SIZE)
    plane.frame(ax)
    style = {"color": _style.INK, "linewidth": 1.5, "zorder": 4, "clip_on": False} | style
    name = _style.plain(style.pop("label", "")) or None
    lines = ax.plot(s.T, t.T, marker="o", markersize=4, markevery=[0], **style)
    lines[0].set_label(name)
    if not ax.get_title():
        _style.label(ax, title=_style.title(game, dynamics))
    _style.legend(ax)
    return ax


def trajectory(
    game: Game,
    dynamics: AbstractDynamics,
    start: Any,
    time: float,
    *,
    points: int = 1000,
    ax: Axes | None = None,
) -> Axes:
    """Each probability against time, from one start of any game.

    Colours tell actions apart, and dashes players. Past ten lines, those played least are grey.
    """
    game, dynamics = concrete(game, dynamics)
    if batch := checked_profile(start, game.shape, "start")[0].shape[:-1]:
        raise ValueError(f"start must be one profile, not a batch of shape {batch}")
    times, x = _followed(game, dynamics, start, time, points)
    pairs = [(k, i) for k, count in enumerate(game.shape) for i in range(count)]
    pairs.sort(key=lambda pair: -x[pair].mean())
    named, rest = sorted(pairs[: _style.MOST_NAMED]), pairs[_style.MOST_NAMED :]
    ax, actions = _style.axes(ax), Plays(game).actions
    for k, i in named:
        who = "" if game.is_one_population else f"{_style.plain(game.players[k], 32)}: "
        name = _style.wrapped(who + action_name(actions[k][i]))
        ax.plot(times, x[k, i], color=_style.colour(i), linestyle=_style.dashes(k), label=name)
    if rest:
        others = np.stack([x[pair] for pair in rest], 1)
        lines = ax.plot(times, others, color=_style.OTHERS, linewidth=0.6, zorder=1)
        lines[0].set_label(f"{len(rest):,} more")
    ax.set(xlim=(0, times[-1]), ylim=(-0.02, 1.02))
    _style.label(ax, "time", "probability", _style.title(game, dynamics))
    _style.tidy(ax)
    _style.legend(ax)
    return ax


def stream(
    ax: Axes,
    game: Game,
    dynamics: AbstractDynamics,
    plane: Plane,
    border: Polygon,
    colour: str,
    width: float,
    density: float = 0.75,
) -> None:
    points = centres(_FIELD_POINTS)
    inside = plane.covers(points, -1e-9)
    payoffs, scale = game.incentives.normalised()
    motion = on_host(dynamics.motion_in(plane.profiles(points[:, inside]), payoffs, scale))
    moves = plane.along(motion)
    # Only the direction: at large q, speeds span hundreds of orders of magnitude.
    speed, field = np.hypot(*moves), np.full(points.shape, np.nan)
    field[:, inside] = moves / np.where(speed > 0, speed, np.nan)
    if np.isnan(field).all():
        return
    look = {"color": colour, "linewidth": width, "arrowsize": 0.4 + 0.7 * width, "zorder": 1}
    drawn = ax.streamplot(*points, *field, density=density, minlength=0.15, **look)
    drawn.lines.set_clip_path(border)
    ax.set(xlim=(0, 1), ylim=(0, 1))


def mark(ax: Axes, points: Points, colour: str, **style: Any) -> None:
    if points.size:
        look = {"markersize": 9, "markeredgecolor": _style.INK, "zorder": 5, "clip_on": False}
        ax.plot(*points, "o", markerfacecolor=colour, **look | style)


def mark_equilibria(ax: Axes, game: Game, plane: Plane, *results: Basins) -> None:
    """Open dots at the Nash equilibria that are no part of an attractor in the results."""
    equilibria = nash_equilibria(game, quick=True)
    is_open = [all(r.attractor_at(own.profile) is None for r in results) for own in equilibria]
    name = "other Nash equilibrium" if any(r.attractors for r in results) else "Nash equilibrium"
    x = stack(equilibria.profiles)[..., is_open]
    mark(ax, plane.points(x), "white", markersize=7, label=name)


def _followed(
    game: Game, dynamics: AbstractDynamics, start: Any, time: Any, points: Any
) -> tuple[Float[np.ndarray, " times"], Stacked]:
    size = stack(checked_profile(start, game.shape, "start")).size
    if not size:
        raise ValueError("start must hold at least one profile")
    count = whole_number(points, "points", 2, max(_MOST_NUMBERS // size, 2))
    times = np.linspace(0, positive(real_scalar(time, "time"), "time"), count)
    return times, stack(on_host(solving.trajectory(game, dynamics, start, times)))

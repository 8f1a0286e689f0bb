"""Flat pieces of a game's profiles, and how each is laid out on the page."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from matplotlib.axes import Axes
from matplotlib.patches import Polygon

from .._arrays import across_lanes
from .._attractors.phrases import Plays
from .._inputs import index_of
from ..games._game import Game
from ..games._payoffs import Stacked
from ..games._profiles import checked_profile, stack, unstack
from ._style import INK, label, plain, wrapped

Points = Float[np.ndarray, "2 *lanes"]

_HEIGHT = np.sqrt(3) / 2
_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], float)
_TRIANGLE = np.array([[0, 0], [1, 0], [0.5, _HEIGHT]])


@dataclasses.dataclass(frozen=True, eq=False)
class Plane:
    """The point (s, t) of the page stands for the profile origin + s·steps[0] + t·steps[1]."""

    origin: Float[np.ndarray, "players actions"]
    steps: Float[np.ndarray, "2 players actions"]
    names: Sequence[str]  # of a square's two axes, or of a triangle's three corners

    @property
    def is_triangle(self) -> bool:
        return len(self.names) == 3

    def profiles(self, points: Points) -> Stacked:
        return np.maximum(self.origin[..., None] + np.tensordot(self.steps, points, (0, 0)), 0)

    def along(self, change: Stacked) -> Points:
        """A change of profile as a move on the page."""
        inverse = np.linalg.pinv(self.steps.reshape(2, -1).T)
        return np.tensordot(inverse, change.reshape(self.origin.size, *change.shape[2:]), 1)

    def points(self, x: Stacked) -> Points:
        return self.along(x - across_lanes(self.origin, x))

    def points_within(self, x: Stacked) -> Points:
        """Where those of the profiles lie that are part of the picture."""
        points = self.points(x)
        is_near = abs(self.profiles(points) - x).max((0, 1), initial=0) < 1e-3
        return points[:, is_near & self.covers(points, 1e-3)]

    def covers(self, points: Points, slack: float = 0.0) -> Bool[np.ndarray, "*lanes"]:
        s, t = points
        if self.is_triangle:
            return (t > -slack) & (abs(s - 0.5) < 0.5 - t / _HEIGHT / 2 + slack)
        return np.maximum(abs(s - 0.5), abs(t - 0.5)) < 0.5 + slack

    def frame(self, ax: Axes) -> Polygon:
        """Draws the border and its labels. What is drawn inside should be clipped to the result."""
        corners = _TRIANGLE if self.is_triangle else _SQUARE
        border = Polygon(corners, fill=False, edgecolor=INK, linewidth=0.9, zorder=3, clip_on=False)
        ax.add_patch(border)
        ax.set_aspect("equal")
        if not self.is_triangle:
            ax.set(xlim=(0, 1), ylim=(0, 1), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
            ax.tick_params(pad=5)
            label(ax, *map(wrapped, self.names))
            return border
        ax.set(xlim=(0, 1), ylim=(0, 1))
        ax.set_axis_off()
        drawn = {text.get_text() for text in ax.texts}
        places = ((-6, -8, "left", "top"), (6, -8, "right", "top"), (0, 8, "center", "bottom"))
        names = (wrapped(name, 20) for name in self.names)
        for name, corner, (dx, dy, ha, va) in zip(names, corners, places, strict=True):
            if name not in drawn:
                offset = {"xytext": (dx, dy), "textcoords": "offset points"}
                ax.annotate(name, (corner[0], corner[1]), ha=ha, va=va, usetex=False, **offset)
        return border


def fits_a_page(game: Game) -> bool:
    return game.shape in ((2, 2), (3,))


def whole_plane(game: Game, instead: str) -> Plane:
    """All of a game's profiles: the square of a 2×2 game, or the triangle of three actions."""
    if not fits_a_page(game):
        raise ValueError(
            "this plot needs two players with two actions each, or one population with three, but "
            f"the game has shape {game.shape}; {instead} takes any game"
        )
    return plane_of_axes(game, None, None, None)


def plane_of_axes(game: Game, x: Any, y: Any, through: Any) -> Plane:
    """Two probabilities vary. The rest keep the proportions that they have in `through`."""
    if sum(game.shape) - len(game.shape) < 2:
        raise ValueError(f"a game of shape {game.shape} has no two-dimensional slice")
    free = [(k, i) for k, count in enumerate(game.shape) for i in range(count - 1)]
    free.sort(key=lambda pair: pair[::-1])
    first = None if x is None else _choice(game, x, "x")
    second = None if y is None else _choice(game, y, "y")
    unlike = lambda other: next(
        pair
        for pair in free
        if pair != other and not (other and pair[0] == other[0] and game.shape[pair[0]] == 2)
    )
    first = first or unlike(second)
    (k, a), (other, b) = first, second or unlike(first)
    uniform = [np.full(count, 1 / count) for count in game.shape]
    origin = _one_profile(game, uniform if through is None else through, "through")
    if k == other and (a == b or game.shape[k] == 2):
        raise ValueError("x and y must be two probabilities that can vary apart from each other")
    origin[k, a] = origin[other, b] = 0
    for player in (k, other):
        if not origin[player].any():
            raise ValueError("through must give some probability to an action other than x and y")
        origin[player] /= origin[player].sum()
    ends = np.stack([origin, origin])
    for end, (player, action) in zip(ends, ((k, a), (other, b)), strict=True):
        end[player] = np.arange(origin.shape[1]) == action
    actions = Plays(game).actions
    name = lambda player, action: action_name(actions[player][action])
    if k != other:
        axis = lambda player, action: (
            f"{plain(game.players[player], 32)}: probability of {name(player, action)}"
        )
        return Plane(origin, ends - origin, (axis(k, a), axis(other, b)))
    rest = np.flatnonzero(origin[k])
    names = [name(k, a), name(k, b), name(k, rest[0]) if len(rest) == 1 else "the other actions"]
    if len(game.shape) > 1:
        names[2] = f"{plain(game.players[k], 32)}: {names[2]}"
    return _triangle(np.stack([*ends, origin]), names)


def plane_of_corners(game: Game, corners: Any) -> Plane:
    if not hasattr(corners, "__len__") or len(corners) != 3:
        raise ValueError("corners must be three profiles, or a mapping from three names to them")
    profiles = corners.values() if hasattr(corners, "values") else corners
    x = np.stack([_one_profile(game, own, f"corners[{i}]") for i, own in enumerate(profiles)])
    if np.linalg.matrix_rank((x[1:] - x[0]).reshape(2, -1), tol=1e-9) < 2:
        raise ValueError("corners lie on one line, so they span no triangle")
    in_words = lambda own: Plays(game).in_full(unstack(own, game.shape))
    names = corners if hasattr(corners, "values") else map(in_words, x)
    return _triangle(x, [plain(name, 40) for name in names])


def _triangle(corners: Float[np.ndarray, "3 players actions"], names: list[str]) -> Plane:
    left, right, top = corners
    return Plane(left, np.stack([right - left, (top - (left + right) / 2) / _HEIGHT]), names)


def action_name(name: str) -> str:
    return f"action {name}" if name.isdecimal() else plain(name)


def _one_profile(game: Game, profile: Any, name: str) -> Float[np.ndarray, "players actions"]:
    x = stack(checked_profile(profile, game.shape, name))
    if x.ndim != 2:
        raise ValueError(f"{name} must be one profile, not a batch of shape {x.shape[2:]}")
    return x


def _choice(game: Game, pair: Any, name: str) -> tuple[int, int]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ValueError(f"{name} must be a pair of a player and an action, but got {pair!r}")
    player = index_of(pair[0], game.players, f"the player in {name}")
    if game.shape[player] == 1:
        raise ValueError(f"the player in {name} has only one action")
    return player, index_of(pair[1], game.actions[player], f"the action in {name}")

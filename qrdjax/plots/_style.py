"""What all plots share: colours, labels that stay plain text, and default axes."""

import collections
import itertools
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb

from .._dynamics.base import AbstractDynamics
from .._inputs import instance, real_array
from .._text import printable, shortened
from ..games._game import Game

# Okabe and Ito's seven colours for colour-blind readers, then three of Paul Tol's.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"),
    *("#332288", "#882255", "#999933"),
)
INK, FAINT = "#222222", "#dddddd"
OTHERS, NO_LIMIT, UNRESOLVED = "#999999", "#d9d9d9", "#444444"
# For quantities. Both keep their order in grey, and for colour-blind readers.
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"
# The most attractors that a plot names. The rest share one grey.
MOST_NAMED = 10

_DASHES = ("-", "--", "-.", ":")
_SHADES = (0.0, 0.45, -0.4)
_COLOURS = len(PALETTE) * len(_SHADES)


def axes(ax: Axes | None = None, size: tuple[float, float] = (6.4, 4.2), **options: Any) -> Axes:
    """The user's axes, or those of a new figure. `options` go to `add_subplot`."""
    if ax is not None:
        instance(ax, Axes, "ax", "plt.subplots()[1]")
        return ax
    from matplotlib import pyplot  # it picks a backend, which those who bring axes do not need

    return pyplot.figure(figsize=size, layout="constrained").add_subplot(**options)


def plain(text: Any, most: int = 60) -> str:
    """A user's text, such that Matplotlib shows it as it is, on one line."""
    shown = shortened(printable(str(text)), most).replace("$", r"\$")
    # A legend would drop a label that begins with an underscore.
    return "\u200b" + shown if shown.startswith("_") else shown


def wrapped(text: str, width: int = 40) -> str:
    """Plain text on several lines. A word stays whole, and so does an escaped dollar sign."""
    return textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False)


def apart(names: Iterable[str]) -> list[str]:
    """The names, with a position added to those that look alike, as after being cut short."""
    names = list(names)
    uses = collections.Counter(names)
    return [name if uses[name] == 1 else f"{name} #{i + 1}" for i, name in enumerate(names)]


def title(game: Game, dynamics: AbstractDynamics | None) -> str:
    parts = (game.title, "" if dynamics is None else dynamics.describe())
    shown = [plain(part, 80) for part in parts if part]
    return "; ".join(shown) if sum(map(len, shown)) <= 44 else "\n".join(map(wrapped, shown))


def percent(share: float) -> str:
    """Never rounded to 0% or 100%."""
    if 0 < share < 0.0005 or 0.9995 <= share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.0%}" if share in (0, 1) else f"{share:.1%}"


def label(ax: Axes, x: str | None = None, y: str | None = None, title: str | None = None) -> None:
    """Sets the texts that are given. Users' parts of them must have been through `plain`."""
    for set_text, text in ((ax.set_xlabel, x), (ax.set_ylabel, y), (ax.set_title, title)):
        if text is not None:
            set_text(text, usetex=False)


def legend(ax: Axes, handles: Sequence[Artist] | None = None, **options: Any) -> None:
    """A legend beside the axes, where it can hide no data. With `loc=` it goes there instead."""
    handles = ax.get_legend_handles_labels()[0] if handles is None else handles
    if not handles:
        return
    beside = {} if "loc" in options else {"loc": "upper left", "bbox_to_anchor": (1.02, 1)}
    defaults = {"frameon": False, "fontsize": "small", "borderaxespad": 0 if beside else 0.5}
    box = ax.legend(handles=handles, alignment="left", **defaults | beside | options)
    for text in (*box.get_texts(), box.get_title()):
        text.set_usetex(False)


def tidy(ax: Axes, grid: Any = "y") -> None:
    """An open frame and a faint grid, for charts of numbers."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis=grid, color=FAINT, linewidth=0.6)
    ax.set_axisbelow(True)


def colour(index: int) -> str:
    """The palette, and after it lighter and darker shades of it."""
    shade, hue = divmod(index % _COLOURS, len(PALETTE))
    return tint(PALETTE[hue], _SHADES[shade])


def dashes(index: int) -> Any:
    return _DASHES[index % len(_DASHES)]


def tint(base: str, amount: float) -> str:
    """Mixed with this much white or, if negative, black."""
    red, green, blue = (own * (1 - abs(amount)) + max(amount, 0) for own in to_rgb(base))
    return to_hex((red, green, blue))


def colour_of(profile: Any, kind: str = "strict") -> str:
    """The colour that plots give an attractor. It depends only on the actions in play.

    Args:
        kind: The attractor's. A `quantal` one takes the colour of its heaviest actions, and a
            `continuum` has a colour of its own.
    """
    return colour(_preferred(profile, kind))


def colours_of(attractors: Iterable[tuple[Any, str]]) -> list[str]:
    """`colour_of` for profiles and kinds in one plot. Where two would match, one gives way."""
    attractors = list(attractors)
    wanted = [_preferred(*own) for own in attractors]
    # By profile and not by share, so that the same one gives way in every plot.
    rank = lambda i: (
        attractors[i][1] != "strict",
        [(-np.ravel(x)).tolist() for x in attractors[i][0]],
    )
    spare = itertools.cycle([i for i in range(_COLOURS) if i not in wanted] or range(_COLOURS))
    taken = set()
    for index in sorted(range(len(wanted)), key=rank):
        if wanted[index] in taken:
            wanted[index] = next(spare)
        taken.add(wanted[index])
    return [colour(index) for index in wanted]


def _preferred(profile: Any, kind: str) -> int:
    if kind == "continuum":
        return len(PALETTE) - 1
    vectors = [real_array(vector, "profile") for vector in profile]
    if not vectors or any(x.ndim != 1 or not (x > 0).any() for x in vectors):
        raise ValueError("profile must have one probability vector per player")
    played = [np.flatnonzero(x > (x.max() / 2 if kind == "quantal" else 0)) for x in vectors]
    # Strict equilibria differ in two players' actions, so the last player's can be left out.
    telling = played[:-1] or played
    pure, count = 0, 1
    for actions, x in zip(telling, vectors, strict=False):
        # 31 is coprime to the number of colours, so the modulus loses no player.
        pure, count = pure * (len(x) if count < _COLOURS else 31) + int(actions[0]), count * len(x)
    if all(len(actions) == 1 for actions in played):
        return pure % _COLOURS
    mixture = sum(int(actions.sum()) + len(actions) - 2 for actions in telling)
    return (count + max(mixture - 1, 0)) % _COLOURS

"""Writes numbers, names and profiles briefly, without hiding what tells them apart."""

import collections
import math
from collections.abc import Sequence

from .._text import distinct
from ..games._game import Game
from ..games._profiles import Profile

# With more players than this, a profile is told by how many play each action.
_PLAYER_COLUMNS = 6
_LISTED = 6


class Plays:
    """Describes the profiles of one game by the names of its actions."""

    def __init__(self, game: Game):
        self.actions = [distinct(names) for names in game.actions]
        self.by_player = len(game.shape) <= _PLAYER_COLUMNS
        self.columns = distinct(game.players) if self.by_player else ["play (× players)"]

    def cells(self, profile: Profile) -> list[str]:
        """One short text for each of `columns`."""
        plays = self._each(profile, _LISTED)
        if self.by_player:
            return plays
        tally = collections.Counter(plays).most_common()
        parts = [f"{play} ×{count}" for play, count in tally[:_LISTED]]
        if rest := sum(count for _, count in tally[_LISTED:]):
            parts.append(f"others ×{rest}")
        return [", ".join(parts)]

    def in_full(self, profile: Profile) -> str:
        return f"({', '.join(self._each(profile, None))})"

    def _each(self, profile: Profile, most: int | None) -> list[str]:
        pairs = zip(profile, self.actions, strict=True)
        return [_mixture(vector.tolist(), names, most) for vector, names in pairs]


def to_place(value: float, step: float) -> str:
    """The value down to the decimal place of the leading digit of `step`."""
    if not math.isfinite(value):
        return f"{value:g}"
    place = math.floor(math.log10(step))
    if (place >= -9 or abs(value) >= 1e-3) and abs(value) < 1e12:
        return f"{value:z.{max(-place, 0)}f}"
    if abs(value) < 10.0**place / 2:
        return "0"
    return f"{value:.{min(max(math.floor(math.log10(abs(value))) - place, 0), 15)}e}"


def exact(value: float, step: float) -> str:
    """`to_place` for a value with no sampling error, so without trailing zeros."""
    digits, e, exponent = to_place(value, step).partition("e")
    return (digits.rstrip("0").rstrip(".") if "." in digits else digits) + e + exponent


def fraction(value: float, digits: int = 3) -> str:
    """A probability, never rounded to 0 or 1."""
    if 0.9 < value < 1:
        digits += min(math.floor(-math.log10(1 - value)) - 1, 12)
    return f"{value:.{digits}g}"


def _mixture(vector: list[float], names: Sequence[str], most: int | None) -> str:
    played = [i for i, weight in enumerate(vector) if weight > 0]
    if len(played) == 1:
        return names[played[0]]
    shown = sorted(sorted(played, key=lambda i: -vector[i])[:most])
    parts = [f"{names[i]}:{fraction(vector[i])}" for i in shown]
    if len(shown) < len(played):
        parts.append(f"+{len(played) - len(shown)} more")
    return f"[{' '.join(parts)}]"

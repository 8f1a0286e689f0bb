"""Writes limits briefly, and estimates to the digits that their errors allow."""

import math

from .._measures import Estimate
from ..equilibria import _phrases
from ..equilibria._phrases import exact, fraction, to_place
from ..games._profiles import Profile

__all__ = ["Plays", "exact", "fraction", "interval", "with_error"]


class Plays(_phrases.Plays):
    def _each(self, profile: Profile, most: int | None) -> list[str]:
        plays = super()._each(profile, most)
        if self.by_player or most is None:
            return plays
        mixtures = {play for play, x in zip(plays, profile, strict=True) if (x > 0).sum() > 1}
        # On a continuum each of many players has a mixture of its own, and a list says little.
        return ["mixing" if play in mixtures and len(mixtures) > 1 else play for play in plays]


def with_error(value: float, stderr: float, finest: float) -> str:
    """The value to two digits of its standard error. An error under `finest` is rounding."""
    if not stderr > finest:
        return exact(value, finest)
    return f"{to_place(value, stderr / 10)} ± {to_place(stderr, stderr / 10)}"


def interval(estimate: Estimate, finest: float) -> str:
    """The 95% interval, or nothing if there is none."""
    _, stderr, low, high = estimate
    if math.isnan(low) or math.isnan(high):
        return ""
    if stderr > finest:
        return f"95% interval {to_place(low, stderr / 10)} to {to_place(high, stderr / 10)}"
    step = max(finest, min(high - low, abs(low) or math.inf, 1e300) / 1000)
    return f"95% interval {exact(low, step)} to {exact(high, step)}"

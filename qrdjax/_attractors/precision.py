"""Decides how many starts a run needs for its intervals to be narrow enough."""

import math
import textwrap
from html import escape
from typing import Any, NamedTuple

import numpy as np

from .. import _measures
from .._dynamics.base import AbstractDynamics
from .._measures import Z_95, Estimate
from .._starts.sources import MAX_STARTS
from ..games._game import Game
from .census import Census
from .register import NO_LIMIT, UNRESOLVED
from .result import Basins

# If starts without an attractor take more of the width than this, the rest is out of reach.
_MOST_FIXED = 0.75
# The error of Sobol points falls at best like this power of their number.
SOBOL_RATE = 0.75


class _Interval(NamedTuple):
    width: float
    stderr: float
    fixed: float  # the part that more starts would not shrink
    surely_fixed: float  # a lower confidence bound on that


class PreciseBasins(Basins):
    """The result of a run that was given a precision in place of a number of starts.

    Attributes:
        precision: The width that was asked for.
        width: The widest 95% interval, of APoA and of the shares.
        precision_met: Whether `width` is at most `precision`. If not, `shortfall` says why.
    """

    def __init__(self, game: Game, dynamics: AbstractDynamics, census: Census, precision: float):
        super().__init__(game, dynamics, census, census.size)
        intervals = _share_intervals(self, census) + _apoa_intervals(self, census)
        self.precision, self.width = precision, max(interval.width for interval in intervals)
        self.precision_met = self.width <= precision
        self._is_blocked = any(i.surely_fixed > _MOST_FIXED * precision for i in intervals)
        growth = max(
            _growth(interval, precision, census.source.replicates) for interval in intervals
        )
        # An estimate of the starts that the sampling error calls for; `count` once it is small.
        self.needed = self.count * growth

    @property
    def shortfall(self) -> str | None:
        """Why the precision was not reached, or None if it was."""
        if self.precision_met:
            return None
        if self.needed > MAX_STARTS and not self._is_blocked:
            cause = f"it needs about {self.needed:.2g} starts, and the limit is {MAX_STARTS:,}"
        else:
            cause = (
                f"{100 * self.no_limit:.3g}% of the starts have no limit, and "
                f"{100 * self.unresolved:.3g}% are unresolved"
            )
        return (
            f"The precision {self.precision:g} was not reached (the widest 95% interval is "
            f"{self.width:.3g}): {cause}."
        )

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "precision": self.precision,
            "precision_met": self.precision_met,
            "precision_shortfall": self.shortfall,
        }

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n\n{textwrap.fill(self._note(), 100)}"

    def _repr_html_(self) -> str:
        return f"{super()._repr_html_()}\n<p>{escape(self._note())}</p>"

    def _note(self) -> str:
        return (
            self.shortfall or f"Every 95% interval of a ratio is at most {self.precision:g} wide."
        )


def next_count(result: PreciseBasins, replicates: int, *, met_before: bool) -> int:
    """The starts to have after the next round. No more than now if the run should end."""
    # The spread of a few replicates is noisy. To stop the first time that it is small would
    # favour intervals that are too narrow, so one more round follows.
    confirming = replicates > 1 and result.precision_met and not met_before
    if not (confirming or result.count < result.needed <= MAX_STARTS):
        return result.count
    if replicates > 1:  # Sobol points are balanced at powers of 2
        points = 2 ** (result.count // replicates).bit_length()
        return min(points * replicates, MAX_STARTS)
    # The pilot's estimate is rough, so a long run takes a second look on the way.
    return min(math.ceil(1.03 * result.needed), 64 * result.count, MAX_STARTS)


def _growth(interval: _Interval, precision: float, replicates: int) -> float:
    """By what factor the starts must grow for this interval."""
    if interval.width <= precision:
        return 1.0
    if interval.surely_fixed > _MOST_FIXED * precision:
        room, least = precision, 1.0  # only the sampling error can be made that small
    else:
        room, least = precision - min(interval.fixed, _MOST_FIXED * precision), 1.1
    # What allows for outcomes that were never drawn shrinks like 1/n, faster than the error.
    rare = (interval.width - interval.fixed) / room if math.isfinite(interval.width) else 1.0
    with np.errstate(over="ignore"):
        common = np.power(
            2 * Z_95 * interval.stderr / room, 2 if replicates == 1 else 1 / SOBOL_RATE
        )
    return float(np.nanmax([least, rare, common]))


def _share_intervals(result: Basins, census: Census) -> list[_Interval]:
    counts, unresolved = census.counts, result.unresolved
    cycling = _measures.share(counts[:, NO_LIMIT], counts.sum(1), counts[:, UNRESOLVED])
    shares = [(a.interval, a.stderr) for a in result.attractors] + [
        (cycling.interval, cycling.stderr)
    ]
    sure = _least_share(census, [UNRESOLVED])
    return [
        _Interval(float(high - low), stderr, unresolved, sure) for (low, high), stderr in shares
    ]


def _apoa_intervals(result: Basins, census: Census) -> list[_Interval]:
    """One interval, or none if the ratio is undefined."""
    low, high = result.apoa_interval
    if math.isnan(low) or math.isnan(high):
        return []
    least, most = (float(bound) for bound in result.game.social.total_bounds())
    most = result.optimum if result.optimum_is_known else most
    found = sum(attractor.share for attractor in result.attractors)
    mean = sum(a.share * a.welfare for a in result.attractors) / found if found else most

    def width_from(lacking: float) -> float:
        ends = (mean + lacking * (bound - mean) for bound in (least, most))
        welfare = Estimate(np.nan, np.nan, *ends)
        ratio = _measures.price_of_anarchy(welfare, result.optimum, costs=result.game.costs)
        return float(ratio.high - ratio.low) if lacking else 0.0

    fixed = width_from(result.no_limit + result.unresolved)
    sure = width_from(_least_share(census, [UNRESOLVED, NO_LIMIT]))
    return [_Interval(high - low, result.apoa_stderr, fixed, sure)]


def _least_share(census: Census, slots: list[int]) -> float:
    counts = census.counts.sum(0, keepdims=True)
    return float(_measures.share(counts[:, slots].sum(1), counts.sum(1), np.zeros(1)).low)

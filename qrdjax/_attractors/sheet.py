"""Decides what a report says. Text and HTML lay out the same sheet."""

import collections
import math
from typing import TYPE_CHECKING

from .._measures import MAX_UNKNOWN_SHARE, Estimate
from .._text import counted, printable
from ..equilibria._prices import prices
from .phrases import Plays, exact, fraction, interval, with_error

if TYPE_CHECKING:
    from .result import Attractor, Basins

MAX_ROWS = 12
# Ratios are shown in this step. An error under the noise is rounding.
_RATIO_STEP, _RATIO_NOISE = 1e-6, 1e-12

_KINDS = {
    "weak": "a pure equilibrium at which some player has another best reply",
    "continuum": "a connected set of equilibria, shown by one of them; {value} is the mean over "
    "where starts land",
    "unstable": "a rest point that some nearby starts move away from",
    "non_nash": "a rest point that is not a Nash equilibrium: some player would gain by deviating",
    "quantal": "a quantal response equilibrium: noisy best replies, in general not Nash",
}


class Sheet:
    """A heading, a table of outcomes, the measures as (name, value, remark), and notes."""

    def __init__(self, result: "Basins"):
        self._result, self._plays = result, Plays(result.game)
        self._sign, self._value = (-1, "cost") if result.game.costs else (1, "welfare")
        self._step, self._noise = _welfare_steps(result)
        # A remainder row always stands for several attractors.
        shown = MAX_ROWS if len(result.attractors) <= MAX_ROWS else MAX_ROWS - 2
        self._shown, self._rest = result.attractors[:shown], result.attractors[shown:]

        self.heading = _heading(result)
        self.play_columns = self._plays.columns
        self.columns = [*self.play_columns, "share", self._value, "kind"]
        self.rows = [self._row(attractor) for attractor in self._shown] + self._other_rows()
        self.measures = self._measures()
        self.notes = self._notes()

    def _row(self, attractor: "Attractor") -> list[str]:
        share = with_error(attractor.share, attractor.stderr, _RATIO_NOISE)
        if attractor.share == 1:
            share = f"1 (95%: over {fraction(attractor.interval[0], 2)})"
        amount = self._amount(attractor.welfare)
        if attractor.welfare_stderr > self._step:
            amount = with_error(self._sign * attractor.welfare, attractor.welfare_stderr, 0)
        return [*self._plays.cells(attractor.profile), share, amount, attractor.kind]

    def _other_rows(self) -> list[list[str]]:
        result, rows = self._result, []
        blank = [""] * len(self.play_columns)
        if self._rest:
            share = sum(attractor.share for attractor in self._rest)
            mean = sum(attractor.share * attractor.welfare for attractor in self._rest) / share
            kinds = collections.Counter(attractor.kind for attractor in self._rest)
            label = [f"{len(self._rest):,} more", *blank[1:]]
            kind = ", ".join(kind for kind, _ in kinds.most_common())
            rows.append([*label, fraction(share, 4), f"mean {self._amount(mean)}", kind])
        if (average := result.no_limit_average) is not None:
            # An average along orbits is good to a few digits only.
            play = tuple(vector * (vector > 1e-6 * vector.max()) for vector in average.profile)
            cells, share = self._plays.cells(play), fraction(result.no_limit, 4)
            amount = exact(self._sign * average.welfare, 100 * self._step)
            rows.append([*cells, share, amount, "no limit"])
        if result.unresolved:
            rows.append([*blank, fraction(result.unresolved, 4), "", "unresolved"])
        return rows

    def _measures(self) -> list[tuple[str, str, str]]:
        result, known = self._result, self._result.optimum_is_known
        expected = _estimate(result, "expected_welfare")
        best = "optimum" if known else "best found"
        if result.game.costs:
            expected = Estimate(-expected.value, expected.stderr, -expected.high, -expected.low)
            best = "least cost" if known else "least cost found"
        bound = "" if known else " (lower bound)"
        gap, apoa = _estimate(result, "welfare_gap"), _estimate(result, "apoa")
        return [
            _measure(f"expected {self._value}", expected, self._step, self._noise),
            (best, self._amount(result.optimum), ""),
            _measure(f"{self._value} gap{bound}", gap, self._step, self._noise),
            _measure(f"APoA{bound}", apoa, _RATIO_STEP, _RATIO_NOISE),
            *_prices(result),
        ]

    def _notes(self) -> list[str]:
        result, notes = self._result, []
        if (reason := why_undefined(result)) is not None:
            notes.append(f"APoA is undefined: {reason}.")
        if not result.optimum_is_known and result.attractors:
            notes.append(
                "The game is too large to find its optimum, so APoA and the gap are lower bounds "
                "from the best profile found. If you know it, give the game optimum=."
            )
        if result.count < result.requested and _lacking(result) > MAX_UNKNOWN_SHARE:
            notes.append(
                f"Stopped after {result.count:,} of the {result.requested:,} starts requested: so "
                "many have no attractor that more would not give APoA a value."
            )
        kinds = {attractor.kind for attractor in result.attractors}
        notes += [
            f"{kind}: {meaning.format(value=self._value)}."
            for kind, meaning in _KINDS.items()
            if kind in kinds
        ]
        if (average := result.no_limit_average) is not None:
            start, end = average.window
            notes.append(
                f"no limit: these starts keep moving. The row gives their play and {self._value} "
                f"averaged over time, typically from t = {start:.4g} to {end:.4g}. It is no part "
                "of APoA."
            )
        if result.unresolved:
            notes.append("unresolved: out of steps, or at a point not confirmed to be at rest.")
        if _lacking(result):
            notes.append(f"Intervals allow any {self._value} for the starts without an attractor.")
        return notes

    def _amount(self, welfare: float) -> str:
        return "unknown" if math.isnan(welfare) else exact(self._sign * welfare, self._step)


def why_undefined(result: "Basins") -> str | None:
    """Why APoA has no point value, or None if it has one."""
    if not math.isnan(result.apoa):
        return None
    reasons = []
    if (lacking := _lacking(result)) > MAX_UNKNOWN_SHARE:
        reasons.append(
            f"{100 * float(fraction(lacking)):.12g}% of the starts have no attractor "
            f"(at most {MAX_UNKNOWN_SHARE:.0%} may lack one)"
        )
    if result.game.costs:
        if result.optimum >= 0:
            reasons.append("the least cost is not positive")
    elif result.optimum <= 0:
        reasons.append("the optimum is not positive")
    elif not reasons or result.expected_welfare_interval[1] <= 0:
        reasons.append("expected welfare is not positive")
    return ", and ".join(reasons)


def _heading(result: "Basins") -> list[str]:
    game = result.game
    if game.is_one_population:
        size = f"one population with {counted(game.shape[0], 'action')}"
    elif 2 <= len(game.shape) <= 6:
        size = "×".join(map(str, game.shape)) + " game"
    else:
        size = counted(len(game.shape), "player")
    starts = counted(result.count, "start")
    if result.count < result.requested:
        starts += f" of {result.requested:,}"
    facts = [size, result.dynamics.describe(), starts, counted(len(result.attractors), "attractor")]
    return [line for line in map(printable, [game.title, "; ".join(facts)]) if line]


def _prices(result: "Basins") -> list[tuple[str, str, str]]:
    """PoS and PoA, if they are known. They bound APoA only when every limit is Nash."""
    kinds = {attractor.kind for attractor in result.attractors}
    all_nash = kinds and "non_nash" not in kinds and result.dynamics.rests_at != "quantal"
    if not (all_nash and result.optimum_is_known) or result.no_limit:
        return []
    found = prices(result.game, quick=True)
    rows = [("PoS", found.stability, "best"), ("PoA", found.anarchy, "worst")]
    return [
        (name, exact(ratio, _RATIO_STEP), f"at the {which} Nash equilibrium")
        for name, ratio, which in rows
        if found.complete and not math.isnan(ratio)
    ]


def _measure(name: str, estimate: Estimate, step: float, noise: float) -> tuple[str, str, str]:
    value, stderr = estimate[:2]
    if math.isnan(value):
        return name, "undefined", interval(estimate, step)
    if stderr > noise:
        return name, with_error(value, stderr, noise), interval(estimate, noise)
    return name, exact(value, step), interval(estimate, step)


def _estimate(result: "Basins", name: str) -> Estimate:
    value, stderr, ends = (getattr(result, name + part) for part in ("", "_stderr", "_interval"))
    return Estimate(value, stderr, *ends)


def _lacking(result: "Basins") -> float:
    return min(result.no_limit + result.unresolved, 1.0)


def _welfare_steps(result: "Basins") -> tuple[float, float]:
    """The step to show welfare in, and the size below which it is rounding.

    Both follow the range of welfare, not its size, so that a large constant hides no difference.
    """
    game = result.game
    low, high = (float(bound) for bound in game.social.total_bounds())
    size = max(abs(low), abs(high))
    if high - low <= 1e-12 * size:
        # Welfare is constant, perhaps 0: only the payoffs that add up to it can give a scale.
        size = max(size, float(game.incentives.normalised()[1]))
        return 1e-6 * size, 1e-6 * size
    # One ruinous profile that nobody reaches must not set the scale.
    reached = [result.optimum, *(attractor.welfare for attractor in result.attractors)]
    noise = max(1e-14 * size, 1e-300)
    spread = max(reached) - min(reached)
    return max(1e-5 * (spread if spread > 1e3 * noise else high - low), noise), noise

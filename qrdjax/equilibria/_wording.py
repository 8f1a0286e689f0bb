"""Writes a game's static facts as plain text."""

import io
import math
from typing import TYPE_CHECKING

import numpy as np
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from .._text import counted, printable
from ..games._game import Game
from ._nash import Equilibrium
from ._phrases import Plays, exact

if TYPE_CHECKING:
    from ._summary import Summary

_WIDTH = 100
_MOST_ROWS = 16
_WORST_ROWS = 3
_MOST_LISTED = 8
_MEANINGS = {
    "weak": "some player has a best reply that it does not play",
    "quasi-strict": "every best reply is played, but the equilibrium is not regular",
    "marginal": "linearisation does not decide stability, as at a centre or a weak equilibrium",
    "not at rest": "this dynamic moves away from the profile itself",
}
_ANSWERS = {True: "yes", False: "no", None: "not known"}


def shown(count: int) -> list[int]:
    """The equilibria that are printed: all of a short list, else the best and the worst."""
    if count <= _MOST_ROWS:
        return list(range(count))
    return [*range(_MOST_ROWS - _WORST_ROWS - 1), *range(count - _WORST_ROWS, count)]


def text(summary: "Summary") -> str:
    game, plays = summary.game, Plays(summary.game)
    facts = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for row in _structure(summary) + _selection(summary, plays) + _prices(summary):
        facts.add_row(*map(Text, row))
    heading = [line for line in (printable(game.title), _size(game)) if line]
    blocks = [Text("\n".join(heading)), Text("\n".join(_census(summary)))]
    blocks += [_equilibria(summary, plays), facts] if len(summary.equilibria) else [facts]
    blocks.append(Text("\n".join(_notes(summary))))
    page = io.StringIO()
    console = Console(file=page, width=_WIDTH, height=25, color_system=None, force_jupyter=False)
    for block in blocks:
        console.print(block)
        console.line()
    return "\n".join(line.rstrip() for line in page.getvalue().rstrip().split("\n"))


def _size(game: Game) -> str:
    if game.is_one_population:
        return f"One population with {counted(game.shape[0], 'action')}"
    players, least, most = counted(len(game.shape), "player"), min(game.shape), max(game.shape)
    if 1 < len(game.shape) <= 6:
        return f"{players}, {'×'.join(map(str, game.shape))} actions"
    return f"{players} with {f'{least} to ' * (least < most)}{counted(most, 'action')}"


def _census(summary: "Summary") -> list[str]:
    found, sets = summary.equilibria, summary.equilibria.components
    line = f"Nash equilibria: {len(found):,}" + ("" if found.complete else " found")
    if _has_sets(summary):
        line += f" extreme ones, in {counted(len(sets or ()), 'connected set')}"
    if summary.pure_count is not None:
        line += f" ({summary.pure_count:,} pure, {summary.strict_count:,} strict)"
    if not found.complete:
        return [f"{line}.", f"Left out: {found.left_out}."]
    return [
        f"{line}. " + ("There are no others." if not _has_sets(summary) else "None is left out.")
    ]


def _has_sets(summary: "Summary") -> bool:
    sets = summary.equilibria.components
    return sets is not None and len(sets) < len(summary.equilibria)


def _equilibria(summary: "Summary", plays: Plays) -> Table:
    found, game = summary.equilibria, summary.game
    sets = found.components if _has_sets(summary) else None
    set_of = {index: number + 1 for number, members in enumerate(sets or ()) for index in members}
    table = Table(box=None, pad_edge=False)
    last = ["cost" if game.costs else "welfare", "kind", *["set"] * bool(sets)]
    table.add_column("#", no_wrap=True)
    for name in ["population"] if game.is_one_population else plays.columns:
        table.add_column(Text(name), overflow="fold")
    for name in last:
        table.add_column(name, no_wrap=True)
    table.add_column(
        Text(f"under {printable(summary.dynamics.describe())}"), min_width=11, overflow="fold"
    )
    previous = -1
    for index in shown(len(found)):
        if index > previous + 1:
            table.add_row("…", f"{index - previous - 1:,} more")
        equilibrium, previous = found[index], index
        cells = [str(index + 1), *plays.cells(equilibrium.profile)]
        cells += [_amount(summary, equilibrium.welfare), _kind(equilibrium)]
        cells += [str(set_of[index])] if sets else []
        table.add_row(*map(Text, cells), summary.stability[index].replace("_", " "))
    return table


def _kind(equilibrium: Equilibrium) -> str:
    if equilibrium.pure:
        return "strict" if equilibrium.strict else "weak"
    if equilibrium.regular:
        return "regular"
    return "quasi-strict" if equilibrium.quasi_strict else "weak mixed"


def _notes(summary: "Summary") -> list[str]:
    rows = shown(len(summary.equilibria))
    words = {_kind(summary.equilibria[index]).removesuffix(" mixed") for index in rows}
    words |= {summary.stability[index].replace("_", " ") for index in rows}
    return [f"{word}: {meaning}." for word, meaning in _MEANINGS.items() if word in words]


def _structure(summary: "Summary") -> list[tuple[str, str]]:
    potential, perfect = summary.potential, _ANSWERS[summary.perfectly_regular]
    if potential is None:
        kind = "none, exact or weighted"
    elif potential.exact:
        kind = "exact"
    else:
        kind = f"weighted, with weights {_listed([f'{w:.6g}' for w in potential.weights])}"
    if potential is not None and math.prod(summary.game.shape) <= 16:
        table = potential.table
        step = 1e-6 * float(abs(table).max() or 1)
        form = "xᵀSx / 2 with S = " if summary.game.is_one_population else ""
        kind += f"; Φ = {form}{_nested(table, step)}"
    if summary.perfectly_regular is False:
        exact_one = potential is not None and potential.exact
        perfect += " (a restriction has an irregular equilibrium)" if exact_one else ""
        perfect += "" if exact_one else " (it needs an exact potential)"
    restricted = "not looked for in a game this large"
    if summary.restricted_count is not None:
        restricted = f"{summary.restricted_count:,}"
        if summary.restricted_left_out:
            restricted += f" found; left out: {summary.restricted_left_out}"
        elif summary.restricted_are_corners:
            restricted += " extreme ones"
    return [
        ("Degenerate", _ANSWERS[summary.equilibria.degenerate]),
        ("All equilibria regular", _ANSWERS[summary.regular]),
        ("Restricted equilibria", restricted),
        ("Potential", kind),
        ("Perfectly regular (PRPG)", perfect),
    ]


def _selection(summary: "Summary", plays: Plays) -> list[tuple[str, str]]:
    game, dominant = summary.game, _listed([f"#{i + 1}" for i in summary.payoff_dominant]) or "none"
    if not summary.payoff_dominance_is_certain:
        dominant = f"{dominant} among those found" if len(summary.equilibria) else "not known"
    rows = [("Payoff-dominant", dominant)]
    for reading, actions in summary.risk_dominant.items():
        play = "none"
        if actions is not None:
            pairs = zip(game.shape, actions, strict=True)
            profile = tuple(np.arange(count) == action for count, action in pairs)
            play = f"({', '.join(plays.cells(profile))})"
        rows.append((f"Risk-dominant, {reading}", play))
    return rows


def _prices(summary: "Summary") -> list[tuple[str, str]]:
    prices, costs = summary.prices, summary.game.costs

    def ratio(value: float, which: str, bound: str) -> str:
        if not math.isnan(value):
            # No equilibrium can do better than the optimum.
            known = prices.complete or (which == "best" and value == 1)
            return exact(value, 1e-5) if known else f"{bound} {exact(value, 1e-5)}"
        if math.isnan(prices.optimum):
            return "not known"
        if prices.optimum >= 0 if costs else prices.optimum <= 0:
            return f"undefined: the {'least cost' if costs else 'optimum'} is not positive"
        if math.isnan(prices.best_welfare) or (which == "best" and not prices.complete):
            return "not known"
        return f"undefined: the {which} equilibrium's welfare is not positive"

    optimum = "not known; if you know it, give the game optimum="
    if not math.isnan(prices.optimum):
        optimum = _amount(summary, prices.optimum)
    return [
        ("Least cost" if costs else "Optimum welfare", optimum),
        ("Price of stability (PoS)", ratio(prices.stability, "best", "at most")),
        ("Price of anarchy (PoA)", ratio(prices.anarchy, "worst", "at least")),
    ]


def _amount(summary: "Summary", welfare: float) -> str:
    """Welfare or cost, with enough digits that a large constant hides no difference."""
    values = np.append(summary.equilibria.welfare, summary.prices.optimum)
    values = values[np.isfinite(values)]
    size = float(abs(values).max())
    spread = np.ptp(values) if np.ptp(values) > 1e-12 * size else size
    step = 1e-4 * min(spread or 1, abs(welfare) or np.inf)
    return exact(-welfare if summary.game.costs else welfare, step)


def _listed(items: list[str]) -> str:
    rest = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")


def _nested(values: np.ndarray, step: float) -> str:
    if not values.ndim:
        return exact(float(values), step)
    return f"[{', '.join(_nested(part, step) for part in values)}]"

"""Several dynamics on the same starts."""

import collections
import functools
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from .._dynamics.base import AbstractDynamics
from .._inputs import instance
from .._measures import Estimate
from .._text import counted, printable
from ..games._game import Game
from .pairing import Difference, common_outcomes, difference
from .phrases import Plays, with_error
from .register import NO_LIMIT
from .result import Basins
from .run import basins, concrete
from .sheet import MAX_ROWS, why_undefined

if TYPE_CHECKING:
    import pandas


def compare(
    game: Game,
    dynamics: Sequence[AbstractDynamics] | Mapping[str, AbstractDynamics],
    starts: Any = None,
    seed: Any = 0,
    **options: Any,
) -> "Comparison":
    """Runs several dynamics on the same starts, and sets each against the first, start for start.

    Args:
        dynamics: A list of at least two, or a dictionary from names to them.
        starts, seed, options: As for `basins`, except `precision`.
    """
    instance(dynamics, Sequence | Mapping, "dynamics", "[qj.QRD(0), qj.QRD(1)]")  # pyright: ignore[reportArgumentType]
    if len(dynamics) < 2:
        raise ValueError(f"dynamics must hold at least two to compare, but holds {len(dynamics)}")
    if options.get("precision") is not None:
        raise ValueError(
            "compare needs the same starts for all dynamics: give starts, not precision"
        )
    # Checked before any of them runs.
    rules = dynamics.values() if isinstance(dynamics, Mapping) else dynamics
    rules = [concrete(game, rule)[1] for rule in rules]
    given = map(str, dynamics) if isinstance(dynamics, Mapping) else (r.describe() for r in rules)
    names = list(given)
    uses = collections.Counter(names)
    names = [name if uses[name] == 1 else f"{name} #{i + 1}" for i, name in enumerate(names)]
    results = [basins(game, rule, starts, seed, **options) for rule in rules]
    return Comparison(dict(zip(names, results, strict=True)))


class Comparison(Mapping[str, Basins]):
    """A mapping from each dynamic's name to its `Basins`. A position serves as a name too.

    Attributes:
        profiles: The distinct attractors of all the runs, largest share first.
    """

    def __init__(self, results: dict[str, Basins]):
        self._names, self._results = list(results), list(results.values())
        self.profiles, self._outcomes = common_outcomes(self._results)

    def __getitem__(self, name: str | int) -> Basins:
        return self._results[self._position(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def difference(self, name: str | int, baseline: str | int = 0) -> Difference:
        """One dynamic's results less another's, with paired errors."""
        new, old = self._position(name), self._position(baseline)
        outcomes = self._outcomes[new], self._outcomes[old]
        return difference(self._results[new], self._results[old], outcomes, len(self.profiles))

    @functools.cached_property
    def differences(self) -> dict[str, Difference]:
        """Every later dynamic less the first."""
        return {name: self.difference(name) for name in self._names[1:]}

    def to_frame(self) -> "pandas.DataFrame":
        """One row for each measure and dynamic, with its difference from the first dynamic."""
        import pandas  # slow to import, and most runs do without it

        parts = ["", "_stderr", "_low", "_high"]
        columns = ["measure", "dynamics", "value", "stderr", *("difference" + p for p in parts)]
        rows = [
            (measure, name, *value, *change)
            for measure, values, changes in self._measures(None)
            for name, value, change in zip(
                self._names, values, [[np.nan] * 4, *changes], strict=True
            )
        ]
        return pandas.DataFrame(rows, columns=pandas.Index(columns))

    def __repr__(self) -> str:
        heading, tables, notes = self._page()
        return "\n\n".join([heading, *(table.to_string() for table in tables), *notes])

    def _repr_html_(self) -> str:
        heading, tables, notes = self._page()
        return "\n".join(
            [
                '<div class="tex2jax_ignore mathjax_ignore">',
                f"<p><strong>{escape(heading)}</strong></p>",
                *(table.to_html() for table in tables),
                *(f"<p>{escape(note)}</p>" for note in notes),
                "</div>",
            ]
        )

    def _position(self, name: str | int) -> int:
        if name in self._names:
            return self._names.index(name)  # pyright: ignore[reportArgumentType]
        if isinstance(name, int | np.integer) and -len(self) <= name < len(self):
            return int(name)
        raise KeyError(f"there is no dynamic {name!r}; the names are {self._names}")

    def _measures(self, most: int | None) -> Iterator[tuple[str, list[Any], list[Estimate]]]:
        """Each measure's name, its value and error in every run, and its differences."""
        results, changes = self._results, list(self.differences.values())
        game, unknown = results[0].game, (np.nan, np.nan)
        welfare = [(r.expected_welfare, r.expected_welfare_stderr) for r in results]
        gains = [change.expected_welfare for change in changes]
        if game.costs:
            costs = [Estimate(0 - g.value, g.stderr, -g.high, -g.low) for g in gains]
            yield "expected cost", [(-value, stderr) for value, stderr in welfare], costs
        else:
            yield "expected welfare", welfare, gains
        yield "APoA", [(r.apoa, r.apoa_stderr) for r in results], [c.apoa for c in changes]
        shares, plays = [self._shares(position) for position in range(len(self))], Plays(game)
        for index, profile in enumerate(self.profiles[:most]):
            play = (
                plays.in_full(profile) if most is None else f"({', '.join(plays.cells(profile))})"
            )
            yield f"share of {play}", [s[index] for s in shares], [c.shares[index] for c in changes]
        if any(result.no_limit for result in results):
            yield "no limit", [s[-1] for s in shares], [change.no_limit for change in changes]
        yield "limit differs", [unknown] * len(self), [change.changed for change in changes]

    def _shares(self, position: int) -> np.ndarray:
        """One run's share and its error for each of `profiles`, and last for no limit."""
        result = self._results[position]
        counts, labels = result._census.counts, result._label_of_slot
        hits = np.zeros((len(counts), len(self.profiles) + 1))
        np.add.at(hits.T, self._outcomes[position][labels[labels >= 0]], counts.T[labels >= 0])
        hits[:, -1] = counts[:, NO_LIMIT]
        return np.array(result._shares(hits)[:2]).T

    def _page(self) -> tuple[str, list["pandas.DataFrame"], list[str]]:
        import pandas

        names, measures = [printable(name) for name in self._names], list(self._measures(MAX_ROWS))

        def table(rows: list[Any], part: int, columns: list[str]) -> "pandas.DataFrame":
            cells = [[_cell(*estimate[:2]) for estimate in row[part]] for row in rows]
            return pandas.DataFrame(
                cells, pandas.Index([row[0] for row in rows]), pandas.Index(columns)
            )

        against = [f"({name}) − ({names[0]})" for name in names[1:]]
        tables = [table(measures[:-1], 1, names), table(measures, 2, against)]
        notes = []
        if (hidden := len(self.profiles) - MAX_ROWS) > 0:
            notes.append(f"to_frame() also has the shares of {counted(hidden, 'more attractor')}.")
        for name, result in zip(names, self._results, strict=True):
            if (reason := why_undefined(result)) is not None:
                notes.append(f"{name}: APoA is undefined: {reason}.")
            if result.unresolved:
                notes.append(
                    f"{name}: {100 * result.unresolved:.3g}% of the starts are unresolved."
                )
            if result.count < result.requested:
                notes.append(f"{name}: only the first {counted(result.count, 'start')} ran.")
        if not self._results[0].optimum_is_known:
            notes.append(
                "The optimum is unknown: APoA is a lower bound from the best profile found."
            )
        title = printable(self._results[0].game.title)
        facts = f"{len(self)} dynamics on the same {counted(self._results[0].requested, 'start')}"
        return f"{title}: {facts}" if title else facts, tables, notes


def _cell(value: float, stderr: float) -> str:
    if np.isnan(value):
        return "undefined"
    return with_error(value, stderr, 1e-300) if stderr > 1e-9 * abs(value) else f"{value:z.9g}"

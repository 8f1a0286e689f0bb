"""Gathers every static fact about a game."""

import dataclasses
from typing import Any

import numpy as np

from .._dynamics.base import AbstractDynamics
from .._dynamics.qrd import QRD
from .._plain import for_json
from ..games._game import Game
from ..games._profiles import stack
from . import _wording
from ._methods import find
from ._nash import Equilibria
from ._potential import Potential, all_regular, has_pure_tie, weighted_potential
from ._prices import Prices, prices_among
from ._selection import dominant_among, has_pairwise_reading, risk_dominant
from ._stability import Verdict, checked_dynamics, stabilities
from ._tables import Table, concrete, has_table, pure_profiles

# Bounds the cost of linearising. The equilibria that are printed are always judged.
_STABILITY_WORK = 2e6
_MOST_POTENTIAL_ENTRIES = 10_000


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """A game's static facts. It prints as a report. None stands for what is not known."""

    game: Game
    dynamics: AbstractDynamics
    equilibria: Equilibria
    stability: dict[int, Verdict]  # by index into `equilibria`
    pure_count: int | None
    strict_count: int | None
    restricted_count: int | None  # how many were found; None if they were not looked for
    restricted_left_out: str
    restricted_are_corners: bool  # whether some of those counted are extreme points of sets
    potential: Potential | None  # None if there is none
    regular: bool | None  # whether every Nash equilibrium is
    perfectly_regular: bool | None
    payoff_dominant: tuple[int, ...]  # indices into `equilibria`
    payoff_dominance_is_certain: bool
    risk_dominant: dict[str, tuple[int, ...] | None]  # by each reading that applies
    prices: Prices

    def __repr__(self) -> str:
        return _wording.text(self)

    def to_dict(self) -> dict[str, Any]:
        """The same facts in plain types, ready for JSON."""
        game, found, potential = self.game, self.equilibria, self.potential
        equilibria = [
            vars(equilibrium) | {"stability": self.stability.get(index)}
            for index, equilibrium in enumerate(found)
        ]
        if potential is not None:
            table = potential.table if has_table(game, _MOST_POTENTIAL_ENTRIES) else None
            potential = {"exact": potential.exact, "weights": potential.weights, "table": table}
        about = {name: getattr(game, name) for name in ("title", "players", "actions", "costs")}
        facts = {name: value for name, value in vars(self).items() if name != "game"}
        facts |= {"dynamics": self.dynamics.describe(), "equilibria": equilibria}
        facts |= {"potential": potential, "prices": vars(self.prices)}
        del facts["stability"]
        for name in ("complete", "left_out", "degenerate", "components"):
            facts[name] = getattr(found, name)
        return for_json(about | facts)


def summary(game: Game, dynamics: AbstractDynamics | None = None) -> Summary:
    """Equilibria, potential, regularity, dominance and prices, with what was left out of each.

    Stability is judged under `dynamics`: by default the replicator equation.
    """
    game, dynamics = concrete(game), checked_dynamics(QRD(1) if dynamics is None else dynamics)
    found = find(game)
    equilibria, potential = Equilibria(game, found), weighted_potential(game)
    tabled = has_table(game)
    tied = pure_profiles(Table.of(game))[1] if tabled else None

    may_be_perfect = potential is not None and potential.exact and not has_pure_tie(game)
    restricted = find(game, restricted=True) if tabled else None
    perfectly_regular = may_be_perfect and all_regular(restricted or found)
    if all_regular(found) is False:
        perfectly_regular = False

    payoff_dominant, certain = dominant_among(game, equilibria)
    readings = ("uniform", "pairwise") if tabled and has_pairwise_reading(game) else ("uniform",)
    return Summary(
        game=game,
        dynamics=dynamics,
        equilibria=equilibria,
        stability=_verdicts(game, dynamics, equilibria),
        pure_count=None if tied is None else len(tied),
        strict_count=None if tied is None else int((~tied).sum()),
        restricted_count=None if restricted is None else len(restricted.nash),
        restricted_left_out="all" if restricted is None else restricted.left_out,
        restricted_are_corners=restricted is not None and not restricted.regular.all(),
        potential=potential,
        regular=all_regular(found),
        perfectly_regular=perfectly_regular,
        payoff_dominant=tuple(payoff_dominant.tolist()),
        payoff_dominance_is_certain=certain,
        risk_dominant={reading: risk_dominant(game, reading) for reading in readings},
        prices=prices_among(game, equilibria),
    )


def _verdicts(game: Game, dynamics: AbstractDynamics, found: Equilibria) -> dict[int, Verdict]:
    most = int(_STABILITY_WORK // (game.incentives.work * sum(game.shape)))
    judged = np.union1d(np.arange(min(len(found), most)), _wording.shown(len(found))).astype(int)
    if not len(judged):
        return {}
    results = stabilities(game, dynamics, stack(tuple(part[judged] for part in found.profiles)))
    return {int(index): result.verdict for index, result in zip(judged, results, strict=True)}

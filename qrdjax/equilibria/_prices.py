"""The prices of anarchy and of stability."""

import dataclasses

import numpy as np

from .._measures import Estimate, price_of_anarchy
from ..games._diagonal import Diagonal
from ..games._game import Game, check_given_optimum
from ..games._population import Population
from ._nash import Equilibria, nash_equilibria
from ._tables import concrete


@dataclasses.dataclass(frozen=True)
class Prices:
    """The optimum over the welfare of the worst and the best equilibrium, or cost over least cost.

    A ratio is NaN where it is undefined. Unless `complete`, only some equilibria were seen: the
    true price of anarchy is at least `anarchy`, and that of stability at most `stability`.
    """

    anarchy: float
    stability: float
    complete: bool
    worst_welfare: float
    best_welfare: float
    optimum: float
    left_out: str


def prices(game: Game, quick: bool = False) -> Prices:
    """PoA and PoS over all Nash equilibria, mixed ones included. `quick` leaves out slow work."""
    game = concrete(game)
    return _of_diagonal(game) or prices_among(game, nash_equilibria(game, quick=quick))


def prices_among(game: Game, found: Equilibria) -> Prices:
    # Along a set of equilibria welfare is linear for each player, so the corners bound it.
    left_out, sets = found.left_out, found.components
    if sets is not None and len(sets) < len(found) and _is_curved(game):
        left_out = "the welfare inside sets of equilibria"
    return _of_diagonal(game) or _prices(game, found.welfare, left_out)


def _is_curved(game: Game) -> bool:
    """Whether a population's welfare differs from its mean payoff by more than a linear term."""
    if not isinstance(game.social, Population) or game.own_welfare is None:
        return False
    extra = game.social.matrix - game.payoffs[0]
    curvature = extra - extra[:1] - extra[:, :1] + extra[0, 0]
    return bool(abs(curvature + curvature.T).max() > 1e-14 * abs(game.payoffs).max())


def _of_diagonal(game: Game) -> Prices | None:
    """With positive payoffs, the equilibrium on each set of actions pays 1 / Σ(1 / u) to each."""
    own = game.incentives
    if not isinstance(own, Diagonal) or own.bonus is not None or game.own_welfare is not None:
        return None
    if own.diagonal.min() <= 0:
        return None
    return _prices(game, 2 * np.array([1 / (1 / own.diagonal).sum(), own.diagonal.max()]), "")


def _prices(game: Game, welfare: np.ndarray, left_out: str) -> Prices:
    check_given_optimum(game, welfare.max(initial=-np.inf))
    optimum = game.optimum
    if optimum is None:
        optimum = np.nan
        left_out = "; ".join(filter(None, [left_out, "the optimum (give the game `optimum=`)"]))
    ends = np.array([welfare.min(), welfare.max()] if len(welfare) else [np.nan] * 2)
    exact = Estimate(ends, 0 * ends, ends, ends)
    anarchy, stability = price_of_anarchy(exact, np.float64(optimum), costs=game.costs).value
    worst, best = ends.tolist()
    return Prices(
        float(anarchy), float(stability), not left_out, worst, best, float(optimum), left_out
    )

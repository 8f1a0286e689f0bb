"""Payoff dominance and risk dominance."""

from typing import Literal

import numpy as np

from ..games._game import Game
from ._nash import Equilibria, Equilibrium, nash_equilibria
from ._regularity import qualities
from ._search import pure_profile
from ._tables import EPSILON, Table, concrete, has_table, pure_profiles


def payoff_dominant(game: Game, *, among: Literal["all", "pure"] = "all") -> list[Equilibrium]:
    """The equilibria that pay every player at least as much as any other equilibrium does.

    With `among="all"` it raises ValueError if that depends on equilibria that are out of reach.
    """
    if among not in ("all", "pure"):
        raise ValueError(f"among must be 'all' or 'pure', but got {among!r}")
    game = concrete(game)
    found = nash_equilibria(game, quick=among == "pure" and has_table(game, 400_000))
    if among == "pure":
        rivals = np.flatnonzero(found.is_pure)
        if len(rivals) < len(pure_profiles(Table.of(game))[0]):
            raise ValueError(f"there are too many pure equilibria to compare: {found.left_out}")
        return [found[index] for index in rivals[dominant(found.payoffs[rivals])]]
    best, certain = dominant_among(game, found)
    if not certain:
        raise ValueError(
            f"payoff dominance depends on what was left out: {found.left_out}. "
            "Use among='pure' to compare the pure equilibria only"
        )
    return [found[index] for index in best]


def dominant_among(game: Game, found: Equilibria) -> tuple[np.ndarray, bool]:
    """The indices of those that dominate the list, and whether they dominate all equilibria."""
    best = dominant(found.payoffs)
    if found.complete or not len(best) or not has_table(game):
        return best, found.complete
    # No equilibrium, seen or not, can beat a profile that gives everyone their greatest payoff.
    greatest = game.payoffs.reshape(len(game.shape), -1).max(1)
    return best, len(dominant(np.stack([found.payoffs[best[0]], greatest]))) == 2


def dominant(payoffs: np.ndarray) -> np.ndarray:
    if not len(payoffs):
        return np.zeros(0, int)
    best = payoffs.max(0)
    doubt = 8 * EPSILON * abs(best) + 1e-12 * (best - np.median(payoffs, 0))
    return np.flatnonzero((payoffs >= best - doubt).all(1))


def risk_dominant(game: Game, reading: Literal["uniform", "pairwise"]) -> tuple[int, ...] | None:
    """The actions of the risk-dominant pure equilibrium, or None if there is none.

    The readings agree in a symmetric 2×2 coordination game, and can differ elsewhere.

    Args:
        reading: With `"uniform"`, each action is the only best reply to uniform play by the
            others. With `"pairwise"`, for two players or one population, it is the strict
            equilibrium with the greater product of deviation losses against each other strict one.
    """
    if reading not in ("uniform", "pairwise"):
        raise ValueError(f"reading must be 'uniform' or 'pairwise', but got {reading!r}")
    game = concrete(game)
    return _against_uniform(game) if reading == "uniform" else _pairwise(game)


def has_pairwise_reading(game: Game) -> bool:
    return len(game.shape) == 2 or game.is_one_population


def _against_uniform(game: Game) -> tuple[int, ...] | None:
    payoffs, _ = game.incentives.normalised()
    uniform = payoffs.mask / payoffs.mask.sum(1, keepdims=True)
    u = np.where(payoffs.mask, payoffs.vectors(uniform), -np.inf)
    doubt = EPSILON * (256 + 8 * abs(payoffs.baseline(uniform)))
    if ((u >= (u.max(1) - doubt)[:, None]).sum(1) > 1).any():
        return None
    actions = u.argmax(1)
    nash = qualities(payoffs, pure_profile(actions[None], u.shape[1])).nash[0]
    return tuple(actions.tolist()) if nash else None


def _pairwise(game: Game) -> tuple[int, ...] | None:
    if not has_pairwise_reading(game):
        raise ValueError(
            "the pairwise reading is for two players or one population, "
            f"but the game has {len(game.shape)}; use 'uniform'"
        )
    table = Table.of(game)
    actions, tied = pure_profiles(table)
    strict = actions[~tied]
    # Entry [a, b] is for a player who stays with equilibrium a, and does not switch to b.
    least, most = np.zeros((2, len(strict), len(strict)))
    for k in range(len(game.shape)):
        own, noise = (part[strict[:, k], strict[:, -1 - k, None]] for part in table.own_first(k))
        loss = own.diagonal()[:, None] - own + np.eye(len(strict)) * abs(own).max(initial=1)
        doubt = noise + noise.diagonal()[:, None]
        least += np.log(loss - doubt)
        most += np.log(loss + doubt) + 4 * EPSILON * (1 + abs(np.log(loss)))
    wins = np.flatnonzero(((least > most.T) | np.eye(len(strict), dtype=bool)).all(1))
    return tuple(strict[wins[0]].tolist()) if len(wins) else None

"""What players could gain by deviating. It runs in NumPy float64 and in JAX."""

from typing import Any

import numpy as np
from jaxtyping import Float

from .._arrays import Array, across_lanes, namespace
from .._inputs import instance
from ..games._game import Game
from ..games._payoffs import AbstractPayoffs, Stacked
from ..games._profiles import checked_profile, stack


def nash_gap(game: Game, profile: Any) -> Float[Array, "*batch"]:
    """The most that any player gains by deviating alone, in the game's own units.

    It is 0 exactly at Nash equilibria. `profile` may be a batch, with one (..., m_k) array per
    player, and either argument may be traced.
    """
    instance(game, Game, "game", "qj.Game(payoffs)")
    x = stack(checked_profile(profile, game.shape, "profile"))
    # Normalising first keeps large constants from swamping float32.
    payoffs, scale = game.incentives.normalised()
    return scale * (x * shortfalls(payoffs, x, padding=0.0)).sum(1).max(0)


def shortfalls(payoffs: AbstractPayoffs, x: Stacked, padding: float = np.inf) -> Stacked:
    """How much less each action pays against `x` than its player's best reply."""
    u = payoffs.vectors(x)
    xp, mask = namespace(u), across_lanes(payoffs.mask, u)
    return xp.where(mask, xp.where(mask, u, -np.inf).max(1, keepdims=True) - u, padding)

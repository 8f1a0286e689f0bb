"""The families of games in Sakos et al. (ICLR 2024). They accept traced parameters."""

from typing import Any, Literal

import numpy as np

from .._arrays import Array, namespace
from .._inputs import real_array, real_scalar
from ._diagonal import Diagonal
from ._game import Game


def diagonal(u: Any, **options: Any) -> Game:
    """Both players get `u[i]` if both play i, and 0 otherwise. It is never made dense."""
    return Game(Diagonal(_payoff_list(u)), **options)


def risky_diagonal(
    u: Any, risk: Any, *, risky: Literal["last", "all-but-first"] = "last", **options: Any
) -> Game:
    """A diagonal game in which a player loses `risk` if its risky action is not matched.

    The game is symmetric: only the player who took the risk pays.
    """
    u, risk = _payoff_list(u), real_scalar(risk, "risk")
    if risky not in ("last", "all-but-first"):
        raise ValueError(f"risky must be 'last' or 'all-but-first', but got {risky!r}")
    loss = risk * (np.arange(len(u)) >= (len(u) - 1 if risky == "last" else 1))
    return Game(Diagonal(u + loss, -namespace(loss).stack([loss, loss])), **options)


def coordination(w: Any, beta: Any, **options: Any) -> Game:
    """Γ(w, β): the symmetric game with A = [[1, 0], [β, w]]."""
    return Game.symmetric(_two_by_two(w, beta), **options)


def identical_interest(w: Any, beta: Any, **options: Any) -> Game:
    """ID(w, β): both players are paid [[1, 0], [β, w]]."""
    return Game.common_interest(_two_by_two(w, beta), **options)


def _two_by_two(w: Any, beta: Any) -> list[list[Any]]:
    return [[1.0, 0.0], [real_scalar(beta, "beta"), real_scalar(w, "w")]]


def _payoff_list(u: Any) -> Array:
    u = real_array(u, "u")
    if u.ndim != 1 or u.size == 0:
        raise ValueError(f"u must be a vector with one payoff per action, but has shape {u.shape}")
    return u

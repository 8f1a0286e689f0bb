"""Random families of games. A game depends on its family, its size and its seed alone."""

import math
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from ._dense import Dense
from ._diagonal import Diagonal
from ._families import risky_diagonal
from ._game import Game

Seeds = Int[np.ndarray, " games"]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def uniform_numbers(seeds: Seeds, shape: tuple[int, ...]) -> Float[np.ndarray, "*shape games"]:
    """Numbers in (0, 1) for each seed, by SplitMix64.

    NumPy's generators take one seed at a time, and do not promise their streams to later versions.
    """
    steps = np.arange(1, math.prod(shape) + 1, dtype=np.uint64).reshape(*shape, 1)
    bits = _mixed(_mixed(seeds.astype(np.uint64)) + steps * _GOLDEN)
    return ((bits >> 12) + 0.5) * 2.0**-52


def diagonal_games(seeds: Seeds, m: int) -> Game:
    """u₁ … u_{m−1} are sorted uniform draws from (0, m), and u_m = m."""
    return Game(Diagonal(_ladders(seeds, m)))


def risky_diagonal_games(seeds: Seeds, m: int, risk: Any, risky: Any = "last") -> Game:
    """`risky_diagonal` on the payoffs of `diagonal_games`, with one risk for each seed."""
    unit: Any = risky_diagonal(np.zeros(m), 1.0, risky=risky).incentives
    scaled = lambda values: values[..., None] * risk
    return Game(Diagonal(_ladders(seeds, m) + scaled(unit.diagonal), scaled(unit.bonus)))


def common_interest_games(seeds: Seeds, m: int, players: int = 2) -> Game:
    """Every player is paid one table of independent uniform draws from (0, 1)."""
    return Game(Dense.of(np.stack([uniform_numbers(seeds, (m,) * players)] * players)))


def potential_games(seeds: Seeds, m: int, players: int = 2) -> Game:
    """The table of `common_interest_games` is the potential.

    Each player also gets a uniform draw from (0, 1) for each profile of the others.
    """
    potential, *extras = uniform_numbers(seeds, (1 + players,) + (m,) * players)
    own = [potential + extra.take([0], k) for k, extra in enumerate(extras)]
    return Game(Dense.of(np.stack(own)))


def _ladders(seeds: Seeds, m: int) -> Float[np.ndarray, "m games"]:
    lower = np.sort(uniform_numbers(seeds, (m - 1,)), 0)
    return m * np.concatenate([lower, np.ones((1, len(seeds)))])


def _mixed(bits: np.ndarray) -> np.ndarray:
    bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> 31

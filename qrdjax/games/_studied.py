"""Games that are known for what learning does in them."""

from typing import Any

import numpy as np

from .._arrays import namespace
from .._inputs import positive, real_array, real_scalar, whole_number
from ._game import Game

_MOST_ACTIONS = 3000


def spiral(n: int, **options: Any) -> Game:
    """An n×n game of common interest in which fictitious play takes exponentially long.

    The payoffs 1, 2, …, 2n − 1 wind inwards from the last row's first column, and the rest are 0.
    From that corner, fictitious play visits each in turn before it stops at the greatest. It is
    the lower bound of Panageas, Patris, Skoulakis and Cevher (2023). n must be even.
    """
    n = whole_number(n, "n", 2, _MOST_ACTIONS)
    if n % 2:
        raise ValueError(f"n must be even, but got {n}")
    A = np.zeros((n, n))
    for ring in range(n // 2):
        last = n - 1 - ring
        A[[last, ring, ring], [ring, ring, last]] = 4 * ring + np.arange(1, 4)
        if last - ring > 1:
            A[last - 1, last] = 4 * ring + 4
    return Game.common_interest(A, **{"title": f"Spiral, n = {n}"} | options)


def hide_and_seek(n: int, **options: Any) -> Game:
    """Zero-sum with A the n×n identity: the first player wins 1 if it picks the other's place.

    Daskalakis and Pan (2014) bound fictitious play's rate in it, under adversarial ties.
    """
    A = np.eye(whole_number(n, "n", 1, _MOST_ACTIONS))
    return Game.bimatrix(A, 0 - A, **{"title": "Hide and seek"} | options)


def divide_the_dollar(parts: int = 10, **options: Any) -> Game:
    """One population demands 1 to `parts` − 1, and is paid if two demands fit in `parts`."""
    demands = np.arange(1, whole_number(parts, "parts", 2, _MOST_ACTIONS))
    names = {"title": "Divide the dollar", "actions": [demands.tolist()]}
    A = demands[:, None] * (demands[:, None] + demands <= parts)
    return Game.one_population(A, **names | options)


def two_links(slopes: Any = (1, 1), **options: Any) -> Game:
    """Two like players, as one population, choose between links that cost slope × load.

    MWU's orbits in it are those of the two players from a common start. At large steps they
    cycle or are chaotic (Palaiopanos, Panageas and Piliouras, 2017). The slopes may be traced.
    """
    slopes = positive(real_array(slopes, "slopes"), "slopes")
    if slopes.shape != (2,):
        raise ValueError(f"slopes must be two numbers, but has shape {slopes.shape}")
    A = -slopes[:, None] * (1 + np.eye(2))
    return Game.one_population(A, **{"title": "Two links", "costs": True} | options)


def tied_rock_paper_scissors(tie: Any, **options: Any) -> Game:
    """Zero-sum rock, paper, scissors in which a tie pays the first player `tie`.

    For `tie` other than 0, the replicator equation can be chaotic in it (Sato, Akiyama and
    Farmer, 2002). It may be traced.
    """
    tie = real_scalar(tie, "tie")
    A = namespace(tie).asarray([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) + tie * np.eye(3)
    names = {"title": "Rock, paper, scissors", "actions": [["rock", "paper", "scissors"]] * 2}
    return Game.bimatrix(A, 0 - A, **names | options)

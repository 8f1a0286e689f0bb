"""Γ(w, β), to which every symmetric 2×2 coordination game reduces."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from .._arrays import Array, is_traced, namespace, on_device, on_host
from .._inputs import positive, real_array, require
from ..games._game import Game
from ..games._payoffs import Scalar
from ._saddle import deviation_losses


class Reduction(NamedTuple):
    """The Γ(w, β) with a game's orbits. Only `alpha` is unique, and APoA is not preserved."""

    w: Scalar
    beta: Scalar
    alpha: Scalar
    swapped: Bool[Array, ""]  # whether Γ's first action is the game's second


def reduce(game: Game) -> Reduction:
    """Lemma 4.5 of Sakos et al.: the Γ(w, β), with β < 1 ≤ w, that behaves like a symmetric game.

    Order the actions so that A = [[a, c], [b, d]] has d ≥ a. If a > c, the result is the game
    (A − c)/(a − c), so that Γ(w, β) reduces to itself. Otherwise no change of units gives a Γ, and
    the one with w = 2 is chosen.
    """
    losses, crossed = deviation_losses(game)
    A, B = (game if is_traced(game) else on_host(game)).payoffs
    xp = namespace(A)
    slack = 4 * np.finfo(A.dtype).eps * abs(A).max()
    faults = {
        "game must be symmetric, with B = Aᵀ": (abs(A - B.T) > slack).any(),
        "game must reward matching, but its strict equilibria lie off the diagonal": crossed,
    }
    sound = 1.0
    for message, fault in faults.items():
        if not is_traced(fault) and fault:
            raise ValueError(message)
        sound = sound * xp.where(fault, np.nan, 1.0)
    swapped = A[0, 0] > A[1, 1]
    (a, c), (_, d) = xp.where(swapped, A[::-1, ::-1], A) * sound
    at_worse, at_better = xp.where(swapped, losses[0, ::-1], losses[0]) * sound
    w = xp.where(a > c, (d - c) / xp.where(a > c, a - c, 1.0), 2.0) + 0 * at_worse
    beta = 1 - w * at_worse / at_better
    return on_device(Reduction(w, beta, at_better / (at_worse + at_better), swapped))


def alpha(w: Any, beta: Any) -> Float[Array, "..."]:
    """w/(w + 1 − β): the probability of the first action at Γ(w, β)'s mixed equilibrium."""
    w, risk = _checked(w, beta)
    return on_device(w / (w + risk))


def gradient_descent_apoa(w: Any, beta: Any) -> Float[Array, "..."]:
    """APoA of Γ(w, β) at q = 0, in closed form. Arrays broadcast.

    For α ≥ ½ it is the formula of Theorem 4.8, and is below 2.
    """
    w, risk = _checked(w, beta)
    xp = namespace(w, risk)
    # The separatrix is a line, which cuts off a triangle at the riskier equilibrium.
    corner = 2 * (xp.where(w >= risk, risk, w) / (w + risk)) ** 2
    welfare = xp.where(w >= risk, w + (1 - w) * corner, 1 + (w - 1) * corner)
    return on_device(xp.where(w >= 1, w, 1.0) / welfare)


def _checked(w: Any, beta: Any) -> tuple[Array, Array]:
    """w and 1 − β."""
    w = positive(real_array(w, "w"), "w")
    beta = require(real_array(beta, "beta"), lambda beta: beta < 1, "beta must be below 1")
    return w, 1 - beta

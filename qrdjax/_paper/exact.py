"""The data of the paper's 2×2 figures, from the theory, in float64.

x and y are the players' probabilities of the first action, so the payoff-dominant equilibrium is
at the origin.
"""

from collections.abc import Iterable

import jax
import numpy as np
import pandas

from .. import theory
from ..games._families import coordination, identical_interest
from ..games._game import Game

PANEL_QS = (0, 1, 2, 20)
# From 0 to 10, and closest together where the separatrices move most.
STACKED_QS = np.concatenate([np.arange(0, 20) / 10, np.arange(8, 20) / 4, np.arange(10, 21) / 2])
STACKED_BETAS = (0.5, -0.5, -1, -2, -4, -10)
_CURVES = {"stable": theory.stable_manifold, "unstable": theory.unstable_manifold}


def invariants(beta: float) -> pandas.DataFrame:
    """Figures 1 and 8: arcsinh Ψ_q in Γ(2, β) on a grid, and the manifolds, where it is 0."""
    game, along = coordination(2, beta), np.linspace(0.01, 0.99, 121)
    x, y = (grid.ravel() for grid in np.meshgrid(along, along))
    at = [np.stack([p, 1 - p], -1) for p in (x, y)]
    with jax.enable_x64(True):
        heights = [np.asarray(theory.invariant(game, q, at, compressed=True)) for q in PANEL_QS]
    columns = {"w": 2, "beta": beta, "q": 0, "curve": "surface", "x": x, "y": y}
    parts = [
        pandas.DataFrame(columns | {"q": q, "arcsinh_invariant": z})
        for q, z in zip(PANEL_QS, heights, strict=True)
    ]
    curves = manifolds(beta).drop(columns="share").assign(arcsinh_invariant=0.0)
    return pandas.concat([*parts, curves], ignore_index=True)


def manifolds(beta: float) -> pandas.DataFrame:
    """Figures 5 and 9."""
    return _curves(coordination(2, beta), beta, PANEL_QS, _CURVES)


def separatrices(betas: Iterable[float]) -> pandas.DataFrame:
    """Figures 2 and 6."""
    parts = [_curves(coordination(2, beta), beta, STACKED_QS, ["stable"]) for beta in betas]
    return pandas.concat(parts, ignore_index=True)


def identical_interest_manifolds() -> pandas.DataFrame:
    """Figure 7."""
    return _curves(identical_interest(2, -2), -2, STACKED_QS, _CURVES)


def gradient_descent_surface() -> pandas.DataFrame:
    """Figure 3: where the payoff-dominant equilibrium is risk-dominant too, 1 − w ≤ β < 1."""
    w, risk = np.meshgrid(np.geomspace(1, 30, 60), np.linspace(1e-3, 1, 41), indexing="ij")
    w, beta = w.ravel(), (1 - w * risk).ravel()
    with jax.enable_x64(True):
        alpha, apoa = map(
            np.asarray, (theory.alpha(w, beta), theory.gradient_descent_apoa(w, beta))
        )
    return pandas.DataFrame({"w": w, "beta": beta, "alpha": alpha, "apoa": apoa})


def _curves(game: Game, beta: float, qs: Iterable[float], names: Iterable[str]) -> pandas.DataFrame:
    """Each curve for each q, with the share of the payoff-dominant equilibrium."""
    parts = []
    with jax.enable_x64(True):
        for q in qs:
            share = np.asarray(theory.shares(game, q))[1]
            for name in names:
                x, y = (np.asarray(vector)[:, 0] for vector in _CURVES[name](game, q, 201))
                columns = {"w": 2, "beta": beta, "q": q, "curve": name, "x": x, "y": y}
                parts.append(pandas.DataFrame(columns | {"share": share}))
    return pandas.concat(parts, ignore_index=True)

"""The areas on either side of the separatrix, and the welfare that follows from them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from .._arrays import Array, is_traced, on_device, on_host
from .._measures import Estimate, price_of_anarchy
from ..games._game import Game
from ..games._payoffs import Scalar
from ._manifolds import STABLE, branch_logits, sum_range
from ._saddle import Saddle, corners, saddle_of

_DEGREE = 6


def shares(game: Game, q: Any) -> Float[Array, " 2"]:
    """The share of uniform starts that ends at each of `strict_equilibria`.

    Like the rest of the theory, it works under `jit`, `vmap` and `grad`, in the game and in q.
    """
    return _shares(on_device(saddle_of(game, q)))


def expected_welfare(game: Game, q: Any) -> Scalar:
    """The mean welfare at the limits of uniform starts."""
    return on_device(_welfare(game, q))


def apoa(game: Game, q: Any) -> Scalar:
    """The average price of anarchy, by the game's own welfare. It is NaN where undefined."""
    welfare = _welfare(game, q)
    optimum = (game if is_traced(game) else on_host(game)).optimum
    exact = Estimate(welfare, 0 * welfare, welfare, welfare)
    return on_device(price_of_anarchy(exact, optimum, costs=game.costs).value)


def _welfare(game: Game, q: Any) -> Scalar:
    saddle = saddle_of(game, q)
    areas, social = _shares(on_device(saddle)), game.social
    if not is_traced(areas, social):
        areas, social = on_host((areas, social))
    return (areas * social.total(corners(saddle))).sum()


@jax.jit
def _shares(saddle: Saddle) -> Float[Array, " 2"]:
    nodes, rule = _lobatto_rule()
    low, high = np.arcsinh(np.array(sum_range()) / 2)
    panels = 40 if saddle.q.dtype == np.float32 else 100
    places = (np.arange(panels)[:, None] + nodes) / panels
    totals = jnp.asarray(2 * np.sinh(low + (high - low) * places))
    logits = branch_logits(saddle, STABLE[:, None, None], totals)
    gone, left = jax.nn.sigmoid(logits), jax.nn.sigmoid(-logits)
    # A player prevails on ∫ (its way left) d(the other's way gone), as a part of the branch's
    # rectangle. The rule needs no slopes, so a sharp bend at large q costs it little.
    rise = (gone - gone[:, :, :1])[..., ::-1]
    prevails = jnp.einsum("bpik,ij,bpjk->bk", left, jnp.asarray(rule), rise, precision="highest")
    prevails += (1 - gone[:, 0, 0] / 2) * gone[:, 0, 0, ::-1]
    (x, not_x), (y, not_y) = saddle.mixed
    contested = jnp.stack([x * not_y * prevails[0, ::-1], not_x * y * prevails[1]])
    areas = jnp.stack([not_x * not_y, x * y]) + contested.sum(0)
    return areas / areas.sum()


def _lobatto_rule() -> tuple[Float[np.ndarray, " nodes"], Float[np.ndarray, "nodes nodes"]]:
    """Nodes in [0, 1], and the matrix M with ∫ f dg = fᵀMg for polynomials through them."""
    legendre = np.polynomial.Legendre.basis(_DEGREE)
    nodes = np.concatenate([[-1], np.sort(legendre.deriv().roots().real), [1]])
    weights = 2 / (_DEGREE * (_DEGREE + 1) * legendre(nodes) ** 2)
    values = np.polynomial.legendre.legvander(nodes, _DEGREE)
    slopes = values[:, :-1] @ np.polynomial.legendre.legder(np.linalg.inv(values))
    return (nodes + 1) / 2, weights[:, None] * slopes

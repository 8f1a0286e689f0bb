"""The columns that are computed only on request: pure PoA and gradients."""

import equinox as eqx
import jax
import numpy as np

from .._arrays import on_device, on_host
from .._dynamics.base import AbstractDynamics
from .._gradients.sharp import apoa
from .._measures import Estimate, price_of_anarchy
from .._starts.draws import key_of
from ..equilibria._tables import pure_equilibria
from ..games._game import Game
from ..games._many import picked
from ..games._profiles import one_hot
from .plan import Block, Plan
from .rows import Rows


def gradient_column(name: str) -> str:
    return f"d_apoa_d_{name}"


def pure_prices(block: Block) -> Rows:
    games = (picked(block.games, game) for game in range(len(block.seeds)))
    return block.indices, {"pure_poa": np.array([_pure_price(game) for game in games])}


def _pure_price(game: Game) -> float:
    """NaN if there is no pure equilibrium, or the ratio is undefined."""
    actions, optimum = pure_equilibria(game), game.optimum
    if not len(actions) or optimum is None:
        return np.nan
    worst = game.social.total(one_hot(actions.T, max(game.shape)).astype(float)).min()
    exact = Estimate(worst, 0.0, worst, worst)
    return float(price_of_anarchy(exact, np.float64(optimum), costs=game.costs).value)


def gradients(plan: Plan, block: Block, rule: AbstractDynamics) -> Rows:
    """The derivative in each game's arrays, times theirs in each parameter."""
    names = [name for name in plan.gradients if name != "q"]
    slopes = {name: plan.family.slopes(*plan.arguments(block.indices), name) for name in names}
    columns = {gradient_column(name): np.empty(len(block.seeds)) for name in plan.gradients}
    rule = rule.fitted(block.games.shape)
    for game, seed in enumerate(block.seeds.tolist()):
        arguments = on_device(((picked(block.games, game), rule), key_of(seed), plan.distribution))
        in_game, in_rule = on_host(_gradient(*arguments, plan.starts))
        for name in names:
            terms = jax.tree.map(
                lambda slope, gradient: 0.0 if slope is None else (slope * gradient).sum(),
                picked(slopes[name], game),
                in_game,
                is_leaf=lambda node: node is None,
            )
            columns[gradient_column(name)][game] = sum(jax.tree.leaves(terms))
        if "q" in plan.gradients:
            columns[gradient_column("q")][game] = in_rule.q
    return block.indices, columns


@eqx.filter_jit
@eqx.filter_grad
def _gradient(model: tuple[Game, AbstractDynamics], key: jax.Array, distribution, starts: int):  # noqa: ANN001
    return apoa(*model, starts, key, distribution=distribution)

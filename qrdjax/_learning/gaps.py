"""How far a joint distribution of play is from a correlated equilibrium. NumPy or JAX."""

import math
from typing import Any

import numpy as np
from jaxtyping import Float

from .._arrays import Array, contract, namespace
from .._inputs import instance, non_negative, real_array, require
from ..games._dense import Dense
from ..games._game import Game
from ..games._payoffs import AbstractPayoffs
from ..games._population import Population
from ..games._profiles import SUM_TOLERANCE


def cce_gap(game: Game, joint: Any, *, per_player: bool = False) -> Float[Array, "*batch"]:
    """The most that a player gains by ignoring the joint distribution, and playing one action.

    It is at most 0 exactly at coarse correlated equilibria, and at most −s at s-strong ones.

    Args:
        joint: Probabilities of the game's shape, or a batch with leading axes. For one population
            they are over pairs of actions. Either argument may be traced.
        per_player: Whether to give each player's gap, on a last axis.
    """
    gaps = [own.sum(-2).max(-1) for own in swap_gains(game, _checked(game, joint))]
    return _reported(gaps, per_player)


def ce_gap(game: Game, joint: Any, *, per_player: bool = False) -> Float[Array, "*batch"]:
    """The most that a player gains by swapping each action that it is told for another.

    It is 0 exactly at correlated equilibria. The arguments are those of `cce_gap`.
    """
    gaps = [own.max(-1).sum(-1) for own in swap_gains(game, _checked(game, joint))]
    return _reported(gaps, per_player)


def joint_shape(game: Game) -> tuple[int, ...]:
    return game.shape * 2 if game.is_one_population else game.shape


def swap_gains(game: Game, joint: Array) -> list[Float[Array, "*batch told played"]]:
    """For each player, its expected gain from playing one action whenever it is told another."""
    # Normalising first keeps large constants from swamping float32.
    payoffs, scale = game.incentives.normalised()
    xp, shape, gains = namespace(payoffs, joint), joint_shape(game), []
    batch = joint.shape[: joint.ndim - len(shape)]
    for k, table in enumerate(_centred(payoffs)):
        others = math.prod(shape) // shape[k]
        table = xp.moveaxis(table, k, -1).reshape(others, shape[k])
        told = xp.moveaxis(joint, len(batch) + k, len(batch)).reshape(*batch, shape[k], others)
        values = contract(told, table, told.ndim - 1)
        gains.append(scale * (values - xp.diagonal(values, 0, -2, -1)[..., None]))
    return gains


def _centred(payoffs: AbstractPayoffs) -> Array:
    """Each player's table, less any offset that its own action cannot change."""
    if isinstance(payoffs, Population):
        return payoffs.centred[None]
    return payoffs.centred if isinstance(payoffs, Dense) else payoffs.dense()


def _checked(game: Game, joint: Any) -> Array:
    instance(game, Game, "game", "qj.Game(payoffs)")
    joint, shape = non_negative(real_array(joint, "joint"), "joint"), joint_shape(game)
    if joint.shape[-len(shape) :] != shape:
        raise ValueError(f"joint must have the game's shape {shape}, but has {joint.shape}")
    total = require(
        joint.sum(tuple(range(-len(shape), 0))),
        lambda total: abs(total - 1) <= SUM_TOLERANCE,
        "joint must add up to 1",
    )
    return joint / total[(..., *[np.newaxis] * len(shape))]


def _reported(gaps: list[Array], per_player: bool) -> Array:
    stacked = namespace(gaps).stack(gaps, -1)
    return stacked if per_player else stacked.max(-1)

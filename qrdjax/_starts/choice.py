"""Reads what a user asks for as starts."""

from typing import Any

import equinox as eqx
import jax
import numpy as np

from .._arrays import is_traced
from .._inputs import whole_number
from ..games._game import Game
from .designs import AbstractDesign, Grid, GridSource
from .distributions import fitted
from .draws import AbstractDistribution, Uniform, key_of
from .sources import MAX_STARTS, AbstractSource, OwnSource, RandomSource

DEFAULT_STARTS = 100_000


def source_for(
    game: Game, starts: Any, seed: Any, distribution: Any = None, *, open_ended: bool = False
) -> AbstractSource:
    """With `open_ended`, the source holds as many starts as a run could ever want."""
    if is_traced(seed):
        raise ValueError("seed must be concrete here, not traced by jit, vmap or grad")
    key = np.asarray(key_of(seed))
    if isinstance(starts, AbstractDistribution | AbstractDesign | Grid):
        if distribution is not None:
            raise ValueError("starts and distribution are both distributions: give only one")
        starts, distribution = None, starts
    if open_ended and (starts is not None or isinstance(distribution, Grid)):
        raise ValueError(
            "precision chooses the number of starts: give no starts and no grid with it"
        )
    if isinstance(starts, tuple | list) or getattr(starts, "ndim", 0) > 0:
        if distribution is not None:
            raise ValueError("starts are your own profiles, so no distribution can be given")
        return OwnSource(starts, game.shape)
    if isinstance(distribution, Grid):
        if starts is not None:
            raise ValueError("a grid has its own number of points, so starts cannot be given")
        return GridSource(distribution, game.shape)

    if starts is None:
        starts = MAX_STARTS if open_ended else DEFAULT_STARTS
    count = whole_number(starts, "starts", 1, MAX_STARTS)
    _check_concrete(getattr(distribution, "distribution", distribution))
    if isinstance(distribution, AbstractDesign):
        return distribution.source(game, key, count)
    distribution = fitted(Uniform() if distribution is None else distribution, game.shape)
    return RandomSource(distribution, game.incentives.mask, key, count)


def _check_concrete(distribution: Any) -> None:
    if is_traced(distribution):
        raise ValueError("distribution must be concrete here, not traced by jit, vmap or grad")
    # One that was built under jit, or updated by an optimiser, has not been checked.
    arrays = filter(eqx.is_inexact_array, jax.tree.leaves(distribution))
    if any(np.isnan(np.asarray(leaf)).any() for leaf in arrays):
        raise ValueError("distribution holds a NaN")

"""All that the orbits of a 2×2 coordination game depend on: its mixed equilibrium, a saddle."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from .._arrays import Array, across_lanes, is_traced, namespace, on_device, on_host
from .._dynamics.base import AbstractDynamics
from .._dynamics.qrd import QRD
from .._inputs import instance
from ..games._game import Game
from ..games._payoffs import Stacked
from ..games._profiles import Profile, unstack

SHAPE = (2, 2)
# Lane i is the profile in which both players play action i.
_DIAGONAL = np.stack([np.eye(2)] * 2)


class Saddle(NamedTuple):
    """Here the second player's actions are ordered so that (0, 0) and (1, 1) are the equilibria."""

    mixed: Float[Array, "2 2"]
    log_weight: Float[Array, " 2"]  # of each player's term in the invariant
    q: Float[Array, " 2"]
    crossed: Bool[Array, ""]  # whether that order is the reverse of the game's

    def relabelled(self, x: Stacked) -> Stacked:
        """From the game's order of actions to this one, or back."""
        return _reversed_if(self.crossed, x)


def saddle_of(game: Game, q: Any) -> Saddle:
    """It stays on the host unless an argument is traced. `q` is a number or a `QRD`."""
    if isinstance(q, AbstractDynamics) and not isinstance(q, QRD):
        raise ValueError(f"the theory covers qj.QRD only, not {type(q).__name__}")
    dynamics = q if isinstance(q, QRD) else QRD(q)
    if dynamics is not q and dynamics.q.shape:
        raise ValueError(
            "q must be one number: loop over several, or give each player its own with qj.QRD(q)"
        )
    dynamics = dynamics if is_traced(dynamics) else on_host(dynamics)
    rates = np.ones(2) if dynamics.rates is None else dynamics.rates
    if not {dynamics.q.shape, rates.shape} <= {(), (2,)}:
        raise ValueError("q and rates must each be one number, or one for each of the two players")
    losses, crossed = deviation_losses(game)
    xp = namespace(losses, dynamics)
    # Adding 0·q gives a bad traced q a NaN gradient in the game as well.
    losses = losses * (1 + 0 * (dynamics.q + rates).sum())
    total = losses.sum(1)
    # Each player's mixture and weight come from the other's payoffs.
    mixed, log_pace = (losses / total[:, None])[::-1, ::-1], xp.log(total * rates)[::-1]
    q = dynamics.q + 0 * total
    return Saddle(_reversed_if(crossed, mixed), log_pace - log_pace.mean(), q, crossed)


def deviation_losses(game: Game) -> tuple[Float[Array, "2 2"], Bool[Array, ""]]:
    """What each player loses by missing each action of the other, in a common unit.

    Also whether the equilibria lie off the diagonal.
    """
    instance(game, Game, "game", "qj.Game(payoffs)")
    if game.shape != SHAPE:
        found = "one population" if game.is_one_population else f"shape {game.shape}"
        raise ValueError(f"the theory needs two players with two actions each, but got {found}")
    payoffs, _ = (game if is_traced(game) else on_host(game)).incentives.normalised()
    u = payoffs.vectors(_DIAGONAL)
    losses = (u[:, 0] - u[:, 1]) * np.array([1, -1])
    crossed = losses[0, 0] < 0
    xp = namespace(losses)
    losses = losses * xp.where(crossed, -1, 1)
    strict = (losses > 0).all()
    if not is_traced(strict) and not strict:
        raise ValueError(
            "the theory needs a coordination game, which has two strict equilibria, "
            "but this game has fewer"
        )
    return losses * xp.where(strict, 1.0, np.nan), crossed


def corners(saddle: Saddle) -> Stacked:
    """The two strict equilibria as lanes, in the game's order of actions."""
    return saddle.relabelled(_DIAGONAL + 0 * saddle.mixed[..., None])


def mixed_equilibrium(game: Game) -> Profile:
    """The fully mixed equilibrium, where the stable and unstable manifolds cross."""
    saddle = saddle_of(game, 1)
    return on_device(unstack(saddle.relabelled(saddle.mixed), SHAPE))


def strict_equilibria(game: Game) -> tuple[Profile, Profile]:
    """The two strict equilibria. The first player plays action i in equilibrium i."""
    x = on_device(corners(saddle_of(game, 1)))
    return unstack(x[..., 0], SHAPE), unstack(x[..., 1], SHAPE)


def _reversed_if(crossed: Bool[Array, ""], x: Stacked) -> Stacked:
    return namespace(crossed, x).where(
        across_lanes(crossed & np.array([0, 1], bool), x), x[:, ::-1], x
    )

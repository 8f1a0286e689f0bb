"""Ties and regularity at given profiles, for any number of players and any structure."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool

from .._arrays import is_traced
from ..games._game import Game
from ..games._payoffs import AbstractPayoffs, Stacked
from ..games._profiles import checked_profile, stack
from ._faces import faces_of
from ._regret import shortfalls
from ._tables import EPSILON, concrete
from ._vertices import SINGULAR, invertible, sensitivity

# The relative errors allowed in probabilities that were worked out in float64 and in float32.
_PRECISE, _ROUNDED = 1e-11, 1e-6


class Qualities(NamedTuple):
    balanced: Bool[np.ndarray, " lanes"]  # whether each player's played actions pay alike
    nash: Bool[np.ndarray, " lanes"]
    tied: Bool[np.ndarray, " lanes"]  # whether an unplayed action pays the same
    singular: Bool[np.ndarray, " lanes"]


def is_quasi_strict(game: Game, profile: Any) -> bool:
    """Whether every best reply is played at this Nash equilibrium."""
    return not _of_equilibrium(game, profile).tied[0]


def is_regular(game: Game, profile: Any) -> bool:
    """Whether this Nash equilibrium is regular in Harsanyi's sense.

    It is if it is quasi-strict and the Jacobian of payoff differences on its support is
    nonsingular. In a potential game that Jacobian is the Hessian of the potential.
    """
    found = _of_equilibrium(game, profile)
    return not (found.tied[0] or found.singular[0])


def one_profile(game: Game, profile: Any) -> Stacked:
    """A single concrete profile, as one lane."""
    x = stack(checked_profile(profile, game.shape, "profile"))
    if is_traced(x):
        raise ValueError("profile must be concrete: it is judged outside jit, vmap and grad")
    if x.ndim != 2:
        raise ValueError(f"profile must be one profile, but is a batch of shape {x.shape[2:]}")
    return x[..., None]


def qualities(payoffs: AbstractPayoffs, x: Stacked) -> Qualities:
    """Judges profiles in a game with normalised payoffs, as finely as their precision allows."""
    precise = _within(payoffs, x, _PRECISE)
    if precise.balanced.all():
        return precise
    return Qualities(*np.where(precise.balanced, precise, _within(payoffs, x, _ROUNDED)))


def _within(payoffs: AbstractPayoffs, x: Stacked, error: float) -> Qualities:
    u, played = payoffs.vectors(x), x > 0
    mixed = (played.sum(1) > 1).any(0)
    # Rounding in the payoffs, and then in the probabilities.
    floor = EPSILON * (256 + 8 * abs(payoffs.baseline(x)))[:, None]
    doubt = floor + mixed * error * (abs(u) + (x * abs(u)).sum(1, keepdims=True))
    level = (abs(u - (x * u).sum(1, keepdims=True)) <= doubt) & payoffs.mask[..., None]
    singular = np.zeros_like(mixed)
    for faces in faces_of(x, played, payoffs.work):
        slopes = faces.over_pivot(faces.slopes(payoffs.vectors, x, 1.0))
        noise = error * abs(slopes) + faces.coordinates(doubt[..., faces.lanes])[..., None]
        sound = invertible(slopes)
        sound[sound] = sensitivity(np.linalg.inv(slopes[sound]), noise[sound]) < SINGULAR
        singular[faces.lanes] = ~sound
    balanced = (level >= played).all((0, 1))
    nash = balanced & (level | (shortfalls(payoffs, x) > 0)).all((0, 1))
    return Qualities(balanced, nash, (level & ~played).any((0, 1)), singular)


def _of_equilibrium(game: Game, profile: Any) -> Qualities:
    game = concrete(game)
    x, (payoffs, scale) = one_profile(game, profile), game.incentives.normalised()
    found = qualities(payoffs, x)
    if not found.nash[0]:
        loss = scale * shortfalls(payoffs, x)[x > 0].max()
        raise ValueError(
            f"profile must be a Nash equilibrium to 6 digits, but plays an action that pays "
            f"{loss:.3g} less than a best reply"
        )
    return found

"""Optimistic gradient ascent as a solver: it either settles, or its cycles pay better."""

import dataclasses
from typing import Any, Literal

import numpy as np

from .._inputs import positive, real_scalar, whole_number
from .._learners.gradient import OptimisticGradient
from .._learning.gaps import cce_gap
from .._learning.learn import MAX_STEPS, first_profile, learn
from .._learning.result import Run
from ..equilibria._tables import concrete, has_table
from ..games._game import Game
from ..games._profiles import Profile
from .kinds import centred

_FIRST_STEPS = 1024


@dataclasses.dataclass(frozen=True, eq=False)
class NashOrCCE:
    """What `nash_or_strong_cce` found.

    Attributes:
        kind: "nash", "strong_cce", or "neither" if the steps ran out.
        met: Whether it is one of the first two.
        gap: `cce_gap` for a strong CCE, and otherwise `nash_gap`.
        profile: The iterate with the least Nash gap.
        nash_gap: That gap.
        joint: The empirical distribution of play, unless the game is too large to keep it.
        cce_gap: Its gap. At −s, every player gains at least s over any fixed action.
        steps: The length of the run.
        run: All else that was measured.
    """

    kind: Literal["nash", "strong_cce", "neither"]
    met: bool
    gap: float
    profile: Profile
    nash_gap: float
    joint: np.ndarray | None = dataclasses.field(repr=False)
    cce_gap: float
    steps: int
    run: Run = dataclasses.field(repr=False)


def nash_or_strong_cce(
    game: Game,
    eps: float = 1e-3,
    *,
    strength: float | None = None,
    step: Any = None,
    start: Any = None,
    max_steps: int = 4_000_000,
) -> NashOrCCE:
    """Runs optimistic gradient ascent until an iterate is ε-Nash, or its average is a strong CCE.

    With small enough steps, one of them happens in every two-player game (Anagnostides, Farina,
    Panageas and Sandholm, 2022). Where both hold, it says "nash".

    Args:
        eps: The Nash gap to reach, in the game's own units.
        strength: How much every player must gain over its best fixed action. By default `eps`.
        step: By default, a quarter of the inverse of the payoffs' Lipschitz constant.
        start: One profile. By default uniform.
        max_steps: The longest run. Runs grow fourfold from 1,024 steps.
    """
    game, eps = concrete(game), float(positive(real_scalar(eps, "eps"), "eps"))
    strength = eps if strength is None else strength
    strength = float(positive(real_scalar(strength, "strength"), "strength"))
    max_steps = whole_number(max_steps, "max_steps", 1, MAX_STEPS)
    if (batch := first_profile(start, game.shape).shape[2:]) != ():
        raise ValueError(f"start must be one profile, not a batch of shape {batch}")
    learner = OptimisticGradient(1 / (4 * _lipschitz(game)) if step is None else step)
    steps = min(_FIRST_STEPS, max_steps)
    while True:
        run: Any = learn(game, learner, steps, start)
        nash = float(run.best_gap)
        coarse = float(run.cce_gap if run.joint is None else cce_gap(game, run.joint))
        kind = "nash" if nash <= eps else "strong_cce" if coarse <= -strength else "neither"
        if kind != "neither" or steps == max_steps:
            gap, met = coarse if kind == "strong_cce" else nash, kind != "neither"
            return NashOrCCE(kind, met, gap, run.best, nash, run.joint, coarse, steps, run)
        steps = min(4 * steps, max_steps)


def _lipschitz(game: Game) -> float:
    scale = float(game.incentives.normalised()[1])
    if len(game.shape) == 2 and has_table(game):
        return max(scale / 4, *(float(np.linalg.norm(centred(own), 2)) for own in game.payoffs))
    return scale * max(len(game.shape) - 1, 1) * np.sqrt(max(game.shape))

"""What `learn` returns, and how it is read off a tally."""

from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Float, Int

from .._arrays import Array, across_lanes, is_traced, namespace, on_host
from .._learners.simplex import top
from ..equilibria._regret import shortfalls
from ..games._game import Game
from ..games._payoffs import Stacked
from ..games._profiles import Profile, unstack
from . import report
from .gaps import swap_gains
from .loop import Match, Tally
from .report import Names

Figure = Float[Array, "*batch"]


class History(eqx.Module):
    """A run after chosen numbers of updates. Its arrays have an axis for them after any batch.

    Attributes:
        steps: The numbers of updates, rising.
        last, average, regret, nash_gap, average_gap: As in a `Run` of so many steps. After no
            updates, the average is the start.
    """

    steps: Int[Array, " marks"]
    last: Profile
    average: Profile
    regret: Float[Array, "*batch marks players"]
    nash_gap: Float[Array, "*batch marks"] | None
    average_gap: Float[Array, "*batch marks"] | None


class Run(eqx.Module):
    """The outcome of repeated play. A batch of starts gives every array its leading axes.

    Arrays are NumPy float64, or JAX arrays if the run was traced. Without a game, as in
    `learn_against`, the Nash gaps and the best iterate are None.

    Attributes:
        last: The profile after `steps` updates.
        average: The mean of the `steps` profiles that were played: the start, and not `last`.
        counts: Their sum. For fictitious play from a pure start, how often each action was played.
        best: Of those profiles and `last`, the first with the least Nash gap.
        best_step: The number of updates after which `best` came.
        regret: For each player, what its best fixed action would have earned beyond what it did.
        nash_gap, average_gap, best_gap: The Nash gaps of `last`, `average` and `best`.
        joint: The mean over rounds of the product of the mixed actions, if it was kept.
        cce_gap, ce_gap: The gaps of that distribution, even where it is too large to keep.
        history: A `History`, if one was asked for.
    """

    last: Profile
    average: Profile
    counts: Profile
    best: Profile | None
    best_step: Int[Array, "*batch"] | None
    regret: Float[Array, "*batch players"]
    nash_gap: Figure | None
    average_gap: Figure | None
    best_gap: Figure | None
    joint: Float[Array, "..."] | None
    cce_gap: Figure
    ce_gap: Figure | None
    history: History | None
    steps: int = eqx.field(static=True)
    names: Names = eqx.field(static=True)

    def to_dict(self) -> dict[str, Any]:
        """Everything in plain types."""
        return report.plain(self)

    def __repr__(self) -> str:
        return f"Run({self.steps} steps, traced)" if is_traced(self) else report.text(self)


def result_of(
    match: Match, tally: Tally, x: Stacked, steps: int, game: Game | None, names: Names
) -> Run:
    """Concrete tallies are read in float64, in which both parts of a sum fit."""
    if not is_traced(tally, x, game):
        tally, x, game = on_host((tally, x, game))
    xp, shape = namespace(tally, x), tuple(map(len, names.actions))
    mask = np.arange(max(shape)) < np.array(shape)[:, None]
    profile = lambda x: unstack(_rescaled(x), shape)
    regret = lambda gains: xp.moveaxis(top(gains, across_lanes(mask, gains))[:, 0], 0, -1)

    def gap(x: Stacked) -> Figure | None:
        if game is None:
            return None
        payoffs, scale = game.incentives.normalised()
        x = _rescaled(x)
        return scale * (x * shortfalls(payoffs, x, padding=0.0)).sum(1).max(0)

    play, regrets = tally.play.value, regret(tally.gains.value)
    best = best_step = last_gap = average_gap = best_gap = None
    if (gaps := gap(xp.stack([x, play, tally.best], 2))) is not None:
        last_gap, average_gap, best_gap = gaps
        is_last, best_gap = last_gap < best_gap, xp.minimum(last_gap, best_gap)
        best = xp.where(is_last, x, tally.best) + 0 * x  # a NaN is passed on
        best_step = xp.where(is_last, steps, tally.best_step)[()]

    history = None
    if tally.snapshots is not None:
        then, sums, gains = (xp.moveaxis(part[:-1], 0, -1) for part in tally.snapshots)
        sums = xp.where(match.marks == 0, then, sums)
        figures = regret(gains), gap(then), gap(sums)
        history = History(match.marks, profile(then), profile(sums), *figures)

    joint, ce_gap = _correlations(match, tally, steps, game, mask)
    return Run(
        last=profile(x),
        average=profile(play),
        counts=unstack(play, shape),
        best=None if best is None else profile(best),
        best_step=best_step,
        regret=regrets,
        nash_gap=last_gap,
        average_gap=average_gap,
        best_gap=best_gap,
        joint=joint,
        cce_gap=regrets.max(-1) / steps,
        ce_gap=ce_gap,
        history=history,
        steps=steps,
        names=names,
    )


def _correlations(
    match: Match, tally: Tally, steps: int, game: Game | None, mask: np.ndarray
) -> tuple[Array | None, Figure | None]:
    """The joint distribution and its CE gap."""
    if tally.pairs is None:
        return None, None
    sums = tally.pairs.value
    xp = namespace(sums)
    if game is None or match.correlation == "swaps":
        swaps = xp.where(across_lanes(mask[:, None], sums), sums, 0)
        return None, swaps.max(2).sum(1).max(0) / steps
    axes = range(len(match.shape))
    joint = xp.moveaxis(sums / sums.sum(tuple(axes)), axes, range(-len(axes), 0))
    return joint, xp.stack([own.max(-1).sum(-1) for own in swap_gains(game, joint)]).max(0)


def _rescaled(x: Stacked) -> Stacked:
    return x / x.sum(1, keepdims=True)

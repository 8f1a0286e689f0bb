"""Whether a dynamic returns to a rest point after a small push."""

import dataclasses
from typing import Any, Literal

import numpy as np
from jaxtyping import Float

from .._arrays import distance, is_traced, on_host
from .._dynamics.base import AbstractDynamics
from .._dynamics.custom import Custom
from .._inputs import check_finite_arrays, instance
from ..games._game import Game
from ..games._payoffs import Stacked
from ..games._profiles import Profile, unstack
from ._regularity import one_profile, qualities
from ._rest_points import RestFinder
from ._tables import concrete

Verdict = Literal["stable", "unstable", "marginal", "not_at_rest"]

# A profile stands for a rest point this close, so that three digits are enough to name one.
_NEAR = 2e-3
_NUDGE = 1e-7


@dataclasses.dataclass(frozen=True, eq=False)
class Stability:
    """How a dynamic behaves near a profile.

    Attributes:
        verdict: `stable` (asymptotically), `unstable`, `marginal` (first-order terms do not
            decide, as at a centre or a weak equilibrium) or `not_at_rest`.
        growth: The largest real part of an eigenvalue among the played actions, per unit of
            time. It is −inf at a pure profile, and NaN if not at rest.
        profile: The rest point that was judged, or the given profile if there is none.
    """

    verdict: Verdict
    growth: float
    profile: Profile


def stability(game: Game, dynamics: AbstractDynamics, profile: Any) -> Stability:
    """Judges the rest point at `profile`, or within 0.002 of it, by linearisation."""
    game = concrete(game)
    return stabilities(game, dynamics, one_profile(game, profile))[0]


def checked_dynamics(dynamics: AbstractDynamics) -> AbstractDynamics:
    instance(dynamics, AbstractDynamics, "dynamics", "qj.QRD(1)")
    if is_traced(dynamics):
        raise ValueError("dynamics must be concrete: stability is judged outside jit and grad")
    dynamics = on_host(dynamics)
    check_finite_arrays(dynamics, "dynamics")
    return dynamics


def stabilities(game: Game, dynamics: AbstractDynamics, given: Stacked) -> list[Stability]:
    dynamics, (payoffs, scale) = checked_dynamics(dynamics), game.incentives.normalised()
    dynamics = dynamics.fitted(game.shape)
    if isinstance(dynamics, Custom):  # making its chart refuses a field that leaves the simplex
        dynamics.chart(payoffs, scale, keep_time=True)
    finder = RestFinder(payoffs, float(scale), dynamics)
    # Such a dynamic also rests on every face, but the point that is meant lies just inside.
    inside = dynamics.needs_full_support * _NEAR / 2 * (payoffs.mask[..., None] & (given == 0))
    rest = finder.examine(given + inside / given.shape[1])
    x, growth = rest.x, rest.growth
    at_rest = rest.found & (distance(x, given) <= _NEAR)
    if dynamics.rests_at == "nash":
        # The finder's ties are coarser, and would take a small lead in a wide game for none.
        exact = qualities(payoffs, given).nash
        linearised = at_rest & ((x > 0) == (given > 0)).all((0, 1))
        x, at_rest = np.where(exact, given, x), at_rest | exact
        growth = np.where(exact & ~linearised, 0.0, growth)
        growth = np.where(((x > 0).sum(1) == 1).all(0), -np.inf, growth)
        _, nash, tied, _ = qualities(payoffs, x)
        invasion = np.select([~nash, tied], [1, 0], -1)
    else:
        invasion = np.array([_invasion(finder, x[..., [lane]]) for lane in range(x.shape[-1])])
    worst = np.maximum(growth, invasion)
    verdicts = np.select(
        [~at_rest, worst > 0, worst < 0], ["not_at_rest", "unstable", "stable"], "marginal"
    )
    x, growth = np.where(at_rest, x, given), np.where(at_rest, growth, np.nan)
    return [
        Stability(verdict, float(growth[lane]), unstack(x[..., lane], game.shape))
        for lane, verdict in enumerate(verdicts.tolist())
    ]


def _invasion(finder: RestFinder, x: Float[np.ndarray, "players actions 1"]) -> float:
    """The sign of the growth of unplayed actions, for a dynamic that need not follow payoffs."""
    players, actions = np.nonzero(finder.payoffs.mask & (x[..., 0] <= _NUDGE))
    always_returns = finder.dynamics.rests_at == "quantal" and not finder.dynamics.keeps_faces
    if always_returns or not len(players):
        return -1.0
    nudged, lanes = np.repeat(x, len(players), -1), np.arange(len(players))
    nudged[players, :, lanes] *= 1 - _NUDGE
    nudged[players, actions, lanes] += _NUDGE
    motion = lambda x: np.asarray(finder.dynamics.motion_in(x, finder.payoffs, finder.scale))
    slopes = (motion(nudged) - motion(x))[players, actions] / _NUDGE
    rate = np.linalg.eigvals(slopes).real.max()
    return float(np.sign(rate)) if abs(rate) > 1e-5 * max(abs(slopes).max(), finder.scale) else 0.0

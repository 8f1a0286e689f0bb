"""Nash equilibria of rank-1 games, by optimistic gradient ascent in a family of zero-sum games.

With A + B = abᵀ, a profile is an equilibrium just when it solves the zero-sum game A − λ1bᵀ and
xᵀa = λ. The first player maximises, and the second minimises, xᵀ(A − λ1bᵀ)y − ρ(xᵀa − λ)². The
miss d = xᵀa − λ is then the same at all saddle points, and continuous in λ. It changes sign between
the least and the greatest entry of a, so bisection finds a root.
"""

import dataclasses
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Bool, Float

from .._arrays import Array, contract, namespace, on_host
from .._inputs import positive, real_scalar, whole_number
from .._learners.gradient import OptimisticGradient
from .._learners.simplex import FEW_ACTIONS, top
from .._learning.compiling import run_compiled
from .._learning.learn import MAX_STEPS, first_profile
from .._learning.loop import Match, played
from ..equilibria._regret import nash_gap
from ..games._game import Game
from ..games._payoffs import Scalar, Stacked
from ..games._profiles import Profile, pad_and_stack, unstack
from .kinds import Matrix, centred, rank, two_player_table

# A stretch of ascent is doubled whenever it fails to halve the duality gap.
_SHORTEST_STRETCH, _LONGEST_STRETCH = 32, 2**16


class LambdaPath(NamedTuple):
    """The search after each stretch of ascent. λ is for a factor `a` whose entries span 1."""

    steps: np.ndarray
    value: np.ndarray  # λ
    low: np.ndarray  # the bracket that holds a root
    high: np.ndarray
    response: np.ndarray  # xᵀa
    gap: np.ndarray  # the Nash gap in the game itself


@dataclasses.dataclass(frozen=True, eq=False)
class RankOneSolution:
    """What `solve_rank_one` found.

    Attributes:
        profile: The profile with the least Nash gap that was seen.
        gap: That gap, in float64.
        met: Whether it is at most `eps`.
        steps: The steps of optimistic gradient ascent that were taken.
        a, b: The factors of A + B = abᵀ.
        path: A `LambdaPath`.
    """

    profile: Profile
    gap: float
    met: bool
    steps: int
    a: np.ndarray = dataclasses.field(repr=False)
    b: np.ndarray = dataclasses.field(repr=False)
    path: LambdaPath = dataclasses.field(repr=False)


def solve_rank_one(
    game: Game, eps: float = 1e-3, *, max_steps: int = 10_000_000, polish: bool = True
) -> RankOneSolution:
    """An ε-Nash equilibrium of a two-player game in which A + B has rank at most 1.

    It bisects on λ, as Patris and Panageas (2024) do, round restarted optimistic gradient ascent.
    It runs on the CPU in float64, and refuses a game of higher rank.

    Args:
        eps: The Nash gap to reach, in the game's own units.
        max_steps: The most steps of ascent. If they run out, `met` is false.
        polish: Whether to try the equilibrium on the actions in play after each stretch. That
            usually ends the search early, with a gap of the size of rounding.
    """
    eps = float(positive(real_scalar(eps, "eps"), "eps"))
    max_steps = whole_number(max_steps, "max_steps", 1, MAX_STEPS)
    if (found := rank(game)) > 1:
        raise ValueError(f"game must have rank at most 1, but A + B has rank {found}")
    game, (A, B) = on_host(game), two_player_table(game).payoffs
    a, b = _factors(A + B) if found else (np.zeros(len(A)), np.zeros(A.shape[1]))
    inner, step = _Penalised.of(A, a, b)
    gap_at = lambda x: float(nash_gap(game, unstack(x, game.shape)))

    best = x = first_profile(None, game.shape)
    low, high, steps, stretch, rows = a.min(), a.max(), 0, _SHORTEST_STRETCH, []
    while True:
        inner = dataclasses.replace(inner, value=(low + high) / 2)
        seen = [best, x, *(_on_support(A, B, x) if polish else [])]
        gaps = [gap_at(one) for one in seen]
        best = seen[np.argmin(gaps)]
        rows.append((steps, inner.value, low, high, x[0, : len(a)] @ a, min(gaps[1:])))
        if min(gaps) <= eps or steps >= max_steps:
            break
        count, before = min(stretch, max_steps - steps), inner.duality_gap(x)
        x, steps = min(_ascended(inner, step, x, count), key=inner.duality_gap), steps + count
        after, miss = inner.duality_gap(x), inner.miss(x)
        if after < inner.weight * miss**2:  # the miss has the sign that it has at the saddle
            low, high = (inner.value, high) if miss > 0 else (low, inner.value)
            stretch = max(stretch // 2, _SHORTEST_STRETCH)
        elif after > before / 2:
            stretch = min(2 * stretch, _LONGEST_STRETCH)
    path = LambdaPath(*map(np.array, zip(*rows, strict=True)))
    return RankOneSolution(
        unstack(best, game.shape), min(gaps), min(gaps) <= eps, steps, a, b, path
    )


class _Penalised(eqx.Module):
    """The zero-sum problem at one λ, in the form of a game's payoffs."""

    A: Matrix
    a: Float[Array, " rows"]
    b: Float[Array, " columns"]
    weight: Scalar  # ρ
    value: Scalar  # λ

    @classmethod
    def of(cls, A: Matrix, a: np.ndarray, b: np.ndarray) -> tuple[Self, float]:
        """The problem, and a step size that is safe in it."""
        coupling, spread = np.linalg.norm(centred(A), 2), np.sum((a - a.mean()) ** 2)
        size = max(coupling, np.ptp(b), 1e-3 * np.ptp(A)) or 1.0
        weight = size / (2 * spread) if spread else 0.0
        problem = cls(A - A.mean(), a, b, np.float64(weight), np.float64(0))
        return problem, float(1 / (2 * (coupling + size)))

    def __call__(self, count: Array) -> Self:
        return self

    @property
    def mask(self) -> Bool[np.ndarray, "2 actions"]:
        return np.arange(max(self.A.shape)) < np.array(self.A.shape)[:, None]

    def vectors(self, x: Stacked) -> Stacked:
        row, column = unstack(x, self.A.shape)
        rise = contract(self.A, column, 1) - 2 * self.weight * self.miss(x) * self.a
        return pad_and_stack([rise, self.value * self.b - contract(self.A, row, 0)])

    def miss(self, x: Stacked) -> Scalar:
        return namespace(self, x).sum(x[0, : len(self.a)] * self.a) - self.value

    def duality_gap(self, x: Stacked) -> Scalar:
        """It bounds ρ(d − d*)², where d* is the miss at the saddle points."""
        u = self.vectors(x)
        return (x * (top(u, self.mask) - u)).sum()


def _ascended(problem: _Penalised, step: float, x: Stacked, count: int) -> list[Stacked]:
    """The last and the average profile of a stretch of ascent."""
    match = Match(OptimisticGradient(step), problem, None, None, problem.A.shape, "none")
    # The sign of the miss is certain only at a duality gap near ε², which float32 cannot show.
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        counts, is_small = (np.int32(0), np.int32(count)), x.shape[1] <= FEW_ACTIONS
        tally, last = run_compiled(played, match, x, *counts, is_small=is_small)
    return [one / one.sum(1, keepdims=True) for one in on_host([last, tally.play.high])]


def _factors(total: Matrix) -> tuple[np.ndarray, np.ndarray]:
    left, values, right = np.linalg.svd(total, full_matrices=False)
    a = left[:, 0] * np.sign(left[abs(left[:, 0]).argmax(), 0])
    if np.ptp(a) < 1e-14:
        a = np.full(len(a), a.mean())
    span = np.ptp(a) or a[0]
    return a / span, span * values[0] * right[0] * np.sign(a @ left[:, 0])


def _on_support(A: Matrix, B: Matrix, x: Stacked) -> list[Stacked]:
    """The nearest profile at which the actions in play pay alike, if it is one."""
    rows, columns = (np.flatnonzero(own) for own in x)
    found = np.zeros_like(x)
    for k, own, table in (
        (1, columns, A[np.ix_(rows, columns)]),
        (0, rows, B[np.ix_(rows, columns)].T),
    ):
        leads = table[1:] - table[0]
        system = np.vstack([leads / (abs(leads).max(initial=0) or 1), np.ones(len(own))])
        wanted: Any = np.eye(len(system))[-1] - system @ x[k, own]
        found[k, own] = np.maximum(x[k, own] + np.linalg.lstsq(system, wanted)[0], 0)
    totals = found.sum(1, keepdims=True)
    return [found / totals] if totals.all() else []

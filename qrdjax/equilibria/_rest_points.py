"""Polishes approximate rest points in float64, and says what kind each one is."""

from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from .._arrays import distance
from .._dynamics.base import AbstractDynamics
from .._learners.base import AbstractLearner
from ..games._payoffs import AbstractPayoffs, Stacked
from ._faces import Faces, Support, faces_of, project

Kind = Literal["strict", "weak", "mixed", "continuum", "unstable", "non_nash", "quantal"]
Flags = Bool[np.ndarray, " lanes"]

# Normalised payoffs this close are tied. It absorbs games that were rounded to float32.
TIE = 1e-7
_NEWTON_STEPS = 40
_PROBE_RADIUS = 2e-3


class RestPoints(NamedTuple):
    x: Stacked
    found: Flags
    kinds: np.ndarray
    spread: Flags  # whether other rest points lie arbitrarily close
    # The largest real part of an eigenvalue within the face, per unit of game time. It is 0
    # where it cannot be told from 0.
    growth: Float[np.ndarray, " lanes"]


class RestFinder:
    """The rest points of one dynamic in one game, whose payoffs are normalised."""

    def __init__(self, payoffs: AbstractPayoffs, scale: float, dynamics: AbstractDynamics):
        self.payoffs, self.scale, self.dynamics = payoffs, scale, dynamics
        self._mask = payoffs.mask[..., None]

    def examine(self, ends: Stacked) -> RestPoints:
        """The rest point near each profile."""
        x, found = self.polish(ends)
        x = self._snap(x)
        gains = self._gains(x)
        support, nash = x > 0, self.nash_gap(x) <= 10 * TIE
        pure = (support.sum(1) == 1).all(0)
        by_payoffs, doubt = self._found_by_payoffs(x), self._doubt(x, support | (gains > 0))
        tied = ((gains >= -np.minimum(doubt, TIE)) & ~support).any((0, 1))
        # One huge penalty, or one player's huge stakes, must not tie all the other payoffs.
        found &= ~(by_payoffs & nash) | (gains <= doubt).all((0, 1))
        growth, singular = self._linearise(x, by_payoffs)
        spread = np.zeros_like(found)
        doubtful = np.flatnonzero(found & (singular | (tied & by_payoffs & nash)))
        spread[doubtful] = self._has_neighbours(x[..., doubtful])
        quantal = np.full_like(found, self.dynamics.rests_at == "quantal")
        kinds = np.select(
            [quantal & (growth <= 0), ~nash & ~quantal, growth > 0, spread, pure & tied, pure],
            ["quantal", "non_nash", "unstable", "continuum", "weak", "strict"],
            "mixed",
        )
        return RestPoints(x, found, kinds, spread, growth)

    def polish(self, ends: Stacked) -> tuple[Stacked, Flags]:
        """Newton's method from each profile, by least steps, and whether it reached rest."""
        x, by_payoffs = ends / ends.sum(1, keepdims=True), self._found_by_payoffs(ends)
        x[..., by_payoffs] = self._equilibrate(x[..., by_payoffs])
        x[..., ~by_payoffs] = self._stop(x[..., ~by_payoffs])
        return x, self.is_at_rest(x)

    def is_at_rest(self, x: Stacked) -> Flags:
        if self.dynamics.rests_at == "nash":
            return self._gap_within(x, self._reachable(x)) <= 10 * TIE
        return abs(self._motion(x)).max((0, 1)) <= 10 * TIE * self._pace(x)

    def nash_gap(self, x: Stacked) -> Float[np.ndarray, " lanes"]:
        return self._gains(x).max((0, 1))

    def without_traces(self, x: Stacked) -> Stacked:
        """Orbits' ends without what is left of the actions that were dying out."""
        if self.dynamics.rests_at != "nash":
            return x
        x = np.where((x < 1e-3) & (self._gains(x) < -np.maximum(x / 2, TIE)), 0, x)
        return x / x.sum(1, keepdims=True)

    def _gains(self, x: Stacked) -> Stacked:
        u = self.payoffs.vectors(x)
        return np.where(self._mask, u - (x * u).sum(1, keepdims=True), -np.inf)

    def _doubt(self, x: Stacked, rivals: Support) -> Float[np.ndarray, "players 1 lanes"]:
        """The gain that counts as none for each player, judged by what its `rivals` are paid."""
        weights = np.random.default_rng(0).uniform(1, 2, self._mask.shape)

        def sizes(support: Support) -> tuple[np.ndarray, np.ndarray]:
            probe = weights * support / (weights * support).sum(1, keepdims=True)
            own = np.where(rivals, abs(self.payoffs.vectors(probe)), 0).max(1)
            return own, abs(self.payoffs.baseline(probe))

        # Errors of polishing, of payoffs rounded to float32, and of ones that cancelled in float64.
        (own, shared), anywhere = sizes(x > 0), sum(sizes(self._mask))
        return (1e-4 * own + 2 * TIE * shared + 1e-12 * anywhere)[:, None]

    def _gap_within(self, x: Stacked, allowed: Support) -> Float[np.ndarray, " lanes"]:
        return np.where(allowed, self._gains(x), 0).max((0, 1))

    def _found_by_payoffs(self, x: Stacked) -> Flags:
        """Equal payoffs pin a rest point down better than a field that vanishes on faces."""
        if self.dynamics.rests_at == "anywhere":
            return self.nash_gap(x) < 1e-5
        return np.full(x.shape[-1], self.dynamics.rests_at == "nash")

    def _reachable(self, x: Stacked) -> Support:
        """All actions but the unplayed ones that would clearly pay, yet stay unplayed."""
        stuck = (x == 0) & (self._gains(x) > 1e-4) & (self._motion(x) == 0)
        return self._mask & ~stuck

    def _motion(self, x: Stacked) -> Stacked:
        return np.asarray(self.dynamics.motion_in(x, self.payoffs, self.scale))

    def _pace(self, x: Stacked) -> Float[np.ndarray, " lanes"]:
        """A typical size of the field's derivatives near x, to judge what counts as 0."""
        nudged = 0.9 * x + 0.1 * project(np.cos(np.arange(x.shape[1]))[:, None] + 0 * x, self._mask)
        return 10 * abs(self._motion(nudged) - self._motion(x)).max((0, 1))

    def _equilibrate(self, x: Stacked) -> Stacked:
        """An active-set method: the actions that a gradient step keeps are made to pay alike."""
        allowed, lanes = self._reachable(x), np.arange(x.shape[-1])
        for iteration in range(_NEWTON_STEPS):
            old = x[..., lanes]
            # Ever longer steps push out an action that is only a little worse.
            push = 1.5 ** min(max(iteration - 4, 0), 24)
            new = project(old + push * self.payoffs.vectors(old), allowed[..., lanes])
            # A support that is already right keeps its place on a continuum.
            new = np.where(((new > 0) == (old > 0)).all((0, 1)) & (iteration == 0), old, new)
            u = self.payoffs.vectors(new)
            for faces in faces_of(new, new > 0, self.payoffs.work):
                slopes = faces.over_pivot(faces.slopes(self.payoffs.vectors, new, 1.0))
                step = _least_step(slopes, faces.over_pivot(u[..., faces.lanes]), TIE)
                new[..., faces.lanes] = faces.moved(new, step)
            x[..., lanes] = new = project(new, allowed[..., lanes] & (new > 1e-12))
            gap = self._gap_within(new, allowed[..., lanes])
            lanes = lanes[(gap > 1e-15) & ((distance(old, new) > 1e-12) | (gap > TIE))]
            if not len(lanes):
                break
        return x

    def _snap(self, x: Stacked) -> Stacked:
        """Newton's method only creeps towards a weak equilibrium: finishes the job."""
        snapped = np.where(x < np.minimum(1e-2, x.max(1, keepdims=True) / 10), 0, x)
        snapped /= snapped.sum(1, keepdims=True)
        still_tied = (np.where(x > 0, self._gains(snapped), 0) > -1e-12).all((0, 1))
        exact = self._found_by_payoffs(x) & (self.nash_gap(snapped) <= 1e-12)
        return np.where(still_tied & exact, snapped, x)

    def _stop(self, x: Stacked) -> Stacked:
        for _ in range(_NEWTON_STEPS if x.size else 0):
            old, motion, floor = x.copy(), self._motion(x), TIE * self._pace(x)
            for faces in faces_of(x, x > 1e-7, self.payoffs.work):
                residual = faces.coordinates(motion[..., faces.lanes])
                step = _least_step(self._jacobians(faces, x), residual, floor[faces.lanes, None])
                x[..., faces.lanes] = faces.moved(x, step)
            x = np.maximum(x, old / 10)
            x /= x.sum(1, keepdims=True)
            if distance(old, x).max() < 1e-11:
                break
        return x

    def _jacobians(self, faces: Faces, x: Stacked) -> Float[np.ndarray, "faces d d"]:
        return faces.coordinates(faces.slopes(self._motion, x, 5e-8))

    def _linearise(self, x: Stacked, by_payoffs: Flags) -> tuple[np.ndarray, Flags]:
        """The growth rate within each face, and whether the rest point is degenerate there."""
        growth, singular = np.full(x.shape[-1], -np.inf), np.zeros(x.shape[-1], bool)
        pace = self._pace(x)
        for faces in faces_of(x, x > 1e-7, self.payoffs.work):
            lanes, jacobians = faces.lanes, self._jacobians(faces, x)
            slopes = faces.over_pivot(faces.slopes(self.payoffs.vectors, x, 1.0))
            size = np.maximum(pace[lanes], abs(jacobians).max((1, 2)))
            singular[lanes] = np.where(
                by_payoffs[lanes],
                np.linalg.svdvals(slopes)[:, -1] < 100 * TIE,
                np.linalg.svdvals(jacobians)[:, -1] <= 100 * TIE * size,
            )
            values = np.linalg.eigvals(jacobians)
            if isinstance(self.dynamics, AbstractLearner):
                values = self.dynamics.exponents(values)
            # Rounding moves a repeated eigenvalue much further than a simple one.
            noise = size * np.where(singular[lanes], 1e-3, 1e-6)
            real, imaginary = np.real(values), np.imag(values)
            rates = np.where(abs(real) > noise[:, None], real, 0)
            if not self.dynamics.smooth:
                # Differences across a kink show a saddle, but not which way a spiral turns out.
                rates = np.where(abs(imaginary) > abs(real), 0, rates)
            growth[lanes] = rates.max(1)
        return growth, singular

    def _has_neighbours(self, x: Stacked) -> Flags:
        """Whether profiles near a degenerate rest point polish to others than itself."""
        spread, random = np.zeros(x.shape[-1], bool), np.random.default_rng(0)
        # Payoffs rule out actions that are worse; a face that the dynamic keeps rules out better.
        open_ = (x > 0) | (abs(self._gains(x)) < 10 * TIE)
        gap = self._gap_within(x, open_)
        for attempt in range(12):
            lanes = np.flatnonzero(~spread)
            if not len(lanes):
                break
            here = x[..., lanes]
            # Probes move one action, some or all, as a continuum may leave along only a few.
            target = (open_[..., lanes] & (here < 1)) * random.exponential(size=here.shape)
            cut = (target.max((0, 1)), 1.0, 0.0)[attempt % 3]
            target = target * (target >= cut) + 1e-9 * here
            target /= target.sum(1, keepdims=True)
            other, found = self.polish(here + _PROBE_RADIUS * (target - here))
            apart = distance(other, here)
            # Near an isolated weak equilibrium the gap is tiny as well, but it is not 0.
            exact = self._gap_within(other, open_[..., lanes]) <= np.maximum(gap[lanes], 1e-16) * 4
            exact |= ~self._found_by_payoffs(other)
            spread[lanes] = found & exact & (apart > _PROBE_RADIUS / 20) & (apart < 0.02)
        return spread


def _least_step(
    jacobians: Float[np.ndarray, "faces d d"], residual: Float[np.ndarray, "faces d"], floor: object
) -> Float[np.ndarray, "faces d"]:
    """The shortest step that cancels the residual, ignoring singular values under a floor."""
    left, values, right = np.linalg.svd(jacobians)
    kept = np.greater(values, floor)  # pyright: ignore[reportCallIssue, reportArgumentType]
    weights = np.einsum("fij,fi->fj", left, residual) * kept / np.where(kept, values, 1)
    return -np.einsum("fij,fi->fj", right, weights)

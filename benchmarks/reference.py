"""The true labels: a tight float64 integration that goes on to a strict equilibrium."""

import numba
import numpy as np

from tests import reference as scipy_reference

from .cases import UNRESOLVED, Labels, Matrix, Starts, own_action_first, scaled

TOLERANCE = 1e-7
MAX_STEPS = 1_000_000

_compiled = numba.njit(error_model="numpy", fastmath={"contract", "reassoc"})


def true_labels(game: Matrix, q: int, starts: Starts) -> Labels:
    game = scaled(game)
    return _labels(own_action_first(game), _radii(game).ravel(), q, starts)


def scipy_labels(game: Matrix, q: int, starts: Starts) -> Labels:
    """The same by the tests' much slower reference, which shares nothing with this one."""
    ends = scipy_reference.limits(np.stack([game] * game.ndim), q, tuple(starts.swapaxes(0, 1)))
    return np.where(ends[:, 0] < 0, UNRESOLVED, np.ravel_multi_index(ends.T, game.shape, "clip"))


def _radii(game: Matrix) -> Matrix:
    """How near to each profile is too near to leave. Only strict equilibria have more than 0."""
    leads = [game - np.sort(game, axis).take([-2], axis) for axis in range(game.ndim)]
    return np.min(leads, 0) / 10


@_compiled
def _evaluate(payoffs, q, z, x, u):
    """Scores z follow the payoffs u. Play x is their projection at q = 0, their softmax at 1."""
    players, m = z.shape
    for k in range(players):
        if q == 1:
            top, total = z[k].max(), 0.0
            for i in range(m):
                z[k, i] -= top
                x[k, i] = np.exp(z[k, i]) if z[k, i] > -50 else 0.0
                total += x[k, i]
            for i in range(m):
                x[k, i] /= total
            continue
        threshold, before = -np.inf, m + 1
        while True:
            total, live = 0.0, 0
            for i in range(m):
                if z[k, i] > threshold:
                    total, live = total + z[k, i], live + 1
            if live >= before:
                break
            threshold, before = (total - 1) / live, live
        for i in range(m):
            z[k, i] = x[k, i] = max(z[k, i] - threshold, 0.0)
    for k in range(players):
        first, last = int(k == 0), players - 1 - int(k == players - 1)
        for i in range(m):
            total = 0.0
            for j in range(m):
                if players == 2:
                    total += payoffs[k, i, j] * x[first, j]
                    continue
                for n in range(m):
                    total += payoffs[k, i, j * m + n] * x[first, j] * x[last, n]
            u[k, i] = total


@_compiled
def _follow(payoffs, radii, q, start):
    players, m = start.shape
    z, x, trial = np.log(start) if q == 1 else start.copy(), start.copy(), start.copy()
    slopes = np.zeros((4, players, m))
    _evaluate(payoffs, q, z, x, slopes[0])
    # Bogacki and Shampine's pair: three stages, then the weights of the error.
    stages = ((1 / 2, 0.0, 0.0), (0.0, 3 / 4, 0.0), (2 / 9, 1 / 3, 4 / 9))
    h = 1e-3
    for _ in range(MAX_STEPS):
        for stage in range(3):
            a, b, c = stages[stage]
            for k in range(players):
                for i in range(m):
                    slope = a * slopes[0, k, i] + b * slopes[1, k, i] + c * slopes[2, k, i]
                    trial[k, i] = z[k, i] + h * slope
            _evaluate(payoffs, q, trial, x, slopes[stage + 1])
        error = 1e-12
        for k in range(players):
            for i in range(m):
                early = -5 / 72 * slopes[0, k, i] + slopes[1, k, i] / 12
                late = slopes[2, k, i] / 9 - slopes[3, k, i] / 8
                error = max(error, h * abs(early + late) / TOLERANCE)
                if q == 0:  # short moves, or an action could die and return unseen
                    error = max(error, (abs(trial[k, i] - z[k, i]) / 0.01) ** 3)
        if error <= 1:
            label, straying = 0, 0.0
            for k in range(players):
                label, straying = label * m + x[k].argmax(), straying + 1 - x[k].max()
            if straying < radii[label]:
                return label
            for k in range(players):
                for i in range(m):
                    z[k, i], slopes[0, k, i] = trial[k, i], slopes[3, k, i]
        h *= min(max(0.9 * error ** (-1 / 3), 0.2), 3.0)
    return UNRESOLVED


@numba.njit(parallel=True)
def _labels(payoffs, radii, q, starts):
    labels = np.empty(len(starts), np.int64)
    for index in numba.prange(len(starts)):
        labels[index] = _follow(payoffs, radii, q, starts[index])
    return labels

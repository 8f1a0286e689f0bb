"""Seeded searches for equilibria where enumeration is out of reach. They prove no absence."""

import numpy as np

from ..games._payoffs import AbstractPayoffs, Stacked
from ..games._profiles import one_hot
from ._faces import faces_of
from ._regularity import qualities
from ._supports import Found
from ._tables import Actions
from ._vertices import row_numbers

_NEWTON_STEPS = 30
_MOST_NEWTON_STARTS = 1024
_NEWTON_WORK = 3e6
_CLIMB_WORK = 5e7
_MOST_SWEEPS = 20


def mixed_by_newton(payoffs: AbstractPayoffs, *, restricted: bool) -> Found:
    """Newton's method on random supports, in a game with normalised payoffs."""
    mask, random = payoffs.mask[..., None], np.random.default_rng(0)
    dimension = sum(payoffs.shape) - len(payoffs.shape)
    work = max(1, dimension) * (payoffs.work * len(payoffs.shape) + dimension**2)
    size = payoffs.mask.shape + (int(min(_MOST_NEWTON_STARTS, _NEWTON_WORK // work)),)
    x = mask * random.exponential(size=size)
    # Each start draws how wide its support is, and each player keeps its heaviest action.
    x *= (random.random(size) < random.uniform(0, 1.2, size[-1])) | (x == x.max(1, keepdims=True))
    x /= x.sum(1, keepdims=True)
    if not restricted and x.size:
        near = _towards_nash(payoffs, x[..., : 1 + size[-1] // 2])
        x = np.concatenate([near, x[..., : size[-1] // 2]], -1)
    x = _newton(payoffs, x[..., ((x > 0).sum(1) > 1).any(0)])
    found = _judged(payoffs, x, restricted)
    # Newton's method only creeps to a singular root, which may really lie on a smaller support.
    inside = np.where(found.x > 0, found.x, 1).min((0, 1)) > np.where(found.regular, 1e-9, 1e-3)
    found = found.take(inside)
    # One point stands for all the irregular ones on its support, as they may be a continuum.
    keys = np.where(found.regular, found.x, found.x > 0).reshape(mask.size, -1).T
    first, left = [], np.ones(len(keys), bool)
    while left.any():
        first.append(left.argmax())
        left &= abs(keys - keys[first[-1]]).max(1) > 1e-6
    return found.take(np.array(first, int))


def pure_by_best_replies(payoffs: AbstractPayoffs) -> Found:
    """Players take turns to switch to a best reply, from common and from random actions."""
    players, width = payoffs.mask.shape
    counts, random = np.array(payoffs.shape)[:, None], np.random.default_rng(0)
    lanes = int(np.clip(_CLIMB_WORK // (_MOST_SWEEPS * players * payoffs.work), 8, 64))
    actions = random.integers(counts, size=(players, lanes))
    common = min(width, lanes // 2)
    actions[:, :common] = np.arange(common) % counts
    x, every = one_hot(actions, width).astype(float), np.arange(lanes)
    for _ in range(int(min(_MOST_SWEEPS * players, 4 * _CLIMB_WORK // (lanes * payoffs.work)))):
        u = np.where(payoffs.mask[..., None], payoffs.vectors(x), -np.inf)
        gains = u.max(1) - np.take_along_axis(u, x.argmax(1)[:, None], 1)[:, 0]
        moving, mover = gains.max(0) > 1e-13, gains.argmax(0)
        if not moving.any():
            break
        mover, lane = mover[moving], every[moving]
        x[mover, :, lane] = np.eye(width)[u[mover, :, lane].argmax(1)]
    first = np.unique(row_numbers(x.reshape(-1, lanes).T > 0), return_index=True)[1]
    return _judged(payoffs, x[..., first], restricted=False)


def pure_profile(actions: Actions, width: int) -> Stacked:
    return one_hot(actions.T, width).astype(float)


def pure(actions: Actions, width: int, nash: np.ndarray, tied: np.ndarray) -> Found:
    return Found(pure_profile(actions, width), nash, tied, ~tied, bool(tied.any()) or None, "")


def _towards_nash(payoffs: AbstractPayoffs, x: Stacked) -> Stacked:
    """Moves profiles close to Nash equilibria, stable or not, which reveals their supports.

    It takes damped Newton steps on a + b − √(a² + b²), for each action's probability a and
    shortfall b. That is 0 just when one of them is 0 and the other is not negative.
    """
    mask, x = payoffs.mask, x.copy()
    owners = np.eye(len(mask))[np.nonzero(mask)[0]]
    # Shortfalls against mixed play are far below the greatest, which is 1.
    weight = 1 / max(np.median(abs(payoffs.vectors(x)[mask])), 1e-6)
    for faces in faces_of(x, np.broadcast_to(mask[..., None], x.shape), payoffs.work):
        u = weight * payoffs.vectors(x[..., faces.lanes])
        values = np.where(mask[..., None], u, -np.inf).max(1)
        moves = np.moveaxis(faces.slopes(lambda x: x, x, 1.0)[mask], 1, 0)
        for _ in range(_NEWTON_STEPS):
            here = x[..., faces.lanes]
            a, b = here[mask].T, (values[:, None] - weight * payoffs.vectors(here))[mask].T
            norm = np.hypot(a, b) + 1e-300
            residual, by_a, by_b = (
                a + b - norm,
                (1 - a / norm)[..., None],
                (1 - b / norm)[..., None],
            )
            slopes = weight * np.moveaxis(faces.slopes(payoffs.vectors, x, 1.0)[mask], 1, 0)
            jacobian = np.concatenate([by_a * moves - by_b * slopes, by_b * owners], 2)
            normal = jacobian.mT @ jacobian
            damping = 1e-10 * normal.max((1, 2)) + 0.1 * (residual**2).sum(1) + 1e-12
            normal += damping[:, None, None] * np.eye(len(owners))
            step = -np.linalg.solve(normal, jacobian.mT @ residual[..., None])[..., 0]
            x[..., faces.lanes] = faces.moved(x, step[:, : -len(mask)])
            values += step[:, -len(mask) :].T
    x = np.where(x > 1e-6, x, 0)
    return x / x.sum(1, keepdims=True)


def _newton(payoffs: AbstractPayoffs, x: Stacked) -> Stacked:
    """The roots reached from these profiles, each on its own support."""
    roots, support = [x[..., :0]], x > 0
    for _ in range(_NEWTON_STEPS):
        if not x.size:
            break
        u, old = payoffs.vectors(x), x.copy()
        for faces in faces_of(x, support, payoffs.work):
            slopes = faces.over_pivot(faces.slopes(payoffs.vectors, x, 1.0))
            residual = faces.over_pivot(u[..., faces.lanes])[..., None]
            x[..., faces.lanes] = faces.moved(
                x, -(np.linalg.pinv(slopes, 1e-10) @ residual)[..., 0]
            )
        settled = abs(x - old).max((0, 1)) < 1e-11
        roots.append(x[..., settled & ((x > 0) == support).all((0, 1))])
        going = ~settled & (abs(x).max((0, 1)) < 3)
        x, support = x[..., going], support[..., going]
    return np.concatenate(roots, -1)


def _judged(payoffs: AbstractPayoffs, x: Stacked, restricted: bool) -> Found:
    if not x.size:
        return pure(np.zeros((0, len(x)), int), x.shape[1], *np.zeros((2, 0), bool))
    balanced, nash, tied, singular = qualities(payoffs, x)
    kept, regular = balanced if restricted else nash, ~tied & ~singular
    return Found(x, nash, tied, regular, bool((kept & ~regular).any()) or None, "").take(kept)

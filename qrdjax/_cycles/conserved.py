"""What learning conserves in zero-sum games, and when an orbit comes back. NumPy or JAX."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from .._arrays import Array, across_lanes, is_traced, namespace
from .._inputs import instance, positive, real_array, real_scalar
from .._learners.regularisers import AbstractRegulariser
from .._learners.simplex import start_of, top
from ..games._payoffs import Stacked
from ..games._profiles import checked_profile, per_player, stack


class Returns(NamedTuple):
    """The nearest point of each visit of an orbit to its start."""

    times: Float[np.ndarray, " visits"]
    distances: Float[np.ndarray, " visits"]


def kl_divergence(target: Any, profile: Any) -> Float[Array, "*batch"]:
    """KL(target ‖ profile), summed over the players. `profile` may be a batch.

    The replicator equation conserves it in a zero-sum game if the target is an interior Nash
    equilibrium. MWU raises it at every step.
    """
    goal, shape = _target(target)
    x = stack(checked_profile(profile, shape, "profile"))
    xp, goal = namespace(goal, x), across_lanes(goal, x)
    logs = [start_of(xp.where(goal == 0, 1.0, own)).log_x for own in (goal, x)]
    return (goal * (logs[0] - logs[1])).sum((0, 1))


def fenchel_coupling(regulariser: AbstractRegulariser, target: Any, scores: Any) -> Array:
    """h(target) + h*(scores) − ⟨scores, target⟩, summed over the players.

    It is to `ftrl_flow` what the KL divergence is to the replicator equation.

    Args:
        regulariser: h, such as `qj.learners.Euclidean()`.
        scores: One vector per player, or a batch.
    """
    instance(regulariser, AbstractRegulariser, "regulariser", "qj.learners.Euclidean()")
    goal, shape = _target(target)
    z = stack(per_player(scores, shape, "scores"))
    mask = across_lanes(np.arange(max(shape)) < np.array(shape)[:, None], z)
    xp, z, goal = namespace(goal, z, regulariser), z - top(z, mask), across_lanes(goal, z)
    x = regulariser.choice(z, mask)
    h = lambda x: regulariser.terms(start_of(xp.where(mask, x, 1.0)))
    return (h(goal) - h(x) + z * (x - goal)).sum((0, 1))


def recurrence_times(orbit: Any, times: Any, radius: float = 0.01) -> Returns:
    """When an orbit comes back to within `radius` of its first point, having been twice as far.

    Distance is the largest difference in a coordinate. Only the given points are looked at, so
    they must be closer together than the radius.

    Args:
        orbit: One (times, actions) array per player, as from `qj.trajectory` or `History.last`.
    """
    times, radius = real_array(times, "times"), positive(real_scalar(radius, "radius"), "radius")
    parts = [real_array(part, "orbit") for part in orbit] if np.iterable(orbit) else []
    if is_traced(parts, times, radius):
        raise ValueError("recurrence times are found on the host, outside jit, vmap and grad")
    if times.ndim != 1 or not len(times) or (np.diff(times) <= 0).any():
        raise ValueError("times must be a vector that rises")
    if not parts or any(part.ndim != 2 or len(part) != len(times) for part in parts):
        raise ValueError(f"orbit must have one array of shape ({len(times)}, actions) per player")
    apart = np.stack([abs(part - part[0]).max(1) for part in parts]).max(0)
    # Points that follow the same number of far ones belong to one visit.
    visit = np.cumsum(apart > 2 * radius)
    near = np.flatnonzero((apart <= radius) & (visit > 0))
    near = near[np.lexsort((apart[near], visit[near]))]
    nearest = near[np.unique(visit[near], return_index=True)[1]]
    return Returns(times[nearest], apart[nearest])


def _target(target: Any) -> tuple[Stacked, tuple[int, ...]]:
    vectors = [real_array(own, "target") for own in target] if np.iterable(target) else []
    if not vectors or any(own.ndim != 1 or not own.size for own in vectors):
        raise ValueError("target must have one probability vector per player")
    shape = tuple(map(len, vectors))
    return stack(checked_profile(vectors, shape, "target")), shape

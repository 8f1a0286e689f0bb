"""Maps from scores to mixed actions, on the second axis of stacked arrays."""

import numpy as np

from .._arrays import Array, across_lanes, action_argmax, constant, namespace
from .._dynamics.chart import ABSENT, Start
from ..games._payoffs import Stacked
from ..games._profiles import one_hot

# Up to this many actions, comparing every pair is quicker than sorting.
FEW_ACTIONS = 32


def start_of(x: Stacked) -> Start:
    xp = namespace(x)
    return Start(x, xp.where(x == 0, -np.inf, xp.log(xp.where(x == 0, 1.0, x))))


def top(values: Stacked, mask: Array) -> Array:
    """Each player's greatest value over its real actions."""
    return namespace(values, mask).where(mask, values, ABSENT).max(1, keepdims=True)


def softmax(z: Stacked) -> Stacked:
    weight = namespace(z).exp(z - constant(z.max(1, keepdims=True)))
    return weight / weight.sum(1, keepdims=True)


def threshold(z: Stacked, mask: Array) -> Array:
    """The τ at which max(z − τ, 0) adds up to 1."""
    xp = namespace(z, mask)
    z = xp.where(mask, z, ABSENT)
    if z.shape[1] <= FEW_ACTIONS:
        # XLA may compute z twice and round it differently, and then z ≥ z can be false.
        live = xp.maximum(z[:, :, None] - z[:, None], 0).sum(1) < 1
        counts = live.astype(z.dtype).sum(1, keepdims=True)
        return (xp.where(live, z, 0).sum(1, keepdims=True) - 1) / counts
    # The greatest (Σ − 1)/k over the best k.
    totals = (-xp.sort(-z, axis=1)).cumsum(1)
    counts = across_lanes(xp.arange(1, z.shape[1] + 1, dtype=z.dtype)[None], z)
    return ((totals - 1) / counts).max(1, keepdims=True)


def project(z: Stacked, mask: Array) -> Stacked:
    """The nearest mixed actions."""
    z = z - constant(top(z, mask))
    x = z - threshold(z, mask)
    return namespace(x).where(~mask | (x <= 0), 0, x)


def first_best(values: Stacked) -> Array:
    """Marks each player's greatest value, and of several the one with the lowest index."""
    return one_hot(action_argmax(values), values.shape[1])

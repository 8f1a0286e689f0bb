"""Learns what a chart must know about a vector field, by trying it at a few fixed profiles."""

import numpy as np
from jaxtyping import Bool

from .._arrays import Array, constant, namespace
from ..games._payoffs import Scalar, Stacked, usable_scale

Mask = Bool[np.ndarray, "players actions"]

_PROBES = 128
# How near a face its probes lie. Not on it, where a field may take the logarithm of 0.
_NEAR_FACE = 1e-18


def inner_profiles(mask: Mask) -> Stacked:
    """Profiles that range from even to nearly pure."""
    draws = np.random.default_rng(0).exponential(size=mask.shape + (_PROBES,))
    weight = mask[..., None] * (draws ** np.resize([1, 3, 9], _PROBES) + 1e-3)
    return weight / weight.sum(1, keepdims=True)


def face_profiles(mask: Mask) -> tuple[Stacked, Bool[np.ndarray, "players actions lanes"]]:
    """Profiles in which each player has all but dropped some actions, and which those are."""
    x = inner_profiles(mask)
    dropped = (x > 0) & (x < x.max(1, keepdims=True))
    dropped &= np.random.default_rng(1).random(x.shape) < 0.5
    x = np.where(dropped, _NEAR_FACE, x)
    return x / x.sum(1, keepdims=True), dropped


def pace(motion: Stacked) -> Scalar:
    """A rate to divide the field by, so that it is of order 1."""
    return usable_scale(constant(3 * abs(motion).max()))


def inflow(motion: Stacked, dropped: Array) -> Scalar:
    """How fast the probability of a dropped action can change."""
    return constant(namespace(motion).where(dropped, abs(motion), 0).max())


def keeps_faces(inner: Stacked, on_faces: Stacked, dropped: Array) -> bool:
    """Whether actions change in proportion to their probability, so that none dies or is born."""
    return bool(inflow(on_faces, dropped) <= 1e4 * _NEAR_FACE * pace(inner))

"""The plain records in a result."""

import dataclasses
from typing import Any

from ..equilibria._rest_points import Kind
from ..games._profiles import Profile


@dataclasses.dataclass(frozen=True, eq=False)
class Attractor:
    """Where some starts end. For a continuum, `profile` is one of its points."""

    profile: Profile
    kind: Kind
    share: float
    stderr: float
    interval: tuple[float, float]
    welfare: float  # for a continuum, the mean over where starts land
    welfare_stderr: float  # 0 for any other kind
    count: int


@dataclasses.dataclass(frozen=True, eq=False)
class TimeAverage:
    """Play and welfare of the starts with no limit, averaged over the second half of each run."""

    profile: Profile
    welfare: float
    window: tuple[float, float]  # in the game's own time; the geometric mean over the starts


@dataclasses.dataclass(frozen=True, eq=False)
class Group:
    """Attractors that share a key."""

    key: Any
    share: float
    stderr: float
    interval: tuple[float, float]
    welfare: float  # the mean over its starts
    members: tuple[int, ...]  # indices into the result's attractors

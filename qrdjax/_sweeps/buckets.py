"""Gathers sizes of games into a few buckets, and fits each bucket's pool to the devices."""

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from .._limits.hardware import on_cpu, pool_shape
from .._limits.pool import PoolShape
from .._starts.draws import Uniform
from ..games._game import Game
from ..games._many import has_lanes
from .families import games_at_once, numbers_in
from .plan import Plan

# What one more compilation costs, in starts times work per lane.
_COMPILATION = 4e7
# A bucket holds at least the sizes down to this part of its own work.
_NARROWEST = 0.7
# The bytes that a pool takes for each unit of work in each lane, with room to spare.
_BYTES_PER_WORK = 1024
# The most numbers in the last profiles of one run, should no start be certified.
_MOST_OUTCOMES = 2**27


class Bucket(NamedTuple):
    """Games that share one compiled program."""

    shape: tuple[int, ...]
    is_padded: bool
    work: int
    at_once: int  # games to make at a time


class Room(NamedTuple):
    """What one device takes at a time."""

    fast: PoolShape
    general: PoolShape
    games: int


def buckets_of(plan: Plan) -> tuple[list[Bucket], np.ndarray]:
    """The buckets, and the index of each structure's one. They depend on the plan alone."""
    kinds: dict[Any, dict[Bucket, list[int]]] = collections.defaultdict(dict)
    for structure, game in enumerate(plan.examples()):
        can_pad = has_lanes(game) and type(plan.distribution) is Uniform
        kind = (jax.tree.structure(game.incentives), len(game.shape)) if can_pad else structure
        own = Bucket(game.shape, False, work_of(game), games_at_once(game))
        kinds[kind].setdefault(own, []).append(structure)
    structures = sum(len(members) for sizes in kinds.values() for members in sizes.values())
    starts_each = plan.games // structures * plan.starts
    buckets, index = [], np.zeros(structures, int)
    for sizes in kinds.values():
        left, top = sum(map(len, sizes.values())), None
        for size in sorted(sizes, key=lambda size: (size.work, size.shape), reverse=True):
            if top is not None and _is_worth_padding(size, top, left * starts_each):
                buckets[-1] = top._replace(is_padded=True)
            else:
                buckets.append(top := size)
            index[sizes[size]] = len(buckets) - 1
            left -= len(sizes[size])
    return buckets, index


def work_of(game: Game) -> int:
    """Numbers held for each lane. They include its game's payoffs, which are only read."""
    return max(game.incentives.work, numbers_in(game.incentives) // 4)


def room_for(work: int, devices: Sequence[Any]) -> Room:
    fast, general = (pool_shape(work, holds_profiles=holds) for holds in (False, True))
    # The host reads a sweep's outcomes whole, however short the run.
    fast = fast._replace(capacity=min(fast.capacity, max(2**18, 32 * fast.lanes)))
    limit = min((device.memory_stats() or {}).get("bytes_limit", np.inf) for device in devices)
    is_too_large = lambda shape: (
        shape.lanes * work * _BYTES_PER_WORK > limit or shape.capacity * work > _MOST_OUTCOMES
    )
    while fast.lanes > 1 and is_too_large(fast):
        fast = PoolShape(*(size // 2 for size in fast))
    general = PoolShape(*(size * fast.lanes // general.lanes for size in general))
    numbers = 2**20 if on_cpu() else 2**23
    return Room(fast, general, max(min(fast.capacity // 256, numbers // work), 1))


def _is_worth_padding(size: Bucket, top: Bucket, starts_left: int) -> bool:
    if any(own > most for own, most in zip(size.shape, top.shape, strict=True)):
        return False
    return size.work > _NARROWEST * top.work or starts_left * (top.work - size.work) < _COMPILATION

"""Takes the starts of many games through the fast path, and what is left through the general."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Int

from .._dynamics.base import AbstractDynamics
from .._dynamics.qrd import QRD
from .._learners.base import AbstractLearner
from .._limits.certify import UNCERTIFIED
from .._limits.classify import Ends
from .._limits.hardware import kernel_lines
from .._limits.many_games import Jobs, ManyGames, Seeds, run_many
from .._limits.pool import PoolShape
from .._limits.rounds import Rounds
from .._limits.setup import prepare_concrete
from .._starts.distributions import fitted
from ..games._many import Padded, concatenated, has_lanes, picked
from .buckets import Bucket, room_for, work_of
from .plan import Block, Plan


class Outcomes(NamedTuple):
    """A stretch of starts in each of some games."""

    first: int
    shape: tuple[int, ...]  # in which profiles are numbered; it may be padded
    codes: Int[np.ndarray, "games span"]  # a strict equilibrium's number, or UNCERTIFIED
    pending: Int[np.ndarray, " lanes"]  # where the flattened codes are UNCERTIFIED
    ends: Ends | None  # for those starts


class Fleet:
    """Games that share a compiled program, under one dynamic."""

    def __init__(
        self,
        plan: Plan,
        blocks: list[Block],
        processes: tuple[ManyGames | None, ManyGames],
        mask: np.ndarray,
        bucket: Bucket,
        devices: Sequence[Any],
    ):
        self.blocks, self._plan, self._devices = blocks, plan, devices
        self._shape, self._room = bucket.shape, room_for(bucket.work, devices)
        self._distribution = fitted(plan.distribution, bucket.shape)
        self._fast, self._general = processes
        keys = np.divmod(np.concatenate([block.seeds for block in blocks]), 2**32)
        self._seeds = Seeds(np.array(keys, np.uint32), mask)
        self.count = sum(len(block.seeds) for block in blocks)

    def outcomes(self) -> Iterator[Outcomes]:
        starts, capacity = self._plan.starts, self._room.fast.capacity
        for first in range(0, starts, capacity):
            span = min(capacity, starts - first)
            if self._fast is None:
                codes = np.full(self.count * span, UNCERTIFIED, np.int32)
            else:
                codes = self._run(self._fast, first, span, None, self._room.fast)
            pending, ends = np.flatnonzero(codes == UNCERTIFIED), None
            if len(pending):
                ends = self._run(self._general, first, span, pending, self._room.general)
            yield Outcomes(first, self._shape, codes.reshape(-1, span), pending, ends)

    def _run(self, process: ManyGames, first: int, span: int, chosen: Any, shape: PoolShape) -> Any:
        """The outcomes of every job, or of the chosen ones, in as many rounds as they need."""
        devices, slots = len(self._devices), self._room.games
        even = -(-self.count // devices)
        if chosen is None:
            edges = [*range(0, self.count, min(even, slots, shape.capacity // span)), self.count]
            loads = [
                (np.arange(low, high), Jobs(first, span, (high - low) * span, None))  # pyright: ignore[reportArgumentType]
                for low, high in zip(edges, edges[1:], strict=False)
            ]
        else:
            loads = list(_loads(chosen, first, span, shape.capacity, slots, devices))
        # Few starts take the general path, however long the sweep.
        starts = self._plan.games * self._plan.starts if process is self._fast else 0
        lines, parts = kernel_lines(starts, self._devices[0]), []
        for at in range(0, len(loads), devices):
            own = loads[at : at + devices]
            own += [(own[0][0], own[0][1]._replace(count=0))] * (devices - len(own))
            # Tables of one length, so that nothing is compiled again.
            games = np.concatenate([np.resize(games, slots) for games, _ in own])
            jobs = [
                Jobs(np.uint32(first), np.uint32(span), np.int32(job.count), job.chosen)
                for _, job in own
            ]
            key, mask = self._seeds
            seeds = Seeds(key[:, games], mask[..., games] if mask.ndim == 3 else mask)
            tables = picked(process.tables, games)
            placed = dataclasses.replace(process, tables=tables, most_lines=lines)
            parts.append(run_many(placed, self._distribution, seeds, jobs, shape, self._devices))
        return parts[0] if len(parts) == 1 else concatenated(parts)


def _loads(
    chosen: np.ndarray, first: int, span: int, capacity: int, slots: int, devices: int
) -> Iterator[tuple[np.ndarray, Jobs]]:
    """Deals chosen jobs into loads that fit a device: the games of each, and its jobs."""
    size, at = min(capacity, -(-len(chosen) // devices)), 0
    while at < len(chosen):
        game, start = np.divmod(chosen[at : at + size], span)
        games, slot = np.unique(game, return_inverse=True)
        jobs = (slot * span + start)[slot < slots].astype(np.uint32)
        yield games[:slots], Jobs(first, span, len(jobs), np.resize(jobs, capacity))  # pyright: ignore[reportArgumentType]
        at += len(jobs)


def fleets(
    plan: Plan, blocks: list[Block], rule: AbstractDynamics, bucket: Bucket, devices: Sequence[Any]
) -> Iterator[Fleet]:
    # The charts of other dynamics hold the game itself, and take only one.
    takes_many = type(rule) is QRD or (isinstance(rule, AbstractLearner) and not rule.reads_level)
    if takes_many and all(has_lanes(block.games) for block in blocks):
        yield Fleet(plan, blocks, *_with_lanes(plan, blocks, rule, bucket), bucket, devices)
        return
    for block in blocks:
        one = picked(block.games, 0)
        own = bucket._replace(shape=one.shape, work=work_of(one))
        for games, processes in _one_by_one(plan, block, rule):
            yield Fleet(plan, [picked(block, games)], processes, one.incentives.mask, own, devices)


def processes_for(plan: Plan, payoffs: Any, rule: AbstractDynamics) -> tuple[Any, Any]:
    setup = prepare_concrete(payoffs, rule, starts=plan.starts)
    # A sweep reports no time averages, so anything at hand may be observed.
    return setup.fast(), setup.general(setup.flow.field.payoffs)


def _with_lanes(
    plan: Plan, blocks: list[Block], rule: AbstractDynamics, bucket: Bucket
) -> tuple[Any, np.ndarray]:
    """All games prepared at once, for lanes that hold their own tables."""
    parts: list[Any] = [block.games.incentives for block in blocks]
    if bucket.is_padded:
        counts = [len(block.seeds) for block in blocks]
        parts = [Padded.of(*pair, bucket.shape) for pair in zip(parts, counts, strict=True)]
        # An unused game without actions, so that the chart has a mask whatever sizes are here.
        spare = picked(parts[0], [0])
        parts.append(Padded(spare.payoffs, spare.real & False))
    fast, general = processes_for(plan, concatenated(parts), rule)
    payoffs, certificate = general.flow.field.payoffs, general.certificate
    tables = [payoffs, certificate]
    if isinstance(flow := general.flow, Rounds):
        tables += [flow.payoffs, flow.rounds, flow.dt]
    if fast is not None and (applies := certificate.applies()).ndim:
        fast = dataclasses.replace(fast, max_steps=fast.max_steps * applies)
        tables.append(fast.max_steps)
    own = {id(leaf) for leaf in jax.tree.leaves(tables)}
    split = lambda process: ManyGames(*eqx.partition(process, lambda leaf: id(leaf) in own), True)
    return (fast and split(fast), split(general)), payoffs.mask


def _one_by_one(plan: Plan, block: Block, rule: AbstractDynamics) -> Iterator[tuple[Any, Any]]:
    """Each game prepared alone, and stacked with those that came out alike."""
    alike = collections.defaultdict(dict)
    for game in range(len(block.seeds)):
        processes = processes_for(plan, picked(block.games.incentives, game), rule)
        arrays, rest = eqx.partition(processes, eqx.is_array)
        leaves, structure = jax.tree.flatten(arrays)
        alike[structure, rest][game] = leaves
    for (structure, rest), games in alike.items():
        stacked = [np.stack(leaves, -1) for leaves in zip(*games.values(), strict=True)]
        pairs = zip(jax.tree.unflatten(structure, stacked), rest, strict=True)
        yield (
            np.array(list(games)),
            [own and ManyGames(own, shared, False) for own, shared in pairs],
        )

"""Takes chunks of starts through the fast path, and what is left through the general one."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import diffrax
import jax
import numpy as np
from jaxtyping import Int

from .._arrays import on_device
from .._dynamics.base import AbstractDynamics
from .._starts.sources import AbstractSource, listed
from ..games._game import Game
from .certify import UNCERTIFIED, tallied
from .classify import Classify, Ends
from .flow import Flow
from .fused import fused
from .hardware import compiled, kernel_lines, map_in_order, pool_shape, worker_count
from .pool import run_pool
from .setup import prepare_concrete

# A chunk on the general path gets about a second of work, in steps times numbers per lane.
_WORK_PER_CHUNK = 2e7


class Chunk(NamedTuple):
    first: int
    codes: Int[np.ndarray, " size"]  # a strict equilibrium's number, or UNCERTIFIED
    pending: Int[np.ndarray, " lanes"]  # where the codes are UNCERTIFIED
    ends: Ends | None  # for those starts
    tally: Int[np.ndarray, " profiles"] | None = None  # the count of each number, if it is known


class Engine:
    """Integrates one concrete game under one dynamic."""

    def __init__(
        self,
        game: Game,
        dynamics: AbstractDynamics,
        *,
        starts: int,
        tolerance: float | None,
        solver: diffrax.AbstractSolver | None,
        max_steps: int,
    ):
        setup = prepare_concrete(
            game.incentives, dynamics, starts=starts, tolerance=tolerance, solver=solver
        )
        self.payoffs, self.tolerance = setup.flow.field.payoffs, float(setup.flow.tolerance)
        self.scale, self.time_scale = setup.scale, setup.time_scale
        self._setup, self._observer, self._max_steps = setup, game.social, max_steps
        self._fast = on_device(setup.fast(max_steps))
        self.numbered_profiles = 0 if self._fast is None else math.prod(game.shape)
        self._starts, self._slow_steps_per_start = starts, 0.0

    def pilot(self, source: AbstractSource, size: int) -> Chunk:
        """Runs the first few starts, and plans the rest by what they needed."""
        chunk = self._run(source, (0, size))
        if chunk.ends is not None:
            self._fast = self._fast if len(chunk.pending) < size / 2 else None
            self._slow_steps_per_start = chunk.ends.steps.sum() / size
        return chunk

    def chunks(self, source: AbstractSource, first: int, stop: int) -> Iterator[Chunk]:
        """The starts from `first` up to `stop`, in order, computed on every core."""
        work = self.payoffs.work
        shape = pool_shape(work, holds_profiles=not (self._fast and source.on_device))
        size = min(shape.capacity, _WORK_PER_CHUNK / (work * self._slow_steps_per_start + 1e-9))
        size = max(min(int(size), -(-(stop - first) // worker_count())), 2 * shape.lanes)
        jobs = ((at, min(size, stop - at)) for at in range(first, stop, size))
        return map_in_order(functools.partial(self._run, source), jobs)

    def follow(self, source: AbstractSource, indices: Int[np.ndarray, " lanes"]) -> Ends:
        """Takes these starts through the general path."""
        return self.run_listed(self._general, source.pick, indices)

    def run_listed(self, process: Any, pick: Any, indices: Int[np.ndarray, " lanes"]) -> Any:
        """A process's outcomes for `pick(indices)`, a capacity at a time."""
        shape = pool_shape(self.payoffs.work, holds_profiles=True)
        process, parts = fused(process, kernel_lines()), []
        for batch in np.split(indices, range(shape.capacity, len(indices), shape.capacity)):
            starts = listed(pick(batch), shape.capacity)
            parts.append(_head(_outcomes(process, starts, np.int32(len(batch)), shape), len(batch)))
        return jax.tree.map(lambda *leaves: np.concatenate(leaves, -1), *parts)

    @functools.cached_property
    def _general(self) -> Classify:
        return on_device(self._setup.general(self._observer, self._max_steps))

    @functools.cached_property
    def flow(self) -> Flow:
        return on_device(self._setup.flow)

    def _run(self, source: AbstractSource, job: tuple[int, int]) -> Chunk:
        first, size = job
        codes, tally = self._certify(source, first, size)
        if tally.sum() == size:
            return Chunk(first, codes, np.zeros(0, int), None, tally)
        pending = np.flatnonzero(codes == UNCERTIFIED)
        return Chunk(first, codes, pending, self.follow(source, first + pending), tally)

    def _certify(
        self, source: AbstractSource, first: int, size: int
    ) -> tuple[Int[np.ndarray, " size"], Int[np.ndarray, " profiles"]]:
        if self._fast is None:
            return np.full(size, UNCERTIFIED, np.int8), np.zeros(0, int)
        shape = pool_shape(self.payoffs.work, holds_profiles=not source.on_device)
        lines = kernel_lines(self._starts)
        codes, tally = [], np.zeros(self.numbered_profiles, int)
        for at in range(first, first + size, shape.capacity):
            count = min(shape.capacity, first + size - at)
            starts = source.chunk(at, count, shape.capacity)
            pieces, counts = _tallied(self._fast, starts, np.int32(count), shape, lines)
            whole, rest = divmod(count - 1, len(pieces[0]))
            codes += jax.device_get(pieces[: whole + 1])
            codes[-1] = codes[-1][: rest + 1]  # before joining, or the census would keep the tail
            tally += np.asarray(counts)
        return np.concatenate(codes), tally


_outcomes, _tallied = compiled(run_pool), compiled(tallied)


def _head(outcomes: Any, count: int) -> Any:
    return jax.tree.map(lambda leaf: np.asarray(leaf)[..., :count], outcomes)

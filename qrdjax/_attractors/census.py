"""Counts a run's outcomes chunk by chunk. Of each start it keeps only a small number."""

from collections.abc import Callable, Iterator

import numpy as np
from jaxtyping import Float, Int

from .._arrays import in_batches
from .._limits.certify import UNCERTIFIED
from .._limits.classify import Ends
from .._limits.engine import Chunk, Engine
from .._limits.hardware import map_in_order
from .._measures import Sample, powers
from .._starts.sources import AbstractSource
from ..games._payoffs import AbstractWelfare, PerLane, Stacked
from .register import NO_LIMIT, UNRESOLVED, Register

Metric = Callable[[Stacked], PerLane]
Indices = Int[np.ndarray, " lanes"]


class SlotSums:
    """Sums of powers of a metric, by replicate and slot, over starts that land on continua."""

    def __init__(self, replicates: int):
        self.centre: float | None = None
        self._sums = np.zeros((4, replicates, 0))

    def add(self, indices: Indices, slots: Indices, values: PerLane) -> None:
        if self.centre is None:
            self.centre = float(values[0])
        self._sums = self.sums(slots.max() + 1)
        cells = (indices % self._sums.shape[1]) * self._sums.shape[2] + slots
        for sums, terms in zip(self._sums, powers(values - self.centre), strict=True):
            sums += np.bincount(cells, terms, sums.size).reshape(sums.shape)

    def sums(self, slots: int) -> Float[np.ndarray, "4 replicates slots"]:
        return _widened(self._sums, slots)


class Census:
    def __init__(
        self, engine: Engine, source: AbstractSource, register: Register, welfare: AbstractWelfare
    ):
        self.engine, self.source, self.register = engine, source, register
        self.welfare = welfare
        self.size = 0
        self.counts = np.zeros((source.replicates, len(register.slots)))
        self.landing_welfare = SlotSums(source.replicates)
        # Over the starts with no limit: the sums of their average play, of their average welfare,
        # and of the logarithms of their windows' ends.
        self.cycling_play = np.zeros(engine.payoffs.mask.shape)
        self.cycling_welfare = 0.0
        self.cycling_windows = np.zeros(2)
        self._slots = np.zeros(0, np.uint8)
        # The codes of later chunks, and the slots of their uncertified starts.
        self._unread: list[tuple[Indices, Indices]] = []
        self._slot_of_code = np.full(engine.numbered_profiles, UNRESOLVED, np.int32)

    def add(self, chunk: Chunk) -> None:
        late, replicates = chunk.pending, self.source.replicates
        if chunk.ends is not None:
            late = self.register.assign(chunk.ends, self.engine.time_scale)
            self._note(chunk.first + chunk.pending, late, chunk.ends)
        codes, hits = _certified(chunk, replicates)
        if len(new := codes[self._slot_of_code[codes] == UNRESOLVED]):
            actions = np.unravel_index(new, self.engine.payoffs.shape)
            self._slot_of_code[new] = self.register.certified(np.array(actions))
        known = len(self.register.slots)
        counts = _by_replicate(chunk.first + chunk.pending, late, replicates, known)
        counts[:, self._slot_of_code[codes]] += hits
        self.counts = _widened(self.counts, known) + counts
        self._unread.append((chunk.codes, late.astype(np.min_scalar_type(known))))
        self.size += len(chunk.codes)

    def slots(self) -> Int[np.ndarray, " starts"]:
        """Worked out on request: an accelerator makes starts faster than the host can read them."""
        if not self._unread:
            return self._slots
        table = np.append(self._slot_of_code, [UNRESOLVED])  # UNCERTIFIED picks the last
        table, parts = table.astype(np.min_scalar_type(len(self.register.slots))), [self._slots]
        for codes, late in self._unread:
            parts.append(table[codes])
            parts[-1][codes == UNCERTIFIED] = late
        self._slots, self._unread = np.concatenate(parts), []
        return self._slots

    def points(self) -> Float[np.ndarray, "players actions slots"]:
        return np.stack([slot.x for slot in self.register.slots], -1)

    def is_spread(self) -> np.ndarray:
        return np.array([slot.spread for slot in self.register.slots])

    def landings(self) -> Iterator[tuple[Indices, Stacked]]:
        """The starts that land on continua, and where. They are integrated again, not stored."""
        if not (spread := self.is_spread()).any():
            return iter(())
        slots, step = self.slots(), 2**14
        blocks = range(0, self.size, step)
        batches = (at + np.flatnonzero(spread[slots[at : at + step]]) for at in blocks)
        follow = lambda indices: (indices, self._landed(self.engine.follow(self.source, indices).x))
        return map_in_order(follow, (indices for indices in batches if len(indices)))

    def sample(self, metric: Metric, landed: SlotSums | None = None) -> Sample:
        """A metric of the limit, with one sample for each slot on the last axis."""
        if landed is None:
            landed = SlotSums(self.source.replicates)
            for indices, x in self.landings():
                landed.add(indices, self.slots()[indices].astype(int), metric(x))
        fixed = NO_LIMIT + 1 + np.flatnonzero(~self.is_spread()[NO_LIMIT + 1 :])
        sums, centre = landed.sums(self.counts.shape[1]).copy(), landed.centre
        if len(fixed):
            values = in_batches(metric, self.points()[..., fixed], self.engine.payoffs.work)
            centre = values[self.counts[:, fixed].sum(0).argmax()] if centre is None else centre
            sums[..., fixed] = powers(values - centre, self.counts[:, fixed])
        return Sample(np.float64(centre or 0.0), sums)

    def _landed(self, x: Stacked) -> Stacked:
        return in_batches(self.register.finder.without_traces, _exact(x), self.engine.payoffs.work)

    def _note(self, indices: Indices, slots: Indices, ends: Ends) -> None:
        """Adds what must be known of these ends later."""
        if (landed := self.is_spread()[slots]).any():
            x = self._landed(ends.x[..., landed])
            welfare = in_batches(self.welfare.total, x, self.engine.payoffs.work)
            self.landing_welfare.add(indices[landed], slots[landed], welfare)
        if (cycling := slots == NO_LIMIT).any():
            start, length = ends.window_start[cycling], ends.window_length[cycling]
            window = np.maximum(np.array([start, start + length], np.float64), 1e-300)
            self.cycling_play += _exact(ends.x[..., cycling]).sum(-1)
            self.cycling_welfare += ends.observed[cycling].sum(dtype=np.float64)
            self.cycling_windows += np.log(window / self.engine.time_scale).sum(1)


def _certified(
    chunk: Chunk, replicates: int
) -> tuple[Indices, Int[np.ndarray, "replicates codes"]]:
    """The distinct numbers of a chunk's strict equilibria, and how often each one came."""
    if chunk.tally is not None and replicates == 1:
        codes = np.flatnonzero(chunk.tally)
        return codes, chunk.tally[None, codes]
    starts = np.flatnonzero(chunk.codes != UNCERTIFIED)
    codes, places = np.unique(chunk.codes[starts], return_inverse=True)
    return codes, _by_replicate(chunk.first + starts, places, replicates, len(codes))


def _by_replicate(
    starts: Indices, values: Indices, replicates: int, width: int
) -> Int[np.ndarray, "replicates width"]:
    cells = starts % replicates * width + values
    return np.bincount(cells, minlength=replicates * width).reshape(replicates, width)


def _exact(x: Stacked) -> Stacked:
    """Profiles in float64 that add up to 1, or large payoffs would magnify the rounding."""
    x = x.astype(np.float64)
    return x / x.sum(1, keepdims=True)


def _widened(array: np.ndarray, width: int) -> np.ndarray:
    if width <= array.shape[-1]:
        return array
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, width - array.shape[-1])])

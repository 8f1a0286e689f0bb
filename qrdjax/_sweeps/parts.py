"""Computes a sweep's table part by part. A part is a range of games, under every dynamic."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .._limits.hardware import map_in_order, on_cpu, worker_count
from ..games._many import picked
from . import extras
from .buckets import Bucket, buckets_of, room_for
from .fleet import fleets
from .plan import Block, Indices, Plan
from .rows import MEASURES, Rows, rows_of

ATTRACTORS = pa.list_(
    pa.struct(
        [
            ("name", pa.string()),
            ("kind", pa.string()),
            ("share", pa.float64()),
            ("stderr", pa.float64()),
            ("welfare", pa.float64()),
            ("profile", pa.list_(pa.list_(pa.float64()))),
        ]
    )
)

# A part takes some seconds: so many starts times work per lane, for each core or accelerator.
_PART_ON_CPU, _PART_ON_ACCELERATOR = 2**26, 2**33
_MOST_ROWS_IN_A_PART = 2**17
MAX_PARTS = 100_000
# A smaller job would spend its time outside the pool.
_LEAST_STARTS_IN_A_JOB = 2**14
_GRADIENTS_IN_A_JOB = 8


class _Job(NamedTuple):
    part: range
    dynamic: int
    bucket: Bucket
    blocks: list[Block]


class Runner:
    def __init__(self, plan: Plan, devices: Sequence[Any]):
        self.plan, self.devices = plan, devices
        self.buckets, self._bucket_of = buckets_of(plan)
        self._measures = [*MEASURES, *["pure_poa"] * plan.pure_poa]
        self._measures += map(extras.gradient_column, plan.gradients)
        self._of_dynamics = _columns_of_dynamics(plan)
        taken = {"game", "draw", "seed", "attractors", *self._measures, *self._of_dynamics}
        if clash := sorted(taken & {*plan.grid, *plan.samples}):
            raise ValueError(f"a parameter cannot be called {clash[0]!r}, as another column is")
        self._labels = {name: _labels(plan.grid[name]) for name in plan.static}

    def games_per_part(self) -> int:
        plan = self.plan
        budget = (
            _PART_ON_CPU * worker_count() if on_cpu() else _PART_ON_ACCELERATOR * len(self.devices)
        )
        work = max(bucket.work for bucket in self.buckets) * (100 if plan.gradients else 1)
        rows = min(budget // (plan.starts * work), _MOST_ROWS_IN_A_PART)
        return max(rows // len(plan.dynamics), len(self.devices), -(-plan.games // MAX_PARTS))

    def tables(
        self, parts: Iterable[range], advance: Callable[[int], None]
    ) -> Iterator[tuple[range, pa.Table]]:
        """Each part's table, in order. `advance` hears of rows as they are done."""
        jobs = (job for part in parts for job in self._jobs(part))
        columns, left = {}, 0
        for part, dynamic, count, found in map_in_order(self._run, jobs):
            if not left:
                shape = (len(part), len(self.plan.dynamics))
                columns = {name: np.full(shape, np.nan) for name in self._measures}
                columns |= {"attractors": np.empty(shape, object)} if self.plan.shares else {}
                left = shape[0] * shape[1]
            for indices, values in found:
                for name, column in values.items():
                    columns[name][indices - part.start, dynamic] = column
            left -= count
            advance(count)
            if not left:
                yield part, self._table(part, columns)

    def _jobs(self, part: range) -> Iterator[_Job]:
        plan, indices = self.plan, np.arange(part.start, part.stop)
        structures = plan.structures(indices)
        indices = indices[np.argsort(structures, kind="stable")]
        buckets = self._bucket_of[np.sort(structures)]
        for number in np.unique(buckets):
            bucket, own = self.buckets[number], indices[buckets == number]
            size = self._games_in_a_job(bucket, len(own))
            for stretch in _split(own, size * max(bucket.at_once // size, 1)):
                for blocks in _regrouped(plan.blocks(stretch), size):
                    yield from (_Job(part, k, bucket, blocks) for k in range(len(plan.dynamics)))

    def _games_in_a_job(self, bucket: Bucket, games: int) -> int:
        plan, room = self.plan, room_for(bucket.work, self.devices)
        fitting = max(min(room.games, room.fast.capacity // plan.starts), 1) * len(self.devices)
        # A small sweep is cut finer, so that every core has some of it.
        fair = -(-games * len(plan.dynamics) // worker_count())
        size = min(fitting, max(fair, _LEAST_STARTS_IN_A_JOB // plan.starts, len(self.devices)))
        return min(size, _GRADIENTS_IN_A_JOB * len(self.devices)) if plan.gradients else size

    def _run(self, job: _Job) -> tuple[range, int, int, list[Rows]]:
        plan, rule, found = self.plan, self.plan.dynamics[job.dynamic], []
        for fleet in fleets(plan, job.blocks, rule, job.bucket, self.devices):
            found += rows_of(plan, fleet, rule)
        for block in job.blocks:
            if plan.pure_poa and job.dynamic == 0:
                found.append(extras.pure_prices(block))
            if plan.gradients:
                found.append(extras.gradients(plan, block, rule))
        return job.part, job.dynamic, sum(len(block.seeds) for block in job.blocks), found

    def _table(self, part: range, measured: dict[str, np.ndarray]) -> pa.Table:
        plan, indices = self.plan, np.arange(part.start, part.stop)
        of_games: dict[str, Any] = {"game": indices}
        places = plan.places(indices)
        for name, values in plan.values(indices).items():
            if name in self._labels:
                of_games[name] = self._labels[name].take(places[name])
            else:
                of_games[name] = values if values.ndim == 1 else places[name]
        of_games |= {"draw": indices % plan.count} if plan.has_draws else {}
        of_games["seed"] = plan.seeds(indices)
        game, dynamic = np.divmod(np.arange(len(part) * len(plan.dynamics)), len(plan.dynamics))
        measured["optimum_is_known"] = measured["optimum_is_known"].astype(bool)
        if plan.pure_poa:
            measured["pure_poa"][:] = measured["pure_poa"][:, :1]
        return pa.table(
            {name: pa.array(values).take(game) for name, values in of_games.items()}
            | {name: pa.array(values).take(dynamic) for name, values in self._of_dynamics.items()}
            | {
                name: pa.array(values.ravel(), ATTRACTORS if name == "attractors" else None)
                for name, values in measured.items()
            }
        )


def _columns_of_dynamics(plan: Plan) -> dict[str, Any]:
    """Their names, q, and any other parameter that is one number. It is NaN where it has none."""
    blank = lambda: np.full(len(plan.dynamics), np.nan)
    columns: dict[str, Any] = {
        "dynamics": [rule.describe() for rule in plan.dynamics],
        "q": blank(),
    }
    for k, rule in enumerate(plan.dynamics):
        for field in dataclasses.fields(rule):
            value = getattr(rule, field.name)
            if isinstance(value, np.ndarray) and value.ndim == 0:
                columns.setdefault(field.name, blank())[k] = value
    return columns


def _labels(values: np.ndarray) -> pa.Array:
    """A static parameter's values as a column of one type."""
    is_plain = any(all(isinstance(v, kind) for v in values) for kind in (int | float, str))
    is_mixed = len({isinstance(value, bool) for value in values}) > 1
    if is_plain and not is_mixed:
        return pa.array(values.tolist())
    return pa.array([getattr(value, "__name__", None) or repr(value) for value in values])


def _split(indices: Indices, size: int) -> list[Indices]:
    return np.split(indices, range(size, len(indices), size))


def _regrouped(blocks: Iterable[Block], size: int) -> Iterator[list[Block]]:
    """The same games, in lists of blocks with `size` games in all."""
    group, room = [], size
    for block in blocks:
        count = len(block.seeds)
        for low, high in itertools.pairwise([0, *range(room, count, size), count]):
            group.append(picked(block, slice(low, high)))
            if not (room := room - (high - low)):
                yield group
                group, room = [], size
    if group:
        yield group

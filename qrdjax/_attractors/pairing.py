"""Differences between two runs on the same starts. Pairing cancels most of the sampling error."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph
import scipy.spatial
from jaxtyping import Int

from .. import _measures
from .._arrays import distance, in_batches
from .._measures import Estimate, Sample, powers
from ..games._profiles import Profile
from .arrival import limits_of
from .census import Census, Indices
from .register import NO_LIMIT, UNRESOLVED
from .result import Basins

# Limits this close are the same, as for `Basins.attractor_at`.
SAME_LIMIT = 5e-3
_BLOCK = 2**16


@dataclasses.dataclass(frozen=True, eq=False)
class Difference:
    """One run less another, start for start.

    Attributes:
        changed: The share of starts whose limit differs, or that have one in only one run.
        shares: For each of the comparison's `profiles`.
        count: The starts that both runs used.
    """

    expected_welfare: Estimate
    apoa: Estimate
    changed: Estimate
    shares: tuple[Estimate, ...]
    no_limit: Estimate
    count: int


def common_outcomes(results: Sequence[Basins]) -> tuple[tuple[Profile, ...], list[Indices]]:
    """The distinct attractors of several runs, and for each run, which one each of its own is."""
    attractors = [attractor for result in results for attractor in result.attractors]
    firsts = np.cumsum([0] + [len(result.attractors) for result in results])
    if not attractors:
        return (), [np.zeros(0, int) for _ in results]
    points = np.array([np.concatenate(attractor.profile) for attractor in attractors])
    owner = np.repeat(np.arange(len(results)), np.diff(firsts))
    links = scipy.spatial.KDTree(points).query_pairs(SAME_LIMIT, np.inf, output_type="ndarray")
    links = links[owner[links[:, 0]] != owner[links[:, 1]]].tolist()
    for index, result in enumerate(results):
        if result._census.is_spread().any():  # a continuum reaches far from the point that shows it
            for other in np.flatnonzero(owner != index):
                if (match := result.attractor_at(attractors[other].profile)) is not None:
                    links.append([other, firsts[index] + result.attractors.index(match)])
    rows, columns = np.array(links, int).reshape(-1, 2).T
    graph = scipy.sparse.coo_array((np.ones(len(rows)), (rows, columns)), (len(points),) * 2)
    group = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
    order = np.argsort(-np.bincount(group, [a.share for a in attractors]), kind="stable")
    shown = np.unique(group, return_index=True)[1][order]
    outcomes = np.split(np.argsort(order)[group], firsts[1:-1])
    return tuple(attractors[index].profile for index in shown), outcomes


def difference(
    new: Basins, old: Basins, outcomes: tuple[Indices, Indices], kinds: int
) -> Difference:
    """`outcomes` numbers the attractors of each run among the `kinds` that are known."""
    runs = [_Side(result, own, kinds) for result, own in zip((new, old), outcomes, strict=True)]
    count, replicates = min(new.count, old.count), new._census.source.replicates
    optimum = np.fmax(new.optimum, old.optimum)
    ratios, slopes = zip(*(_ratio(result, optimum) for result in (new, old)), strict=True)
    # Of the change in welfare, and of the first-order change in APoA.
    sums = np.zeros((2, 4, replicates))
    gained, lost = np.zeros((2, replicates, kinds + 2))
    starts, lacking, undecided, changed = np.zeros((4, replicates))
    for first in range(0, count, _BLOCK):
        indices = np.arange(first, min(first + _BLOCK, count))
        (a, welfare_a), (b, welfare_b) = (run.outcomes(indices) for run in runs)
        replicate = indices % replicates
        total = lambda values, replicate=replicate: np.bincount(replicate, values, replicates)
        known, unsure = (
            (a < kinds) & (b < kinds),
            (a == kinds + UNRESOLVED) | (b == kinds + UNRESOLVED),
        )
        shifts = [
            slope * (welfare - run.result.expected_welfare)
            for slope, welfare, run in zip(slopes, (welfare_a, welfare_b), runs, strict=True)
        ]
        for own, values in zip(sums, (welfare_a - welfare_b, shifts[0] - shifts[1]), strict=True):
            own += [total(terms) for terms in powers(np.where(known, values, 0), 1.0 * known)]
        for table, outcome in ((gained, a), (lost, b)):
            np.add.at(table, (replicate[a != b], outcome[a != b]), 1)
        differs = a != b
        if (spread := known & (runs[0].is_spread(indices) | runs[1].is_spread(indices))).any():
            limits = [limits_of(run.census, indices[spread]) for run in runs]
            differs[spread] = distance(*limits) > SAME_LIMIT
        starts, lacking = starts + total(None), lacking + total(~known)
        undecided, changed = undecided + total(unsure), changed + total(differs & ~unsure)

    reach = max(high - low for low, high in (new._welfare_bounds, old._welfare_bounds))
    mean = lambda sums, most: _measures.average(Sample(0.0, sums), lacking, (-most, most))
    linear, apoa = mean(sums[1], reach * np.abs(slopes).max()), ratios[0] - ratios[1]
    ends = (apoa + end - linear.value for end in linear.interval)
    net = gained - lost
    moves = Sample(0.0, np.stack([starts[:, None] + 0 * net, net, gained + lost, net]))
    shares = np.array(_measures.average(moves, 0 * starts, (-1.0, 1.0))).T
    # An unresolved start may belong to any outcome.
    shares = (shares + [0, 0, -old.unresolved, new.unresolved]).clip(-1, 1).tolist()
    floats = lambda parts: Estimate(*map(float, parts))
    return Difference(
        floats(mean(sums[0], reach)),
        floats([apoa + 0 * linear.value, linear.stderr, *ends]),
        floats(_measures.share(changed, starts, undecided)),
        tuple(Estimate(*parts) for parts in shares[:kinds]),
        Estimate(*shares[kinds + NO_LIMIT]),
        count,
    )


class _Side:
    """One run's outcomes, numbered as in the comparison. Starts with no attractor come last."""

    def __init__(self, result: Basins, outcomes: Indices, kinds: int):
        self.result = result
        self.census: Census = result._census
        labels = result._label_of_slot[NO_LIMIT + 1 :]
        self._outcome_of_slot = np.concatenate([kinds + np.arange(2), outcomes[labels]])
        self._welfare_of_slot = self._welfare(self.census.points())
        self._is_spread = self.census.is_spread()

    def is_spread(self, indices: Indices) -> np.ndarray:
        return self._is_spread[self.census.slots()[indices]]

    def outcomes(self, indices: Indices) -> tuple[Int[np.ndarray, " lanes"], np.ndarray]:
        slots = self.census.slots()[indices]
        welfare = self._welfare_of_slot[slots]
        if (landed := self._is_spread[slots]).any():
            welfare[landed] = self._welfare(limits_of(self.census, indices[landed]))
        return self._outcome_of_slot[slots], welfare

    def _welfare(self, x: np.ndarray) -> np.ndarray:
        return in_batches(self.census.welfare.total, x, self.census.engine.payoffs.work)


def _ratio(result: Basins, optimum: float) -> tuple[float, float]:
    """APoA against an optimum that both runs share, and its slope in expected welfare."""
    welfare = np.float64(result.expected_welfare)
    ratio = _measures.price_of_anarchy(
        Estimate(welfare, 1.0, welfare, welfare), optimum, costs=result.game.costs
    )
    return ratio.value, -ratio.stderr  # the error for a unit error in welfare

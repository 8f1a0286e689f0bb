"""What `basins` returns."""

import collections
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jaxtyping import Float, Int

from .. import _measures
from .._arrays import distance
from .._dynamics.base import AbstractDynamics
from .._inputs import real_array
from .._measures import Estimate, Sample
from ..games._game import Game, check_given_optimum
from ..games._payoffs import Stacked
from ..games._profiles import Profile, checked_profile, stack, unstack
from . import report
from .arrival import arrival_times
from .census import Census
from .components import connected_sets, joined
from .records import Attractor, Group, TimeAverage
from .register import NO_LIMIT, UNRESOLVED

if TYPE_CHECKING:
    import pandas


class Basins:
    """Where a dynamic ends up in a game, how often, and at what cost in welfare.

    Attributes:
        attractors: Largest share first.
        no_limit: The share of starts that were seen to keep moving.
        unresolved: The share of starts left undecided.
        count: The number of starts used. It is less than `requested` if many have no attractor.
        optimum: The greatest welfare. If `optimum_is_known` is false, the greatest that was found.
        apoa: Also as `apoa_stderr`, and as `apoa_interval` at 95%.
        expected_welfare: Likewise.
        welfare_gap: Likewise.
    """

    def __init__(self, game: Game, dynamics: AbstractDynamics, census: Census, requested: int):
        self.game, self.dynamics, self._census = game, dynamics, census
        self.count, self.requested = census.size, requested
        self.unresolved = float(census.counts[:, UNRESOLVED].sum() / self.count)
        self.no_limit = float(census.counts[:, NO_LIMIT].sum() / self.count)
        welfare = census.sample(game.social.total, census.landing_welfare)
        self._label_of_slot, self.attractors = self._group(welfare)

        low, high = (float(bound) for bound in game.social.total_bounds())
        optimum, found = game.optimum, [attractor.welfare for attractor in self.attractors]
        self.optimum_is_known = optimum is not None
        self.optimum = float(max(found, default=np.nan) if optimum is None else optimum)
        check_given_optimum(game, max(found, default=low))
        self._welfare_bounds = (low, self.optimum if self.optimum_is_known else high)
        expected = self._average(welfare, self._welfare_bounds)
        gap = _floats(_measures.welfare_gap(expected, self.optimum))
        ratio = _floats(_measures.price_of_anarchy(expected, self.optimum, costs=game.costs))
        self.expected_welfare, self.expected_welfare_stderr = expected[:2]
        self.expected_welfare_interval = expected.interval
        self.welfare_gap, self.welfare_gap_stderr = gap[:2]
        self.welfare_gap_interval = gap.interval
        self.apoa, self.apoa_stderr, self.apoa_interval = *ratio[:2], ratio.interval

    @functools.cached_property
    def labels(self) -> Int[np.ndarray, " starts"]:
        """For each start, an index into `attractors`, or -1 if it has none."""
        return self._label_of_slot[self._census.slots()]

    @functools.cached_property
    def status(self) -> Int[np.ndarray, " starts"]:
        """For each start, a value of `qj.Status`."""
        of_slot = np.array([slot.status for slot in self._census.register.slots], np.int8)
        return of_slot[self._census.slots()]

    @functools.cached_property
    def starts(self) -> Profile:
        """One (n, actions) array per player."""
        return unstack(self._census.source.pick(np.arange(self.count)).x, self.game.shape)

    @functools.cached_property
    def limits(self) -> Profile:
        """One (n, actions) array per player. A start with no attractor has a row of NaN."""
        x = self._census.points()[..., self._census.slots()]
        for indices, landed in self._census.landings():
            x[..., indices] = landed
        return unstack(x, self.game.shape)

    @property
    def no_limit_average(self) -> TimeAverage | None:
        """What the starts with no limit do on average. It plays no part in APoA."""
        census, count = self._census, self.no_limit * self.count
        if not count:
            return None
        start, end = np.exp(census.cycling_windows / count).tolist()
        play = unstack(census.cycling_play / count, self.game.shape)
        return TimeAverage(play, float(census.cycling_welfare / count), (start, end))

    def share_of(self, profile: Any) -> float:
        """The share of the attractor at a profile, or through it. It is 0 if there is none."""
        attractor = self.attractor_at(profile)
        return 0.0 if attractor is None else attractor.share

    def share_estimate(self, profile: Any) -> Estimate:
        """`share_of` with its error bar, which has some width even where the share is 0."""
        if (attractor := self.attractor_at(profile)) is not None:
            return Estimate(attractor.share, attractor.stderr, *attractor.interval)
        return _floats(self._shares(0 * self._census.counts[:, 0]))

    def attractor_at(self, profile: Any) -> Attractor | None:
        """The attractor within 0.005 of a profile, or the continuum that passes through it."""
        x = stack(checked_profile(profile, self.game.shape, "profile"))
        if x.ndim != 2:
            raise ValueError(f"profile must be one profile, not a batch of shape {x.shape[2:]}")
        census, x = self._census, x[..., None]
        apart = np.where(self._label_of_slot < 0, np.inf, distance(census.points(), x))
        if apart.min() < 5e-3:
            return self.attractors[self._label_of_slot[apart.argmin()]]
        pieces = np.flatnonzero(census.is_spread())
        pieces = pieces[np.argsort(apart[pieces])[:64]]
        rest, found = census.register.finder.polish(x)
        if len(pieces) and found[0] and distance(rest, x)[0] < 5e-3:
            ends = census.points()[..., pieces]
            pieces = pieces[joined(census.register.finder, ends, rest + 0 * ends)]
            return self.attractors[self._label_of_slot[pieces[0]]] if len(pieces) else None
        return None

    def average(
        self, metric: Callable[[Profile], Any], bounds: tuple[float, float] | None = None
    ) -> Estimate:
        """The average of a metric of the limit (APM), with its error bar.

        Args:
            metric: From one profile to a number.
            bounds: The least and greatest values that it can take. The interval needs them to
                cover starts without an attractor: if there are such starts and no bounds, it is
                infinite.
        """

        def of_lanes(x: Stacked) -> Float[np.ndarray, " lanes"]:
            profiles = (unstack(one, self.game.shape) for one in np.moveaxis(x, -1, 0))
            values = real_array([metric(profile) for profile in profiles], "the metric's values")
            if values.ndim != 1:
                raise ValueError(f"metric must give one number, but gave shape {values.shape[1:]}")
            seen.extend([values.min(), values.max()])
            return values

        seen: list[float] = []
        sample = self._census.sample(of_lanes)
        low, high = min(seen, default=0.0), max(seen, default=0.0)
        if bounds is None:
            estimate = self._average(sample, (low, high))
            lacking = self.no_limit + self.unresolved > 0
            return estimate._replace(low=-np.inf, high=np.inf) if lacking else estimate
        limits = real_array(bounds, "bounds")
        if limits.shape != (2,) or limits[0] > limits[1]:
            raise ValueError(f"bounds must be a least and a greatest value, but got {bounds!r}")
        slack = 1e-6 * (limits[1] - limits[0])
        if seen and (low < limits[0] - slack or high > limits[1] + slack):
            raise ValueError(f"the metric runs from {low:g} to {high:g}, outside bounds {bounds!r}")
        return self._average(sample, (limits[0], limits[1]))

    def group_by(self, key: Callable[[Profile], Any]) -> tuple[Group, ...]:
        """Merges attractors whose profiles have the same key, such as link loads. Largest first.

        Numbers in a key are compared to 6 decimals. A continuum is grouped by its `profile`.
        """
        members = collections.defaultdict(list)
        for index, attractor in enumerate(self.attractors):
            members[_hashable(key(attractor.profile))].append(index)
        by_attractor = np.zeros((len(self.attractors) + 1, len(self._census.counts)))
        np.add.at(by_attractor, self._label_of_slot, self._census.counts.T)

        def group(value: Any, indices: list[int]) -> Group:
            hits = by_attractor[indices]
            share, stderr, low, high = _floats(self._shares(hits.sum(0)))
            welfare = np.average([self.attractors[i].welfare for i in indices], None, hits.sum(1))
            return Group(value, share, stderr, (low, high), float(welfare), tuple(indices))

        groups = [group(*item) for item in members.items()]
        return tuple(sorted(groups, key=lambda group: -group.share))

    def arrival_times(self, epsilon: float = 0.01) -> Float[np.ndarray, " starts"]:
        """When each start first comes within `epsilon` of its limit, in the game's own time.

        The starts are integrated again. One with no attractor gets NaN.
        """
        return arrival_times(self._census, epsilon)

    def to_frame(self) -> "pandas.DataFrame":
        """One row per attractor."""
        return report.frame(self)

    def to_dict(self) -> dict[str, Any]:
        """The summary in plain types, with None for what is undefined."""
        return report.plain(self)

    def __repr__(self) -> str:
        return report.text(self)

    def _repr_html_(self) -> str:
        return report.html(self)

    def _average(self, by_slot: Sample, bounds: tuple[float, float]) -> Estimate:
        unknown = self._census.counts[:, [UNRESOLVED, NO_LIMIT]].sum(1)
        sample = Sample(by_slot.centre, by_slot.sums.sum(-1))
        return _floats(_measures.average(sample, unknown, bounds))

    def _shares(self, hits: Float[np.ndarray, "replicates ..."]) -> Estimate:
        counts = self._census.counts
        return _measures.share(hits, counts.sum(1), counts[:, UNRESOLVED])

    def _group(self, welfare: Sample) -> tuple[Int[np.ndarray, " slots"], tuple[Attractor, ...]]:
        """Merges slots into attractors: each slot's label, and the attractors in order."""
        census, slots = self._census, self._census.register.slots
        sizes = census.counts.sum(0)
        root = np.array([i if slot.twin is None else slot.twin for i, slot in enumerate(slots)])
        kinds = np.array([slot.kind for slot in slots], object)
        if (spread := census.is_spread()).any():
            # A weak equilibrium may be the corner at which pieces meet.
            pieces = np.flatnonzero(spread | (kinds == "weak"))
            largest = np.argsort(-sizes[pieces], kind="stable")[:4]
            points = census.points()[..., pieces]
            sets = connected_sets(self.game, census.register.finder, points, largest)
            root[pieces] = len(slots) + sets
            kinds[(kinds == "weak") & np.isin(root, root[spread])] = "continuum"
        real = np.arange(NO_LIMIT + 1, len(slots))
        # Largest slots first, so that each attractor is shown by its most visited point.
        real = real[np.argsort(-sizes[real], kind="stable")]
        _, first, group = np.unique(root[real], return_index=True, return_inverse=True)
        total = lambda values: np.bincount(group, values[real], len(first)).astype(float)
        hits = np.stack([total(counts) for counts in census.counts])
        means, errors = _measures.part_means(
            Sample(welfare.centre, np.apply_along_axis(total, -1, welfare.sums))
        )
        errors = np.where(total(spread) > 0, errors, 0)
        shares = np.stack(self._shares(hits)).T.tolist()
        order = np.argsort(-hits.sum(0), kind="stable")
        labels = np.full(len(slots), -1, np.int32)
        labels[real] = np.argsort(order)[group]

        def attractor(index: int) -> Attractor:
            shown, (share, stderr, low, high) = real[first[index]], shares[index]
            profile = unstack(slots[shown].x.copy(), self.game.shape)
            value, count = (means.item(index), errors.item(index)), int(hits[:, index].sum())
            return Attractor(profile, kinds.item(shown), share, stderr, (low, high), *value, count)

        return labels, tuple(attractor(index) for index in order)


def _floats(estimate: Estimate) -> Estimate:
    return Estimate(*(float(part) for part in estimate))


def _hashable(key: Any) -> Any:
    if isinstance(key, np.ndarray | np.generic | jax.Array):
        key = key.tolist()
    if isinstance(key, list | tuple):
        return tuple(_hashable(part) for part in key)
    return round(key, 6) + 0.0 if isinstance(key, float) else key

"""Gives every distinct outcome a slot, and finds the slot for each end of an orbit."""

import collections
import dataclasses
import enum

import numpy as np
from jaxtyping import Int

from .._arrays import distance
from .._classes.convergence import must_converge
from .._learners.base import AbstractLearner
from .._limits.classify import Ends, Verdict
from ..equilibria._rest_points import Kind, RestFinder, RestPoints
from ..games._payoffs import Stacked
from ..games._profiles import one_hot


class Status(enum.IntEnum):
    """How a start ended."""

    UNRESOLVED = 0  # the step budget ran out, or the rest point could not be confirmed
    NO_LIMIT = 1  # it was seen to keep moving
    CERTIFIED = 2  # a certificate proved that it ends at a strict equilibrium
    CONVERGED = 3  # it came to rest, or was closing in on a stable rest point


# The first two slots hold the starts without an attractor.
UNRESOLVED, NO_LIMIT = 0, 1

# How far polishing may move the end of an orbit. Near a weak equilibrium orbits only creep.
_REACH = 0.05
# A piece of a continuum takes the ends within this distance. Once a support has so many pieces,
# they share out the rest.
_PIECE_RADIUS = 0.3
_PIECES_PER_SUPPORT = 8
_ROUNDS = 100


@dataclasses.dataclass(frozen=True)
class Slot:
    status: Status
    x: Stacked
    kind: Kind = "strict"
    spread: bool = False  # a piece of a continuum, in which each start has its own limit
    twin: int | None = None  # the slot of the same point, reached with another status


class Register:
    def __init__(self, finder: RestFinder):
        self.finder = finder
        nowhere = np.full(finder.payoffs.mask.shape, np.nan)
        self.slots = [Slot(Status.UNRESOLVED, nowhere), Slot(Status.NO_LIMIT, nowhere)]
        self._points: dict[bytes, list[int]] = collections.defaultdict(list)
        self._pieces: dict[bytes, list[int]] = collections.defaultdict(list)

    def certified(self, actions: Int[np.ndarray, "players lanes"]) -> Int[np.ndarray, " lanes"]:
        """The slots of these strict equilibria."""
        x = one_hot(actions, self.finder.payoffs.mask.shape[1]).astype(np.float64)
        return np.array(
            [self._point(Slot(Status.CERTIFIED, point)) for point in np.moveaxis(x, -1, 0)], int
        )

    def assign(self, ends: Ends, time_scale: float) -> Int[np.ndarray, " lanes"]:
        x = ends.x.astype(np.float64)
        verdict = np.where(np.isfinite(x).all((0, 1)), ends.verdict, Verdict.RUNNING)
        slots = np.where(verdict == Verdict.CYCLING, NO_LIMIT, UNRESOLVED)
        if (lanes := np.flatnonzero(verdict == Verdict.CERTIFIED)).size:
            first, group = _groups(x[..., lanes] > 0)
            slots[lanes] = self.certified(x[..., lanes[first]].argmax(1))[group]
        if (lanes := np.flatnonzero(verdict == Verdict.AT_REST)).size:
            slots[lanes] = self._resting(x[..., lanes])
        if (lanes := np.flatnonzero(verdict >= Verdict.CYCLING)).size:
            moving = Ends(*(np.asarray(part[..., lanes], np.float64) for part in ends))
            closing, doubtful, limits = self._closing_in(moving, time_scale)
            slots[lanes[doubtful]] = UNRESOLVED
            slots[lanes[closing]] = self._resting(limits[..., closing])
        return slots

    def _closing_in(self, ends: Ends, time_scale: float) -> tuple[np.ndarray, np.ndarray, Stacked]:
        """The moving orbits that are on their way to rest, those that may be, and where to."""
        # Averages within a hundredth of each other share one examination.
        first, group = _groups(np.round(ends.x * 50).astype(np.int8))
        points = RestPoints(*(part[..., group] for part in self.finder.examine(ends.x[..., first])))
        apart = distance(points.x, ends.x)
        with np.errstate(invalid="ignore", over="ignore"):
            predicted = np.exp(np.minimum(points.growth * ends.window_length / time_scale, 0))
        # A spiral too slow to see, or one that shrinks as its eigenvalues say. A cycle that
        # surrounds a stable point does neither.
        around = (apart < 0.1) & (ends.width > 2 * apart)
        spiral = (points.growth < 0) & around
        spiral &= (predicted > 0.8) | (ends.decay <= predicted**0.25) & (predicted > 1e-3)
        creeping = (ends.verdict == Verdict.OUT_OF_STEPS) & (points.growth <= 0)
        creeping &= (apart + ends.width < _REACH / 2) & (ends.width < 1e-3 + 2 * apart)
        closing, doubtful = spiral | creeping, np.zeros_like(around)
        rule = self.finder.dynamics
        if isinstance(rule, AbstractLearner) and rule.damps:
            # With small steps or near the boundary, its spiral is too slow to tell from a cycle.
            doubtful = points.found & (points.growth <= 0) & around
            if must_converge(self.finder.payoffs, self.finder.scale, rule):
                # The equilibria of such a game are a convex set, so an isolated one is alone.
                closing, doubtful = closing | ~points.spread, np.ones_like(around)
        closing &= points.found & (points.kinds != "non_nash")
        return closing, doubtful, np.where(points.spread, ends.x, points.x)

    def _resting(self, x: Stacked) -> Int[np.ndarray, " lanes"]:
        """Examines one end of each support, gives it those that belong with it, and repeats."""
        slots, lanes = np.full(x.shape[-1], UNRESOLVED), np.arange(x.shape[-1])
        if not len(lanes):
            return slots
        support = x > np.minimum(1e-3, x.max(1, keepdims=True) / 100)
        # Ends that are far from equilibrium lie on faces, and never belong with those that are not.
        flags = np.vstack([support.reshape(-1, len(lanes)), self.finder.nash_gap(x)[None] > 1e-4])
        first, group = _groups(flags)
        keys = [np.packbits(flags[:, lane]).tobytes() for lane in first]
        for _ in range(_ROUNDS):
            lanes = self._join_pieces(x, lanes, group, keys, slots)
            if not len(lanes):
                break
            present, at, own = np.unique(group[lanes], return_index=True, return_inverse=True)
            points = self.finder.examine(x[..., lanes[at]])
            moved = distance(points.x, x[..., lanes[at]])
            sound = points.found & (moved < _REACH)
            leaders = np.full(len(at), UNRESOLVED)
            for i in np.flatnonzero(sound):
                slot = Slot(
                    Status.CONVERGED, points.x[..., i], points.kinds[i].item(), points.spread[i]
                )
                leaders[i] = (
                    self._piece(slot, keys[present[i]]) if slot.spread else self._point(slot)
                )
            centre = np.where(sound, points.x, x[..., lanes[at]])
            radius = np.where(sound, np.clip(2 * moved, 2e-4, _REACH), _REACH / 5)
            near = distance(x[..., lanes], centre[..., own]) <= radius[own]
            slots[lanes[near]] = leaders[own[near]]
            lanes = lanes[~near]
        return slots

    def _join_pieces(
        self, x: Stacked, lanes: np.ndarray, group: np.ndarray, keys: list[bytes], slots: np.ndarray
    ) -> Int[np.ndarray, " left"]:
        """Fills in `slots` for ends that belong to a known piece, and returns the other lanes."""
        order = lanes[np.argsort(group[lanes], kind="stable")]
        left = [lanes[:0]]
        for members in np.split(order, np.flatnonzero(np.diff(group[order])) + 1):
            if len(members) and (pieces := self._pieces.get(keys[group[members[0]]])):
                own = x[..., members]
                apart = np.stack(
                    [distance(own, self.slots[piece].x[..., None]) for piece in pieces]
                )
                taken = (apart.min(0) <= _PIECE_RADIUS) | (len(pieces) >= _PIECES_PER_SUPPORT)
                slots[members[taken]] = np.array(pieces)[apart.argmin(0)[taken]]
                members = members[~taken]
            left.append(members)
        return np.concatenate(left)

    def _point(self, new: Slot) -> int:
        known = self._points[np.packbits(new.x > 1e-6).tobytes()]
        same = [index for index in known if distance(self.slots[index].x, new.x) < 1e-4]
        for index in same:
            if self.slots[index].status == new.status:
                return index
        known.append(len(self.slots))
        self.slots.append(dataclasses.replace(new, x=new.x.copy(), twin=same[0] if same else None))
        return known[-1]

    def _piece(self, new: Slot, key: bytes) -> int:
        self._pieces[key].append(len(self.slots))
        self.slots.append(dataclasses.replace(new, x=new.x.copy()))
        return len(self.slots) - 1


def _groups(patterns: np.ndarray) -> tuple[Int[np.ndarray, " groups"], Int[np.ndarray, " lanes"]]:
    """One lane of each distinct pattern, and the group of every lane."""
    rows = patterns.reshape(-1, patterns.shape[-1])
    rows = np.ascontiguousarray((np.packbits(rows, 0) if rows.dtype == bool else rows).T)
    keys = rows.view(f"V{rows.shape[1]}")[:, 0]
    return np.unique(keys, return_index=True, return_inverse=True)[1:]

"""Atomic congestion games, in which a resource costs each of its users slope·load + intercept."""

import dataclasses
import math
from typing import NamedTuple, Self

import equinox as eqx
import numpy as np
from jaxtyping import Bool, Float

from .._arrays import Array, across_lanes, constant, contract, namespace
from ._optimum import allocations, if_proved
from ._pairwise import AbstractPairwise, PerAction, PerPlayer, times_each
from ._payoffs import Scalar, Stacked, exact_offset

Usage = Float[Array, "#players actions resources"]

# Bounds the table of loads: ways to spread the players, times resources and strategies.
MAX_ENUMERATED_LOADS = 2**24


class _Effects(NamedTuple):
    """What the slopes come to, less the resources that a player cannot avoid."""

    pressure: Usage  # the cost to each strategy of a unit of load
    overlap: Float[Array, "#players actions actions"]  # of one more player on each strategy
    swing: Float[Array, " #players"]  # the most that one other player moves a lead


class Congestion(AbstractPairwise):
    """Payoffs are minus costs. `slopes` prices each other player, and `bonus` has the rest.

    `usage` marks the resources of each strategy, once if all the players have the same ones.
    """

    usage: Usage
    slopes: Float[Array, " resources"]
    bonus: PerAction
    offset: Float[Array, " players"]
    counts: tuple[int, ...] = eqx.field(static=True)
    # The sets of players who have the same strategies.
    teams: tuple[tuple[int, ...], ...] = eqx.field(static=True)
    # Whether all the players are one team, whose strategies share no resource.
    parallel: bool = eqx.field(static=True)
    effects: _Effects | None = None  # kept for integration

    @classmethod
    def of(
        cls,
        usage: Bool[np.ndarray, "#players actions resources"],
        shape: tuple[int, ...],
        slopes: Array,
        intercepts: Array,
    ) -> Self:
        teams: dict[tuple[bytes, int], list[int]] = {}
        patterns = [own.tobytes() for own in usage] * (len(shape) // len(usage))
        for player, key in enumerate(zip(patterns, shape, strict=True)):
            teams.setdefault(key, []).append(player)
        usage = usage[:1] if len(teams) == 1 else usage
        unpriced = cls(
            usage=usage.astype(np.float64),
            slopes=slopes,
            bonus=np.zeros((len(shape), max(shape))),
            offset=np.zeros(len(shape)),
            counts=shape,
            teams=tuple(map(tuple, teams.values())),
            parallel=len(teams) == 1 and bool(usage.sum(1).max() <= 1),
        )
        # A player's own unit of load is a fixed cost. Each part is centred alone, for precision.
        return unpriced._charged(intercepts)._charged(slopes)

    @property
    def work(self) -> int:
        return max(super().work, len(self.slopes))

    def loads(self, x: Stacked) -> Float[Array, "resources *lanes"]:
        """The expected number of players on each resource."""
        usage = constant(self.usage)
        x = x.sum(0) if len(usage) == 1 else x.reshape((self.bonus.size, *x.shape[2:]))
        return contract(usage.reshape(-1, len(self.slopes)), x, 0)

    def interaction(self, x: Stacked) -> Stacked:
        pressure, overlap, _ = self._effects()
        if len(self.usage) == 1:
            return times_each(overlap, x - x.sum(0))
        return times_each(overlap, x) - contract(pressure, self.loads(x), 2)

    def background(self, x: Stacked) -> PerPlayer:
        pressure = self._unavoidable() * self.slopes
        own = times_each((constant(self.usage) * pressure[:, None]).sum(2)[:, None], x)[:, 0]
        return own - contract(pressure, self.loads(x), 1)

    def interaction_bounds(self) -> tuple[PerAction, PerAction]:
        xp, pressure = namespace(self), self._effects().pressure
        others = lambda uses: (uses.sum(0) * (len(self.shape) // len(uses)) - uses)[:, None]
        ends = [pressure * others(self._unavoidable()), pressure * others(self.usage.max(1))]
        return -xp.maximum(*ends).sum(2), -xp.minimum(*ends).sum(2)

    def exposure(self, straying: PerPlayer) -> PerPlayer:
        return across_lanes(self._effects().swing, straying) * (straying.sum(0) - straying)

    def divided(self, scale: Scalar) -> Self:
        divided = dataclasses.replace(self, slopes=self.slopes / scale, effects=None)
        return dataclasses.replace(divided, effects=divided._effects())

    def with_tolls(self, tolls: Array, slopes: Array) -> Self:
        """With a charge for using each resource, and one for each other player on it."""
        tolled = self._charged(tolls)
        return dataclasses.replace(tolled, slopes=self.slopes + slopes)

    def total_bounds(self) -> tuple[Scalar, Scalar]:
        xp, players = namespace(self), len(self.shape)
        low, high = self.interaction_bounds()
        forced = self._unavoidable()
        ends = [
            -(forced * self.slopes * (uses.sum(0) * (players // len(uses)) - uses))
            for uses in (forced, self.usage.max(1))
        ]
        low = xp.where(self.mask, low + self.bonus, np.inf).min(1) + xp.minimum(*ends).sum(1)
        high = xp.where(self.mask, high + self.bonus, -np.inf).max(1) + xp.maximum(*ends).sum(1)
        return (low + constant(self.offset)).sum(), (high + constant(self.offset)).sum()

    def optimum(self) -> Scalar | None:
        """By head counts, which is right as long as the players of a team have the same bonus."""
        xp = namespace(self)
        bonuses = [self.bonus[np.array(team), : self.shape[team[0]]] for team in self.teams]
        ways = math.prod(math.comb(len(own) + own.shape[1] - 1, len(own)) for own in bonuses)
        if self.parallel:
            best, proved = self._cheapest_places(), (self.slopes >= 0).all()
        elif ways * (len(self.slopes) + max(self.shape)) <= MAX_ENUMERATED_LOADS:
            best, proved = self._best_head_counts(bonuses), True
        else:
            return None if (totals := self.totals()) is None else totals.max()
        proved = proved & xp.stack([(own == own[0]).all() for own in bonuses]).all()
        return if_proved(best + constant(self.offset).sum(), proved, self.slopes, self.bonus)

    def _best_head_counts(self, bonuses: list[Float[Array, "_size _actions"]]) -> Scalar:
        xp, resources = namespace(self), len(self.slopes)
        loads, fixed = xp.zeros((resources, 1)), xp.zeros(1)
        for team, bonus in zip(self.teams, bonuses, strict=True):
            heads = xp.asarray(allocations(*bonus.shape), float)
            usage = constant(self.usage)[team[0], : len(heads)]
            loads = (loads[:, :, None] + contract(usage, heads, 0)[:, None]).reshape(resources, -1)
            fixed = (fixed[:, None] + contract(bonus.mean(0), heads, 0)).ravel()
        return (fixed - contract(self.slopes, loads * (loads - 1), 0)).max()

    def _cheapest_places(self) -> Scalar:
        """Each player added to a route costs more than the last, so the cheapest places win."""
        xp, players = namespace(self), len(self.shape)
        slopes = contract(constant(self.usage)[0], self.slopes, 1)
        gains = self.bonus.mean(0)[:, None] - 2 * slopes[:, None] * np.arange(players)
        return xp.sort(gains.ravel())[-players:].sum()

    def _unavoidable(self) -> Float[Array, "#players resources"]:
        """Marks the resources that are in all of a player's strategies."""
        real = self.mask[: len(self.usage), :, None]
        return namespace(self.usage).where(real, constant(self.usage), 1.0).min(1)

    def _avoidable(self) -> Usage:
        return constant(self.usage) * (1 - self._unavoidable()[:, None])

    def _charged(self, prices: Float[Array, " resources"]) -> Self:
        """With a fixed price for each resource, centred so that float32 keeps the differences."""
        xp, real = namespace(self, prices), self.mask[: len(self.usage)]
        costs = contract(self._avoidable(), prices, 2)
        common = constant(exact_offset(xp.where(real, costs, costs[:, :1]), 1))
        forced = contract(self._unavoidable(), prices, 1)
        # The offset is hidden from differentiation, so the bonus carries its derivative.
        costs = real * (costs - common + (forced - constant(forced))[:, None])
        offset = self.offset - common[:, 0] - constant(forced)
        return dataclasses.replace(self, bonus=self.bonus - costs, offset=offset)

    def _effects(self) -> _Effects:
        if self.effects is not None:
            return self.effects
        xp, avoidable = namespace(self), self._avoidable()
        pressure = avoidable * self.slopes
        overlap = times_each(pressure, avoidable.swapaxes(1, 2))
        # A lead moves by at most the slopes of the resources that just one of two strategies has.
        shared = times_each(abs(pressure), avoidable.swapaxes(1, 2))
        own = xp.diagonal(shared, axis1=1, axis2=2)
        return _Effects(pressure, overlap, (own[:, None] + own[..., None] - 2 * shared).max((1, 2)))

"""Payoffs and welfare given as full tables."""

import math
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays import (
    Array,
    across_lanes,
    action_argmax,
    constant,
    contract,
    namespace,
    over_actions,
)
from ._payoffs import (
    AbstractCertificate,
    AbstractPayoffs,
    AbstractWelfare,
    Outlook,
    PerLane,
    Scalar,
    Stacked,
    exact_offset,
    usable_scale,
)
from ._profiles import one_hot, pad_and_stack

# XLA vectorises a short sum across the lanes better when its terms are written out.
_MOST_WRITTEN_OUT = 32


def expectation(table: Array, x: Stacked, players: list[int]) -> Array:
    """Averages the last axes of `table` over the mixed actions of these players."""
    if not players:
        lanes = x.shape[2:]
        spread_out = table.reshape(table.shape + (1,) * len(lanes))
        return namespace(table, x).broadcast_to(spread_out, table.shape + lanes)
    axis = table.ndim - 1
    result = contract(table, x[players[-1], : table.shape[axis]], axis)
    for player in reversed(players[:-1]):
        axis -= 1
        result = (result * x[player, : table.shape[axis]]).sum(axis)
    return result


def _expectation_by_lane(table: Array, x: Stacked, players: list[int]) -> Array:
    """`expectation` for a table whose last axis gives each lane a game of its own."""
    for player in reversed(players):
        if (actions := table.shape[-2]) <= _MOST_WRITTEN_OUT:
            table = sum(table[..., j, :] * x[player, j] for j in range(actions))
        else:
            table = (table * x[player, :actions]).sum(-2)
    return table


class WelfareTable(AbstractWelfare):
    table: Float[Array, "*shape"]

    def total(self, x: Stacked) -> PerLane:
        return expectation(self.table, x, list(range(self.table.ndim)))

    def total_bounds(self) -> tuple[Scalar, Scalar]:
        return self.table.min(), self.table.max()


class Dense(AbstractPayoffs):
    """Player k is paid `centred[k] + offsets[k]`, and its own action cannot change the offset.

    Every array may have one more axis at the end, which holds many games: one for each lane.
    """

    centred: Float[Array, "players *shape"]
    offsets: tuple[Array, ...]

    @classmethod
    def of(cls, table: Float[Array, "players *shape"]) -> Self:
        offsets = tuple(constant(exact_offset(own, k)) for k, own in enumerate(table))
        centred = [own - offset for own, offset in zip(table, offsets, strict=True)]
        return cls(namespace(table).stack(centred), offsets)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.centred.shape[1 : 1 + len(self.centred)]

    @property
    def work(self) -> int:
        return max(super().work, math.prod(self.shape) // min(self.shape[-2:]))

    def vectors(self, x: Stacked) -> Stacked:
        xp = namespace(self)
        own_first = [xp.moveaxis(own, k, 0) for k, own in enumerate(self.centred)]
        return pad_and_stack([self._against(own, x, k) for k, own in enumerate(own_first)])

    def baseline(self, x: Stacked) -> Float[Array, "players *lanes"]:
        return namespace(self, x).stack(
            [
                self._against(constant(offset)[(slice(None),) * k + (0,)], x, k)
                for k, offset in enumerate(self.offsets)
            ]
        )

    def dense(self) -> Float[Array, "players *shape"]:
        parts = zip(self.centred, self.offsets, strict=True)
        return namespace(self).stack([own + constant(offset) for own, offset in parts])

    def total_bounds(self) -> tuple[Scalar, Scalar]:
        totals, actions = self.dense().sum(0), tuple(range(len(self.shape)))
        return totals.min(actions), totals.max(actions)

    def normalised(self) -> tuple[Self, Scalar]:
        # Best replies pay 0, so each entry is minus a regret. The certificate relies on it.
        best = [constant(own.max(k, keepdims=True)) for k, own in enumerate(self.centred)]
        centred = namespace(self).stack(
            [own - b for own, b in zip(self.centred, best, strict=True)]
        )
        scale = usable_scale(constant(-centred.min(tuple(range(1 + len(self.shape))))))
        offsets = tuple((old + b) / scale for old, b in zip(self.offsets, best, strict=True))
        return type(self)(centred / scale, offsets), scale

    def with_bonus(self, bonus: Float[Array, "players actions"]) -> Self:
        xp = namespace(self, bonus)
        added = [
            xp.broadcast_to(xp.expand_dims(bonus[k, :count], self._others(k)), self.shape)
            for k, count in enumerate(self.shape)
        ]
        extra = self.of(xp.stack(added))
        offsets = tuple(a + b for a, b in zip(self.offsets, extra.offsets, strict=True))
        return type(self)(self.centred + extra.centred, offsets)

    def certificate(self) -> AbstractCertificate:
        xp = namespace(self)
        leads, worst_regrets = [], []
        for k, own in enumerate(self.centred):
            best = own == 0
            # Payoffs are at least -1, so 2 is a safe lead for a player with a single action.
            lead = xp.where(best, 2.0, -own).min(k, keepdims=True)
            leads.append(xp.where(best & (best.sum(k, keepdims=True) == 1), lead, 0.0))
            worst_regrets.append(-own.min(tuple(self._others(k))))
        leads = xp.stack(leads).reshape(len(self.shape), -1, *self._games)
        return _RegretCertificate(leads, pad_and_stack(worst_regrets), self.shape)

    def padded(self, shape: tuple[int, ...]) -> Self:
        """Many concrete games with more actions, each of which pays its player the least."""
        extra = [(0, new - old) for new, old in zip(shape, self.shape, strict=True)] + [(0, 0)]
        centred, offsets = [], []
        for k, (own, offset) in enumerate(zip(self.centred, self.offsets, strict=True)):
            others = extra[:k] + [(0, 0)] + extra[k + 1 :]
            worst = own.min(k, keepdims=True).repeat(extra[k][1], k)
            centred.append(np.pad(np.concatenate([own, worst], k), others, "edge"))
            offsets.append(np.pad(offset, others, "edge"))
        return type(self)(np.stack(centred), tuple(offsets))

    @property
    def _games(self) -> tuple[int, ...]:
        return self.centred.shape[1 + len(self.centred) :]

    def _against(self, table: Array, x: Stacked, player: int) -> Array:
        average = _expectation_by_lane if self._games else expectation
        return average(table, x, self._others(player))

    def _others(self, player: int) -> list[int]:
        return [other for other in range(len(self.shape)) if other != player]


class _RegretCertificate(AbstractCertificate):
    """Sets the lead of each heaviest action a against its regret if the others stray.

    With P the chance that the others all play their heaviest action, a beats any deviation by at
    least P·lead − (its expected regret). P only rises. The regret is at most (1 − P) times the
    worst one, and where ratios fall it also falls relative to P.
    """

    leads: Float[Array, "players profiles *games"]  # over the second-best action, or else 0
    worst_regrets: Float[Array, "players actions *games"]
    shape: tuple[int, ...] = eqx.field(static=True)

    def __call__(
        self, x: Stacked, u: Stacked, outlook: Outlook
    ) -> tuple[Bool[Array, "*lanes"], Int[Array, "players *lanes"]]:
        actions, heaviest = action_argmax(x), x.max(1)
        chosen = one_hot(actions, x.shape[1])
        number = profile_number(actions, self.shape)
        own_game = [jnp.arange(lanes) for lanes in self.leads.shape[2:]]
        lead = self.leads.at[:, number, *own_game].get(mode="promise_in_bounds")
        others = heaviest.prod(0) / heaviest
        if outlook.ratios_fall:
            regret = -jnp.where(chosen, u, 0).sum(1)
        else:
            worst = across_lanes(self.worst_regrets, x)
            regret = jnp.where(chosen, worst, 0).sum(1) * jnp.maximum(1 - others, 0)
        # The margin keeps rounding from deciding a profile that is exactly on the edge.
        return over_actions(jnp.logical_and, (0.999 * others * lead > regret)[:, None]), actions

    def can_apply(self) -> bool:
        return bool(self.applies().any())

    def applies(self) -> Bool[Array, "*games"]:
        return (self.leads > 0).all(0).any(0)


def profile_number(
    actions: Int[Array, "players *lanes"], shape: tuple[int, ...]
) -> Int[Array, "*lanes"]:
    """The index of a pure profile in a flattened table."""
    strides = np.cumprod((1,) + shape[:0:-1])[::-1]
    return sum(int(stride) * action for stride, action in zip(strides, actions, strict=True))

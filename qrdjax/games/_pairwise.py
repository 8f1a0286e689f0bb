"""Payoffs that are linear in each other player's mix, and add up over those players.

Polymatrix and congestion games are both of this kind. From the linear map alone follow the dense
form, the normalisation, the transfers and a certificate.
"""

import abc
import dataclasses
import math
from collections.abc import Iterator
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays import Array, across_lanes, constant, namespace
from ._payoffs import (
    AbstractCertificate,
    AbstractPayoffs,
    Outlook,
    Scalar,
    Stacked,
    check_dense_size,
    exact_offset,
    usable_scale,
)
from ._profiles import one_hot

PerAction = Float[Array, "players actions"]
PerPlayer = Float[Array, "players *lanes"]

MAX_ENUMERATED_PROFILES = 2**20
# Up to this many actions, XLA is quicker with plain products than with many small matrices.
_FEW_ACTIONS = 8
# A normalised lead under this could be a tie that was rounded.
_LEAST_LEAD = 4e-6


class AbstractPairwise(AbstractPayoffs):
    """Action i pays player k `interaction(x)[k, i] + bonus[k, i]`, on top of the baseline."""

    counts: eqx.AbstractVar[tuple[int, ...]]
    bonus: eqx.AbstractVar[PerAction]
    offset: eqx.AbstractVar[Float[Array, " players"]]

    @abc.abstractmethod
    def interaction(self, x: Stacked) -> Stacked:
        """The part of the payoff vectors that is linear in the other players' mixes."""

    @abc.abstractmethod
    def background(self, x: Stacked) -> PerPlayer:
        """The part of the baseline that is linear in the other players' mixes."""

    @abc.abstractmethod
    def interaction_bounds(self) -> tuple[PerAction, PerAction]:
        """Bounds on `interaction` over all profiles."""

    @abc.abstractmethod
    def exposure(self, straying: PerPlayer) -> PerPlayer:
        """The most that any lead of one action over another moves if others shift such weights."""

    @abc.abstractmethod
    def divided(self, scale: Scalar) -> Self:
        """The same, with `interaction` and `background` divided by `scale`, ready to integrate."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.counts

    def vectors(self, x: Stacked) -> Stacked:
        return self.interaction(x) + across_lanes(self.bonus, x)

    def baseline(self, x: Stacked) -> PerPlayer:
        background = self.background(x)
        return background + across_lanes(constant(self.offset), background)

    def dense(self) -> Float[Array, "players *shape"]:
        check_dense_size(self.shape)
        return namespace(self).stack([table.reshape(self.shape) for table in self._tables()])

    def normalised(self) -> tuple[Self, Scalar]:
        xp = namespace(self)
        low, high = (constant(bound + self.bonus) for bound in self.interaction_bounds())
        best = xp.where(self.mask, high, -np.inf).max(1)
        scale = usable_scale(xp.where(self.mask, best[:, None] - low, 0.0).max())
        bonus = self.mask * (self.bonus - best[:, None]) / scale
        offset = (self.offset + best) / scale
        return dataclasses.replace(self.divided(scale), bonus=bonus, offset=offset), scale

    def with_bonus(self, bonus: PerAction) -> Self:
        bonus, offset = centred(bonus, self.mask)
        return dataclasses.replace(self, bonus=self.bonus + bonus, offset=self.offset + offset)

    def certificate(self) -> AbstractCertificate:
        return _ExposureCertificate(self)

    def totals(self) -> Float[Array, " profiles"] | None:
        """The welfare of every pure profile, if there are few enough."""
        profiles, width = math.prod(self.shape), len(self.shape) * max(self.shape)
        if profiles > MAX_ENUMERATED_PROFILES or width * max(width, self.work) > 2**25:
            return None
        return sum(self._tables())

    def _tables(self) -> Iterator[Float[Array, " profiles"]]:
        """Each player's payoff at every pure profile, with the last player changing fastest."""
        xp, (players, width) = namespace(self), self.bonus.shape
        units = xp.eye(players * width).reshape(players, width, players, width)
        effects = self.interaction(units) + self.background(units)[:, None]
        fixed = self.bonus + constant(self.offset)[:, None]
        for k, count in enumerate(self.shape):
            table = fixed[k, :count, None]
            for other in reversed(range(players)):
                if other != k:
                    effect = effects[k, :count, other, : self.shape[other]]
                    table = (effect[:, :, None] + table[:, None]).reshape(count, -1)
            yield table.reshape(count, math.prod(self.shape[:k]), -1).swapaxes(0, 1).ravel()


def centred(values: Float[Array, "rows actions ..."], mask: np.ndarray) -> tuple[Array, Array]:
    """Splits off what is common to the real actions, without rounding. Padding gets 0."""
    xp, mask = namespace(values, mask), across_lanes(mask, values)
    offset = constant(exact_offset(xp.where(mask, values, values[:, :1]), 1))
    return xp.where(mask, values - offset, 0.0), offset[:, 0]


def times_each(
    matrices: Float[Array, "#count rows columns"], vectors: Float[Array, "count columns *lanes"]
) -> Float[Array, "count rows *lanes"]:
    """Each matrix times its own vector. A single matrix serves them all."""
    flat = vectors.reshape(vectors.shape[:2] + (math.prod(vectors.shape[2:]),))
    if namespace(matrices, vectors) is np:
        product = matrices @ flat
    elif flat.shape[1] <= _FEW_ACTIONS:
        product = sum(matrices[:, :, j, None] * flat[:, None, j] for j in range(flat.shape[1]))
    else:
        product = jnp.matmul(matrices, flat, precision="highest")
    return product.reshape(product.shape[:2] + vectors.shape[2:])  # pyright: ignore[reportAttributeAccessIssue]


class _ExposureCertificate(AbstractCertificate):
    """Sets each heaviest action's lead at the pure profile against the weight that still strays.

    While every lead is the greater, each of these actions is the strict best reply, so the
    straying weights only fall.
    """

    payoffs: AbstractPairwise

    def __call__(
        self, x: Stacked, u: Stacked, outlook: Outlook
    ) -> tuple[Bool[Array, "*lanes"], Int[Array, "players *lanes"]]:
        actions = x.argmax(1)
        chosen = one_hot(actions, x.shape[1])
        final = self.payoffs.vectors(chosen.astype(x.dtype))
        rivals = across_lanes(self.payoffs.mask, x) & ~chosen
        lead = jnp.where(chosen, final, 0).sum(1) - jnp.where(rivals, final, -jnp.inf).max(1)
        exposure = self.payoffs.exposure(jnp.where(chosen, 0, x).sum(1))
        # Where a large bonus cancels a large interaction, rounding grows with them.
        margin = _LEAST_LEAD * (1 + abs(self.payoffs.bonus).max(1))
        return (lead > exposure + across_lanes(margin, lead)).all(0), actions

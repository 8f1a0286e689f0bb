"""Two-player games that pay only when both pick the same action, plus a bonus per action."""

from typing import Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays import Array, across_lanes, action_argmax, constant, namespace, over_actions
from ._payoffs import (
    AbstractCertificate,
    AbstractPayoffs,
    Outlook,
    Scalar,
    Stacked,
    check_dense_size,
    usable_scale,
)
from ._profiles import one_hot


class Diagonal(AbstractPayoffs):
    """Action i pays player k `diagonal[i]` if the other matches it, and `bonus[k, i]` anyway.

    Every array may have one more axis at the end, which holds many games: one for each lane.
    """

    diagonal: Float[Array, " actions"]
    bonus: Float[Array, "2 actions"] | None = None
    offset: Float[Array, " 2"] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.diagonal),) * 2

    def vectors(self, x: Stacked) -> Stacked:
        matched = across_lanes(self.diagonal[None], x) * x[::-1]
        return matched if self.bonus is None else matched + across_lanes(self.bonus, x)

    def baseline(self, x: Stacked) -> Float[Array, "players *lanes"]:
        zeros = namespace(x).zeros_like(x[:, 0])
        return zeros if self.offset is None else zeros + across_lanes(constant(self.offset), zeros)

    def dense(self) -> Float[Array, "players *shape"]:
        check_dense_size(self.shape)
        xp = namespace(self)
        row, column = self._fixed_pay()
        return xp.stack([xp.diag(self.diagonal) + row[:, None], xp.diag(self.diagonal) + column])

    def total_bounds(self) -> tuple[Scalar, Scalar]:
        xp = namespace(self)
        row, column = self._fixed_pay()
        totals = [2 * self.diagonal + row + column]
        if len(row) > 1:
            # Off the diagonal, a row's extremes lie at the two least or two greatest columns.
            order, own = xp.argsort(column, axis=0), across_lanes(xp.arange(len(row)), row)
            for first, second in (order[:2], order[::-1][:2]):
                other = xp.where(own == first, second, first)
                totals.append(row + xp.take_along_axis(column, other, axis=0))
        return xp.stack(totals).min((0, 1)), xp.stack(totals).max((0, 1))

    def normalised(self) -> tuple[Self, Scalar]:
        spread = abs(self.diagonal).max(0)
        if self.bonus is None:
            scale = usable_scale(constant(spread))
            return type(self)(self.diagonal / scale), scale
        best = constant(self.bonus.max(1))
        bonus = self.bonus - best[:, None]
        scale = usable_scale(constant(namespace(self).maximum(spread, -bonus.min((0, 1)))))
        offset = best if self.offset is None else best + self.offset
        return type(self)(self.diagonal / scale, bonus / scale, offset / scale), scale

    def with_bonus(self, bonus: Float[Array, "players actions"]) -> Self:
        best = constant(bonus.max(1))
        bonus = bonus - best[:, None]
        return type(self)(
            self.diagonal,
            bonus if self.bonus is None else self.bonus + bonus,
            best if self.offset is None else self.offset + best,
        )

    def certificate(self) -> AbstractCertificate:
        return _MatchCertificate(self.diagonal, self.bonus)

    def padded(self, shape: tuple[int, ...]) -> Self:
        """Many concrete games with more actions, which never match and get the least bonus."""
        extra = shape[0] - len(self.diagonal)
        diagonal, bonus = np.pad(self.diagonal, [(0, extra), (0, 0)]), self.bonus
        if bonus is not None:
            bonus = np.concatenate([bonus, bonus.min(1, keepdims=True).repeat(extra, 1)], 1)
        return type(self)(diagonal, bonus, self.offset)

    def _fixed_pay(self) -> Float[Array, "2 actions"]:
        pay = np.zeros((2, *self.diagonal.shape)) if self.bonus is None else self.bonus
        return pay if self.offset is None else pay + constant(self.offset)[:, None]


class _MatchCertificate(AbstractCertificate):
    """Proves that both players end on the row player's best reply a.

    Against y, action a beats j by y_a·(d_a − d_j·y_j/y_a) plus the difference in bonus. That is
    linear in y_a, which only rises, so a bound on the ratio and the two ends of y_a settle it.
    """

    diagonal: Float[Array, " actions"]
    bonus: Float[Array, "2 actions"] | None

    def __call__(
        self, x: Stacked, u: Stacked, outlook: Outlook
    ) -> tuple[Bool[Array, "*lanes"], Int[Array, "players *lanes"]]:
        action = action_argmax(u[:1])
        chosen = one_hot(action, x.shape[1])
        at_chosen = lambda values: jnp.where(chosen, values, 0).sum(1, keepdims=True)
        diagonal, weight = across_lanes(self.diagonal[None], x), at_chosen(x)
        # The margin keeps rounding from deciding a tie.
        threat = (1 + 1e-6) * jnp.maximum(diagonal, 0) * outlook.ratio_bound(chosen)
        slope = at_chosen(diagonal) - threat
        lead = slope * weight
        if self.bonus is not None:
            # Each player's x bounds the lead of the other one.
            bonus = across_lanes(self.bonus[::-1], x)
            lead = jnp.minimum(lead, slope) + (at_chosen(bonus) - bonus) - 1e-6 * abs(bonus)
        proved = over_actions(jnp.logical_and, chosen | ((lead > 0) & (weight > 0)))
        return proved, jnp.concatenate([action, action])

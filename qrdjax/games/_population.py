"""A single population that plays a matrix against itself."""

from typing import Self

import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from .._arrays import Array, across_lanes, constant, contract
from ._optimum import if_proved, quadratic_maximiser
from ._payoffs import (
    AbstractCertificate,
    AbstractPayoffs,
    Outlook,
    Scalar,
    Stacked,
    exact_offset,
    usable_scale,
)
from ._profiles import one_hot

# The optimum takes one linear system for each of the 2^m − 1 supports.
MAX_ENUMERATED_ACTIONS = 14


class Population(AbstractPayoffs):
    """Action i earns (Ax)ᵢ in a population x, where A is `centred` plus an offset per column.

    Unlike a player's, these payoffs depend on the population's own mix, so welfare is quadratic.
    """

    centred: Float[Array, "actions actions"]
    offsets: Float[Array, " actions"]

    @classmethod
    def of(cls, matrix: Float[Array, "actions actions"]) -> Self:
        offsets = constant(exact_offset(matrix, 0))[0]
        return cls(matrix - offsets, offsets)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.centred),)

    @property
    def work(self) -> int:
        # The certificate compares every pair of actions.
        return max(super().work, len(self.centred) ** 2 // 8)

    @property
    def matrix(self) -> Float[Array, "actions actions"]:
        return self.centred + constant(self.offsets)

    def vectors(self, x: Stacked) -> Stacked:
        return contract(self.centred, x[0], 1)[None]

    def baseline(self, x: Stacked) -> Float[Array, "1 *lanes"]:
        return contract(constant(self.offsets)[None], x[0], 1)

    def dense(self) -> Float[Array, "1 actions actions"]:
        return self.matrix[None]

    def total_bounds(self) -> tuple[Scalar, Scalar]:
        symmetric = self._symmetric()
        return symmetric.min(), symmetric.max()

    def optimum(self) -> Scalar | None:
        symmetric = self._symmetric()
        if len(symmetric) > MAX_ENUMERATED_ACTIONS:
            best_pure = symmetric.diagonal().max()
            return if_proved(best_pure, best_pure >= symmetric.max(), symmetric)
        # By the envelope theorem, the maximiser's own motion adds nothing to the derivative.
        x = quadratic_maximiser(constant(symmetric))
        return (x * contract(symmetric, x, 1)).sum()

    def normalised(self) -> tuple[Self, Scalar]:
        best = constant(self.centred.max(0))
        centred = self.centred - best
        scale = usable_scale(constant(-centred.min()))
        return type(self)(centred / scale, (self.offsets + best) / scale), scale

    def with_bonus(self, bonus: Float[Array, "1 actions"]) -> Self:
        offset = constant(exact_offset(bonus[0], 0))
        return type(self)(self.centred + (bonus[0] - offset)[:, None], self.offsets + offset)

    def certificate(self) -> AbstractCertificate:
        return _InvasionCertificate(self.centred)

    def _symmetric(self) -> Float[Array, "actions actions"]:
        return self.matrix / 2 + self.matrix.T / 2


class _InvasionCertificate(AbstractCertificate):
    """Proves that no mix that can still arise lets another action overtake the best reply a.

    Per unit of x_a, a beats j by its lead against a, less what it loses to j against each other
    action t times x_t/x_a. Those ratios are bounded one by one, and their sum only falls.
    """

    matrix: Float[Array, "actions actions"]

    def __call__(
        self, x: Stacked, u: Stacked, outlook: Outlook
    ) -> tuple[Bool[Array, "*lanes"], Int[Array, "1 *lanes"]]:
        action = u.argmax(1)
        chosen = one_hot(action, x.shape[1])
        ratios, weight = outlook.ratio_bound(chosen), jnp.where(chosen, x, 0).sum((0, 1))
        pure = chosen[0].astype(x.dtype)
        row, column = contract(self.matrix, pure, 0), contract(self.matrix, pure, 1)
        lead = (pure * column).sum(0) - column
        losses = jnp.maximum(across_lanes(self.matrix, row[None]) - row, 0)
        threat = jnp.minimum(
            (losses * ratios).sum(1), losses.max(1) * jnp.maximum(1 - weight, 0) / weight
        )
        # The margin keeps rounding from deciding a profile that is exactly on the edge.
        return (chosen[0] | (0.999 * lead > threat)).all(0) & (weight > 0), action

    def can_apply(self) -> bool:
        beaten = self.matrix < self.matrix.diagonal()
        return bool((beaten.sum(0) == len(beaten) - 1).any())

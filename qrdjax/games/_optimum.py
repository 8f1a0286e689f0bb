"""Searches for the greatest welfare of games that have no table of it."""

import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays import Array, contract, is_traced, namespace
from ._payoffs import Scalar, usable_scale


def if_proved(optimum: Scalar, proved: Bool[Array, ""], *inputs: Array) -> Scalar | None:
    """The optimum if it is proved. Otherwise None, or NaN where the answer is traced."""
    if is_traced(proved):
        # The sum carries the NaN to the derivative of every input, and not just those selected.
        optimum = optimum + sum((0 * values).sum() for values in inputs)
        return optimum * namespace(proved).where(proved, 1.0, np.nan)
    return optimum if proved else None


def quadratic_maximiser(symmetric: Float[Array, "actions actions"]) -> Float[Array, " actions"]:
    """Where xᵀSx is greatest on the simplex.

    A maximiser with the least support is the only stationary point of its face. Every solution is
    clipped to the simplex before it is scored, so those of other faces can do no harm.
    """
    xp, count = namespace(symmetric), len(symmetric)
    spread = symmetric - symmetric.max()
    spread = spread / usable_scale(-spread.min())
    # Sx = λ on the support and Σx = 1. The last unknown is −λ.
    bordered = xp.pad(spread, (0, 1), constant_values=1.0) - np.diag(np.arange(count + 1) == count)
    supports = (np.arange(2**count + 1, 2 ** (count + 1))[:, None] >> np.arange(count + 1)) % 2 == 1
    supports, identity = xp.asarray(supports), xp.eye(count + 1)
    systems = xp.where(supports[:, :, None] & supports[:, None, :], bordered, identity)
    systems = xp.where(xp.linalg.slogdet(systems)[0][:, None, None] == 0, identity, systems)
    x = xp.linalg.solve(systems, identity[None, :, count:])[:, :count, 0]
    x = xp.clip(xp.nan_to_num(x), 0, 1)
    x = xp.where(x.sum(1, keepdims=True) > 0.5, x, 1.0)
    x = (x / x.sum(1, keepdims=True)).T
    return x[:, (x * contract(spread, x, 1)).sum(0).argmax()]


def allocations(players: int, actions: int) -> Int[np.ndarray, "actions ways"]:
    """Every way to spread interchangeable players over actions, as head counts."""
    heads, left = np.zeros((0, 1), np.int32), np.array([players], np.int32)
    for _ in range(actions - 1):
        parent = np.repeat(np.arange(len(left)), left + 1)
        taken = (np.arange(len(parent)) - (np.cumsum(left + 1) - left - 1)[parent]).astype(np.int32)
        heads, left = np.vstack([heads[:, parent], taken]), left[parent] - taken
    return np.vstack([heads, left])

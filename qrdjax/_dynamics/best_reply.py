"""What the charts of dynamics that reward best replies have in common."""

import jax.numpy as jnp
from jaxtyping import Bool

from .._arrays import Array, action_max, action_sum, over_actions
from ..games._payoffs import PerLane, Stacked

Choice = Bool[Array, "players actions *lanes"]


def at_choice(chosen: Choice, values: Stacked) -> Array:
    """Each player's value at its chosen action."""
    return jnp.where(chosen, values, 0).sum(1, keepdims=True)


def remaining_ratio(chosen: Choice, x: Stacked) -> Array:
    """A bound on every later x_j / x_a, if x_a can only rise."""
    weight = at_choice(chosen, x)
    return jnp.maximum(1 - weight, 0) / weight


def regret(x: Stacked, u: Stacked, reachable: Array | None) -> PerLane:
    """The most that any player gains by moving to an action that the dynamic can reach."""
    best = action_max(u if reachable is None else jnp.where(reachable, u, -jnp.inf))
    return over_actions(jnp.maximum, action_sum(x * (best - u)))

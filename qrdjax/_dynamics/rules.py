"""Learning rules other than QRD. Each is a vector field."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from .._arrays import Array, constant, namespace
from .._inputs import positive
from ..games._payoffs import AbstractPayoffs, Scalar, Stacked
from .base import AbstractDynamics
from .chart import ABSENT
from .parameters import by_player, one_or_per_player, shown

Mask = Bool[Array, "players actions ..."]


class Logit(AbstractDynamics):
    """ẋ = softmax(u / temperature) − x. Its rest points are the quantal response equilibria.

    Args:
        temperature: The noise in choices, in units of payoff: one number, or one for each player.
    """

    rests_at: ClassVar = "quantal"
    keeps_faces: ClassVar = False

    temperature: Float[Array, "*players"]

    def __init__(self, temperature: Any):
        self.temperature = positive(one_or_per_player(temperature, "temperature"), "temperature")

    def motion(self, x: Stacked, u: Stacked, mask: Mask) -> Stacked:
        xp = namespace(self, x, u)
        best = constant(xp.where(mask, u, -np.inf).max(1, keepdims=True))
        temperature = by_player(self.temperature, "temperature", x)
        weight = mask * xp.exp(xp.where(mask, u - best, 0) / temperature)
        return weight / weight.sum(1, keepdims=True) - x

    def describe(self) -> str:
        return f"logit, temperature {shown(self.temperature)}"


class Smith(AbstractDynamics):
    """ẋᵢ = Σⱼ xⱼ·[uᵢ − uⱼ]₊ − xᵢ·Σⱼ [uⱼ − uᵢ]₊: players switch to any action that pays more."""

    rests_at: ClassVar = "nash"
    smooth: ClassVar = False
    keeps_faces: ClassVar = False
    best_replies_gain: ClassVar = True

    def motion(self, x: Stacked, u: Stacked, mask: Mask) -> Stacked:
        gain = u[:, :, None] - u[:, None]  # of action i over action j
        flow = gain * namespace(x, u).where(gain > 0, x[:, None], x[:, :, None])
        return mask * (mask[:, None] * flow).sum(2)

    def describe(self) -> str:
        return "Smith"


class BNN(AbstractDynamics):
    """Brown–von Neumann–Nash: ẋᵢ = [uᵢ − ū]₊ − xᵢ·Σⱼ [uⱼ − ū]₊, where ū = x·u."""

    rests_at: ClassVar = "nash"
    smooth: ClassVar = False
    keeps_faces: ClassVar = False

    def motion(self, x: Stacked, u: Stacked, mask: Mask) -> Stacked:
        excess = mask * namespace(x, u).maximum(_above_mean(u, x), 0)
        return excess - x * excess.sum(1, keepdims=True)

    def describe(self) -> str:
        return "Brown–von Neumann–Nash"


class ReplicatorMutator(AbstractDynamics):
    """ẋᵢ = xᵢ·(uᵢ − ū) + mutation·(1/m − xᵢ): selection, and mutation to any of the m actions.

    Args:
        mutation: The rate of mutation: one number, or one for each player.
    """

    keeps_faces: ClassVar = False

    mutation: Float[Array, "*players"]

    def __init__(self, mutation: Any):
        self.mutation = positive(one_or_per_player(mutation, "mutation"), "mutation")

    def motion(self, x: Stacked, u: Stacked, mask: Mask) -> Stacked:
        even = mask / mask.sum(1, keepdims=True)
        return x * _above_mean(u, x) + by_player(self.mutation, "mutation", x) * (even - x)

    def describe(self) -> str:
        return f"replicator–mutator, mutation {shown(self.mutation)}"


class BoltzmannQ(AbstractDynamics):
    """Q-learning with Boltzmann exploration: ẋᵢ = xᵢ·(vᵢ − x·v), with v = u − temperature·log x.

    Its rest points are the quantal response equilibria.

    Args:
        temperature: The exploration, in units of payoff: one number, or one for each player.
    """

    rests_at: ClassVar = "quantal"
    keeps_faces: ClassVar = True
    needs_full_support: ClassVar = True

    temperature: Float[Array, "*players"]

    def __init__(self, temperature: Any):
        self.temperature = positive(one_or_per_player(temperature, "temperature"), "temperature")

    def motion(self, x: Stacked, u: Stacked, mask: Mask) -> Stacked:
        xp = namespace(self, x, u)
        return x * self._growth(x, xp.log(xp.where(x > 0, x, 1.0)), u)

    def growth_in(self, log_x: Stacked, payoffs: AbstractPayoffs, scale: Scalar) -> Stacked:
        x = jnp.exp(log_x)
        finite = jnp.where(log_x > ABSENT / 2, log_x, 0)
        return self._growth(x, finite, scale * payoffs.vectors(x))

    def describe(self) -> str:
        return f"Boltzmann Q-learning, temperature {shown(self.temperature)}"

    def _growth(self, x: Stacked, log_x: Stacked, u: Stacked) -> Stacked:
        return _above_mean(u - by_player(self.temperature, "temperature", x) * log_x, x)


def _above_mean(values: Stacked, x: Stacked) -> Stacked:
    return values - (x * values).sum(1, keepdims=True)

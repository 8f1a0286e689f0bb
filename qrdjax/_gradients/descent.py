"""One step of one restart of a search. It is pure, and so can be batched."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Bool, Int

from .._arrays import Array
from .._limits.flow import select
from ..games._payoffs import Scalar
from .region import Region, Vector

# The most by which a step changes the size of the parameters, as a share of the budget.
_RADIAL_STEP = 0.1


class State(NamedTuple):
    point: Vector
    last_sound: Vector  # the last point at which the objective had a derivative
    radius: Scalar | None
    optimiser: Any
    key: Array

    def seed(self, step: Int[Array, ""]) -> Array:
        return jax.random.fold_in(self.key, step)


class Record(NamedTuple):
    point: Vector
    value: Scalar
    sound: Bool[Array, ""]


@dataclasses.dataclass(frozen=True)
class Descent:
    # From a flat point, a seed and what has been measured there to the loss, and the objective.
    loss: Callable[[Vector, Array, Any], tuple[Scalar, Scalar]]
    unravel: Callable[[Vector], Any]
    optimiser: optax.GradientTransformationExtraArgs
    region: Region
    target: Scalar | None  # for the loss
    steps: int

    def begin(self, point: Vector, key: Array) -> State:
        region, radius = self.region, self.region.budget
        point = region.nearest(point, radius)
        if self.target is not None and radius is not None:
            radius = jnp.maximum(region.size(point), _RADIAL_STEP * radius)
        return State(point, point, radius, self.optimiser.init(self.unravel(point)), key)

    def step(self, state: State, number: Int[Array, ""], measured: Any) -> tuple[State, Record]:
        region, point, radius = self.region, state.point, state.radius
        seed = state.seed(number)
        (loss, value), slope = jax.value_and_grad(self.loss, has_aux=True)(point, seed, measured)
        sound = jnp.isfinite(loss) & jnp.isfinite(slope).all()
        gradient = slope if radius is None else region.along_the_edge(point, slope, radius)
        updates, optimiser = self.optimiser.update(
            self.unravel(gradient),
            state.optimiser,
            self.unravel(point),
            value=loss,
            grad=self.unravel(gradient),
            value_fn=lambda tree: self.loss(flat(tree), seed, None)[0],
        )
        moved = point + flat(updates)
        if self.target is not None:
            radius = self._resized(state, loss, slope, number)
            size = region.size(moved := region.nearest(moved, None))
            moved *= radius / jnp.where(size > 0, size, 1)
        moved = region.nearest(moved, radius)
        onward = State(moved, point, radius, optimiser, state.key)
        # Where the derivative is undefined, go half way back.
        back = state._replace(point=(point + state.last_sound) / 2)
        chosen = select(sound & jnp.isfinite(moved).all(), onward[:4], back[:4])
        return State(*chosen, key=state.key), Record(point, value, sound)

    def _resized(self, state: State, loss: Scalar, slope: Vector, number: Array) -> Scalar:
        """A damped Newton step towards the radius at which the loss meets its target."""
        region, budget = self.region, self.region.budget
        assert budget is not None and state.radius is not None  # a target needs a budget
        size = region.size(state.point)
        radial = -(slope * state.point).sum() / jnp.where(size > 0, size, 1)
        steepest = jnp.linalg.norm(slope, 2 if region.norm == 2 else jnp.inf)
        change = (loss - self.target) / jnp.maximum(jnp.maximum(radial, steepest / 3), 1e-30)
        # Late steps average the noise of many samples.
        damping = 0.15 + 0.85 * (1 - number / self.steps)
        change = damping * jnp.clip(change, -_RADIAL_STEP * budget, _RADIAL_STEP * budget)
        radius = jnp.clip(state.radius + change, state.radius / 2, budget)
        return radius.astype(size.dtype)


def flat(tree: Any) -> Vector:
    return jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(tree)])

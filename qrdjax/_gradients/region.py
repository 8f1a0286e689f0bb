"""The parameters that a search may try: a box, and a ball about 0 if there is a budget."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from .._arrays import Array, namespace
from .._inputs import positive, real_scalar
from ..games._payoffs import Scalar
from .parameters import is_array_like

Vector = Float[Array, " parameters"]

_BISECTIONS = 60
_HALVINGS_OF_SIZE = 9


class Region(eqx.Module):
    low: Vector
    high: Vector
    budget: Scalar | None
    norm: int = eqx.field(static=True)

    def __init__(self, parameters: Any, bounds: Any, budget: Any, norm: Any):
        bounds = (None, None) if bounds is None else bounds
        if not isinstance(bounds, tuple | list) or len(bounds) != 2:
            raise ValueError("bounds must be a pair: the least values and the greatest")
        self.low = _bound(bounds[0], parameters, -np.inf, "bounds[0]")
        self.high = _bound(bounds[1], parameters, np.inf, "bounds[1]")
        if not ((self.low <= self.high) & (self.low < np.inf) & (self.high > -np.inf)).all():
            raise ValueError("bounds leave no room: some least value is above the greatest")
        if norm not in (1, 2):
            raise ValueError(f"norm must be 1 or 2, but got {norm!r}")
        self.norm = int(norm)
        self.budget = None if budget is None else positive(real_scalar(budget, "budget"), "budget")
        if self.budget is not None:
            if (least := self.size(np.clip(0, self.low, self.high))) > self.budget:
                raise ValueError(f"bounds need a budget of {least:g}, more than {self.budget:g}")

    def size(self, point: Vector) -> Scalar:
        return namespace(point).linalg.norm(point, self.norm, -1)

    def nearest(self, point: Vector, radius: Scalar | None) -> Vector:
        """The Euclidean projection on the box and the ball together."""
        if radius is None:
            return jnp.clip(point, self.low, self.high)

        # For some strength, the projection is the point shrunk towards 0 and then clipped.
        def shrunk(strength: Scalar) -> Vector:
            cut = strength * (abs(point) if self.norm == 2 else abs(point).max())
            return jnp.clip(jnp.sign(point) * jnp.maximum(abs(point) - cut, 0), self.low, self.high)

        def halve(_: Any, ends: tuple[Scalar, Scalar]) -> tuple[Scalar, Scalar]:
            middle = (ends[0] + ends[1]) / 2
            fits = self.size(shrunk(middle)) <= radius
            return jnp.where(fits, ends[0], middle), jnp.where(fits, middle, ends[1])

        ends = jnp.zeros((), point.dtype), jnp.ones((), point.dtype)
        return shrunk(jax.lax.fori_loop(0, _BISECTIONS, halve, ends)[1])

    def along_the_edge(self, point: Vector, gradient: Vector, radius: Scalar) -> Vector:
        """The gradient less what the ball blocks. It vanishes at a constrained minimum.

        Optimisers such as Adam rescale each coordinate, and would stop elsewhere without it.
        """
        length = jnp.linalg.norm(gradient)
        step = 0.1 * radius / jnp.where(length > 0, length, 1)
        return (
            jnp.where(length > 0, (point - self.nearest(point - step * gradient, radius)), 0) / step
        )

    def least_multiple(self, point: np.ndarray, meets: Callable[[Vector], bool]) -> np.ndarray:
        """The point scaled just far enough to meet a test, if the budget allows. On the host."""
        assert self.budget is not None
        scaled = lambda factor: np.clip(factor * point, self.low, self.high)
        low, high = 0.0, 1.0
        if not meets(point):
            low, high = 1.0, self.budget / (self.size(point) or np.inf)
            if not meets(scaled(high)):
                return point
        for _ in range(_HALVINGS_OF_SIZE):
            middle = (low + high) / 2
            low, high = (low, middle) if meets(scaled(middle)) else (middle, high)
        return scaled(high)

    def widths(self, initial: Vector) -> Vector:
        """How far each parameter might have to move. It runs on the host."""
        guess = np.maximum(abs(initial), 1.0)
        if self.budget is not None:
            even = 2 * self.budget / len(initial) ** (1 / self.norm)
            return np.minimum(self.high - self.low, max(even, self.budget / 4))
        return np.where(np.isfinite(self.high - self.low), self.high - self.low, guess)

    def scattered(self, initial: Vector, count: int, random: np.random.Generator) -> np.ndarray:
        """Points to restart from: uniform where the box is finite, else about `initial`."""
        shape, widths = (count, len(initial)), self.widths(initial)
        boxed = widths == self.high - self.low
        uniform = np.where(boxed, self.low, 0) + widths * random.random(shape)
        return np.where(boxed, uniform, initial + widths / 2 * random.normal(size=shape))


def _bound(bound: Any, parameters: Any, default: float, name: str) -> np.ndarray:
    """One entry per parameter, from a number, an array or a tree like the parameters."""

    def spread(value: Any, part: Any) -> list[np.ndarray]:
        value = np.asarray(default if value is None else value, np.float64)
        if np.isnan(value).any():
            raise ValueError("it holds a NaN")
        return [np.broadcast_to(value, leaf.shape).ravel() for leaf in jax.tree.leaves(part)]

    try:
        is_leaf = lambda node: node is None or is_array_like(node)
        if isinstance(parameters, np.ndarray):
            return spread(bound, parameters)[0].copy()
        return np.concatenate(
            jax.tree.leaves(jax.tree.map(spread, bound, parameters, is_leaf=is_leaf))
        )
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be a number, None, or shaped like the parameters: "
            f"{str(error).splitlines()[0]}"
        ) from None

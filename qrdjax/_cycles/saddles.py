"""Gradient descent-ascent on a function without constraints, by the rules that play games."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Bool, Int

from .._arrays import Array, on_device
from .._dynamics.chart import Start
from .._dynamics.fingerprint import Fingerprint, fingerprint
from .._inputs import real_array, whole_number
from .._learners.base import AbstractLearner, Round
from .._learners.compound import Alternating, PerPlayer, checked_learner
from .._learners.gradient import GradientAscent, OptimisticGradient
from .._learning.compiling import run_compiled
from .._learning.learn import MAX_KEPT, MAX_STEPS
from ..games._payoffs import Stacked
from ..games._profiles import pad_and_stack


class Iterates(NamedTuple):
    """x and y in the form that they were given, each array with a first axis for `steps`."""

    steps: Int[np.ndarray, " kept"]
    x: Any
    y: Any


def descent_ascent(
    f: Callable[[Any, Any], Any], x: Any, y: Any, learner: Any, steps: int = 100, *, every: int = 1
) -> Iterates:
    """x descends and y ascends f(x, y), with no projection. It works under `jit`, `vmap`, `grad`.

    An orbit that outgrows the floating-point range ends in infinities or NaN.

    Args:
        f: A JAX function to one number.
        x, y: The start. Each is a number, an array, or a tuple or dictionary of them.
        learner: `GradientAscent`, `OptimisticGradient` or `Extragradient`, perhaps `Alternating`.
        every: Keeps the start and every so many updates. It must divide `steps`.
    """
    learner = checked_learner(learner)
    learner.check_players(2)
    if not _follows_gradients(learner):
        raise ValueError("learner must be GradientAscent, OptimisticGradient or Extragradient")
    steps = whole_number(steps, "steps", 1, MAX_STEPS)
    if steps % (every := whole_number(every, "every", 1, steps)):
        raise ValueError(f"every must divide steps, but {every:,} does not divide {steps:,}")
    is_array = lambda node: isinstance(node, list)
    x, y = on_device(
        jax.tree.map(lambda own: real_array(own, "the start"), (x, y), is_leaf=is_array)
    )
    if (kept := (steps // every + 1) * sum(own.size for own in jax.tree.leaves((x, y)))) > MAX_KEPT:
        raise ValueError(f"the iterates would hold {kept:,} numbers: raise every")
    call = lambda: f(*jax.tree.map(jnp.zeros_like, (x, y)))
    if not callable(f) or getattr(jax.eval_shape(call), "shape", None) != ():
        raise ValueError("f must be a function from x and y to one number")
    found = run_compiled(_iterates, f, fingerprint(f, call), x, y, learner, steps // every, every)
    return Iterates(np.arange(0, steps + 1, every), *found)


class _Slopes(NamedTuple):
    """The gradients of f, in the form of a game's payoffs."""

    vectors: Callable[[Stacked], Stacked]
    mask: Bool[np.ndarray, "2 coordinates"]


def _iterates(
    f: Any, _: Fingerprint, x: Any, y: Any, learner: AbstractLearner, blocks: int, every: int
) -> tuple[Any, Any]:
    (flat_x, as_x), (flat_y, as_y) = ravel_pytree(x), ravel_pytree(y)
    sizes, first = np.array([len(flat_x), len(flat_y)]), pad_and_stack([flat_x, flat_y])
    split = lambda z: (as_x(z[0, : sizes[0]]), as_y(z[1, : sizes[1]]))
    signs, mask = np.array([[-1], [1]], first.dtype), np.arange(sizes.max()) < sizes[:, None]
    slopes = _Slopes(lambda z: signs * jax.grad(lambda z: f(*split(z)))(z), mask)

    def update(state: Any, count: Array) -> tuple[Any, None]:
        round = Round(count, slopes, learner.profile(state), on_simplex=False)
        return learner.advance(state, round.vectors(round.x), round), None

    def block(state: Any, index: Array) -> tuple[Any, Stacked]:
        state, _ = jax.lax.scan(update, state, index * every + jnp.arange(every, dtype=jnp.int32))
        return state, learner.profile(state)

    state = learner.init(Start(first, first), mask)
    _, path = jax.lax.scan(block, state, jnp.arange(blocks, dtype=jnp.int32))
    return jax.vmap(split)(jnp.concatenate([first[None], path]))


def _follows_gradients(learner: AbstractLearner) -> bool:
    if isinstance(learner, Alternating):
        return _follows_gradients(learner.rule)
    rules = learner.rules if isinstance(learner, PerPlayer) else [learner]
    return all(isinstance(rule, GradientAscent | OptimisticGradient) for rule in rules)

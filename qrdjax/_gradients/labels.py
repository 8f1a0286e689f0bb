"""The limits of a block of starts, in pure JAX, by the processes that `basins` uses."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int

from .._arrays import Array, float_dtype
from .._dynamics.chart import Start
from .._limits.classify import Verdict
from .._limits.pool import AbstractProcess, PoolShape, queue_of, run_pool
from .._limits.setup import Setup
from ..games._payoffs import AbstractWelfare, PerLane, Scalar, Stacked
from ..games._profiles import one_hot
from .stages import if_any, stage

Flags = Bool[Array, " lanes"]
# The starts of any of a block's lanes. It is a pytree, such as a `jax.tree_util.Partial`.
StartsAt = Callable[[Int[Array, " some"]], Start]


class Limits(NamedTuple):
    x: Stacked  # a valid profile even where it is not known
    known: Flags
    certified: Flags


class _Unobserved(AbstractWelfare):
    """Time averages play no part here."""

    def total(self, x: Stacked) -> PerLane:
        return jnp.zeros_like(x[0, 0])

    def total_bounds(self) -> tuple[Scalar, Scalar]:
        return np.float64(0), np.float64(0)


def limits_of(
    setup: Setup, starts_at: StartsAt, wanted: Flags, shape: PoolShape, try_fast: Bool[Array, ""]
) -> Limits:
    """Integrates the wanted lanes of a block."""
    limits, pending = _certify(setup, starts_at, wanted, shape, try_fast)
    classify = lambda limits: _classify(setup, starts_at, pending, shape, limits)
    return if_any(pending, classify, limits)


@stage
def _certify(
    setup: Setup, starts_at: StartsAt, wanted: Flags, shape: PoolShape, try_fast: Bool[Array, ""]
) -> tuple[Limits, Flags]:
    """The limits that the fast path proves, and the lanes that it leaves."""
    counts = setup.flow.field.payoffs.shape
    codes = jnp.full(shape.capacity, -1, jnp.int32)
    actions = jnp.zeros((len(counts), shape.capacity), jnp.int32)
    if (fast := setup.fast()) is not None:
        tried = wanted & try_fast
        codes = jnp.where(tried, _outcomes(fast, starts_at, tried, shape), -1)
        actions = jnp.stack(jnp.unravel_index(jnp.maximum(codes, 0), counts))
    x = one_hot(actions, max(counts)).astype(float_dtype())
    return Limits(x, codes >= 0, codes >= 0), wanted & (codes < 0)


@stage
def _classify(
    setup: Setup, starts_at: StartsAt, pending: Flags, shape: PoolShape, limits: Limits
) -> Limits:
    ends = _outcomes(setup.general(_Unobserved()), starts_at, pending, shape)
    certified = pending & (ends.verdict == Verdict.CERTIFIED)
    resting = pending & (ends.verdict == Verdict.AT_REST) & jnp.isfinite(ends.x).all((0, 1))
    return Limits(
        jnp.where(certified | resting, ends.x, limits.x),
        limits.known | certified | resting,
        limits.certified | certified,
    )


def _outcomes(process: AbstractProcess, starts_at: StartsAt, lanes: Flags, shape: PoolShape) -> Any:
    queue, rank, count = queue_of(lanes)
    draw = lambda first, size: starts_at(jax.lax.dynamic_slice_in_dim(queue, first, size))
    found = run_pool(process, draw, count, shape)
    return jax.tree.map(lambda leaf: leaf.take(rank, -1, mode="clip"), found)

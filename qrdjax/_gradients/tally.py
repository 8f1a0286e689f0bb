"""Adds up a metric, and if asked its gradient, over any number of starts in fixed memory."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays import Array, is_traced, namespace, on_device, on_host
from .._dynamics.chart import Start
from .._limits.hardware import map_in_order, on_cpu, pool_shape, worker_count
from .._limits.pool import PoolShape
from .._measures import MAX_UNKNOWN_SHARE, powers
from .arcs import find_crossings, mostly_certified
from .boundary import MAX_STEPS, add, boundary_term, zeros_like
from .direct import direct_term
from .labels import Flags, Limits, limits_of
from .model import Indices, Model, Starts, is_sound
from .stages import stage, while_any

# A long run begins with a short block, so that a game without limits is given up quickly.
_PILOT = 512
# A start or two may come to rest on a saddle by chance.
_MOST_IRREGULAR_SHARE = 1e-4
_TAPE_NUMBERS = 2**26

Count = Int[Array, ""]


class Tally(NamedTuple):
    sums: Float[Array, " 4"]  # of (value − centre)⁰ … (value − centre)³, over starts with a limit
    done: Count
    unknown: Count  # starts without a limit
    # The rest are counted only along with a gradient.
    irregular: Count  # starts that end on a continuum or at a degenerate equilibrium
    crossings: Count
    lost: Count  # crossings that could not be followed

    def has_irregular_limits(self) -> Bool[Array, ""]:
        return self.irregular > _MOST_IRREGULAR_SHARE * self.done

    def has_lost_boundaries(self) -> Bool[Array, ""]:
        """Whether the lost crossings could bias the gradient by 1% and half its standard error."""
        return (self.lost > self.crossings / 100) & (self.lost > self.crossings**0.5 / 2)


class Plan(NamedTuple):
    pool: PoolShape  # its capacity is a block's
    pairs: int  # crossings followed at a time
    differentiate: bool


class _Span(NamedTuple):
    """The sums so far, and the next block."""

    total: Tally
    gradient: Any
    try_fast: Bool[Array, ""]
    indices: Indices
    wanted: Flags


@eqx.filter_custom_jvp
def tally(model: Model, measured: Any, *, count: int) -> Tally:
    """The sums over the first `count` starts. That of the values has the right derivative.

    `measured` is the result of `measure`, if that is already known.
    """
    return (measured or measure(model, count, differentiate=False))[0]


@tally.def_jvp
def _tally_jvp(primals: Any, tangents: Any, *, count: int) -> tuple[Tally, Tally]:
    (model, measured), (tangent, _) = primals, tangents
    refuse_own_starts(model)
    result, gradient = measured or measure(model, count, differentiate=True)
    change = _change(result, gradient, tangent)
    return result, Tally(change, *[np.zeros((), jax.dtypes.float0)] * 5)


@jax.jit
def _change(result: Tally, gradient: Any, tangent: Any) -> Float[Array, " 4"]:
    undefined = result.has_irregular_limits() | result.has_lost_boundaries()
    factor = jnp.where(undefined, jnp.nan, 1.0)
    product = lambda slope, step: None if step is None else (factor * slope * step).sum()
    terms = jax.tree.map(product, gradient, tangent, is_leaf=lambda node: node is None)
    return sum(jax.tree.leaves(terms)) * np.array([0, 1, 0, 0], result.sums.dtype)


def refuse_own_starts(model: Model) -> None:
    if model.starts.own is not None:
        raise ValueError(
            "there is no derivative for a fixed list of starts, whose limits move in jumps: pass "
            "a number of starts, and a distribution= if they are not to be uniform"
        )


def tallies(model: Model, edges: list[int], *, differentiate: bool) -> Iterator[tuple[Tally, Any]]:
    """The sums between successive edges, computed on every core. The model is concrete."""
    plan = _plan(model, edges[-1], differentiate)

    def run(span: tuple[int, int]) -> tuple[Tally, Any]:
        first, stop = span
        return on_host(_sum_span(model, np.int32(first), np.int32(stop - first), plan))

    return map_in_order(run, zip(edges, edges[1:], strict=False))


def is_hopeless(total: Tally) -> Bool[Array, ""]:
    """Whether, beyond doubt, too many starts lack a limit for an average to exist."""
    allowed = MAX_UNKNOWN_SHARE * total.done
    return total.unknown > allowed + 5 * namespace(total).sqrt(allowed) + 5


def measure(model: Model, count: int, *, differentiate: bool) -> tuple[Tally, Any]:
    """The sums, and if asked the gradient of that of the values."""
    plan = _plan(model, count, differentiate)
    if is_traced(model):
        arrays, static = eqx.partition(model, eqx.is_array)
        return _traceable(arrays, static, count, plan)
    # Short jobs keep every core busy and Ctrl-C prompt.
    blocks = 1 if differentiate else 8
    size = max(min(blocks * plan.pool.capacity, -(-count // worker_count())), 4 * _PILOT)
    total = None
    for part in tallies(model, [*range(0, count, size), count], differentiate=differentiate):
        total = part if total is None else jax.tree.map(np.add, total, part)
        if is_hopeless(total[0]):
            break
    return on_device(total)  # pyright: ignore[reportReturnType]


def _plan(model: Model, count: int, differentiate: bool) -> Plan:
    widest = pool_shape(model.payoffs.work, holds_profiles=False).lanes
    if on_cpu():
        # Each halving drains the pool, and few of a block's starts are in it: a narrow one is best.
        lanes = min(widest, 128) if differentiate else widest
        return Plan(PoolShape(lanes, 4 * lanes, 64 * lanes), lanes, differentiate)
    lanes = min(widest, max(1024, 2 ** (count - 1).bit_length()))
    pairs = max(32, min(lanes // 4, _TAPE_NUMBERS // (MAX_STEPS * model.payoffs.mask.size)))
    return Plan(PoolShape(lanes, lanes, lanes * min(4, -(-count // lanes))), pairs, differentiate)


def _sum_span(model: Model, first: Count, count: Count, plan: Plan) -> tuple[Tally, Any]:
    def add_block(span: _Span) -> _Span:
        block = (span.wanted, plan.pool, span.try_fast)
        if plan.differentiate:
            limits, crossings = find_crossings(model, span.indices, *block)
            boundary = boundary_term(model.setup, model.starts, crossings, plan.pairs)
            terms = direct_term(model, limits), boundary
        else:
            starts_at = jax.tree_util.Partial(_drawn, model.starts, span.indices)
            limits, terms = limits_of(model.setup, starts_at, *block), None
        return _with_block(model, span, limits, terms, count)

    span = _first_block(model, first, count, plan)
    return while_any(lambda span: span.wanted, add_block, span)[:2]


def _drawn(starts: Starts, indices: Indices, lanes: Indices) -> Start:
    return starts.at(indices[0] + lanes)


@stage
def _first_block(model: Model, first: Count, count: Count, plan: Plan) -> _Span:
    lanes = jnp.arange(plan.pool.capacity, dtype=jnp.int32)
    size = jnp.where((first == 0) & (count > 8 * _PILOT), _PILOT, count)
    wanted = (lanes < size) & model.applies & is_sound(model)
    nothing = Tally(jnp.zeros(4, model.centre.dtype), *[jnp.int32(0)] * 5)
    gradient = zeros_like(model) if plan.differentiate else None
    return _Span(nothing, gradient, jnp.bool_(True), first + lanes, wanted)


@stage
def _with_block(model: Model, span: _Span, limits: Limits, terms: Any, count: Count) -> _Span:
    gradient, counts, wanted = None, (jnp.int32(0),) * 3, span.wanted
    if terms is not None:
        (direct, irregular), (boundary, *crossed) = terms
        gradient, counts = add(span.gradient, direct), (irregular, *crossed)
        setup, starts = add((gradient.setup, gradient.starts), boundary)
        gradient = dataclasses.replace(gradient, setup=setup, starts=starts)
    deviations = jnp.where(limits.known, model.metric(limits.x) - model.centre, 0)
    sums = powers(deviations, limits.known.astype(deviations.dtype)).sum(1)
    done, unknown = (flags.sum(dtype=jnp.int32) for flags in (wanted, wanted & ~limits.known))
    total = add(span.total, Tally(sums, done, unknown, *counts))
    following = (jnp.arange(len(wanted)) < count - total.done) & ~is_hopeless(total)
    return _Span(total, gradient, mostly_certified(limits, wanted), span.indices + done, following)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2, 3))
@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _traceable(arrays: Model, static: Model, count: int, plan: Plan) -> tuple[Tally, Any]:
    run = lambda arrays: _sum_span(
        eqx.combine(arrays, static), jnp.int32(0), jnp.int32(count), plan
    )
    # The lanes already fill a processor, and batched loops would all wait for the slowest.
    return (jax.custom_batching.sequential_vmap(run) if on_cpu() else run)(arrays)


@_traceable.defjvp
def _second_derivative(*_: Any) -> Any:
    raise ValueError(
        "averages over limits have first derivatives only; for higher ones use qj.smooth_apoa"
    )

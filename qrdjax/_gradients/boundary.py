"""The boundary term: how fast the parameters push starts from one basin into another.

Two starts on either side of a boundary travel together and part at a saddle. With v their
difference there, h = v·x vanishes along the boundary, which so moves at −(∂h/∂θ)/‖∂h/∂g‖. A
reverse pass over the recorded steps gives both derivatives.
"""

from typing import Any, NamedTuple

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from .._arrays import Array, distance, over_actions
from .._dynamics.chart import Field
from .._limits.classify import CALM_UNREST
from .._limits.flow import Flow, Lanes, Position, select
from .._limits.pool import queue_of
from .._limits.setup import Setup
from ..games._payoffs import Stacked
from .arcs import CROSSINGS_PER_BOUNDARY, Crossings, start_from
from .labels import Flags
from .model import Starts
from .stages import stage

MAX_STEPS = 1024
# The two starts have parted once they are this far apart.
_PARTED = 0.05
# The boundary's speed is wrong by about 1 over the factor by which the orbits have drawn apart.
_LEAST_GROWTH = 10.0


class _Tape(NamedTuple):
    z: Float[Array, "steps players actions lanes"]  # before each attempted step
    dt: Float[Array, "steps lanes"]  # 0 for a step that was not taken


class _Parting(NamedTuple):
    """The moment at which a pair was farthest apart."""

    steps: Int[Array, " lanes"]
    z: Stacked
    difference: Stacked
    distance: Lanes


@stage
def boundary_term(
    setup: Setup, starts: Starts, crossings: Crossings, lanes: int
) -> tuple[Any, Int[Array, ""], Int[Array, ""]]:
    """The term in (setup, starts), the number of crossings, and how many could not be followed."""
    queue, _, count = queue_of(crossings.jump != 0)
    dtype = crossings.jump.dtype

    def add_tile(index: Int[Array, ""], carry: Any) -> Any:
        total, lost, tape = carry
        # A short tile is filled with copies of its last crossing.
        places = index * lanes + jnp.arange(lanes)
        tile = jax.tree.map(
            lambda leaf: leaf[..., queue[jnp.minimum(places, count - 1)]], crossings
        )
        tile = tile._replace(jump=tile.jump * (places < count))
        gradient, followed, tape = _tile_term(setup, starts, tile, tape)
        lost += (~followed & (places < count)).sum(dtype=jnp.int32)
        return add(total, gradient), lost, tape

    z = jnp.zeros((MAX_STEPS, *starts.mask.shape, lanes), dtype)
    tape = _Tape(z, jnp.zeros((MAX_STEPS, lanes), dtype))
    carry = (zeros_like((setup, starts)), jnp.int32(0), tape)
    total, lost, _ = jax.lax.fori_loop(jnp.int32(0), (count + lanes - 1) // lanes, add_tile, carry)
    return total, count, lost


def zeros_like(tree: Any) -> Any:
    """A gradient of 0: the same tree, with None for what cannot be differentiated."""
    return jax.tree.map(jnp.zeros_like, eqx.filter(tree, eqx.is_inexact_array))


def add(a: Any, b: Any) -> Any:
    return jax.tree.map(jnp.add, a, b)


def _tile_term(
    setup: Setup, starts: Starts, tile: Crossings, tape: _Tape
) -> tuple[Any, Flags, _Tape]:
    flow = (setup.fast() or setup).flow
    normals, others = tile.arcs.normals(tile.low), tile.arcs.normals(tile.high)
    pairs = start_from(starts, jnp.concatenate([normals, others], -1))
    parting, tape = _follow(flow, flow.begin(pairs), tape)
    direction = parting.difference / jnp.maximum(_norm(parting.difference), 1e-30)
    # How fast the start itself moves with g, against which to measure the growth.
    initial = _norm(jnp.subtract(*jnp.split(pairs.x, 2, -1))) / _norm(normals - others)

    # The first pass finds each lane's ‖∂h/∂g‖, which weighs that lane in the second.
    def reverse(_: Any, carry: Any) -> Any:
        weight, followed, *_ = carry
        # One lane's NaN would reach the shared parameters even with a weight of 0.
        sound = lambda leaf: jnp.where(followed, leaf, leaf[..., followed.argmax(), None])
        gradient, slope = _pull_back(
            (setup, starts), flow, tape, parting, sound, normals, weight * direction
        )
        steepness = _norm(slope)
        usable = jnp.isfinite(steepness) & (steepness > _LEAST_GROWTH * initial)
        weight = jnp.where(usable, tile.jump / (CROSSINGS_PER_BOUNDARY * steepness), 0)
        return weight, usable, followed, gradient

    everyone = jnp.ones(len(initial), bool)
    carry = (jnp.ones_like(initial), everyone, everyone, zeros_like((setup, starts)))
    *_, followed, gradient = jax.lax.fori_loop(0, 2, reverse, carry)
    return jax.tree.map(lambda leaf: jnp.where(followed.any(), leaf, 0), gradient), followed, tape


def _follow(flow: Flow, position: Position, tape: _Tape) -> tuple[_Parting, _Tape]:
    """Steps the first half of the lanes in time with the second until each pair has parted."""
    field = flow.field
    halves = lambda values: jnp.split(values, 2, -1)
    twice = lambda values: jnp.concatenate([values, values], -1)

    def step(carry: Any) -> Any:
        steps, position, running, parting, tape = carry
        attempt = flow.attempt(position)
        attempt = attempt._replace(error=twice(jnp.maximum(*halves(attempt.error))))
        kept, moved = flow.conclude(position, attempt, twice(running))
        kept = halves(kept)[0]
        tape = _Tape(
            tape.z.at[steps].set(halves(position.z)[0]),
            tape.dt.at[steps].set(jnp.where(kept, halves(position.dt)[0], 0)),
        )
        x = field.chart.profile(attempt.z)
        difference = jnp.subtract(*halves(x))
        now = _Parting(steps + 1, halves(moved.z)[0], difference, distance(*halves(x)))
        parting = select(kept & (now.distance > parting.distance), now, parting)
        # Within the solver's error of the boundary, a pair may pass the saddle on one side.
        unrest = halves(field.chart.unrest(attempt.z, x, field.payoffs.vectors(x)))[0]
        rejoined = (now.distance <= parting.distance / 100) & (unrest < CALM_UNREST)
        running &= ~(kept & ((now.distance > _PARTED) | rejoined))
        return steps + 1, moved, running, parting, tape

    z, dt = halves(position.z)[0], jnp.minimum(*halves(position.dt))
    parting = _Parting(jnp.zeros(len(dt), jnp.int32), z, jnp.zeros_like(z), jnp.zeros_like(dt))
    carry = (jnp.int32(0), position._replace(dt=twice(dt)), jnp.ones(len(dt), bool), parting, tape)
    unfinished = lambda carry: carry[2].any() & (carry[0] < MAX_STEPS)
    return jax.lax.while_loop(unfinished, step, carry)[3:]


def _pull_back(
    inputs: tuple[Setup, Starts],
    flow: Flow,
    tape: _Tape,
    parting: _Parting,
    sound: Any,
    normals: Stacked,
    direction: Stacked,
) -> tuple[Any, Stacked]:
    """The derivatives of Σ direction·x at the parting, in the inputs and in each lane's normals."""
    steps, tableau = sound(parting.steps), flow.solver.pair.tableau  # pyright: ignore[reportAttributeAccessIssue]

    def step_back(carry: Any) -> Any:
        step, total, costate = carry
        z, dt = sound(tape.z[step]), jnp.where(step < steps, sound(tape.dt[step]), 0)
        _, pull = eqx.filter_vjp(lambda field, z: _advance(tableau, field, z, dt), flow.field, z)
        gradient, earlier = pull(jnp.where(dt > 0, costate, 0))
        return step - 1, add(total, gradient), jnp.where(dt > 0, earlier, costate)

    leave = lambda field, z: field.chart.profile(z)
    total, costate = eqx.filter_vjp(leave, flow.field, sound(parting.z))[1](direction)
    carry = (steps.max() - 1, total, costate)
    _, total, costate = jax.lax.while_loop(lambda carry: carry[0] >= 0, step_back, carry)

    def enter(inputs: tuple[Setup, Starts], normals: Stacked) -> tuple[Stacked, Any]:
        field, start = inputs[0].flow.field, start_from(inputs[1], normals)
        return field.chart.enter(start), eqx.filter(field, eqx.is_inexact_array)

    return eqx.filter_vjp(enter, inputs, sound(normals))[1]((costate, total))


def _advance(tableau: diffrax.ButcherTableau, field: Field, z: Stacked, dt: Lanes) -> Stacked:
    """The solver's step with its stages in a loop. Unrolled, its derivative is slow to compile."""
    stages = len(tableau.a_lower)
    # Row i has the weights of slope i in the states of the stages that follow it.
    weights = np.zeros((stages, stages), z.dtype)
    for later, row in enumerate(tableau.a_lower):
        weights[np.arange(later + 1), later - np.arange(later + 1)] = row

    def add_slope(states: list[Stacked], row: Array) -> tuple[list[Stacked], None]:
        move = dt * field(None, states[0], None)
        following = [*states[1:], z]
        return [state + row[i] * move for i, state in enumerate(following)], None

    return field.chart.reset(jax.lax.scan(add_slope, [z] * stages, weights)[0][0])


def _norm(values: Stacked) -> Lanes:
    return jnp.sqrt(over_actions(jnp.add, values**2))

"""Follows a start until it first comes within a distance of a given limit."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Bool, Int

from .._arrays import Array, namespace
from .._dynamics.chart import Start
from ..games._payoffs import Scalar, Stacked
from ..games._profiles import one_hot
from .flow import Flow, Lanes, Position, select
from .pool import AbstractProcess

# No step moves further than the way left to the ball, so none can pass through it unseen. The last
# one moves by at most this part of the radius, and is short enough to interpolate on a line.
_LAST_MOVE = 0.03
# After so many steps at rest outside the ball, a lane gives up.
_IDLE_STEPS = 64


class Arrival(NamedTuple):
    time: Lanes  # in normalised time; infinite if the orbit never arrived
    x: Stacked  # where it was last seen


class _State(NamedTuple):
    position: Position
    x: Stacked
    target: Stacked
    time: Lanes
    arrived: Bool[Array, " lanes"]
    steps: Int[Array, " lanes"]
    idle: Int[Array, " lanes"]


def with_targets(start: Start, targets: Stacked) -> Start:
    """What `Approach` takes as starts: the targets follow the players on the first axis."""
    return Start(*(namespace(part).concatenate([part, targets]) for part in start))


class Approach(AbstractProcess):
    flow: Flow  # in a chart that keeps time
    radius: Scalar
    max_steps: Int[Array, ""]

    def init(self, start: Start) -> _State:
        (x, target), (log_x, _) = (jnp.split(part, 2) for part in start)
        position = self.flow.begin(Start(x, log_x))
        x, zero = self.flow.field.chart.profile(position.z), jnp.zeros(x.shape[2:], jnp.int32)
        arrived = _apart(x, target) <= self.radius
        return _State(position, x, target, jnp.zeros_like(position.dt), arrived, zero, zero)

    def step(self, state: _State) -> _State:
        field, running, dt = self.flow.field, self.running(state), state.position.dt
        attempt = self.flow.attempt(state.position)
        x = field.chart.profile(attempt.z)
        before, after, moved = (
            _apart(state.x, state.target),
            _apart(x, state.target),
            _apart(x, state.x),
        )
        allowed = lambda distance: jnp.maximum(distance - self.radius, _LAST_MOVE * self.radius)
        # Near the limit, time is only as good as the error relative to the distance that is left.
        error = _apart(x, field.chart.profile(attempt.z - attempt.estimate))
        error = error / (self.flow.tolerance * before + 4 * jnp.finfo(x.dtype).eps * (before > 0))
        error = jnp.fmax(attempt.error, jnp.fmax(error, (moved / allowed(before)) ** 3))
        kept, position = self.flow.conclude(state.position, attempt._replace(error=error), running)
        reach = jnp.where(
            kept, jnp.fmin(position.dt, 0.8 * dt * allowed(after) / moved), position.dt
        )

        arrived = kept & (after <= self.radius)
        part = jnp.where(arrived, (before - self.radius) / (before - after), 1)
        unrest = field.chart.unrest(attempt.z, x, field.payoffs.vectors(x))
        is_idle = (unrest < 1e-6) & (moved < 1e-3 * self.radius)
        new = (x, state.time + part * dt, jnp.where(is_idle, state.idle + 1, 0))
        x, time, idle = select(kept, new, (state.x, state.time, state.idle))
        position, steps = position._replace(dt=reach), state.steps + running
        return _State(position, x, state.target, time, state.arrived | arrived, steps, idle)

    def running(self, state: _State) -> Bool[Array, " lanes"]:
        return ~state.arrived & (state.steps < self.max_steps) & (state.idle < _IDLE_STEPS)

    def outcome(self, state: _State) -> Arrival:
        return Arrival(jnp.where(state.arrived, state.time, jnp.inf), state.x)


def _apart(x: Stacked, y: Stacked) -> Lanes:
    """The largest difference in a probability."""
    # Near 1 a probability has few digits to spare, so the others' differences stand in for it.
    lighter = jnp.where(one_hot(y.argmax(1), y.shape[1]), 0, x - y)
    return jnp.maximum(abs(lighter).max(1), abs(lighter.sum(1))).max(0)

"""The general path: follow a start until it is certified, comes to rest or is seen to cycle."""

import enum
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Bool, Int

from .._arrays import Array, distance
from .._dynamics.chart import Start
from ..games._payoffs import AbstractCertificate, AbstractWelfare, Stacked
from ..games._profiles import one_hot
from .certify import certified, is_stationary
from .flow import LONGEST_STEP, Flow, Lanes, Position, select
from .pool import AbstractProcess
from .window import Window

# A lane is calm while its unrest and its distance from where it became calm stay under these.
CALM_UNREST = 1e-5
CALM_DISTANCE = 1e-4
# It is at rest after so many calm steps, or so much calm time. In a longer time, rounding errors
# would carry it along a continuum.
CALM_STEPS = 16
CALM_TIME = 1e3

# Windows are the steps (n/2, n] for powers of 2. The first verdict compares two of them.
FIRST_WINDOW = 128
FIRST_VERDICT = 512


class Verdict(enum.IntEnum):
    RUNNING = 0
    CERTIFIED = 1
    AT_REST = 2
    CYCLING = 3
    OUT_OF_STEPS = 4


class Ends(NamedTuple):
    """What the general path saw. Averages are over time, in the last window."""

    verdict: Int[Array, " lanes"]
    steps: Int[Array, " lanes"]
    x: Stacked  # the last profile, or the average one if the lane did not stop
    observed: Lanes  # the average of the observed quantity
    window_start: Lanes  # in normalised time
    window_length: Lanes
    width: Lanes  # the largest range of a probability
    decay: Lanes  # the swing of the last window over that of the one before


class _Calm(NamedTuple):
    anchor: Stacked
    steps: Int[Array, " lanes"]
    time: Lanes


class _State(NamedTuple):
    position: Position
    x: Stacked
    verdict: Int[Array, " lanes"]
    steps: Int[Array, " lanes"]
    calm: _Calm
    window: Window


class Classify(AbstractProcess):
    flow: Flow
    certificate: AbstractCertificate | None
    observer: AbstractWelfare
    max_steps: Int[Array, ""]

    def init(self, start: Start) -> _State:
        position = self.flow.begin(start)
        z = position.z
        x = self.flow.field.chart.profile(z)
        zero = jnp.zeros(z.shape[2:], jnp.int32)
        verdict = jnp.where(is_stationary(self.flow.field, z), Verdict.AT_REST, zero)
        x, verdict = self._certify(z, x, True, verdict)
        calm = _Calm(x, zero, jnp.zeros_like(position.dt))
        return _State(position, x, verdict, zero, calm, Window.first(z, x))

    def step(self, state: _State) -> _State:
        field, running = self.flow.field, self.running(state)
        attempt = self.flow.attempt(state.position)
        x = field.chart.profile(attempt.z)
        # Without an error bound relative to the motion, steps chatter around a mixed attractor
        # and damp closed cycles until they look converged.
        error = distance(x, field.chart.profile(attempt.z - attempt.estimate))
        error = error / (1e-3 * distance(x, state.x) + 3e-7)
        attempt = attempt._replace(error=jnp.fmax(attempt.error, error))
        kept, position = self.flow.conclude(state.position, attempt, running)

        dt = state.position.dt
        unrest = field.chart.unrest(attempt.z, x, field.payoffs.vectors(x))
        is_calm = (unrest < CALM_UNREST) & (distance(x, state.calm.anchor) < CALM_DISTANCE)
        calm = select(
            is_calm,
            _Calm(state.calm.anchor, state.calm.steps + 1, state.calm.time + dt),
            _Calm(x, 0, 0.0),
        )
        calm = select(kept, calm, state.calm)
        position = position._replace(
            dt=jnp.where(calm.steps > 0, jnp.minimum(position.dt, CALM_TIME), position.dt)
        )
        at_rest = (calm.steps >= CALM_STEPS) | (calm.time >= CALM_TIME)

        elapsed = dt * (field.chart.clock(state.position.z) + field.chart.clock(position.z)) / 2
        observed = (self.observer.total(state.x) + self.observer.total(x)) / 2
        window = state.window.extended(position.z, state.x, x, observed, elapsed)
        window, x = select(kept, (window, x), (state.window, state.x))

        steps = state.steps + running
        closing = running & (steps >= FIRST_WINDOW) & (steps & (steps - 1) == 0)
        # Stays on a cycle of saddles grow geometrically, and can outlast the longest step.
        last = (steps >= self.max_steps) | (position.dt >= LONGEST_STEP / 2)
        cycling = closing & (steps >= FIRST_VERDICT) & window.is_steady()
        verdict = jnp.select(
            [~running, at_rest, cycling | (last & window.is_undamped()), last],
            [state.verdict, Verdict.AT_REST, Verdict.CYCLING, Verdict.OUT_OF_STEPS],
            Verdict.RUNNING,
        ).astype(jnp.int32)
        x, verdict = self._certify(attempt.z, x, kept, verdict)
        window = select(closing & (verdict == Verdict.RUNNING), window.next(position.z, x), window)
        return _State(position, x, verdict, steps, calm, window)

    def running(self, state: _State) -> Bool[Array, " lanes"]:
        return state.verdict == Verdict.RUNNING

    def outcome(self, state: _State) -> Ends:
        window = state.window
        return Ends(
            state.verdict,
            state.steps,
            jnp.where(state.verdict >= Verdict.CYCLING, window.mean_x, state.x),
            window.mean_observed,
            window.start,
            window.length,
            window.width(),
            window.decay(),
        )

    def _certify(self, z: Stacked, x: Stacked, valid: Array, verdict: Array) -> tuple[Array, Array]:
        if self.certificate is None:
            return x, verdict
        proved, actions = certified(self.flow.field, self.certificate, z)
        limit = one_hot(actions, x.shape[1]).astype(x.dtype)
        return select(valid & proved, (limit, jnp.int32(Verdict.CERTIFIED)), (x, verdict))

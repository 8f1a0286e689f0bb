"""The largest Lyapunov exponent, from one tangent vector that is rescaled after every step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from .._arrays import Array, across_lanes, float_dtype, is_traced
from .._dynamics.base import AbstractDynamics
from .._dynamics.chart import ABSENT, AbstractChart, Field, Start
from .._dynamics.fingerprint import Fingerprint, fingerprint
from .._inputs import instance, non_negative, positive, real_array, real_scalar, whole_number
from .._learners.base import AbstractLearner, Round
from .._learners.compound import checked_learner
from .._learners.simplex import start_of
from .._learners.sums import Sum
from .._learning.compiling import run_compiled
from .._learning.learn import MAX_STEPS, first_profile
from .._limits.flow import Flow, Position, select
from .._limits.solvers import Unrolled
from ..games._game import Game
from ..games._payoffs import AbstractPayoffs, Scalar, Stacked

# In normalised time. Near rest an orbit allows far longer steps than its tangent does.
_LONGEST_STEP = 1.0
_MOST_ATTEMPTS_PER_TIME = 200


class _Stretch(NamedTuple):
    """A state, a unit tangent to it, and the tangent's growth so far. Lanes are last."""

    state: Any
    tangent: Any
    logs: Sum
    collapsed: Array

    @staticmethod
    def of(state: Any, tangent: Any) -> "_Stretch":
        zeros = 0 * _norm(tangent)
        return _Stretch(state, tangent, Sum.of(zeros), zeros > 0).then(state, tangent, False)

    def then(self, state: Any, tangent: Any, counts: Any) -> "_Stretch":
        # The score of an action that is never played moves nothing.
        tangent = jax.tree.map(lambda z, dz: jnp.where(z == ABSENT, 0, dz), state, tangent)
        norm = _norm(tangent)
        safe = jnp.where(norm == 0, 1, norm)
        logs = self.logs.plus(jnp.where(counts, jnp.log(safe), 0 * safe))
        unit = jax.tree.map(lambda leaf: leaf / safe, tangent)
        return _Stretch(state, unit, logs, self.collapsed | (norm == 0))

    def exponent(self, duration: Any) -> Array:
        rate = jnp.where(self.collapsed, -np.inf, self.logs.value / duration)
        return rate + 0 * _norm(self.state)  # NaN if the orbit has blown up


def lyapunov_exponent(
    game: Game, dynamics: Any, start: Any, duration: Any = 10_000, *, discard: Any = 0
) -> Float[Array, "*batch"]:
    """The mean rate at which orbits from near a start move apart. Above 0 it shows chaos.

    Distance is in the rule's own coordinates. Those of the replicator and MWU are logarithms, in
    which an orbit that ends at a pure profile has exponent 0. Under a projection it has −inf. An
    estimate over a time T is often off by log(T)/T, and more in sticky chaos. It works under `jit`
    and `vmap`.

    Args:
        dynamics: A flow such as `qj.QRD(1)`, for a rate per unit of the game's time. Or a learner,
            for a rate per round.
        start: A profile, or a batch of them.
        duration: The time, or the number of rounds, to average over.
        discard: The time, or the number of rounds, to let pass before that.
    """
    instance(game, Game, "game", "qj.Game(payoffs)")
    x = first_profile(start, game.shape)
    lanes = x.reshape(x.shape[:2] + (-1,))
    if isinstance(dynamics, AbstractLearner | list | tuple):
        learner = checked_learner(dynamics).fitted(game.shape)
        counts = _counts(duration, discard, "duration")
        rate = run_compiled(_of_learner, learner, game.incentives, lanes, *counts)
        return _checked(rate.reshape(x.shape[2:]), "the rule gave NaN or an infinity")
    instance(dynamics, AbstractDynamics, "dynamics", "qj.QRD(1)")
    duration = positive(real_scalar(duration, "duration"), "duration")
    discard = non_negative(real_scalar(discard, "discard"), "discard")
    payoffs, scale = game.incentives.normalised()
    chart, time_scale = dynamics.chart(payoffs, scale, keep_time=True)
    tolerance = np.float64(1e-6 if float_dtype() == np.float32 else 1e-8)
    flow = Flow(Field(chart, payoffs), Unrolled(diffrax.Tsit5), tolerance)
    rate = run_compiled(_of_flow, flow, lanes, time_scale * duration, time_scale * discard)
    return _checked(time_scale * rate.reshape(x.shape[2:]), "the orbit could not be integrated")


def map_exponent(
    function: Callable[[Array], Array], start: Any, steps: int = 10_000, *, discard: int = 0
) -> Scalar:
    """The largest Lyapunov exponent, per step, of any JAX function from an array to another."""
    state = real_array(start, "start")
    call = lambda: function(jnp.zeros(state.shape))
    if not callable(function) or getattr(jax.eval_shape(call), "shape", None) != state.shape:
        raise ValueError(f"function must take an array of shape {state.shape} to another")
    counts = _counts(steps, discard, "steps")
    rate = run_compiled(_of_map, function, fingerprint(function, call), state, *counts)
    return _checked(rate, "the function gave NaN or an infinity")


def _of_map(function: Any, _: Fingerprint, state: Array, steps: Array, discard: Array) -> Scalar:
    advance = lambda count, state: function(state[..., 0])[..., None]
    first = state[..., None], _direction(state.shape)[..., None]
    return _iterated(advance, _Stretch.of(*first), steps, discard)[0]


def _of_learner(
    learner: AbstractLearner, payoffs: AbstractPayoffs, x: Stacked, steps: Array, discard: Array
) -> Array:
    def advance(count: Array, state: Any) -> Any:
        round = Round(count, payoffs, learner.profile(state))
        return learner.advance(state, round.vectors(round.x), round)

    first = _nudged(lambda start: learner.init(start, across_lanes(payoffs.mask, x)), x)
    return _iterated(advance, _Stretch.of(*first), steps, discard)


def _iterated(advance: Any, first: _Stretch, steps: Array, discard: Array) -> Array:
    def step(count: Array, own: _Stretch) -> _Stretch:
        pair = jax.jvp(lambda state: advance(count, state), (own.state,), (own.tangent,))
        return own.then(pair[0], pair[1], count >= discard)

    return jax.lax.fori_loop(jnp.int32(0), discard + steps, step, first).exponent(steps)


def _of_flow(flow: Flow, x: Stacked, duration: Scalar, discard: Scalar) -> Array:
    (*state, dt), (*tangent, _) = _nudged(flow.begin, x)
    end = discard + duration
    most = jnp.minimum(1000 + _MOST_ATTEMPTS_PER_TIME * end, MAX_STEPS)

    def step(carry: tuple[_Stretch, Array, Sum, Array]) -> tuple[_Stretch, Array, Sum, Array]:
        own, dt, time, attempts = carry
        counts = time.high >= discard
        left = jnp.where(counts, end, discard) - time.high
        old = Position(
            own.state[0], own.state[1], jnp.minimum(jnp.minimum(dt, _LONGEST_STEP), left)
        )

        def advance(state: list[Stacked]) -> tuple[list[Stacked], Any]:
            attempt = flow.attempt(Position(state[0], state[1], old.dt))
            return list(attempt.position[:2]), attempt

        state, tangent, attempt = jax.jvp(advance, (own.state,), (own.tangent,), has_aux=True)
        tangent[0] = _without_shift(flow.field.chart, state[0], tangent[0])
        kept, position = flow.conclude(old, attempt, time.high < end)
        new = own.then(state, tangent, counts), time.plus(old.dt)
        own, time = select(kept, new, (own, time))
        # A step that was cut short to end on time must not shrink the next.
        return own, jnp.where(kept & (old.dt == left), dt, position.dt), time, attempts + 1

    unfinished = lambda carry: (carry[2].high < end).any() & (carry[3] < most)
    first = _Stretch.of(state, tangent), dt, Sum.of(0 * dt), jnp.int32(0)
    own, _, time, _ = jax.lax.while_loop(unfinished, step, first)
    return own.exponent(duration) * jnp.where(time.high >= end, 1.0, jnp.nan)


def _without_shift(chart: AbstractChart, z: Stacked, dz: Stacked) -> Stacked:
    """Takes out a change that all of a player's scores share, if the chart's reset lets it by."""
    _, passed = jax.jvp(chart.reset, (z,), (jnp.ones_like(z),))
    return dz - passed * (chart.profile(z) * dz).sum(1, keepdims=True)


def _nudged(begin: Callable[[Start], Any], x: Stacked) -> tuple[Any, Any]:
    """A first state, and its derivative as the profile moves in an arbitrary direction."""
    start, direction = start_of(x), across_lanes(_direction(x.shape[:2]), x)
    along = direction - (x * direction).sum(1, keepdims=True)
    return jax.jvp(begin, (start,), (Start(x * along, jnp.where(x > 0, along, 0)),))


def _direction(shape: tuple[int, ...]) -> Array:
    return jnp.asarray(np.random.default_rng(0).normal(size=shape), float_dtype())


def _norm(tangent: Any) -> Array:
    """The largest entry in each lane. Unlike a sum of squares, it does not underflow early."""
    rows = [abs(leaf).reshape(-1, leaf.shape[-1]) for leaf in jax.tree.leaves(tangent)]
    return jnp.concatenate(rows).max(0)


def _counts(steps: Any, discard: Any, name: str) -> tuple[np.int32, np.int32]:
    steps = whole_number(steps, name, 1, MAX_STEPS)
    return np.int32(steps), np.int32(whole_number(discard, "discard", 0, MAX_STEPS - steps))


def _checked(rate: Array, cause: str) -> Array:
    if not is_traced(rate) and (np.isnan(rate) | np.isposinf(rate)).any():
        raise ValueError(f"there is no Lyapunov exponent: {cause}")
    return rate

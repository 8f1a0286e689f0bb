"""Recurrent flows whose state is more than a profile of one game."""

from collections.abc import Callable
from typing import Any, NamedTuple

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from .._arrays import Array, float_dtype, is_traced, on_device
from .._inputs import instance, non_negative, positive, real_array, real_scalar, require
from .._learners.regularisers import AbstractRegulariser
from .._learners.simplex import softmax, start_of
from .._limits.solvers import Unrolled
from ..games._game import Game
from ..games._payoffs import Scalar, Stacked
from ..games._profiles import Profile, checked_profile, per_player, stack, unstack

_MAX_STEPS = 2**20


class ScoredOrbit(NamedTuple):
    """For each player, an array of shape (times, actions)."""

    profile: Profile
    scores: Profile  # each less a constant


class Coevolution(NamedTuple):
    """The orbit of a population and of its environment."""

    population: Float[Array, "times 3"]
    environment: Float[Array, "times 3"]
    invariant: Float[Array, " times"]  # Σ log x + μ Σ log w


def ftrl_flow(game: Game, regulariser: AbstractRegulariser, scores: Any, times: Any) -> ScoredOrbit:
    """FTRL in continuous time: ż = u(x), where x maximises ⟨x, z⟩ − h(x).

    Args:
        regulariser: h, such as `qj.learners.Euclidean()`.
        scores: z at time 0, as one vector per player.
        times: A rising vector, in the game's own time.
    """
    instance(game, Game, "game", "qj.Game(payoffs)")
    instance(regulariser, AbstractRegulariser, "regulariser", "qj.learners.Euclidean()")
    z = _single(stack(per_player(scores, game.shape, "scores")), "scores")
    payoffs, scale = game.incentives.normalised()
    z = _orbit(_scoring, (payoffs, scale, regulariser), z, times)
    x = on_device(regulariser).choice(z, payoffs.mask[..., None])
    return ScoredOrbit(unstack(x, game.shape), unstack(z, game.shape))


def time_varying_rps(population: Any, environment: Any, feedback: Any, times: Any) -> Coevolution:
    """Rock, paper, scissors whose payoffs move against whatever is common (Mai et al., 2018).

    The population x follows the replicator equation in Rᵢⱼ + μ(wᵢ − wⱼ), and the environment w
    follows ẇᵢ = wᵢ Σⱼ wⱼ(xⱼ − xᵢ). Almost every orbit is recurrent.

    Args:
        population, environment: x and w at time 0: three probabilities above 0 each.
        feedback: μ, above 0.
        times: A rising vector.
    """
    start = stack(checked_profile((population, environment), (3, 3), "(population, environment)"))
    start = positive(_single(start, "(population, environment)"), "every probability")
    mu = positive(real_scalar(feedback, "feedback"), "feedback")
    z = jax.nn.log_softmax(_orbit(_coevolving, mu, start_of(start).log_x, times), 1)
    x, w = unstack(jnp.exp(z), (3, 3))
    return Coevolution(x, w, z[0].sum(0) + mu * z[1].sum(0))


def _scoring(t: Any, z: Stacked, args: Any) -> Stacked:
    payoffs, scale, regulariser = args
    x = regulariser.choice(z, payoffs.mask)
    u = scale * payoffs.vectors(x)
    return payoffs.mask * (u - (x * u).sum(1, keepdims=True))


def _coevolving(t: Any, z: Stacked, mu: Scalar) -> Stacked:
    # In logarithms, where rounding cannot carry either sum away from 1.
    x, w = softmax(z)
    rates = jnp.stack([jnp.roll(x, 1) - jnp.roll(x, -1) + mu * w, -x])
    return rates - rates.mean(1, keepdims=True)


def _single(x: Stacked, name: str) -> Stacked:
    if x.ndim != 2:
        raise ValueError(f"{name} must be one start, not a batch: use jax.vmap for several")
    return x


def _orbit(field: Callable[..., Stacked], args: Any, z: Stacked, times: Any) -> Stacked:
    """The states at these times, on a last axis."""
    times = non_negative(real_array(times, "times"), "times")
    if times.ndim != 1 or not times.size:
        raise ValueError(f"times must be a vector, but has shape {times.shape}")
    times = require(
        times, lambda t: t >= t[np.maximum(np.arange(len(t)) - 1, 0)], "times must rise"
    )
    states, succeeded = _solve(field, *on_device((args, z, times)))
    if not is_traced(succeeded) and not succeeded:
        raise ValueError(f"the orbit did not reach time {times[-1]:g} in {_MAX_STEPS:,} steps")
    return jnp.moveaxis(states, 0, -1) * jnp.where(succeeded, 1.0, jnp.nan)


@eqx.filter_jit
def _solve(field: Any, args: Any, z: Stacked, times: Array) -> tuple[Array, Array]:
    # Bad traced input must give NaN at once, without Diffrax's errors or its whole step budget.
    leaves = jax.tree.leaves(eqx.filter((args, z, times), eqx.is_inexact_array))
    sound = jnp.stack([~jnp.isnan(leaf).any() for leaf in leaves]).all()
    times, tolerance = jnp.where(sound, times, 0), 1e-6 if float_dtype() == np.float32 else 1e-11
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(field),
        Unrolled(diffrax.Tsit5),
        t0=0.0,
        t1=jax.lax.stop_gradient(times[-1] * 1.001 + 1e-3),  # Diffrax can stall just short of it
        dt0=0.01,
        y0=z,
        args=args,
        saveat=diffrax.SaveAt(ts=times),
        stepsize_controller=diffrax.PIDController(rtol=tolerance / 10, atol=tolerance),
        max_steps=_MAX_STEPS,
        event=diffrax.Event(lambda t, y, args, **_: ~sound),
        throw=False,
    )
    return solution.ys, sound & (solution.result == diffrax.RESULTS.successful)  # pyright: ignore[reportReturnType]

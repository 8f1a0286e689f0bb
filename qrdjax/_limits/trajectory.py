"""The states of one orbit at chosen times."""

from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from .._arrays import Array, float_dtype, is_traced, namespace, on_device
from .._dynamics.base import AbstractDynamics
from .._dynamics.chart import Field, Start
from .._inputs import instance, non_negative, positive, real_array, real_scalar, whole_number
from ..games._game import Game
from ..games._payoffs import Scalar, Stacked
from ..games._profiles import Profile, checked_profile, stack, unstack
from .solvers import TERM, Charted, Unrolled, check_solver


def trajectory(
    game: Game,
    dynamics: AbstractDynamics,
    start: Any,
    times: Any,
    *,
    tolerance: float | None = None,
    solver: diffrax.AbstractSolver | None = None,
    adjoint: diffrax.AbstractAdjoint | None = None,
    max_steps: int = 65_536,
) -> Profile:
    """The profile at each of `times`, in the game's own time, from `start` at time 0.

    It works under `jit`, `vmap` and `grad`, with respect to the game, the dynamics, the start and
    the times.

    Args:
        start: A profile, or a batch of them with leading axes.
        times: A time or a vector of times, none negative, in any order.
        tolerance: The error allowed in each step: 1e-6, or 1e-10 in float64.
        solver: Any explicit, adaptive Diffrax solver. The default is Tsitouras' pair of order 5.
        adjoint: How Diffrax differentiates. Pass `diffrax.ForwardMode()` for `jvp` and `jacfwd`.
        max_steps: A solve that needs more raises an error; if traced, it gives NaN.

    Returns:
        For each player, an array of shape (*batch, *times.shape, actions).
    """
    instance(game, Game, "game", "qj.Game(payoffs)")
    instance(dynamics, AbstractDynamics, "dynamics", "qj.QRD(1)")
    x = stack(checked_profile(start, game.shape, "start"))
    times = non_negative(real_array(times, "times"), "times")
    if times.ndim > 1 or times.size == 0:
        raise ValueError(f"times must be a number or a vector of them, but has shape {times.shape}")
    if tolerance is None:
        tolerance = 1e-6 if float_dtype() == np.float32 else 1e-10
    if solver is not None:
        check_solver(solver)

    payoffs, scale = game.incentives.normalised()
    chart, time_scale = dynamics.chart(payoffs, scale, keep_time=True)
    xp, lanes = namespace(x), x.reshape(x.shape[:2] + (-1,))
    log_x = xp.where(lanes == 0, -np.inf, xp.log(xp.where(lanes == 0, 1.0, lanes)))
    arrays = (
        Field(chart, payoffs),
        Start(lanes, log_x),
        time_scale * times.reshape(-1),
        positive(real_scalar(tolerance, "tolerance"), "tolerance"),
    )
    states, succeeded = _solve(
        *on_device(arrays),
        Charted(solver or Unrolled(diffrax.Tsit5)),
        adjoint or diffrax.RecursiveCheckpointAdjoint(),
        whole_number(max_steps, "max_steps", 1, 2**30),
    )
    if not is_traced(succeeded) and not succeeded.all() and not is_traced(states):
        raise ValueError(
            f"the orbit did not reach time {times.max():g} in max_steps = {max_steps:,} steps; "
            "raise max_steps or tolerance, or ask for earlier times"
        )
    return unstack(states.reshape(x.shape + times.shape), game.shape)


@eqx.filter_jit
def _solve(
    field: Field,
    starts: Start,
    times: Float[Array, " times"],
    tolerance: Scalar,
    solver: Charted,
    adjoint: diffrax.AbstractAdjoint,
    max_steps: int,
) -> tuple[Float[Array, "players actions lanes times"], Array]:
    # Bad traced input must give NaN at once, without Diffrax's errors or its whole step budget.
    inputs = eqx.filter((field, starts.x, times), eqx.is_inexact_array)
    floats = jax.tree.leaves(inputs)
    sound = jnp.stack([~jnp.isnan(leaf).any() for leaf in floats]).all()
    order = jnp.argsort(times)
    ordered = jnp.where(sound, times[order], 0)

    def solve_one(start: Start) -> tuple[Stacked, Array]:
        solution = diffrax.diffeqsolve(
            TERM,
            solver,
            t0=0.0,
            # Past the last time, so that Diffrax neither stalls at its end nor has no interval.
            t1=jax.lax.stop_gradient(ordered[-1] * 1.001 + 1e-3),
            dt0=0.01,
            y0=field.chart.enter(start),
            args=field,
            saveat=diffrax.SaveAt(ts=ordered, fn=lambda t, z, field: field.chart.profile(z)),
            stepsize_controller=diffrax.PIDController(
                rtol=0, atol=tolerance, norm=lambda error: abs(error).max(), safety=0.8
            ),
            adjoint=adjoint,
            max_steps=max_steps,
            event=diffrax.Event(lambda t, y, args, **_: ~sound),
            throw=False,
        )
        succeeded = sound & (solution.result == diffrax.RESULTS.successful)
        states = jnp.moveaxis(solution.ys[jnp.argsort(order)], 0, -1)  # pyright: ignore[reportOptionalSubscript]
        # The sum ties the NaN to every input, so that gradients are NaN as well.
        poison = jnp.where(succeeded, 0.0, jnp.nan) * sum(jnp.tanh(leaf).sum() for leaf in floats)
        return states + poison, succeeded

    return jax.vmap(solve_one, -1, (2, 0))(starts)

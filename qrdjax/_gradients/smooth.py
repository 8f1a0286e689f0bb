"""Finite-time surrogates: ordinary smooth functions, differentiated through Diffrax."""

from collections.abc import Callable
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
from .._inputs import non_negative, positive, real_scalar, whole_number
from .._limits.hardware import on_cpu
from .._limits.solvers import TERM, Charted, Unrolled
from .._measures import Estimate, price_of_anarchy
from .._starts.draws import Uniform
from ..games._game import Game
from ..games._payoffs import AbstractPayoffs, Scalar, Stacked
from ..games._profiles import checked_profile, stack
from .metrics import welfare_metric
from .model import Starts, checked, is_sound, sampling
from .objectives import optimum_of

# The default horizon is the time in which a typical start, at its first speed, would move this
# much probability.
_DISTANCE = 3.0
_SPEED_PROBES = 256


class _Nearness(eqx.Module):
    """Soft membership of each of some profiles' neighbourhoods. What is left is near none."""

    profiles: Float[Array, "players actions profiles"]
    radius: Scalar

    def __call__(self, x: Stacked) -> Float[Array, "profiles lanes"]:
        apart = ((x[:, :, None] - self.profiles[..., None]) ** 2).sum((0, 1)) / self.radius**2
        # Unbounded at a profile, so that it takes the whole of a limit however close another is.
        pull = jnp.exp(-apart) / (apart + 1e-6)
        return pull / (1 + pull.sum(0))


class _Hurried(Field):
    """A field that covers the horizon in one unit of time.

    Diffrax checks a traced time with a host callback, which no exported or cached program may hold.
    """

    horizon: Scalar

    def __call__(self, t: Any, z: Stacked, args: Any) -> Stacked:
        return self.horizon * super().__call__(t, z, args)


def smooth_apoa(
    game: Game,
    dynamics: AbstractDynamics,
    starts: Any = 4096,
    seed: Any = 0,
    horizon: Any = None,
    *,
    distribution: Any = None,
    tolerance: float = 1e-4,
    adjoint: diffrax.AbstractAdjoint | None = None,
    max_steps: int = 4096,
) -> Scalar:
    """APoA with welfare taken at a finite time in place of the limit.

    Its derivative is that of the number it returns. As an estimate of the derivative of APoA it
    is biased at short horizons and noisy at long ones: `apoa` has neither fault.

    Args:
        starts: How many to draw, or your own. A seed gives the same ones as in `basins`.
        horizon: In the game's own time. By default, `default_horizon(game, dynamics)`.
        distribution: One from `qj.starts`. By default uniform on the product of simplices.
        tolerance, adjoint, max_steps: As in `trajectory`. The default adjoint is checkpointed.
    """
    game, dynamics = checked(game, dynamics)
    optimum, (metric, shift) = optimum_of(game), welfare_metric(game)
    options = (distribution, tolerance, adjoint, max_steps)
    welfare = shift + _mean_at(horizon, metric, game, dynamics, starts, seed, *options)
    return _ratio(*on_device((welfare, optimum)), game.costs)


def soft_shares(
    game: Game,
    dynamics: AbstractDynamics,
    profiles: Any,
    starts: Any = 4096,
    seed: Any = 0,
    horizon: Any = None,
    *,
    radius: Any = 0.5,
    distribution: Any = None,
    tolerance: float = 1e-4,
    adjoint: diffrax.AbstractAdjoint | None = None,
    max_steps: int = 4096,
) -> Float[Array, " profiles"]:
    """How much of the starts is near each profile at a finite time. See `smooth_apoa`.

    As the horizon grows they tend to the shares of `basins`. Starts that are near none of the
    profiles count for none, so the shares may add up to less than 1.

    Args:
        profiles: A list of profiles. List every attractor within twice `radius` of another.
        radius: The Euclidean distance over which membership fades.
    """
    game, dynamics = checked(game, dynamics)
    if not isinstance(profiles, tuple | list) or not profiles:
        raise ValueError("profiles must be a list of one or more profiles")
    points = [
        stack(checked_profile(profile, game.shape, f"profiles[{i}]"))
        for i, profile in enumerate(profiles)
    ]
    if any(point.ndim != 2 for point in points):
        raise ValueError("each entry of profiles must be one profile, not a batch")
    radius = positive(real_scalar(radius, "radius"), "radius")
    nearness = _Nearness(namespace(points).stack(points, -1), radius)
    options = (distribution, tolerance, adjoint, max_steps)
    return _mean_at(horizon, nearness, game, dynamics, starts, seed, *options)


def default_horizon(game: Game, dynamics: AbstractDynamics) -> Scalar:
    """The horizon of the surrogates, in the game's own time. It is differentiable.

    It is 3 over the speed ‖ẋ‖₁, as a root mean square over uniform starts.
    """
    game, dynamics = checked(game, dynamics)
    return _horizon(*on_device((dynamics, *game.incentives.normalised())))


@eqx.filter_jit
def _horizon(dynamics: AbstractDynamics, payoffs: AbstractPayoffs, scale: Scalar) -> Scalar:
    probes = Starts(Uniform(), payoffs.mask, np.zeros(2, np.uint32), None)
    motion = dynamics.motion_in(probes.at(jnp.arange(_SPEED_PROBES)).x, payoffs, scale)
    speeds = abs(motion).sum((0, 1))
    # Squares of tiny or huge speeds would leave float32's range.
    unit = jax.lax.stop_gradient(speeds.max())
    still = unit == 0
    unit = jnp.where(still, 1, unit)
    return _DISTANCE / (unit * jnp.sqrt(((speeds / unit) ** 2).mean() + still))


def _mean_at(
    horizon: Any,
    measure: Callable[[Stacked], Array],
    game: Game,
    dynamics: AbstractDynamics,
    starts: Any,
    seed: Any,
    distribution: Any,
    tolerance: float,
    adjoint: diffrax.AbstractAdjoint | None,
    max_steps: int,
) -> Array:
    sample = sampling(game, starts, seed, distribution)
    if horizon is None:
        horizon = default_horizon(game, dynamics)
    else:
        horizon = non_negative(real_scalar(horizon, "horizon"), "horizon")
    tolerance = positive(real_scalar(tolerance, "tolerance"), "tolerance")
    max_steps = whole_number(max_steps, "max_steps", 1, 2**30)
    payoffs, scale = game.incentives.normalised()
    chart, time_scale = dynamics.chart(payoffs, scale, keep_time=True)
    arrays = (measure, _Hurried(chart, payoffs, time_scale * horizon), sample.starts, tolerance)
    adjoint = adjoint or diffrax.RecursiveCheckpointAdjoint()
    mean, succeeded = _integrate(*on_device(arrays), sample.count, adjoint, max_steps)
    if not is_traced(mean, succeeded) and not succeeded:
        raise ValueError(
            f"some orbits did not reach the horizon {float(horizon):g} in max_steps = "
            f"{max_steps:,} steps; raise max_steps or tolerance, or shorten the horizon"
        )
    return mean


@eqx.filter_jit
def _integrate(
    measure: Callable[[Stacked], Array],
    field: _Hurried,
    starts: Starts,
    tolerance: Scalar,
    count: int,
    adjoint: diffrax.AbstractAdjoint,
    max_steps: int,
) -> tuple[Array, Array]:
    lanes = 128 if on_cpu() else min(count, max(128, 2**20 // field.payoffs.work))
    solver = Charted(Unrolled(diffrax.Bosh3 if field.chart.has_kinks else diffrax.Tsit5))

    sound = is_sound((field, starts))

    def solve(start: Start) -> tuple[Stacked, Array]:
        controller = diffrax.PIDController(
            rtol=0, atol=tolerance, norm=lambda error: abs(error).max(), safety=0.8
        )
        options = {"stepsize_controller": controller, "adjoint": adjoint, "max_steps": max_steps}
        # Bad traced input stops at once, and does not spend the whole budget of steps.
        event = diffrax.Event(lambda t, y, args, **_: ~sound)
        problem = (TERM, solver, 0.0, 1.0, 0.01, field.chart.enter(start), field)
        solution = diffrax.diffeqsolve(*problem, event=event, throw=False, **options)
        succeeded = sound & (solution.result == diffrax.RESULTS.successful)
        return field.chart.profile(solution.ys[0]), succeeded  # pyright: ignore[reportOptionalSubscript]

    # Each tile is solved again in the reverse pass, so memory does not grow with the starts.
    @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
    def add_tile(carry: tuple[Array, Array], first: Array) -> tuple[tuple[Array, Array], None]:
        indices = first + jnp.arange(lanes)
        tile = starts.at(jnp.minimum(indices, count - 1))
        x, succeeded = jax.vmap(solve, -1, (-1, 0))(tile)
        part = ((indices < count) * measure(x)).sum(-1) / count
        return (carry[0] + part, carry[1] & succeeded.all()), None

    example = jax.ShapeDtypeStruct((*field.payoffs.mask.shape, 1), float_dtype())
    zero = jnp.zeros(jax.eval_shape(lambda x: measure(x), example).shape[:-1], float_dtype())
    mean, succeeded = jax.lax.scan(add_tile, (zero, jnp.bool_(True)), jnp.arange(0, count, lanes))[
        0
    ]
    # The sum ties the NaN to every input, so that gradients are NaN as well.
    floats = jax.tree.leaves(eqx.filter((field, starts), eqx.is_inexact_array))
    poison = jnp.where(succeeded, 0.0, jnp.nan) * sum(jnp.tanh(leaf).sum() for leaf in floats)
    return mean + poison, succeeded


@eqx.filter_jit
def _ratio(welfare: Scalar, optimum: Scalar, costs: bool) -> Scalar:
    value = price_of_anarchy(Estimate(welfare, 0.0, welfare, welfare), optimum, costs=costs).value
    # A product, so that a value that is undefined has no plausible derivative.
    return value + jnp.where(jnp.isnan(value), jnp.nan, 0.0) * welfare

"""Adaptive steps of a dynamic on a batch of lanes, each with its own step size."""

from typing import Any, NamedTuple

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float

from .._arrays import Array, over_actions
from .._dynamics.chart import Field, Start
from ..games._payoffs import Scalar, Stacked
from .solvers import TERM, Unrolled, settle

Lanes = Float[Array, " lanes"]

# Keeps scores, which grow with time, far from the coordinate of an absent action.
LONGEST_STEP = 1e24

_CONTROLLER = diffrax.PIDController(rtol=0, atol=1, norm=abs, safety=0.8, dtmax=LONGEST_STEP)


class Position(NamedTuple):
    z: Stacked
    solver_state: Any
    dt: Lanes


class Attempt(NamedTuple):
    """A step that has been computed and not yet accepted."""

    position: Position
    z: Stacked  # before the chart's reset; what is computed from it reuses the last stage
    estimate: Stacked  # the solver's estimate of the error in z
    error: Lanes  # in units of the tolerance


class Flow(eqx.Module):
    field: Field
    solver: diffrax.AbstractSolver
    tolerance: Scalar

    def begin(self, start: Start) -> Position:
        z = self.field.chart.enter(start)
        dt = self.field.chart.first_step(z, self.field(None, z, None))
        dt = dt * (self.tolerance / 1e-3) ** (1 / self._order) * (self._order / 3) ** 2
        init = lambda z, dt: self.solver.init(TERM, jnp.zeros_like(dt), dt, z, self.field)
        return Position(z, self._on_lanes(init)(z, dt), dt)

    def attempt(self, position: Position) -> Attempt:
        def step(z: Stacked, state: Any, dt: Lanes) -> Any:
            # The field is autonomous, so the clock restarts and float32 never runs out of digits.
            z, estimate, _, state, result = self.solver.step(
                TERM, jnp.zeros_like(dt), dt, z, self.field, state, False
            )
            assert estimate is not None
            return z, jnp.where(result == diffrax.RESULTS.successful, estimate, jnp.inf), state

        z, estimate, solver_state = self._on_lanes(step)(*position)
        settled, error = settle(self.field, position.z, z, estimate, position.dt)
        error = over_actions(jnp.maximum, error) / self.tolerance
        return Attempt(Position(settled, solver_state, position.dt), z, estimate, error)

    def conclude(
        self, old: Position, attempt: Attempt, running: Bool[Array, " lanes"]
    ) -> tuple[Bool[Array, " lanes"], Position]:
        """Accepts or rejects each running lane's step, and sizes its next one."""

        def adapt(dt: Scalar, error: Scalar) -> tuple[Array, Scalar]:
            zero = jnp.zeros_like(dt)
            _, state = _CONTROLLER.init(TERM, zero, dt, zero, dt, None, self.solver.func, 1)
            # The root is taken here, since the controller's power is many times slower.
            error = jnp.exp(jnp.log(error) / self._order)
            keep, t0, t1, *_ = _CONTROLLER.adapt_step_size(
                zero, dt, zero, zero, None, error, 1, state
            )
            return keep, t1 - t0

        keep, dt = jax.vmap(adapt)(old.dt, attempt.error)
        keep = keep & running
        return keep, select(keep, attempt.position, old)._replace(dt=dt)

    @property
    def _order(self) -> Any:
        return self.solver.error_order(TERM)

    def _on_lanes(self, function: Any) -> Any:
        """Stock solvers take one lane at a time."""
        return function if isinstance(self.solver, Unrolled) else jax.vmap(function, -1, -1)


def select(lanes: Bool[Array, " lanes"], chosen: Any, otherwise: Any) -> Any:
    """One state on these lanes, and the other state on the rest."""
    return jax.tree.map(lambda a, b: jnp.where(lanes, a, b), chosen, otherwise)

"""The Diffrax solvers behind every integration."""

from collections.abc import Callable
from typing import Any

import diffrax
import equinox as eqx
import jax.numpy as jnp

from .._arrays import Array
from .._dynamics.chart import Field


class Unrolled(diffrax.AbstractAdaptiveSolver):
    """A stock explicit Runge–Kutta pair, written out stage by stage.

    Diffrax loops over stages, which compiles quickly but stops XLA from fusing them. This form
    also takes one step size per lane. The pair's last stage must be its next first one, as in
    `Bosh3`, `Tsit5` and `Dopri5`.
    """

    pair: Any = eqx.field(static=True)  # the solver's class

    term_structure = diffrax.ODETerm

    @property
    def interpolation_cls(self) -> Callable[..., Any]:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self.pair.interpolation_cls

    def order(self, terms: Any) -> int:
        return self.pair().order(terms)

    def func(self, terms: Any, t0: Any, y0: Array, args: Any) -> Array:
        return terms.vf(t0, y0, args)

    def init(self, terms: Any, t0: Any, t1: Any, y0: Array, args: Any) -> Array:
        return terms.vf(t0, y0, args)

    def step(
        self,
        terms: Any,
        t0: Any,
        t1: Any,
        y0: Array,
        args: Any,
        solver_state: Array,
        made_jump: Any,
    ) -> tuple[Array, Array, dict[str, Array], Array, diffrax.RESULTS]:
        tableau, dt = self.pair.tableau, terms.contr(t0, t1)
        slopes, y1 = [solver_state], y0
        combine = lambda weights: (
            dt
            * sum(
                float(weight) * slope
                for weight, slope in zip(weights, slopes, strict=True)
                if weight
            )
        )
        for weights, fraction in zip(tableau.a_lower, tableau.c, strict=True):
            y1 = y0 + combine(weights)
            slopes.append(terms.vf(t0 + float(fraction) * (t1 - t0), y1, args))
        dense_info = {"y0": y0, "y1": y1, "k": dt * jnp.stack(slopes)}
        return y1, combine(tableau.b_error), dense_info, slopes[-1], diffrax.RESULTS.successful


def settle(field: Field, z0: Array, z1: Array, estimate: Array, dt: Array) -> tuple[Array, Array]:
    """Finishes any solver's step in a chart: the state to go on from, and the step's error.

    Without the reset, q < 1 would be another dynamic, in which dead actions return late.
    """
    # XLA shares this evaluation with the last stage of an unrolled solver.
    advance = dt * field(None, z1, None)
    error = field.chart.step_error(z0, z1, estimate, advance)
    return field.chart.reset(z1), jnp.where(jnp.isnan(error), jnp.inf, error)


class Charted(diffrax.AbstractWrappedSolver):
    """Any solver, with its steps settled in the chart of the `Field` that is passed as `args`."""

    solver: diffrax.AbstractSolver

    @property
    def term_structure(self) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self.solver.term_structure

    @property
    def interpolation_cls(self) -> Callable[..., Any]:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self.solver.interpolation_cls

    def order(self, terms: Any) -> int | None:
        return self.solver.order(terms)

    def func(self, terms: Any, t0: Any, y0: Array, args: Field) -> Array:
        return self.solver.func(terms, t0, y0, args)

    def init(self, terms: Any, t0: Any, t1: Any, y0: Array, args: Field) -> Any:
        return self.solver.init(terms, t0, t1, y0, args)

    def step(
        self,
        terms: Any,
        t0: Any,
        t1: Any,
        y0: Array,
        args: Field,
        solver_state: Any,
        made_jump: Any,
    ) -> Any:
        y1, estimate, *rest = self.solver.step(terms, t0, t1, y0, args, solver_state, made_jump)
        settled, error = settle(args, y0, y1, estimate, t1 - t0)
        # Diffrax reads the requested times from between the steps.
        return settled, jnp.fmax(error, args.chart.passing_error(y0, estimate)), *rest


def check_solver(solver: Any) -> None:
    if not isinstance(solver, diffrax.AbstractAdaptiveSolver):
        raise ValueError(
            "solver must be a Diffrax solver with an error estimate, such as diffrax.Tsit5(), "
            f"not {type(solver).__name__}"
        )
    # At q = 0 one mislabels about 1% of the starts.
    if isinstance(solver, diffrax.AbstractImplicitSolver):
        raise ValueError(
            f"solver must be explicit, such as diffrax.Tsit5(), but {type(solver).__name__} is "
            "implicit, and would misjudge its error where an orbit turns a corner"
        )


# The field travels as `args`, so that gradients reach it under every adjoint.
TERM = diffrax.ODETerm(lambda t, z, field: field(t, z, None))

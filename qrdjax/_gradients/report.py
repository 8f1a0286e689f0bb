"""Every partial derivative of an average over limits, with its standard error."""

import dataclasses
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from .._arrays import is_traced, on_device, on_host
from .._dynamics.base import AbstractDynamics
from .._measures import MAX_UNKNOWN_SHARE, Estimate
from .._starts.choice import DEFAULT_STARTS
from ..games._dense import Dense, WelfareTable
from ..games._diagonal import Diagonal
from ..games._game import Game
from ..games._population import Population
from .model import checked
from .objectives import Anarchy, Question, finish, optimum_of
from .parameters import Build, built, checked_parameters, path_name
from .sharp import apoa, kind_of
from .sheet import Sensitivity
from .tally import Tally, is_hopeless, refuse_own_starts, tallies

LEAST_STARTS = 256
# With fewer crossings, the standard errors are themselves rough.
_FEW_CROSSINGS = 200

# The array that spells out each kind of payoffs, and the report's name for it.
_TABLES = {
    Dense: ("centred", "payoffs"),
    Population: ("centred", "payoffs"),
    Diagonal: ("diagonal", "diagonal"),
    WelfareTable: ("table", "payoffs"),
}


def sensitivity(
    game: Game | Build,
    dynamics: Any,
    starts: int = DEFAULT_STARTS,
    seed: Any = 0,
    *,
    objective: Callable[..., Any] = apoa,
    **options: Any,
) -> Sensitivity:
    """The derivatives of APoA, or of another average over limits, with standard errors.

    `sensitivity(game, dynamics)` differentiates in the payoffs, in a transfer for each action and
    in the parameters of the dynamics. `sensitivity(build, parameters)` does so in your own:
    `build` takes a tree of arrays to `(game, dynamics)` or `(game, dynamics, distribution)`.

    Args:
        objective: `apoa`, `expected_welfare`, `apm` or `basin_share`.
        options: Passed on to the objective, such as `profile=`, `metric=` or `distribution=`.
    """
    kind = kind_of(objective, options)
    if callable(game):
        parameters = checked_parameters(dynamics, "parameters")
        return _report(kind, game, parameters, starts, seed, options)
    game, dynamics = checked(game, dynamics)
    if is_traced(game, dynamics):
        raise ValueError("sensitivity builds a report on the host: call it outside jit and grad")
    build, parameters, shown = _natural_parameters(game, dynamics)
    report = _report(kind, build, parameters, starts, seed, options)
    notes = report.notes
    if "welfare" in parameters:
        notes += ("The game has its own welfare, so payoffs change the incentives alone.",)
    if type(game.incentives) not in _TABLES:
        notes += ("For this game's own coefficients, call sensitivity(build, parameters).",)
    return dataclasses.replace(report, parameters=parameters | shown, notes=notes, game=game)


def _report(
    kind: Any, build: Build, parameters: Any, starts: Any, seed: Any, options: dict[str, Any]
) -> Sensitivity:
    if is_traced(seed):
        raise ValueError("seed must be concrete here, not traced by jit, vmap or grad")

    def ask(parameters: Any) -> Question:
        game, dynamics, rest = built(build, parameters, options)
        return Question(kind, game, dynamics, starts, seed, **rest)

    ask(parameters)  # concrete, so that bad values raise
    question, pull = eqx.filter_vjp(ask, on_device(parameters))
    (model,) = question.models
    refuse_own_starts(model)
    if question.count < LEAST_STARTS:
        raise ValueError(f"starts must be at least {LEAST_STARTS} for standard errors")
    batches = 64 if question.count >= 2**18 else 32
    edges = [question.count * batch // batches for batch in range(batches + 1)]
    parts, total = [], Tally(np.zeros(4), *[np.int32(0)] * 5)
    for part in tallies(model, edges, differentiate=True):
        parts.append(part)
        if is_hopeless(total := jax.tree.map(np.add, total, part[0])):
            break
    estimate = Estimate(*map(float, finish(question.objective, on_device(total), model.centre)))

    notes, reason = [], _why_undefined(question, total, estimate)
    gradient = stderr = jax.tree.map(lambda leaf: np.full(leaf.shape, np.nan), parameters)
    if reason is None:
        gradient, stderr = _jackknife(question, pull, parts)
        if kind is Anarchy and (kinks := _kinks(build, parameters, options)) is not None:
            undefine = lambda values, kink: np.where(kink, np.nan, values)
            gradient, stderr = (jax.tree.map(undefine, tree, kinks) for tree in (gradient, stderr))
            reason = "several profiles share the optimum, and some parameters break the tie"
        elif not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient)):
            reason = "the game or the metric is not differentiable at these parameters"
        if total.crossings < _FEW_CROSSINGS:
            notes.append(
                f"Only {total.crossings} boundary crossings were met. If basins that score "
                "differently do meet, more starts are needed for sound errors."
            )
    if total.unknown and np.isfinite(estimate.value):
        notes.append(f"{total.unknown:,} starts have no attractor; errors make no room for them.")
    counts = int(total.done), int(total.crossings)
    name = question.objective.name
    return Sensitivity(name, estimate, parameters, gradient, stderr, *counts, reason, tuple(notes))


def _why_undefined(question: Question, total: Tally, estimate: Estimate) -> str | None:
    name, done = question.objective.name, max(int(total.done), 1)
    if not total.done:
        return "the game, the dynamics or the distribution holds a NaN"
    if total.unknown > MAX_UNKNOWN_SHARE * done:
        return f"{name} is undefined, since {total.unknown / done:.1%} of starts have no attractor"
    if not np.isfinite(estimate.value):
        cause = question.objective.why_undefined(on_device(total), question.models[0].centre)
        return f"{name} is undefined, since {cause}"
    if total.has_irregular_limits():
        return (
            f"{total.irregular / done:.2%} of starts end on a continuum of limits or at a weak "
            "equilibrium, which the least change to the game can move far"
        )
    if total.has_lost_boundaries():
        return (
            f"at {total.lost:,} of {total.crossings:,} boundary crossings the orbits did not part "
            "at a saddle, so the boundary's motion could not be measured"
        )
    return None


def _jackknife(question: Question, pull: Any, parts: list[tuple[Tally, Any]]) -> tuple[Any, Any]:
    """The gradient, and its standard error from leaving out one batch of starts at a time."""
    leave_out = lambda *leaves: sum(leaves) - np.stack([0 * leaves[0], *leaves])
    totals, sums = on_device(jax.tree.map(leave_out, *parts))
    # The whole sample has few enough starts without a limit; a part of it must not undo that.
    totals = totals._replace(unknown=0 * totals.unknown)

    def gradient_of(total: Tally, gradient: Any) -> Any:
        def value(varied: tuple[Any, Any]) -> Any:
            return finish(varied[0], total._replace(sums=varied[1]), question.models[0].centre)[0]

        direct, by_sums = eqx.filter_grad(value)((question.objective, total.sums))
        through_limits = jax.tree.map(lambda leaf: by_sums[1] * leaf, gradient)
        layout = jax.tree.structure(eqx.filter(question, eqx.is_inexact_array))
        return pull(layout.unflatten(jax.tree.leaves((direct, through_limits))))[0]

    gradients = on_host(jax.jit(jax.vmap(gradient_of))(totals, sums))
    spread = lambda leaf: np.asarray(leaf[1:].std(0) * np.sqrt(len(parts) - 1))
    return jax.tree.map(lambda leaf: np.asarray(leaf[0]), gradients), jax.tree.map(
        spread, gradients
    )


def _kinks(build: Build, parameters: Any, options: dict[str, Any]) -> Any:
    """Marks the parameters in which the optimum's slope jumps here, if there are any."""
    slope = jax.grad(lambda tree: jnp.asarray(optimum_of(built(build, tree, options)[0])))
    random = np.random.default_rng(0)

    def nudged(leaf: np.ndarray) -> np.ndarray:
        nudge = 1e-5 * (abs(leaf).max(initial=0) or 1) * random.normal(size=leaf.shape)
        return np.stack([leaf, leaf + nudge, leaf - nudge])

    slopes = on_host(jax.jit(jax.vmap(slope))(on_device(jax.tree.map(nudged, parameters))))

    def jumps(slopes: np.ndarray) -> np.ndarray:
        here, nearby = slopes[0], slopes[1:]
        # A nudge may leave the allowed range, and its NaN says nothing.
        changes = np.nan_to_num(abs(nearby - here)).max(0)
        return changes > 1e-2 * max(np.nan_to_num(abs(here)).max(initial=0), 1e-2)

    kinks = jax.tree.map(jumps, slopes)
    return kinks if any(leaf.any() for leaf in jax.tree.leaves(kinks)) else None


def _natural_parameters(
    game: Game, dynamics: AbstractDynamics
) -> tuple[Build, dict[str, Any], dict[str, Any]]:
    """A way to build the question, its parameters, and those to show where they are centred."""
    places, shown = {}, {}
    for part, own_name in (("incentives", None), ("own_welfare", "welfare")):
        table = getattr(game, part)
        if type(table) in _TABLES:
            field, name = _TABLES[type(table)]
            name = own_name or name
            places[name] = lambda game, at=(part, field): getattr(getattr(game, at[0]), at[1])
            if field == "centred":
                shown[name] = table.dense().reshape(table.centred.shape)
    paths, layout = jax.tree.flatten_with_path(eqx.filter(dynamics, eqx.is_inexact_array))
    rates = {path_name(path): leaf for path, leaf in paths}
    transfers = tuple(np.zeros(count) for count in game.shape)
    parameters = {name: place(game) for name, place in places.items()} | {"transfers": transfers}

    def build(parameters: dict[str, Any]) -> tuple[Game, AbstractDynamics]:
        varied = game
        for name, place in places.items():
            varied = eqx.tree_at(place, varied, parameters[name])
        rule = eqx.combine(layout.unflatten([parameters[name] for name in rates]), dynamics)
        return varied.with_transfers(parameters["transfers"]), rule

    return build, parameters | rates, shown

"""The main job: from a game and a dynamic to its basins."""

import math
from collections.abc import Callable
from typing import Any

import diffrax
import numpy as np

from .._arrays import is_traced, on_host
from .._dynamics.base import AbstractDynamics
from .._inputs import check_finite_arrays, instance, positive, real_scalar, whole_number
from .._limits.engine import Engine
from .._limits.setup import DEFAULT_MAX_STEPS
from .._limits.solvers import check_solver
from .._measures import MAX_UNKNOWN_SHARE
from .._starts.choice import source_for
from .._starts.sources import AbstractSource, OwnSource
from ..equilibria._rest_points import RestFinder
from ..games._game import Game
from .census import Census
from .precision import SOBOL_RATE, PreciseBasins, next_count
from .register import NO_LIMIT, UNRESOLVED, Register
from .result import Basins

PILOT_STARTS = 1024
# The steps that a run may take once its pilot shows that APoA will have no point value.
_STEPS_WITHOUT_A_VALUE = 4e6


def basins(
    game: Game,
    dynamics: AbstractDynamics,
    starts: Any = None,
    seed: Any = 0,
    *,
    distribution: Any = None,
    precision: float | None = None,
    tolerance: float | None = None,
    solver: diffrax.AbstractSolver | None = None,
    max_steps: int = DEFAULT_MAX_STEPS,
    progress: Callable[[int, int], Any] | None = None,
) -> Basins:
    """Follows many starts to their limits, and measures the basins and the welfare.

    Args:
        starts: How many to draw: 100,000 by default. Or your own, as one (n, actions) array per
            player. Or anything that `distribution` takes, such as a grid.
        seed: An integer or a JAX key. A start depends on the seed and its index alone.
        distribution: One of `qj.starts`. By default uniform on the product of simplices.
        precision: In place of `starts`: draws until the 95% intervals of APoA and of every share
            are at most this wide. The result's `precision_met` and `shortfall` say how that went.
        tolerance: The error allowed in each step. By default it follows the dynamic, and shrinks
            with the sampling error past a million starts.
        solver: Any explicit, adaptive Diffrax solver, in place of the default.
        max_steps: The most steps for one start, after which it is unresolved.
        progress: Called with the starts done and the starts planned, after each chunk.
    """
    game, dynamics = concrete(game, dynamics)
    if precision is not None:
        precision = float(positive(real_scalar(precision, "precision"), "precision"))
    source = source_for(game, starts, seed, distribution, open_ended=precision is not None)
    if dynamics.needs_full_support:
        check_full_support(game, dynamics, source)
    if tolerance is not None:
        tolerance = float(positive(real_scalar(tolerance, "tolerance"), "tolerance"))
    if solver is not None:
        check_solver(solver)
    max_steps = whole_number(max_steps, "max_steps", 1, 2**30)
    if progress is not None and not callable(progress):
        raise ValueError(f"progress must be callable as f(done, planned), but got {progress!r}")

    def engine_for(count: float) -> Engine:
        # Sobol points are as exact as many more random ones, and leave less room for bias.
        worth = math.ceil(count ** (2 * SOBOL_RATE if source.replicates > 1 else 1))
        return Engine(
            game, dynamics, starts=worth, tolerance=tolerance, solver=solver, max_steps=max_steps
        )

    begin = lambda engine: _Run(game, dynamics, engine, source, progress)
    if precision is None:
        run = begin(engine_for(source.count))
        run.extend(source.count)
        return Basins(game, dynamics, run.census, source.count)

    run, met_before = begin(engine_for(PILOT_STARTS)), False
    while True:
        result = PreciseBasins(game, dynamics, run.census, precision)
        count = min(next_count(result, source.replicates, met_before=met_before), run.most)
        met_before |= result.precision_met
        if count <= result.count:
            return result
        # All starts get one tolerance. Those done so far are few beside those that it is for.
        engine = engine_for(max(result.needed, count))
        if engine.tolerance < 0.7 * run.census.engine.tolerance:
            run = begin(engine)
        run.extend(count)


class _Run:
    """A census that begins with a pilot, and grows on request."""

    def __init__(
        self,
        game: Game,
        dynamics: AbstractDynamics,
        engine: Engine,
        source: AbstractSource,
        progress: Callable[[int, int], Any] | None,
    ):
        register = Register(RestFinder(engine.payoffs, engine.scale, dynamics))
        self.census = census = Census(engine, source, register, game.social)
        self._notify = progress or (lambda done, planned: None)
        pilot = engine.pilot(source, min(PILOT_STARTS, source.count))
        census.add(pilot)
        self.most = source.count
        lacking = census.counts[:, [UNRESOLVED, NO_LIMIT]].sum() / census.size
        # Twice the threshold, so that the pilot's own noise seldom cuts a useful run short.
        if source.is_stream and pilot.ends is not None and lacking > 2 * MAX_UNKNOWN_SHARE:
            pilots = math.floor(_STEPS_WITHOUT_A_VALUE / (pilot.ends.steps.sum() + 1))
            self.most = min(self.most, census.size * max(pilots, 1))

    def extend(self, count: int) -> None:
        census, planned = self.census, min(count, self.most)
        self._notify(census.size, planned)
        for chunk in census.engine.chunks(census.source, census.size, planned):
            census.add(chunk)
            self._notify(census.size, planned)


def check_full_support(game: Game, dynamics: AbstractDynamics, source: AbstractSource) -> None:
    count = source.count if isinstance(source, OwnSource) else min(source.count, PILOT_STARTS)
    unplayed = np.isneginf(source.pick(np.arange(count)).log_x)[game.incentives.mask].any(0)
    if unplayed.any():
        raise ValueError(
            f"starts must give every action a probability above 0 under {dynamics.describe()}, "
            f"but start {unplayed.argmax()} does not"
        )


def concrete(game: Game, dynamics: AbstractDynamics) -> tuple[Game, AbstractDynamics]:
    instance(game, Game, "game", "qj.Game(payoffs)")
    instance(dynamics, AbstractDynamics, "dynamics", "qj.QRD(1)")
    if is_traced(game, dynamics):
        raise ValueError("basins builds a report on the host: call it outside jit, vmap and grad")
    game, dynamics = on_host((game, dynamics))
    check_finite_arrays(game, "game")
    check_finite_arrays(dynamics, "dynamics")
    return game, dynamics.fitted(game.shape)

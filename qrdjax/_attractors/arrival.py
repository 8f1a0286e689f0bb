"""How long each start takes to come near its limit."""

from typing import Any

import numpy as np
from jaxtyping import Float

from .._arrays import distance, float_dtype, on_device
from .._dynamics.chart import Field
from .._inputs import real_scalar, require
from .._limits.approach import Approach, Arrival, with_targets
from .._limits.flow import Flow
from .._limits.hardware import map_in_order
from ..games._payoffs import Stacked
from .census import Census, Indices
from .register import NO_LIMIT

_MAX_STEPS = 2**15
_BLOCK = 2**13


def arrival_times(census: Census, epsilon: Any) -> Float[np.ndarray, " starts"]:
    """The first time, in the game's own units, at which each start is within ε of its limit.

    Distance is the largest difference in a probability. The time is NaN for a start with no
    attractor, and infinite for one that does not get so near within the budget of steps.
    """
    rounding = float(np.finfo(float_dtype()).eps)
    least = 1e-6 if float_dtype() == np.float32 else 1e-12
    epsilon = require(
        real_scalar(epsilon, "epsilon"),
        lambda value: value >= least,
        f"epsilon must be at least {least:g} in {float_dtype().name}",
    )
    engine, finder = census.engine, census.register.finder
    chart, time_scale = finder.dynamics.chart(engine.payoffs, engine.scale, keep_time=True)
    tolerance = np.float64(min(engine.tolerance, max(1e-7, 100 * rounding)))
    flow = Flow(Field(chart, engine.payoffs), engine.flow.solver, tolerance)
    process = on_device(Approach(flow, epsilon, np.int32(_MAX_STEPS)))
    slots = census.slots()
    is_unstable = np.array([slot.kind == "unstable" for slot in census.register.slots])

    def approach(indices: Indices, targets: Stacked) -> Arrival:
        pick = lambda lanes: with_targets(census.source.pick(indices[lanes]), targets[..., lanes])
        return engine.run_listed(process, pick, np.arange(len(indices)))

    def times_of(indices: Indices) -> tuple[Indices, np.ndarray]:
        times, ends = approach(indices, limits_of(census, indices))
        # These orbits are more accurate than the census's, so one from the edge of a basin may
        # end elsewhere, and one on a continuum a little way off. Its own end is then its limit.
        missed = np.flatnonzero(np.isinf(times) & ~is_unstable[slots[indices]])
        missed = missed[np.isfinite(ends[..., missed]).all((0, 1))]
        if len(missed):
            limits, found = finder.polish(ends[..., missed].astype(np.float64))
            found &= distance(limits, ends[..., missed]) < 1e-4
            if found.any():
                times[missed[found]] = approach(indices[missed[found]], limits[..., found]).time
        return indices, times

    result, settled = np.full(census.size, np.nan), np.flatnonzero(slots > NO_LIMIT)
    blocks = (settled[at : at + _BLOCK] for at in range(0, len(settled), _BLOCK))
    for indices, times in map_in_order(times_of, blocks):
        result[indices] = times.astype(np.float64) / time_scale
    return result


def limits_of(census: Census, indices: Indices) -> Stacked:
    """The limits of these starts. Those on continua are integrated again."""
    slots = census.slots()[indices]
    x = census.points()[..., slots]
    if (landed := census.is_spread()[slots]).any():
        ends = census.engine.follow(census.source, indices[landed]).x.astype(np.float64)
        x[..., landed] = ends / ends.sum(1, keepdims=True)
    return x

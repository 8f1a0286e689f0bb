"""Averages over limits, with error bars. One estimator serves shares, welfare and any metric.

The formulas run in NumPy float64 on the host and in JAX when traced.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.special
from jaxtyping import Float

from ._arrays import Array, namespace

Z_95 = 1.959963984540054
# With a greater share of starts that have no attractor, an average has no point value.
MAX_UNKNOWN_SHARE = 0.01


class Estimate(NamedTuple):
    """A value, its standard error and a 95% interval. Each is NaN where it is undefined."""

    value: Any
    stderr: Any
    low: Any
    high: Any

    @property
    def interval(self) -> tuple[Any, Any]:
        return self.low, self.high


class Sample(NamedTuple):
    """A metric's values over the starts that have one, as sums of powers about a centre."""

    centre: Float[Array, ""]
    sums: Float[Array, "4 replicates *metrics"]  # of (value − centre)⁰ … (value − centre)³


def powers(deviations: Array, weights: Array = 1.0) -> Float[Array, "4 ..."]:
    """The terms that `Sample.sums` adds up."""
    return namespace(deviations, weights).stack([weights * deviations**k for k in range(4)])


def average(
    sample: Sample, unknown: Float[Array, " replicates"], bounds: tuple[Any, Any]
) -> Estimate:
    """The mean of a metric that lies within `bounds`.

    `unknown` counts the starts without a value. The interval covers any values that they could
    have; the point value leaves them out.
    """
    xp = namespace(sample, unknown)
    unknown = unknown.reshape(unknown.shape + (1,) * (sample.sums.ndim - 2))
    least, most = (bound - sample.centre for bound in bounds)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean, stderr, _, _ = _summary(sample.sums, least, most)
        low = _summary(sample.sums + powers(least + 0 * unknown, unknown), least, most)[2]
        high = _summary(sample.sums + powers(most + 0 * unknown, unknown), least, most)[3]
    share = unknown.sum(0) / (unknown.sum(0) + sample.sums[0].sum(0))
    defined = xp.where(share <= MAX_UNKNOWN_SHARE, 1.0, np.nan)
    centre = sample.centre
    return Estimate(defined * (centre + mean), defined * stderr, centre + low, centre + high)


def share(
    hits: Float[Array, "replicates *metrics"],
    starts: Float[Array, " replicates"],
    undecided: Float[Array, " replicates"],
) -> Estimate:
    """The share of all starts that are hits. The interval allows that undecided starts are too."""
    xp = namespace(hits, starts)
    column = lambda counts: counts.reshape(counts.shape + (1,) * (hits.ndim - 1)) + 0 * hits
    sums = lambda hits: xp.stack([column(starts), hits, hits, hits])
    with np.errstate(invalid="ignore", divide="ignore"):
        value, stderr, low, _ = _summary(sums(hits), 0.0, 1.0)
        return Estimate(value, stderr, low, _summary(sums(hits + column(undecided)), 0.0, 1.0)[3])


def part_means(parts: Sample) -> tuple[Array, Array]:
    """The mean within each part of the starts, and its standard error."""
    (counts, totals, *_), replicates = parts.sums, parts.sums.shape[1]
    mean, stderr, *_ = _summary(parts.sums.sum(1, keepdims=True), 0.0, 0.0)
    if replicates > 1:
        # As for a ratio, since some replicates may have no start in a small part.
        stderr = (totals - mean * counts).std(0, ddof=1) / counts.mean(0) / np.sqrt(replicates)
    return parts.centre + mean, stderr


def welfare_gap(welfare: Estimate, optimum: Any) -> Estimate:
    return Estimate(
        optimum - welfare.value, welfare.stderr, optimum - welfare.high, optimum - welfare.low
    )


def price_of_anarchy(welfare: Estimate, optimum: Any, *, costs: bool) -> Estimate:
    """The optimum over expected welfare, or expected cost over least cost."""
    xp = namespace(welfare, optimum)
    when = lambda holds: xp.where(holds, 1.0, np.nan)
    if costs:
        factor = when(optimum < 0) / xp.where(optimum < 0, optimum, -1.0)
        value, stderr, low, high = (factor * part for part in welfare)
        return Estimate(value, -stderr, high, low)
    # Where there is no point value, the interval may still say something.
    optimum = optimum * when((optimum > 0) & ~xp.less_equal(welfare.value, 0) & (welfare.high > 0))
    ratio = lambda divisor: optimum / xp.where(xp.less_equal(divisor, 0), np.nan, divisor)
    value = ratio(welfare.value)
    high = xp.where(welfare.low > 0, ratio(welfare.low), np.inf * optimum)
    return Estimate(value, value * (welfare.stderr * value / optimum), ratio(welfare.high), high)


def _summary(sums: Array, least: Any, most: Any) -> tuple[Array, Array, Array, Array]:
    """The mean, its standard error and the ends of its interval."""
    xp, replicates = namespace(sums), sums.shape[1]
    count, *totals = sums.sum(1)
    mean, square, cube = (total / count for total in totals)
    pull = Z_95**2 / (count + Z_95**2)
    if replicates > 1:
        stderr = (sums[1] / sums[0]).std(0, ddof=1) / np.sqrt(replicates)
        shift, reach = 0.0, scipy.special.stdtrit(replicates - 1, 0.975) * stderr
    else:
        # Wilson's interval, with the third moment to say how the variance follows the mean.
        # For a share it is exactly Wilson's.
        variance = xp.maximum(square - mean**2, 0)
        third = cube - 3 * mean * square + 2 * mean**3
        has_spread = variance > 1e-12 * square
        shift = xp.where(has_spread, pull / 2 * third / xp.where(has_spread, variance, 1), 0)
        stderr, reach = xp.sqrt(variance / count), xp.sqrt(shift**2 + pull * variance)
    # An outcome with a share up to `pull` may never have been drawn, and may lie at a bound.
    low = xp.minimum(mean + shift - reach, mean + pull * (least - mean))
    high = xp.maximum(mean + shift + reach, mean + pull * (most - mean))
    return mean, stderr, xp.maximum(low, least), xp.minimum(high, most)

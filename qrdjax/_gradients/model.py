"""Checks a question, and gathers all that its answer depends on into one differentiable tree."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int

from .._arrays import Array, across_lanes, constant, float_dtype, is_traced, on_device, on_host
from .._dynamics.base import AbstractDynamics
from .._dynamics.chart import AbstractChart, Field, Start
from .._dynamics.log_charts import LogChart
from .._dynamics.player_charts import SplitChart
from .._dynamics.qrd import QRD
from .._inputs import check_finite_arrays, instance, positive, real_scalar, whole_number
from .._limits.flow import Flow
from .._limits.setup import Setup, prepare
from .._starts.choice import DEFAULT_STARTS
from .._starts.designs import AbstractDesign, Grid
from .._starts.distributions import fitted
from .._starts.draws import AbstractDistribution, Key, Uniform, key_of, uniforms
from .._starts.sources import MAX_STARTS, OwnSource
from ..games._game import Game
from ..games._payoffs import AbstractPayoffs, Scalar, Stacked
from .metrics import AbstractMetric

Indices = Int[Array, " lanes"]


class Starts(eqx.Module):
    """Drawn from a distribution by a key, or else the user's own."""

    distribution: AbstractDistribution
    mask: Bool[Array, "players actions"]
    key: Key
    own: Start | None

    def at(self, indices: Indices) -> Start:
        if self.own is not None:
            return Start(*(part.take(indices, -1, mode="clip") for part in self.own))
        return self.transform(self.uniforms(indices))

    def uniforms(self, indices: Indices, stream: Any = 0) -> Stacked:
        """Stream 0 makes the starts of `basins`. The others are independent of it."""
        salt = np.array([0x9E3779B9, 0], np.uint32) * jnp.uint32(stream)
        return uniforms(self.key ^ salt, indices.astype(jnp.uint32), *self.mask.shape)

    def transform(self, numbers: Stacked) -> Start:
        return self.distribution.transform(numbers, across_lanes(self.mask, numbers))


class Model(eqx.Module):
    setup: Setup
    dynamics: AbstractDynamics
    starts: Starts
    metric: AbstractMetric
    centre: Scalar  # a typical value of the metric, about which sums are taken
    applies: Bool[Array, ""]  # whether the parameters are in the range of this model's chart

    @property
    def payoffs(self) -> AbstractPayoffs:
        return self.setup.flow.field.payoffs


class Sampling(NamedTuple):
    count: int  # pyright: ignore[reportIncompatibleMethodOverride]
    starts: Starts


def checked(game: Game, dynamics: AbstractDynamics) -> tuple[Game, AbstractDynamics]:
    """The two with their concrete arrays in NumPy, where `jit` leaves them concrete."""
    instance(game, Game, "game", "qj.Game(payoffs)")
    instance(dynamics, AbstractDynamics, "dynamics", "qj.QRD(1)")
    game, dynamics = jax.tree.map(
        lambda leaf: leaf if is_traced(leaf) else on_host(leaf), (game, dynamics)
    )
    check_finite_arrays(game, "game")
    check_finite_arrays(dynamics, "dynamics")
    if type(dynamics) is QRD:
        dynamics = QRD(_away_from_one(dynamics.q), dynamics.rates)
    return game, dynamics


def sampling(game: Game, starts: Any, seed: Any, distribution: Any) -> Sampling:
    own, key = None, key_of(seed)
    if isinstance(starts, AbstractDistribution):
        if distribution is not None:
            raise ValueError("starts and distribution are both distributions: give only one")
        starts, distribution = DEFAULT_STARTS, starts
    if any(isinstance(given, AbstractDesign | Grid) for given in (starts, distribution)):
        raise ValueError(
            "gradients need independent random starts from a distribution such as "
            "qj.starts.Dirichlet: grids, Sobol points and samplers work in qj.basins only"
        )
    if isinstance(starts, tuple | list) or getattr(starts, "ndim", 0) > 0:
        if distribution is not None:
            raise ValueError("pass your own starts or a distribution, not both")
        source = OwnSource(starts, game.shape)
        count, own = source.count, source.pick(np.arange(source.count))
    elif is_traced(starts):
        raise ValueError("starts must be a static count: do not pass it through jit or vmap")
    else:
        count = whole_number(starts, "starts", 1, MAX_STARTS)
    distribution = fitted(Uniform() if distribution is None else distribution, game.shape)
    return Sampling(count, Starts(distribution, game.incentives.mask, key, own))


def models(
    game: Game, dynamics: AbstractDynamics, metric: AbstractMetric, sample: Sampling, tolerance: Any
) -> list[Model]:
    """One model for each chart that may be needed. Exactly one applies, unless input is bad."""
    if tolerance is not None:
        tolerance = float(positive(real_scalar(tolerance, "tolerance"), "tolerance"))
    setup = prepare(game.incentives, dynamics, starts=sample.count, tolerance=tolerance)
    mask = game.incentives.mask
    metric = on_device(metric)
    centre = _centre(metric, (mask / mask.sum(1, keepdims=True)).astype(float_dtype()))
    old, found = setup.flow, []
    for chart, applies in one_sided(old.field.chart):
        allowed = old.tolerance
        if tolerance is None:
            allowed = allowed * chart.tolerance / old.field.chart.tolerance
        flow = Flow(Field(chart, old.field.payoffs), old.solver, allowed)
        parts = (setup._replace(flow=flow), dynamics, sample.starts, metric, centre, applies)
        found.append(on_device(Model(*parts)))
    return found


def one_sided(chart: AbstractChart) -> list[tuple[AbstractChart, Bool[Array, ""]]]:
    """Takes apart the slow chart of a traced q: each side of 1, and whether q is on it.

    Both sides are smooth in q, the lower one at 0 and the upper one at 1.
    """
    is_split = lambda node: isinstance(node, SplitChart)
    splits = [node for node in jax.tree.leaves(chart, is_leaf=is_split) if is_split(node)]
    if not splits:
        return [(chart, np.True_)]
    (split,) = splits
    swap = lambda side: jax.tree.map(
        lambda node: side if is_split(node) else node, chart, is_leaf=is_split
    )
    below, above = split.below_one.all(), ~split.below_one.any()
    sides = [(swap(split.power), below), (swap(LogChart(split.log.q, keep_time=False)), above)]
    if is_traced(below):
        return sides if split.below_one.size == 1 else [(chart, np.True_)]
    return [side for side in sides if side[1]] or [(chart, np.True_)]


def is_sound(tree: Any) -> Bool[Array, ""]:
    """Whether no bad traced input has left a NaN."""
    floats = jax.tree.leaves(eqx.filter(tree, eqx.is_inexact_array))
    return jnp.stack([~jnp.isnan(leaf).any() for leaf in floats]).all()


def _away_from_one(q: Array) -> Array:
    """Just under 1, rounding would swamp the lower chart's derivative in q: 1 stands in."""
    if not is_traced(q):
        return q
    close = (q < 1) & (q > 1 - np.sqrt(np.finfo(float_dtype()).eps))
    return q + constant(close * (1 - q))


@eqx.filter_jit
def _centre(metric: AbstractMetric, x: Stacked) -> Scalar:
    value = constant(metric(x[..., None])[0])
    return jnp.where(jnp.isfinite(value) & (not metric.zero_without_limit), value, 0)

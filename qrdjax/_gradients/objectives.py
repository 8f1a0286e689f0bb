"""What can be asked about the limits: a metric to average, and what to make of its average."""

import abc
import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from .. import _measures
from .._arrays import constant, is_traced, on_device
from .._dynamics.base import AbstractDynamics
from .._dynamics.fingerprint import refuse_traced_closures
from .._measures import MAX_UNKNOWN_SHARE, Estimate, Sample
from ..games._game import Game
from ..games._payoffs import Scalar
from .boundary import add
from .metrics import AbstractMetric, custom_metric, hit_metric, welfare_metric
from .model import Model, checked, models, sampling
from .tally import Tally, measure, tally


class AbstractObjective(eqx.Module):
    metric: eqx.AbstractVar[AbstractMetric]
    name: eqx.AbstractClassVar[str]

    @abc.abstractmethod
    def estimate(self, total: Tally, centre: Scalar) -> Estimate: ...

    def why_undefined(self, total: Tally, centre: Scalar) -> str:
        """Asked on the host, when the starts have limits and yet the value is NaN."""
        return "the metric is not finite at some limit"


class Average(AbstractObjective):
    name = "the average"

    metric: AbstractMetric

    def __init__(self, game: Game, metric: Any):
        self.metric = custom_metric(game, metric)

    def estimate(self, total: Tally, centre: Scalar) -> Estimate:
        # The metric's range is unknown, so the interval rests on the sample alone.
        mean = constant(centre + total.sums[1] / total.sums[0])
        reach = constant(jnp.sqrt(total.sums[2] / total.sums[0]) * _measures.Z_95)
        value, stderr, *_ = _average(total, centre, (mean - reach, mean + reach))
        reach = jnp.where(total.unknown > 0, jnp.inf, _measures.Z_95 * stderr)
        return Estimate(value, stderr, value - reach, value + reach)


class Share(AbstractObjective):
    name = "the share"

    metric: AbstractMetric

    def __init__(self, game: Game, profile: Any):
        self.metric = hit_metric(game, profile)

    def estimate(self, total: Tally, centre: Scalar) -> Estimate:
        done, unknown = (count.astype(centre.dtype)[None] for count in (total.done, total.unknown))
        defined = jnp.where(unknown[0] <= MAX_UNKNOWN_SHARE * done[0], 1.0, jnp.nan)
        value, stderr, low, high = _measures.share(total.sums[1:2], done, unknown)
        return Estimate(defined * value, defined * stderr, low, high)


class ExpectedWelfare(AbstractObjective):
    name = "expected welfare"

    metric: AbstractMetric
    shift: Scalar
    bounds: tuple[Scalar, Scalar]

    def __init__(self, game: Game):
        self.metric, self.shift = welfare_metric(game)
        low, high = self.metric.social.total_bounds()
        self.bounds = (constant(low), constant(high))

    def estimate(self, total: Tally, centre: Scalar) -> Estimate:
        value, stderr, low, high = _average(total, centre, self.bounds)
        return Estimate(self.shift + value, stderr, self.shift + low, self.shift + high)


class Anarchy(AbstractObjective):
    name = "APoA"

    welfare: ExpectedWelfare
    optimum: Scalar
    costs: bool = eqx.field(static=True)

    def __init__(self, game: Game):
        self.welfare, self.optimum, self.costs = ExpectedWelfare(game), optimum_of(game), game.costs

    @property
    def metric(self) -> AbstractMetric:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.welfare.metric

    def estimate(self, total: Tally, centre: Scalar) -> Estimate:
        welfare = self.welfare.estimate(total, centre)
        optimum = self.optimum * jnp.where(self._is_beaten(welfare.value), jnp.nan, 1.0)
        return _measures.price_of_anarchy(welfare, optimum, costs=self.costs)

    def why_undefined(self, total: Tally, centre: Scalar) -> str:
        if self._is_beaten(self.welfare.estimate(total, centre).value):
            return "the limits do better than the optimum that the game was given"
        if self.costs:
            return "the least cost is not positive"
        return ("the optimum" if self.optimum <= 0 else "expected welfare") + " is not positive"

    def _is_beaten(self, welfare: Scalar) -> Any:
        low, high = self.welfare.bounds
        return welfare > self.optimum + 1e-4 * (high - low + abs(self.optimum))


class Question(eqx.Module):
    """An objective in one game, under one dynamic, from some starts."""

    objective: AbstractObjective
    models: list[Model]
    count: int = eqx.field(static=True)

    def __init__(
        self,
        kind: Any,
        game: Game,
        dynamics: AbstractDynamics,
        starts: Any,
        seed: Any,
        *,
        distribution: Any = None,
        tolerance: Any = None,
        **arguments: Any,
    ):
        game, dynamics = checked(game, dynamics)
        sample = sampling(game, starts, seed, distribution)
        self.objective, self.count = on_device(kind(game, **arguments)), sample.count
        self.models = models(game, dynamics, self.objective.metric, sample, tolerance)
        refuse_traced_closures(self.models)

    def answer(self, measured: list[Any] | None = None) -> Estimate:
        """Only the value has a derivative. `measured` saves integrating again."""
        pairs = zip(self.models, measured or [None] * len(self.models), strict=True)
        parts = [tally(model, known, count=self.count) for model, known in pairs]
        return finish(self.objective, functools.reduce(add, parts), self.models[0].centre)

    def measure(self) -> list[Any]:
        """All that `answer` and its derivative need from the orbits."""
        return [measure(model, self.count, differentiate=True) for model in self.models]


@eqx.filter_jit
def finish(objective: AbstractObjective, total: Tally, centre: Scalar) -> Estimate:
    value, *rest = objective.estimate(total, centre)
    # A product, so that a value that is undefined has no plausible derivative.
    value += jnp.where(jnp.isfinite(value), 0.0, jnp.nan) * total.sums[1]
    return Estimate(value, *jax.lax.stop_gradient(rest))


def optimum_of(game: Game) -> Scalar:
    if (optimum := game.optimum) is None:
        raise ValueError(
            "the game is too large to find its optimum, which APoA needs: build it with optimum=, "
            "or use qj.expected_welfare"
        )
    return optimum if is_traced(optimum) else np.float64(optimum)


def _average(total: Tally, centre: Scalar, bounds: tuple[Scalar, Scalar]) -> Estimate:
    unknown = total.unknown.astype(centre.dtype)[None]
    return _measures.average(Sample(centre, total.sums[:, None]), unknown, bounds)

"""Builds the processes that take one game's starts to their limits. It may be traced."""

import dataclasses
import math
from typing import Any, NamedTuple

import diffrax
import numpy as np

from .._arrays import float_dtype, is_traced, namespace
from .._dynamics.base import AbstractDynamics
from .._dynamics.chart import Field
from .._dynamics.power_charts import ProjectionChart
from .._learners.base import AbstractLearner
from ..games._payoffs import AbstractCertificate, AbstractPayoffs, AbstractWelfare, Scalar
from .certify import Certify
from .classify import Classify
from .flow import Flow
from .rounds import rounds_of
from .solvers import Unrolled

DEFAULT_MAX_STEPS = 8192
FAST_PATH_STEPS = 256
# The fast path numbers pure profiles, and the host counts them in a table.
MAX_NUMBERED_PROFILES = 2**20

# Up to this many starts, a chart's own tolerance keeps its bias well under the sampling error.
_STARTS_AT_FULL_TOLERANCE = 1e6
# Long orbits gather more error than those that a certificate cuts short.
_GENERAL_TOLERANCE = 3e-4
_KINKED_GENERAL_TOLERANCE = 3e-5
# Order 5 takes the fewest evaluations on smooth orbits, and does not damp closed ones.
_DEFAULT_SOLVER = Unrolled(diffrax.Tsit5)


class Setup(NamedTuple):
    flow: Flow  # on normalised payoffs
    certificate: AbstractCertificate | None
    scale: Scalar  # what the payoffs were divided by
    time_scale: Scalar  # normalised time per unit of the game's time

    def fast(self, max_steps: int = DEFAULT_MAX_STEPS) -> Certify | None:
        """The fast path, if this game and dynamic have one."""
        profiles = math.prod(self.flow.field.payoffs.shape)
        if self.certificate is None or profiles > MAX_NUMBERED_PROFILES:
            return None
        flow = self.flow
        if flow.field.chart.has_kinks and flow.solver == _DEFAULT_SOLVER:
            flow = Flow(flow.field, Unrolled(diffrax.Bosh3), flow.tolerance)
        return Certify(flow, self.certificate, np.int32(min(FAST_PATH_STEPS, max_steps)))

    def general(self, observer: AbstractWelfare, max_steps: int = DEFAULT_MAX_STEPS) -> Classify:
        field, tolerance = self.flow.field, self.flow.tolerance
        most = _KINKED_GENERAL_TOLERANCE if field.chart.has_kinks else _GENERAL_TOLERANCE
        tolerance = namespace(tolerance).minimum(tolerance, most)
        flow = dataclasses.replace(self.flow, tolerance=tolerance)
        return Classify(flow, self.certificate, observer, np.int32(max_steps))


def prepare(
    payoffs: AbstractPayoffs,
    dynamics: AbstractDynamics,
    *,
    starts: int,
    tolerance: float | None = None,
    solver: diffrax.AbstractSolver | None = None,
) -> Setup:
    """Concrete arrays stay in NumPy float64: pass the processes through `on_device`."""
    payoffs, scale = payoffs.normalised()
    chart, time_scale = dynamics.chart(payoffs, scale, keep_time=False)
    if tolerance is None:
        tolerance = chart.tolerance * min(1, math.sqrt(_STARTS_AT_FULL_TOLERANCE / starts))
        if isinstance(chart, ProjectionChart) and sum(payoffs.shape) - len(payoffs.shape) <= 2:
            tolerance *= 6  # in a plane, such an orbit turns few corners and is linear between them
        tolerance = max(tolerance, 20 * float(np.finfo(float_dtype()).eps))
    flow = Flow(Field(chart, payoffs), solver or _DEFAULT_SOLVER, np.float64(tolerance))
    return Setup(flow, _certificate(flow.field), scale, time_scale)


def prepare_concrete(payoffs: AbstractPayoffs, dynamics: AbstractDynamics, **options: Any) -> Setup:
    """`prepare` on the host, where the dynamics may also be a learner. Its time is in rounds."""
    if not isinstance(dynamics, AbstractLearner):
        return prepare(payoffs, dynamics, **options)
    if given := [name for name in ("tolerance", "solver") if options.get(name) is not None]:
        raise ValueError(f"{given[0]} is for flows: the rounds of a learner are played exactly")
    flow, scale, time_scale = rounds_of(payoffs, dynamics)
    return Setup(flow, _certificate(flow.field), scale, time_scale)


def _certificate(field: Field) -> AbstractCertificate | None:
    certificate = field.payoffs.certificate() if field.chart.has_outlook else None
    if certificate is not None and not is_traced(certificate) and not certificate.can_apply():
        return None
    return certificate

"""Step sizes: one number, one for each player, or a schedule."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from .._arrays import Array, float_dtype, is_traced
from .._dynamics.fingerprint import Fingerprint, fingerprint
from .._dynamics.parameters import by_player, one_or_per_player, shown
from .._inputs import positive
from ..games._payoffs import Stacked

# The counts of updates at which a schedule is shown and told from others.
_SAMPLED = np.array([0, 10, 1000, 100_000], np.int32)


class Schedule(eqx.Module):
    """A function from the number of updates so far to the step size, as in Optax."""

    function: Callable[[Array], Any]
    samples: str = eqx.field(static=True)  # by which a sweep's directory knows it
    _fingerprint: Fingerprint = eqx.field(static=True)

    def __init__(self, function: Callable[[Array], Any]):
        call = lambda: function(jnp.zeros((), jnp.int32))
        try:
            value = jax.eval_shape(lambda: jnp.asarray(call()))
        except (TypeError, jax.errors.JAXIndexError) as error:
            raise ValueError(
                "a schedule must be written with jax.numpy, as a function of the count of updates "
                f"with no `if` on it: {str(error).splitlines()[0]}"
            ) from None
        if value.shape != ():
            raise ValueError(f"a schedule must give one number, but gave shape {value.shape}")
        self.function, self._fingerprint = function, fingerprint(function, call)
        with jax.ensure_compile_time_eval():
            values = jnp.vectorize(function)(jnp.asarray(_SAMPLED))
        self.samples = "that is traced" if is_traced(values) else shown(np.asarray(values))

    def __call__(self, count: Array) -> Array:
        value = jnp.asarray(jnp.vectorize(self.function)(count), float_dtype())
        return value * jnp.where(value >= 0, 1.0, jnp.nan)


StepSize = Any  # an array or a `Schedule`


def checked_step(step: Any) -> StepSize:
    if isinstance(step, Schedule):
        return step
    return Schedule(step) if callable(step) else positive(one_or_per_player(step, "step"), "step")


def step_at(step: StepSize, count: Array, x: Stacked) -> Array:
    """The step size after so many updates, shaped to broadcast against stacked profiles."""
    return step(count) if isinstance(step, Schedule) else by_player(step, "step", x)


def typical_step(step: StepSize) -> Array:
    if isinstance(step, Schedule):
        return np.float64(step(jnp.arange(1024)).mean())
    return step.max()


def described_step(step: StepSize) -> str:
    return f"schedule {step.samples}" if isinstance(step, Schedule) else f"step {shown(step)}"

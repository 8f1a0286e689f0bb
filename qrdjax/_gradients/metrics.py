"""The functions of a limit that can be averaged and differentiated."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from .._arrays import Array, across_lanes, constant, distance, float_dtype
from ..games._dense import Dense, WelfareTable
from ..games._game import Game
from ..games._payoffs import AbstractWelfare, PerLane, Scalar, Stacked, exact_offset
from ..games._profiles import checked_profile, stack, unstack

# As in `Basins.share_of`: a limit this close to a profile is that profile.
SAME_LIMIT = 5e-3


class AbstractMetric(eqx.Module):
    # Whether a start without an attractor counts as 0. If not, it is left out of the average.
    zero_without_limit: ClassVar[bool] = False

    @abc.abstractmethod
    def __call__(self, x: Stacked) -> PerLane: ...


class Welfare(AbstractMetric):
    social: AbstractWelfare

    def __call__(self, x: Stacked) -> PerLane:
        return self.social.total(x)


class Hit(AbstractMetric):
    """1 at one profile and 0 elsewhere."""

    zero_without_limit: ClassVar[bool] = True

    profile: Stacked

    def __call__(self, x: Stacked) -> PerLane:
        apart = distance(x, across_lanes(self.profile, x))
        return (apart < SAME_LIMIT).astype(x.dtype)


@dataclasses.dataclass(frozen=True)
class _Program:
    """Equal to any program with the same text, so a new closure need not mean a compilation."""

    text: str
    jaxpr: Any = dataclasses.field(compare=False, repr=False)


class Custom(AbstractMetric):
    """A user's function of one profile. The arrays that it closes over are leaves."""

    program: _Program = eqx.field(static=True)
    constants: list[Array]

    def __call__(self, x: Stacked) -> PerLane:
        return jax.vmap(lambda one: _run(self.program.jaxpr, self.constants, one), -1)(x)


def welfare_metric(game: Game) -> tuple[Welfare, Scalar]:
    """Welfare less a shift, and the shift. It keeps a large constant from swamping float32."""
    social = game.social
    if isinstance(social, Dense):
        varying, fixed = social.centred.sum(0), [constant(offset) for offset in social.offsets]
        table = varying + sum(offset - offset.max() for offset in fixed)
        return Welfare(WelfareTable(table)), sum(offset.max() for offset in fixed)
    if isinstance(social, WelfareTable):
        shift = constant(exact_offset(social.table.reshape(-1), 0)[0])
        return Welfare(WelfareTable(social.table - shift)), shift
    return Welfare(social), np.float64(0)


def hit_metric(game: Game, profile: Any) -> Hit:
    x = stack(checked_profile(profile, game.shape, "profile"))
    if x.ndim != 2:
        raise ValueError(f"profile must be one profile, not a batch of shape {x.shape[2:]}")
    return Hit(x)


def custom_metric(game: Game, metric: Callable[[Any], Any]) -> Custom:
    if not callable(metric):
        raise ValueError(f"metric must be a function of a profile, not a {type(metric).__name__}")

    def of_stacked(x: Stacked) -> Scalar:
        value = jnp.asarray(metric(unstack(x, game.shape)))
        if value.ndim:
            raise ValueError(f"metric must give one number, but gave shape {value.shape}")
        return value.astype(x.dtype)

    example = jax.ShapeDtypeStruct(game.incentives.mask.shape, float_dtype())
    try:
        closed = jax.make_jaxpr(of_stacked)(example)
    except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError):
        raise ValueError(
            "metric must be written in JAX: use jax.numpy for numpy, and jnp.where for if"
        ) from None
    constants = [jnp.asarray(array) for array in closed.consts]
    shapes = [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in constants]
    lowered = jax.jit(lambda constants, x: _run(closed.jaxpr, constants, x)).lower(shapes, example)
    # The lowered text has every embedded number, and the jaxpr's names custom derivatives.
    return Custom(_Program(lowered.as_text() + str(closed.jaxpr), closed.jaxpr), constants)


def _run(jaxpr: Any, constants: list[Array], x: Stacked) -> Scalar:
    return core.jaxpr_as_fun(core.ClosedJaxpr(jaxpr, constants))(x)[0]  # pyright: ignore[reportPrivateImportUsage]

"""Scrambled Sobol points, in independent replicates whose spread gives the errors."""

import dataclasses
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int, UInt32

from .._arrays import Array, across_lanes, float_dtype, on_device
from .._dynamics.chart import Start
from .._inputs import instance, whole_number
from ..games._game import Game
from .designs import AbstractDesign
from .distributions import BrokenStick, Shared, fitted
from .draws import AbstractDistribution, Key, Uniform
from .sources import AbstractSource

# A point's number is looked up in this many digits of so many bits, which covers MAX_STARTS.
_DIGITS, _DIGIT_BITS = 4, 7
_BITS = 30


@dataclasses.dataclass(frozen=True)
class Sobol(AbstractDesign):
    """Starts that cover a distribution more evenly than random ones.

    It does best when the number of starts is `replicates` times a power of 2.

    Args:
        distribution: Uniform by default.
        replicates: How many independently scrambled sequences share the starts.
    """

    distribution: AbstractDistribution = Uniform()
    replicates: int = 16

    def __post_init__(self) -> None:
        instance(self.distribution, AbstractDistribution, "distribution", "qj.starts.Uniform()")
        object.__setattr__(self, "replicates", whole_number(self.replicates, "replicates", 8, 256))

    def source(self, game: Game, key: Key, count: int) -> AbstractSource:
        if count < self.replicates:
            raise ValueError(
                f"starts must be at least the {self.replicates} replicates, but got {count}"
            )
        distribution = _with_fewer_numbers(fitted(self.distribution, game.shape))
        tables = _tables(game.incentives.mask, key, self.replicates)
        return _SobolSource(distribution, game.incentives.mask, tables, count)


class _Points(eqx.Module):
    """The Sobol starts, counted from `first`."""

    distribution: AbstractDistribution
    mask: Bool[Array, "players actions"]
    tables: UInt32[Array, "digits values replicates players actions"]
    first: UInt32[Array, ""]

    def __call__(self, offset: Int[Array, ""], size: int) -> Start:
        return self.at(self.first + jnp.uint32(offset) + jnp.arange(size, dtype=jnp.uint32))

    def at(self, indices: UInt32[Array, " lanes"]) -> Start:
        number, replicate = jnp.divmod(indices, jnp.uint32(self.tables.shape[2]))
        code, bits = number ^ (number >> 1), jnp.uint32(0)
        for place in range(_DIGITS):
            digit = (code >> place * _DIGIT_BITS) & (2**_DIGIT_BITS - 1)
            bits = bits ^ self.tables.at[place, digit, replicate].get(mode="promise_in_bounds")
        numbers = ((jnp.moveaxis(bits, 0, -1) >> _BITS - 23).astype(float_dtype()) + 0.5) * 2.0**-23
        return self.distribution.transform(numbers, across_lanes(self.mask, numbers))


_points_at = eqx.filter_jit(_Points.at)


class _SobolSource(AbstractSource):
    is_stream = on_device = True

    def __init__(
        self, distribution: AbstractDistribution, mask: np.ndarray, tables: np.ndarray, count: int
    ):
        self.count, self.replicates = count, tables.shape[2]
        self._parts = on_device((distribution, mask, tables))

    def pick(self, indices: Int[np.ndarray, " lanes"]) -> Start:
        # Few distinct lengths, so few compilations.
        length = 4 ** max((len(indices).bit_length() + 1) // 2, 6)
        start = _points_at(self.chunk(0, 0, 0), np.resize(indices.astype(np.uint32), length))
        return Start(*(np.asarray(part)[..., : len(indices)] for part in start))

    def chunk(self, first: int, size: int, capacity: int) -> Any:
        return _Points(*self._parts, np.uint32(first))


def _tables(mask: np.ndarray, key: Key, replicates: int) -> np.ndarray:
    """SciPy's sequences in a form that gives any point at once, which SciPy does not.

    A point is the first one, XOR a direction for each set bit of its number's Gray code.
    """
    import scipy.stats.qmc  # slow to import, and most runs do without it

    if mask.sum() > scipy.stats.qmc.Sobol.MAXDIM:
        raise ValueError(
            f"Sobol points have at most {scipy.stats.qmc.Sobol.MAXDIM:,} coordinates, "
            f"but the players have {mask.sum():,} actions in all"
        )
    directions = np.zeros((1 + _DIGITS * _DIGIT_BITS, replicates) + mask.shape, np.uint32)
    # Action by action, so that the numbers which some distributions ignore come last.
    actions, players = np.nonzero(mask.T)
    for replicate in range(replicates):
        random = np.random.default_rng([*key, replicate])
        sequence = scipy.stats.qmc.Sobol(len(players), bits=_BITS, rng=random)
        # SciPy publishes no directions, and walking to them costs as much as all the starts.
        own = np.vstack([sequence._shift, sequence._sv.T])  # pyright: ignore[reportAttributeAccessIssue]
        directions[:, replicate, players, actions] = own[: len(directions)]
    tables = np.zeros((_DIGITS, 1, replicates) + mask.shape, np.uint32)
    tables[0] = directions[0]
    for bit in range(_DIGIT_BITS):
        tables = np.concatenate([tables, tables ^ directions[1 + bit :: _DIGIT_BITS, None]], 1)
    return tables


def _with_fewer_numbers(distribution: AbstractDistribution) -> AbstractDistribution:
    if isinstance(distribution, Shared):
        return Shared(_with_fewer_numbers(distribution.distribution))
    return BrokenStick() if isinstance(distribution, Uniform) else distribution

"""What a sweep is to compute: its checked arguments, and the numbering of its games."""

import itertools
import math
import reprlib
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from .._arrays import is_traced, on_host
from .._dynamics.base import AbstractDynamics
from .._inputs import instance, real_array, whole_number
from .._starts.draws import AbstractDistribution, Uniform, key_of
from .._starts.sources import MAX_STARTS
from ..games._game import Game
from ..games._many import picked
from ..games._random import Seeds, uniform_numbers
from .families import NAMED, Parameters, family_of

Indices = Int[np.ndarray, " games"]

MAX_ROWS = 100_000_000
MAX_TOTAL_STARTS = 10**13
MAX_DYNAMICS = MAX_STRUCTURES = 10_000
# Seeds stay below this, so that pandas can turn a row into floats without harm.
_SEEDS = 2**53
_SEED_STRIDE = np.uint64(0x13C6EF372FE94F)


class Block(NamedTuple):
    """Games of one structure and size, on the last axis of every array."""

    indices: Indices
    seeds: Seeds
    games: Game


class Plan:
    """Games are numbered along the grid, last parameter fastest, and then by draw."""

    def __init__(
        self,
        games: Any,
        dynamics: Any,
        grid: Any = None,
        *,
        samples: Any = None,
        count: Any = None,
        static: Any = (),
        starts: Any = 1000,
        seed: Any = 0,
        distribution: Any = None,
        shares: Any = False,
        pure_poa: Any = False,
        gradients: Any = (),
    ):
        grid, samples = _mapping(grid, "grid"), _mapping(samples, "samples")
        self.family = family = family_of(games, frozenset(_names(static, "static")))
        self.is_named = family.name in NAMED
        if both := sorted(grid.keys() & samples.keys()):
            raise ValueError(f"{both[0]} is in both the grid and the samples")
        family.check_names([*grid, *samples])
        if loose := sorted(
            set(_names(static, "static")) - grid.keys() | family.static & set(samples)
        ):
            raise ValueError(
                f"{loose[0]} decides the structure of games, so it must be in the grid"
            )
        self.grid = {name: self._axis(name, values) for name, values in grid.items()}
        self.static = [name for name, axis in self.grid.items() if axis.dtype == object]
        self.samples = {name: self._sample(name, values) for name, values in samples.items()}
        self.has_draws = family.is_random or bool(samples) or count is not None
        self.count = self._count(count)
        self.sizes = (*map(len, self.grid.values()), self.count)
        self.games = math.prod(self.sizes)
        self.dynamics = _dynamics(dynamics)
        self.starts = whole_number(starts, "starts", 1, MAX_STARTS)
        if is_traced(seed, distribution):
            raise ValueError("a sweep runs on the host: call it outside jit, vmap and grad")
        self.seed = seed_number(seed)
        self.distribution = Uniform() if distribution is None else distribution
        instance(self.distribution, AbstractDistribution, "distribution", "qj.starts.Dirichlet(2)")
        self.shares, self.pure_poa = _flag(shares, "shares"), _flag(pure_poa, "pure_poa")
        self.gradients = self._gradients(gradients)
        self._check_size()

    def seeds(self, indices: Indices) -> Seeds:
        """A draw keeps its seed all over the grid, so curves are smooth. Draws are independent."""
        return seeds_of(self.seed, indices % self.count)

    def places(self, indices: Indices) -> dict[str, Indices]:
        """The position of each game among the values of each parameter."""
        *places, draws = np.unravel_index(indices, self.sizes)
        return dict(zip(self.grid, places, strict=True)) | dict.fromkeys(self.samples, draws)

    def values(self, indices: Indices) -> Parameters:
        """Each parameter's value in each of these games."""
        places, found = self.places(indices), {}
        for name, values in (self.grid | self.samples).items():
            if isinstance(values, np.ndarray):
                found[name] = values[places[name]]
            else:
                salted = self.seeds(indices) ^ (zlib.crc32(name.encode()) + 1) << 30
                found[name] = real_array(values.ppf(uniform_numbers(salted, ())), name)
        return found

    def structures(self, indices: Indices) -> Indices:
        """A number for each game, shared by those whose static parameters are the same."""
        places, number = self.places(indices), np.zeros_like(indices)
        for name in self.static:
            number = number * len(self.grid[name]) + places[name]
        return number

    def examples(self) -> Iterator[Game]:
        """The first game of each structure, in order."""
        counts = [len(axis) if name in self.static else 1 for name, axis in self.grid.items()]
        for place in itertools.product(*map(range, counts), [0]):
            first = np.array([np.ravel_multi_index(place, self.sizes)])
            yield picked(self.family.games(*self.arguments(first)), 0)

    def arguments(self, indices: Indices) -> tuple[Seeds, Parameters, Parameters]:
        """What the family needs to make these games, which have one structure."""
        varying = self.values(indices)
        static = {name: varying.pop(name)[0] for name in self.static}
        return self.seeds(indices), static, varying

    def blocks(self, indices: Indices) -> Iterator[Block]:
        """These games, by structure."""
        structures = self.structures(indices)
        for structure in np.unique(structures):
            own = indices[structures == structure]
            seeds, static, varying = self.arguments(own)
            yield Block(own, seeds, self.family.games(seeds, static, varying))

    def _axis(self, name: str, values: Any) -> np.ndarray:
        """An array of numbers, or of objects if the parameter is static."""
        if isinstance(values, np.ndarray | jax.Array):
            values = np.atleast_1d(values)
        else:
            is_list = hasattr(values, "__len__") and not isinstance(values, str | Mapping)
            values = values if is_list else [values]
        if not 1 <= len(values) <= MAX_ROWS:
            raise ValueError(f"{name} must have 1 to {MAX_ROWS:,} values, but has {len(values):,}")
        is_label = not self.is_named and isinstance(next(iter(values)), str | bool)
        if name in self.family.static or is_label:
            return np.fromiter(values.tolist() if hasattr(values, "tolist") else values, object)
        return self._numbers(name, values)

    def _sample(self, name: str, values: Any) -> Any:
        if hasattr(values, "ppf"):
            if np.ndim(real_array(values.ppf(0.5), f"the median of {name}")):
                raise ValueError(f"the distribution of {name} must be of one number")
            return values
        if not (numbers := self._numbers(name, values)).ndim:
            raise ValueError(f"the sample of {name} must be an array or a SciPy distribution")
        return numbers

    def _numbers(self, name: str, values: Any) -> np.ndarray:
        numbers = real_array(values, name)
        if is_traced(numbers):
            raise ValueError("a sweep runs on the host: call it outside jit, vmap and grad")
        if self.is_named and numbers.ndim > 1:
            raise ValueError(f"{name} must be a list of numbers, but has shape {numbers.shape}")
        # A function may use whole numbers as indices.
        is_whole = not self.is_named and np.asarray(values).dtype.kind in "iu"
        return np.array(values, np.int64) if is_whole else numbers

    def _count(self, count: Any) -> int:
        arrays = {name: len(own) for name, own in self.samples.items() if not hasattr(own, "ppf")}
        if count is None and self.samples and not arrays:
            raise ValueError("count must say how many values to draw from the distributions")
        count = next(iter(arrays.values()), 1) if count is None else count
        count = whole_number(count, "count", 1, MAX_ROWS)
        for name, length in arrays.items():
            if length != count:
                raise ValueError(f"the sample of {name} must have {count} values, not {length}")
        return count

    def _gradients(self, wanted: Any) -> list[str]:
        first = self.values(np.zeros(1, int))
        able = [name for name, own in first.items() if own.dtype != object and own.ndim == 1]
        able += ["q"] * all(np.shape(getattr(rule, "q", [])) == () for rule in self.dynamics)
        names = able * wanted if isinstance(wanted, bool) else _names(wanted, "gradients")
        if unable := [name for name in names if name not in able]:
            choices = ", ".join(able) or "nothing here"
            raise ValueError(f"gradients can be taken in {choices}, not in {unable[0]!r}")
        return list(dict.fromkeys(names))

    def _check_size(self) -> None:
        factors = zip(
            [*self.grid, "count", "dynamics"], (*self.sizes, len(self.dynamics)), strict=True
        )
        product = " × ".join(f"{size:,} ({name})" for name, size in factors if size > 1)
        if (rows := self.games * len(self.dynamics)) > MAX_ROWS:
            raise ValueError(f"the sweep has {product} rows; the limit is {MAX_ROWS:,}")
        if rows * self.starts > MAX_TOTAL_STARTS:
            raise ValueError(
                f"starts is {self.starts:,} for each of {rows:,} rows; "
                f"the limit is {MAX_TOTAL_STARTS:,} in all"
            )
        if math.prod(len(self.grid[name]) for name in self.static) > MAX_STRUCTURES:
            raise ValueError(
                f"{' and '.join(self.static)} can have at most {MAX_STRUCTURES:,} values in all"
            )


def seed_number(seed: Any) -> int:
    high, low = np.asarray(key_of(seed)).tolist()
    return (high << 32 | low) % _SEEDS


def seeds_of(seed: int, draws: Indices) -> Seeds:
    return ((seed + draws.astype(np.uint64) * _SEED_STRIDE) % _SEEDS).astype(np.int64)


def _mapping(value: Any, name: str) -> dict[str, Any]:
    if value is not None and not (
        hasattr(value, "keys") and all(isinstance(k, str) for k in value)
    ):
        raise ValueError(
            f"{name} must map names of parameters to values, not {reprlib.repr(value)}"
        )
    return {} if value is None else dict(value)


def _names(value: Any, name: str) -> list[str]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(own, str) for own in names):
        raise ValueError(f"{name} must be a list of names of parameters, not {reprlib.repr(value)}")
    return list(names)


def _flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be true or false, but got {reprlib.repr(value)}")
    return bool(value)


def _dynamics(value: Any) -> tuple[AbstractDynamics, ...]:
    rules = tuple(value) if hasattr(value, "__iter__") else (value,)
    if not 1 <= len(rules) <= MAX_DYNAMICS:
        raise ValueError(f"there must be 1 to {MAX_DYNAMICS:,} dynamics, not {len(rules):,}")
    for rule in rules:
        instance(rule, AbstractDynamics, "dynamics", "qj.QRD(1)")
    if is_traced(rules):
        raise ValueError("a sweep runs on the host: call it outside jit, vmap and grad")
    return on_host(rules)

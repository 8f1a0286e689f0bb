"""Starts that are laid out on the host: a grid, or the user's own sampler."""

import abc
import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from .._dynamics.chart import Start
from .._inputs import whole_number
from ..games._game import Game
from ..games._payoffs import Stacked
from ..games._profiles import checked_profile, pad_and_stack, stack
from .distributions import Shape, check_alike
from .draws import Key
from .sources import MAX_STARTS, AbstractSource, start_at

_MOST_GRID_POINTS = 10_000_000
_SAMPLER_BLOCK = 1024


class AbstractDesign(abc.ABC):
    """A way to choose starts that is more than a transform of independent random numbers."""

    @abc.abstractmethod
    def source(self, game: Game, key: Key, count: int) -> AbstractSource: ...


@dataclasses.dataclass(frozen=True)
class Grid:
    """A regular grid on each player's simplex, in every combination. No point is on the boundary.

    With two actions, the first one's probabilities are (i + ½)/points. The last player's point
    changes fastest, so the labels of a 2×2 game reshape to (points, points).

    Args:
        points: How many lie along an edge of a simplex.
        shared: Whether all players start at the same point.
    """

    points: int
    shared: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "points", whole_number(self.points, "points", 1, _MOST_GRID_POINTS)
        )


class GridSource(AbstractSource):
    def __init__(self, grid: Grid, shape: Shape):
        if grid.shared:
            check_alike(shape)
        self._grid, self._shape = grid, shape[:1] if grid.shared else shape
        self._copies = len(shape) // len(self._shape)
        self._sizes = [math.comb(grid.points + count - 2, count - 1) for count in self._shape]
        self.count = math.prod(self._sizes)
        if self.count > MAX_STARTS:
            raise ValueError(
                f"a grid of {grid.points} points along each edge has about "
                f"10^{math.log10(self.count):.1f} starts in this game; the limit is {MAX_STARTS:,}"
            )
        # Row j: in how many ways fewer than s steps can be dealt to j + 1 actions, for each s.
        self._ways = [np.arange(grid.points)]
        for _ in range(max(shape) - 2):
            self._ways.append(self._ways[-1].cumsum())

    def pick(self, indices: Int[np.ndarray, " lanes"]) -> Start:
        points = []
        for size, count in zip(self._sizes[::-1], self._shape[::-1], strict=True):
            indices, rank = np.divmod(indices, size)
            points.append(self._points(size - 1 - rank, count))
        return start_at(pad_and_stack(points[::-1] * self._copies))

    def _points(self, rank: np.ndarray, count: int) -> Float[np.ndarray, "actions lanes"]:
        """The ways with these ranks to deal `points` − 1 steps to the actions, as probabilities."""
        left = [np.full(len(rank), self._grid.points - 1)]
        for ways in self._ways[: count - 1][::-1]:
            left.append(np.searchsorted(ways, rank, "right") - 1)
            rank = rank - ways[left[-1]]
        # Half a step each makes equal weights a rule of second order for the uniform average.
        steps = 0.5 - np.diff(left + [0 * rank], axis=0)
        return steps / steps.sum(0)


@dataclasses.dataclass(frozen=True)
class Sampler(AbstractDesign):
    """Your own distribution, drawn on the host.

    Args:
        function: From a NumPy `Generator` and a count n to one (n, actions) array per player.
            It must take all its randomness from that generator, since it is called again whenever
            a start is needed again.
    """

    function: Callable[[np.random.Generator, int], Any]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ValueError(f"function must be callable as f(rng, n), but got {self.function!r}")

    def source(self, game: Game, key: Key, count: int) -> AbstractSource:
        return _SampledSource(self.function, game.shape, key, count)


class _SampledSource(AbstractSource):
    """Each block of starts has its own generator, so none depends on how many are drawn."""

    is_stream = True

    def __init__(self, function: Callable[..., Any], shape: Shape, key: Key, count: int):
        self.count = count
        self._block = functools.partial(_sampled_block, function, shape, key)
        if not np.array_equal(self._block(0), self._block(0)):
            raise ValueError(
                "the sampler must take all its randomness from the generator that it is given, "
                "but two calls with equal generators gave different starts"
            )

    def pick(self, indices: Int[np.ndarray, " lanes"]) -> Start:
        order = np.argsort(indices, kind="stable")
        blocks, places = np.divmod(indices[order], _SAMPLER_BLOCK)
        numbers, firsts = np.unique(blocks, return_index=True)
        parts = zip(numbers, np.split(places, firsts[1:]), strict=True)
        x = np.concatenate([self._block(number)[..., own] for number, own in parts], -1)
        return start_at(x[..., np.argsort(order)])


def _sampled_block(function: Callable[..., Any], shape: Shape, key: Key, block: int) -> Stacked:
    drawn = function(np.random.default_rng([*key, block]), _SAMPLER_BLOCK)
    profile = checked_profile(drawn, shape, "the sampler's result")
    if profile[0].shape[:-1] != (_SAMPLER_BLOCK,):
        raise ValueError(
            f"the sampler must give one (n, actions) array per player, but for n = "
            f"{_SAMPLER_BLOCK} the first has shape {profile[0].shape}"
        )
    return stack(profile)

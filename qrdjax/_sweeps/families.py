"""Makes many games at once from their seeds and parameters, in float64 on the host."""

import abc
import contextlib
import functools
import inspect
import reprlib
from collections.abc import Callable, Iterator
from typing import Any

import equinox as eqx
import jax
import numpy as np

from .._arrays import on_host
from .._inputs import real_scalar, whole_number
from ..games import _families, _random
from ..games._game import MAX_DENSE_PLAYERS, Game
from ..games._many import concatenated, picked
from ..games._payoffs import check_dense_size
from ..games._random import Seeds

Parameters = dict[str, Any]

MAX_ACTIONS = 10_000
# Games are made in stretches of about so many numbers, and of at most so many games.
_NUMBERS_AT_ONCE, _GAMES_AT_ONCE = 2**20, 4096


class AbstractFamily(abc.ABC):
    name: str
    signature: inspect.Signature
    static: frozenset[str]  # parameters that decide a game's size or structure
    is_random: bool

    @abc.abstractmethod
    def trace(self, seeds: Seeds, static: Parameters, varying: Parameters) -> Game:
        """The games, on a last axis. `varying` has one value for each seed, and may be traced."""

    def games(self, seeds: Seeds, static: Parameters, varying: Parameters) -> Game:
        return self.trace(seeds, static, varying)

    def slopes(self, seeds: Seeds, static: Parameters, varying: Parameters, name: str) -> Game:
        """The derivative of each of the games' arrays in one parameter."""
        at = varying[name].astype(float)
        games = lambda values: self.trace(seeds, static, varying | {name: values})
        with in_float64():
            return on_host(eqx.filter_jvp(games, (at,), (np.ones_like(at),))[1])

    def check_names(self, names: list[str]) -> None:
        accepted = self.signature.parameters
        is_open = any(p.kind == p.VAR_KEYWORD for p in accepted.values())
        if unknown := [name for name in names if name not in accepted and not is_open]:
            known = ", ".join(accepted) or "none"
            raise ValueError(f"{self.name} has no parameter {unknown[0]!r}; it has {known}")
        try:
            self.signature.bind(**dict.fromkeys(names))
        except TypeError as error:
            raise ValueError(f"{self.name}: {error}") from None


class RandomFamily(AbstractFamily):
    is_random = True

    def __init__(self, name: str, function: Callable[..., Game], *, dense: bool):
        self.name, self._function, self._dense = name, function, dense
        self.signature = _without(inspect.signature(function), "seeds")
        self.static = frozenset({"m", "players", "risky"})

    def trace(self, seeds: Seeds, static: Parameters, varying: Parameters) -> Game:
        static = static | {"m": whole_number(static["m"], "m", 1, MAX_ACTIONS)}
        if self._dense:
            players = whole_number(static.get("players", 2), "players", 2, MAX_DENSE_PLAYERS)
            static["players"] = players
            try:
                check_dense_size((static["m"],) * players)
            except ValueError as error:
                raise ValueError(
                    f"with m = {static['m']} and players = {players}, {error}"
                ) from None
        return self._function(seeds, **static, **varying)


class FunctionFamily(AbstractFamily):
    """Any JAX function. One with a parameter `key` is random, and gets a key for each draw."""

    def __init__(self, name: str, function: Callable[..., Any], static: frozenset[str]):
        self.name, self._function, self.static = name, function, static
        signature = inspect.signature(function)
        self.is_random = "key" in signature.parameters
        self.signature = _without(signature, "key")

    def trace(self, seeds: Seeds, static: Parameters, varying: Parameters) -> Game:
        # Not compiled as a whole, so that a function whose globals have changed is never stale.
        one = functools.partial(self._one, static)
        return eqx.filter_vmap(one, out_axes=eqx.if_array(-1))(seeds, varying)

    def games(self, seeds: Seeds, static: Parameters, varying: Parameters) -> Game:
        parts, at = [], lambda index: jax.tree.map(lambda leaf: leaf[index], (seeds, varying))
        with in_float64():
            size = games_at_once(jax.eval_shape(functools.partial(self._one, static), *at(0)))
            # Only two lengths, since each operation is compiled once for each.
            size = size if len(seeds) > size // 16 else size // 16
            for first in range(0, len(seeds), size):
                own_seeds, own = at(np.minimum(first + np.arange(size), len(seeds) - 1))
                parts.append(on_host(self.trace(own_seeds, static, own)))
        return picked(concatenated(parts), slice(len(seeds)))

    def _one(self, static: Parameters, seed: Any, varying: Parameters) -> Game:
        # The seed itself is the key of the starts, of which the game must be independent.
        extra = (
            {"key": jax.random.fold_in(jax.random.key(seed), 2**32 - 1)} if self.is_random else {}
        )
        try:
            game = self._function(**static, **varying, **extra)
        except TypeError as error:  # which includes JAX's complaints about traced values
            raise ValueError(
                "games must be written with jax.numpy, and a parameter that decides a size or an "
                f"`if` must be named in static=: {str(error).splitlines()[0]}"
            ) from error
        if not isinstance(game, Game):
            raise ValueError(f"games must return a qj.Game, not a {type(game).__name__}")
        return game


def _without(signature: inspect.Signature, name: str) -> inspect.Signature:
    return signature.replace(
        parameters=[p for p in signature.parameters.values() if p.name != name]
    )


NAMED: dict[str, AbstractFamily] = {
    family.name: family
    for family in (
        RandomFamily("diagonal", _random.diagonal_games, dense=False),
        RandomFamily("risky_diagonal", _random.risky_diagonal_games, dense=False),
        RandomFamily("common_interest", _random.common_interest_games, dense=True),
        RandomFamily("potential", _random.potential_games, dense=True),
        FunctionFamily(
            "coordination", lambda w, beta: _families.coordination(w, beta), frozenset()
        ),
        FunctionFamily(
            "identical_interest", lambda w, beta: _families.identical_interest(w, beta), frozenset()
        ),
    )
}


def family_of(games: Any, static: frozenset[str]) -> AbstractFamily:
    if isinstance(games, Game):
        return FunctionFamily("the game", lambda: games, static)
    if callable(games):
        return FunctionFamily("the function", games, static)
    if not isinstance(games, str) or games not in NAMED:
        raise ValueError(
            f"the family of games must be one of {', '.join(NAMED)} or, in Python, a function, "
            f"but got {reprlib.repr(games)}"
        )
    return NAMED[games]


def random_game(family: str, seed: int, **parameters: Any) -> Game:
    """The game of one row of a sweep over a named family, from the row's seed and parameters."""
    own = family_of(family, frozenset())
    own.check_names(list(parameters))
    seeds = np.array([whole_number(seed, "seed", 0, 2**53)])
    static = {name: parameters.pop(name) for name in own.static & parameters.keys()}
    varying = {name: real_scalar(value, name)[None] for name, value in parameters.items()}
    return picked(own.games(seeds, static, varying), 0)


def numbers_in(tree: Any) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(tree) if hasattr(leaf, "size"))


def games_at_once(one_game: Game) -> int:
    return min(max(_NUMBERS_AT_ONCE // numbers_in(one_game), 1), _GAMES_AT_ONCE)


@contextlib.contextmanager
def in_float64() -> Iterator[None]:
    # A TPU has no float64 of its own.
    device = jax.local_devices(backend="cpu")[0] if jax.default_backend() == "tpu" else None
    with jax.enable_x64(True), jax.default_device(device):
        yield

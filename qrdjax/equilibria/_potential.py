"""Tests for exact and weighted potentials, and for perfect regularity."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Float

from .._arrays import Array, namespace
from ..games._game import Game
from ..games._payoffs import AbstractPayoffs, Stacked, check_dense_size
from ..games._profiles import checked_profile, stack
from ._methods import find
from ._supports import Found
from ._tables import EPSILON, Table, concrete, has_table, has_tie

Weights = Float[np.ndarray, " players"]

_PROBES = 3
_PROBE_ENTRIES = 2**22


@dataclasses.dataclass(frozen=True, eq=False)
class Potential:
    """A function Φ that any player k's deviation changes by its gain over `weights[k]`.

    Call it on a profile or a batch, traced or not. It is 0 where all play their first action.
    """

    game: Game = dataclasses.field(repr=False)
    weights: Weights  # the first is 1

    @property
    def exact(self) -> bool:
        return bool((self.weights == 1).all())

    @property
    def table(self) -> Float[np.ndarray, "*shape"]:
        """Φ at each pure profile. For one population, the symmetric S with Φ(x) = xᵀSx / 2."""
        check_dense_size(self.game.shape)
        return _integrate(_as_players(self.game.payoffs), self.weights, -1)

    def __call__(self, profile: Any) -> Float[Array, "*batch"]:
        x = stack(checked_profile(profile, self.game.shape, "profile"))
        payoffs, scale = self.game.incentives.normalised()
        xp, ones = namespace(x), (1,) * (x.ndim - 2)
        first = xp.zeros_like(x) + np.eye(x.shape[1])[0].reshape(-1, *ones)
        if self.game.is_one_population:
            return scale * ((x - first) * payoffs.vectors((x + first) / 2)).sum((0, 1))
        # The players move from their first action one after another.
        total, order = 0, np.arange(len(x)).reshape(-1, 1, *ones)
        for k, weight in enumerate(self.weights):
            u = payoffs.vectors(xp.where(order < k, x, first))[k]
            total = total + ((x[k] - first[k]) * u).sum(0) / weight
        return scale * total


def exact_potential(game: Game) -> Potential | None:
    """The game's exact potential, or None if it has none."""
    game = concrete(game)
    weights = np.ones(len(game.shape))
    return Potential(game, weights) if _fits(game, weights, slack=1) else None


def weighted_potential(game: Game) -> Potential | None:
    """A potential with a positive weight per player, or None. An exact one is preferred."""
    game = concrete(game)
    if (exact := exact_potential(game)) or len(game.shape) == 1:
        return exact
    weights = _weights(*_interactions(game.incentives))
    # The weights carry rounding errors of their own.
    fits = (weights > 0).all() and _fits(game, weights, slack=64)
    return Potential(game, weights) if fits else None


def is_perfectly_regular(game: Game) -> bool:
    """Whether it is a PRPG: it has an exact potential, and all restricted equilibria are regular.

    It raises ValueError if no irregular one is seen and the restrictions are out of reach.
    """
    game = concrete(game)
    if exact_potential(game) is None or has_pure_tie(game):
        return False
    restricted = find(game, restricted=True)
    if (verdict := all_regular(restricted)) is None:
        raise ValueError(f"perfect regularity depends on what was left out: {restricted.left_out}")
    return verdict


def has_pure_tie(game: Game) -> bool:
    """Whether two tied actions make a restriction with a continuum of equilibria."""
    return has_table(game) and has_tie(Table.of(game))


def all_regular(found: Found) -> bool | None:
    if not found.regular.all():
        return False
    return None if found.left_out else True


def _fits(game: Game, weights: Weights, slack: float) -> bool:
    if has_table(game) or game.is_one_population:
        return _table_fits(Table.of(game), weights, slack)
    effects, doubt = (part / weights[:, None, None] for part in _interactions(game.incentives))
    flip = lambda values: values.swapaxes(0, 1)
    return bool((abs(effects - flip(effects)) <= slack * (doubt + flip(doubt))).all())


def _table_fits(table: Table, weights: Weights, slack: float) -> bool:
    payoffs, noise = map(_as_players, table)
    if (
        noise.any()
        and (abs(payoffs) < 3e38).all()
        and (payoffs.astype(np.float32) == payoffs).all()
    ):
        noise = noise * 2**28  # the game was rounded to float32
    gains = np.stack([own - own.take([0], k) for k, own in enumerate(payoffs)])
    noise = slack * (noise + 2 * len(payoffs) * EPSILON * abs(gains))
    potential, doubt = _integrate(gains, weights, -1), _integrate(noise, weights, 1)
    for k, weight in enumerate(np.broadcast_to(weights, len(payoffs))):
        misfit, allowed = potential - gains[k] / weight, doubt + noise[k] / weight
        if (abs(misfit - misfit.take([0], k)) > allowed + allowed.take([0], k)).any():
            return False
    return True


def _as_players(table: np.ndarray) -> np.ndarray:
    """A population has a potential just when two populations that play its matrix do."""
    return table if table.ndim == len(table) + 1 else np.stack([table[0], table[0].T])


def _integrate(table: np.ndarray, weights: Weights, sign: int) -> np.ndarray:
    """Adds up gains (sign −1) or their errors (sign 1) as each player leaves its first action."""
    total = np.zeros(table.shape[1:])
    for k, (own, weight) in enumerate(
        zip(table, np.broadcast_to(weights, len(table)), strict=True)
    ):
        own = own[(slice(None),) * (k + 1) + (slice(1),) * (own.ndim - k - 1)]
        total += (own + sign * own.take([0], k)) / weight
    return total


def _interactions(payoffs: AbstractPayoffs) -> tuple[np.ndarray, np.ndarray]:
    """How a random move of player l changes k's gain from its own, as [k, l, probe], and its error.

    These are polynomials in the profile. They are symmetric everywhere just when there is a
    potential, and otherwise at almost no random point.
    """
    payoffs, random = payoffs.normalised()[0], np.random.default_rng(0)
    players = len(payoffs.shape)
    effects, doubt = np.zeros((2, players, players, _PROBES))
    batch = max(1, _PROBE_ENTRIES // payoffs.work)
    for probe in range(_PROBES):
        # Cubing takes them near the corners, where an interaction of many players is not tiny.
        x, y = payoffs.mask * random.exponential(size=(2, *payoffs.mask.shape)) ** 3
        x, y = x / x.sum(1, keepdims=True), y / y.sum(1, keepdims=True)
        u, along = payoffs.vectors(x[..., None]), (y - x)[..., None]
        for movers in np.split(np.arange(players), range(batch, players, batch)):
            moved: Stacked = x[..., None] + along * (np.arange(players)[:, None, None] == movers)
            effects[:, movers, probe] = (along * (payoffs.vectors(moved) - u)).sum(1)
        size = 1024 * abs(u).max((1, 2)) + 16 * abs(payoffs.baseline(x))
        doubt[..., probe] = (EPSILON * size * abs(along).sum((1, 2)))[:, None]
    return effects, doubt


def _weights(effects: np.ndarray, doubt: np.ndarray) -> Weights:
    """Spreads weights along the clearest interactions. Unlinked groups each start from 1."""
    clarity = (abs(effects) / np.maximum(doubt, 1e-300)).max(2)
    clarity = np.minimum(clarity, clarity.T)
    weights, known = np.ones(len(effects)), np.zeros(len(effects), bool)
    best, source = np.ones(len(effects)), np.full(len(effects), -1)
    for _ in weights:
        player = np.where(known, -1, best).argmax()
        if (other := source[player]) >= 0:
            mine, theirs = effects[player, other], effects[other, player]
            weights[player] = weights[other] * (mine @ theirs) / (theirs @ theirs)
        known[player] = True
        source = np.where(clarity[player] > best, player, source)
        best = np.maximum(best, clarity[player])
    return weights

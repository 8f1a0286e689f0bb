"""Tests for classes of games. They run on the host, and forgive only rounding."""

import dataclasses
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from ..equilibria._tables import Table, concrete
from ..games._game import Game

Matrix = Float[np.ndarray, "rows columns"]


class Alignment(NamedTuple):
    """The best fit of C(B) = ratio · C(A), where C takes out row and column means.

    Where it fits, a ratio of 1 means an exact potential, a positive one a weighted potential, and
    a negative one a strategically zero-sum game. The ratio is NaN if C(A) is 0.
    """

    ratio: float
    residual: float  # the Frobenius norm of what the fit leaves
    fits: bool


@dataclasses.dataclass(frozen=True, eq=False)
class Decomposition:
    """Three games whose payoffs add up to those of a two-player game.

    Attributes:
        potential: The nearest game with an exact potential, without nonstrategic payoffs.
        harmonic: What is left. No potential has any part in it.
        nonstrategic: Each player's payoff averaged over its own actions.
        table: The potential Φ of `potential` at each pure profile, with mean 0.
    """

    potential: Game
    harmonic: Game
    nonstrategic: Game
    table: Matrix


def rank(game: Game) -> int:
    """The rank of A + B in a two-player game. Zero-sum games have rank 0."""
    (A, B), noise = two_player_table(game)
    values = np.linalg.svdvals(A + B)
    floor = np.linalg.norm(noise.sum(0)) + max(A.shape) * np.finfo(float).eps * values[0]
    return int((values > floor).sum())


def is_zero_sum(game: Game) -> bool:
    """Whether the payoffs of all the players add up to 0 at every profile."""
    payoffs, noise = _with_opponent(_table(game))
    return bool((abs(payoffs.sum(0)) <= noise.sum(0)).all())


def is_constant_sum(game: Game) -> bool:
    """Whether the payoffs of all the players add up to the same at every profile."""
    payoffs, noise = _with_opponent(_table(game))
    return bool((payoffs - noise).sum(0).max() <= (payoffs + noise).sum(0).min())


def alignment(game: Game) -> Alignment:
    """How the interests of two players are related, once all that is not interaction is gone."""
    payoffs, noise = two_player_table(game)
    # Without the first entry, a large constant adds no rounding of its own.
    (A, B), doubt = map(centred, payoffs - payoffs[:, :1, :1]), np.linalg.norm(noise, axis=(1, 2))
    sizes = np.linalg.norm([A, B], axis=(1, 2))
    doubt += 16 * np.finfo(float).eps * np.sqrt(A.size) * np.ptp(payoffs, axis=(1, 2))
    if sizes[0] <= doubt[0]:
        return Alignment(np.nan, float(sizes[1]), bool(sizes[1] <= doubt[1]))
    ratio = float((A * B).sum() / sizes[0] ** 2) if sizes[1] > doubt[1] else 0.0
    residual = float(np.linalg.norm(B - ratio * A))
    return Alignment(ratio, residual, bool(residual <= doubt[1] + abs(ratio) * doubt[0]))


def is_strategically_zero_sum(game: Game) -> bool:
    """Whether two players have the incentives of a zero-sum game.

    That is, it is zero-sum after scaling a player's payoffs, and adding terms that depend only on
    the opponent's action. Its rank may be high.
    """
    ratio, _, fits = alignment(game)
    return fits and not ratio >= 0


def teams(game: Game) -> tuple[tuple[int, ...], ...]:
    """The groups of players whose payoffs are the same at every profile, counted from 0."""
    payoffs, noise = _with_opponent(_table(game))
    found: list[list[int]] = []
    for k, own in enumerate(payoffs):
        alike = (t for t in found if (abs(own - payoffs[t[0]]) <= noise[k] + noise[t[0]]).all())
        if (team := next(alike, None)) is None:
            found.append(team := [])
        team.append(k)
    return tuple(map(tuple, found))


def is_team_game(game: Game) -> bool:
    """Whether all the players are paid the same."""
    return len(teams(game)) == 1


def is_two_team_game(game: Game) -> bool:
    """Whether there are two teams, and each member of one is paid minus what the others are."""
    payoffs, noise = _with_opponent(_table(game))
    leaders = [team[0] for team in teams(game)]
    return len(leaders) == 2 and bool((abs(payoffs[leaders].sum(0)) <= noise[leaders].sum(0)).all())


def is_adversarial_team_game(game: Game) -> bool:
    """Whether it is a two-team game in which one team is a single player."""
    return is_two_team_game(game) and min(map(len, teams(game))) == 1


def decompose(game: Game) -> Decomposition:
    """Splits a two-player game as Candogan, Menache, Ozdaglar and Parrilo (2011) do."""
    A, B = two_player_table(game).payoffs
    rows, columns = A.shape
    idle = np.stack([A.mean(0, keepdims=True) + 0 * A, B.mean(1, keepdims=True) + 0 * B])
    own_A, own_B = A - idle[0], B - idle[1]
    swirl = (centred(A) - centred(B)) / (rows + columns)
    harmonic = np.stack([columns * swirl, -rows * swirl])
    table = own_A - harmonic[0] + own_B.mean(0, keepdims=True)
    part = lambda payoffs: Game(payoffs, players=game.players, actions=game.actions)
    return Decomposition(
        part(np.stack([own_A, own_B]) - harmonic), part(harmonic), part(idle), table
    )


def centred(M: Matrix) -> Matrix:
    """C(M): M less its row means and its column means."""
    M = M - M.mean(0, keepdims=True)
    return M - M.mean(1, keepdims=True)


def two_player_table(game: Game) -> Table:
    game = concrete(game)
    if len(game.shape) != 2:
        has = "is one population" if game.is_one_population else f"has {len(game.shape)}"
        raise ValueError(f"game must have two players, but {has}")
    return _table(game)


def _table(game: Game) -> Table:
    payoffs, noise = Table.of(concrete(game))
    if noise.any() and abs(payoffs).max() < 3e38 and (payoffs.astype(np.float32) == payoffs).all():
        # The game was rounded to float32, unless its payoffs have digits to spare even there.
        if (np.ldexp(np.frexp(payoffs)[0], 16) % 1).any():
            noise = noise * 2**27
    return Table(payoffs, noise)


def _with_opponent(table: Table) -> Table:
    """One population is judged as the two players who meet in it."""
    if not table.is_population:
        return table
    return Table(*(np.stack([part[0], part[0].T]) for part in table))

"""The benchmark's games, and what every entrant must be able to do with one."""

import abc
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

Matrix = Float[np.ndarray, "*actions"]  # one axis for each player
Starts = Float[np.ndarray, "starts players actions"]
# The index in the flattened matrix of the pure profile at which a start ends, or UNRESOLVED.
Labels = Int[np.ndarray, " starts"]

UNRESOLVED = -1
# The contenders stop once every player's largest probability passes this.
STOP = 0.99
TOLERANCES = (0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 1e-6)


class Case(NamedTuple):
    """A law of common-interest games, and a dynamic."""

    diagonal: bool
    players: int
    actions: int
    q: float

    @property
    def name(self) -> str:
        size = "x".join(map(str, self.shape)) if self.players > 2 else self.actions
        return f"{'diagonal' if self.diagonal else 'dense'}{size}-q{self.q}"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.actions,) * self.players

    def game(self, seed: int) -> Matrix:
        rng, m = np.random.default_rng([seed, self.actions]), self.actions
        if self.diagonal:
            return np.diag([*np.sort(rng.uniform(1e-12, m, m - 1)), m])
        return rng.uniform(size=self.shape)


FAMILIES = [(True, 2, 2), (True, 2, 5), (True, 2, 20), (False, 2, 10), (False, 3, 4)]
CASES = [Case(*family, q) for family in FAMILIES for q in (0, 1)]


class Contender(abc.ABC):
    """Another way to measure basins. Compilation waits for the first call."""

    # From loosest to tightest; None if it has no such setting.
    tolerances: tuple[float | None, ...] = TOLERANCES
    # The fewest starts that keep every core busy.
    batch: int

    def __init__(self, case: Case):
        self.case = case

    @abc.abstractmethod
    def labels(self, game: Matrix, starts: Starts, tolerance: float | None) -> Labels:
        """Where these starts end."""

    @abc.abstractmethod
    def shares(self, game: Matrix, seed: int, count: int, tolerance: float | None) -> Matrix:
        """The share of uniform starts that ends on each pure profile."""


def scaled(game: Matrix) -> Matrix:
    return (game - game.min()) / np.ptp(game)


def uniform_starts(seed: int | list[int], count: int, case: Case) -> Starts:
    return np.random.default_rng(seed).dirichlet(np.ones(case.actions), (count, case.players))


def own_action_first(game: Matrix) -> Float[np.ndarray, "players actions others"]:
    """Each player's payoffs, against the others' profiles in order."""
    return np.stack([np.moveaxis(game, k, 0).reshape(len(game), -1) for k in range(game.ndim)])


def tally(labels: Labels, game: Matrix, weights: list[float] | None = None) -> Matrix:
    return np.bincount(labels + 1, weights, game.size + 1)[1:].reshape(game.shape)

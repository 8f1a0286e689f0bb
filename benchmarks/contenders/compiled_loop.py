"""The plain compiled loop: Numba, one trajectory at a time on every core."""

import abc

import numba
import numpy as np

from ..cases import Case, Contender, Labels, Matrix, Starts
from .one_start import NONE_GIVEN, packed, real, specialised

_BLOCKS = 256
_OPTIONS = {"fastmath": True, "error_model": "numpy", "_nrt": False}


class Tallying(Contender):
    """Draws its own starts and counts their labels, so that neither need be stored."""

    def labels(self, game: Matrix, starts: Starts, tolerance: float | None) -> Labels:
        given = starts.reshape(len(starts), -1).astype(real)
        return self.outcomes(game, given, 0, len(given), tolerance)[0]

    def shares(self, game: Matrix, seed: int, count: int, tolerance: float | None) -> Matrix:
        counts = self.outcomes(game, NONE_GIVEN, seed, count, tolerance)[1]
        return counts[1:].reshape(game.shape) / count

    @abc.abstractmethod
    def outcomes(
        self, game: Matrix, given: np.ndarray, seed: int, count: int, tolerance: float | None
    ) -> tuple[Labels, np.ndarray]:
        """The labels of the given starts, if any, and how many have each, from UNRESOLVED up."""


class CompiledLoop(Tallying):
    batch = 4096

    def __init__(self, case: Case):
        super().__init__(case)
        self._run = self._launcher()

    def _launcher(self):
        """A function that fills in the labels of given starts, and counts by block."""
        label_of = specialised(self.case, numba.njit(forceinline=True, **_OPTIONS))

        @numba.njit(**_OPTIONS)
        def run_block(payoffs, given, seed, first, stop, tolerance, labels, counts):
            for start in range(first, stop):
                label = label_of(payoffs, given, seed, start, tolerance)
                counts[label + 1] += 1
                if given.size > 1:
                    labels[start] = label

        @numba.njit(parallel=True)
        def run_blocks(payoffs, given, seed, count, tolerance, labels, counts):
            for block in numba.prange(_BLOCKS):
                first, stop = (np.int64(block) * count, np.int64(block + 1) * count)
                first, stop = first // _BLOCKS, stop // _BLOCKS
                run_block(payoffs, given, seed, first, stop, tolerance, labels, counts[block])

        return run_blocks

    def outcomes(self, game: Matrix, given: np.ndarray, seed: int, count: int, tolerance):
        labels, counts = np.empty(len(given), int), np.zeros((_BLOCKS, game.size + 1), int)
        self._run(packed(self.case, game), given, seed, count, real(tolerance), labels, counts)
        return labels, counts.sum(0)

"""The plain compiled loop as a CUDA kernel: one trajectory at a time in each thread."""

import numpy as np
from numba import cuda

from ..cases import Case, Matrix
from .compiled_loop import Tallying
from .one_start import packed, real, specialised

# numba-cuda 0.30 looks this name up at its first compilation, and NumPy 2.5 has dropped it.
vars(np).setdefault("row_stack", np.vstack)

_THREADS = 128
# Enough to fill a GPU many times over, yet few enough that adding up their counts is free.
_MOST_BLOCKS = 2**14

inlined = cuda.jit(device=True, fastmath=True, forceinline=True)


def launch(kernel, count: int, *arguments) -> None:
    kernel[min(-(-count // _THREADS), _MOST_BLOCKS), _THREADS](count, *arguments)


def counting(case: Case):
    """Device functions to clear a block's own counts, and to add them to the totals.

    Threads that counted in global memory would all queue for the same few addresses.
    """
    bins = case.actions**case.players + 1

    @inlined
    def clear(own):
        for index in range(cuda.threadIdx.x, bins, _THREADS):
            own[index] = 0
        cuda.syncthreads()

    @inlined
    def hand_in(own, counts):
        cuda.syncthreads()
        for index in range(cuda.threadIdx.x, bins, _THREADS):
            if own[index]:
                cuda.atomic.add(counts, index, own[index])

    return bins, clear, hand_in


class CudaLoop(Tallying):
    batch = 2**18

    def __init__(self, case: Case):
        super().__init__(case)
        label_of = specialised(case, inlined, one_copy=True)
        bins, clear, hand_in = counting(case)

        @cuda.jit(fastmath=True)
        def run(count, payoffs, given, seed, tolerance, labels, counts):
            own = cuda.shared.array(bins, np.int32)
            clear(own)
            for start in range(cuda.grid(1), count, cuda.gridsize(1)):
                label = label_of(payoffs, given, seed, start, tolerance)
                cuda.atomic.add(own, label + 1, 1)
                if given.size > 1:
                    labels[start] = label
            hand_in(own, counts)

        self._run = run

    def outcomes(self, game: Matrix, given: np.ndarray, seed: int, count: int, tolerance):
        payoffs, starts = cuda.to_device(packed(self.case, game)), cuda.to_device(given)
        labels = cuda.device_array(len(given), np.int64)
        counts = cuda.to_device(np.zeros(game.size + 1, np.int64))
        launch(self._run, count, payoffs, starts, seed, real(tolerance), labels, counts)
        return labels.copy_to_host(), counts.copy_to_host()

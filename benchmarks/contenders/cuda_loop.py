"""The plain compiled loop as a CUDA kernel: one trajectory for each thread."""

from numba import cuda

from .compiled_loop import CompiledLoop
from .one_start import specialised

_THREADS = 128


class CudaLoop(CompiledLoop):
    batch = 2**18

    def kernel(self):
        label_of = specialised(self.case, cuda.jit(device=True, fastmath=True, forceinline=True))

        def run(payoffs, given, seed, count, tolerance, labels, counts):
            start = cuda.grid(1)
            if start < count:
                label = label_of(payoffs, given, seed, start, tolerance)
                cuda.atomic.add(counts, (cuda.blockIdx.x % len(counts), label + 1), 1)
                if len(given):
                    labels[start] = label

        return run

    def launcher(self):
        kernel = cuda.jit(fastmath=True)(self.kernel())
        return lambda payoffs, given, seed, count, *rest: kernel[-(-count // _THREADS), _THREADS](
            payoffs, given, seed, count, *rest
        )

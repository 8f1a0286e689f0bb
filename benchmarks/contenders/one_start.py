"""The plain compiled loop for one start, which runs on a processor's core or a GPU's thread."""

import math

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from ..cases import STOP, UNRESOLVED, Case, Matrix, own_action_first, scaled

real = np.float32
MAX_STEPS = 100_000
# One number, since an empty array on a GPU has no address to pass to a kernel.
NONE_GIVEN = np.zeros((1, 1), real)


def _stack_allocator(size: int):
    """Work space on the stack, which LLVM can keep in registers and knows not to overlap."""

    @intrinsic
    def allocate(_):
        def generate(context, builder, signature, arguments):
            return cgutils.alloca_once(builder, context.get_data_type(numba.float32), size)

        return numba.types.CPointer(numba.float32)(), generate

    return allocate


def packed(case: Case, game: Matrix) -> np.ndarray:
    """The payoffs as the loop reads them: the own action changes fastest."""
    game = scaled(game).astype(real)
    return np.diag(game).copy() if case.diagonal else own_action_first(game).swapaxes(1, 2).ravel()


def corner_finder(case: Case, inlined):
    """The label of the corner that a profile is near, if there is one."""
    m, n = case.actions, case.players * case.actions
    firsts = tuple(range(0, n, m))

    @inlined
    def corner(x):
        label, arrived = 0, True
        for own in firsts:
            action = np.int32(0)
            for i in range(m):
                action = np.int32(action + np.int32(i + 1) * (x[own + i] > real(STOP)))
            label, arrived = label * m + action - 1, arrived & (0 < action) & (action <= m)
        return label if arrived else UNRESOLVED

    return corner


def start_fetcher(case: Case, inlined):
    """Fills x with a start from `given`, or draws one if that is NONE_GIVEN."""
    m, n = case.actions, case.players * case.actions
    firsts = tuple(range(0, n, m))

    @inlined
    def draw(x, counter):
        """A uniform start, from SplitMix64 at this counter."""
        for i in range(n):
            bits = (counter + np.uint64(i)) * np.uint64(0x9E3779B97F4A7C15)
            bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            x[i] = (real(np.int32(bits >> np.uint64(41))) + real(0.5)) * real(2.0**-23)
        for own in firsts:
            if m == 2:
                x[own + 1] = real(1) - x[own]
                continue
            total = real(0)
            for i in range(m):
                x[own + i] = math.log(x[own + i])
                total += x[own + i]
            for i in range(m):
                x[own + i] /= total

    @inlined
    def fetch(x, given, seed, start):
        if given.size > 1:
            for i in range(n):
                x[i] = given[start, i]
        else:
            draw(x, np.uint64((seed << 40) + start * n + 1))

    return fetch


def specialised(case: Case, inlined, one_copy: bool = False):
    """The label of one start, with the game's size and structure, and q, as constants.

    `inlined` compiles a function for the processor or the GPU. With `one_copy`, every player reads
    the first one's payoffs, which then fit in a GPU's registers.
    """
    m, players, diagonal, projected = case.actions, case.players, case.diagonal, case.q == 0
    n, firsts = players * m, tuple(range(0, players * m, m))
    vector = _stack_allocator(n)
    fetch, corner = start_fetcher(case, inlined), corner_finder(case, inlined)
    # At q = 1 a probability below 0 runs away, and a subnormal one is several times slower.
    least = real(0 if projected else 1e-25)

    @inlined
    def field(payoffs, x, out):
        for own in firsts:
            other = m - own
            if diagonal:
                for i in range(m):
                    out[own + i] = payoffs[i] * x[other + i]
            else:
                for i in range(m):
                    out[own + i] = 0
                if players == 2:
                    for j in range(m):
                        for i in range(m):
                            at = i * m + j if one_copy and own else (own + j) * m + i
                            out[own + i] += payoffs[at] * x[other + j]
                else:
                    first, last = m * (own == 0), 2 * m - m * (own == 2 * m)
                    for j in range(m):
                        for k in range(m):
                            weight = x[first + j] * x[last + k]
                            for i in range(m):
                                at = ((own + j) * m + k) * m + i
                                if one_copy and own:
                                    at = (i * m + k if own == m else k * m + i) * m + j
                                out[own + i] += payoffs[at] * weight
            if not projected:
                mean = real(0)
                for i in range(m):
                    mean += x[own + i] * out[own + i]
                for i in range(m):
                    out[own + i] = x[own + i] * (out[own + i] - mean)

    @inlined
    def project(x):
        """Michelot's projection on the simplex, which needs no sort."""
        for own in firsts:
            if m == 2:
                x[own] = min(max((x[own] - x[own + 1] + real(1)) / real(2), real(0)), real(1))
                x[own + 1] = real(1) - x[own]
                continue
            threshold, before = real(-1e30), real(m + 1)
            while True:
                total, live = real(0), real(0)
                for i in range(m):
                    above = real(x[own + i] > threshold)
                    total += above * x[own + i]
                    live += above
                if live >= before or live == 0:
                    break
                threshold, before = (total - real(1)) / live, live
            for i in range(m):
                x[own + i] = max(x[own + i] - threshold, real(0))

    @inlined
    def error_norm(errors, x):
        """A projected step ignores dead actions, and what all the live ones have in common."""
        squares = real(0)
        for own in firsts:
            mean = real(0)
            if projected:
                live = real(0)
                for i in range(m):
                    mean += real(x[own + i] > 0) * errors[own + i]
                    live += real(x[own + i] > 0)
                mean /= live
            for i in range(m):
                counted = real(x[own + i] > 0) if projected else real(1)
                squares += counted * (errors[own + i] - mean) * (errors[own + i] - mean)
        return math.sqrt(squares)

    @inlined
    def follow(payoffs, x, tolerance):
        """Bogacki–Shampine steps from x until it nears a corner."""
        k1, k2, k3, k4, y = vector(), vector(), vector(), vector(), vector()
        field(payoffs, x, k1)
        h = real(1)
        for _ in range(MAX_STEPS):
            for i in range(n):
                y[i] = x[i] + h * real(1 / 2) * k1[i]
            if projected:
                project(y)
            field(payoffs, y, k2)
            for i in range(n):
                y[i] = x[i] + h * real(3 / 4) * k2[i]
            if projected:
                project(y)
            field(payoffs, y, k3)
            for i in range(n):
                y[i] = x[i] + h * (real(2 / 9) * k1[i] + real(1 / 3) * k2[i] + real(4 / 9) * k3[i])
            if projected:
                project(y)
            field(payoffs, y, k4)
            for i in range(n):
                early = real(-5 / 72) * k1[i] + real(1 / 12) * k2[i]
                k2[i] = early + real(1 / 9) * k3[i] - real(1 / 8) * k4[i]
            error = h * error_norm(k2, y) / tolerance
            if error <= 1:
                label = corner(y)
                if label != UNRESOLVED:
                    return label
                for i in range(n):
                    x[i], k1[i] = max(abs(y[i]), least), k4[i]
            # Two square roots cost far less than the cube root that the order suggests.
            factor = real(0.9) / math.sqrt(math.sqrt(error + real(1e-12)))
            h = min(h * min(max(factor, real(0.2)), real(5)), real(1e4))
        return UNRESOLVED

    @inlined
    def label_of(payoffs, given, seed, start, tolerance):
        x = vector()
        fetch(x, given, seed, start)
        return follow(payoffs, x, tolerance)

    return label_of

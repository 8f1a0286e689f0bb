"""CuBIE 0.14, the last on numba-cuda. It has no events, so it runs in rounds, each on the starts
that have not yet arrived."""

import itertools
import math
import tempfile

import cubie
import numpy as np
from cubie.cache_root import set_cache_root
from numba import cuda
from numba.cuda.cudadrv.devicearray import DeviceNDArray

from ..cases import UNRESOLVED, Case, Matrix, scaled
from .compiled_loop import Tallying
from .cuda_loop import counting, inlined, launch
from .one_start import corner_finder, real, start_fetcher

EPSILON = 0.05
# Michelot's passes in a projection. They begin from a good guess, so a few are enough.
PASSES = 3
# The length of each round, for each q.
SPANS = {0: 4.0 * 1.5 ** np.arange(16), 1: 128.0 * 4 ** np.arange(6)}
# How many numbers make up the states of the starts that run together.
TILE = 2**28
# CuBIE writes out source, by default in the working directory.
_GENERATED = tempfile.TemporaryDirectory(prefix="cubie")


class CubieBatch(Tallying):
    """The state is log-probabilities at q = 1, where steps then grow without limit, and
    probabilities at q = 0. CuBIE compiles its tolerance in, so that is 1, and the state is held
    in units of the tolerance that is wanted."""

    batch = 2**18

    def __init__(self, case: Case):
        super().__init__(case)
        self._begin, self._sort_out = _kernels(case)
        self._solver = None

    def outcomes(self, game: Matrix, given: np.ndarray, seed: int, count: int, tolerance):
        self._solver = self._solver or _solver(self.case)
        n, unit = self.case.players * self.case.actions, real(tolerance)
        payoffs = np.diag(scaled(game)) if self.case.diagonal else scaled(game).ravel()
        parameters = cuda.to_device(np.array([*payoffs, 1 / unit, unit], real))
        starts, tile = cuda.to_device(given), min(count, TILE // n)
        # A spare column gives every slice the same layout, and so the same compiled kernel.
        states = cuda.device_array((n, tile + 1), real)
        names, next_names = (cuda.device_array(tile, np.int64) for _ in range(2))
        labels = cuda.to_device(np.full(len(given), UNRESOLVED))
        counts = cuda.to_device(np.zeros(game.size + 1, np.int64))
        for first in range(0, count, tile):
            running = min(tile, count - first)
            launch(self._begin, running, starts, seed, first, unit, states, names)
            for span in SPANS[self.case.q]:
                path = self._advance(states[:, :running], parameters, span)
                left = cuda.to_device(np.zeros(1, np.int32))
                results = (labels, counts, states, next_names, left)
                launch(self._sort_out, running, path, names, unit, starts, *results)
                running, names, next_names = int(left.copy_to_host()[0]), next_names, names
                if not running:
                    break
        arrived = counts.copy_to_host()[1:]
        return labels.copy_to_host(), np.array([count - arrived.sum(), *arrived])

    def _advance(self, states, parameters, span: float):
        """The states at the start and the end of a span of time, on the device."""
        # CuBIE wants parameters for each start. With a stride of 0 they all read the same ones.
        shape, strides = (len(parameters), states.shape[1]), (parameters.strides[0], 0)
        repeated = DeviceNDArray(shape, strides, real, gpu_data=parameters.gpu_data)
        cuda.synchronize()  # CuBIE has a stream of its own
        path = self._solver.solve(states, repeated, duration=float(span), on_device=True).state
        cuda.synchronize()
        return path


def _solver(case: Case):
    set_cache_root(_GENERATED.name)
    equations, states, parameters = _equations(case)
    system = cubie.create_ODE_system(
        equations, real, dict.fromkeys(states, 0.0), parameters=dict.fromkeys(parameters, 1.0)
    )
    if [*system.states.names, *system.parameters.names] != states + parameters:
        raise RuntimeError("CuBIE has reordered the variables, which it sorts by name")
    return cubie.Solver(
        system,
        algorithm="bogacki-shampine-32",
        atol=1.0,
        rtol=1e-6,
        dt=1.0 if case.q == 1 else EPSILON,
        dt_min=1e-6,
        dt_max=1e6,
        output_types=["state"],
        blocksize=128,
        cache=False,
        time_logging_level=None,
    )


def _equations(case: Case) -> tuple[list[str], list[str], list[str]]:
    """The field as text, and the names of its states and parameters."""
    players, actions = range(case.players), range(case.actions)
    profiles = list(itertools.product(actions, repeat=case.players))
    profiles = [p for p in profiles if not case.diagonal or len(set(p)) == 1]
    payoffs = {profile: f"a{index:04}" for index, profile in enumerate(profiles)}
    lines = []

    def each(k: int, template: str) -> list[str]:
        return [template.replace("#", f"{k}_{i:02}").replace("@", str(k)) for i in actions]

    def total(k: int, template: str) -> str:
        return f"({' + '.join(each(k, template))})"

    for k in players:
        if case.q == 1:
            lines.append(f"top{k} = Max({', '.join(each(k, 'z#'))})")
            lines += each(k, "w# = exp(unit * (z# - top@))")
            lines.append(f"norm{k} = 1 / {total(k, 'w#')}")
        lines += each(k, "x# = w# * norm@" if case.q == 1 else "x# = unit * z#")
    for k in players:
        for i in actions:
            terms = [
                " * ".join([payoff, *(f"x{j}_{profile[j]:02}" for j in players if j != k)])
                for profile, payoff in payoffs.items()
                if profile[k] == i
            ]
            lines.append(f"u{k}_{i:02} = {' + '.join(terms)}")
        lines.append(f"mean{k} = {total(k, 'x# * u#')}")
        if case.q == 1:
            lines += each(k, "dz# = per_unit * (u# - mean@)")
            continue
        lines += each(k, f"v# = x# + {EPSILON} * (u# - mean@)")
        cut = "0"
        for turn in range(min(PASSES, case.actions)):
            lines += each(k, f"live{turn}_# = Piecewise((1, v# > {cut}), (0, True))")
            cut, live = f"cut{turn}_{k}", f"live{turn}_#"
            lines.append(f"{cut} = ({total(k, f'{live} * v#')} - 1) / {total(k, live)}")
        lines += each(k, f"dz# = {1 / EPSILON} * per_unit * (Max(v# - {cut}, 0) - x#)")
    states = [name for k in players for name in each(k, "z#")]
    return lines, states, [*payoffs.values(), "per_unit", "unit"]


def _kernels(case: Case):
    m, n, logarithmic = case.actions, case.players * case.actions, case.q == 1
    fetch, corner = start_fetcher(case, inlined), corner_finder(case, inlined)
    bins, clear, hand_in = counting(case)

    @cuda.jit(fastmath=True)
    def begin(count, given, seed, first, unit, states, names):
        x = cuda.local.array(n, real)
        for lane in range(cuda.grid(1), count, cuda.gridsize(1)):
            fetch(x, given, seed, first + lane)
            names[lane] = first + lane
            for i in range(n):
                states[i, lane] = (math.log(x[i]) if logarithmic else x[i]) / unit

    @cuda.jit(fastmath=True)
    def sort_out(count, path, names, unit, given, labels, counts, states, next_names, left):
        """Counts the starts that have arrived, and packs the others for the next round."""
        own, x = cuda.shared.array(bins, np.int32), cuda.local.array(n, real)
        clear(own)
        end = path[len(path) - 1]
        for lane in range(cuda.grid(1), count, cuda.gridsize(1)):
            for first in range(0, n, m):
                total = real(0)
                for i in range(m):
                    value = end[first + i, lane] * unit
                    x[first + i] = math.exp(value) if logarithmic else value
                    total += x[first + i]
                for i in range(m):
                    x[first + i] /= total
            label = corner(x)
            if label == UNRESOLVED:
                place = cuda.atomic.add(left, 0, 1)
                next_names[place] = names[lane]
                for i in range(n):
                    states[i, place] = end[i, lane]
            else:
                cuda.atomic.add(own, label + 1, 1)
                if given.size > 1:
                    labels[names[lane]] = label
        hand_in(own, counts)

    return begin, sort_out

"""What a capable JAX user writes: `jit(vmap(diffeqsolve))` on probabilities."""

import functools
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import optax

from qrdjax._limits.hardware import compiler_options

from ..cases import STOP, UNRESOLVED, Case, Contender, Labels, Matrix, Starts, scaled, tally
from ..machine import cores

EPSILON = 0.05
MAX_STEPS = 16_384


class PlainDiffrax(Contender):
    # Looser ones are slower as well as wrong: the steps chatter and never arrive.
    tolerances = (0.03, 0.01, 3e-3, 1e-3, 1e-4, 1e-5)

    def __init__(self, case: Case):
        super().__init__(case)
        on_cpu = jax.default_backend() == "cpu"
        # A tile runs as long as its slowest start, so a CPU does best with small ones.
        # At q = 0 the sort is all the work, and it gains nothing from a batch.
        small = 128 if case.q == 1 else 8
        large = 2**21 // (case.players * case.actions)
        self._tile, self._threads = (small, cores()) if on_cpu else (large, 1)
        self.batch = self._tile * self._threads
        solve = jax.vmap(functools.partial(_follow, case), (None, 0, None))
        # On a GPU it gets the options that qrdjax gives itself, or it would wait on each launch.
        self._solve = jax.jit(solve, compiler_options=None if on_cpu else compiler_options())
        self._draw = jax.jit(functools.partial(_draw, (self._tile, case.players, case.actions)))

    def labels(self, game: Matrix, starts: Starts, tolerance: float | None) -> Labels:
        tiles = np.resize(starts, (-(-len(starts) // self._tile), self._tile, *starts.shape[1:]))
        return self._run(game, jnp.asarray, tiles.astype(np.float32), tolerance)[: len(starts)]

    def shares(self, game: Matrix, seed: int, count: int, tolerance: float | None) -> Matrix:
        draw = functools.partial(self._draw, seed)
        labels = self._run(game, draw, range(-(-count // self._tile)), tolerance)
        return tally(labels[:count], game) / count

    def _run(self, game: Matrix, fetch: Callable, tiles: Iterable, tolerance: float | None):
        payoffs = jnp.asarray(np.diag(scaled(game)) if self.case.diagonal else scaled(game))
        solve = lambda tile: np.asarray(self._solve(payoffs, fetch(tile), tolerance))
        # One small program uses one core, so threads share out the tiles.
        with ThreadPoolExecutor(self._threads) as threads:
            return np.concatenate(list(threads.map(solve, tiles)))


def _draw(shape: tuple[int, ...], seed: int, tile: int) -> jax.Array:
    weights = jax.random.exponential(jax.random.fold_in(jax.random.key(seed), tile), shape)
    return weights / weights.sum(-1, keepdims=True)


def _follow(case: Case, payoffs: jax.Array, start: jax.Array, tolerance: float) -> jax.Array:
    def field(t, x, args):
        # A probability below 0 would run away from the simplex.
        x = jnp.maximum(x, 0) if case.q == 1 else x
        if case.diagonal:
            u = payoffs * x[::-1]
        elif case.players == 3:
            contract = functools.partial(jnp.einsum, precision="highest")
            pairs = contract("ijk,k->ij", payoffs, x[2])
            last = contract("ijk,i,j->k", payoffs, x[0], x[1])
            u = jnp.stack([(pairs * x[1]).sum(1), (pairs.T * x[0]).sum(1), last])
        else:
            dot = functools.partial(jnp.dot, precision="highest")
            u = jnp.stack([dot(payoffs, x[1]), dot(x[0], payoffs)])
        if case.q == 1:
            return x * (u - (x * u).sum(1, keepdims=True) / x.sum(1, keepdims=True))
        return (jax.vmap(optax.projections.projection_simplex)(x + EPSILON * u) - x) / EPSILON

    arrived = lambda x: (x.max(1) > STOP).all()
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(field),
        diffrax.Tsit5(),
        t0=0.0,
        t1=1e6,
        dt0=1.0 if case.q == 1 else 2 * EPSILON,
        y0=start,
        stepsize_controller=diffrax.PIDController(rtol=tolerance, atol=tolerance / 100),
        # A start that blows up is given up at once, or it would hold its whole tile.
        event=diffrax.Event(lambda t, y, args, **_: arrived(y) | (y.min() < -0.5)),
        max_steps=MAX_STEPS,
        throw=False,
    )
    end = solution.ys[-1]  # pyright: ignore[reportOptionalSubscript]
    label = jnp.ravel_multi_index(tuple(end.argmax(1)), case.shape, mode="clip")
    return jnp.where(arrived(end), label, UNRESOLVED)

"""Nashpy, EGTtools and SciPy. They offer the replicator equation only, and use one core each,
so a process on every core takes a part of the starts."""

import abc
import functools
import multiprocessing
import os
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy.integrate import odeint, solve_ivp

from ..cases import (
    STOP,
    UNRESOLVED,
    Contender,
    Labels,
    Matrix,
    Starts,
    scaled,
    tally,
    uniform_starts,
)
from ..machine import cores

# An event costs more in Python than it saves, so the stop is tested after each of these spans.
SPANS = 16.0 * 2 ** np.arange(12)


class Library(Contender):
    tolerances = (0.01, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8)
    batch = 32 * cores()

    def labels(self, game: Matrix, starts: Starts, tolerance: float | None) -> Labels:
        follow = functools.partial(self._follow, scaled(game), tolerance)
        parts = np.array_split(starts, max(cores(), len(starts) // 1024))
        return np.concatenate(list(workers().map(follow, parts)))

    def shares(self, game: Matrix, seed: int, count: int, tolerance: float | None) -> Matrix:
        labels = self.labels(game, uniform_starts(seed, count, self.case), tolerance)
        return tally(labels, game) / count

    @abc.abstractmethod
    def advance(self, game: Matrix, x: Starts, span: float, tolerance: float | None) -> Starts:
        """These profiles, a span of time later."""

    def _follow(self, game: Matrix, tolerance: float | None, x: Starts) -> Labels:
        labels, running = np.full(len(x), UNRESOLVED), np.arange(len(x))
        for span in SPANS:
            if not len(running):
                break
            # A loose tolerance can blow up. That shows as a wrong label.
            with warnings.catch_warnings(action="ignore"):
                x = abs(self.advance(game, x, span, tolerance))
                x /= x.sum(2, keepdims=True)
            arrived = (x.max(2) > STOP).all(1)
            labels[running[arrived]] = x[arrived].argmax(2) @ [len(game), 1]
            going = ~arrived & np.isfinite(x).all((1, 2))
            x, running = x[going], running[going]
        return labels


class Nashpy(Library):
    tolerances = (None,)

    def advance(self, game: Matrix, x: Starts, span: float, tolerance: float | None) -> Starts:
        import nashpy

        # Several times, since each interval is allowed only 500 steps.
        follow, times = nashpy.Game(game, game).asymmetric_replicator_dynamics, _times(span)
        return np.array([follow(x0=row, y0=column, timepoints=times) for row, column in x])[
            :, :, -1
        ]


class EGTtools(Library):
    """Its equation is for one population. With common interests, two populations of equal mass
    stay so, and they make one whose payoff matrix has two blocks."""

    def advance(self, game: Matrix, x: Starts, span: float, tolerance: float | None) -> Starts:
        from egttools.analytical import replicator_equation

        joint = np.block([[0 * game, 2 * game], [2 * game.T, 0 * game]])
        field, times = lambda z, t: replicator_equation(z, joint), _times(span)
        ends = [odeint(field, one.ravel() / 2, times, **_errors(tolerance))[-1] for one in x]
        return 2 * np.reshape(ends, x.shape)


class StackedSciPy(Library):
    """About 1,024 starts as one system, from which those that have arrived are dropped."""

    batch = 1024 * cores()

    def advance(self, game: Matrix, x: Starts, span: float, tolerance: float | None) -> Starts:
        lanes = np.moveaxis(x, 0, -1)
        diagonal, matrices = np.diag(game)[:, None], np.stack([game, game.T])

        def field(t, flat):
            x = flat.reshape(lanes.shape)
            gain = x * (diagonal * x[::-1] if self.case.diagonal else matrices @ x[::-1])
            gain -= x * gain.sum(1, keepdims=True)
            return gain.ravel()

        path = solve_ivp(field, (0, span), lanes.ravel(), t_eval=[span], **_errors(tolerance))
        end = path.y[:, -1] if path.success else np.full(x.size, np.nan)
        return np.moveaxis(end.reshape(lanes.shape), -1, 0)


@functools.cache
def workers() -> ProcessPoolExecutor:
    # The workers fill the cores, so BLAS must not add threads of its own in them.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Spawned, since a fork of a process that runs JAX can deadlock.
    return ProcessPoolExecutor(cores(), multiprocessing.get_context("spawn"))


def _times(span: float) -> np.ndarray:
    return np.linspace(0, span, 5)


def _errors(tolerance: float | None) -> dict[str, float]:
    assert tolerance is not None
    return {"rtol": tolerance, "atol": tolerance / 100}

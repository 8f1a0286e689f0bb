"""Convex penalties on mixed actions, and the choices that they lead to."""

import abc
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Bool

from .._arrays import Array, constant, namespace
from .._dynamics.chart import ABSENT, Start
from .._inputs import non_negative, real_scalar
from ..games._payoffs import Scalar, Stacked
from .simplex import project, softmax, top

Mask = Bool[Array, "players actions ..."]


class AbstractRegulariser(eqx.Module):
    """A strictly convex h(x) = Σ φ(xᵢ). Arrays are stacked as (players, actions, *lanes)."""

    @abc.abstractmethod
    def terms(self, at: Start) -> Stacked:
        """φ(xᵢ), given x and log x."""

    @abc.abstractmethod
    def scores(self, at: Start) -> Stacked:
        """φ′(xᵢ): scores whose choice is x."""

    @abc.abstractmethod
    def choice(self, z: Stacked, mask: Mask) -> Stacked:
        """The x that maximises ⟨x, z⟩ − h(x). `mask` is False for padding."""

    def log_choice(self, z: Stacked, x: Stacked) -> Stacked | None:
        """log x up to a constant, if the scores give it better than x does."""
        return None

    @property
    def is_steep(self) -> Any:
        """Whether φ′(0) is −∞, so that no action ever dies."""
        return False

    def describe(self) -> str:
        return type(self).__name__


class Entropy(AbstractRegulariser):
    """h(x) = Σ xᵢ log xᵢ, whose choice is the softmax. It is q = 1."""

    def terms(self, at: Start) -> Stacked:
        return at.x * self.scores(at)

    def scores(self, at: Start) -> Stacked:
        return namespace(at).maximum(at.log_x, ABSENT)

    def choice(self, z: Stacked, mask: Mask) -> Stacked:
        return softmax(namespace(z).where(mask, z, ABSENT))

    def log_choice(self, z: Stacked, x: Stacked) -> Stacked:
        return z - z.max(1, keepdims=True)

    @property
    def is_steep(self) -> bool:
        return True


class Euclidean(AbstractRegulariser):
    """h(x) = ‖x‖² / 2, whose choice is the projection on the simplex. It is q = 0."""

    def terms(self, at: Start) -> Stacked:
        return at.x**2 / 2

    def scores(self, at: Start) -> Stacked:
        return at.x

    def choice(self, z: Stacked, mask: Mask) -> Stacked:
        return project(z, mask)


class QFamily(AbstractRegulariser):
    """φ″(x) = x^(−q): Tsallis' entropies, with the log barrier at q = 2.

    With small steps, FTRL follows `qj.QRD(q)` for as long as no action has died.

    Args:
        q: Any number from 0. It may be traced.
    """

    q: Scalar

    def __init__(self, q: Any):
        self.q = non_negative(real_scalar(q, "q"), "q")

    def terms(self, at: Start) -> Stacked:
        # One form divides by 1 − q and the other by 2 − q.
        xp, p = namespace(self, at), 1 - self.q
        near = abs(p) < 0.5
        weighted = at.x * _power_log(at, p)
        return (xp.where(near, weighted, _power_log(at, p + 1)) + 1 - at.x) / (p + near)

    def scores(self, at: Start) -> Stacked:
        return _power_log(at, 1 - self.q)

    def choice(self, z: Stacked, mask: Mask) -> Stacked:
        xp, p = namespace(self, z), 1 - self.q
        z = xp.where(mask, z - constant(top(z, mask)), ABSENT)

        def newton(tau: Array, z: Stacked, p: Scalar) -> Array:
            # On (Σx)^p, which is linear in τ when the live scores are equal.
            x, weight = _masses(z - tau, p)
            total = x.sum(1, keepdims=True)
            log_total = xp.log(total)
            slope = weight.sum(1, keepdims=True)
            return tau + total * log_total * _exprel(-p * log_total) / slope

        tau, fixed = 0 * constant(z[:, :1]), (constant(z), constant(p))
        rounds = 5 + z.shape[1].bit_length()
        if xp is np:
            for _ in range(rounds):
                tau = newton(tau, *fixed)
        else:
            tau = jax.lax.fori_loop(0, rounds, lambda _, tau: newton(tau, *fixed), tau)
        # At the root, one more step has the derivative of the root.
        x, _ = _masses(z - newton(tau, z, p), p)
        return x / x.sum(1, keepdims=True)

    @property
    def is_steep(self) -> Any:
        return self.q >= 1

    def describe(self) -> str:
        return f"q = {self.q:g}"


def _masses(z: Stacked, p: Scalar) -> tuple[Stacked, Stacked]:
    """x = (1 + pz)^(1/p) and x^q. Both are 0 for a dead action."""
    xp = namespace(z, p)
    dead = (p * z <= -1) | (z < ABSENT / 2)
    z = xp.where(dead, 0, z)
    x = xp.where(dead, 0, xp.exp(z * _logrel(p * z)))
    return x, x / (1 + p * z)


def _power_log(at: Start, p: Scalar) -> Stacked:
    """(x^p − 1)/p, which is log x at p = 0."""
    xp = namespace(at, p)
    zero = at.log_x < ABSENT / 2
    log_x = xp.where(zero, 0, at.log_x)
    at_zero = xp.where(p > 0, -1 / xp.where(p > 0, p, 1), ABSENT)
    return xp.maximum(xp.where(zero, at_zero, log_x * _exprel(p * log_x)), ABSENT)


def _exprel(w: Array) -> Array:
    xp, small = namespace(w), abs(w) < 1e-3
    near, far = xp.where(small, w, 0), xp.where(small, 1, w)
    series = 1 + near / 2 * (1 + near / 3 * (1 + near / 4 * (1 + near / 5)))
    return xp.where(small, series, xp.expm1(far) / far)


def _logrel(w: Array) -> Array:
    xp, small = namespace(w), abs(w) < 1e-3
    near, far = xp.where(small, w, 0), xp.where(small, 1, w)
    series = 1 - near * (1 / 2 - near * (1 / 3 - near * (1 / 4 - near / 5)))
    return xp.where(small, series, xp.log1p(far) / far)

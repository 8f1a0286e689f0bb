"""Other ways to learn in rank-1 games, written as a user's own rule."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import qrdjax as qj
from qrdjax import learners as L

pytestmark = pytest.mark.slow


class Steered(L.AbstractLearner):
    """Optimistic ascent on xᵀ(A − λ1bᵀ)y − penalty · (xᵀa − λ)²."""

    rule: L.OptimisticGradient
    a: jax.Array
    b: jax.Array
    penalty: float
    tracking: float  # how fast λ follows xᵀa. At 0, it is bisected.

    def init(self, start, mask):
        return self.rule.init(start, mask), jnp.stack([self.a.min(), self.a.max()])

    def profile(self, state):
        return self.rule.profile(state[0])

    def update(self, state, x, u, round):
        inner, bracket = state
        value = bracket.mean()
        miss = x[0] @ self.a - value
        u = u - miss * jnp.stack([2 * self.penalty * self.a, self.b])
        is_certain = u.max(1).sum() - (x * u).sum() < miss**2
        halved = jnp.where(is_certain & jnp.stack([miss > 0, miss <= 0]), value, bracket)
        bracket = bracket + self.tracking * miss if self.tracking else halved
        return self.rule.update(inner, x, u, round), bracket


def unsolved(n, steps, *steering):
    """Which of 20 games never come within 1e-3 of an equilibrium."""

    def best_gap(A, a, b):
        centred = A - A.mean(0) - A.mean(1)[:, None] + A.mean()
        rule = L.OptimisticGradient(0.5 / (jnp.linalg.norm(centred, 2) + 2 * n * a.var()))
        rule = Steered(rule, a, b, *steering) if steering else rule
        game = qj.Game.bimatrix(A, jnp.outer(a, b) - A)
        return qj.learn(game, rule, steps, joint=False).best_gap

    draws = [
        [random.uniform(-1, 1, shape) for shape in ((n, n), n, n)]
        for random in map(np.random.default_rng, range(20))
    ]
    gaps = jax.jit(jax.vmap(best_gap))(*map(np.stack, zip(*draws, strict=True)))
    return np.flatnonzero(~(gaps <= 1e-3)).tolist()


@pytest.mark.parametrize("n, steps", [(3, 3722), (5, 8819), (10, 103_931)])
def test_bisection_without_restarts(n, steps, float64):
    assert unsolved(n, steps + 1, 1, 0) == []


@pytest.mark.parametrize(
    "n, steps, failures", [(3, 4299, 0), (5, 12_140, 0), (10, 8647, 0), (30, 11_854, 5)]
)
def test_slow_tracking_of_lambda(n, steps, failures, float64):
    assert len(unsolved(n, steps + 1, 1, 0.01)) == failures


def test_the_penalty_must_be_subtracted(float64):
    assert len(unsolved(10, 30_000, -1, 0)) == 20


def test_plain_optimism_fails_in_some_games(float64):
    """This is also the rule that sets λ = xᵀa at every step."""
    assert unsolved(3, 1069) == []
    assert unsolved(5, 50_000) == [2, 5, 13, 19]
    assert len(unsolved(10, 200_000)) == 6

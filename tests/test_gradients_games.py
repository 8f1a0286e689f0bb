"""Gradients against central differences on common starts, where there is no exact answer."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import qrdjax as qj

pytestmark = pytest.mark.slow


def assert_matches_differences(build, count, step, starts=60_000, objective=qj.apoa):
    """`build` takes `count` parameters. Differences get five times the starts, in 16 batches."""
    report = qj.sensitivity(build, np.zeros(count), starts, objective=objective)
    assert report.undefined_because is None
    value = lambda point, seed: float(objective(*build(point), 5 * starts // 16, seed))
    differences = np.array(
        [[value(h, seed) - value(-h, seed) for h in step * np.eye(count)] for seed in range(1, 17)]
    ) / (2 * step)
    mean, error = differences.mean(0), np.hypot(differences.std(0, ddof=1) / 4, report.stderr)
    print(report.gradient, report.stderr, mean, error)
    assert (abs(report.gradient - mean) < 3 * error + 1e-3 * np.linalg.norm(mean)).all()
    assert np.linalg.norm(error) < 0.1 * np.linalg.norm(mean)


def along_random_directions(make, payoffs, dynamics):
    directions = np.random.default_rng(0).normal(size=(2, *np.shape(payoffs)))
    return lambda point: (make(payoffs + jnp.tensordot(point, directions, 1)), dynamics)


def well_separated(shape):
    """Payoffs without near-ties, so that a step creates no equilibrium."""
    return np.random.default_rng(3).permutation(np.prod(shape)).reshape(shape) + 1.0


@pytest.mark.parametrize(
    ("shape", "q"), [((5, 5), 0), ((5, 5), 1), ((3, 2, 3), 0.5), ((3, 2, 3), 2)]
)
def test_dense_games(shape, q):
    payoffs = np.stack([well_separated(shape)] * len(shape))
    assert_matches_differences(along_random_directions(qj.Game, payoffs, qj.QRD(q)), 2, 0.1)


@pytest.mark.parametrize("q", [0, 1])
def test_a_diagonal_game_of_twenty_actions(q):
    build = along_random_directions(qj.games.diagonal, np.arange(1.0, 21), qj.QRD(q))
    assert_matches_differences(build, 2, 0.15)


def test_a_mixed_attractor_beside_a_pure_one():
    payoffs = np.array([[1, 4, 0], [3, 2, 0], [0, 0, 3.5]])
    build = along_random_directions(qj.Game.one_population, payoffs, qj.QRD(1))
    assert_matches_differences(build, 2, 0.03, starts=30_000)


def test_logit_dynamics_in_the_payoffs_and_the_temperature():
    def build(point):
        return qj.games.coordination(2 + point[0], point[1]), qj.dynamics.Logit(0.2 + point[2] / 5)

    assert_matches_differences(build, 3, 0.03, starts=30_000)


def test_a_different_q_and_rate_for_each_player():
    def build(point):
        dynamics = qj.QRD([0.5 + point[0], 2 + point[1]], [1, 2 + point[2]])
        return qj.games.coordination(2, -4), dynamics

    assert_matches_differences(build, 3, 0.1, starts=80_000)


def test_a_congestion_game_whose_optima_are_tied_by_symmetry():
    def build(point):
        slopes, intercepts = [1 + point[0], 2, 2.6], [0, 0.4 + point[1], 0]
        return qj.games.congestion([[0], [1], [2]], slopes, intercepts, players=3), qj.QRD(1)

    # Equilibria load the routes (2, 1, 0) and cost 6.4. Six optima load them evenly and cost 6.
    report = qj.sensitivity(build, np.zeros(2), 20_000)
    assert report.gradient == pytest.approx([(4 * 6 - 6.4) / 36, (6 - 6.4) / 36], abs=1e-3)


def test_a_polymatrix_game():
    def build(point):
        stage = [[2 + point[0], 0], [point[1], 1]]
        edges = [(0, 1), (1, 2), (2, 3), (3, 0), (0, 2)]
        return qj.games.network_coordination(edges, stage, weights=[1, 1.3, 0.9, 1.1, 0.7]), qj.QRD(
            1
        )

    assert_matches_differences(build, 2, 0.03)


def test_the_gradient_reaches_the_leaves_of_a_game():
    payoffs = np.stack([well_separated((5, 5))] * 2) + 100
    apoa = lambda game: qj.apoa(game, qj.QRD(1), starts=5000)
    by_leaves = jax.grad(apoa)(qj.Game(payoffs)).incentives.centred
    by_payoffs = np.asarray(jax.grad(lambda payoffs: apoa(qj.Game(payoffs)))(payoffs))
    assert by_leaves == pytest.approx(by_payoffs, abs=1e-6) and abs(by_payoffs).max() > 1e-3

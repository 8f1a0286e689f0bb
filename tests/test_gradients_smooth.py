"""The finite-time surrogates."""

import jax
import numpy as np
import pytest
import scipy.integrate

import qrdjax as qj

FIRST, SECOND = ([1, 0], [1, 0]), ([0, 1], [0, 1])
COUNT = 500


def reference(w, beta, starts, horizon):
    """The replicator dynamics of Γ(w, β) in SciPy, in the weights on the second action."""

    def motion(_, state):
        x = state.reshape(2, -1)
        return (x * (1 - x) * ((w + 1 - beta) * x[::-1] - 1 + beta)).ravel()

    state = np.concatenate([start[:, 1] for start in starts]).astype(float)
    solution = scipy.integrate.solve_ivp(motion, (0, horizon), state, rtol=1e-10, atol=1e-12)
    x, y = solution.y[:, -1].reshape(2, -1)
    welfare = 2 * (1 - x) * (1 - y) + beta * (x + y - 2 * x * y) + 2 * w * x * y
    return 2 * w / welfare.mean()


def surrogate(w, beta, horizon):
    return qj.smooth_apoa(qj.games.coordination(w, beta), qj.QRD(1), COUNT, horizon=horizon)


@pytest.fixture(scope="module")
def basins():
    return qj.basins(qj.games.coordination(2, 0), qj.QRD(1), COUNT)


def test_the_value_is_that_of_the_finite_time_orbits():
    starts = tuple(np.random.default_rng(0).dirichlet([1, 1], (2, COUNT)))
    value = qj.smooth_apoa(qj.games.coordination(2, -0.5), qj.QRD(1), starts, horizon=4)
    assert value == pytest.approx(reference(2, -0.5, starts, 4), rel=1e-4)


@pytest.mark.slow
def test_value_and_gradient_are_those_of_the_finite_time_orbits(basins):
    point, starts = np.array([2, -0.5, 4.0]), basins.starts
    value, gradient = jax.value_and_grad(lambda point: surrogate(*point))(point)
    exact = lambda point: reference(*point[:2], starts, point[2])
    assert value == pytest.approx(exact(point), rel=1e-4)
    differences = [(exact(point + h) - exact(point - h)) / 2e-4 for h in 1e-4 * np.eye(3)]
    assert gradient == pytest.approx(np.array(differences), rel=2e-3)

    for bad in ([np.nan, 0, 4], [2, 0, -1], [2, -90, 0.01]):
        value, gradient = jax.value_and_grad(lambda point: surrogate(*point))(np.array(bad, float))
        assert np.isnan(value) and np.isnan(gradient[:2]).all()


@pytest.mark.slow
def test_soft_shares_tend_to_the_basins(basins):
    game, profiles = qj.games.coordination(2, 0), [FIRST, SECOND, ([1, 0], [0, 1])]
    shares = np.array([basins.share_of(profile) for profile in profiles])
    errors = [
        abs(qj.soft_shares(game, qj.QRD(1), profiles, COUNT, horizon=horizon) - shares).max()
        for horizon in (1, 4, 40)
    ]
    assert errors[0] > errors[1] > errors[2] and errors[2] < 1e-3
    # Starts at an equilibrium that is not listed go to none of those that are.
    partial = qj.soft_shares(game, qj.QRD(1), [FIRST, *profiles[2:] * 2], COUNT, horizon=40)
    assert partial == pytest.approx(np.array([shares[0], 0, 0]), abs=1e-3)


@pytest.mark.slow
def test_the_default_horizon_follows_the_time_scale(basins):
    games = [qj.games.diagonal(np.array([1, 2]) * scale) for scale in (1, 1e-9, 1e9)]
    values = [float(qj.smooth_apoa(game, qj.QRD(1), COUNT)) for game in games]
    assert values == pytest.approx([values[0]] * 3, rel=1e-4)
    assert values[0] == pytest.approx(basins.apoa, rel=0.05)


def test_bad_input_is_refused():
    game = qj.games.coordination(2, 0)
    with pytest.raises(ValueError, match="horizon must be at least 0"):
        surrogate(2, 0, -1)
    with pytest.raises(ValueError, match="list of one or more"):
        qj.soft_shares(game, qj.QRD(1), [])
    with pytest.raises(ValueError, match=r"profiles\[0\]"):
        qj.soft_shares(game, qj.QRD(1), FIRST)


@pytest.mark.slow
@pytest.mark.parametrize("q", [0.0, 1.0, 2.0])
def test_gradient_with_the_default_horizon_is_that_of_the_value(q, float64):
    def value(point):
        game = qj.games.coordination(point[0], point[1])
        return qj.smooth_apoa(game, qj.QRD(point[2]), 128, tolerance=1e-7)

    point, value = np.array([2, -0.5, q]), jax.jit(jax.value_and_grad(value))
    differences = [(value(point + h)[0] - value(point)[0]) / 1e-4 for h in 1e-4 * np.eye(3)]
    assert value(point)[1] == pytest.approx(np.array(differences), rel=0.02, abs=2e-4)


@pytest.mark.slow
def test_running_out_of_steps_raises():
    with pytest.raises(ValueError, match="did not reach the horizon"):
        qj.smooth_apoa(qj.games.coordination(2, 0), qj.QRD(1), COUNT, horizon=50, max_steps=2)

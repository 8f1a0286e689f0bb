"""The vector field and trajectories of QRD, against the formula and exact solutions."""

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st

import qrdjax as qj

RANDOM = np.random.default_rng(0)
PAYOFFS = RANDOM.normal(size=(2, 2, 3))
GAME = qj.Game(PAYOFFS)
START = (np.array([0.45, 0.55]), np.array([0.3, 0.25, 0.45]))


def formula(payoffs, q, x, y):
    fields = []
    for own, u in ((x, payoffs[0] @ y), (y, x @ payoffs[1])):
        fields.append(own**q * (u - own**q @ u / np.sum(own**q)))
    return fields


def interior_orbit(payoffs, q, start, time):
    field = lambda t, s: np.concatenate(formula(payoffs, q, s[:2], s[2:]))
    solution = scipy.integrate.solve_ivp(
        field, (0, time), np.concatenate(start), "DOP853", rtol=1e-12, atol=1e-14
    )
    return solution.y[:, -1]


@pytest.mark.parametrize("q", [0, 0.3, 1, 2, 20])
def test_field_is_the_formula_in_the_interior(q):
    for got, expected in zip(
        qj.QRD(q).vector_field(GAME, START), formula(PAYOFFS, q, *START), strict=True
    ):
        np.testing.assert_allclose(got, expected, atol=2e-5 * abs(expected).max() + 1e-6 * 0.5**q)


@given(st.integers(0, 2**32 - 1))
def test_field_at_q0_is_the_projection_on_the_tangent_cone(seed):
    random = np.random.default_rng(seed)
    u, x = random.normal(size=5), random.dirichlet(np.ones(5)) * (random.random(5) < 0.5)
    x[random.integers(5)] += 1 - x.sum()
    clipped = lambda threshold: np.where(x > 0, u - threshold, np.maximum(u - threshold, 0))
    expected = clipped(scipy.optimize.brentq(lambda threshold: clipped(threshold).sum(), -9, 9))
    (got,) = qj.QRD(0).vector_field(qj.Game([u]), [x])
    np.testing.assert_allclose(got, expected, atol=1e-5)


@pytest.mark.parametrize("q", [0, 0.5, 1, 2])
def test_field_and_its_gradient_are_finite_on_the_boundary(q):
    corner = (jnp.array([1.0, 0.0]), jnp.array([0.0, 0.5, 0.5]))
    speed = lambda q, game, at: sum((v**2).sum() for v in qj.QRD(q).vector_field(game, at))
    gradients = jax.grad(speed, (0, 1, 2))(float(q), GAME, corner)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))
    assert all(abs(v.sum()) < 1e-6 for v in qj.QRD(q).vector_field(GAME, corner))


def test_field_ignores_a_large_constant():
    shifted = qj.QRD(1).vector_field(qj.Game(PAYOFFS + 1e9), START)
    np.testing.assert_allclose(shifted[1], formula(PAYOFFS, 1, *START)[1], atol=1e-6)


@pytest.mark.parametrize("q", [0, 0.5, 1 - 1e-6, 1, 2])
def test_trajectory_keeps_the_games_own_time(q):
    payoffs = 40 * PAYOFFS
    x, y = qj.trajectory(qj.Game(payoffs), qj.QRD(q), START, [0.004, 0.0, 0.002])
    np.testing.assert_allclose(y[1], START[1], atol=1e-6)
    for row, time in ((0, 0.004), (2, 0.002)):
        expected = interior_orbit(payoffs, q, START, time)
        np.testing.assert_allclose(np.concatenate([x[row], y[row]]), expected, atol=1e-5)


@pytest.mark.parametrize("q", [0, 0.5])
def test_a_dead_action_returns_as_soon_as_it_pays(q):
    # The column player moves to its last action whatever happens. The row player's second action
    # dies, and pays again once that one passes 0.9.
    game = qj.Game.bimatrix([[0, 0, 0], [-9, -9, 1]], [[0, 0, 1]] * 2)
    times = np.linspace(0, 4, 401)
    x, y = qj.trajectory(game, qj.QRD(q), ([0.9, 0.1], [0.5, 0.4, 0.1]), times)
    dead = np.flatnonzero(x[:, 1] == 0)
    assert len(dead) > 20
    assert abs(dead[-1] - np.argmax(y[:, 2] > 0.9)) <= 2
    assert x[-1, 1] > 0.1


@given(st.integers(0, 2**32 - 1), st.sampled_from([0, 0.5, 1, 2]))
def test_orbits_stay_on_the_simplex_and_climb_the_potential(seed, q):
    random = np.random.default_rng(seed)
    potential = random.normal(size=(2, 3))
    game = qj.Game([potential + random.normal(size=3), potential + random.normal(size=(2, 1))])
    start = (random.dirichlet(np.ones(2)), random.dirichlet(np.ones(3)))
    x, y = qj.trajectory(game, qj.QRD(q), start, np.linspace(0, 20, 401))
    for vector in (x, y):
        assert vector.min() >= 0
        np.testing.assert_allclose(vector.sum(1), 1, atol=1e-6)
    assert np.diff(np.einsum("ti,ij,tj->t", x, potential, y)).min() > -2e-5


def test_trajectory_is_differentiable_in_everything(float64):
    def outcome(q, payoffs, weight, time):
        start = (jnp.stack([weight, 1 - weight]), START[1])
        return qj.trajectory(qj.Game(payoffs), qj.QRD(q), start, time)[1][0]

    def reference(q, payoffs, weight, time):
        return interior_orbit(payoffs, q, ([weight, 1 - weight], START[1]), time)[2]

    gradient = jax.jit(jax.grad(outcome, (0, 1, 2, 3)))
    for q in (0.4, 1.0, 1.7):
        point = (q, PAYOFFS, 0.45, 0.2)
        for index, slope in enumerate(gradient(*point)):
            step = 1e-5 * RANDOM.normal(size=np.shape(point[index]))
            ahead, behind = (
                reference(*point[:index], point[index] + sign * step, *point[index + 1 :])
                for sign in (1, -1)
            )
            assert np.sum(slope * step) == pytest.approx((ahead - behind) / 2, rel=1e-4)
    assert all(np.isnan(slope).all() for slope in gradient(-1.0, PAYOFFS, 0.45, 0.2))


def test_trajectory_takes_batches_and_stock_solvers():
    starts = (RANDOM.dirichlet([9, 9], (2, 4)), RANDOM.dirichlet([9, 9, 9], (2, 4)))
    x, y = qj.trajectory(GAME, qj.QRD(1), starts, [0.1, 0.5], solver=diffrax.Dopri5())
    assert (x.shape, y.shape) == ((2, 4, 2, 2), (2, 4, 2, 3))
    expected = interior_orbit(PAYOFFS, 1, (starts[0][1, 2], starts[1][1, 2]), 0.5)
    np.testing.assert_allclose(y[1, 2, 1], expected[2:], atol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: qj.QRD(-0.1), "q must be at least 0"),
        (lambda: qj.QRD(np.nan), "q must be finite"),
        (lambda: qj.QRD("1"), "q must hold real numbers"),
        (lambda: qj.QRD([0, 1, 2]).vector_field(GAME, START), "q has 3 entries"),
        (lambda: qj.QRD(1).vector_field(GAME, START[::-1]), r"profile\[0\] must have shape"),
        (lambda: qj.trajectory(GAME, qj.QRD(1), START, [-1]), "times must be at least 0"),
        (lambda: qj.trajectory(GAME, qj.QRD(1), START, 1, solver=diffrax.Euler()), "solver"),
        (lambda: qj.basins(GAME, qj.QRD(1), solver=diffrax.Kvaerno3()), "implicit"),
        (lambda: qj.trajectory(GAME, qj.QRD(1), START, 99, max_steps=2), "max_steps = 2"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()

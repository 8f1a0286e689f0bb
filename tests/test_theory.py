import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.integrate

import qrdjax as qj
from qrdjax import theory
from qrdjax.games import coordination

QS = [0, 0.5, 1, 2, 20]
# (w, β): for each of QS, the payoff-dominant share and APoA, from an independent quadrature.
KNOWN = {
    (2, 0): (
        [0.777778, 0.763042, 0.736400, 0.689372, 0.576279],
        [1.125000, 1.134403, 1.151808, 1.183872, 1.268811],
    ),
    (2, -4): (
        [0.163265, 0.176294, 0.202993, 0.257499, 0.387186],
        [1.719298, 1.700255, 1.662521, 1.590458, 1.441768],
    ),
}
LOPSIDED = qj.Game.bimatrix([[13, 0], [10, 1]], [[11, 10], [0, 5]])
CROSSED = qj.Game.bimatrix([[0, 3], [1, 2]], [[0, 1], [7, 2]])


def profile(x, y):
    return tuple(np.stack([p, 1 - p], -1) for p in np.broadcast_arrays(1.0 * x, 1.0 * y))


def first_action_speeds(game, state, q):
    (A, B), (x, y) = np.asarray(game.payoffs), profile(*state)
    leads = np.array([y @ (A[0] - A[1]), x @ (B[:, 0] - B[:, 1])])
    return leads / (state**-q + (1 - state) ** -q)


def psi(x, alpha, q):
    slope = lambda t: (t - alpha) * (t**-q + (1 - t) ** -q)
    return scipy.integrate.quad(slope, alpha, x, epsabs=0, epsrel=1e-11, limit=200)[0]


@pytest.mark.parametrize("parameters", KNOWN)
@pytest.mark.parametrize("x64", [False, True])
def test_known_shares_and_apoa(parameters, x64):
    game, (shares, apoas) = coordination(*parameters), KNOWN[parameters]
    with jax.enable_x64(x64):
        np.testing.assert_allclose([theory.shares(game, q)[1] for q in QS], shares, atol=1e-6)
        np.testing.assert_allclose([theory.apoa(game, q) for q in QS], apoas, atol=1e-6)


def test_replicator_share_is_the_published_closed_form(float64):
    exact = (9 + 2 * np.sqrt(3) * np.pi) / 27
    assert float(theory.shares(coordination(2, 0), 1)[1]) == pytest.approx(exact, abs=1e-10)


def test_best_q_can_lie_between_the_ends():
    apoas = [theory.apoa(LOPSIDED, q) for q in (0, 1, 1.8, 3, 4)]
    np.testing.assert_allclose(apoas, [1.8913, 1.8526, 1.8389, 1.8644, 1.9074], atol=6e-5)


@pytest.mark.parametrize("w, beta", [(2, 0), (2, -1), (2, -4), (0.5, 0), (1e4, -1e6), (1e4, 0.9)])
def test_closed_form_agrees_with_quadrature(w, beta):
    exact = theory.gradient_descent_apoa(w, beta)
    np.testing.assert_allclose(theory.apoa(coordination(w, beta), 0), exact, rtol=2e-6)


def test_a_tiny_share_keeps_its_digits():
    alpha = 2 / (3 + 1e5)
    np.testing.assert_allclose(theory.shares(coordination(2, -1e5), 0)[1], 2 * alpha**2, rtol=1e-5)


@pytest.mark.parametrize("q", [0, 0.3, 1 - 1e-6, 1, 1 + 1e-6, 2 - 1e-6, 2, 2 + 1e-6, 7, 20])
@pytest.mark.parametrize("x64, rtol", [(False, 3e-5), (True, 1e-10)])
def test_invariant_is_the_integral_of_its_slope(q, x64, rtol):
    x, y = np.array([0.03, 0.4, 2 / 3 + 1e-6, 0.9]), np.array([0.5, 0.95, 2 / 3 - 3e-6, 0.2])
    expected = [psi(a, 2 / 3, q) - psi(b, 2 / 3, q) for a, b in zip(x, y, strict=True)]
    with jax.enable_x64(x64):
        found = theory.invariant(coordination(2, 0), q, profile(x, y))
    np.testing.assert_allclose(found, expected, rtol=max(rtol, 1e-9))


def test_compressed_invariant_is_finite_where_the_plain_one_overflows():
    game, at = coordination(2, 0), profile(np.array([2e-3, 0.5, 0.6, 0.1]), 0.5)
    expected = np.arcsinh([psi(x, 2 / 3, 20) - psi(0.5, 2 / 3, 20) for x in at[0][:, 0]])
    np.testing.assert_allclose(theory.invariant(game, 20, at, compressed=True), expected, rtol=1e-5)
    assert theory.invariant(game, 20, at)[0] == np.inf


def test_the_boundary():
    game, edge = coordination(2, 0), profile(np.array([0, 1, 0.1, 0]), np.array([0.9, 0.1, 1, 1]))
    x, y = edge[0][:, 0], edge[1][:, 0]
    np.testing.assert_allclose(theory.invariant(game, 0, edge), (x - y) * (x + y - 4 / 3), 1e-5)
    np.testing.assert_array_equal(
        theory.invariant(game, 1, edge), [np.inf, np.inf, -np.inf, np.nan]
    )
    np.testing.assert_array_equal(theory.labels(game, 0, edge), [1, 1, 1, 1])
    np.testing.assert_array_equal(theory.labels(game, 1, edge), [1, 0, 0, -1])


@pytest.mark.parametrize("game", [coordination(2, -4), LOPSIDED, CROSSED])
@pytest.mark.parametrize("q", [0, 0.5, 1, 2, 5, ([0.5, 3], [2, 1])])
def test_invariant_is_conserved_along_orbits(game, q, float64):
    qs, rates = q if isinstance(q, tuple) else ([q, q], [1, 1])
    field = lambda t, state: rates * first_action_speeds(game, state, np.array(qs, float))
    near_edge = lambda t, state: min(state.min(), 1 - state.max()) - 0.1
    near_edge.terminal = True
    orbit = scipy.integrate.solve_ivp(
        field,
        (0, 1e3),
        np.array([0.3, 0.6]),
        "DOP853",
        events=near_edge,
        dense_output=True,
        rtol=1e-11,
        atol=1e-13,
    )
    states = orbit.sol(np.linspace(0, orbit.t[-1], 4))
    values = theory.invariant(game, qj.QRD(qs, rates), profile(*states))
    assert np.ptp(states, axis=1).max() > 0.1
    np.testing.assert_allclose(values, values[0], rtol=1e-7)


def assert_simulation_agrees(game, dynamics, count):
    """At a tight tolerance, every start over 0.001 from the separatrix gets the theory's label."""
    starts = profile(*np.random.default_rng(0).uniform(0.002, 0.998, (2, count)))
    result = qj.basins(game, dynamics, starts, tolerance=1e-6)
    expected = theory.labels(game, dynamics, starts)
    toward_second = lambda step: (starts[0] + step * np.array([-1, 1]), starts[1])
    along = lambda step: (starts[0], starts[1] + step * np.array([-1, 1]))
    nudged = [move(step) for move in (toward_second, along) for step in (-1e-3, 1e-3)]
    clear = np.all([theory.labels(game, dynamics, near) == expected for near in nudged], axis=0)
    assert clear.mean() > 0.98
    for index, equilibrium in enumerate(theory.strict_equilibria(game)):
        ends_there = np.all(
            [(x == e).all(1) for x, e in zip(result.limits, equilibrium, strict=True)], 0
        )
        np.testing.assert_array_equal(ends_there[clear], (expected == index)[clear])
    share = float(theory.shares(game, dynamics)[0])
    assert abs(np.mean(expected == 0) - share) < 4 * np.sqrt(share * (1 - share) / count) + 2e-3


@pytest.mark.parametrize(
    "game, q",
    [
        *itertools.product([coordination(2, 0), coordination(5, -9)], [0, 1, 20]),
        *itertools.product([LOPSIDED, CROSSED], [0, 1]),
        *(pytest.param(game, 20, marks=pytest.mark.slow) for game in (LOPSIDED, CROSSED)),
    ],
)
def test_simulation_agrees_start_for_start(game, q):
    assert_simulation_agrees(game, qj.QRD(q), 2000)


@pytest.mark.slow
@pytest.mark.parametrize("q", [0, 0.25, 0.5, 0.9, 1, 1.5, 2, 5, 20])
def test_simulation_agrees_on_a_grid_of_games(q):
    for w in (1, 1.5, 2, 5, 20):
        for beta in (0.9, 0, -1, -4, -30):
            assert_simulation_agrees(coordination(w, beta), qj.QRD(q), 10_000)


@pytest.mark.parametrize("q", [0, 1, 20])
def test_default_tolerance_mislabels_few_starts(q):
    game = coordination(2, -4)
    # Ten batches of the size above, whose programs are compiled already.
    batches = [profile(*own) for own in np.random.default_rng(0).uniform(size=(10, 2, 2000))]
    found = [qj.basins(game, qj.QRD(q), starts).limits[0][:, 1] for starts in batches]
    assert np.mean(np.not_equal(found, [theory.labels(game, q, own) for own in batches])) < 1e-3


@pytest.mark.slow
def test_simulation_agrees_when_players_learn_differently():
    assert_simulation_agrees(LOPSIDED, qj.QRD([0.5, 3], rates=[1, 4]), 10_000)


def test_separatrices_with_closed_forms():
    x, y = (p[:, 0] for p in theory.stable_manifold(coordination(2, 0), 1))
    np.testing.assert_allclose(x**2 + x * y + y**2, x + y, atol=3e-6)
    assert (np.diff(x) >= 0).all() and x[0] < 5e-3 and y[-1] < 5e-3
    x, y = (p[:, 0] for p in theory.stable_manifold(coordination(2, 0), 0))
    np.testing.assert_allclose(x + y, 4 / 3, atol=3e-6)
    np.testing.assert_allclose([x[0], x[200], x[-1]], [1 / 3, 2 / 3, 1], atol=3e-6)


@pytest.mark.parametrize("q", [0, 1.5, 20])
def test_unstable_manifold_of_a_symmetric_game_is_the_diagonal(q):
    x, y = theory.unstable_manifold(coordination(2, -4), q)
    # At large q, ψ_q is nearly level between α and 1 − α, so rounding moves its roots further.
    np.testing.assert_allclose(x, y, atol=3e-6 if q < 20 else 1e-3)
    assert np.ptp(x[:, 0]) > 0.99


@pytest.mark.parametrize("game", [LOPSIDED, CROSSED])
@pytest.mark.parametrize(
    "manifold, sign", [(theory.stable_manifold, -1), (theory.unstable_manifold, 1)]
)
def test_the_flow_runs_along_the_manifolds(game, manifold, sign):
    curve, inner = manifold(game, 1.5), np.r_[60:190, 211:340]
    points = np.stack([p[:, 0] for p in curve], -1)
    flow = first_action_speeds(game, points[inner].T.astype(float), 1.5).T
    outward = np.gradient(points, axis=0)[inner] * np.sign(inner - 200)[:, None]
    lengths = np.linalg.norm(flow, axis=1) * np.linalg.norm(outward, axis=1)
    np.testing.assert_allclose((flow * outward).sum(1) / lengths, sign, atol=1e-4)


def test_mixed_equilibrium():
    x, y = theory.mixed_equilibrium(qj.games.identical_interest(2, -2))
    np.testing.assert_allclose([x[0], y[0]], [0.8, 0.4], rtol=1e-6)
    assert qj.nash_gap(CROSSED, theory.mixed_equilibrium(CROSSED)) < 1e-6


def apoa_of(parameters):
    w, beta, q = parameters
    return theory.apoa(coordination(w, beta), q)


apoa_gradient = jax.jit(jax.grad(apoa_of))


@pytest.mark.parametrize(
    "at", [(2, 0, 0), (2, -1, 0), (3, 0, 0.5), (2, -4, 1), (2, 0, 2), (2, 0, 20)]
)
def test_gradient_matches_differences(at):
    with jax.enable_x64(True):
        steps = 1e-5 * np.eye(3)
        expected = [(float(apoa_of(at + step)) - float(apoa_of(at))) / 1e-5 for step in steps]
    np.testing.assert_allclose(apoa_gradient(jnp.array(at, float)), expected, atol=1e-4)


@pytest.mark.parametrize("at", [(2, 0, -1), (2, 3, 1), (np.nan, 0, 1)])
def test_bad_traced_input_gives_nan_in_the_gradient(at):
    assert np.isnan(apoa_gradient(jnp.array(at, float))).all()


@pytest.mark.slow
def test_second_derivatives_and_vmap(float64):
    closed = lambda w: theory.gradient_descent_apoa(w, 0.0)
    by_areas = lambda w: theory.apoa(coordination(w, 0.0), 0)
    ws, curvature = jnp.array([1.5, 3.0]), lambda f: jax.jit(jax.vmap(jax.grad(jax.grad(f))))
    np.testing.assert_allclose(curvature(by_areas)(ws), curvature(closed)(ws), rtol=1e-6)


def test_transfers_move_basins_and_are_no_welfare():
    subsidised = lambda s: theory.apoa(coordination(2, -4).with_transfers([[0, s], [0, s]]), 0)
    assert (subsidised(0.01) - subsidised(-0.01)) / 0.02 == pytest.approx(-0.241, abs=1e-3)


def test_large_offsets_cost_no_digits():
    game = qj.Game(coordination(2, 0).payoffs + 1e9)
    np.testing.assert_allclose(theory.shares(game, 1)[1], 0.736400, atol=1e-6)


def test_apoa_of_costs_and_of_negative_welfare():
    payoffs = coordination(2, 0).payoffs - 3
    assert np.isnan(theory.apoa(qj.Game(payoffs), 0))
    assert theory.apoa(qj.Game(payoffs, costs=True), 0) == pytest.approx(7 / 9 + 2 * 2 / 9)
    assert theory.expected_welfare(qj.Game(payoffs), 0) == pytest.approx(-22 / 9)


@pytest.mark.parametrize(
    "A, expected",
    [
        ([[1, 0], [-4, 2]], (2, -4, 2 / 7, False)),
        ([[13, 10], [-2, 16]], (2, -4, 2 / 7, False)),
        ([[2, -4], [0, 1]], (2, -4, 2 / 7, True)),
        ([[5, 0], [4, 2]], (2, -3, 1 / 3, True)),
        ([[1, 0], [0, 1]], (1, 0, 1 / 2, False)),
    ],
)
def test_reduction_keeps_the_basins(A, expected):
    game = qj.Game.symmetric(A)
    reduction = theory.reduce(game)
    np.testing.assert_allclose(reduction, expected, atol=1e-6)
    assert theory.alpha(reduction.w, reduction.beta) == pytest.approx(expected[2])
    shares = theory.shares(coordination(reduction.w, reduction.beta), 1)
    np.testing.assert_allclose(
        theory.shares(game, 1), shares[:: -1 if reduction.swapped else 1], 1e-5
    )


@pytest.mark.parametrize(
    "call, cause",
    [
        (lambda: theory.shares(qj.games.prisoners_dilemma(), 1), "two strict equilibria"),
        (lambda: theory.shares(qj.games.matching_pennies(), 1), "two strict equilibria"),
        (lambda: theory.shares(coordination(2, 1), 1), "two strict equilibria"),
        (lambda: theory.shares(qj.games.diagonal([1, 2, 3]), 1), "two actions each"),
        (lambda: theory.shares(qj.Game.one_population(np.eye(2)), 1), "one population"),
        (lambda: theory.shares(np.eye(2), 1), "game must be made like"),
        (lambda: theory.shares(LOPSIDED, -1), "q must be at least 0"),
        (lambda: theory.apoa(LOPSIDED, [0, 1]), "q must be one number"),
        (lambda: theory.shares(LOPSIDED, qj.QRD([0, 1, 2])), "one for each of the two"),
        (lambda: theory.shares(LOPSIDED, qj.dynamics.Logit(1)), "QRD only"),
        (lambda: theory.invariant(LOPSIDED, 1, ([0.5, 0.6], [1, 0])), "add up to 1"),
        (lambda: theory.stable_manifold(LOPSIDED, 1, points=1), "points"),
        (lambda: theory.reduce(LOPSIDED), "symmetric"),
        (lambda: theory.reduce(qj.Game.symmetric([[0, 3], [1, 2]])), "off the diagonal"),
        (lambda: theory.alpha(2, 1), "beta must be below 1"),
        (lambda: theory.gradient_descent_apoa(0, 0), "w must be above 0"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()

"""The sharp averages and their derivatives, against exact values in 2×2 games."""

import exact_coordination as exact
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

import qrdjax as qj

SECOND = ([0, 1], [0, 1])
STAG_HUNT = np.array([[5.0, 0], [3, 2]])


def gamma(point):
    return qj.games.coordination(point[0], point[1]), qj.QRD(point[2])


def assert_within_errors(report, truth):
    assert (abs(report.gradient - truth) <= 3 * report.stderr + 1e-6).all(), (report, truth)


def assert_mean_within_errors(reports, truth):
    gradient, stderr = np.mean([(report.gradient, report.stderr) for report in reports], 0)
    assert (abs(gradient - truth) <= 3 * stderr / len(reports) ** 0.5).all(), (reports, truth)


def test_the_exact_values_agree_with_the_closed_forms():
    assert exact.share([[1, 0], [0, 2]], [[1, 0], [0, 2]], 1) == pytest.approx(
        (9 + 2 * 3**0.5 * np.pi) / 27
    )
    for w, beta in ((2, 0), (2, -4)):
        assert exact.gamma_apoa(w, beta, 0) == pytest.approx(
            exact.gamma_apoa_of_gradient_descent(w, beta)
        )


def test_values_are_those_of_basins():
    game, dynamics = qj.games.coordination(2, 0), qj.QRD(0)
    result, options = qj.basins(game, dynamics, 30_000, 7), dict(starts=30_000, seed=7)
    estimate = qj.apoa(game, dynamics, with_error=True, **options)
    assert estimate[:2] == pytest.approx((result.apoa, result.apoa_stderr), rel=1e-4)
    assert estimate.interval == pytest.approx(result.apoa_interval, rel=1e-5)
    welfare = qj.expected_welfare(game, dynamics, **options)
    assert welfare == pytest.approx(result.expected_welfare, rel=1e-5)


def test_large_constants_do_not_hide_differences_in_welfare():
    plain, shifted = (
        qj.expected_welfare(qj.Game.symmetric(STAG_HUNT + c), qj.QRD(0), 1000, with_error=True)
        for c in (0, 1e9)
    )
    assert shifted.stderr == pytest.approx(float(plain.stderr), rel=1e-4)


@pytest.mark.parametrize("q", [1, 2])
def test_gradient_matches_the_quadrature(q):
    point = np.array([2, -4, q], float)
    reports = [qj.sensitivity(gamma, point, 50_000, seed) for seed in range(4)]
    assert_mean_within_errors(reports, exact.gradient(exact.gamma_apoa, point))
    # The report is `jax.grad` with error bars.
    gradient = jax.grad(lambda point: qj.apoa(*gamma(point), 50_000))(jnp.asarray(point))
    assert gradient == pytest.approx(reports[0].gradient, rel=1e-3)


def test_a_bad_value_under_grad_gives_nan():
    slope = jax.value_and_grad(lambda point: qj.apoa(*gamma(point), starts=100))
    value, gradient = slope(jnp.array([2, 0, -1.0]))
    assert np.isnan(value) and np.isnan(gradient).all()


@pytest.mark.slow
def test_gradient_in_q_is_continuous_just_under_one():
    slope = jax.grad(lambda point: qj.apoa(*gamma(point), starts=20_000))
    at_one = float(slope(jnp.array([2, 0, 1.0]))[2])
    for q in (1 - 1e-6, 1 - 1e-3):
        assert slope(jnp.array([2, 0, q]))[2] == pytest.approx(at_one, rel=0.02)


def test_a_subsidy_is_not_counted_as_welfare():
    def build(point):
        game = qj.games.coordination(2 + point[1], point[2] - 4)
        return game.with_transfers([[0, point[0]], [0, point[0]]]), qj.QRD(0)

    report = qj.sensitivity(build, np.zeros(3), starts=100_000)
    apoa = lambda subsidy, w, beta: exact.gamma_apoa(2 + w, beta - 4, 0, subsidy)
    truth = exact.gradient(apoa, np.zeros(3))
    assert truth[0] == pytest.approx(-0.241, abs=1e-3)
    assert_within_errors(report, truth)


@pytest.mark.slow
def test_a_mixed_attractor_moves_with_the_payoffs():
    # The population rests at a share v/c of hawks, where welfare is v(1 − v/c)/2.
    def welfare(v, c):
        game = qj.Game.one_population([[(v - c) / 2, v], [0, v / 2]])
        return qj.expected_welfare(game, qj.QRD(1), starts=300)

    value, gradient = jax.value_and_grad(welfare, (0, 1))(1.0, 3.0)
    assert value == pytest.approx(1 / 3, abs=1e-4)
    assert gradient == pytest.approx((1 / 2 - 1 / 3, 1 / 18), abs=1e-3)


@pytest.mark.slow
def test_one_bad_game_spoils_no_other_under_jit_and_vmap():
    good = np.array([[1.0, 0], [0, 2]])
    rows = [good, good * np.nan, STAG_HUNT - 10, [[3, 1], [1, 3]], [[2, 2], [0, 3]]]
    columns = [good, good, STAG_HUNT.T - 10, [[1, 3], [3, 1]], [[2, 2], [0, -1]]]

    def apoa(A, B, subsidy, seed):
        game = qj.Game.bimatrix(A, B).with_transfers([[0, subsidy], [0, subsidy]])
        return qj.apoa(game, qj.QRD(1), starts=30_000, seed=seed)

    batch = jax.jit(jax.vmap(jax.value_and_grad(apoa, 2)))
    values, slopes = batch(np.array(rows), np.array(columns, float), np.zeros(5), np.arange(5))
    alone = float(qj.apoa(qj.Game.symmetric(good), qj.QRD(1), 30_000))
    assert values[0] == pytest.approx(alone, rel=1e-4)
    truth = exact.gradient(lambda s: exact.gamma_apoa(2, 0, 1, s), np.zeros(1))
    assert slopes[0] == pytest.approx(truth[0], rel=0.1)
    # A NaN, a negative optimum and a cycle leave no value; a continuum leaves no derivative.
    assert np.isnan(values[1:4]).all() and values[4] == pytest.approx(1, abs=1e-3)
    assert np.isnan(slopes[1:]).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(game=STAG_HUNT), "game must be made like"),
        (dict(dynamics=1), "dynamics must be made like"),
        (dict(starts=0), "starts must be between"),
        (dict(seed=0.5), "seed must be"),
        (dict(tolerance=-1), "tolerance must be above 0"),
        (dict(distribution="uniform"), "distribution must be made like"),
        (dict(starts=qj.starts.Grid(5)), "independent random starts"),
        (dict(starts=SECOND, distribution=qj.starts.Uniform()), "not both"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        qj.apoa(**dict(game=qj.Game.symmetric(STAG_HUNT), dynamics=qj.QRD(1)) | arguments)


@pytest.mark.parametrize(
    ("metric", "message"),
    [(lambda x: x[0], "one number"), (lambda x: np.log(x[0][0]), "in JAX"), (3, "a function")],
)
def test_bad_metrics_are_refused(metric, message):
    with pytest.raises(ValueError, match=message):
        qj.apm(qj.Game.symmetric(STAG_HUNT), qj.QRD(1), metric)


def test_own_starts_have_no_derivative():
    with pytest.raises(ValueError, match="fixed list of starts"):
        jax.grad(lambda w: qj.apoa(qj.games.coordination(w, 0), qj.QRD(1), SECOND))(2.0)


def test_second_derivatives_are_refused():
    apoa = lambda w: qj.apoa(qj.games.coordination(w, 0), qj.QRD(1), starts=100)
    with pytest.raises(ValueError, match="first derivatives only"):
        jax.eval_shape(jax.grad(jax.grad(apoa)), 2.0)


@pytest.mark.parametrize(
    "objective", [qj.apoa, pytest.param(qj.smooth_apoa, marks=pytest.mark.slow)]
)
def test_gradients_lower_for_accelerators(objective, monkeypatch):
    monkeypatch.setattr("qrdjax._gradients.tally.on_cpu", lambda: False)
    slope = jax.grad(lambda w: objective(qj.games.coordination(w, 0), qj.QRD(1), starts=100))
    exported = jax.export.export(jax.jit(slope), platforms=["cuda", "tpu"])(2.0)
    assert exported.platforms == ("cuda", "tpu")
    assert "callback" not in exported.mlir_module()


@pytest.mark.slow
@pytest.mark.parametrize(("q", "beta", "seeds"), [(0, 0, 4), (0.5, -4, 1), (1, 0, 1), (2, -4, 1)])
def test_gradient_at_a_million_starts(q, beta, seeds):
    # At q = 0 seeds are pooled. The first alone is 3 errors off, even with the exact boundary.
    point = np.array([2, beta, q], float)
    reports = [qj.sensitivity(gamma, point, 1_000_000, seed) for seed in range(seeds)]
    truth = exact.gradient(exact.gamma_apoa, point)
    assert_mean_within_errors(reports, truth)
    assert np.linalg.norm(reports[0].stderr) < 0.02 * np.linalg.norm(truth)


@pytest.mark.slow
@pytest.mark.parametrize("q", [0, 0.5, 1, 2])
def test_the_solver_adds_little_bias(q):
    # On common starts, the derivatives in β and q move less than their errors at a million starts.
    slope = jax.grad(lambda point, tolerance: qj.apoa(*gamma(point), 30_000, tolerance=tolerance))
    default, tight = (slope(np.array([2, 0, q], float), tolerance) for tolerance in (None, 1e-5))
    assert default[1:] == pytest.approx(np.asarray(tight[1:]), rel=4e-3)


@pytest.mark.slow
def test_standard_errors_match_the_spread_over_seeds():
    point = np.array([2, 0, 1.0])
    reports = [qj.sensitivity(gamma, point, starts=10_000, seed=seed) for seed in range(40)]
    truth = exact.gradient(exact.gamma_apoa, point)
    scores = np.array([(report.gradient - truth) / report.stderr for report in reports])
    assert scores.std(0) == pytest.approx(1, abs=0.3)


@pytest.mark.slow
def test_a_traced_q_is_served_on_both_sides_of_one():
    apoa = lambda q: qj.apoa(qj.games.coordination(2, 0), qj.QRD(q), starts=50_000)
    qs = np.array([0, 0.5, 1, 20, -1])
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(apoa)))(qs)
    assert values[:4] == pytest.approx([1.125, 1.134403, 1.151808, 1.268811], abs=0.006)
    truth = [exact.gradient(lambda q: exact.gamma_apoa(2, 0, q), qs[i : i + 1]) for i in range(3)]
    assert slopes[:3] == pytest.approx(np.ravel(truth), rel=0.15)
    assert np.isnan(values[4]) and np.isnan(slopes[4])


@pytest.mark.slow
def test_gradient_in_the_distribution_of_starts():
    def build(point):
        return qj.games.coordination(2, 0), qj.QRD(1), qj.starts.Dirichlet(point)

    def truth(first, second):
        law = scipy.stats.beta(second, first)
        return exact.gamma_apoa(2, 0, 1, cdf=law.cdf, density=law.pdf)

    point = np.array([3.0, 1.5])
    assert_within_errors(qj.sensitivity(build, point), exact.gradient(truth, point, 1e-2))


@pytest.mark.slow
def test_shares_and_metrics_have_the_exact_gradient():
    def share(w, beta, q):
        A = np.array([[1, 0], [beta, w]])
        return exact.share(A, A.T, q)

    point = np.array([2, 0, 1.0])
    truth = exact.gradient(share, point)
    assert_within_errors(
        qj.sensitivity(gamma, point, objective=qj.basin_share, profile=SECOND), truth
    )

    # The metric closes over a parameter, and is infinitely steep at the limits.
    def average(point):
        return qj.apm(*gamma(point), lambda x: point[0] * jnp.sqrt(x[0][1]))

    value, gradient = jax.value_and_grad(average)(jnp.asarray(point))
    assert value == pytest.approx(2 * share(*point), abs=0.01)
    assert gradient == pytest.approx(2 * truth + [share(*point), 0, 0], rel=0.08)


@pytest.mark.slow
def test_a_changed_closure_is_never_served_by_an_old_program():
    game, dynamics, weight = qj.games.coordination(2, 0), qj.QRD(1), [1.0]
    metric = lambda x: weight[0] * x[0][1]
    before = float(qj.apm(game, dynamics, metric, starts=1000))
    weight[0] = 3.0
    assert qj.apm(game, dynamics, metric, starts=1000) == pytest.approx(3 * before)


@pytest.mark.slow
def test_own_starts_have_the_value_of_basins():
    game, dynamics = qj.games.coordination(2, 0), qj.QRD(1)
    starts = tuple(np.random.default_rng(0).dirichlet([1, 3], (2, 500)))
    assert qj.apoa(game, dynamics, starts) == pytest.approx(qj.basins(game, dynamics, starts).apoa)


@pytest.mark.slow
def test_gradient_in_float64(float64):
    point = np.array([2, 0, 1.0])
    assert_within_errors(qj.sensitivity(gamma, point), exact.gradient(exact.gamma_apoa, point))
    assert qj.apoa(*gamma(point), starts=100).dtype == np.float64


@pytest.mark.slow
def test_the_batched_program_of_accelerators_gives_the_same_gradients(monkeypatch):
    slope = jax.grad(lambda w: qj.apoa(qj.games.coordination(w, 0), qj.QRD(1), starts=3000))
    expected = [slope(2.0), slope(3.0)]
    monkeypatch.setattr("qrdjax._gradients.tally.on_cpu", lambda: False)
    slopes = jax.jit(jax.vmap(slope))(np.array([2, np.nan, 3]))
    assert slopes[::2] == pytest.approx(np.array(expected), abs=1e-3) and np.isnan(slopes[1])

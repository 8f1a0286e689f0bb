"""Search: its options against exact answers in 2×2 games, and the region that it keeps to."""

import exact_coordination as exact
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.optimize

import qrdjax as qj
from qrdjax._gradients.region import Region

SECOND = ([0, 1], [0, 1])
SMALL = dict(steps=20, starts=1024, final_starts=20_000)


def gamma(beta):
    """Γ(2, β) under gradient descent. APoA falls as β grows."""
    return qj.games.coordination(2, beta), qj.QRD(0)


def truth(beta):
    return exact.gamma_apoa_of_gradient_descent(2, beta)


@pytest.fixture(scope="module")
def penalised():
    build, penalty = lambda tree: gamma(tree["beta"]), lambda tree: 0.05 * (tree["beta"] + 2) ** 2
    options = dict(bounds=(-4, 0.5), penalty=penalty, restarts=3, **SMALL)
    return qj.search(build, {"beta": -4.0}, **options)


@pytest.mark.slow
def test_a_penalty_is_traded_against_the_objective(penalised):
    loss = lambda beta: truth(beta) + 0.05 * (beta + 2) ** 2
    best = scipy.optimize.minimize_scalar(loss, bounds=(-4, 0.5)).x
    assert penalised.ends["beta"] == pytest.approx([best] * 3, abs=0.3)


@pytest.mark.slow
def test_the_score_comes_from_new_starts_and_leaves_out_the_penalty(penalised):
    value, stderr, low, high = penalised.score
    assert abs(value - truth(penalised.parameters["beta"])) < 3 * stderr < 0.015
    assert low < value < high and value not in penalised.scores
    assert penalised.parameters["beta"] == penalised.ends["beta"][penalised.best]
    assert "on new starts; 3 restarts of 20 steps" in str(penalised)


@pytest.mark.slow
def test_the_history_has_every_restart_and_step(penalised):
    values, betas = penalised.history.values, penalised.history.parameters["beta"]
    assert betas[0, 0] == -4 and len(set(betas[:, 0])) == 3
    assert ((betas >= -4) & (betas <= 0.5)).all()
    errors = values - np.vectorize(truth)(betas)
    # Were the starts the same at each step, so would be the error.
    assert abs(errors).max() < 0.08 and errors[:, -8:].std(1).min() > 0.004
    frame = penalised.history.to_frame()
    assert frame.loc[(2, 7)].tolist() == [values[2, 7], betas[2, 7]]


@pytest.mark.parametrize("norm", [1, 2])
def test_the_projection_is_the_nearest_point_of_the_box_and_the_ball(norm):
    low, high = np.array([-1, 0.2, -3, 0]), np.array([0.3, 2, 3, 0.5])
    region = Region(np.zeros(4), (low, high), 1.0, norm)
    random = np.random.default_rng(0)
    inside = random.uniform(low, high, (50_000, 4))
    inside = inside[np.linalg.norm(inside, norm, 1) <= 1]
    points = random.normal(size=(20, 4))
    found = np.asarray(jax.jit(jax.vmap(lambda point: region.nearest(point, 1.0)))(points))
    assert (np.linalg.norm(found, norm, 1) <= 1 + 1e-6).all()
    assert ((found >= low - 1e-6) & (found <= high + 1e-6)).all()
    # No point of a convex set makes an acute angle at the projection.
    assert np.einsum("pk,pik->pi", points - found, inside - found[:, None]).max() < 1e-5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(build=3), "must be functions"),
        (dict(build=lambda beta: gamma(beta)[0]), "build must return"),
        (dict(initial=np.nan), "initial must be finite"),
        (dict(objective=print), "objective must be"),
        (dict(objective=qj.basin_share), "needs profile="),
        (dict(maximize=True), "no option maximize="),
        (dict(bounds=(1, 2)), "outside bounds"),
        (dict(bounds=(2, 1)), "no room"),
        (dict(bounds=3), "a pair"),
        (dict(bounds=([0, 0], 1)), "shaped like the parameters"),
        (dict(bounds=(-3, -2), budget=1), "need a budget of 2"),
        (dict(budget=0), "budget must be above 0"),
        (dict(budget=1, norm=3), "norm must be 1 or 2"),
        (dict(target=1.2), "needs a budget"),
        (dict(steps=0), "steps must be between"),
        (dict(restarts=10**9), "restarts must be between"),
        (dict(optimiser=optax.adam), "optimiser must be made like"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        qj.search(**dict(build=gamma, initial=0.0) | options)


@pytest.mark.slow
def test_an_optax_optimiser_sees_the_gradient_and_a_bar_shows(capsys):
    options = dict(optimiser=optax.sgd(1.0), steps=1, starts=50_000, progress=True)
    found = qj.search(gamma, -4.0, final_starts=1000, **options)
    assert found.parameters + 4 == pytest.approx(-exact.gradient(truth, np.array([-4]))[0], rel=0.1)
    assert "100%" in capsys.readouterr().err


@pytest.mark.slow
def test_a_line_search_can_evaluate_the_objective():
    optimiser = optax.chain(optax.sgd(1.0), optax.scale_by_backtracking_linesearch(4))
    found = qj.search(gamma, -1.0, bounds=(-4, -0.5), optimiser=optimiser, **SMALL)
    assert found.parameters == pytest.approx(-0.5)


@pytest.mark.slow
def test_a_budget_is_spent_where_it_does_most():
    build = lambda point: gamma(-1 + point[0] / 4 + point[1] / 2)
    euclidean = qj.search(build, [0, 0], budget=1, **SMALL)
    assert euclidean.parameters == pytest.approx(np.array([1, 2]) / 5**0.5, abs=0.05)
    total = qj.search(build, [0, 0], budget=1, norm=1, **SMALL | dict(steps=60))
    assert total.parameters == pytest.approx([0, 1], abs=0.05)


@pytest.mark.slow
def test_a_target_is_met_at_least_cost_or_reported_missed():
    build = lambda change: gamma(change - 4)
    options = dict(objective=qj.basin_share, profile=SECOND, maximise=True, target=0.5)
    found = qj.search(build, 0.0, budget=4.5, steps=40, **options)
    assert found.reached_target and found.size == pytest.approx(3, abs=0.06)  # α = ½ at β = −1
    short = qj.search(build, 0.0, budget=1, **options, **SMALL)
    assert short.size == pytest.approx(1) and "NOT reached" in str(short)


@pytest.mark.slow
def test_undefined_ground_is_left_and_spoils_no_other_restart():
    build = lambda beta: gamma(beta + 0 * jnp.sqrt(-1 - beta))
    found = qj.search(build, -2.0, bounds=(-3, 1), restarts=5, **SMALL)
    assert np.isnan(found.history.values[0]).any() and np.isnan(found.scores).any()
    assert -1.2 < found.parameters < -1 and np.isfinite(found.score.value)
    overshot = qj.search(build, -2.0, optimiser=optax.sgd(100.0), **SMALL | dict(steps=1))
    assert overshot.parameters == -2 and np.isfinite(overshot.score.value)
    with pytest.raises(ValueError, match="no derivative where the search begins"):
        qj.search(lambda w: (qj.Game.symmetric(w * np.eye(2) - 9), qj.QRD(0)), 1.0, **SMALL)


@pytest.mark.slow
def test_the_surrogate_can_lead_and_apoa_keeps_the_score():
    options = dict(objective=qj.smooth_apoa, bounds=(-2, 0.5), steps=20, starts=256)
    found = qj.search(gamma, -2.0, **options)
    assert found.parameters > 0
    assert abs(found.score.value - truth(found.parameters)) < 3 * found.score.stderr


@pytest.mark.slow
def test_the_single_program_of_accelerators_takes_the_same_steps(monkeypatch):
    run = lambda: qj.search(gamma, -3.0, bounds=(-4, 0.5), restarts=2, steps=4, starts=1024)
    expected = run()
    monkeypatch.setattr("qrdjax._gradients.optimise.on_cpu", lambda: False)
    assert run().ends == pytest.approx(expected.ends, abs=0.02)

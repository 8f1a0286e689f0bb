"""Conserved quantities, recurrence, chaos and descent-ascent."""

import jax.numpy as jnp
import numpy as np
import pytest
from learning_cases import RPS, START, UNIFORM
from numpy.testing import assert_allclose

import qrdjax as qj
from qrdjax import cycles
from qrdjax import learners as L


def product(x, y):
    return x * y


def squared_norms(rule, steps):
    _, x, y = cycles.descent_ascent(product, 1, 0, rule, steps)
    return np.asarray(x**2 + y**2)


def test_descent_ascent_on_a_product(float64):
    assert squared_norms(L.GradientAscent(0.1), 100)[-1] == pytest.approx(2.7048138294, abs=1e-9)
    assert_allclose(squared_norms(L.Extragradient(0.1), 100), 0.9901 ** np.arange(101))
    for step, factor in ((0.1, 0.9898979486), (0.57, 0.96179), (0.58, 1.01377)):
        norms = squared_norms(L.OptimisticGradient(step), 100)
        assert norms[-1] / norms[-2] == pytest.approx(factor, abs=1e-9 if step == 0.1 else 1e-5)
    rule = L.Alternating(L.GradientAscent(0.1))
    steps, x, y = cycles.descent_ascent(product, 1, 0, rule, 100_000, every=1000)
    assert_allclose(x**2 + y**2 - 0.1 * x * y, np.ones(len(steps)), atol=1e-13)


def test_descent_ascent_on_trees():
    f = lambda x, y: ((x["w"] - 2) ** 2).sum() + x["b"] ** 2 + x["b"] * y - (y - 5) ** 2
    start = {"w": [[0, 1], [2, 3]], "b": 1}
    _, x, y = cycles.descent_ascent(f, start, 0, L.Extragradient([0.1, 0.2]), 200)
    assert_allclose(x["w"][-1], np.full((2, 2), 2), atol=1e-5)
    assert_allclose([x["b"][-1], y[-1]], [-2, 4], atol=1e-5)


def test_the_replicator_conserves_kl_and_returns():
    times = np.linspace(0, 200, 4001)
    orbit = qj.trajectory(RPS, qj.QRD(1), START, times)
    assert cycles.kl_divergence(UNIFORM, START) == pytest.approx(0.1404806875, abs=1e-10)
    assert_allclose(cycles.kl_divergence(UNIFORM, orbit), 0.1404806875, atol=1e-5)
    returns = cycles.recurrence_times(orbit, times, 0.003)
    assert abs(returns.times - 98.7).min() < 0.06 and (returns.distances <= 0.003).all()


def test_recurrence_on_a_circle():
    times = np.arange(0, 20, 0.001)
    orbit = [np.c_[np.cos(times), np.sin(times)]]
    assert_allclose(cycles.recurrence_times(orbit, times).times, 2 * np.pi * np.r_[1:4], atol=1e-3)
    assert len(cycles.recurrence_times([times[:, None]], times).times) == 0


def test_mwu_raises_kl_at_every_step():
    last = qj.learn(RPS, L.MWU(0.1), 10_000, START, history=10_001).history.last
    divergence = cycles.kl_divergence(UNIFORM, last)
    assert_allclose(divergence[[100, 1000, 10_000]], [0.19973, 2.2558, 15.652], rtol=1e-4)
    assert np.diff(divergence).min() > -2e-6
    assert np.min(np.array(last)[:, -1]) == pytest.approx(1.6e-8, rel=0.04)


def test_ftrl_conserves_the_fenchel_coupling():
    scores = ([0.9, 0.1, 0], [0, 0.2, 0.8])
    orbit = cycles.ftrl_flow(RPS, L.Euclidean(), scores, np.linspace(0, 50, 500))
    assert np.min(orbit.profile) == 0 and np.ptp(orbit.profile[0][:, 0]) > 0.5
    assert cycles.fenchel_coupling(L.Euclidean(), UNIFORM, scores) == pytest.approx(5 / 12)
    assert_allclose(
        cycles.fenchel_coupling(L.Euclidean(), UNIFORM, orbit.scores), 5 / 12, atol=2e-3
    )


def test_the_coupling_is_a_bregman_divergence():
    x, goal = np.array([0.5, 0.3, 0.2]), np.array([0.1, 0.2, 0.7])
    coupling = lambda h, scores: cycles.fenchel_coupling(h, [goal, [1]], [scores + 3, [0]])
    kl = cycles.kl_divergence([goal], [x])
    assert_allclose([coupling(h, np.log(x)) for h in (L.Entropy(), L.QFamily(1))], kl)
    assert coupling(L.QFamily(0), x) == pytest.approx(((x - goal) ** 2).sum() / 2)
    assert coupling(L.QFamily(2), -1 / x) == pytest.approx((goal / x - np.log(goal / x) - 1).sum())


def test_time_varying_rock_paper_scissors():
    times = np.arange(40_001) / 20
    x, w, invariant = cycles.time_varying_rps(*START, 0.8, times)
    assert invariant[0] == pytest.approx(-6.3118042, abs=2e-6) and np.ptp(invariant) < 1e-3
    assert_allclose(x[200], [0.35662, 0.39861, 0.24477], atol=2e-5)
    assert_allclose(w[200], [0.13603, 0.49009, 0.37388], atol=2e-5)
    assert abs(cycles.recurrence_times((x, w), times, 0.004).times - 159.35).min() < 0.06
    assert_allclose((x.mean(0), w.mean(0)), UNIFORM, atol=0.002)


def linear(b):
    """The game in which MWU with step a has logit x⁺ = logit x − a(x − b)."""
    return qj.Game.one_population([[b - 1, b], [0, 0]])


STARTS = [np.array([[0.1, 0.9], [0.3, 0.7], [0.9, 0.1]])]


@pytest.mark.parametrize(
    "game, step, mean, exponent, cycle",
    [
        (qj.games.two_links([0.5, 0.5]), 10, 0.5, -1.434, [0.14479, 0.85521]),
        (qj.games.two_links([0.25, 0.35]), 40, 0.75, 0.372, None),
        (linear(0.7), 20, 0.7, -0.203, [0.12908, 0.97099, 0.99993]),
        (linear(0.7), 40, 0.7, 0.189, None),
    ],
)
def test_mwu_on_two_links(game, step, mean, exponent, cycle, float64):
    found = cycles.lyapunov_exponent(game, L.MWU(step), STARTS, 200_000)
    assert_allclose(found, exponent, atol=0.01 if cycle is None else 1e-3)
    run = qj.learn(game, L.MWU(step), 200_000, STARTS, history=200_000 - np.arange(3))
    assert_allclose(run.average[0][:, 0], mean, atol=3e-5)
    if cycle:
        assert_allclose(np.sort(run.history.last[0][:, : len(cycle), 0]), [cycle] * 3, atol=1e-5)


def test_the_chaotic_game_has_a_cycle_of_three_and_a_repelling_diagonal(float64):
    one = qj.games.two_links([0.25, 0.35])
    orbit = qj.learn(one, L.MWU(40), 3, [[0.25869, 0.74131]], history=4).history.last[0][:, 0]
    assert_allclose(orbit, [0.25869, 0.99998, 0.99133, 0.25869], atol=1e-3)
    assert qj.learn(one, L.LinearMWU(1), 1000, [[0.1, 0.9]]).last[0][0] == pytest.approx(0.75)
    two = qj.Game.symmetric(one.payoffs[0])
    apart = qj.learn(two, L.MWU(40), 1000, ([0.3, 0.7], [0.3 + 1e-9, 0.7 - 1e-9]))
    assert apart.nash_gap == 0 and np.min(apart.last) == 0


@pytest.mark.slow
@pytest.mark.parametrize("slopes, step", [([0.5, 0.5], 10), ([0.25, 0.35], 40)])
def test_the_exponent_across_the_diagonal(slopes, step, float64):
    one = qj.games.two_links(slopes)
    two = qj.Game.symmetric(one.payoffs[0])
    found = cycles.lyapunov_exponent(two, L.MWU(step), [[0.3, 0.7]] * 2, 200_000)
    x = qj.learn(one, L.MWU(step), 200_000, [[0.3, 0.7]], history=200_001).history.last[0]
    assert found == pytest.approx(np.log1p(step * sum(slopes) * x.prod(1)).mean(), abs=0.005)
    assert found == pytest.approx(0.8, abs=0.05)


def sato(tie, ks, duration):
    starts = [[0.5, 0.01 * k, 0.5 - 0.01 * k] for k in ks], [[0.5, 0.25, 0.25]] * len(ks)
    game = qj.games.tied_rock_paper_scissors(tie)
    return 1e3 * cycles.lyapunov_exponent(game, qj.QRD(1), starts, duration)


@pytest.mark.slow
@pytest.mark.parametrize(
    "tie, published",
    [(0, [0] * 5), (0.25, [49.0, 35.3, 16.6, 0.4, 0.4]), (0.5, [61.6, 35.0, 28.1, 12.1, 0.2])],
)
def test_chaos_in_rock_paper_scissors(tie, published, float64):
    # One chaotic orbit's estimate depends on rounding, so each start gets close neighbours.
    ks = np.arange(1, 6)[:, None] + 1e-6 * np.arange(9)
    found = np.median(sato(tie, ks.ravel(), 40_000).reshape(ks.shape), 1)
    assert found[0] == pytest.approx(published[0], rel=0.2, abs=0.5) and abs(found[4]) < 0.5
    # The narrower seas are sticky: estimates for tie = 0.25, k = 2 wander between 15 and 36.
    assert found[1:4] == pytest.approx(published[1:4], rel=0.6, abs=0.5)


def test_the_exponent_at_a_stable_point_is_its_eigenvalue():
    game, start = qj.games.two_links([30, 10]), [[0.2, 0.8]]
    game = qj.Game.one_population(game.payoffs[0] + [[25], [0]])  # it rests at x = 3/8
    rate = -40 * 3 / 8 * 5 / 8
    flow = cycles.lyapunov_exponent(game, qj.QRD(1), start, 10, discard=3)
    rounds = cycles.lyapunov_exponent(game, L.MWU(0.05), start, 500, discard=100)
    assert_allclose([flow, rounds], [rate, np.log(1 + 0.05 * rate)], rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "rule, rate", [(qj.QRD(0), -2), (qj.QRD(1), -1), (L.FTRL(0.1, L.Euclidean()), np.log(0.8))]
)
def test_the_exponent_under_other_rules(rule, rate):
    game = qj.Game.one_population(-2 * np.eye(2))
    found = cycles.lyapunov_exponent(game, rule, [[0.2, 0.8]], 50, discard=50)
    assert found == pytest.approx(rate, rel=1e-3)


def test_the_exponent_of_henons_map():
    henon = lambda s: jnp.stack([1 - 1.4 * s[0] ** 2 + s[1], 0.3 * s[0]])
    assert cycles.map_exponent(henon, [0, 0], 100_000, discard=100) == pytest.approx(
        0.419, abs=0.01
    )
    with pytest.raises(ValueError, match="NaN or an infinity"):
        cycles.map_exponent(henon, [9, 9], 100)


def test_the_fixed_point_splits_where_theory_says():
    """b is stable for ab(1 − b) < 2."""
    steps = 2 / 0.21 * np.array([0.5, 0.97, 1.03, 4.2])
    diagram = cycles.bifurcation(lambda a: (linear(0.7), L.MWU(a)), steps, [[0.3, 0.7]], keep=50)
    assert (np.ptp(diagram.orbit[0][..., 0], axis=1) > 1e-3).tolist() == [False, False, True, True]
    assert (
        diagram.exponents[1] == pytest.approx(np.log(0.94), abs=1e-3) and diagram.exponents[3] > 0
    )


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: cycles.descent_ascent(product, 1, 0, L.MWU(1)), "learner must be"),
        (lambda: cycles.descent_ascent(product, [1, 1], 0, L.Extragradient(1)), "one number"),
        (lambda: cycles.descent_ascent(product, 1, 0, L.Extragradient(1), every=7), "divide"),
        (lambda: cycles.kl_divergence([0.5, 0.5], START), "one probability vector per player"),
        (lambda: cycles.recurrence_times(START, [0, 1]), "orbit must have"),
        (lambda: cycles.time_varying_rps([1, 0, 0], START[1], 1, [1]), "above 0"),
        (lambda: cycles.time_varying_rps(*START, 1, [2, 1]), "times must rise"),
        (lambda: cycles.lyapunov_exponent(RPS, L.FTPL(1), START), "at random"),
        (lambda: cycles.lyapunov_exponent(RPS, qj.QRD(1), START, 0), "above 0"),
        (lambda: cycles.bifurcation(lambda a: (RPS, L.MWU(a)), [0, 1], START), "above 0"),
        (lambda: cycles.bifurcation(L.MWU, [1], START), "build must be"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()

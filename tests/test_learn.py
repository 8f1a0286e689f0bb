"""The loop and its measures."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from learning_cases import CYCLING, RPS, START, R
from numpy.testing import assert_allclose

import qrdjax as qj
from qrdjax import learners as L
from qrdjax._arrays import on_device
from qrdjax._learning.learn import first_profile, match_in
from qrdjax._learning.loop import played


def test_gaps_of_known_distributions():
    apart, together = (1 - np.eye(3)) / 6, np.eye(3) / 3
    assert_allclose(qj.cce_gap(RPS, [apart, together]), [0, 0], atol=1e-15)
    assert_allclose(qj.ce_gap(RPS, [apart, together]), [0.5, 1])
    assert_allclose(jax.jit(qj.ce_gap)(qj.Game(RPS.payoffs + 1e9), apart), 0.5, atol=1e-6)
    assert qj.ce_gap(qj.Game.one_population(R + 1e9), together) == pytest.approx(1)


def test_a_product_of_mixed_actions_has_its_nash_gap():
    random = np.random.default_rng(0)
    game = qj.Game(random.normal(size=(3, 2, 4, 3)))
    profile = [random.dirichlet(np.ones(count)) for count in game.shape]
    joint = np.einsum("i,j,k->ijk", *profile)
    assert_allclose([qj.cce_gap(game, joint), qj.ce_gap(game, joint)], qj.nash_gap(game, profile))


def test_measures_are_those_of_the_whole_history():
    run = qj.learn(CYCLING, L.MWU(0.3), 200, START, history=201)
    (A, B), (x, y) = CYCLING.payoffs, run.history.last
    assert_allclose((x[0], y[0]), START, atol=1e-7)
    assert_allclose((x[-1], y[-1]), run.last)
    joint = x[:-1].T @ y[:-1] / 200
    assert_allclose(run.joint, joint, atol=1e-7)
    assert_allclose(run.average, (joint.sum(1), joint.sum(0)), atol=1e-7)
    best = [(A @ y[:-1].sum(0)).max(), (x[:-1].sum(0) @ B).max()]
    assert_allclose(run.regret, best - 200 * (joint * [A, B]).sum((1, 2)), atol=1e-5)
    gaps = qj.nash_gap(CYCLING, (x, y))
    assert (run.best_step, run.best_gap) == (gaps.argmin(), pytest.approx(gaps.min()))
    assert_allclose(run.history.nash_gap, gaps)
    assert_allclose(
        [run.cce_gap, run.ce_gap], [f(CYCLING, joint) for f in (qj.cce_gap, qj.ce_gap)], atol=1e-6
    )
    shorter = qj.learn(CYCLING, L.MWU(0.3), 70, START)
    assert_allclose(run.history.regret[70], shorter.regret, atol=1e-5)
    assert run.history.average_gap[70] == pytest.approx(shorter.average_gap, abs=1e-6)


def test_a_batch_is_its_starts_one_by_one():
    x, y = np.random.default_rng(1).dirichlet(np.ones(3), (2, 2, 5))
    run = qj.learn(CYCLING, L.MWU(0.3), 70, (x, y), history=[69.6, 3, 3])
    one = qj.learn(CYCLING, L.MWU(0.3), 70, (x[1, 3], y[1, 3]))
    assert run.history.steps.tolist() == [3, 70] and run.history.regret.shape == (2, 5, 2, 2)
    for name in ("regret", "joint", "nash_gap", "best_gap", "ce_gap", "best_step"):
        assert_allclose(getattr(run, name)[1, 3], getattr(one, name), atol=1e-5)
    assert_allclose(run.history.last[1][1, 3, -1], one.last[1], atol=1e-5)
    assert "means over 10 runs" in str(run)


@pytest.mark.parametrize(
    "shape, batch",
    [((32, 32), ()), pytest.param((16, 16), (4,), marks=pytest.mark.slow)],
)
def test_the_largest_runs_in_one_kernel_agree_with_plain_ones(shape, batch):
    random = np.random.default_rng(3)
    game = qj.Game(random.random((2, *shape)))
    start = [random.dirichlet(np.ones(count), batch) for count in shape]
    regret = lambda: qj.learn(game, L.OptimisticGradient(0.1), 20, start).regret
    assert_allclose(regret(), jax.jit(regret)(), atol=1e-5)


def test_many_players_keep_their_gaps_without_a_table():
    ring = [(k, (k + 1) % 17) for k in range(17)]
    game = qj.games.network_coordination(ring, np.array([[1, 0], [0, -2]]))
    start = np.random.default_rng(2).dirichlet(np.ones(2), 17)
    light, full = (qj.learn(game, L.MWU(2), 30, start, joint=keep) for keep in (None, True))
    assert light.joint is None and full.joint.shape == (2,) * 17
    assert light.ce_gap == pytest.approx(full.ce_gap, abs=1e-5)
    assert light.cce_gap == pytest.approx(qj.cce_gap(game, full.joint), abs=1e-5)
    assert "5 more" in str(light)


def test_memory_does_not_grow_with_the_steps():
    x = first_profile(START, RPS.shape)
    arguments = on_device((match_in(RPS, L.MWU(0.1), x, 0, None, None), x))

    def memory(steps):
        program = jax.jit(lambda *own: played(*own, 0, steps)).lower(*arguments).compile()
        used = program.memory_analysis()
        return used.temp_size_in_bytes + used.output_size_in_bytes

    assert memory(10**7) == memory(100)


@pytest.mark.parametrize(
    "rule",
    [
        L.MWU,
        pytest.param(L.OptimisticGradient, marks=pytest.mark.slow),
        pytest.param(lambda q: L.FTRL(0.3, L.QFamily(q / 0.3)), marks=pytest.mark.slow),
    ],
)
def test_gradients_match_differences(rule, float64):
    def regret(theta):
        game = qj.Game(CYCLING.payoffs + theta[0] * RPS.payoffs)
        start = (jnp.stack([theta[1], 0.8 - theta[1], 0.2]), START[1])
        return qj.learn(game, rule(theta[2]), 20, start).regret[0]

    theta, nudges = np.array([0.2, 0.5, 0.3]), 1e-6 * np.eye(3)
    values = jax.jit(jax.vmap(regret))(np.concatenate([theta + nudges, theta - nudges]))
    assert_allclose(jax.jit(jax.grad(regret))(theta), (values[:3] - values[3:]) / 2e-6, rtol=1e-5)


def test_a_run_passes_through_jit_and_vmap_and_bad_values_give_nan():
    learn = lambda step: qj.learn(RPS, L.MWU(step), 50, START, history=3)
    runs, one = jax.jit(jax.vmap(learn))(jnp.array([0.1, -1])), qj.learn(RPS, L.MWU(0.1), 50, START)
    assert_allclose(runs.joint[0], one.joint, atol=1e-6)
    assert_allclose(runs.history.regret[0, -1], one.regret, atol=1e-5)
    assert np.isnan([runs.regret[1, 0], runs.nash_gap[1], runs.best_gap[1], runs.ce_gap[1]]).all()


def test_a_concrete_run_may_lie_inside_jit():
    inside = jax.jit(lambda: qj.learn(RPS, L.MWU(0.1), 50, START).regret)()
    assert_allclose(inside, qj.learn(RPS, L.MWU(0.1), 50, START).regret, atol=1e-5)


def test_the_report_keeps_users_text_on_its_line():
    game = qj.Game(RPS.payoffs, title="a\x1b[2Jb", players=["one\ntwo", "three"])
    run = qj.learn(game, L.MWU(0.1), 10_000, START)
    assert "\x1b" not in str(run) and "one two" in str(run) and "93.39" in str(run)
    data = json.loads(json.dumps(run.to_dict(), allow_nan=False))
    assert (data["steps"], data["regret"], data["history"]) == (10_000, run.regret.tolist(), None)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: qj.learn(R, L.MWU(1)), "game must be made like"),
        (lambda: qj.learn(RPS, qj.QRD(1)), "learner must be made like"),
        (lambda: qj.learn(RPS, [L.MWU(1)] * 3), "one rule per player"),
        (lambda: qj.learn(RPS, L.MWU([1, 2, 3])), "step has 3 entries"),
        (lambda: qj.learn(RPS, L.MWU(1), 0), "steps must be between"),
        (lambda: qj.learn(RPS, L.MWU(1), 5, ([1, 1, 1], [1, 0, 0])), "add up to 1"),
        (lambda: qj.learn(RPS, L.MWU(1), 5, history=[6]), "between 0 and steps"),
        (lambda: qj.learn(RPS, L.MWU(1), 1e9, history=10**9), "the history would hold"),
        (lambda: qj.learn(RPS, L.LinearMWU(5), 50, START), "negative factor"),
        (lambda: qj.learn(RPS, L.ReplicatorMap(), 50, START), "negative factor"),
        (lambda: qj.learn(qj.Game(RPS.payoffs * 1e60), L.MWU(1), 5, START), "range of float32"),
        (lambda: qj.learn(qj.Game(RPS.payoffs * 1e-50), L.FictitiousPlay()), "scale them up"),
        (lambda: qj.learn_against([[0, 1e-50]], L.FictitiousPlay()), "scale them up"),
        (lambda: qj.learn_against([1, 2], L.MWU(1)), r"shape \(rounds, actions\)"),
        (lambda: qj.learn_against([[1, 2]], L.MWU(1), 2), "steps must be between 1 and 1"),
        (lambda: qj.learn_against(lambda t, x: x[:1], L.MWU(1), 2, [1, 0]), "must give shape"),
        (lambda: qj.cce_gap(RPS, np.eye(3)), "add up to 1"),
        (lambda: qj.ce_gap(RPS, np.eye(2) / 2), "the game's shape"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()

"""Learners through the pool, the classifier and sweeps."""

import jax.numpy as jnp
import numpy as np
import pytest
from learning_cases import RPS, SHAPLEY, UNIFORM, R
from numpy.testing import assert_allclose

import qrdjax as qj
from qrdjax import learners as L

slow = pytest.mark.slow
GAME, BEST = qj.games.coordination(2, 0), ([0, 1], [0, 1])


def differing(game, rule, flow, starts):
    ours, theirs = (np.hstack(qj.basins(game, own, starts).limits) for own in (rule, flow))
    return np.mean(~(abs(ours - theirs).max(1) < 1e-3))


def test_small_steps_of_mwu_approach_the_replicator():
    large, small, tiny = (differing(GAME, L.MWU(a), qj.QRD(1), 20_000) for a in (1, 0.1, 0.01))
    assert large > 3 * small > 9 * tiny and tiny < 5e-4


@slow
def test_gradient_ascent_has_the_flows_boundary_in_a_plane():
    """The boundary is an eigenvector of a linear field, and so of each step along that field."""
    assert differing(GAME, L.GradientAscent(0.1), qj.QRD(0), 20_000) < 2e-4


@slow
@pytest.mark.parametrize("rule, q", [(L.MWU, 1), (L.GradientAscent, 0)])
def test_small_steps_approach_the_flow_in_a_dense_game(rule, q):
    game = qj.Game.common_interest(np.random.default_rng(0).random((5, 5)))
    large, small, tiny = (differing(game, rule(a), qj.QRD(q), 20_000) for a in (1, 0.1, 0.01))
    print(f"{rule.__name__}: {large}, {small}, {tiny}")
    assert large > 3 * small > 9 * tiny and tiny < 2e-3


def test_compare_shows_what_the_step_does():
    result = qj.compare(GAME, [L.MWU(0.01), L.MWU(100)], starts=50_000)
    # Huge steps are best replies. Both players miss the better action at first with chance 1/9.
    assert result[0].share_of(BEST) == pytest.approx(0.7364, abs=0.006)
    assert result[1].share_of(BEST) > 0.8 and "MWU, step 100" in str(result)


@slow
@pytest.mark.parametrize("rule", [L.FictitiousPlay(), L.RegretMatching()], ids=["FP", "RM"])
def test_best_replies_miss_only_if_both_begin_wrong(rule):
    result = qj.basins(GAME, rule, 5000)
    x, y = result.starts
    assert result.share_of(BEST) == pytest.approx(
        1 - np.mean((x[:, 0] > 2 / 3) & (y[:, 0] > 2 / 3))
    )


@slow
def test_an_equilibrium_from_which_a_rule_leaps_is_not_its_limit():
    game = qj.Game.common_interest(np.eye(2))
    assert qj.basins(game, L.FictitiousPlay(), ([0.5, 0.5],) * 2).attractors[0].kind == "strict"
    assert qj.basins(game, L.MWU(0.1), ([0.5, 0.5],) * 2).attractors[0].kind == "unstable"


@pytest.mark.parametrize(
    "rule",
    [
        L.GradientAscent(1.5),
        pytest.param(L.FTRL(2, L.Euclidean()), marks=slow),
        pytest.param(L.MWU(20), marks=slow),
        pytest.param(L.LinearMWU(3), marks=slow),
        pytest.param(L.Extragradient(1), marks=slow),
        pytest.param(L.Alternating(L.MWU(5)), marks=slow),
        pytest.param(L.PerPlayer([L.FictitiousPlay(), L.GradientAscent(0.5)]), marks=slow),
        pytest.param(L.OptimisticMWU(2), marks=slow),
        pytest.param(L.MWU(lambda count: 5 / jnp.sqrt(1 + count)), marks=slow),
    ],
    ids=lambda rule: rule.describe(),
)
def test_limits_are_where_long_runs_end(rule):
    """At large steps too, and a certificate is used just where the rule has earned one."""
    game = qj.Game.common_interest(np.random.default_rng(1).random((4, 3)))
    result = qj.basins(game, rule, 1000)
    ends = np.hstack(qj.learn(game, rule, 3000, result.starts, joint=False).last)
    settled = result.labels >= 0
    assert settled.mean() > 0.9 and len(result.attractors) > 1
    assert_allclose(np.hstack(result.limits)[settled], ends[settled], atol=1e-3)
    assert (result.status == qj.Status.CERTIFIED).any() == (rule.promise is not None)


@slow
def test_divide_the_dollar():
    starts = 100_000
    result = qj.basins(qj.games.divide_the_dollar(), L.ReplicatorMap(), starts)
    least_demands = [1 + attractor.profile[0].nonzero()[0][0] for attractor in result.attractors]
    assert least_demands == [5, 4, 3, 2, 1] and result.unresolved < 1e-4
    for attractor, share in zip(
        result.attractors, [0.623, 0.273, 0.089, 0.015, 0.0004], strict=True
    ):
        error = np.sqrt(share * (1 - share) * (1 / starts + 1 / 50_000))
        assert attractor.share == pytest.approx(share, abs=3 * error)
    assert result.attractors[0].share == pytest.approx(0.62, abs=0.015)


@slow
@pytest.mark.parametrize(
    "demands, rule, share",
    [
        (np.arange(11), L.ReplicatorMap(), 0.616),
        (np.arange(1, 10), qj.QRD(1), 0.615),
        (np.arange(11), qj.QRD(1), 0.606),
        (np.array([10 / 3, 5, 20 / 3]), L.ReplicatorMap(), 0.735),
        (np.array([10 / 3, 5, 20 / 3]), qj.QRD(1), 0.720),
    ],
)
def test_other_ways_to_divide_the_dollar(demands, rule, share):
    game = qj.Game.one_population(demands[:, None] * (demands[:, None] + demands <= 10.001))
    assert qj.basins(game, rule, 50_000).share_of([demands == 5]) == pytest.approx(share, abs=0.008)


def test_stability_is_that_of_the_map_and_not_of_its_flow():
    links, half = qj.games.two_links([0.5, 0.5]), [[0.5, 0.5]]
    growth = lambda game, rule, at: qj.equilibria.stability(game, rule, at).growth
    assert_allclose([growth(links, L.MWU(a), half) for a in (7, 10)], np.log([0.75, 1.5]), 1e-5)
    turn, centre = 3 * 0.1**2, (np.ones(3) / 3,) * 2
    for rule, squared in [
        (L.GradientAscent(0.1), 1 + turn),
        (L.Extragradient(0.1), 1 - turn + turn**2),
        (L.OptimisticGradient(0.1), (1 + np.sqrt(1 - 4 * turn)) / 2),
        (L.Alternating(L.GradientAscent(0.1)), 1),
    ]:
        assert growth(RPS, rule, centre) == pytest.approx(np.log(squared) / 2, abs=1e-7)


def test_a_large_step_turns_a_limit_into_a_cycle():
    small, large = (qj.basins(qj.games.two_links([0.5, 0.5]), L.MWU(a), 200) for a in (7.9, 8.1))
    assert (small.share_of([[0.5, 0.5]]), large.no_limit) == (1, 1)
    assert_allclose(large.no_limit_average.profile, [[0.5, 0.5]], atol=1e-3)
    assert large.no_limit_average.window == pytest.approx((256, 512), rel=0.01)


@slow
def test_optimism_settles_where_mwu_cycles():
    plain, optimistic = (qj.basins(RPS, rule(0.1), 200) for rule in (L.MWU, L.OptimisticMWU))
    assert (plain.no_limit, optimistic.share_of((np.ones(3) / 3,) * 2)) == (1, 1)


@slow
@pytest.mark.parametrize("step, count", [(0.01, 60), (1e-4, 8)])
def test_a_spiral_that_is_too_slow_to_see_converges_in_a_zero_sum_game(step, count):
    starts = tuple(np.random.default_rng(0).dirichlet(np.full(3, 0.5), (2, count)))
    assert qj.basins(RPS, L.OptimisticMWU(step), starts).share_of(UNIFORM) == 1


@slow
def test_a_slow_spiral_without_a_proof_is_not_called_endless():
    starts = tuple(np.random.default_rng(0).dirichlet(np.full(3, 0.5), (2, 60)))
    nearly = qj.Game.bimatrix(R, 1e-6 * np.eye(3)[::-1] - R)
    result = qj.basins(nearly, L.OptimisticMWU(0.01), starts)
    assert result.no_limit == 0 < result.unresolved < 0.5
    # Round an equilibrium that repels, a cycle is still a cycle.
    result = qj.basins(SHAPLEY, L.OptimisticMWU(0.1), starts)
    assert result.no_limit > 0.4 and result.attractors == ()


def test_a_sweep_gives_what_basins_does():
    rules, values = [L.MWU(0.1), L.MWU(3)], [1.5, 4]
    table = qj.sweep(qj.games.coordination, rules, {"w": values, "beta": 0}, progress=False)
    assert table.step.tolist() == [0.1, 3] * 2
    for row, rule in zip(table.itertuples(), rules * 2, strict=True):
        alone = qj.basins(qj.games.coordination(row.w, 0), rule, 1000, row.seed)
        assert row.apoa == pytest.approx(alone.apoa)


@slow
@pytest.mark.parametrize("rule", [L.OptimisticGradient(0.3), L.LinearMWU(1), L.FictitiousPlay()])
def test_a_sweep_of_several_sizes(rule):
    build = lambda m, top: qj.games.diagonal(jnp.linspace(1, top, m))
    table = qj.sweep(build, rule, {"m": [3, 4], "top": [2.1, 3.3]}, static=["m"], progress=False)
    for row in table.itertuples():
        alone = qj.basins(build(row.m, row.top), rule, 1000, row.seed)
        assert row.apoa == pytest.approx(alone.apoa, abs=1e-3)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: qj.basins(GAME, L.FTPL(1)), "draws at random"),
        (lambda: qj.sweep("diagonal", L.Bandit(L.MWU(1)), {"m": 3}), "draws at random"),
        (lambda: qj.basins(RPS, L.ReplicatorMap()), "payoffs of at least 0"),
        (lambda: qj.basins(qj.Game(RPS.payoffs * 1e-50), L.FictitiousPlay()), "scale them up"),
        (lambda: qj.basins(RPS, L.LinearMWU(2)), "smaller step"),
        (lambda: qj.basins(GAME, L.MWU(1), tolerance=1e-3), "tolerance is for flows"),
        (lambda: qj.apoa(GAME, L.MWU(1)), "learns in rounds"),
        (lambda: qj.trajectory(GAME, L.MWU(1), BEST, 1), "learns in rounds"),
    ],
)
def test_what_has_no_answer_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()

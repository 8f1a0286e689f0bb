"""Each rule against values from an independent NumPy implementation, and against mathematics."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.special
from learning_cases import RPS, SHAPLEY, START, UNIFORM, R
from numpy.testing import assert_allclose, assert_array_equal

import qrdjax as qj
from qrdjax import learners as L
from qrdjax._arrays import on_device
from qrdjax._learners.base import Round
from qrdjax._learners.simplex import project, start_of
from qrdjax._learners.sums import Sum

# After two updates: x. After 10,000: the row's regret, the gap of the average, the last gap.
TABLE = [
    (L.MWU(0.1), [0.51612, 0.28092, 0.20297], 93.4, 1.1e-2, 2.0),
    (L.LinearMWU(0.1), [0.51617, 0.28080, 0.20303], 36.2, 4.0e-3, 1.8),
    (L.GradientAscent(0.1), [0.535, 0.241, 0.224], 3.11, 3.0e-4, 0.65),
    (L.Alternating(L.GradientAscent(0.1)), [0.5344, 0.2419, 0.2237], 72.9, 1.1e-5, 0.32),
    (L.OptimisticGradient(0.1), [0.540, 0.214, 0.246], 1.34, 1.3e-4, 0),
    (L.OptimisticMWU(0.1), [0.52228, 0.27251, 0.20520], 4.41, 4.4e-4, 0),
    (L.Extragradient(0.1), [0.52395, 0.24477, 0.23128], 1.37, 1.4e-4, 0),
    (L.FictitiousPlay("lowest"), [0, 0, 1], 96.7, 1.2e-2, 2.0),
    (L.RegretMatching(), [0, 0.05508, 0.94492], 94.2, 1.3e-2, 1.1),
    (L.RegretMatchingPlus(), [0, 0.21891, 0.78109], 35.7, 3.2e-3, 0.57),
]


@pytest.mark.parametrize("case", TABLE, ids=lambda case: case[0].describe())
def test_rock_paper_scissors(case):
    rule, third, regret, average_gap, last_gap = case
    assert_allclose(qj.learn(RPS, rule, 2, START).last[0], third, atol=6e-6)
    run = qj.learn(RPS, rule, 10_000, START)
    assert run.regret[0] == pytest.approx(regret, rel=4e-3)
    assert run.average_gap == pytest.approx(average_gap, rel=0.04)
    # The reference's last gap is that of the last profile played.
    assert qj.learn(RPS, rule, 9999, START).nash_gap == pytest.approx(last_gap, rel=0.04, abs=2e-7)
    # Each CCE gap is a regret, and in a zero-sum game their sum is the average's duality gap.
    gaps = qj.cce_gap(RPS, run.joint, per_player=True)
    assert_allclose(gaps, run.regret / 10_000, atol=2e-7)
    x, y = run.average
    assert gaps.sum() == pytest.approx((R @ y).max() - (x @ R).min(), abs=2e-7)


def test_alternation_gives_the_second_player_negative_regret():
    run = qj.learn(RPS, L.Alternating(L.GradientAscent(0.1)), 10_000, START)
    assert run.regret[1] == pytest.approx(-72.7, abs=0.06)


def pays_the_least_likely(count, x):
    return jnp.arange(5) == x.argmin()


@pytest.mark.parametrize(
    "rule, regret, bound",
    [
        (L.MWU(np.sqrt(8 * np.log(5) / 1e4)), 28.6, 89.7),
        (L.LinearMWU(np.sqrt(np.log(5) / 1e4)), 10.1, 254),
        (L.GradientAscent(np.sqrt(2 / 1e4)), 56.6, 141),
        (L.RegretMatching(), 40.0, 224),
        (L.RegretMatchingPlus(), 39.8, 224),
        (L.FictitiousPlay("lowest"), 4999.8, np.inf),
    ],
    ids=lambda value: getattr(value, "describe", str)(),
)
def test_regret_against_an_adversary(rule, regret, bound, float64):
    run = qj.learn_against(pays_the_least_likely, rule, 10_000, np.ones(5) / 5)
    assert run.regret[0] == pytest.approx(regret, rel=0.01)
    assert run.regret[0] < bound


@pytest.mark.parametrize("actions", [10, 17])
def test_gradient_ascent_on_a_table_is_the_plain_recursion(actions):
    table, x = np.random.default_rng(0).random((400, actions)), np.ones(actions) / actions
    run = qj.learn_against(table, L.GradientAscent(0.01))
    for u in table:
        z = x + 0.01 * u
        x = np.maximum(z - ((np.sort(z)[::-1].cumsum() - 1) / np.arange(1, actions + 1)).max(), 0)
    assert_allclose(run.last[0], x, atol=1e-6)


def test_a_random_adversary_is_its_table_for_each_key():
    adversary = lambda count, x: jax.random.uniform(jax.random.fold_in(key, count), (3,))
    for seed in range(2):
        key = jax.random.key(seed)
        table = jax.vmap(adversary, (0, None))(np.arange(50), None)
        runs = [qj.learn_against(one, L.MWU(0.1), 50, np.ones(3) / 3) for one in (adversary, table)]
        assert_allclose(runs[0].regret, runs[1].regret, rtol=1e-4)


@pytest.mark.parametrize("actions", [3, pytest.param(40, marks=pytest.mark.slow)])
def test_projection_is_optaxs(actions):
    z = np.random.default_rng(0).normal(size=(1, actions, 50)).round(1)
    z[0, :3, 0], z[0, 3:, 0] = (0.9, 0.5, -0.2), -9
    x = project(z, np.ones((1, actions, 1), bool))
    assert_allclose(x[0, :3, 0], [0.7, 0.3, 0], atol=1e-12)
    assert_allclose(x[0], jax.vmap(optax.projections.projection_simplex, 1, 1)(z[0]), atol=1e-6)


@pytest.mark.parametrize("q", [0, 0.3, 0.9999, 1, 1.5, 2, 6])
def test_the_q_family_chooses_the_maximiser(q):
    """At the maximiser, z − φ′(x) is the same for all live actions, and no greater for the rest."""
    z = np.random.default_rng(1).normal(size=(1, 200, 30)) * np.geomspace(1e-3, 30, 30)
    family = L.QFamily(q)
    x = family.choice(z, np.ones((1, 200, 1), bool))
    scores = scipy.special.boxcox(x, 1 - q)
    assert_allclose(family.scores(start_of(x)), scores, rtol=1e-9, atol=1e-12)
    slack = z - scores
    level = np.take_along_axis(slack, x.argmax(1)[None], 1)
    assert (np.where(x > 0, abs(slack - level), slack - level) < 1e-9 * (1 + abs(scores))).all()


@pytest.mark.parametrize("regulariser", [L.Entropy(), L.QFamily(1)], ids=["entropy", "q = 1"])
def test_ftrl_with_entropy_is_mwu(regulariser):
    ours, mwu = (qj.learn(RPS, rule, 300, START) for rule in (L.FTRL(0.1, regulariser), L.MWU(0.1)))
    assert_allclose(ours.last, mwu.last, atol=1e-5)


def test_ftrl_with_a_schedule_projects_the_scaled_totals():
    payoffs = np.random.default_rng(2).normal(size=(50, 4))
    rule = L.FTRL(lambda count: 1 / jnp.sqrt(count + 1), L.Euclidean())
    expected = optax.projections.projection_simplex(payoffs.sum(0) / np.sqrt(50))
    assert_allclose(qj.learn_against(payoffs + 1e9, rule).last[0], expected, atol=1e-6)


def test_mwu_follows_an_optax_schedule():
    payoffs, schedule = (
        np.random.default_rng(2).normal(size=(50, 4)),
        optax.linear_schedule(1, 0, 60),
    )
    run = qj.learn_against(payoffs, L.MWU(schedule))
    assert_allclose(
        run.last[0], scipy.special.softmax((1 - np.arange(50) / 60) @ payoffs), atol=1e-5
    )


def test_a_schedule_is_compiled_again_when_what_it_reads_changes():
    size = [0.1]
    schedule = lambda count: size[0]
    qj.learn(RPS, L.MWU(schedule), 5, START)
    size[0] = 0.7
    ours, constant = (qj.learn(RPS, L.MWU(step), 5, START) for step in (schedule, 0.7))
    assert_allclose(ours.last, constant.last, atol=1e-6)


def test_gumbel_noise_plays_the_softmax():
    run = qj.learn_against([[2, 0, -2]], L.FTPL(0.5), start=np.ones((20_000, 3)) / 3)
    assert set(np.unique(run.last[0])) == {0, 1}
    assert_allclose(run.last[0].mean(0), [0.665, 0.245, 0.090], atol=0.01)


def test_bandit_estimates_are_unbiased():
    """Small steps inside the simplex are linear in the estimates."""
    game = qj.Game(SHAPLEY.payoffs * [[[1]], [[2]]] + 1e9)
    starts = [np.tile(own, (40_000, 1)) for own in START]
    bandit = qj.learn(game, L.Bandit(L.GradientAscent(1e-3), 0), 4, starts, seed=1)
    # The first round only sets the level from which payoffs are measured.
    full = qj.learn(game, L.GradientAscent(1e-3), 3, START)
    assert_allclose(np.mean(bandit.last, 1), full.last, atol=8e-5)
    assert abs(np.array(full.last) - START).max() > 8e-4


def test_exp3_has_little_regret_and_follows_its_seed():
    payoffs = np.random.default_rng(3).random((20_000, 4)) < [0.3, 0.5, 0.7, 0.4]
    rule = L.Bandit(L.MWU(np.sqrt(2 * np.log(4) / (4 * 20_000))), 0)
    first, again, other = (qj.learn_against(payoffs, rule, seed=s).regret[0] for s in (0, 0, 1))
    assert first == again != other
    assert max(first, other) < np.sqrt(2 * 20_000 * 4 * np.log(4))


def vectors(payoffs, profile):
    subscripts = ["ijk,j,k->i", "ijk,i,k->j", "ijk,i,j->k"]
    return [np.einsum(subscripts[k], payoffs[k], *profile[:k], *profile[k + 1 :]) for k in range(3)]


def projected(z):
    return project(z[None], np.ones((1, len(z)), bool))[0]


def test_three_players_with_their_own_rules_and_sizes():
    payoffs = np.random.default_rng(4).normal(size=(3, 2, 4, 3))
    x = [np.ones(count) / count for count in (2, 4, 3)]
    for _ in range(20):
        u = vectors(payoffs, x)
        ahead = [projected(x[0] + 0.2 * u[0]), x[1], projected(x[2] + 0.3 * u[2])]
        v = vectors(payoffs, ahead)
        weights = scipy.special.softmax(np.log(x[1]) + 0.5 * u[1])
        x = [projected(x[0] + 0.2 * v[0]), weights, projected(x[2] + 0.3 * v[2])]
    outer = L.Extragradient([0.2, 0.3])
    run = qj.learn(qj.Game(payoffs), [outer, L.MWU(0.5), outer], 20)
    assert_allclose(np.concatenate(run.last), np.concatenate(x), atol=1e-5)


def test_three_players_in_turn():
    payoffs = np.random.default_rng(4).normal(size=(3, 2, 4, 3))
    x = [np.ones(count) / count for count in (2, 4, 3)]
    for k in [0, 1, 2] * 20:
        x[k] = projected(x[k] + 0.2 * vectors(payoffs, x)[k])
    run = qj.learn(qj.Game(payoffs), L.Alternating(L.GradientAscent(0.2)), 20)
    assert_allclose(np.concatenate(run.last), np.concatenate(x), atol=1e-5)


@pytest.mark.parametrize("level", [0, 1e6])
def test_the_replicator_map_reads_the_level_of_payoffs(level):
    (A, B), (x, y) = SHAPLEY.payoffs + level, np.array(START)
    steps = 10_000 if level else 10
    for _ in range(steps):
        x, y = x * (A @ y) / (x @ A @ y), y * (x @ B) / (x @ B @ y)
    run = qj.learn(qj.Game.bimatrix(A, B), L.ReplicatorMap(), steps, START)
    assert_allclose(run.last, (x, y), atol=1e-6)


@pytest.mark.parametrize("rule", [L.MWU, L.GradientAscent])
def test_steps_under_float32s_spacing_still_add_up(rule):
    tiny, larger = (qj.learn(RPS, rule(1e-2 / n), n, START).last for n in (10**6, 10**3))
    assert_allclose(tiny, larger, atol=5e-7)


def test_units_and_constants_change_nothing():
    plain = qj.learn(RPS, L.MWU(0.1), 500, START)
    other = qj.learn(qj.Game(RPS.payoffs * 1e-6 + 1e3), L.MWU(1e5), 500, START)
    assert_allclose(other.last, plain.last, atol=1e-4)
    assert_allclose(other.regret, 1e-6 * plain.regret, rtol=1e-4)


def first_rounds(n, last_round, rule=None):
    """The round in which fictitious play first reaches each payoff of the spiral."""
    game, start = qj.games.spiral(n), (np.eye(n)[-1], np.eye(n)[0])
    x, y = qj.learn(game, rule or L.FictitiousPlay(), last_round, start).counts
    stays, (rows, columns) = [], np.nonzero(game.payoffs[0])
    for index in np.argsort(game.payoffs[0][rows, columns]):
        stays.append(min(x[rows[index]], y[columns[index]]))
        x[rows[index]] -= stays[-1]
        y[columns[index]] -= stays[-1]
    return 1 + np.cumsum([0, *stays[:-1]]), stays[-1]


def test_the_spiral():
    expected = [[2, 0, 0, 3], [0, 6, 7, 0], [0, 5, 0, 4], [1, 0, 0, 0]]
    assert_array_equal(qj.games.spiral(4).payoffs, [expected] * 2)
    for n in (2, 4, 10):
        assert qj.equilibria.pure_equilibria(qj.games.spiral(n), strict=True).tolist() == [
            [n // 2 - 1, n // 2]
        ]
    assert first_rounds(4, 2000, L.FictitiousPlay("lowest"))[0][-1] == 990


@pytest.mark.parametrize("steps", [4_745_360, pytest.param(22_000_001, marks=pytest.mark.slow)])
def test_fictitious_play_counts_exactly_in_float32(steps):
    """The totals of payoffs pass 2²⁴, and in the longer run so do the counts."""
    rounds, last_stay = first_rounds(6, steps)
    assert rounds.tolist() == [1, 2, 4, 11, 39, 180, 1026, 6949, 54333, 480790, 4745360]
    assert last_stay == steps - 4745359


def phases(A):
    """Fictitious play from the corner, in integers.

    It gives each phase's actions, its last round, and the totals two rounds before its end.
    """
    A, own, played = A.astype(np.int64), np.array([len(A) - 1, 0]), 0
    totals = np.zeros((2, len(A)), np.int64)
    while True:
        u = np.stack([A[:, own[1]], A[own[0]]])
        gains, leads = u - u[[0, 1], own, None], totals[[0, 1], own, None] - totals
        if gains.max() == 0:
            return
        stay = (leads[gains > 0] // gains[gains > 0]).min() + 1
        totals, played = totals + stay * u, played + stay
        yield own, played, totals - 2 * u
        own = np.where(totals[[0, 1], own] == totals.max(1), own, totals.argmax(1))


@pytest.mark.slow
def test_the_spiral_of_eight_takes_a_hundred_billion_rounds():
    """That is more than a run may have, so the rule plays the last two rounds of each phase."""
    game, rule = qj.games.spiral(8), L.FictitiousPlay()
    payoffs, found = on_device(game.incentives), list(phases(game.payoffs[0]))
    firsts = [1] + [end + 1 for _, end, _ in found]
    assert firsts[-1] == 110_384_613_038
    assert first_rounds(8, firsts[10])[0][:11].tolist() == firsts[:11]
    following = [own for own, _, _ in found[1:]] + [[3, 4]]
    for (own, _, totals), after in list(zip(found, following, strict=True))[1:]:
        high = totals.astype(np.float32)
        totals = Sum(jnp.asarray(high), jnp.asarray(totals - high.astype(np.int64), jnp.float32))
        state = rule.init(start_of(jnp.eye(8)[own]), payoffs.mask)._replace(totals=totals)
        for expected in (own, after):
            round = Round(0, payoffs, rule.profile(state))
            state = rule.advance(state, round.vectors(round.x), round)
            assert_array_equal(rule.profile(state).argmax(1), expected)


def test_shapleys_cycle():
    start = (np.eye(3)[0],) * 2
    history = qj.learn(SHAPLEY, L.FictitiousPlay(), 100_000, start, history=100_001).history
    actions = np.argmax(history.last, -1).T
    changes = 1 + np.flatnonzero(np.diff(actions, axis=0).any(1))
    assert (changes[:9] + 1).tolist() == [2, 4, 8, 15, 27, 46, 75, 119, 185]
    assert actions[changes[:6]].tolist() == [[0, 1], [1, 1], [1, 2], [2, 2], [2, 0], [0, 0]]
    assert changes[-1] / changes[-2] == pytest.approx(1.46557, abs=1e-3)
    assert history.average_gap[changes[-1]] == pytest.approx(0.21676, abs=1e-3)
    assert history.regret[-1].max() / 100_000 < 1e-3


def test_fictitious_play_converges_in_hide_and_seek():
    run = qj.learn(qj.games.hide_and_seek(3), L.FictitiousPlay("lowest"), 100_000, START)
    assert_allclose(run.average, UNIFORM, atol=0.01)


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: L.MWU(0), "step must be above 0"),
        (lambda: L.MWU("fast"), "step must hold real numbers"),
        (lambda: L.MWU(lambda count: 1 if count else 2), "jax.numpy"),
        (lambda: L.MWU(lambda count: jnp.ones(2)), "one number"),
        (lambda: L.FTRL(0.1, 0.5), "regulariser must be made like"),
        (lambda: L.QFamily(-1), "q must be at least 0"),
        (lambda: L.FTPL(0.1, "white"), "noise must be one of"),
        (lambda: L.FictitiousPlay("random"), "ties must be one of"),
        (lambda: L.Bandit(L.Extragradient(0.1)), "one sampled payoff"),
        (lambda: L.Bandit(L.MWU(0.1), 2), "between 0 and 1"),
        (lambda: L.PerPlayer([L.Alternating(L.MWU(1))]), "round the list"),
        (lambda: qj.games.spiral(5), "even"),
    ],
)
def test_bad_rules_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()

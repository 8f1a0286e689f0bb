"""Classes of games, and the two solvers."""

import numpy as np
import pytest
import scipy.optimize
from learning_cases import CYCLING, RPS, SHAPLEY, R, random_rank_one
from numpy.testing import assert_allclose

import qrdjax as qj
from qrdjax import classes

THREE_EQUILIBRIA = qj.Game.bimatrix(np.eye(2), [[1, -2], [-1, 0]])


def test_rank_forgives_rounding_and_nothing_more():
    game = random_rank_one(30, 0)
    assert [classes.rank(own) for own in (RPS, THREE_EQUILIBRIA, SHAPLEY, game)] == [0, 1, 3, 1]
    assert classes.rank(qj.Game(game.payoffs.astype(np.float32))) == 1
    assert classes.rank(qj.Game(game.payoffs * 1e-20)) == 1
    payoffs = game.payoffs.copy()
    payoffs[0, 3, 4] += 1e-9
    assert classes.rank(qj.Game(payoffs)) == 2


def test_zero_sum_games():
    shifted = qj.Game(RPS.payoffs / 10 + 0.3)
    assert classes.is_zero_sum(RPS) and classes.is_zero_sum(qj.Game.one_population(R))
    assert classes.is_constant_sum(shifted) and not classes.is_zero_sum(shifted)
    assert not classes.is_constant_sum(SHAPLEY)
    A, (u, v) = (
        np.random.default_rng(0).normal(size=(4, 5)),
        ([1, 9, 4, 2, 7], [[3], [0], [8], [1]]),
    )
    hidden = qj.Game.bimatrix(A + u + 1e6, -3.7 * A + v)
    assert classes.is_strategically_zero_sum(hidden) and classes.rank(hidden) == 4
    assert classes.is_strategically_zero_sum(qj.Game.bimatrix(0 * A + u, 0 * A + v))
    for game in (SHAPLEY, qj.games.stag_hunt(), qj.Game.bimatrix(A, 0 * A), qj.Game([0 * A, A])):
        assert not classes.is_strategically_zero_sum(game)


def test_alignment():
    games = [qj.games.battle_of_the_sexes(), qj.Game.bimatrix(np.diag([3, 1]), np.eye(2)), RPS]
    assert_allclose(
        [classes.alignment(game) for game in games],
        [[1, 0, 1], [0.5, 0, 1], [-1, 0, 1]],
        atol=1e-14,
    )
    assert classes.alignment(SHAPLEY)[1:] == (pytest.approx(1.2247, abs=1e-4), False)


def test_decomposition():
    parts = classes.decompose(qj.Game.bimatrix(np.diag([3, 1]), np.eye(2)))
    assert_allclose(parts.table, [[1.25, -0.25], [-1.25, 0.25]])
    assert_allclose(parts.harmonic.payoffs[0], [[0.25, -0.25], [-0.25, 0.25]])
    assert_allclose(classes.decompose(RPS).harmonic.payoffs, RPS.payoffs)

    game = qj.Game(np.random.default_rng(0).normal(size=(2, 3, 5)))
    parts = classes.decompose(game)
    pieces = parts.potential, parts.harmonic, parts.nonstrategic
    assert_allclose(sum(piece.payoffs for piece in pieces), game.payoffs)
    moves = lambda A, B: np.r_[(A[:, None] - A).ravel(), (B[:, :, None] - B[:, None]).ravel()]
    system = np.transpose([moves(unit, unit) for unit in np.eye(15).reshape(15, 3, 5)])
    assert_allclose(
        parts.table.ravel(), np.linalg.lstsq(system, moves(*game.payoffs))[0], atol=1e-13
    )


def test_teams():
    won = np.zeros((2, 2, 2))
    won[0, 0, 1] = won[1, 1, 0] = 1
    game = qj.Game([won, won, -won])
    assert classes.teams(game) == ((0, 1), (2,))
    assert classes.is_adversarial_team_game(game) and not classes.is_team_game(game)
    # Without a shared coin, the team can be sure of only 1/4.
    p, q = np.meshgrid(*[np.linspace(0, 1, 101)] * 2)
    mixed = lambda p: np.stack([p, 1 - p], -1)
    against = [game.welfare((mixed(p), mixed(q), mixed(0 * p + r))) for r in (0, 1)]
    assert np.min(against, 0).max() == pytest.approx(0.25)
    table = np.random.default_rng(0).normal(size=(2,) * 4)
    pairs = qj.Game([table, -table, -table, table])
    assert classes.is_two_team_game(pairs) and not classes.is_adversarial_team_game(pairs)
    assert classes.is_team_game(qj.Game.common_interest(table))
    assert not classes.is_two_team_game(qj.Game([won, won, -2 * won]))


@pytest.mark.parametrize(
    "x, y, value", [([1, 0], [1, 0], 2), ([0, 1], [0, 1], -1), ([0.25, 0.75], [0.5, 0.5], -0.25)]
)
def test_equilibria_of_a_rank_one_game_solve_its_zero_sum_games(x, y, value):
    U = np.eye(2) - value * np.array([1, -1])
    assert qj.nash_gap(THREE_EQUILIBRIA, (x, y)) == qj.nash_gap(qj.Game([U, -U]), (x, y)) == 0


@pytest.mark.parametrize("polish", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize("n", [5, *(pytest.param(n, marks=pytest.mark.slow) for n in (10, 30))])
def test_random_rank_one_games_are_solved(n, polish):
    for seed in range(20):
        game = random_rank_one(n, seed)
        solution, (A, B) = qj.solve_rank_one(game, 1e-3, polish=polish), game.payoffs
        x, y = solution.profile
        gap = max((A @ y).max() - x @ A @ y, (x @ B).max() - x @ B @ y)
        assert solution.met and gap <= 1e-3 and solution.gap == pytest.approx(gap, abs=1e-12)


@pytest.mark.parametrize("seed", [2, 5, 13, 19])
def test_bisection_succeeds_where_plain_optimism_cycles(seed):
    game = random_rank_one(5, seed)
    assert qj.learn(game, qj.learners.OptimisticGradient(0.1), 50_000).best_gap > 0.01
    solution = qj.solve_rank_one(game, polish=False)
    path = solution.path
    assert solution.met and (np.diff(path.low) >= 0).all() and (np.diff(path.high) <= 0).all()
    assert_allclose(np.outer(solution.a, solution.b), game.payoffs.sum(0), atol=1e-14)
    assert path.response[-1] == pytest.approx(path.value[-1], abs=0.01)


@pytest.mark.parametrize(
    "payoffs",
    [
        random_rank_one(5, 2).payoffs * 1e6,
        random_rank_one(5, 2).payoffs.astype(np.float32),
        random_rank_one(5, 2).payoffs[:, :1],
        random_rank_one(5, 2).payoffs[:, :, :2],
        np.array([1, -1])[:, None, None] * random_rank_one(5, 2).payoffs[0],
        np.array([1, -1])[:, None, None] * random_rank_one(5, 2).payoffs[0] + 1e3,
        np.zeros((2, 5, 5)),
    ],
    ids=["large", "float32", "one row", "oblong", "zero-sum", "constant-sum", "zero"],
)
def test_awkward_rank_one_games(payoffs):
    solution = qj.solve_rank_one(qj.Game(payoffs), max_steps=100_000)
    assert solution.met and qj.nash_gap(qj.Game(payoffs), solution.profile) <= 1e-3


def test_solvers_say_when_they_miss():
    game = random_rank_one(30, 0)
    solution = qj.solve_rank_one(game, max_steps=50)
    assert (solution.met, solution.steps) == (False, 50)
    assert solution.gap == qj.nash_gap(game, solution.profile) > 1e-3
    found = qj.nash_or_strong_cce(CYCLING, strength=0.5, max_steps=2000)
    assert (found.kind, found.met, found.steps, found.gap) == (
        "neither",
        False,
        2000,
        found.nash_gap,
    )


@pytest.mark.parametrize(
    "game, message",
    [(SHAPLEY, "has rank 3"), (qj.Game(np.ones((3, 2, 2, 2))), "two players"), (R, "made like")],
)
def test_other_games_are_refused(game, message):
    with pytest.raises(ValueError, match=message):
        qj.solve_rank_one(game)


def test_optimism_ends_at_nash_in_a_zero_sum_game():
    game = qj.Game.bimatrix(CYCLING.payoffs[0], -CYCLING.payoffs[0])
    found = qj.nash_or_strong_cce(game, 1e-5)
    assert (found.kind, found.met) == ("nash", True)
    assert (
        found.gap == pytest.approx(qj.nash_gap(game, found.profile), abs=1e-12)
        and found.gap <= 1e-5
    )


def test_optimism_that_cycles_gives_a_strong_cce():
    found = qj.nash_or_strong_cce(CYCLING, step=0.1, max_steps=1000)
    assert (found.kind, found.met) == ("strong_cce", True)
    joint = [[0.159, 0.178, 0.005], [0.003, 0.161, 0.161], [0.164, 0.007, 0.161]]
    assert_allclose(found.joint, joint, atol=6e-4)
    assert_allclose(qj.cce_gap(CYCLING, found.joint, per_player=True), [-0.152, -0.161], atol=6e-4)
    assert_allclose((found.joint * CYCLING.payoffs).sum((1, 2)), [0.479, 0.503], atol=6e-4)
    assert_allclose([found.nash_gap, found.gap], [0.093, -0.152], atol=1e-3)
    assert found.run.average_gap == pytest.approx(0.10, abs=0.005)
    assert qj.nash_or_strong_cce(CYCLING).kind == "strong_cce"


def test_the_strongest_cce():
    A, B = CYCLING.payoffs
    gains = [(row - A).ravel() for row in A] + [(column[:, None] - B).ravel() for column in B.T]
    best = scipy.optimize.linprog(
        [0] * 9 + [-1], np.c_[gains, np.ones(6)], np.zeros(6), [[1] * 9 + [0]], [1]
    )
    assert qj.cce_gap(CYCLING, best.x[:9].reshape(3, 3)) == pytest.approx(-0.20833, abs=1e-5)

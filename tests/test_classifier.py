"""Every kind of limit is called by its name."""

import numpy as np
import pytest

import qrdjax as qj

PENNIES = qj.Game.bimatrix([[1, -1], [-1, 1]], [[-1, 1], [1, -1]])
ROCK_PAPER_SCISSORS = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]])
both_ends = pytest.mark.parametrize("q", [0, 1])


def kinds(result):
    return [attractor.kind for attractor in result.attractors]


def test_a_start_on_a_face_stays_on_it_only_if_q_is_at_least_1():
    game = qj.Game.symmetric([[4, 0], [6, 1]])
    starts = ([[1, 0], [1 - 1e-6, 1e-6], [1, 1e-80]],) * 2
    result = qj.basins(game, qj.QRD(1), starts=starts)
    assert kinds(result) == ["strict", "non_nash"]
    np.testing.assert_array_equal(result.limits[0], [[1, 0], [0, 1], [0, 1]])
    for q in (0, 0.5):
        assert qj.basins(game, qj.QRD(q), starts=starts).share_of(([0, 1], [0, 1])) == 1


@pytest.mark.parametrize("q", [0, 0.5, 1, 2])
@pytest.mark.parametrize(("A", "weight"), [([[5, 0], [3, 2]], 1 / 2), ([[1, 0], [0, 2]], 2 / 3)])
def test_a_start_on_an_unstable_equilibrium_stays_there(q, A, weight):
    profile = ([weight, 1 - weight],) * 2
    result = qj.basins(qj.Game.symmetric(A), qj.QRD(q), starts=profile)
    assert kinds(result) == ["unstable"]
    assert result.share_of(profile) == 1


@both_ends
def test_a_game_of_zeros_is_one_set_of_rest_points(q):
    result = qj.basins(qj.Game(np.zeros((2, 2, 2))), qj.QRD(q), starts=3000)
    assert kinds(result) == ["continuum"]
    np.testing.assert_allclose(result.limits, result.starts, atol=1e-6)
    assert np.isnan(result.apoa)


def test_a_game_with_one_profile():
    result = qj.basins(qj.Game(np.zeros((2, 1, 1))), qj.QRD(1), starts=10)
    np.testing.assert_array_equal(result.limits, np.ones((2, 10, 1)))
    assert np.isnan(result.apoa)


@both_ends
def test_a_weak_equilibrium_takes_only_the_start_on_it(q):
    game, weak = qj.Game.common_interest([[2, 0], [0, 0]]), ([0, 1], [0, 1])
    result = qj.basins(game, qj.QRD(q), starts=5000)
    assert (kinds(result), result.share_of(weak)) == (["strict"], 0)
    assert kinds(qj.basins(game, qj.QRD(q), starts=weak)) == ["weak"]


@both_ends
def test_an_orbit_that_only_creeps_to_a_weak_equilibrium_is_given_to_it(q):
    # Each player's first action gains only as far as the other still plays its second.
    result = qj.basins(qj.Game.common_interest([[1, 1], [1, 0]]), qj.QRD(q), starts=2000)
    assert (kinds(result), result.unresolved) == (["continuum"], 0)
    assert result.share_of(([1, 0], [0, 1])) == result.share_of(([0, 1], [1, 0])) == 1


@both_ends
def test_a_game_that_is_not_square(q):
    game = qj.Game.bimatrix([[3, 0, 1], [0, 2, 0]], [[2, 0, 1], [0, 3, 1]])
    result = qj.basins(game, qj.QRD(q), starts=5000)
    assert result.share_of(([1, 0], [1, 0, 0])) + result.share_of(([0, 1], [0, 1, 0])) == 1


@both_ends
def test_a_continuum_is_one_attractor_with_welfare_where_starts_land(q):
    game = qj.Game([[[2, 2], [0, 3]], [[2, 2], [0, -1]]], welfare=[[1, 0], [0, 0]])
    result = qj.basins(game, qj.QRD(q), starts=5000)
    assert (kinds(result), result.attractors[0].share) == (["continuum"], 1)
    x, y = result.limits
    assert x[:, 0].min() > 0.999 and y[:, 0].min() > 1 / 3 - 1e-3
    assert result.expected_welfare == pytest.approx(y[:, 0].mean(), abs=1e-4)
    assert result.expected_welfare_stderr == pytest.approx(y[:, 0].std() / 5000**0.5, rel=1e-2)
    assert result.attractors[0].welfare_stderr == pytest.approx(result.expected_welfare_stderr)
    assert "±" in next(line for line in repr(result).splitlines() if line.endswith("continuum"))
    assert result.average(lambda limit: limit[1][0]).value == pytest.approx(y[:, 0].mean())
    assert result.share_of(([1, 0], [0.34, 0.66])) == 1
    assert result.share_of(([1, 0], [0.2, 0.8])) == 0


def test_sobol_starts_narrow_the_error_of_a_continuums_welfare():
    game = qj.Game([[[2, 2], [0, 3]], [[2, 2], [0, -1]]], welfare=[[1, 0], [0, 0]])
    result = qj.basins(game, qj.QRD(1), 1024, distribution=qj.starts.Sobol())
    assert result.attractors[0].welfare_stderr == pytest.approx(result.expected_welfare_stderr)


def test_separate_continua_stay_apart():
    # The column player's last two actions are copies.
    game = qj.Game.common_interest([[1, 0, 0], [0, 1, 1]])
    assert sorted(kinds(qj.basins(game, qj.QRD(1), starts=2000))) == ["continuum", "strict"]
    game = qj.Game.common_interest([[1, 1, 0], [0, 0, 1], [0, 0, 1]])
    assert kinds(qj.basins(game, qj.QRD(1), starts=2000)) == ["continuum"] * 2


@both_ends
def test_matching_pennies_has_no_limit_and_stops_early(q):
    result = qj.basins(PENNIES, qj.QRD(q), starts=1_000_000)
    assert result.no_limit > 0.999
    assert result.count == len(result.labels) < 20_000 < result.requested
    average = result.no_limit_average
    np.testing.assert_allclose(average.profile, 0.5, atol=0.01)
    assert 0 < average.window[0] < average.window[1]
    assert np.isnan(result.apoa) and np.isnan(result.expected_welfare)


def test_cycles_of_two_populations_in_three_actions():
    result = qj.basins(qj.Game.symmetric(ROCK_PAPER_SCISSORS), qj.QRD(1), starts=500)
    assert (result.no_limit, result.attractors) == (1, ())
    np.testing.assert_allclose(result.no_limit_average.profile, 1 / 3, atol=0.01)
    # Shapley's game spirals out to a cycle of saddles, whose corners are not limits.
    shapley = qj.Game.bimatrix(np.roll(np.eye(3), 1, 0), np.roll(np.eye(3), 1, 1))
    assert qj.basins(shapley, qj.QRD(1), starts=500).no_limit > 0.99


@pytest.mark.parametrize("damping", [0.5, 0.03, 3e-3, 3e-4])
def test_a_spiral_converges_however_slowly(damping):
    game = qj.Game.one_population(ROCK_PAPER_SCISSORS + damping * (ROCK_PAPER_SCISSORS > 0))
    result = qj.basins(game, qj.QRD(1), starts=100)
    assert (kinds(result), result.share_of([[1 / 3] * 3])) == (["mixed"], 1)


@pytest.mark.parametrize("growth", [0.03, 1, 30])
def test_a_spiral_outwards_has_no_limit(growth):
    game = qj.Game.one_population(ROCK_PAPER_SCISSORS - growth * (ROCK_PAPER_SCISSORS < 0))
    assert qj.basins(game, qj.QRD(1), starts=100).no_limit == 1


def test_a_cycle_that_is_slowly_invaded_is_not_called_endless():
    A = np.zeros((4, 4))
    A[:3, :3], A[3] = ROCK_PAPER_SCISSORS, 0.01
    result = qj.basins(qj.Game.one_population(A), qj.QRD(1), starts=([[0.5, 0.3, 0.2, 1e-9]],))
    assert result.share_of([[0, 0, 0, 1]]) == 1


@both_ends
@pytest.mark.parametrize("penalty", [1e9, 1e18])
def test_a_forbidden_action_does_not_tie_the_others(q, penalty):
    A, B = np.zeros((2, 3, 3))
    A[:2, :2], B[:2, :2] = PENNIES.payoffs
    A[2] = B[:, 2] = -penalty
    assert qj.basins(qj.Game.bimatrix(A, B), qj.QRD(q), starts=5).attractors == ()


def test_one_players_stakes_do_not_tie_the_others_payoffs():
    game = qj.Game(PENNIES.payoffs * np.array([1e9, 1])[:, None, None])
    assert qj.basins(game, qj.QRD(1), starts=5).attractors == ()


@pytest.mark.parametrize(("level", "error"), [(2, 1e-7), (0, 0.1 + 0.2 - 0.3)])
def test_rounding_does_not_break_a_continuum(level, error):
    B = np.array([[0, 0], [-2, -3]]) + level + [[0, error], [0, 0]]
    result = qj.basins(qj.Game.bimatrix([[2, 2], [0, 3]], B), qj.QRD(1), starts=200)
    assert (kinds(result), result.unresolved) == (["continuum"], 0)


def test_dying_actions_leave_no_trace_in_the_welfare_of_a_continuum():
    result = qj.basins(qj.Game.common_interest([[1, 1], [1, 0]]), qj.QRD(1), starts=2000)
    assert result.apoa == pytest.approx(1, abs=1e-12)

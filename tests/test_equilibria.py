"""Finding equilibria, against Nashpy, exact arithmetic and closed forms."""

import itertools
from fractions import Fraction

import jax
import jax.numpy as jnp
import nashpy
import numpy as np
import pytest
import scipy.linalg

import qrdjax as qj
from qrdjax import equilibria as eq

S = np.array([[5.0, 0], [3, 2]])
CHANGES = [lambda A: A - 10, lambda A: A + 1e9, lambda A: A * 1e-9, lambda A: A * 1e9]
CHANGES += [lambda A: A / 3 + 1e9, lambda A: A * 0.1 + 0.7]


def points(found):
    return np.concatenate(found.profiles, 1)


def assert_same_points(ours, theirs, tolerance=1e-8):
    assert len(ours) == len(theirs)
    apart = abs(np.asarray(ours)[:, None] - np.asarray(theirs, float)).max(2)
    assert max(apart.min(0).max(), apart.min(1).max()) < tolerance


def solve_exactly(rows):
    """Gauss-Jordan elimination on an augmented matrix; None if it is singular."""
    rows = [[Fraction(int(entry)) for entry in row] for row in rows]
    for i in range(len(rows)):
        pivot = next((j for j in range(i, len(rows)) if rows[j][i]), None)
        if pivot is None:
            return None
        rows[i], rows[pivot] = rows[pivot], rows[i]
        top = [entry / rows[i][i] for entry in rows[i]]
        rows = [[a - row[i] * b for a, b in zip(row, top, strict=True)] for row in rows]
        rows[i] = top
    return [row[-1] for row in rows]


def exact_vertices(A):
    """Each vertex of {y ≥ 0, Ay ≤ 1} for whole A made positive, with its support and tight rows."""
    A = A - A.min() + 1
    bounds = np.block([[A, np.ones((len(A), 1))], [np.eye(A.shape[1], A.shape[1] + 1)]])
    found = {}
    for tight in itertools.combinations(bounds, A.shape[1]):
        y = solve_exactly(tight)
        if y and any(y) and min(y) >= 0 and max(pay := A.astype(object) @ y) <= 1:
            mix = tuple(weight / sum(y) for weight in y)
            found[mix] = set(np.flatnonzero(y)), set(np.flatnonzero(pay == 1))
    return found


def exact_equilibria(A, B):
    rows, columns = exact_vertices(B.T), exact_vertices(A)
    extreme = [
        x + y
        for x, (played, replies) in rows.items()
        for y, (answered, best) in columns.items()
        if played <= best and answered <= replies
    ]
    return extreme, any(len(b) > len(a) for a, b in [*rows.values(), *columns.values()])


@pytest.mark.parametrize("shape", [(2, 2), (2, 5), (3, 3), (4, 3), (4, 4), (5, 6), (6, 6)])
def test_random_games_agree_with_nashpy(shape):
    random = np.random.default_rng(shape)
    for A, B in random.normal(size=(10, 2, *shape)):
        found = eq.nash_equilibria(qj.Game.bimatrix(A, B))
        # Nashpy's support enumeration compares floats exactly, and loses some equilibria.
        theirs = nashpy.Game(A - A.min() + 1, B - B.min() + 1).vertex_enumeration()
        assert_same_points(points(found), [np.concatenate(pair) for pair in theirs])
        assert found.complete and found.degenerate is False
        assert all(equilibrium.regular for equilibrium in found)


@pytest.mark.parametrize("seed", range(30))
def test_degenerate_games_agree_with_exact_arithmetic_in_any_units(seed):
    random = np.random.default_rng(seed)
    A, B = random.integers(0, 3 + seed % 3, size=(2, *random.integers(2, 5, 2)))
    extreme, degenerate = exact_equilibria(A, B)
    for change in [lambda A: A, *CHANGES]:
        found = eq.nash_equilibria(qj.Game.bimatrix(change(A), change(B)))
        assert_same_points(points(found), extreme, 1e-5)
        assert found.complete and found.degenerate == degenerate


@pytest.mark.parametrize("seed", range(20))
def test_one_population_agrees_with_exact_arithmetic(seed):
    A = np.random.default_rng(seed).integers(0, 3 + seed % 5, size=(2 + seed % 3,) * 2)
    symmetric = [x for x, (played, best) in exact_vertices(A).items() if played <= best]
    found = eq.nash_equilibria(qj.Game.one_population(A / 10))
    assert_same_points(points(found), symmetric)
    assert found.complete


def test_the_identity_has_an_equilibrium_on_every_support():
    assert len(eq.nash_equilibria(qj.games.diagonal(np.ones(6)))) == 63
    assert len(eq.nash_equilibria(qj.Game.one_population(np.eye(13)))) == 2**13 - 1


def test_a_continuum_is_one_component_with_its_ends():
    found = eq.nash_equilibria(qj.Game.bimatrix([[2, 2], [0, 3]], [[2, 2], [0, -1]]))
    assert_same_points(points(found), [[1, 0, 1, 0], [1, 0, 1 / 3, 2 / 3]])
    assert found.degenerate and found.components == ((0, 1),)


def test_payoffs_of_very_different_sizes_are_told_apart():
    found = eq.nash_equilibria(qj.games.diagonal([1e-12, 1, 20]))
    assert len(found) == 7 and found.degenerate is False
    forbidden = np.array([[5.5, 0, 9], [3, 2, 9], [-1e18, -1e18, -1e18]])
    found = eq.nash_equilibria(qj.Game.symmetric(forbidden))
    assert [equilibrium.strict for equilibrium in found] == [True, False, True]


def test_an_ill_conditioned_game_keeps_its_one_equilibrium():
    # Its condition number is 1e10. Both players are indifferent at the Hilbert matrix's row sums.
    A, sums = scipy.linalg.invhilbert(8), scipy.linalg.hilbert(8).sum(1)
    found = eq.nash_equilibria(qj.Game.bimatrix(A, -A))
    assert_same_points(points(found), [np.tile(sums / sums.sum(), 2)], 1e-6)


@pytest.mark.parametrize("shape", [(4,), (1, 1), (2, 3), (3, 2, 4), (2, 2, 2, 2)])
def test_pure_equilibria_follow_the_definition(shape):
    for payoffs in np.random.default_rng(0).integers(0, 3, size=(5, len(shape), *shape)):
        weak, strict = [], []
        for at in np.ndindex(shape):
            lines = [own[at[:k] + (slice(None),) + at[k + 1 :]] for k, own in enumerate(payoffs)]
            if all(line[a] == line.max() for line, a in zip(lines, at, strict=True)):
                weak.append(list(at))
                strict += [list(at)] * all((line == line.max()).sum() == 1 for line in lines)
        game = qj.Game(payoffs)
        assert eq.pure_equilibria(game).tolist() == weak
        assert eq.pure_equilibria(game, strict=True).tolist() == strict
        assert eq.nash_equilibria(game, quick=True).is_pure.sum() == len(weak)


def test_three_players_get_mixed_equilibria_but_no_claim_of_completeness():
    A = np.zeros((2, 2, 2))
    A[0, 0, 0], A[1, 1, 1] = 1, 4
    found = eq.nash_equilibria(qj.Game.common_interest(A))
    assert_same_points(points(found), [[1, 0] * 3, [0, 1] * 3, [2 / 3, 1 / 3] * 3])
    assert not found.complete and "mixed" in found.left_out and found.components is None


def test_dominated_actions_are_removed_to_reach_larger_games():
    payoffs = np.random.default_rng(0).normal(size=(3, 3, 2, 3))
    payoffs[1, :, 1] += 10
    found = eq.nash_equilibria(qj.Game(payoffs))
    pair = eq.nash_equilibria(qj.Game(payoffs[::2, :, 1]))
    assert found.complete and (found.profiles[1] == [0, 1]).all()
    assert_same_points(np.delete(points(found), [3, 4], 1), points(pair))

    A = np.full((30, 30), -1.0)
    A[:2], A[:2, :2] = 1, S
    found = eq.nash_equilibria(qj.Game.symmetric(A))
    assert found.complete and len(found) == 3


def test_past_the_limit_it_says_what_is_left_out():
    found = eq.nash_equilibria(qj.games.diagonal(np.arange(1.0, 15)), quick=True)
    assert not found.complete and found.degenerate is None and len(found) >= 14
    assert "more than" in found.left_out or "mixed" in found.left_out
    huge = qj.games.diagonal(np.arange(1.0, 5001))
    with pytest.raises(ValueError, match="limit"):
        eq.pure_equilibria(huge)
    found = eq.nash_equilibria(huge)
    assert "search" in found.left_out and len(found) and all(e.strict for e in found)


def test_restricted_equilibria_are_those_of_all_restrictions():
    A, B = np.random.default_rng(1).normal(size=(2, 3, 4))
    subsets = lambda n: [s for k in range(n) for s in itertools.combinations(range(n), k + 1)]
    expected = set()
    for rows, columns in itertools.product(subsets(3), subsets(4)):
        part = np.ix_(rows, columns)
        for x, y in (e.profile for e in eq.nash_equilibria(qj.Game.bimatrix(A[part], B[part]))):
            point = np.zeros(7)
            point[list(rows)], point[3 + np.array(columns)] = x, y
            expected.add(tuple(point.round(9)))
    game = qj.Game.bimatrix(A, B)
    found = eq.restricted_equilibria(game)
    assert_same_points(points(found), list(expected))
    assert [e.nash for e in found] == (qj.nash_gap(game, found.profiles) < 1e-12).tolist()


def test_structured_games_agree_with_their_dense_form():
    for game in (qj.games.risky_diagonal([1, 2, 3], 1.5), qj.games.diagonal([3, 1, -2])):
        assert_same_points(*(points(eq.nash_equilibria(g)) for g in (game, qj.Game(game.payoffs))))


def test_nash_gap_in_the_games_units_on_batches_and_non_square_games():
    game = qj.Game.bimatrix([[3, 0, 1], [0, 2, 0]], np.array([[2, 0, 1], [0, 3, 1]]) - 10)
    x, y = [[1, 0], [1, 0], [0.5, 0.5]], [[1, 0, 0], [0, 0, 1], [0, 1, 0]]
    assert qj.nash_gap(game, (x, y)) == pytest.approx([0, 1, 1])
    assert qj.nash_gap(qj.Game.one_population([[-1, 2], [0, 1]]), ([0, 1],)) == 1
    with pytest.raises(ValueError, match="profile"):
        qj.nash_gap(game, ([0.7, 0.6], [1, 0, 0]))


def test_nash_gap_under_transformations():
    game, other = qj.Game.symmetric(S + 1e9), [0.0, 1.0]
    gap = jax.jit(jax.vmap(lambda x: qj.nash_gap(game, (x, other))))
    values = gap(jnp.array([[1.0, 0], [0, 1], [0.7, 0.6]]))
    assert values[:2] == pytest.approx([2, 0]) and np.isnan(values[2])
    in_w = lambda w: qj.nash_gap(qj.games.coordination(w, 0.0), ([1, 0], [0.25, 0.75]))
    assert jax.jit(jax.grad(in_w))(3.0) == pytest.approx(0.75)


def test_bad_games_are_refused():
    with pytest.raises(ValueError, match="game must be made like"):
        eq.nash_equilibria(S)
    with pytest.raises(ValueError, match="concrete"):
        jax.eval_shape(lambda w: eq.prices(qj.games.coordination(w, 0.0)).anarchy, 2.0)

"""Labels with default settings, against the independent integration in reference.py."""

import itertools

import numpy as np
import pytest
import reference
from scipy.integrate import quad
from scipy.optimize import brentq

import qrdjax as qj

QS = [0, 0.3, 1, 2]
GAP = 1e-3
SMALL_SHAPES = [(3, 4), (2, 3, 2)]
FULL_SHAPES = [*SMALL_SHAPES, (5, 5), (8, 3), (10, 10), (3, 3, 3), (4, 2, 5)]
FULL_STARTS = 400


def strict_equilibria(potential):
    best = [potential == potential.max(axis, keepdims=True) for axis in range(potential.ndim)]
    return [tuple(actions) for actions in np.argwhere(np.all(best, axis=0))]


def no_ties(potential, rng):
    return potential


def shallow_equilibria(potential, rng):
    """Each equilibrium gets a deviation that loses only GAP."""
    for actions in strict_equilibria(potential):
        player, deviation = rng.integers(potential.ndim), list(actions)
        size = potential.shape[player]
        deviation[player] = (actions[player] + rng.integers(1, size)) % size
        potential[tuple(deviation)] = potential[actions] - GAP
    return potential


def twin_actions(potential, rng):
    """The player with the most actions gets one within GAP of its best, whatever the others do."""
    player = np.argmax(potential.shape)
    best = np.unravel_index(potential.argmax(), potential.shape)[player]
    rows = np.moveaxis(potential, player, 0)
    rows[best - 1] = rows[best] + GAP * rng.choice([-1, 1], rows[best].shape)
    return potential


TIES = [no_ties, shallow_equilibria, twin_actions]


def potential_game(shape, ties, rng):
    """Payoffs with an exact potential and several strict equilibria, so that labels can differ."""
    while len(strict_equilibria(potential := ties(rng.uniform(size=shape), rng))) < 2:
        pass
    # Each player also gets something that depends on the others' actions alone.
    extra = lambda player: rng.uniform(size=shape).take([0], player)
    return np.stack([potential + extra(player) for player in range(len(shape))])


def labelled_by_qrdjax(payoffs, q, starts):
    result = qj.basins(qj.Game(payoffs), qj.QRD(q), starts=starts)
    none = [reference.UNRESOLVED] * len(starts)
    ends = [
        [vector.argmax() for vector in attractor.profile] if attractor.kind == "strict" else none
        for attractor in result.attractors
    ]
    return np.array([*ends, none])[result.labels]


def count_wrong(q, shapes, count, seed):
    """Wrong labels among `count` starts, for each shape and kind of tie."""
    wrong = {}
    for shape, ties in itertools.product(shapes, TIES):
        rng = np.random.default_rng([seed, QS.index(q), TIES.index(ties), *shape])
        payoffs = potential_game(shape, ties, rng)
        starts = tuple(rng.dirichlet(np.ones(size), count) for size in shape)
        expected = reference.limits(payoffs, q, starts)
        assert (expected != reference.UNRESOLVED).all()
        differs = (labelled_by_qrdjax(payoffs, q, starts) != expected).any(1)
        wrong[shape, ties.__name__] = int(differs.sum())
    return wrong


@pytest.mark.parametrize("q", QS)
def test_labels_match_the_reference(q):
    # Too few starts to show 1 in 1,000, but at that rate two wrong ones have a chance of 5%.
    wrong = count_wrong(q, SMALL_SHAPES, 60, seed=0)
    assert sum(wrong.values()) <= 1, wrong


@pytest.mark.slow
@pytest.mark.parametrize("q", QS)
def test_at_most_one_label_in_a_thousand_is_wrong(q, capsys):
    wrong = count_wrong(q, FULL_SHAPES, FULL_STARTS, seed=1)
    errors, total = sum(wrong.values()), len(wrong) * FULL_STARTS
    where = {key: count for key, count in wrong.items() if count}
    with capsys.disabled():
        print(f"\nq = {q}: {errors} of {total:,} labels wrong ({errors / total:.1e})", where or "")
    assert errors <= total / 1000, where


@pytest.mark.parametrize("q", QS)
def test_reference_finds_the_exact_basin_boundary_of_a_stag_hunt(q):
    """With α the mixed equilibrium, the boundary is ψ(x) = ψ(y) on opposite sides of α."""
    matrix, alpha = np.array([[1, 0], [0, 2]]), 2 / 3
    psi = lambda x: quad(lambda s: (s - alpha) * (s**-q + (1 - s) ** -q), alpha, x)[0]
    for y in (0.7, 0.8, 0.9):
        x = brentq(lambda x, y=y: psi(x) - psi(y), 0.01, alpha, xtol=1e-12)
        starts = [[x + 1e-6, 1 - x - 1e-6], [x - 1e-6, 1 - x + 1e-6]], [[y, 1 - y]] * 2
        ends = reference.limits([matrix, matrix.T], q, starts)
        np.testing.assert_array_equal(ends, [[0, 0], [1, 1]])


@pytest.mark.parametrize("q", [0, 0.3, 0.8])
def test_reference_lets_an_action_die_and_return_on_time(q):
    """The column player drifts right whatever happens, so the top row first loses, then pays."""
    payoffs = [[[-1, 1], [0, 0]], [[0, 0.05], [0, 0.05]]]
    orbits, start = reference.Orbits(payoffs, q), [0.01, 0.99, 0.9, 0.1]
    # The time at which the column player reaches ½, and the top row starts to pay.
    turn = quad(lambda y: (y**-q + (1 - y) ** -q) / 0.05, 0.1, 0.5)[0]
    assert orbits.at(start, turn - 1e-3)[0] < 1e-100
    # From then on x^(1−q) is the integral of (1 − q)·(2y − 1), halved at q = 0 by the mean.
    speed, later = 0.05 / 2 ** (q + 1), 0.01
    expected = (1 - q) * speed * later**2 / (2 if q == 0 else 1)
    assert orbits.at(start, turn + later)[0] ** (1 - q) == pytest.approx(expected, rel=0.02)


def test_reference_does_not_guess_where_there_is_no_strict_equilibrium(monkeypatch):
    monkeypatch.setattr(reference, "MAX_STEPS", 200)
    pennies = np.array([[1, -1], [-1, 1]])
    ends = reference.limits([pennies, -pennies], 1, ([[0.999, 0.001]], [[0.999, 0.001]]))
    assert (ends == reference.UNRESOLVED).all()

"""Values from the literature, and small games whose answers are known by heart."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import qrdjax as qj
from qrdjax._learners import simplex
from qrdjax.equilibria import _faces

SECOND = ([0, 1], [0, 1])


@pytest.mark.parametrize(
    ("w", "share", "apoa"),
    [
        (1.5, 0.644984, 1.134222),
        (2, 0.736400, 1.151808),
        (3, 0.839049, 1.120198),
        (10, 0.975147, 1.022879),
    ],
)
def test_replicator_basins_of_two_by_two_coordination(w, share, apoa):
    """The values are by quadrature. The bounds are those of Panageas and Piliouras (2016)."""
    game = qj.games.coordination(w, 0)
    result = qj.basins(game, qj.QRD(1), starts=200_000)
    assert abs(result.share_of(SECOND) - share) < 3 * result.attractors[0].stderr
    assert abs(result.apoa - apoa) < 3 * result.apoa_stderr
    low, high = result.apoa_interval
    assert w * (w + 1) ** 2 / (w * (w + 1) ** 2 - 2 * w + 2) < low
    assert high < (w**2 + w) / (w**2 + 1)


def test_the_worst_coordination_game_for_the_replicator(float64):
    apoa = lambda w: float(qj.theory.apoa(qj.games.coordination(w, 0), 1))
    worst = minimize_scalar(lambda w: -apoa(w), bounds=(1, 10))
    assert worst.x == pytest.approx(1.917, abs=1e-3)
    assert -worst.fun == pytest.approx(1.15223, abs=1e-5)


def test_the_stag_hunt_splits_along_its_published_boundary():
    result = qj.basins(qj.Game.symmetric([[5, 0], [4, 2]]), qj.QRD(1), starts=5000)
    row, column = (x[:, 0] for x in result.starts)
    margin = column - (1 - row + np.sqrt(1 + 2 * row - 3 * row**2)) / 2
    clear = abs(margin) > 1e-3
    assert clear.mean() > 0.99
    np.testing.assert_array_equal(result.limits[0][clear, 0], margin[clear] > 0)


@pytest.mark.parametrize("q", [0, 0.5, 1, 2])
@pytest.mark.parametrize("A", [[[5, 0], [3, 2]], [[2, 3], [0, 5]]])
def test_an_even_stag_hunt_in_either_order(A, q):
    result = qj.basins(qj.Game.symmetric(A), qj.QRD(q), starts=50_000)
    assert abs(result.share_of(SECOND) - 0.5) < 3 * result.attractors[0].stderr
    assert abs(result.expected_welfare - 7) < 3 * result.expected_welfare_stderr
    assert result.optimum == 10


@pytest.mark.parametrize("project", [_faces.project, simplex.project])
def test_projection_is_not_clipping(project):
    projected = project(np.array([[0.9, 0.4, -0.3]])[..., None], np.ones((1, 3, 1), bool))
    np.testing.assert_allclose(projected.ravel(), [0.75, 0.25, 0], atol=1e-7)


def test_a_six_by_six_game_with_75_equilibria():
    """Von Stengel (1999): two dual cyclic polytopes, one with neighbouring facets swapped."""
    angles = np.outer(2 * np.pi * np.arange(12) / 12, [1, 2, 3])
    facets = np.hstack([np.cos(angles), np.sin(angles)])
    swapped = facets[np.arange(12) ^ 1]

    def payoffs(replies, own):
        # In coordinates where the polytope is x ≥ 0 and Mx ≤ 1.
        weights = replies @ np.linalg.inv(own)
        return weights / (weights.sum(1, keepdims=True) - 1)

    A, B = payoffs(swapped[:6], swapped[6:]), payoffs(facets[6:], facets[:6]).T
    found = qj.equilibria.nash_equilibria(qj.Game.bimatrix(A, B))
    assert (len(found), found.complete, found.degenerate) == (75, True, False)

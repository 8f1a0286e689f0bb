"""Four studies in game design, in small form."""

import exact_coordination as exact
import numpy as np
import pytest

import qrdjax as qj
from benchmarks import gradients as benchmark


def test_the_worst_coordination_game_for_gradient_descent_meets_the_bound():
    def build(point):
        w, alpha = point
        return qj.games.coordination(w, w + 1 - w / alpha), qj.QRD(0)

    bounds = ([1.5, 0.5], [50, 0.95])
    found = qj.search(build, [3, 0.8], maximise=True, bounds=bounds, steps=40, starts=1024)
    assert found.parameters == pytest.approx([50, 0.5], rel=0.01)  # α = ½ is β = 1 − w
    assert abs(found.score.value - 2 * 50 / 51) < 3 * found.score.stderr < 0.02


@pytest.mark.slow
def test_least_transfers_make_the_efficient_equilibrium_win():
    assert benchmark.share(np.zeros((2, 5)), 10_000) < 0.05
    sizes, rivals = [], []
    for seed in range(5):
        found = benchmark.gradient_search(steps=60, starts=2048, final_starts=20_000, seed=seed)
        assert found.reached_target and benchmark.share(found.parameters, 10_000, seed=99) > 0.89
        assert benchmark.share(0.95 * found.parameters, 10_000) < 0.9
        # The benchmark gives the two the same time. In it, a step takes as long as five tries.
        rival = benchmark.random_search(lambda tries: tries < 5 * 60, 2048, seed)
        sizes.append(found.size)
        rivals.append(np.linalg.norm(rival))
    assert np.mean(sizes) < np.mean(rivals)


@pytest.mark.slow
def test_tolls_lower_the_apoa_of_a_congestion_game():
    # Each player has a short route, and a long one across the other's. Both long is a trap.
    def build(tolls):
        routes = [[[0], [1, 2]], [[1], [0, 3]]]
        return qj.games.congestion(routes, [1, 1, 0, 0], [0, 0, 0.4, 0.4], tolls=tolls), qj.QRD(1)

    found = qj.search(build, np.zeros(4), bounds=(0, 0.15), steps=15, starts=1024)
    assert found.parameters[2:] == pytest.approx([0.15, 0.15])
    untolled = qj.apoa(*build(np.zeros(4)), with_error=True)
    assert 1 < found.score.high < untolled.low - 0.03


def test_the_best_q_lies_between_the_ends():
    A, B = [[13, 0], [10, 1]], [[11, 10], [0, 5]]
    build = lambda q: (qj.Game.bimatrix(A, B), qj.QRD(q))
    found = qj.search(build, 3.5, bounds=(0, 4), steps=25, starts=2048)
    assert 1.5 < found.parameters < 2
    assert exact.apoa(A, B, found.parameters) == pytest.approx(1.8389, abs=1e-3)
    assert abs(found.score.value - 1.8389) < 3 * found.score.stderr

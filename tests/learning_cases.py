"""The games and starts that the tests of learning share, so that they share compilations."""

import numpy as np

import qrdjax as qj

R = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]])
SHIFT = np.array([[0, 1, 0], [0, 0, 1], [1, 0, 0]])
RPS = qj.Game.bimatrix(R, -R)
SHAPLEY = qj.Game.bimatrix(np.eye(3), SHIFT)
# Its only Nash equilibrium is x uniform, y = (1/4, 1/2, 1/4), and its cycles pay better.
CYCLING = qj.Game.bimatrix([[1, 0, 0], [-1, 1, 0], [0, 0, 1]], SHIFT)
START = ([0.5, 0.3, 0.2], [0.2, 0.3, 0.5])
UNIFORM = (np.ones(3) / 3,) * 2


def random_rank_one(n, seed):
    random = np.random.default_rng(seed)
    A, a, b = (random.uniform(-1, 1, shape) for shape in ((n, n), n, n))
    return qj.Game.bimatrix(A, np.outer(a, b) - A)

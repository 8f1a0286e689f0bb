"""Exact basins of 2×2 coordination games, from the invariant of the q-replicator dynamics.

With x and y the weights on the second action, the row player prefers it when y > b, and the
column player when x > a. Then ẋ = r·m(x)·(y − b) and ẏ = c·m(y)·(x − a), where
m(x) = x^q (1 − x)^q / (x^q + (1 − x)^q). The boundary between the basins is the falling branch
of c·ψ_a(x) = r·ψ_b(y), with ψ_a(x) the integral from a to x of (s − a)/m(s).
"""

import numpy as np
import scipy.integrate
import scipy.optimize
import scipy.special


def share(A, B, q, cdf=lambda x: x, density=lambda x: 1.0):
    """The share of (second, second), when each player's x has this distribution."""
    A, B = np.asarray(A, float), np.asarray(B, float)
    r, c = A[0, 0] - A[1, 0] + A[1, 1] - A[0, 1], B[0, 0] - B[0, 1] + B[1, 1] - B[1, 0]
    b, a = (A[0, 0] - A[1, 0]) / r, (B[0, 0] - B[0, 1]) / c

    def psi(x, centre):
        # (s − a)/m(s) = s^(1−q) − a·s^(−q) + (1 − a)(1 − s)^(−q) − (1 − s)^(1−q)
        part = lambda s, a: scipy.special.boxcox(s, 2 - q) - a * scipy.special.boxcox(s, 1 - q)
        whole = lambda s: part(s, centre) + part(1 - s, 1 - centre)
        return whole(x) - whole(centre)

    def boundary(x):
        level, edge = c * psi(x, a) / r, (1e-13 if x > a else 1 - 1e-13)
        if level <= 0 or psi(edge, b) <= level:
            return b if level <= 0 else round(edge)
        return scipy.optimize.brentq(lambda y: psi(y, b) - level, b, edge, xtol=1e-14)

    above = lambda x: density(x) * (1 - cdf(boundary(x)))
    parts = [(0, a), (a, 1)]
    return sum(scipy.integrate.quad(above, *ends, epsabs=1e-9, limit=200)[0] for ends in parts)


def apoa(A, B, q, subsidy=0.0, **starts):
    """A subsidy is paid to both players for their second action, and is no part of welfare."""
    A, B = np.asarray(A, float), np.asarray(B, float)
    second = share(A + [[0], [subsidy]], B + [0, subsidy], q, **starts)
    welfare = A + B
    return welfare.max() / (second * welfare[1, 1] + (1 - second) * welfare[0, 0])


def gamma_apoa(w, beta, q, subsidy=0.0, **starts):
    A = np.array([[1, 0], [beta, w]])
    return apoa(A, A.T, q, subsidy, **starts)


def gamma_apoa_of_gradient_descent(w, beta):
    """The closed form at q = 0, where the boundary is a straight line."""
    alpha = w / (w + 1 - beta)
    second = 1 - 2 * (1 - alpha) ** 2 if alpha >= 0.5 else 2 * alpha**2
    return w / (second * w + 1 - second)


def gradient(function, point, step=1e-3):
    """Central differences. The formulas carry on below q = 0, so they serve there too."""
    steps = step * np.eye(len(point))
    return np.array([function(*(point + h)) - function(*(point - h)) for h in steps]) / (2 * step)

"""Logarithms of gamma quantiles, as a smooth and cheap function of the shape and the probability.

JAX has no gamma quantile, and rejection sampling would suit neither Sobol points nor gradients.
With t the normal score of the probability u, the logarithm of the quantile for shape α is

    log(u)/α + log(1 + α) + R(log α, t)/√(1 + α),

where R is smooth and bounded for every α. It is tabulated once, as a Chebyshev series.
"""

import functools

import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.fft
import scipy.special
from jaxtyping import Float

from .._arrays import Array, contract

# R barely changes outside these ranges of log α and t. Uniform numbers of 23 bits reach t = 5.3.
_LOG_SHAPE_RANGE = 22.0
_SCORE_RANGE = 5.5
_SHAPE_TERMS = 160
_SCORE_TERMS = 48


def log_gamma_quantile(
    shape: Float[Array, "players actions 1"], u: Float[Array, "players actions lanes"]
) -> Float[Array, "players actions lanes"]:
    """Finite even where the quantile itself would underflow."""
    angle = jnp.arccos(jnp.clip(jnp.log(shape) / _LOG_SHAPE_RANGE, -0.999, 0.999))
    waves = jnp.cos(np.arange(_SHAPE_TERMS).reshape(-1, 1, 1, 1) * angle)
    coefficients = contract(_table(), waves, 0)
    score = jnp.clip(jax.scipy.special.ndtri(u) / _SCORE_RANGE, -1, 1)
    last = before = jnp.zeros_like(score)
    for k in range(_SCORE_TERMS - 1, 0, -1):  # Clenshaw's recurrence
        last, before = coefficients[k] + 2 * score * last - before, last
    rest = coefficients[0] + score * last - before
    return jnp.log(u) / shape + jnp.log1p(shape) + rest / jnp.sqrt(1 + shape)


@functools.cache
def _table() -> Float[np.ndarray, "shape_terms score_terms"]:
    nodes = lambda count: np.cos(np.pi * (np.arange(count) + 0.5) / count)
    shape = np.exp(_LOG_SHAPE_RANGE * nodes(_SHAPE_TERMS))[:, None]
    score = _SCORE_RANGE * nodes(_SCORE_TERMS)
    leading = scipy.special.log_ndtr(score) / shape
    tiny = leading + scipy.special.gammaln(1 + shape) / shape
    with np.errstate(divide="ignore", invalid="ignore"):
        usual = np.log(scipy.special.gammainccinv(shape, scipy.special.ndtr(-score)))
        # Wilson and Hilferty's form. For huge shapes it beats SciPy's, far out in the tails.
        huge = np.log(shape) + 3 * np.log1p(score / (3 * np.sqrt(shape)) - 1 / (9 * shape))
    exact = np.select([tiny < -20, shape > 2e5], [tiny, huge], usual)
    rest = (exact - leading - np.log1p(shape)) * np.sqrt(1 + shape)
    table = np.asarray(scipy.fft.dctn(rest)) / rest.size
    table[0] /= 2
    table[:, 0] /= 2
    return table

"""The one estimator of averages, against textbook intervals and simulation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from qrdjax import _measures
from qrdjax._measures import Estimate, Sample, powers


def average(values, counts, unknown=0, bounds=None):
    values = np.asarray(values, float)
    sums = powers(values - values[0], np.asarray(counts, float)).sum(-1)[:, None]
    bounds = bounds or (values.min(), values.max())
    return _measures.average(Sample(values[0], sums), np.array([float(unknown)]), bounds)


@pytest.mark.parametrize("hits", [0, 1, 17, 500, 999, 1000])
def test_a_share_gets_wilsons_interval(hits):
    expected = scipy.stats.binomtest(hits, 1000).proportion_ci(method="wilson")
    got = _measures.share(np.array([float(hits)]), np.array([1000.0]), np.zeros(1))
    assert got.interval == pytest.approx(tuple(expected), abs=1e-12)


@pytest.mark.parametrize("chances", [(0.3, 0.3, 0.4), (0.98, 0.015, 0.005), (0.999, 0, 0.001)])
def test_intervals_cover_skewed_averages(chances):
    values, random = [1e9 + 10, 1e9 + 7, 1e9 - 50], np.random.default_rng(0)
    estimates = [average(values, counts) for counts in random.multinomial(1000, chances, 1500)]
    truth = np.dot(values, chances)
    assert np.mean([e.low <= truth <= e.high for e in estimates]) > 0.915


def test_starts_without_a_value_may_have_any():
    few, many = (average([2, 4], [5e5, 5e5], unknown, (0, 10)) for unknown in (1e4, 2e4))
    assert few.value == 3 and np.isnan(many.value) and np.isnan(many.stderr)
    assert many.interval == pytest.approx((3e6 / 1.02e6, 3.2e6 / 1.02e6), abs=3e-3)
    assert average([2, 4], [0, 0], 100, (0, 10)).interval == pytest.approx((0, 10))


def test_the_ratio_needs_positive_welfare():
    ratio = lambda welfare, optimum, costs=False: _measures.price_of_anarchy(
        Estimate(*np.array(welfare, float)), optimum, costs=costs
    )
    assert ratio((2, 0.1, 1.8, 2.2), 4) == pytest.approx((2, 0.1, 4 / 2.2, 4 / 1.8))
    assert ratio((0.1, 0.1, -0.1, 0.3), 3).interval == pytest.approx((10, np.inf))
    assert ratio((-6, 0.2, -6.4, -5.6), -4, True) == pytest.approx((1.5, 0.05, 1.4, 1.6))
    assert np.isnan(ratio((-1, 0.1, -1.2, -0.8), 4)).all()
    assert np.isnan(ratio((-6, 0.2, -6.4, -5.6), -4)).all()


def test_the_estimator_gives_the_same_when_traced():
    def traced(values, counts):
        sample = Sample(values[0], powers(values - values[0], counts).sum(-1)[:, None])
        return _measures.average(sample, jnp.array([3.0]), (0.0, 9.0))

    got = jax.jit(traced)(jnp.array([2.0, 4.0, 7.0]), jnp.array([600.0, 300.0, 97.0]))
    np.testing.assert_allclose(got, average([2, 4, 7], [600, 300, 97], 3, (0, 9)), rtol=1e-5)

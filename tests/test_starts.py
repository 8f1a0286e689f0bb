import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
import scipy.stats
from jax.extend.random import threefry_2x32

import qrdjax as qj
from qrdjax._starts.choice import source_for
from qrdjax._starts.draws import threefry, uniforms
from qrdjax._starts.gamma import log_gamma_quantile
from qrdjax.starts import Dirichlet, Grid, Near, Sampler, Shared, Sobol, Transform, Uniform

GAME = qj.games.coordination(2, 0)
BEST = ([0, 1], [0, 1])
SHARE = (9 + 2 * math.sqrt(3) * math.pi) / 27
WIDE = qj.Game(np.zeros((2, 2, 3)))


def draw(distribution, count=20_000, game=WIDE, seed=0):
    source = source_for(game, count, seed, distribution)
    return source.pick(np.arange(source.count))


def is_beta(sample, a, b):
    return scipy.stats.kstest(sample, scipy.stats.beta(a, b).cdf).pvalue > 1e-3


def dirichlet_sampler(rng, n):
    return [rng.dirichlet(np.ones(m), n) for m in (2, 3)]


def squared(numbers):
    return [vector**2 / (vector**2).sum() for vector in numbers]


@pytest.mark.parametrize("shape", [1e-4, 0.03, 0.5, 1, 7, 300, 1e5])
def test_gamma_quantiles_agree_with_scipy(shape):
    u = scipy.special.ndtr(np.linspace(-5.2, 5.2, 200)).astype(np.float32).astype(float)
    found = jax.jit(log_gamma_quantile)(jnp.full((1, 1, 1), shape), u[None, None])[0, 0]
    expected = scipy.stats.loggamma(shape).ppf(u)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=2e-3 if shape < 0.1 else 2e-5)


@pytest.mark.parametrize(
    "distribution, concentrations",
    [
        (Uniform(), ([1, 1], [1, 1, 1])),
        (Sobol(), ([1, 1], [1, 1, 1])),
        (Dirichlet(0.5), ([0.5] * 2, [0.5] * 3)),
        (Dirichlet([4, [0.3, 2, 50]]), ([4, 4], [0.3, 2, 50])),
        (Sobol(Dirichlet(3)), ([3] * 2, [3] * 3)),
        (Near(([1, 0], [0.5, 0.2, 0.3]), 40), ([41, 1], [21, 9, 13])),
        (Sampler(dirichlet_sampler), ([1, 1], [1, 1, 1])),
    ],
)
def test_marginals_are_beta(distribution, concentrations):
    x, log_x = draw(distribution)
    for player, own in enumerate(concentrations):
        assert all(is_beta(x[player, i], a, sum(own) - a) for i, a in enumerate(own))
    assert (x[0, 2] == 0).all() and abs(np.corrcoef(x[0, 0], x[1, 0])[0, 1]) < 0.03
    np.testing.assert_allclose(x.sum(1), 1, atol=1e-6)
    np.testing.assert_allclose(np.exp(log_x), x, atol=1e-6)


def test_tiny_concentrations_leave_every_action_alive():
    x, log_x = draw(Dirichlet(1e-4))
    assert (x[1] == 0).any() and np.isfinite(log_x[1]).all()
    # Half of these starts round to a corner that is no equilibrium, and must still leave it.
    result = qj.basins(GAME, qj.QRD(1), 4000, distribution=Dirichlet(1e-4))
    assert [attractor.kind for attractor in result.attractors] == ["strict", "strict"]
    # The faded actions' logarithms are exponential, and one of them rises twice as fast.
    assert result.share_of(BEST) == pytest.approx(1 / 4 + 1 / 2 * 2 / 3, abs=0.025)


def test_gradients_reach_the_parameters():
    numbers = uniforms(np.zeros(2, np.uint32), np.arange(40_000, dtype=np.uint32), 2, 3)
    mask = WIDE.incentives.mask[..., None]

    def mean(concentration, first, second):
        dirichlet = Dirichlet([[concentration, 2.0], [1.0, 1.0, 1.0]]).transform(numbers, mask)
        near = Near(([first, 1 - first], [0.0, 0.0, 1.0]), second).transform(numbers, mask)
        return (dirichlet.x + near.x)[0, 0].mean()

    # The means are c/(c + 2) and (1 + κp)/(2 + κ).
    expected = [2 / 2.5**2, 8 / 10, (2 * 0.9 - 1) / 10**2]
    np.testing.assert_allclose(
        jax.jit(jax.grad(mean, (0, 1, 2)))(0.5, 0.9, 8.0), expected, rtol=0.03
    )


@pytest.mark.parametrize(
    "distribution", [Dirichlet(0.5), Sobol(), Sampler(dirichlet_sampler), Transform(squared)]
)
def test_a_start_depends_on_its_seed_and_index_alone(distribution):
    every, indices = draw(distribution, 3000).x, np.array([2999, 5, 1024, 7, 5])
    picked = source_for(WIDE, 10**6, 0, distribution).pick(indices).x
    np.testing.assert_allclose(picked, every[..., indices], atol=1e-6)
    assert not np.allclose(draw(distribution, 3000, seed=1).x, every)


def test_shared_starts_split_at_the_mixed_equilibrium():
    result = qj.basins(GAME, qj.QRD(1), Grid(300, shared=True))
    assert result.share_of(BEST) == pytest.approx(2 / 3)
    x = draw(Shared(Dirichlet([2, 5])), game=GAME).x
    assert (x[0] == x[1]).all() and is_beta(x[0, 0], 2, 5)


def test_own_transform_runs_on_the_device():
    edge = Transform(lambda numbers: [[numbers[0][0] / 2, 1 - numbers[0][0] / 2], [0.5, 0.5]])
    result = qj.basins(GAME, qj.QRD(1), 1000, distribution=edge)
    assert result.share_of(BEST) == 1
    assert is_beta(2 * result.starts[0][:, 0], 1, 1) and (result.starts[1] == 0.5).all()


def test_own_transform_is_read_afresh_when_a_variable_that_it_uses_changes():
    settings = {}
    fixed = Transform(lambda numbers: [settings["point"]] * 2)
    for settings["point"] in (np.array([0.25, 0.75]), np.array([0.5, 0.5])):
        assert (draw(fixed, 3, GAME).x[0].T == settings["point"]).all()


def test_grid_has_every_lattice_point_once():
    x = draw(Grid(4), None, qj.Game(np.zeros((3, 4, 1, 2)))).x
    steps = [s for s in itertools.product(range(4), repeat=4) if sum(s) == 3]
    expected = [
        [(np.add(s, 0.5) / 5), [1, 0, 0, 0], [p, 1 - p, 0, 0]]
        for s in steps
        for p in np.arange(0.5, 4) / 4
    ]
    np.testing.assert_allclose(np.moveaxis(x, -1, 0), expected)


def test_grid_measures_the_basin():
    result = qj.basins(GAME, qj.QRD(1), Grid(200))
    assert result.count == 200**2 and result.share_of(BEST) == pytest.approx(SHARE, abs=5e-4)


def test_sobol_points_are_scipys():
    source = source_for(GAME, 2**22, 7, Sobol(replicates=8))
    sequence = scipy.stats.qmc.Sobol(4, rng=np.random.default_rng([0, 7, 3]))
    numbers = np.r_[0:300, 2**19 - 300 : 2**19]
    expected = sequence.random(2**19)[numbers, :2].T
    np.testing.assert_allclose(source.pick(8 * numbers + 3).x[:, 1], expected, atol=3e-7)


def test_sobol_intervals_cover_and_beat_random_ones():
    runs = [qj.basins(GAME, qj.QRD(1), 4096, seed, distribution=Sobol()) for seed in range(150)]
    shares = np.array([run.share_estimate(BEST) for run in runs])
    assert 0.9 <= ((shares[:, 2] <= SHARE) & (SHARE <= shares[:, 3])).mean() < 1
    assert shares[:, 1].mean() == pytest.approx(shares[:, 0].std(), rel=0.2)
    assert shares[:, 1].mean() < math.sqrt(SHARE * (1 - SHARE) / 4096) / 3


@pytest.mark.parametrize("distribution, most", [(None, 1.3), (Sobol(), 0.2)])
def test_precision_draws_about_as_many_as_it_needs(distribution, most):
    result = qj.basins(GAME, qj.QRD(1), precision=0.004, distribution=distribution)
    intervals = [result.apoa_interval, *(attractor.interval for attractor in result.attractors)]
    assert max(high - low for low, high in intervals) == result.width <= 0.004
    assert result.precision_met and result.shortfall is None
    assert result.count < most * SHARE * (1 - SHARE) * (3.92 / 0.004) ** 2
    fixed = qj.basins(GAME, qj.QRD(1), result.count, distribution=distribution)
    assert (fixed.labels != result.labels).mean() < 1e-4


def test_precision_sets_the_tolerance_for_the_starts_expected():
    result = qj.basins(GAME, qj.QRD(1), precision=7e-4)
    fixed = qj.basins(GAME, qj.QRD(1), result.count)
    assert result._census.engine.tolerance == pytest.approx(fixed._census.engine.tolerance, rel=0.3)


def test_precision_with_one_attractor_needs_few_starts():
    result = qj.basins(qj.games.diagonal([1, -1]), qj.QRD(1), precision=1e-4)
    assert result.precision_met and result.count < 200_000


def test_precision_past_the_limit_ends_at_once_and_says_so():
    result = qj.basins(GAME, qj.QRD(1), precision=1e-7)
    assert result.count == 1024 and not result.precision_met
    assert "the limit is 2,000,000,000" in result.shortfall
    assert "was not reached" in repr(result) and "was not reached" in result._repr_html_()
    assert result.to_dict()["precision_met"] is False


def test_precision_ends_when_unresolved_starts_keep_the_interval_wide():
    result = qj.basins(GAME, qj.QRD(1), precision=0.005, max_steps=1)
    assert result.unresolved > 0.005 and not result.precision_met
    assert "unresolved" in result.shortfall and result.count < 10**6


def test_precision_ends_in_a_cycling_game():
    pennies = qj.Game.bimatrix([[3, 1], [1, 2]], [[1, 2], [2, 1]])
    result = qj.basins(pennies, qj.QRD(1), precision=0.01)
    # An orbit that hugs the boundary can end unresolved, as the device's rounding has it.
    assert result.no_limit > 0.995 and not result.attractors
    assert "of the starts have no limit" in result.shortfall and result.count < 10**4


@pytest.mark.parametrize(
    "options, message",
    [
        (lambda: {"distribution": Dirichlet(0)}, "concentration must be between"),
        (lambda: {"distribution": Dirichlet([1, 2])}, "player 2, who has 3 actions"),
        (lambda: {"distribution": Dirichlet([[1, 2]])}, "there are 2 players"),
        (lambda: {"distribution": Near(([0.7, 0.6], [1, 0, 0]))}, "add up to 1"),
        (lambda: {"distribution": Near(BEST)}, r"profile\[1\] must have shape"),
        (lambda: {"distribution": Near([0.5, 0.5])}, "one probability vector per player"),
        (lambda: {"distribution": Shared()}, "equally many actions"),
        (lambda: {"distribution": "sobol"}, "distribution must be made like"),
        (lambda: {"distribution": Sobol(Grid(3))}, "distribution must be made like"),
        (lambda: {"distribution": Sobol(), "starts": 3}, "at least the 16 replicates"),
        (lambda: {"distribution": Grid(3), "starts": 10}, "own number of points"),
        (lambda: {"distribution": Uniform(), "starts": Uniform()}, "give only one"),
        (lambda: {"distribution": Uniform(), "starts": ([1, 0], [1, 0, 0])}, "your own profiles"),
        (lambda: {"starts": Grid(0)}, "points must be between"),
        (lambda: {"starts": Grid(10**5)}, "the limit is 2,000,000,000"),
        (lambda: {"starts": Transform(lambda numbers: numbers)}, "add up to 1"),
        (lambda: {"starts": Transform(lambda numbers: np.exp(numbers[0]))}, "jax.numpy"),
        (lambda: {"starts": Sampler(lambda rng, n: dirichlet_sampler(rng, 5))}, "for n = 1024"),
        (
            lambda: {"starts": Sampler(lambda _, n: dirichlet_sampler(np.random.default_rng(), n))},
            "all its randomness",
        ),
        (lambda: {"precision": 0}, "precision must be above 0"),
        (lambda: {"precision": 0.1, "starts": 100}, "precision chooses"),
        (lambda: {"precision": 0.1, "starts": Grid(3)}, "precision chooses"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        qj.basins(WIDE, qj.QRD(1), **options())


def test_the_generator_is_threefry():
    key, counters = (
        np.array([7, 2**32 - 1], np.uint32),
        np.arange(2**32 - 8, 2**32, dtype=np.uint32),
    )
    ours = threefry(jnp.asarray(key), *jnp.split(jnp.asarray(counters), 2))
    np.testing.assert_array_equal(np.concatenate(ours), threefry_2x32(key, counters))

"""The main job: known shares, invariances, reproducibility and refusals."""

import subprocess
import sys

import diffrax
import equinox as eqx
import jax
import numpy as np
import pytest

import qrdjax as qj
from qrdjax._limits import certify, engine, hardware
from qrdjax._limits.pool import PoolShape

S = np.array([[5, 0], [3, 2]])
FIRST, SECOND = ([1, 0], [1, 0]), ([0, 1], [0, 1])
RANDOM = np.random.default_rng(0)

# (β, q): the share of the second equilibrium of Γ(2, β) and APoA, by quadrature of the invariant.
GAMMA = {
    (0, 0): (0.777778, 1.125000),
    (0, 0.5): (0.763042, 1.134403),
    (0, 1): (0.736400, 1.151808),
    (0, 2): (0.689372, 1.183872),
    (0, 20): (0.576279, 1.268811),
    (-4, 0): (0.163265, 1.719298),
    (-4, 0.5): (0.176294, 1.700255),
    (-4, 1): (0.202993, 1.662521),
    (-4, 2): (0.257499, 1.590458),
    (-4, 20): (0.387186, 1.441768),
}


@pytest.mark.parametrize("starts", [500_000, pytest.param(10**7, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("beta", "q"), GAMMA)
def test_coordination_games_meet_their_exact_values(beta, q, starts):
    share, apoa = GAMMA[beta, q]
    result = qj.basins(qj.games.coordination(2, beta), qj.QRD(q), starts=starts, seed=1)
    assert result.unresolved == result.no_limit == 0
    assert abs(result.share_of(SECOND) - share) < 3 * result.attractors[0].stderr
    assert abs(result.apoa - apoa) < 3 * result.apoa_stderr


def test_intervals_cover_the_truth_95_times_in_100():
    share, apoa = GAMMA[-4, 1]
    game, seeds = qj.games.coordination(2, -4), 600
    results = [qj.basins(game, qj.QRD(1), starts=1000, seed=seed) for seed in range(seeds)]
    intervals = {
        share: [result.share_estimate(SECOND).interval for result in results],
        apoa: [result.apoa_interval for result in results],
    }
    for truth, found in intervals.items():
        assert np.mean([low <= truth <= high for low, high in found]) == pytest.approx(
            0.95, abs=0.025
        )
    spread = np.std([result.apoa for result in results])
    assert np.mean([result.apoa_stderr for result in results]) == pytest.approx(spread, rel=0.1)


def test_shares_of_0_and_1_have_intervals():
    result = qj.basins(qj.Game.symmetric([[4, 0], [6, 1]]), qj.QRD(1), starts=1000)
    assert result.attractors[0].interval == pytest.approx((0.99617, 1), abs=1e-5)
    assert result.share_estimate(FIRST) == pytest.approx((0, 0, 0, 0.00383), abs=1e-5)


@pytest.mark.parametrize("q", [0, 0.5, 1, 2])
def test_labels_ignore_shifts_and_scales(q):
    starts = tuple(RANDOM.dirichlet([1, 1], 5000) for _ in range(2))
    run = lambda A: qj.basins(qj.Game.symmetric(A), qj.QRD(q), starts=starts)
    base = run(S)
    assert base.share_of(FIRST) == pytest.approx(0.5, abs=0.025)
    for A in (S - 10, S + 1e9, S * 1e-9, S * 1e9, S * 1e60, S + [[1e9, -7]], S + 2**40):
        np.testing.assert_array_equal(run(A).labels, base.labels)


def test_a_negative_optimum_leaves_the_gap_but_no_ratio():
    result = qj.basins(qj.Game.symmetric(S - 10), qj.QRD(1))
    assert np.isnan([result.apoa, result.apoa_stderr, *result.apoa_interval]).all()
    assert result.optimum == -10
    assert abs(result.welfare_gap - 3) < 3 * result.welfare_gap_stderr


@pytest.mark.parametrize("q", [0, 1])
def test_limits_follow_a_permutation_of_the_actions(q):
    A, order = RANDOM.random((2, 3)) + np.eye(2, 3), [2, 0, 1]
    x, y = RANDOM.dirichlet([1, 1], 3000), RANDOM.dirichlet([1, 1, 1], 3000)
    base = qj.basins(qj.Game.common_interest(A), qj.QRD(q), starts=(x, y))
    moved = qj.Game.common_interest(A[::-1, order])
    limits = qj.basins(moved, qj.QRD(q), starts=(x[:, ::-1], y[:, order])).limits
    assert len(base.attractors) == 2
    np.testing.assert_array_equal(limits[0], base.limits[0][:, ::-1])
    np.testing.assert_array_equal(limits[1], base.limits[1][:, order])


def test_a_start_depends_on_the_seed_and_its_index_alone(monkeypatch):
    run = lambda count, seed=7: qj.basins(qj.Game.symmetric(S), qj.QRD(1), count, seed)
    base = run(20_000)
    np.testing.assert_array_equal(run(1500).starts[0], base.starts[0][:1500])
    np.testing.assert_array_equal(run(1500, jax.random.key(7)).starts[1], base.starts[1][:1500])
    assert not np.allclose(run(1500, 7 + 2**32).starts[0], base.starts[0][:1500])
    for module in (engine, hardware):
        monkeypatch.setattr(module, "worker_count", lambda: 5)
    monkeypatch.setattr(engine, "pool_shape", lambda *_, **__: PoolShape(16, 48, 480))
    other = run(20_000)
    np.testing.assert_array_equal(other.starts[0], base.starts[0])
    np.testing.assert_array_equal(other.labels, base.labels)


def test_float64_draws_the_same_starts_and_finds_the_same_limits():
    run = lambda: qj.basins(qj.Game.symmetric(S), qj.QRD(1), starts=5000)
    single = run()
    with jax.enable_x64(True):
        double = run()
        assert double.starts[0].dtype == np.float64
    np.testing.assert_allclose(double.starts[0], single.starts[0], atol=1e-6)
    np.testing.assert_array_equal(double.labels, single.labels)


def test_the_per_start_arrays_agree_with_the_summary():
    result = qj.basins(qj.Game.symmetric(S), qj.QRD(0), starts=5000)
    x, y = result.starts
    # At q = 0 the boundary between the basins is the antidiagonal.
    np.testing.assert_array_equal(result.limits[0][:, 0], x[:, 0] + y[:, 0] > 1)
    assert (result.status == qj.Status.CERTIFIED).all()
    shares = [attractor.share for attractor in result.attractors]
    np.testing.assert_allclose(np.bincount(result.labels) / 5000, shares)
    assert shares[0] >= shares[1]


def test_any_metric_can_be_averaged_and_attractors_grouped():
    result = qj.basins(qj.games.diagonal([1, 1, 1]), qj.QRD(1), starts=30_000)
    assert [a.share for a in result.attractors] == pytest.approx([1 / 3] * 3, abs=0.01)
    first = result.share_estimate(([1, 0, 0],) * 2)
    assert result.average(lambda profile: profile[0][0], (0, 1)) == pytest.approx(first)
    rest, alone = result.group_by(lambda profile: profile[0][:1])
    assert (rest.key, len(rest.members), rest.welfare) == ((0.0,), 2, 2)
    assert (alone.share, *alone.interval) == pytest.approx((first.value, *first.interval))


def test_transfers_move_basins_and_leave_welfare():
    result = qj.basins(qj.Game.symmetric(S).with_transfers([[3, 0], [3, 0]]), qj.QRD(1), 1000)
    assert (result.share_of(FIRST), result.expected_welfare, result.apoa) == (1, 10, 1)


def test_starts_out_of_steps_are_unresolved_and_widen_the_interval():
    game, (share, apoa) = qj.games.coordination(2, 0), GAMMA[0, 1]
    result = qj.basins(game, qj.QRD(1), starts=1000, max_steps=1)
    assert result.unresolved > 0.02
    assert result.unresolved + sum(a.share for a in result.attractors) == pytest.approx(1)
    assert np.isnan(result.apoa)
    assert result.apoa_interval[0] < apoa < result.apoa_interval[1]
    assert result.share_estimate(SECOND).high > share
    undecided = result.status == qj.Status.UNRESOLVED
    assert (result.labels[undecided] == -1).all() and np.isnan(result.limits[0][undecided]).all()


def test_a_stock_solver_gives_the_same_labels():
    run = lambda **options: qj.basins(qj.games.coordination(2, 0), qj.QRD(0), 3000, **options)
    np.testing.assert_array_equal(run(solver=diffrax.Bosh3()).labels, run().labels)


def test_new_payoffs_and_a_new_q_need_no_compilation(monkeypatch):
    qj.basins(qj.games.coordination(2, 0), qj.QRD(0.5), starts=2000)
    monkeypatch.setattr(certify, "run_pool", lambda *_: pytest.fail("traced again"))
    named = qj.games.coordination(3, -1, players=["Ann", "Bo"])
    assert qj.basins(named, qj.QRD(0.25), starts=5000, seed=3).count == 5000


def test_importing_changes_no_jax_setting():
    script = (
        "import jax, diffrax; before = dict(jax.config.values)\n"
        "import qrdjax as qj; [getattr(qj, name) for name in qj.__all__]\n"
        "assert all(jax.config.values[name] == value for name, value in before.items())"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_probabilities_rounded_to_three_digits_are_accepted():
    result = qj.basins(qj.games.diagonal([1, 2, 3]), qj.QRD(1), starts=([[0.333] * 3],) * 2)
    assert result.share_of(([0, 0, 1],) * 2) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"starts": ([[0.7, 0.6]], [[0.5, 0.5]])}, r"starts\[0\] must add up to 1"),
        ({"starts": ([[0.5, 0.5]], [[1.1, -0.1]])}, r"starts\[1\] must be at least 0"),
        ({"starts": ([[np.nan, 0.5]], [[0.5, 0.5]])}, r"starts\[0\] must be finite"),
        ({"starts": ([[0.5, 0.5]] * 2, [[0.5, 0.5]])}, r"starts\[1\] must have shape \(2, 2\)"),
        ({"starts": ([[0.5, 0.5]],)}, "one array per player"),
        ({"starts": (np.zeros((0, 2)),) * 2}, "n at least 1"),
        ({"starts": 0}, "starts must be between 1 and"),
        ({"starts": 10**12}, "starts must be between 1 and"),
        ({"starts": 2.5}, "starts must be a whole number"),
        ({"seed": 0.5}, "seed must be"),
        ({"progress": True}, "progress must be callable"),
        ({"tolerance": 0}, "tolerance must be above 0"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        qj.basins(qj.Game.symmetric(S), qj.QRD(1), **options)


def test_unchecked_and_traced_games_are_refused():
    game = qj.Game.symmetric(S)
    with pytest.raises(ValueError, match="game holds a NaN"):
        qj.basins(jax.tree.map(lambda leaf: leaf * np.nan, game), qj.QRD(1))
    with pytest.raises(ValueError, match="outside jit"):
        eqx.filter_jit(qj.basins)(game, qj.QRD(1))
    with pytest.raises(ValueError, match="game must be made like"):
        qj.basins(S, qj.QRD(1))

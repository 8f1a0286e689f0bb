import numpy as np
import pytest

import qrdjax as qj

GAME = qj.games.coordination(2, 0)
BOTH = {"descent": qj.QRD(0), "replicator": qj.QRD(1)}
# Of the efficient equilibrium, and APoA, by quadrature: the replicator's less descent's.
SHARE_CHANGE, APOA_CHANGE = 0.736400 - 0.777778, 1.151808 - 1.125


def paired(values):
    return pytest.approx((values.mean(), values.std() / np.sqrt(len(values))), rel=1e-5)


def test_differences_are_paired_start_for_start():
    comparison = qj.compare(GAME, BOTH, starts=5000, seed=3)
    old, new = comparison.values()
    change = comparison.differences["replicator"]
    np.testing.assert_array_equal(old.labels, qj.basins(GAME, qj.QRD(0), 5000, 3).labels)
    np.testing.assert_array_equal(comparison.profiles[0], [[0, 1], [0, 1]])
    gained = new.limits[0][:, 1] - old.limits[0][:, 1]
    assert change.shares[0][:2] == paired(gained)
    assert change.shares[1][:2] == paired(-gained)
    assert change.changed[:2] == paired(abs(gained))
    assert change.expected_welfare[:2] == paired(
        GAME.welfare(new.limits) - GAME.welfare(old.limits)
    )
    assert change.apoa.value == pytest.approx(new.apoa - old.apoa)
    assert change.apoa.stderr < np.hypot(new.apoa_stderr, old.apoa_stderr) / 2
    assert comparison.difference(0, "replicator").apoa.value == -change.apoa.value


@pytest.mark.parametrize(
    "distribution", [None, pytest.param(qj.starts.Sobol(), marks=pytest.mark.slow)]
)
def test_errors_match_the_spread_over_seeds(distribution):
    runs = [qj.compare(GAME, BOTH, 2048, seed, distribution=distribution) for seed in range(200)]
    changes = [run.difference(1) for run in runs]
    for estimates, truth in (
        ([change.apoa for change in changes], APOA_CHANGE),
        ([change.shares[0] for change in changes], SHARE_CHANGE),
    ):
        value, stderr, low, high = np.array(estimates).T
        assert stderr.mean() == pytest.approx(value.std(), rel=0.25)
        assert ((low <= truth) & (truth <= high)).mean() >= 0.89


def test_attractors_are_matched_by_profile_not_by_rank():
    # In this game the largest basin is a different one under the two dynamics.
    game = qj.games.coordination(2, -0.9)
    near_edge = ([[0.9, 0.1]] * 3 + [[0.1, 0.9]], [[0.2, 0.8]] * 3 + [[0.1, 0.9]])
    comparison = qj.compare(game, [qj.QRD(1, [1, 1e-3]), qj.QRD(1, [1e-3, 1])], near_edge)
    first, second = (result.attractors[0].profile[0] for result in comparison.values())
    assert (first != second).all()
    change = comparison.difference(1)
    assert (change.changed.value, change.shares[0].value) == (0.75, -0.75)


def test_limits_on_one_continuum_can_differ():
    game = qj.Game.bimatrix([[2, 2], [0, 1]], [[2, 2], [0, 1]], welfare=[[3, 1], [0, 0]])
    comparison = qj.compare(game, [qj.QRD(1, [1, 1]), qj.QRD(1, [1, 5])], starts=300)
    old, new = comparison.values()
    change = comparison.difference(1)
    assert len(comparison.profiles) == 1 and change.shares[0].value == 0
    assert change.changed.value == (abs(new.limits[1] - old.limits[1]) > 5e-3).any(1).mean() > 0.5
    assert change.expected_welfare[:2] == paired(
        game.welfare(new.limits) - game.welfare(old.limits)
    )


def test_starts_with_no_limit_leave_welfare_undefined():
    pennies = qj.Game.bimatrix([[3, 1], [1, 2]], [[1, 2], [2, 1]])
    comparison = qj.compare(pennies, [qj.QRD(1, [1, 1]), qj.dynamics.Logit(0.5)], starts=64)
    change = comparison.difference(1)
    assert (change.changed.value, change.no_limit.value, change.shares[0].value) == (1, -1, 1)
    assert np.isnan([change.expected_welfare.value, change.apoa.value]).all()
    assert change.expected_welfare.low < 0 < change.expected_welfare.high
    assert "APoA is undefined" in repr(comparison)


def test_costs_keep_their_sign():
    game = qj.Game.common_interest([[-2, -4], [-4, -1]], costs=True)
    comparison = qj.compare(game, [qj.QRD(1, [1, 1]), qj.QRD(1, [1, 20])], starts=2000)
    rows = comparison.to_frame().set_index("measure").dropna()
    cost, ratio = rows.loc["expected cost"], rows.loc["APoA"]
    assert cost["value"] > 0 and cost["difference"] > 0
    np.testing.assert_allclose(
        ratio.iloc[1:7].astype(float), cost.iloc[1:7].astype(float) / 2, rtol=0.05
    )


def test_report_shows_names_as_text():
    names = {"<b>one</b>": qj.QRD(0), "two\x1b[31m": qj.QRD(1)}
    comparison = qj.compare(GAME, names, starts=1000)
    assert "<b>one</b>" in repr(comparison) and "\x1b" not in repr(comparison)
    assert "&lt;b&gt;one" in comparison._repr_html_() and "<b>" not in comparison._repr_html_()
    frame = comparison.to_frame().set_index(["measure", "dynamics"])
    row = frame.loc["share of (2, 2)", "two\x1b[31m"]
    assert row["value"] == comparison[1].share_of(([0, 1], [0, 1]))
    assert row["difference"] == comparison.difference(1).shares[0].value


def test_a_dynamic_does_not_differ_from_itself():
    comparison = qj.compare(GAME, [qj.QRD(1), qj.QRD(1)], starts=500)
    assert list(comparison) == ["q = 1 #1", "q = 1 #2"]
    change = comparison.difference(1)
    assert change.changed.value == change.apoa.value == change.expected_welfare.stderr == 0


@pytest.mark.parametrize(
    "dynamics, options, message",
    [
        (qj.QRD(1), {}, "dynamics must be made like"),
        ([qj.QRD(1)], {}, "at least two"),
        ([qj.QRD(1), 0], {}, "dynamics must be made like"),
        (BOTH, {"precision": 0.01}, "not precision"),
    ],
)
def test_bad_input_is_refused(dynamics, options, message):
    with pytest.raises(ValueError, match=message):
        qj.compare(GAME, dynamics, **options)

"""The sensitivity report. Every game is 2×2 at q = 1, so that one program serves them all."""

import exact_coordination as exact
import matplotlib.pyplot as plt
import numpy as np
import pytest

import qrdjax as qj

A, B = np.array([[13.0, 0], [10, 1]]), np.array([[11.0, 10], [0, 5]])


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture(scope="module")
def report():
    names = dict(players=["Zoë", "<b>$x$</b>"], actions=[["stag", "hare"], ["$\\bad$", "\x1b[2J"]])
    return qj.sensitivity(qj.Game.bimatrix(A, B, **names), qj.QRD(1))


def test_every_partial_derivative_is_exact_within_its_error(report):
    point = np.concatenate([A.ravel(), B.ravel(), [1]])
    truth = exact.gradient(lambda *p: exact.apoa(*np.reshape(p[:8], (2, 2, 2)), p[8]), point)
    found, stderr = (
        np.append(part["payoffs"], part["q"]) for part in (report.gradient, report.stderr)
    )
    assert (abs(found - truth) < 3.5 * stderr).all()
    assert report.parameters["payoffs"] == pytest.approx(np.stack([A, B]))

    subsidy = exact.gradient(lambda s: exact.apoa(A, B, 1, s), np.zeros(1))[0]
    (first, second), (other_first, other_second) = report.gradient["transfers"]
    assert second + other_second == pytest.approx(subsidy, rel=0.06)
    # Paying for both actions changes nothing.
    assert (first, other_first) == pytest.approx((-second, -other_second), rel=1e-3)


def test_the_table_names_every_parameter_and_keeps_names_as_text(report):
    frame = report.to_frame()
    assert len(frame) == 13
    row = frame.loc["transfers[Zoë][hare]"]
    assert row["derivative"] == report.gradient["transfers"][0][1] and row["stderr"] > 0
    assert "payoffs[Zoë, stag, $\\bad$]" in str(report) and "\x1b" not in str(report)
    assert "<b>" not in report._repr_html_() and "&lt;b&gt;" in report._repr_html_()


def test_the_heat_map_shows_the_gradient(report):
    figure = report.plot()
    figure.draw_without_rendering()
    shown = {axes.get_title(): axes.images[0].get_array() for axes in figure.axes if axes.images}
    plt.close(figure)
    assert len(shown) == 5
    assert np.array_equal(shown["payoffs[Zoë]"], report.gradient["payoffs"][0])


@pytest.mark.parametrize(
    ("game", "reason"),
    [
        (qj.Game.symmetric([[-5, -10], [-7, -8]]), "the optimum is not positive"),
        (qj.Game.symmetric([[1, -9], [-1, -3]]), "expected welfare is not positive"),
        slow(qj.Game.bimatrix([[3, 1], [1, 3]], [[1, 3], [3, 1]]), "have no attractor"),
        slow(qj.Game.bimatrix([[2, 2], [0, 3]], [[2, 2], [0, -1]]), "continuum"),
        slow(qj.Game.symmetric(np.ones((2, 2))), "continuum"),
    ],
)
def test_the_report_says_why_there_is_no_derivative(game, reason):
    report = qj.sensitivity(game, qj.QRD(1), starts=2000)
    assert reason in report.undefined_because and reason in str(report)
    assert report.to_frame()["derivative"].isna().all()


def test_only_parameters_that_break_a_tie_for_the_optimum_are_undefined():
    report = qj.sensitivity(qj.Game.common_interest(np.eye(2)), qj.QRD(1), starts=2000)
    assert (np.isnan(report.gradient["payoffs"]) == np.eye(2)).all()
    assert "share the optimum" in report.undefined_because


def test_bad_requests_are_refused():
    game, dynamics = qj.Game.bimatrix(A, B), qj.QRD(1)
    build = lambda w: (qj.games.coordination(w, 0), dynamics)
    for arguments, options, message in [
        ((game, dynamics), dict(objective=print), "objective must be"),
        ((game, dynamics), dict(objective=qj.basin_share), "needs profile="),
        ((game, dynamics), dict(horizon=3), "no option horizon="),
        ((game, dynamics), dict(starts=10), "at least 256"),
        ((build, np.nan), {}, "parameters must be finite"),
        ((build, {}), {}, "at least one number"),
        ((lambda w: game, 2.0), {}, "build must return"),
    ]:
        with pytest.raises(ValueError, match=message):
            qj.sensitivity(*arguments, **options)

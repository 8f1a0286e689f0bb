import numpy as np
import pandas
import pytest
from matplotlib.image import imread

from qrdjax._cli.app import run
from qrdjax._paper import claims, exact, experiments, report
from qrdjax._paper.reproduction import DRAWINGS

# m: the mean and deviation of APoA at q = 0 and 1, from an independent run of 2,000 games.
KNOWN = {
    2: [(1.074, 0.04), (1.089, 0.05)],
    3: [(1.102, 0.05), (1.132, 0.06)],
    5: [(1.119, 0.05), (1.174, 0.07)],
    10: [(1.119, 0.04), (1.198, 0.07)],
    20: [(1.106, 0.03), (1.199, 0.06)],
}


def assert_table_agrees(path):
    table = pandas.read_csv(path)
    assert table.law.str.contains("uniform").all()
    assert (rows := table[table.m.isin(list(KNOWN))]).q.nunique() == 2
    for row in rows.to_dict("records"):
        mean, deviation = KNOWN[row["m"]][int(row["q"])]
        assert row["mean"] == pytest.approx(mean, abs=3 * deviation / np.sqrt(row["games"]))
        assert row["std"] == pytest.approx(deviation, abs=0.015)
        assert row["mean"] < row["max"] < 2


def made_up(gd, rd, **columns):
    """Rows like a sweep's, with these APoAs."""
    parts = [
        pandas.DataFrame({"m": 3, "draw": range(len(gd)), "q": q, "apoa": own, **columns})
        for q, own in enumerate((gd, rd))
    ]
    rows = pandas.concat(parts, ignore_index=True)
    rows = rows.assign(apoa_low=rows.apoa - 0.02, apoa_high=rows.apoa + 0.02)
    return rows.assign(apoa_stderr=0.01, optimum=1.0, expected_welfare=1 / rows.apoa)


def risky_rows(leads):
    noise = np.array([-1e-3, 0, 1e-3])
    return pandas.concat(
        made_up(1 / (0.5 + lead + noise), [2.0] * 3, risk=risk, risky=family)
        for risk, lead in enumerate(leads)
        for family in experiments.FAMILIES
    )


def test_table1_is_written_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(experiments, "SIZES", [2])
    assert run(["reproduce", "table1", "--out", str(tmp_path / "new")]) == 0
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["table1.csv"]
    assert_table_agrees(tmp_path / "new" / "table1.csv")


def test_figures_come_with_their_data(tmp_path):
    assert run(["reproduce", "3", "Figure9", "--out", str(tmp_path)]) == 0
    assert imread(tmp_path / "figure9.png").std() > 0.1
    shares = pandas.read_csv(tmp_path / "figure9.csv").groupby("q").share.first()
    np.testing.assert_allclose(shares, [0.163265, 0.202993, 0.257499, 0.387186], atol=1e-6)
    surface = pandas.read_csv(tmp_path / "figure3.csv")
    edge = surface[np.isclose(surface.alpha, 0.5)]
    assert len(edge) > 10 and surface.apoa.max() < 2
    np.testing.assert_allclose(edge.apoa, 2 * edge.w / (edge.w + 1))


@pytest.mark.slow
def test_the_whole_paper(tmp_path):
    assert run(["reproduce", "--out", str(tmp_path)]) == 0
    written = {f"{name}.{kind}" for name in DRAWINGS for kind in ("png", "csv")}
    assert {path.name for path in tmp_path.iterdir()} == written | {"table1.csv", "report.md"}
    assert_table_agrees(tmp_path / "table1.csv")
    assert (tmp_path / "report.md").read_text("utf-8").count("| held |") == 9


@pytest.mark.parametrize("check", [claims.ranking, claims.bound, claims.curvature])
def test_theorems_hold_and_their_checks_can_fail(check, monkeypatch):
    monkeypatch.setattr(claims, "_ALPHAS", (0.3, 0.5, 0.7))
    assert check().held is True
    monkeypatch.setattr(claims, "_beta", lambda w, alpha: 1 - 2 * w)  # α = ⅓ in every game
    assert check().held is False


def test_monotonicity_fails_at_one_wrong_step():
    curves = exact.manifolds(0)
    assert claims.monotonicity(curves).held is True
    bent = curves.assign(share=curves.share.mask(curves.q == 2, 0.75))
    assert claims.monotonicity(bent).held is False
    # In a symmetric game the basins are nested, unlike those of Figure 7.
    assert claims.nesting(curves).held is False


@pytest.mark.parametrize(
    "profile, no_limit, unresolved, held",
    [([1, 0], 0, 0, True), ([0, 1], 0, 0, False), ([1, 0], 0.1, 0, False), ([1, 0], 0, 0.1, None)],
)
def test_convergence_needs_every_start_at_an_equilibrium(
    profile, no_limit, unresolved, held, monkeypatch
):
    monkeypatch.setattr(claims, "random_game", lambda *_, **__: claims.coordination(2, 0))
    row = {"m": 2, "seed": 0, "draw": 0, "q": 1, "no_limit": no_limit, "unresolved": unresolved}
    rows = pandas.DataFrame([row | {"attractors": [{"profile": [[1, 0], profile]}]}])
    assert claims.convergence(rows).held is held


def test_a_claim_that_fails_is_reported_as_such():
    good, bad = made_up([1.1, 1.2] * 9, [1.2, 1.3] * 9), made_up([1.1, 1.3], [2.5, 1.2])
    for check in (claims.typical_apoa, claims.descent_leads):
        assert (check(good).held, check(bad).held) == (True, False)
    assert claims.typical_apoa(made_up([1.1, np.nan], [1.2, 1.3])).held is None
    text = report.markdown(
        [claims.typical_apoa(bad)], experiments.table1(bad), experiments.Effort()
    )
    assert "| APoA near 1.2 | DID NOT HOLD |" in text and "2.500" in text


def test_noise_neither_refutes_nor_confirms():
    verdict = lambda gd, copies: claims.typical_apoa(made_up(gd * copies, [1.2] * 2 * copies)).held
    assert [verdict([1.0, 1.08], copies) for copies in (1, 100)] == [None, False]
    assert [verdict([1.04, 1.08], copies) for copies in (1, 100)] == [None, True]
    few_starts = made_up([2.1, 1.2], [1.0, 1.3]).assign(apoa_stderr=0, apoa_low=1, apoa_high=3)
    assert claims.typical_apoa(few_starts).held is claims.descent_leads(few_starts).held is None


@pytest.mark.parametrize(
    "leads, at, held",
    [([0.1, 0.03, -0.01], 1.75, True), ([0.1, -1e-4, 0.1], None, False), ([0.1, 0], None, None)],
)
def test_a_reversal_must_stand_out_from_the_noise(leads, at, held):
    rows = risky_rows(leads)
    assert experiments.reversal(experiments.lead(rows[rows.risky == "last"])) == pytest.approx(at)
    assert claims.reversal(rows).held is held
    assert len(DRAWINGS["risky"](rows).axes[1].get_legend().get_texts()) == 2


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ("figure3 figure10 --out new", "no figure 'figure10'"),
        ("--out new --games 1", "--games"),
        ("figure3 --out taken", "must be a directory"),
        ("figure3", "--out"),
    ],
)
def test_bad_input_writes_nothing(arguments, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").write_text("mine")
    assert run(["reproduce", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]

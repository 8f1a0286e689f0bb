"""`qrdjax sweep` and its TOML file."""

import jax
import numpy as np
import pytest
from sweeping import SPEC, assert_same, small

import qrdjax as qj
from qrdjax._cli.app import run
from qrdjax._sweeps import identity
from qrdjax._sweeps.spec import MAX_BYTES, read_spec

PLAIN = SPEC.format(count=7, games_per_part=3)


@pytest.fixture
def call(capsys, tmp_path, monkeypatch):
    """Runs the command on a file, and returns its status, its output and its errors."""
    monkeypatch.chdir(tmp_path)

    def forbidden(*_, **__):
        raise AssertionError("nothing may look for a cluster or open a port")

    monkeypatch.setattr(jax.distributed, "initialize", forbidden)

    def call(text, *options):
        (tmp_path / "spec.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return run(["sweep", "spec.toml", "--out", "out", *options]), *capsys.readouterr()

    return call


@pytest.fixture
def plan_of(tmp_path):
    def plan_of(text):
        (tmp_path / "plan.toml").write_text(text, encoding="utf-8")
        return read_spec(tmp_path / "plan.toml")[0]

    return plan_of


def test_the_command_and_the_function_make_one_sweep(call):
    assert call(PLAIN)[:2] == (0, "14 rows in 5 parts: out\n")
    assert_same(qj.load_sweep("out"), small())
    assert_same(small(out="out"), small())


def test_a_file_from_windows_is_the_same_sweep(call):
    assert call(PLAIN)[0] == 0
    assert call(("# Résumé\n" + PLAIN).replace("\n", "\r\n").encode("utf-8-sig"))[0] == 0


def test_spelling_and_order_do_not_change_the_sweep(plan_of):
    first = 'q = [0, 1]\nstarts = 1000\n[games]\nfamily = "risky_diagonal"\nm = [2, 3]\nrisk = 1'
    second = (
        'starts = 1e3\ndynamics = [{name = "QRD", q = [0.0, 1.0]}]\n'
        '[games]\nrisk = [1.0]\nm = {from = 2, to = 3}\nfamily = "risky_diagonal"'
    )
    assert identity.specification(plan_of(first)) == identity.specification(plan_of(second))


def test_ranges_laws_and_other_dynamics(plan_of):
    plan = plan_of("""
        q = {from = 0, to = 0.4, points = 5}
        concentration = 0.5
        [[dynamics]]
        name = "Logit"
        temperature = [0.1, 1]
        [games]
        family = "coordination"
        w = {from = 1, to = 100, points = 3, log = true}
        beta = {uniform = [-3, -1]}
        count = 50
    """)
    assert [rule.q for rule in plan.dynamics[:5]] == [0, 0.1, 0.2, 0.3, 0.4]
    assert [rule.temperature for rule in plan.dynamics[5:]] == [0.1, 1]
    assert plan.distribution.concentration == 0.5
    values = plan.values(np.arange(plan.games))
    assert values["w"].tolist() == [1] * 50 + [10] * 50 + [100] * 50
    assert -3 < values["beta"].min() < -2.7 and -1.3 < values["beta"].max() < -1


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("starts", "strats", "unknown key strats; did you mean starts?"),
        ("count", "size", "unknown key games.size"),
        ("count = 7", "seed = 7", "games.seed belongs above"),
        ("starts = 500", "starts = -1", "starts must be"),
        ("starts = 500", 'starts = "500"', "starts must be"),
        ("starts = 500", "seed = 0.5", "seed must be"),
        ("starts = 500", "seed = 2020-01-01", "seed must be"),
        ("starts = 500", "gradients = 0", "gradients must be"),
        ("starts = 500", "concentration = 0", "concentration must be"),
        ("q = 1", "q = -1", "q must be at least 0"),
        ("q = 1", "q = [1, nan]", "q must be finite"),
        ("q = 1", "q = true", "q must be a number"),
        ("q = 1", "q = []", "q must have"),
        ("q = 1", "", "there must be a q"),
        ("q = 1", "q = {from = 0, to = 1, points = 1e6}", "q brings the dynamics past"),
        ("q = 1", 'dynamics = [{name = "Logit"}]', "dynamics.temperature"),
        ("shares = true", 'shares = "yes"', "shares must be true or false"),
        ("per_part = 3", "per_part = 0", "games_per_part must be"),
        ('"diagonal"', '"dense"', "games.family must be one of"),
        ("[2, 3]", "[2, 0]", "m must be between"),
        ("[2, 3]", "{from = 5, to = 2}", "games.m"),
        ("[2, 3]", "{from = 1, to = 1_000_000_000_000}", "games.m"),
        ("[2, 3]", "{uniform = [2, 3]}", "m decides the structure"),
        ("[2, 3]", "[2, 3", "line 9"),
        ("[2, 3]", "[" * 5000, "nested too deeply"),
        ("count = 7", "count = 1e8", "(count) rows; the limit"),
        ("count = 7", "count = inf", "count must be"),
        ("count = 7", "#" * MAX_BYTES, "larger than the limit"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_file_is_refused_in_one_line_before_any_work(call, tmp_path, old, new, cause):
    status, out, errors = call(PLAIN.replace(old, new))
    assert (status, out, errors.count("\n")) == (2, "", 1) and cause in errors
    assert not (tmp_path / "out").exists()


def test_another_encoding_is_refused_by_name(call):
    status, _, errors = call(PLAIN.encode("utf-16"))
    assert status == 2 and "UTF-8" in errors


@pytest.mark.parametrize(
    "options",
    [
        "--processes 2",
        "--cluster --process 0",
        "--coordinator 127.0.0.1 --processes 2 --process 0",
        "--coordinator 127.0.0.1:99999 --processes 2 --process 0",
        "--coordinator 127.0.0.1:1 --processes 2 --process 2",
    ],
)
def test_incomplete_options_for_several_processes_are_refused(call, options):
    status, _, errors = call(PLAIN, *options.split())
    assert status == 2 and "--" in errors


def test_a_cluster_is_looked_for_on_request(call, monkeypatch):
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda: calls.append("detect"))
    assert call(PLAIN, "--cluster")[0] == 0 and calls == ["detect"]

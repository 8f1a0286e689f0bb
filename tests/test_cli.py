import contextlib
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import qrdjax as qj
from qrdjax._cli import waiting
from qrdjax._cli.app import run
from qrdjax.games._classics import NAMES

COMMAND = [sys.executable, "-m", "qrdjax"]
# Γ(2, 0), with names.
COORDINATION = 'NFG 1 R "Γ" { "Ann" "Bo" } { { "old" "new" } { "old" "new" } } 1 1 0 0 0 0 2 2'
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


@pytest.fixture
def call(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, and returns its status, its output and its errors."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "game.nfg").write_text(COORDINATION, encoding="utf-8")
    return lambda *arguments: (run(arguments), *capsys.readouterr())


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """An environment whose cache folder is private to these tests."""
    folder = str(tmp_path_factory.mktemp("home"))
    kept = {name: value for name, value in os.environ.items() if "JAX_COMPILATION" not in name}
    return kept | {"HOME": folder, "XDG_CACHE_HOME": folder, "TERM": "xterm"}


def spawn(environment, *arguments, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.run([*COMMAND, *arguments], env=environment, timeout=300, **streams)


def test_json_has_one_entry_per_q_in_order(call):
    status, out, err = call(*"basins game.nfg --q 1 --q 0 --starts 2e4 --seed 3 --json".split())
    assert (status, err) == (0, "")
    first, second = json.loads(out)["results"]
    assert (first["q"], second["q"], first["no_limit"], first["unresolved"]) == (1, 0, 0, 0)
    # Under gradient ascent the boundary is straight, and the worse corner's basin has area 2/9.
    assert second["attractors"][0]["share"] == pytest.approx(7 / 9, abs=0.012)
    best = first["attractors"][0]
    assert (best["profile"], best["welfare"], best["kind"]) == ([[0, 1], [0, 1]], 4, "strict")
    same = qj.basins(qj.load_game("game.nfg"), qj.QRD(1), starts=20_000, seed=3)
    assert (first["apoa"], first["apoa_stderr"]) == (same.apoa, same.apoa_stderr)


def test_what_is_undefined_is_null(call):
    np.save("loss.npy", qj.games.stag_hunt().payoffs - 10)
    (entry,) = json.loads(call("basins", "loss.npy", "--starts", "100", "--json")[1])["results"]
    assert (entry["q"], entry["apoa"], entry["apoa_stderr"]) == (1, None, None)


def test_the_default_is_the_librarys_table_at_q_1(call):
    expected = qj.basins(qj.games.stag_hunt(), qj.QRD(1))
    assert call("basins", "stag-hunt") == (0, f"{expected}\n", "")


def test_a_file_hides_a_built_in_game_and_a_directory_does_not(call):
    os.rename("game.nfg", "pigou")
    os.mkdir("stag-hunt")
    assert "Ann" in call("basins", "pigou", "--starts", "10")[1]
    assert "hare" in call("basins", "stag-hunt", "--starts", "10")[1]


def test_info_prints_the_summary(call):
    summary = qj.equilibria.summary(qj.load_game("game.nfg"))
    assert call("info", "game.nfg") == (0, f"{summary}\n", "")
    assert json.loads(call("info", "game.nfg", "--json")[1]) == summary.to_dict()


def test_games_lists_every_name(call):
    assert tuple(line.split()[0] for line in call("games")[1].splitlines()[1:]) == NAMES


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ("basins", "GAME"),
        ("basin game.nfg", "basins"),
        ("basins game.nfg --stats 5", "--starts"),
        ("basins game.nfg --q", "--q"),
        ("basins game.nfg --q one", "--q"),
        ("basins game.nfg --q 1 --q -1", "q must be at least 0"),
        ("basins game.nfg --q nan --json", "q must be finite"),
        ("basins game.nfg --starts 0", "starts must be between"),
        ("basins game.nfg --starts 1e30", "starts must be between"),
        ("basins game.nfg --starts 2.5", "starts must be a whole number"),
        ("basins game.nfg --starts inf", "starts must be a whole number"),
        ("basins game.nfg --seed 1.5", "--seed"),
        (f"basins game.nfg --seed {2**70}", "seed must be"),
        ("basins gone.nfg", "gone.nfg: no such file"),
        ("basins a\nb\x1b[2J.nfg", r"a b\x1b[2J.nfg"),
        ("basins .", "directory"),
        ("basins stag-hnut", "did you mean stag-hunt?"),
        ("info gone.npy --json", "no such file"),
    ],
)
def test_bad_input_is_one_line_and_status_2(call, arguments, cause):
    status, out, err = call(*arguments.split(" "))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


@pytest.mark.parametrize("terminal, pause", [(True, 0), (False, 0), (True, 1e6)])
def test_a_bar_is_shown_only_for_long_work_on_a_terminal(capsys, monkeypatch, terminal, pause):
    monkeypatch.setattr(waiting, "QUIET_SECONDS", pause)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    shown = []

    def work(notify):
        notify(1, 4)
        for _ in range(600 if terminal and not pause else 3):
            time.sleep(0.1)
            shown.append(capsys.readouterr().err)
            if "25%" in shown[-1]:
                break
        return "done"

    assert waiting.wait_for("q = 1", work) == "done"
    assert "25%" in shown[-1] if terminal and not pause else not any(shown)


@pytest.mark.parametrize(
    "arguments, expected",
    [([], b"basins"), (["basins", "--help"], b"--starts"), (["--version"], b"qrdjax 0.")],
)
def test_help_needs_no_jax(home, arguments, expected):
    done = spawn(home | {"PYTHONPROFILEIMPORTTIME": "1", "TERM": "dumb"}, *arguments)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert done.returncode == 0 and expected in done.stdout
    assert b"typer" in imported and not {b"jax", b"numpy"} & imported


@posix_only
def test_a_second_run_compiles_nothing(home):
    arguments = "basins stag-hunt --starts 100".split()
    first = spawn(home | {"PYTHONIOENCODING": "ascii"}, *arguments)
    assert (first.returncode, first.stderr) == (0, b"") and b"hare" in first.stdout
    log = spawn(home | {"JAX_LOG_COMPILES": "1"}, *arguments).stderr
    assert log.count(b"cache hit") == log.count(b"Finished XLA compilation") > 0


@posix_only
def test_the_users_cache_is_respected_even_if_it_cannot_be_written(home, tmp_path):
    (tmp_path / "file").touch()
    own = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "file" / "cache"), "JAX_LOG_COMPILES": "1"}
    done = spawn(home | own, *"basins stag-hunt --starts 100".split())
    assert done.returncode == 0 and b"hare" in done.stdout
    assert b"cache hit" not in done.stderr and b"Warning" not in done.stderr


@posix_only
def test_ctrl_c_clears_the_bar_and_exits_with_130(home):
    screen, terminal = os.openpty()
    arguments = [*COMMAND, *"basins stag-hunt --starts 2e9 --json".split()]
    # A test run in the background inherits a SIGINT that is ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(arguments, env=home, stdout=subprocess.PIPE, stderr=terminal)
    signal.signal(signal.SIGINT, inherited)
    os.close(terminal)
    with process, open(screen, "rb", buffering=0) as display:
        try:
            shown = b""
            while b"%" not in shown:
                shown += display.read(4096) or pytest.fail(shown.decode())
            process.send_signal(signal.SIGINT)
            with contextlib.suppress(OSError):  # how Linux says that the other side has closed
                while more := display.read(4096):
                    shown += more
            assert process.wait(60) == 130
        finally:
            process.kill()
        assert process.stdout.read() == b"" and b"Traceback" not in shown
    assert b"\x1b[?25h" in shown.rpartition(b"%")[2]  # the cursor comes back


@posix_only
def test_a_closed_pipe_is_quiet(home):
    reader, writer = os.pipe()
    os.close(reader)
    done = spawn(home, "--version", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")

"""A sweep's directory survives whatever happens to its run."""

import concurrent.futures
import errno
import json
import os
import pathlib
import random
import shutil
import signal
import sys
import time

import jax.numpy as jnp
import numpy as np
import optax
import pandas
import pytest
import scipy.stats
from sweeping import COMMAND, assert_same, contents, finish, launch, small, write_spec

import qrdjax as qj
from qrdjax._cli.app import run
from qrdjax._sweeps import identity
from qrdjax._sweeps.plan import Plan
from qrdjax._sweeps.store import Store

KEPT = pathlib.Path(__file__).parent / "kept_sweeps"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


@pytest.fixture
def written(monkeypatch):
    """The first game of each part that is written."""
    firsts, write = [], Store.write

    def noted(self, part, *rest):
        write(self, part, *rest)
        firsts.append(part.start)

    monkeypatch.setattr(Store, "write", noted)
    return firsts


def parts_in(folder):
    return sorted(folder.glob("part-*.parquet"))


def test_the_kept_directory_opens():
    table = qj.load_sweep(KEPT / "format-1")
    assert table[["game", "w", "beta", "q"]].values.tolist() == [
        [game, w, beta, q]
        for game, (w, beta) in enumerate([(2, 0), (2, -4), (3, 0), (3, -4)])
        for q in (0, 1)
    ]
    exact = [1.125000, 1.151808, 1.719298, 1.662521]
    assert (abs(table.apoa[:4] - exact) < 3 * table.apoa_stderr[:4]).all()
    np.testing.assert_allclose(table.apoa, table.w / (1 + (table.w - 1) * table["share[2, 2]"]))
    assert table.attractors[0][0]["kind"] == "strict"
    assert table.attrs["manifest"]["format_version"] == 1


def test_the_kept_directory_resumes(tmp_path):
    copy = shutil.copytree(KEPT / "format-1", tmp_path / "copy")
    parts_in(copy)[0].unlink()
    assert run(["sweep", str(KEPT / "format-1.toml"), "--out", str(copy)]) == 0
    ours, kept = qj.load_sweep(copy), qj.load_sweep(KEPT / "format-1")
    assert list(ours) == list(kept)
    np.testing.assert_allclose(ours["share[2, 2]"], kept["share[2, 2]"], atol=0.0015)


def test_a_directory_holds_the_table_and_its_origin(tmp_path):
    table = small(out=tmp_path / "résultats 1")
    assert_same(table, small())
    plain = pandas.read_parquet(tmp_path / "résultats 1")
    assert_same(plain, table[list(plain)])
    manifest = table.attrs["manifest"]
    assert manifest["specification"]["grid"] == {"m": [2, 3]}
    assert (manifest["seed"], len(manifest["devices"]) > 0) == (0, True)
    assert manifest["versions"]["numpy"] == np.__version__


def test_a_finished_sweep_is_not_computed_again(tmp_path, written):
    small(out=tmp_path)
    before = contents(tmp_path)
    assert_same(small(out=tmp_path, games_per_part=5), small())
    assert written == [0, 3, 6, 9, 12] and contents(tmp_path) == before


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 10] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    "damage",
    [
        pathlib.Path.unlink,
        flip_a_bit,
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-9]),
        lambda path: shutil.copy(parts_in(path.parent)[0], path),
        lambda path: pandas.read_parquet(path).assign(apoa=1.0).to_parquet(path),
    ],
    ids=["missing", "one bit", "empty", "cut short", "another part", "edited"],
)
def test_a_damaged_part_is_noticed_and_computed_again(tmp_path, written, damage):
    expected = small(out=tmp_path)
    damage(parts_in(tmp_path)[1])
    with pytest.raises(ValueError, match="lacks 1 of 5 parts: part-000000001"):
        qj.load_sweep(tmp_path)
    assert qj.load_sweep(tmp_path, partial=True).game.tolist() == [0, 1, 2, *range(6, 14)]
    assert_same(small(out=tmp_path), expected)
    assert written[5:] == [3]


@pytest.mark.parametrize(
    ("change", "key"),
    [
        ({"seed": 1}, "seed"),
        ({"starts": 501}, "starts"),
        ({"count": 8}, "count"),
        ({"shares": False}, "shares"),
        ({"dynamics": qj.QRD(1 + 1e-9)}, "dynamics"),
        ({"dynamics": qj.QRD(1, rates=[1, 2])}, "dynamics"),
        ({"distribution": qj.starts.Shared()}, "distribution"),
    ],
)
def test_another_sweeps_directory_is_refused_and_left_alone(tmp_path, change, key):
    small(out=tmp_path)
    parts_in(tmp_path)[2].unlink()
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=f"different sweep: its {key}"):
        small(out=tmp_path, **change)
    assert contents(tmp_path) == before


def test_a_function_is_known_by_the_games_that_it_makes(tmp_path, written):
    sweep = lambda game: qj.sweep(game, qj.QRD(0), {"w": [2.0, 3.0, 4.0]}, out=tmp_path)
    sweep(lambda w: qj.games.coordination(w, 0))
    sweep(lambda w: qj.Game.symmetric(jnp.diag(jnp.array([1, w]))))
    assert written == [0]
    with pytest.raises(ValueError, match="other payoffs"):
        sweep(lambda w: qj.games.coordination(w, 1e-6 * (w > 3)))


def test_a_discrete_distribution_is_known_by_its_draws(tmp_path):
    def sweep(chance):
        samples = {"w": scipy.stats.bernoulli(chance, loc=2)}
        options = {"samples": samples, "count": 100, "starts": 10, "out": tmp_path}
        return qj.sweep("coordination", qj.QRD(0), {"beta": 0}, **options)

    assert sweep(0.52).equals(sweep(0.52))
    with pytest.raises(ValueError, match="other payoffs"):
        sweep(0.68)


def test_a_schedule_is_known_by_all_its_steps():
    def specification(boundary):
        rule = qj.learners.MWU(optax.piecewise_constant_schedule(0.1, {boundary: 0.5}))
        return identity.specification(Plan("diagonal", rule, {"m": 2}))

    assert specification(200) == specification(200) != specification(201)


def test_your_own_learner_is_known_by_its_play():
    def specification(weight):
        class Inert(qj.learners.AbstractLearner):
            init = lambda self, start, mask: start.x
            profile = lambda self, state: state

            def update(self, state, x, u, round):
                return x + weight * x * (u - (x * u).sum(1, keepdims=True))

        rule = qj.learners.Alternating(Inert())
        return identity.specification(Plan("diagonal", rule, {"m": 2}))

    assert specification(0.1) == specification(0.1) != specification(0.11)


def test_other_directories_are_refused_by_name(tmp_path):
    with pytest.raises(ValueError, match="holds no sweep"):
        qj.load_sweep(tmp_path)
    (tmp_path / "mine.parquet").write_text("mine")
    with pytest.raises(ValueError, match="holds Parquet files"):
        small(out=tmp_path)
    with pytest.raises(ValueError, match="not a directory"):
        small(out=tmp_path / "mine.parquet")
    assert contents(tmp_path) == {"mine.parquet": b"mine"}


@pytest.mark.parametrize(
    ("change", "cause"), [({"games": 2}, "was edited"), ({"format_version": 99}, "newer qrdjax")]
)
def test_a_changed_manifest_is_refused(tmp_path, change, cause):
    manifest = shutil.copytree(KEPT / "format-1", tmp_path / "copy") / "_manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(ValueError, match=cause):
        qj.load_sweep(manifest.parent)


@pytest.mark.parametrize("files_that_fit", [0, 1, 3])
def test_a_full_disk_loses_nothing(tmp_path, monkeypatch, files_that_fit):
    room = iter(range(files_that_fit))

    def sync(descriptor):
        if next(room, None) is None:
            os.ftruncate(descriptor, 100)
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space.*resume"):
        patch.setattr(os, "fsync", sync)
        small(out=tmp_path)
    assert sum(map(bool, contents(tmp_path).values())) == files_that_fit
    assert_same(small(out=tmp_path), small())


def test_two_runs_on_one_directory_compute_each_part_once(tmp_path, written):
    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        tables = list(threads.map(lambda _: small(40, out=tmp_path / "out"), range(2)))
    assert written == list(range(0, 80, 3))
    for table in tables:
        assert_same(table, small(40))


@posix_only
@pytest.mark.slow
def test_a_killed_sweep_resumes(tmp_path):
    kills = 20
    # Parts are so small that many moments fall while one is being written.
    count, out, chance = 40 * (kills + 1), tmp_path / "out", random.Random(0)
    expected = small(count, games_per_part=None)
    command = [*COMMAND, write_spec(tmp_path, count, games_per_part=1), "--out", out]
    for kill in range(kills):
        done, process = len(parts_in(out)), launch(command)
        # One kill in five comes before there is anything new: on starting, checking or compiling.
        deadline = time.monotonic() + (chance.uniform(0, 4) if kill % 5 == 1 else 600)
        while len(parts_in(out)) == done and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.005)
        time.sleep(chance.uniform(0, 0.1))
        process.kill()
        finish(process, status=-signal.SIGKILL)
        store = Store.open(out)
        assert sum(map(store.has, store.parts)) == len(parts_in(out)) < 2 * count
    assert_same(small(count, out=out), expected)
    assert pandas.read_parquet(out).game.tolist() == list(range(2 * count))


@posix_only
@pytest.mark.slow
def test_the_command_reports_a_write_that_the_system_refuses(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"
    program = f"{limit}; import qrdjax._cli as command; command.main()"
    out = tmp_path / "out"
    process = launch(
        [sys.executable, "-B", "-c", program, "sweep", write_spec(tmp_path), "--out", out],
        JAX_ENABLE_COMPILATION_CACHE="0",
    )
    ((_, errors),) = finish(process, status=1)
    assert "could not write" in errors.splitlines()[-1] and "Traceback" not in errors
    assert parts_in(out) == []
    assert_same(small(out=out), small())


@pytest.mark.slow
def test_two_commands_on_one_directory_do_no_harm(tmp_path):
    expected = small(200, games_per_part=None)
    command = [*COMMAND, write_spec(tmp_path, 200, games_per_part=1), "--out", tmp_path / "out"]
    finish(launch(command), launch(command))
    assert_same(qj.load_sweep(tmp_path / "out"), expected)

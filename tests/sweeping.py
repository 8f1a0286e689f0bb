"""One small sweep that many tests share, in this process and in others, so it compiles once."""

import os
import subprocess
import sys

import jax
import numpy as np
import pandas

import qrdjax as qj

COMMAND = [sys.executable, "-m", "qrdjax", "sweep"]
SPEC = """\
starts = 500
q = 1
shares = true
games_per_part = {games_per_part}

[games]
family = "diagonal"
m = [2, 3]
count = {count}
"""


def small(count=7, games_per_part=3, **options):
    options = {"starts": 500, "shares": True, "dynamics": qj.QRD(1)} | options
    grid = {"m": [2, 3]}
    return qj.sweep("diagonal", grid=grid, count=count, games_per_part=games_per_part, **options)


def write_spec(folder, count=7, games_per_part=3):
    """The file that describes `small`."""
    path = folder / "spec.toml"
    path.write_text(SPEC.format(count=count, games_per_part=games_per_part), encoding="utf-8")
    return path


def launch(arguments, **variables):
    """A process on the CPU that shares this one's compiled programs."""
    environment = os.environ | {
        "JAX_PLATFORMS": "cpu",
        "JAX_COMPILATION_CACHE_DIR": jax.config.jax_compilation_cache_dir,
        "no_proxy": "127.0.0.1",
    }
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(list(map(str, arguments)), env=environment | variables, **streams)


def finish(*processes, status=0):
    """Each one's output and errors. None is left running."""
    try:
        results = [process.communicate(timeout=600) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [status] * len(processes), results
    return results


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def assert_same(ours, theirs):
    pandas.testing.assert_frame_equal(
        ours.drop(columns="attractors"), theirs.drop(columns="attractors"), check_exact=True
    )


def assert_same_starts(ours, theirs, starts=500):
    """Other starts would move most shares by ten starts. One on a boundary may change sides."""
    assert list(ours) == list(theirs)
    exact = ["game", "seed", "dynamics", "optimum"]
    pandas.testing.assert_frame_equal(ours[exact], theirs[exact])
    moved = abs(ours.filter(like="share[") - theirs.filter(like="share[")).to_numpy() * starts
    assert 0 < moved.size and moved.sum() < 4.5
    np.testing.assert_allclose(ours.apoa, theirs.apoa, atol=3 / starts)

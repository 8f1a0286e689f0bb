"""A sweep gives one table on any number of devices and processes."""

import functools
import socket
import sys

import jax
import pandas
import pytest
from sweeping import COMMAND, assert_same_starts, finish, launch, small, write_spec

import qrdjax as qj
from qrdjax._limits import hardware, many_games
from qrdjax._sweeps import buckets

FOUR_DEVICES = {"JAX_NUM_CPU_DEVICES": "4"}
# The second player's wish to match changes sign, so some games cycle and take the general path.
MIXED = """
import qrdjax as qj
game = lambda b: qj.Game.bimatrix([[2, 0], [0, 1]], [[b, 0], [0, b]])
table = qj.sweep(game, qj.QRD(1), {"b": [1, -1, 2, -2, 3, -3, 4]}, starts=50, shares=True)
"""
JOINED = """
import functools, sys
import jax
from jax._src.lib import _jax

address, process, folder = sys.argv[1:]
# JAX has no option for the interface on which processes on CPUs exchange arrays.
_jax.make_gloo_tcp_collectives = functools.partial(
    _jax.make_gloo_tcp_collectives, hostname="127.0.0.1"
)
jax.distributed.initialize(
    address, 2, int(process), cluster_detection_method="deactivate",
    coordinator_bind_address=address,
)
import qrdjax as qj

options = {"count": 7, "starts": 500, "shares": True, "games_per_part": 3 + int(process)}
qj.sweep("diagonal", qj.QRD(1), {"m": [2, 3]}, **options).to_pickle(f"{folder}/{process}.pickle")
"""


@pytest.fixture
def address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def test_four_devices_give_the_table_of_one(tmp_path):
    spec = write_spec(tmp_path, games_per_part=9)
    finish(launch([*COMMAND, spec, "--out", tmp_path / "out"], **FOUR_DEVICES))
    table = qj.load_sweep(tmp_path / "out")
    assert table.attrs["manifest"]["devices"] == ["cpu"] * 4
    assert_same_starts(table, small())


@pytest.mark.slow
def test_four_devices_share_the_general_path(tmp_path):
    program = f"{MIXED}table.to_pickle({str(tmp_path / 'table')!r})"
    finish(launch([sys.executable, "-c", program], **FOUR_DEVICES))
    exec(MIXED, names := {})
    table = pandas.read_pickle(tmp_path / "table")
    assert_same_starts(table, names["table"], starts=50)
    assert (table.no_limit > 0.9).tolist() == (table.b < 0).tolist()


def test_two_processes_give_the_table_of_one(tmp_path, address):
    command = [*COMMAND, write_spec(tmp_path, 50), "--out", tmp_path / "out"]
    joined = [*command, "--coordinator", address, "--processes", 2, "--process"]
    first, second = finish(launch([*joined, 0]), launch([*joined, 1]))
    assert first[0].startswith("100 rows in 34 parts") and second[0] == ""
    assert {path.name for path in (tmp_path / "out").glob(".lock-?")} == {".lock-0", ".lock-1"}
    assert_same_starts(qj.load_sweep(tmp_path / "out"), small(50))


@pytest.mark.slow
def test_without_a_directory_each_process_gets_the_whole_table(tmp_path, address):
    finish(*(launch([sys.executable, "-c", JOINED, address, k, tmp_path]) for k in range(2)))
    for k in range(2):
        assert_same_starts(pandas.read_pickle(tmp_path / f"{k}.pickle"), small())


class Captured(Exception):
    pass


@pytest.mark.parametrize(
    ("family", "grid", "rule"),
    [
        ("diagonal", {"m": [3, 4]}, qj.QRD(0)),
        ("potential", {"m": [2, 3], "players": 3}, qj.QRD(1)),
        ("coordination", {"w": [2, 3], "beta": 0}, qj.dynamics.Logit(0.1)),
    ],
)
def test_the_kernel_lowers_for_cuda_and_tpu(monkeypatch, family, grid, rule):
    def capture(*signature):
        raise Captured(*signature)

    for module in (hardware, buckets):
        monkeypatch.setattr(module, "on_cpu", lambda: False)
    monkeypatch.setattr(hardware, "has_kernels", lambda _: False)
    monkeypatch.setattr(many_games, "_compiled", capture)
    with pytest.raises(Captured) as caught:
        qj.sweep(family, rule, grid)
    mesh, static, structure, types = caught.value.args
    assert static[-1].lanes >= 2**16
    kernel = functools.partial(many_games.kernel, mesh, static)
    flat = lambda *leaves: jax.tree.leaves(kernel(*structure.unflatten(leaves)))
    exported = jax.export.export(jax.jit(flat), platforms=["cuda", "tpu"])(*types)
    module = exported.mlir_module()
    assert exported.platforms == ("cuda", "tpu")
    assert "callback" not in module and "stablehlo.while" in module
    assert all("HIGHEST" in line for line in module.splitlines() if "dot_general " in line)

"""The main job compiles for accelerators, which this checks without the hardware."""

import functools

import equinox as eqx
import jax
import numpy as np
import pytest

import qrdjax as qj
from qrdjax._arrays import on_device
from qrdjax._learning.compiling import run_compiled
from qrdjax._limits import hardware
from qrdjax._limits.certify import tallied
from qrdjax._limits.fused import Fused
from qrdjax._limits.pool import PoolShape, run_pool
from qrdjax._limits.setup import prepare
from qrdjax._starts.draws import Drawn, Uniform, key_of

DENSE = qj.Game.common_interest(np.random.default_rng(0).random((4, 3, 2)))


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize(
    ("game", "q", "path"),
    [
        (DENSE, 0, "fast"),
        (DENSE, 2, "fast"),
        (qj.games.diagonal([1, 2, 3]), 0.5, "fast"),
        (qj.games.diagonal([1, 2, 3]), 1, "fast"),
        (DENSE, 1, "general"),
    ],
)
def test_the_pool_lowers_for_accelerators(monkeypatch, platform, game, q, path):
    monkeypatch.setattr(hardware, "on_cpu", lambda: False)
    shape = hardware.pool_shape(game.incentives.work, holds_profiles=path == "general")
    setup = prepare(game.incentives, qj.QRD(q), starts=10**7)
    process = setup.fast() if path == "fast" else setup.general(game.social)
    draw = Drawn(Uniform(), game.incentives.mask, key_of(0), np.uint32(0))
    leaves, rebuild = jax.tree.flatten(eqx.filter(on_device((process, draw)), eqx.is_array))
    static = eqx.filter((process, draw), eqx.is_array, inverse=True)
    run = functools.partial(tallied, most_lines=0) if path == "fast" else run_pool
    job = lambda leaves, count: run(*eqx.combine(rebuild.unflatten(leaves), static), count, shape)
    exported = jax.export.export(jax.jit(job), platforms=[platform])(leaves, np.int32(1000))
    module = exported.mlir_module()
    assert exported.platforms == (platform,)
    assert "callback" not in module
    # Otherwise these devices would round payoffs to 10 bits or fewer.
    assert all("HIGHEST" in line for line in module.splitlines() if "dot_general " in line)


@pytest.mark.skipif(not hardware.has_pallas(), reason="this version of JAX gets no kernels")
@pytest.mark.parametrize(("q", "path"), [(0.5, "fast"), (1, "general")])
def test_kernels_lower_for_a_gpu(q, path):
    game = qj.Game.common_interest([[3, 0, 1], [0, 2, 2.5]])
    setup = prepare(game.incentives, qj.QRD(q), starts=10**7)
    process = on_device(setup.fast() if path == "fast" else setup.general(game.social))
    draw = Drawn(Uniform(), game.incentives.mask, key_of(0), np.uint32(0))
    job = lambda count: run_pool(Fused(process, 14_000), draw, count, PoolShape(256, 512, 1024))
    module = jax.jit(job).trace(np.int32(1000)).lower(lowering_platforms=("cuda",)).as_text()
    assert module.count("custom_call @mosaic_gpu") == 2  # one for starting, and one for stepping


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_this_version_of_xla_knows_the_compiler_options(platform):
    options = hardware.compiler_options(platform)
    assert jax.jit(lambda x: 2 * x, compiler_options=options)(1.0) == 2


@pytest.mark.parametrize(("numbers", "platform"), [(6, "cpu"), (10**4, "gpu")])
def test_a_long_loop_of_small_steps_leaves_the_accelerator(monkeypatch, numbers, platform):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    seen = []

    def doubled(x):
        seen.append(hardware.default_platform())
        return 2 * x

    result = run_compiled(doubled, jax.numpy.ones(numbers))
    assert seen == [platform] and result.sum() == 2 * numbers
    assert not result.committed  # so that it mixes with arrays on any device

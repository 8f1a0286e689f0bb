"""GPU kernels compute what the array formulas do. Without a GPU, Pallas's interpreter runs them."""

import contextlib

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qrdjax as qj
from qrdjax._arrays import on_device
from qrdjax._kernels.lane import Lane
from qrdjax._kernels.program import Unsupported
from qrdjax._limits import engine, hardware, many_games
from qrdjax._limits.fused import Fused, fused
from qrdjax._limits.pool import PoolShape
from qrdjax._limits.setup import prepare_concrete
from qrdjax._starts.draws import Drawn, Uniform, key_of
from qrdjax._sweeps import buckets, parts

pytestmark = pytest.mark.skipif(not hardware.has_pallas(), reason="this JAX gets no kernels")

random = np.random.default_rng(0)
DIAGONAL = qj.games.diagonal([1, 2, 3.5])
DENSE = qj.Game.common_interest(random.random((4, 3, 2)))
PENNIES = qj.Game.bimatrix([[3, 1], [1, 2]], [[1, 2], [2, 1]])


def written_out(function, shared, own):
    """`function(shared, own)` by way of a program, whose every line is run as it stands."""
    lane = Lane(shared, own, 14_000)
    outputs, result = lane.written(function)
    inputs = {}
    for at, (leaf, numbers) in enumerate(zip(lane.leaves, lane.numbers, strict=True)):
        rows = np.reshape(leaf, -1 if at < lane.first_own else (-1, lane.count))
        inputs.update(zip(numbers.flat, rows, strict=True))
    spread = lambda scalar: np.full(lane.count, scalar)
    rows = iter(lane.program.run(outputs, inputs.get, spread))
    take = lambda kind: np.array([next(rows) for _ in range(kind.size)])
    return jax.tree.map(lambda kind: take(kind).reshape(*kind.shape[:-1], -1), result)


def assert_alike(found, expected, **tolerances):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        assert_allclose(a, b, **tolerances)


def column(table, index):
    return table.at[:, index].get(mode="promise_in_bounds")


FORMULAS = {
    "moves": lambda t, x: jnp.concatenate([x[::-1, 1::2], x.swapaxes(0, 1)[:3, None][:, 0]]),
    "pad": lambda t, x: jnp.pad(jnp.stack(list(x), 1), [(1, 2), (0, 1), (0, 0)], constant_values=3),
    "reductions": lambda t, x: (x.sum((0, 1)), x.prod(0), x.min(1), (x > 0).any(0), (x > 0).all(1)),
    "first of ties": lambda t, x: ((x > 0).argmax(1), jnp.minimum(x, 0).argmax(1)),
    "product": lambda t, x: jnp.tensordot(t, x, (0, 1), precision="highest"),
    "gather": lambda t, x: column(t, x[0].argmax(0) + 1),  # JAX clamps it
    "select": lambda t, x: jnp.select([x > 1, x > 0, x < -1], [x, 2 * x, -x], 7.0),
    "casts": lambda t, x: (x.argmax(0) * 1.5 + (x[0] > 0), x.argmax(0).astype(bool)),
    "powers": lambda t, x: (abs(x) ** 0.3, x**3, x**1.0, x / (x > 0), x / x.max(0)),
    "expm1": lambda t, x: (jnp.expm1(1e-9 * x), jnp.expm1(x), jnp.expm1(1e30 * x)),
    "nan": lambda t, x: (jnp.fmax(jnp.log(x), -1), jnp.isnan(jnp.sqrt(x))),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_a_written_out_formula_gives_what_jax_does(name):
    random, formula = np.random.default_rng(1), FORMULAS[name]
    table, x = on_device((random.normal(size=(4, 4)), random.normal(size=(2, 4, 50))))
    expected = formula(table, x)
    atol = 1e-6 if name in ("product", "reductions") else 0
    assert_alike(written_out(formula, table, x), expected, rtol=2e-6, atol=atol)


@pytest.mark.parametrize(
    "formula",
    [
        lambda t, x: jnp.sort(x, 0),
        lambda t, x: x ** t[0],
        lambda t, x: x**2.0,
        lambda t, x: np.eye(2, dtype=np.int32) @ x,
        lambda t, x: t.at[x[0].astype(int)].get(mode="fill"),
        lambda t, x: jax.lax.cond(t[0] > 0, jnp.exp, jnp.abs, x),
        lambda t, x: x.astype(jnp.bfloat16) * 2,
        lambda t, x: (x[:, None] * jnp.arange(1.0, 10_000)[:, None]).sum(1),
    ],
)
def test_what_a_kernel_cannot_do_is_refused(formula):
    with pytest.raises(Unsupported):
        written_out(formula, jnp.ones(3), jnp.ones((2, 8)))


@pytest.mark.parametrize(
    ("game", "q", "path"),
    [
        (DENSE, 0, "fast"),
        (DENSE, 2, "fast"),
        (DIAGONAL, 0.5, "fast"),
        (DIAGONAL, 1, "general"),
        (PENNIES, 0, "general"),
    ],
)
def test_a_written_out_process_takes_the_same_step(game, q, path):
    setup = prepare_concrete(game.incentives, qj.QRD(q).fitted(game.shape), starts=1000)
    process = on_device(setup.fast() if path == "fast" else setup.general(game.social))
    start = Drawn(Uniform(), game.incentives.mask, key_of(0), np.uint32(0))(0, 32)
    init, step = lambda process, start: process.init(start), lambda process, s: process.step(s)
    state = hardware.compiled(init)(process, start)
    assert_alike(written_out(init, process, start), state, rtol=1e-4, atol=1e-5)
    found, expected = written_out(step, process, state), hardware.compiled(step)(process, state)
    # The next step's size comes from an error estimate, which may be all rounding.
    assert np.median(found.position.dt / expected.position.dt) == pytest.approx(1, abs=0.02)
    found = found._replace(position=found.position._replace(dt=expected.position.dt))
    assert_alike(found, expected, rtol=1e-4, atol=1e-5)


@pytest.fixture
def with_and_without(monkeypatch):
    """Runs a job in kernels and in arrays."""
    from jax.experimental.pallas import mosaic_gpu

    from qrdjax._kernels import kernel

    where, launches = contextlib.nullcontext, []
    if not hardware.has_kernels():
        where = mosaic_gpu.force_gpu_interpret_mode
        for module in engine, buckets:
            monkeypatch.setattr(module, "pool_shape", lambda *_, **__: PoolShape(128, 256, 512))
        for module in engine, parts:
            monkeypatch.setattr(module, "map_in_order", map)  # the interpreter is for one thread
    launch = kernel._launch
    monkeypatch.setattr(kernel, "_launch", lambda *a: launches.append(a) or launch(*a))

    def run(job, has_kernels):
        monkeypatch.setattr(hardware, "has_kernels", lambda *_: has_kernels)
        with where():
            return job()

    jax.clear_caches()  # so that every kernel is traced here, and counted
    many_games._compiled.cache_clear()
    return lambda job: (run(job, True), run(job, False), len(launches))


def test_kernels_find_the_same_limits(with_and_without):
    job = lambda: (
        qj.basins(qj.Game.common_interest([[3, 0, 1], [0, 2, 2.5]]), qj.QRD(1), 300).limits
    )
    found, expected, launches = with_and_without(job)
    assert launches
    assert_array_equal(np.hstack(found), np.hstack(expected))


def test_kernels_classify_alike(with_and_without):
    hawk_dove = qj.Game.one_population([[-1, 2], [0, 1]])
    found, expected, launches = with_and_without(lambda: qj.basins(hawk_dove, qj.QRD(1), 20))
    assert launches and found.unresolved == 0
    assert_allclose(found.limits[0], np.full((20, 2), 0.5), atol=1e-4)
    assert_array_equal(found.status, expected.status)


def test_kernels_give_each_lane_its_own_game(with_and_without):
    job = lambda: qj.sweep("potential", [qj.QRD(1)], {"m": 2}, count=6, starts=50, progress=False)
    found, expected, launches = with_and_without(job)
    assert launches and expected["expected_welfare"].nunique() == 6
    assert_array_equal(found["expected_welfare"], expected["expected_welfare"])


def test_a_process_that_fits_no_kernel_runs_as_it_is(with_and_without):
    job = lambda: qj.basins(DIAGONAL, qj.learners.MWU(0.1), 100).labels
    found, expected, _ = with_and_without(job)
    assert_array_equal(found, expected)


def test_a_users_code_is_never_written_out():
    class Own(qj.dynamics.AbstractDynamics):
        def motion(self, x, u, mask):
            return x * (u - (x * u).sum(1, keepdims=True))

    def is_fused(rule, **options):
        setup = prepare_concrete(DENSE.incentives, rule.fitted(DENSE.shape), starts=1, **options)
        return isinstance(fused(setup.general(DENSE.social), 14_000), Fused)

    assert is_fused(qj.QRD(1)) and is_fused(qj.dynamics.Logit(0.1))
    assert not is_fused(Own())
    assert not is_fused(qj.dynamics.Custom(lambda x, u: x * (u - x @ u)))
    assert not is_fused(qj.QRD(1), solver=diffrax.Heun())

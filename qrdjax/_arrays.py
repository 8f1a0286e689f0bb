"""Lets one formula run in NumPy float64 on the host and in JAX on a device."""

import functools
import math
from typing import TYPE_CHECKING, Any, TypeGuard, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata

# A NumPy or a JAX array, for jaxtyping. Type checkers cannot follow a formula through both.
if TYPE_CHECKING:
    Array = Any
else:
    Array = jax.Array | np.ndarray

T = TypeVar("T")

# Up to this many actions, a CPU's compiler unrolls a sum over them by itself.
_VECTORISED_TERMS = 10
_FEW_LANES = 16


def namespace(*values: Any) -> Any:
    """`jax.numpy` if any leaf of the values is a JAX array, else `numpy`."""
    return jnp if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(values)) else np


def is_traced(*values: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))  # pyright: ignore[reportAttributeAccessIssue]


def is_key(value: Any) -> TypeGuard[jax.Array]:
    return isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key)


def float_dtype() -> np.dtype:
    """float32, or float64 if the user has turned it on."""
    return np.dtype(jnp.result_type(float))


def on_host(tree: T) -> T:
    """The same tree with its floating-point arrays in NumPy float64."""
    return _cast(tree, lambda leaf: np.asarray(leaf, np.float64), np.asarray)


def on_device(tree: T) -> T:
    """The same tree with its arrays in JAX, at JAX's precision."""
    dtype = float_dtype()
    cast = _cast(tree, lambda leaf: leaf.astype(dtype), lambda leaf: leaf)
    return _cast(cast, jax.device_put, jax.device_put)


def _cast(tree: Any, floats: Any, others: Any) -> Any:
    def cast(leaf: Any) -> Any:
        if not isinstance(leaf, np.ndarray | np.generic | jax.Array) or is_key(leaf):
            return leaf
        return floats(leaf) if jnp.issubdtype(leaf.dtype, jnp.floating) else others(leaf)

    with np.errstate(over="ignore"):  # offsets can pass float32's range; orbits ignore them
        return jax.tree.map(cast, tree)


def contract(table: Array, weights: Array, axis: int) -> Array:
    """Sums one axis of `table` against the first of `weights`, whose other axes come last."""
    if namespace(table, weights) is np:
        return np.tensordot(table, weights, (axis, 0))
    return _contract_first(jnp.moveaxis(table, axis, 0), weights)


@jax.custom_jvp
def _contract_first(table: Array, weights: Array) -> Array:
    # On a GPU, a sum of a few terms fuses with what follows it, and a matrix product does not.
    fused = functools.partial(jax.lax.platform_dependent, cuda=_sum_of_products, default=_dot)
    plainly = fused if len(table) <= 6 else _dot
    return _written_out(_sum_of_products, plainly, len(table) <= 20, table, weights)


def _dot(table: Array, weights: Array) -> Array:
    # Accelerators round float32 products to 10 bits or fewer unless told not to.
    return jnp.tensordot(table, weights, (0, 0), precision="highest")


# Reversed, a sum that is written out becomes a kernel for each term.
_contract_first.defjvps(
    lambda change, _, table, weights: _dot(change, weights),
    lambda change, _, table, weights: _dot(table, change),
)


def across_lanes(values: Array, like: Array) -> Array:
    """Adds trailing axes, so that a table without lanes broadcasts against `like`."""
    return values.reshape(values.shape + (1,) * (like.ndim - values.ndim))


def in_batches(function: Any, x: Array, work: int, shape: tuple[int, ...] = ()) -> np.ndarray:
    """A function of many lanes, on the host and in bounded memory. `shape` is a lane's result's."""
    size = max(1, 2**22 // work)
    parts = [function(x[..., at : at + size]) for at in range(0, x.shape[-1], size)]
    return np.concatenate(parts, -1) if parts else np.zeros((*shape, 0))


def constant(values: Array) -> Array:
    """The same values, hidden from differentiation."""
    return jax.lax.stop_gradient(values) if is_traced(values) else values


def over_actions(combine: Any, values: Array) -> Array:
    """Reduces a stacked JAX array to one value per lane with a ufunc such as `jnp.maximum`."""
    rows = values.reshape((-1,) + values.shape[2:])
    plainly = lambda rows: combine.reduce(rows, 0)
    return _written_out(functools.partial(_row_by_row, combine), plainly, len(rows) <= 64, rows)


def distance(x: Array, y: Array) -> Array:
    """The largest difference between two stacked arrays, in each lane."""
    apart = abs(x - y)
    return apart.max((0, 1)) if namespace(apart) is np else over_actions(jnp.maximum, apart)


def action_sum(values: Array) -> Array:
    """Each player's sum over a stacked JAX array, keeping the axis."""
    return _by_player(jnp.add, lambda values: values.sum(1), values)[:, None]


def action_max(values: Array) -> Array:
    return _by_player(jnp.maximum, lambda values: values.max(1), values)[:, None]


def action_argmax(values: Array) -> Array:
    if values.shape[1] <= _VECTORISED_TERMS or namespace(values) is np:
        return values.argmax(1)
    plainly = lambda values: jax.lax.argmax(values, 1, np.int32)
    return _written_out(_first_at_max, plainly, True, values)


@jax.jit
def _first_at_max(values: Array) -> Array:
    """Quicker than `argmax` on a CPU, but only for a kernel of its own.

    Elsewhere XLA may compute the values twice and round them differently, so none is at the max.
    """
    places = across_lanes(np.arange(values.shape[1], dtype=np.int32)[None], values)
    candidates = jnp.where(values == action_max(values), places, places.size - 1)
    return _by_player(jnp.minimum, lambda values: values.min(1), candidates)


def _by_player(combine: Any, plainly: Any, values: Array) -> Array:
    if values.shape[1] <= _VECTORISED_TERMS or math.prod(values.shape[2:]) < _FEW_LANES:
        return plainly(values)
    on_cpu = functools.partial(_action_by_action, combine)
    return _written_out(on_cpu, plainly, values.shape[1] <= 64, values)


def _written_out(term_by_term: Any, plainly: Any, is_short: bool, *arrays: Array) -> Array:
    """A reduction. On a CPU, a short one gets a kernel of its own.

    XLA would fuse the formula before it into every term, and then fail to vectorise the whole.
    """
    if not is_short or math.prod(arrays[-1].shape[1:]) < _FEW_LANES:
        return plainly(*arrays)

    def on_cpu(*arrays: Array) -> Array:
        with set_xla_metadata(inlineable="false"):
            return term_by_term(*arrays)

    return jax.lax.platform_dependent(*arrays, cpu=on_cpu, default=plainly)


@functools.partial(jax.jit, static_argnums=0)
def _row_by_row(combine: Any, rows: Array) -> Array:
    return functools.reduce(combine, rows)


@functools.partial(jax.jit, static_argnums=0)
def _action_by_action(combine: Any, values: Array) -> Array:
    return functools.reduce(combine, [values[:, j] for j in range(values.shape[1])])


@jax.jit
def _sum_of_products(table: Array, weights: Array) -> Array:
    lanes = (1,) * (weights.ndim - 1)
    return sum(a.reshape(a.shape + lanes) * b for a, b in zip(table, weights, strict=True))

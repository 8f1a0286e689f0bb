"""Compiles long loops of small steps."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata

from .._arrays import is_traced, on_device
from .._limits.hardware import on_cpu

# With no more, a CPU does a step sooner than an accelerator can start its kernels.
_FEW_NUMBERS = 4096


def is_staged(*values: Any) -> bool:
    """Whether these values are traced, or the caller is inside `jit`."""
    return is_traced(values, jnp.zeros(()))


def run_compiled(function: Callable[..., Any], *arguments: Any, is_small: bool = False) -> Any:
    """`function` under `jit`, with its arrays on the device. All else is static.

    On a CPU, XLA calls a kernel for each few operations, which takes several times longer than the
    arithmetic of a small game. With `is_small` the whole function becomes one kernel. It must then
    hold no sort, scatter or call to a library, and so none of a user's code.
    """
    is_concrete, place = not is_staged(arguments), contextlib.nullcontext()
    numbers = sum(leaf.size for leaf in jax.tree.leaves(arguments) if eqx.is_array(leaf))
    if is_concrete and (is_small or numbers <= _FEW_NUMBERS) and _may_leave_accelerator():
        arguments, place = jax.device_get(arguments), jax.default_device("cpu")
    with place:
        arrays, static = eqx.partition(on_device(arguments), eqx.is_array)
        leaves, structure = jax.tree.flatten(static)
        jitted = _jitted(function, is_small and is_concrete and on_cpu())
        return jitted(arrays, (structure, tuple(leaves)))


def is_ours(tree: Any) -> bool:
    """Whether a tree holds no function or module of a user's."""
    is_foreign = lambda node: (
        not type(node).__module__.startswith("qrdjax.")
        if isinstance(node, eqx.Module)
        else callable(node)
    )
    return not any(map(is_foreign, jax.tree.leaves(tree, is_leaf=is_foreign)))


def _may_leave_accelerator() -> bool:
    """Not if the user has chosen a device, or has kept JAX from the CPU."""
    config: Any = jax.config
    has_cpu = "cpu" in (config.jax_platforms or "cpu")
    return has_cpu and config.jax_default_device is None and not on_cpu()


@functools.cache
def _jitted(function: Callable[..., Any], as_one_kernel: bool) -> Any:
    @functools.partial(jax.jit, static_argnums=1)
    def call(arrays: Any, static: Any) -> Any:
        return function(*eqx.combine(arrays, jax.tree.unflatten(*static)))

    def marked(arrays: Any, static: Any) -> Any:
        return set_xla_metadata(call(arrays, static), xla_cpu_small_call=True, inlineable=False)

    options = {"xla_disable_hlo_passes": "dot-library-rewriter"}
    return jax.jit(marked, static_argnums=1, compiler_options=options) if as_one_kernel else call

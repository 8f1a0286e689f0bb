"""Lets one algorithm run inside a user's `jit`, or else from the host a stage at a time.

From the host, a stage is compiled only if some lane needs it, and then serves every question
about games of that shape. The slowest ones to compile are seldom needed.
"""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import equinox as eqx
import jax
import numpy as np

from .._arrays import Array, is_traced
from .._limits.hardware import compiler_options

P = ParamSpec("P")
T = TypeVar("T")


def stage(function: Callable[P, T]) -> Callable[P, T]:
    """Compiles a function of arrays, unless it is called as part of a larger program."""

    @functools.cache
    def compiled() -> Any:
        def run(arrays: Any, static: Any) -> T:
            layout, others = static
            leaves = (b if a is None else a for a, b in zip(arrays, others, strict=True))
            return function(*layout.unflatten(leaves))  # pyright: ignore[reportCallIssue]

        # A block makes dozens of calls, and `eqx.filter_jit` takes several times longer over each.
        run.__name__ = function.__name__
        return jax.jit(run, static_argnums=1, compiler_options=compiler_options())

    @functools.wraps(function)
    def call(*arguments: Any) -> T:
        leaves, layout = jax.tree.flatten(arguments)
        if is_traced(leaves):
            return function(*arguments)  # pyright: ignore[reportCallIssue]
        arrays = [leaf if eqx.is_array(leaf) else None for leaf in leaves]
        others = tuple(leaf if a is None else None for leaf, a in zip(leaves, arrays, strict=True))
        return compiled()(arrays, (layout, others))

    return call  # pyright: ignore[reportReturnType]


def if_any(flags: Array, change: Callable[[T], T], value: T) -> T:
    if is_traced(flags):
        return jax.lax.cond(flags.any(), change, lambda value: value, value)
    return change(value) if np.asarray(flags).any() else value


def while_any(flags: Callable[[T], Array], change: Callable[[T], T], value: T) -> T:
    if is_traced(value):
        return jax.lax.while_loop(lambda value: flags(value).any(), change, value)
    while np.asarray(flags(value)).any():
        value = change(value)
    return value

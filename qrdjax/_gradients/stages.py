"""Lets one algorithm run inside a user's `jit`, or else from the host a stage at a time.

From the host, a stage is compiled only if some lane needs it, and then serves every question
about games of that shape. The slowest ones to compile are seldom needed.
"""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np

from .._arrays import Array, is_traced
from .._limits.hardware import compiled

P = ParamSpec("P")
T = TypeVar("T")


def stage(function: Callable[P, T]) -> Callable[P, T]:
    """Compiles a function of arrays, unless it is called as part of a larger program."""
    alone = compiled(function)

    @functools.wraps(function)
    def call(*arguments: Any) -> T:
        return (function if is_traced(arguments) else alone)(*arguments)  # pyright: ignore[reportCallIssue]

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

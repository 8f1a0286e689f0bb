"""Tells apart what a user's function computes now from what it computed when last compiled."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import numpy as np

from .._arrays import is_key, is_traced


def fingerprint(function: Any, call: Callable[[], Any]) -> int:
    """A number that changes with any outside variable that `function` reads during `call`.

    JAX knows a function by its identity. Without this as a static value, a loop that changes a
    global parameter would silently run the first program every time.
    """
    if isinstance(function, eqx.Module):  # its parameters are leaves, and need no new program
        return 0
    program = jax.make_jaxpr(call)()
    constants = [value for value in program.consts if not is_traced(value)]
    numbers = [jax.random.key_data(value) if is_key(value) else value for value in constants]
    return hash((str(program), *(np.asarray(value).tobytes() for value in numbers)))

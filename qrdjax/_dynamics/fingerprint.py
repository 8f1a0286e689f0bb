"""Tells apart what a user's function computes now from what it computed when last compiled."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from .._arrays import is_key, is_traced


class Fingerprint(NamedTuple):
    digest: int = 0
    reads_tracer: bool = False


def fingerprint(function: Any, call: Callable[[], Any]) -> Fingerprint:
    """It changes with any outside variable that `function` reads during `call`.

    JAX knows a function by its identity. Without this as a static value, a loop that changes a
    global parameter would silently run the first program every time.
    """
    if isinstance(function, eqx.Module):  # its parameters are leaves, and need no new program
        return Fingerprint()
    program = jax.make_jaxpr(call)()
    constants = [value for value in program.consts if not is_traced(value)]
    numbers = [jax.random.key_data(value) if is_key(value) else value for value in constants]
    digest = hash((str(program), *(np.asarray(value).tobytes() for value in numbers)))
    return Fingerprint(digest, is_traced(program.consts))


def refuse_traced_closures(tree: Any) -> None:
    """For code with a derivative of its own, which sees only the leaves of its arguments."""
    holds_function = lambda node: hasattr(node, "_fingerprint")
    for node in jax.tree.leaves(tree, holds_function):
        if holds_function(node) and node._fingerprint.reads_tracer:
            raise ValueError(
                "the function of a custom dynamic or a transform reads a traced value from outside "
                "itself: make it an Equinox module that holds the value as a field"
            )

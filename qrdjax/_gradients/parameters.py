"""A user's parameters: a tree of arrays, and a function that builds a question from it."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from .._arrays import is_traced
from .._inputs import real_array

Build = Callable[[Any], tuple[Any, ...]]


def checked_parameters(parameters: Any, name: str) -> Any:
    """The tree with NumPy float64 leaves. A list of numbers is one array."""
    if is_traced(parameters):
        raise ValueError(f"{name} must be concrete: call this outside jit, vmap and grad")
    to_array = lambda path, leaf: real_array(leaf, name + jax.tree_util.keystr(path))
    parameters = jax.tree.map_with_path(to_array, parameters, is_leaf=is_array_like)
    if not sum(leaf.size for leaf in jax.tree.leaves(parameters)):
        raise ValueError(f"{name} must hold at least one number")
    return parameters


def is_array_like(node: Any) -> bool:
    """Whether a node is a list that spells out a rectangular array."""
    if not isinstance(node, list):
        return False
    parts = all(np.isscalar(part) or is_array_like(part) for part in node)
    return parts and len({np.shape(part) for part in node}) <= 1


def built(build: Build, parameters: Any, options: dict[str, Any]) -> tuple[Any, Any, dict]:
    """The game, the dynamics, and the options with the distribution that was built, if any."""
    parts = build(parameters)
    if not isinstance(parts, tuple) or len(parts) not in (2, 3):
        raise ValueError(
            "build must return (game, dynamics) or (game, dynamics, distribution), "
            f"but returned a {type(parts).__name__}"
        )
    if len(parts) == 2:
        return *parts, options
    if options.get("distribution") is not None:
        raise ValueError("build returns a distribution, so distribution= cannot be given too")
    return *parts[:2], options | {"distribution": parts[2]}


def path_name(path: tuple[Any, ...]) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".") or "parameters"

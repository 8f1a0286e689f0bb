"""Checks what users pass in. A bad concrete value raises; a bad traced one turns into NaN."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ._arrays import Array, float_dtype, is_traced


def real_array(value: Any, name: str) -> Array:
    """Finite real numbers: NumPy float64 if they are concrete, a JAX array if traced."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries: fill them in")
    try:
        array = np.asarray(value)
    except jax.errors.TracerArrayConversionError:
        array = jnp.asarray(value)
    except ValueError:
        raise ValueError(f"{name} must be a rectangular array, but its rows differ") from None
    if array.dtype.kind in "cUSMm" or value is None:
        raise ValueError(f"{name} must hold real numbers, not {_describe(value, array)}")
    try:
        # Always a copy: the caller may go on to change their array.
        array = array.astype(float_dtype() if is_traced(array) else np.float64)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{name} must hold real numbers, not {_describe(value, array)}") from None
    return require(array, lambda entries: abs(entries) < np.inf, f"{name} must be finite")


def real_scalar(value: Any, name: str) -> Array:
    array = real_array(value, name)
    if array.ndim:
        raise ValueError(f"{name} must be one number, not an array of shape {array.shape}")
    return array


def require(array: Array, holds: Callable[[Array], Array], message: str) -> Array:
    """Returns `array` if every entry passes the test, and names the first one that fails."""
    passes = holds(array)
    if is_traced(passes) or (is_traced(array) and not passes.all()):
        # A product, because `where` would leave a plausible gradient of 0.
        return array * jnp.where(passes.all(), 1.0, jnp.nan)
    if not passes.all():
        index = tuple(int(i) for i in np.unravel_index(np.argmin(passes), passes.shape))
        place = f" at index {list(index)}" if index else ""
        raise ValueError(f"{message}, but got {array[index]:g}{place}")
    return array


def non_negative(array: Array, name: str) -> Array:
    return require(array, lambda entries: entries >= 0, f"{name} must be at least 0")


def positive(array: Array, name: str) -> Array:
    return require(array, lambda entries: entries > 0, f"{name} must be above 0")


def whole_number(value: Any, name: str, least: int, most: int) -> int:
    """An integer in a range. A float such as 1e6 counts if it is whole."""
    if isinstance(value, np.ndarray | jax.Array) and value.ndim == 0 and not is_traced(value):
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value % 1 != 0:
        raise ValueError(f"{name} must be a whole number, but got {value!r}")
    if not least <= float(value) <= most:
        raise ValueError(f"{name} must be between {least:,} and {most:,}, but got {value}")
    return int(value)  # pyright: ignore[reportArgumentType]


def instance(value: Any, expected: type, name: str, example: str) -> None:
    if not isinstance(value, expected):
        raise ValueError(f"{name} must be made like {example}, but got {type(value).__name__}")


def index_of(wanted: Any, names: Sequence[str], name: str) -> int:
    """The place of a player or an action that is given by name or by index."""
    if not isinstance(wanted, str):
        return whole_number(wanted, name, 0, len(names) - 1)
    if (count := names.count(wanted)) != 1:
        raise ValueError(f"{name} is {wanted!r}, but {count or 'none'} have that name")
    return names.index(wanted)


def check_finite_arrays(module: Any, name: str) -> None:
    """For a module on the host. One made under `jit`, or by an optimiser, has not been checked."""
    arrays = [leaf for leaf in jax.tree.leaves(module) if isinstance(leaf, np.ndarray)]
    if not all(np.isfinite(leaf).all() for leaf in arrays):
        raise ValueError(f"{name} holds a NaN or an infinity")


def _describe(value: Any, array: Array) -> str:
    kind = "text" if array.dtype.kind in "US" else f"{array.dtype.name} values"
    return kind if array.ndim else type(value).__name__

"""Turns results into the types that JSON has."""

import math
from typing import Any

import numpy as np


def for_json(value: Any) -> Any:
    """Arrays and tuples become lists, and what is undefined or infinite becomes None."""
    if isinstance(value, dict):
        return {key: for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [for_json(item) for item in value]
    if hasattr(value, "tolist"):
        array = np.asarray(value)
        # A long history is not walked number by number unless it must be.
        is_sound = array.dtype.kind != "f" or np.isfinite(array).all()
        return array.tolist() if is_sound else for_json(array.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value

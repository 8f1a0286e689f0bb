"""Traces a formula on lanes for a single one of them, and writes it out."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from .._arrays import Array
from .program import Program
from .write_out import write_out


class Lane:
    """One lane's arguments, as the inputs of a program."""

    def __init__(self, shared: Any, own: Any, most_lines: int):
        arrays, self._static = eqx.partition(shared, eqx.is_array)
        self.leaves, self._layout = jax.tree.flatten((arrays, own))
        self.first_own, self.count = len(jax.tree.leaves(arrays)), self.leaves[-1].shape[-1]
        self._types = [
            jax.ShapeDtypeStruct(x.shape if at < self.first_own else (*x.shape[:-1], 1), x.dtype)
            for at, x in enumerate(self.leaves)
        ]
        self.program = program = Program(most_lines)
        self.numbers = [
            np.array([program.input(kind.dtype) for _ in range(kind.size)], int).reshape(kind.shape)
            for kind in self._types
        ]

    def written(self, function: Callable[[Any, Any], Any]) -> tuple[list[int], Any]:
        """The numbers of a function's result, and its tree of shapes."""

        def of_leaves(*leaves: Array) -> Any:
            arrays, own = self._layout.unflatten(leaves)
            return function(eqx.combine(arrays, self._static), own)

        closed, result = jax.make_jaxpr(of_leaves, return_shape=True)(*self._types)
        parts = write_out(self.program, closed, self.numbers)
        return [int(number) for part in parts for number in part.flat], result

    def leaves_for(self, outputs: list[int]) -> list[int]:
        needed = self.program.needed_for(outputs)
        return [leaf for leaf, part in enumerate(self.numbers) if needed.intersection(part.flat)]

    def flat(self, leaf: int) -> Array:
        return jnp.ravel(self.leaves[leaf]).astype(stored(self.leaves[leaf].dtype))

    def shaped(self, flat: Array, like: Any) -> Array:
        return flat.reshape(*like.shape[:-1], self.count).astype(like.dtype)


def stored(dtype: Any) -> Any:
    """Kernels read and write flags as integers."""
    return np.int32 if dtype == np.bool_ else dtype

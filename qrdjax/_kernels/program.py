"""A straight-line program on single numbers, in which nothing is computed twice."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax import lax

_PLAIN = "abs add sub mul neg max min exp log sqrt tanh eq ne lt le gt ge select_n"
# What Pallas can do, under the names of JAX's primitives.
OPERATIONS: dict[str, Any] = {
    **{name: getattr(lax, name) for name in _PLAIN.split()},
    **{name: getattr(lax, f"bitwise_{name}") for name in ("and", "or", "not")},
    "divide": lax.div,  # of floats only
    "to_float": lambda x: lax.convert_element_type(x, np.float32),
}


class Unsupported(Exception):
    """The formula is too long to write out, or needs something that a kernel lacks."""


class _Line(NamedTuple):
    operation: str  # or "input", or "constant"
    operands: tuple[int, ...] = ()
    value: Any = None


class Program:
    """Each number is known by the index of the line that computes it."""

    def __init__(self, most_lines: int):
        self._most_lines = most_lines
        self._lines: list[_Line] = []
        self._known: dict[Any, int] = {}

    def input(self, dtype: Any) -> int:
        _check(dtype)
        return self._add(len(self._lines), _Line("input"))

    def constant(self, value: np.generic) -> int:
        _check(value.dtype)
        return self._add((value.dtype, value.tobytes()), _Line("constant", value=value))

    def value_of(self, number: int) -> Any:
        """None, unless it is a constant."""
        return self._lines[number].value

    def apply(self, operation: str, *operands: int) -> int:
        if operation == "select_n" and (choice := self.value_of(operands[0])) is not None:
            return operands[1 + int(choice)]
        if operation == "select_n" and operands[1] == operands[2]:
            return operands[1]
        line = _Line(operation, operands)
        return self._add(line, line)

    def needed_for(self, outputs: Iterable[int]) -> set[int]:
        needed = set(outputs)
        for number in range(max(needed), -1, -1):
            if number in needed:
                needed.update(self._lines[number].operands)
        return needed

    def run(
        self, outputs: Sequence[int], read: Callable[[int], Any], spread: Callable[[Any], Any]
    ) -> list[Any]:
        """Computes the outputs in JAX, as vectors of lanes.

        `read` gives an input: a vector, or a scalar if the lanes share it. `spread` makes a vector
        of such a scalar.
        """
        values = {}
        vector = lambda value: value if value.shape else spread(value)

        def get(number: int) -> Any:
            if number not in values:  # an input, which takes a register only from its first use
                values[number] = read(number)
            return values[number]

        for number in sorted(self.needed_for(outputs)):
            operation, operands, value = self._lines[number]
            given = [get(at) for at in operands]
            if operation == "select_n" and any(operand.shape for operand in given):
                given = map(vector, given)
            if operation != "input":
                values[number] = OPERATIONS[operation](*given) if operands else value
        return [vector(get(number)) for number in outputs]

    def _add(self, key: Any, line: _Line) -> int:
        if key not in self._known:
            if len(self._lines) >= self._most_lines:
                raise Unsupported("too many operations")
            self._known[key] = len(self._lines)
            self._lines.append(line)
        return self._known[key]


def _check(dtype: Any) -> None:
    if dtype not in (np.float32, np.int32, np.bool_):
        raise Unsupported(str(dtype))

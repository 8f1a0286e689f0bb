"""Writes a traced array formula out number by number.

An array becomes a NumPy array of a program's line numbers, so moving entries about costs nothing.
This serves qrdjax's own formulas, not all of JAX: `argmax` ignores NaN, for one.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal
from jaxtyping import Int

from .program import OPERATIONS, Program, Unsupported

Numbers = Int[np.ndarray, "..."]


def _broadcast(x: Numbers, shape: Any, broadcast_dimensions: Any, **_: Any) -> Numbers:
    added = tuple(axis for axis in range(len(shape)) if axis not in broadcast_dimensions)
    return np.broadcast_to(np.expand_dims(x, added), shape)


def _slice(x: Numbers, start_indices: Any, limit_indices: Any, strides: Any, **_: Any) -> Numbers:
    return x[tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim))]


def _pad(x: Numbers, filler: Numbers, padding_config: Any, **_: Any) -> Numbers:
    if any(low < 0 or high < 0 or between for low, high, between in padding_config):
        raise Unsupported("pad")
    return np.pad(x, [widths[:2] for widths in padding_config], constant_values=filler)


_MOVES: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "slice": _slice,
    "pad": _pad,
    "reshape": lambda x, new_sizes, dimensions, **_: x.transpose(
        dimensions or range(x.ndim)
    ).reshape(new_sizes),
    "squeeze": lambda x, dimensions: x.squeeze(tuple(dimensions)),
    "transpose": lambda x, permutation: x.transpose(permutation),
    "rev": lambda x, dimensions: np.flip(x, tuple(dimensions)),
    "concatenate": lambda *parts, dimension: np.concatenate(parts, dimension),
    "stack": lambda *parts, axis: np.stack(parts, axis),
    "unstack": lambda x, axis: list(np.moveaxis(x, axis, 0)),
    "stop_gradient": lambda x: x,
    "reshard": lambda x, **_: x,
}
_REDUCTIONS = {"reduce_sum": "add", "reduce_prod": "mul"} | {
    f"reduce_{name}": name for name in ("max", "min", "and", "or")
}


def write_out(program: Program, closed: Any, arguments: Sequence[Numbers]) -> list[Numbers]:
    """Adds a closed jaxpr to the program, and returns its results."""
    writer, jaxpr = _Writer(program), closed.jaxpr
    values: dict[Any, Any] = dict(zip(jaxpr.invars, arguments, strict=True))
    values.update(zip(jaxpr.constvars, map(writer.constant, closed.consts), strict=True))

    def read(atom: Any) -> Numbers:
        if isinstance(atom, Literal):
            return writer.constant(atom.val, atom.aval.dtype)  # pyright: ignore[reportAttributeAccessIssue]
        return np.asarray(values[atom])

    for equation in jaxpr.eqns:
        results = writer.equation(equation, [read(atom) for atom in equation.invars])
        results = results if equation.primitive.multiple_results else [results]
        values.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


class _Writer:
    def __init__(self, program: Program):
        self.program = program

    def equation(self, equation: Any, operands: list[Numbers]) -> Any:
        name, options = equation.primitive.name, equation.params
        if name in _MOVES:
            return _MOVES[name](*operands, **options)
        source = equation.invars[0].aval.dtype if operands else None
        x = operands[0] if operands else np.zeros(0, int)
        match name:
            case "jit" | "custom_jvp_call":
                inner = options["jaxpr" if name == "jit" else "call_jaxpr"]
                return write_out(self.program, inner, operands)
            case "platform_index":  # our branches all give the same result
                return self.constant(np.int32(0))
            case "cond" if options.get("branches_platforms"):
                return write_out(self.program, options["branches"][0], operands[1:])
            case "iota":
                places = np.indices(options["shape"])[options["dimension"]]
                return self.constant(places, options["dtype"])
            case "convert_element_type":
                return self.convert(x, source, options["new_dtype"])
            case "argmax":
                rows = np.moveaxis(x, options["axes"][0], 0)
                kind = np.int32 if source == np.bool_ else source
                return self.argmax(self.convert(rows, source, kind))
            case "dot_general" if source == equation.invars[1].aval.dtype == np.float32:
                return self.contract(x, operands[1], options["dimension_numbers"])
            case "gather":
                return self.gather(equation, *operands)
            case "div" if source == np.float32:
                return self.divide(x, operands[1])
            case "integer_pow" if options["y"] > 0:
                return self.reduce("mul", [x] * options["y"])
            case "pow" if source == np.float32:
                return np.vectorize(self.power, [int])(*operands)
            case "expm1":
                return self.expm1(x)
            case "select_n" if source != np.bool_:
                return self.choose(x, operands[1:])
            case _ if name in _REDUCTIONS and x.size:
                axes = options["axes"]
                x = np.moveaxis(x, axes, range(len(axes)))
                return self.reduce(_REDUCTIONS[name], x.reshape(-1, *x.shape[len(axes) :]))
            case _ if name in OPERATIONS:
                return self.each(name, *operands)
        raise Unsupported(name)

    def constant(self, values: Any, dtype: Any = None) -> Numbers:
        if isinstance(values, jax.core.Tracer):  # pyright: ignore[reportAttributeAccessIssue]
            raise Unsupported("a traced value that is no argument")
        values = np.asarray(values, dtype)
        values = values.astype(jax.dtypes.canonicalize_dtype(values.dtype))
        return np.array([self.program.constant(v) for v in values.flat], int).reshape(values.shape)

    def each(self, operation: str, *operands: Numbers) -> Numbers:
        entries = np.broadcast(*operands)
        results = [self.program.apply(operation, *map(int, entry)) for entry in entries]
        return np.array(results, int).reshape(entries.shape)

    def reduce(self, operation: str, terms: Any) -> Numbers:
        return functools.reduce(functools.partial(self.each, operation), terms)

    def where(self, condition: Numbers, chosen: Numbers, otherwise: Numbers) -> Numbers:
        return self.each("select_n", condition, otherwise, chosen)

    def choose(self, index: Numbers, options: Any) -> Numbers:
        result = options[0]
        for at in range(1, len(options)):
            is_here = self.each("ge", index, self.constant(at, np.int32))
            result = self.where(is_here, options[at], result)
        return result

    def convert(self, x: Numbers, source: Any, target: Any) -> Numbers:
        if source == target:
            return x
        if source == np.bool_:
            return self.where(x, self.constant(1, target), self.constant(0, target))
        if target == np.bool_:
            return self.each("ne", x, self.constant(0, source))
        if (source, target) == (np.int32, np.float32):
            return self.each("to_float", x)
        raise Unsupported(f"{source} to {target}")

    def divide(self, x: Numbers, y: Numbers) -> Numbers:
        """A divisor that several numbers share, such as a total, is inverted once."""
        if y.size >= x.size:
            return self.each("divide", x, y)
        return self.each("mul", x, self.each("divide", self.constant(1, np.float32), y))

    def argmax(self, rows: Numbers) -> Numbers:
        top, place = self.reduce("max", rows), self.constant(np.zeros(rows.shape[1:], np.int32))
        for at in reversed(range(len(rows))):
            place = self.where(self.each("eq", rows[at], top), self.constant(at, np.int32), place)
        return place

    def contract(self, a: Numbers, b: Numbers, dimension_numbers: Any) -> Numbers:
        (a_axes, b_axes), (batch, _) = dimension_numbers
        if len(a_axes) != 1 or batch:
            raise Unsupported("a product over several axes")
        a, b = np.moveaxis(a, a_axes[0], 0), np.moveaxis(b, b_axes[0], 0)
        a = a.reshape(a.shape + (1,) * (b.ndim - 1))
        return self.reduce("add", (self.each("mul", *pair) for pair in zip(a, b, strict=True)))

    def gather(self, equation: Any, table: Numbers, index: Numbers) -> Numbers:
        """`table[:, index]`, as a choice among its columns. Further axes have length 1."""
        layout, mode = equation.params["dimension_numbers"], equation.params["mode"]
        if (
            layout.start_index_map != tuple(range(1, table.ndim))
            or equation.params["slice_sizes"] != (len(table),) + (1,) * (table.ndim - 1)
            or (index.size, table[0].size) != (table.ndim - 1, table.shape[1])
            or mode != jax.lax.GatherScatterMode.PROMISE_IN_BOUNDS
        ):
            raise Unsupported("gather")
        columns = np.moveaxis(table, 1, 0)
        return self.choose(index.flat[0], columns).reshape(equation.outvars[0].aval.shape)

    def power(self, base: Numbers, exponent: Numbers) -> Numbers:
        value = self.program.value_of(int(exponent))
        if value == 1:
            return base
        if value is None or value % 1 == 0:  # the base might be negative
            raise Unsupported("pow")
        return self.each("exp", self.each("mul", exponent, self.each("log", base)))

    def expm1(self, x: Numbers) -> Numbers:
        """tanh(x/2)·(eˣ + 1), which keeps its digits near 0."""
        half = self.each("tanh", self.each("mul", x, self.constant(0.5, np.float32)))
        total = self.each("add", self.each("exp", x), self.constant(1, np.float32))
        return self.each("mul", half, total)

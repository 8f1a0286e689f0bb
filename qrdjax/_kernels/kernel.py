"""Runs a formula on lanes as one Pallas kernel, with each lane's numbers in registers.

A formula takes `shared`, a tree that all lanes have in common, and `own`, a tree of arrays with
lanes last. If it cannot be written out in `most_lines`, these functions raise `Unsupported`.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxtyping import Bool

from .._arrays import Array
from .lane import Lane, stored
from .program import Unsupported

# One lane for each of the threads that run together.
BLOCK = 128
# A block stops stepping once this part of the lanes with which it began are left.
_LEFT_RUNNING = 0.25


def mapped(function: Callable[[Any, Any], Any], shared: Any, own: Any, most_lines: int) -> Any:
    """`function(shared, own)`."""
    lane = Lane(shared, own, most_lines)
    outputs, result = lane.written(function)
    kinds, layout = jax.tree.flatten(result)
    used = lane.leaves_for(outputs)

    def body(*refs: Any) -> None:
        block = _Block(lane, dict(zip(used, refs, strict=False)))
        block.store(refs[len(used) :], block.run(outputs))

    types = [jax.ShapeDtypeStruct((k.size * lane.count,), stored(k.dtype)) for k in kinds]
    flat = _launch(body, lane.count, types)(*map(lane.flat, used))
    return layout.unflatten(map(lane.shaped, flat, kinds))


def repeated(
    step: Callable[[Any, Any], Any],
    running: Callable[[Any, Any], Bool[Array, " lanes"]],
    shared: Any,
    own: tuple[Any, ...],
    most_lines: int,
) -> Any:
    """Steps the state, the last of `own`, until most of the running lanes have stopped.

    Each of them takes at least one step.
    """
    lane = Lane(shared, own, most_lines)
    (outputs, _), (flag, _) = lane.written(step), lane.written(running)
    state, layout = jax.tree.flatten(own[-1])
    carried = range(len(lane.leaves) - len(state), len(lane.leaves))
    numbers = [int(number) for leaf in carried for number in lane.numbers[leaf].flat]
    tables = [leaf for leaf in lane.leaves_for(outputs + flag) if leaf not in carried]

    def body(*refs: Any) -> None:
        block = _Block(lane, dict(zip([*tables, *carried], refs, strict=True)))
        run = lambda outputs, values: block.run(outputs, dict(zip(numbers, values, strict=False)))
        busy = lambda values: jnp.where(run(flag, values)[0], 1.0, 0.0).sum()
        at_first = busy([])

        @pl.when(at_first > 0)
        def _() -> None:
            go_on = lambda values: busy(values) > _LEFT_RUNNING * at_first
            values = jax.lax.while_loop(go_on, functools.partial(run, outputs), run(numbers, []))
            block.store(refs[len(tables) :], values)

    refs = [jax.new_ref(lane.flat(leaf)) for leaf in carried]
    _launch(body, lane.count, ())(*map(lane.flat, tables), *refs)
    return layout.unflatten(map(lane.shaped, (ref[...] for ref in refs), state))


class _Block:
    """Inside a kernel: computes a program's numbers on one block of lanes."""

    def __init__(self, lane: Lane, refs: dict[int, Any]):
        self._lane, self._refs = lane, refs
        self._first = jax.lax.axis_index("block") * BLOCK
        self._places = {
            int(number): (leaf, row)
            for leaf in refs
            for row, number in enumerate(lane.numbers[leaf].flat)
        }

    def run(self, outputs: list[int], given: dict[int, Any] | None = None) -> list[Any]:
        given = given or {}
        read = lambda number: given[number] if number in given else self._load(number)
        return self._lane.program.run(outputs, read, _spread)

    def store(self, refs: Sequence[Any], values: list[Any]) -> None:
        rows = [(ref, row) for ref in refs for row in range(ref.size // self._lane.count)]
        for (ref, row), value in zip(rows, values, strict=True):
            if value.dtype == np.bool_:
                value = jax.lax.select(value, _spread(np.int32(1)), _spread(np.int32(0)))
            ref[self._row(row)] = value

    def _load(self, number: int) -> Any:
        leaf, row = self._places[number]
        value = self._refs[leaf][row if leaf < self._lane.first_own else self._row(row)]
        return value != 0 if self._lane.leaves[leaf].dtype == np.bool_ else value

    def _row(self, row: int) -> Any:
        return pl.ds(self._first + row * self._lane.count, BLOCK)


def _spread(scalar: Any) -> Any:
    # Without a layout, Pallas takes a choice between two signed integers for an unsigned one.
    layout = plgpu.Layout.WG_STRIDED((BLOCK,), vec_size=1)
    return plgpu.layout_cast(jax.lax.broadcast(scalar, (BLOCK,)), layout)


def _launch(body: Callable[..., None], lanes: int, out_type: Any) -> Any:
    if lanes % BLOCK:
        raise Unsupported("a part of a block")
    # No barriers are needed, since each thread reads and writes only its own lane.
    options = plgpu.CompilerParams(
        lowering_semantics=plgpu.LoweringSemantics.Lane, unsafe_no_auto_barriers=True
    )
    grid = {"grid": (lanes // BLOCK,), "grid_names": ("block",)}
    return plgpu.kernel(body, out_type=out_type, compiler_params=options, **grid)

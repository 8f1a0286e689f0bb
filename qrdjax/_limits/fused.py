"""Runs a process in whole kernels on the GPUs that can, so that its steps stay in registers."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
from jaxtyping import Bool

from .._arrays import Array
from .._kernels.program import Unsupported
from .pool import AbstractProcess


class Fused(AbstractProcess):
    """Another process, with the same formulas. Those that no kernel can hold run as they are."""

    shared: Any
    most_lines: int = eqx.field(static=True)  # in the program of one step
    tables: Any = None  # the arrays that `shared` lacks, if each lane has its own

    def init(self, start: Any) -> Any:
        from .._kernels.kernel import mapped  # Pallas is slow to import, and only a GPU needs it

        init = lambda shared, own: _joined(shared, own[0]).init(own[1])
        try:
            # A start takes under half the lines of a step, and gains little if the step is unfused.
            return mapped(init, self.shared, (self.tables, start), self.most_lines // 2)
        except Unsupported:
            return self._process.init(start)

    def step(self, state: Any) -> Any:
        return self._process.step(state)

    def stepper(self, state: Any, taken: Bool[Array, " lanes"]) -> Callable[[Any], Any]:
        from .._kernels.kernel import repeated

        step = lambda shared, own: _joined(shared, own[0]).step(own[-1])
        running = lambda shared, own: _joined(shared, own[0]).running(own[-1]) & own[1]

        def advance(state: Any) -> Any:
            try:
                own = self.tables, taken, state
                return repeated(step, running, self.shared, own, self.most_lines)
            except Unsupported:
                return self.step(state)

        return advance

    def running(self, state: Any) -> Bool[Array, " lanes"]:
        return self._process.running(state)

    def outcome(self, state: Any) -> Any:
        return self._process.outcome(state)

    @property
    def _process(self) -> AbstractProcess:
        return _joined(self.shared, self.tables)


def fused(process: Any, most_lines: int, tables: Any = None) -> AbstractProcess:
    """The process in kernels, unless `most_lines` is 0 or it holds a user's code.

    Such code might not mean the same for one lane as for many, or might rely on exact division.
    """
    if most_lines and not any(map(_is_foreign, jax.tree.leaves(process, _is_foreign))):
        return Fused(process, most_lines, tables)
    return _joined(process, tables)


def _is_foreign(node: Any) -> bool:
    is_code = isinstance(node, eqx.Module) or callable(node)
    return is_code and not type(node).__module__.startswith("qrdjax.")


def _joined(shared: Any, tables: Any) -> AbstractProcess:
    return shared if tables is None else eqx.combine(tables, shared)

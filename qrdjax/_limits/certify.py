"""The fast path: follow each start only until a certificate proves its limit."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int

from .._arrays import Array, over_actions
from .._dynamics.chart import Field, Start
from ..games._dense import profile_number
from ..games._payoffs import AbstractCertificate, Stacked
from .flow import Flow, Position
from .fused import fused
from .pool import AbstractProcess, PoolShape, run_pool

# The outcome of a start that this path cannot decide.
UNCERTIFIED = -1


class _State(NamedTuple):
    position: Position
    # A profile's number once certified. Until then, UNCERTIFIED less the steps that are left.
    code: Int[Array, " lanes"]


class Certify(AbstractProcess):
    """Its outcome is the number of the strict equilibrium that a start reaches, or UNCERTIFIED."""

    flow: Flow
    certificate: AbstractCertificate
    max_steps: Int[Array, ""]

    def init(self, start: Start) -> _State:
        position = self.flow.begin(start)
        steps = jnp.where(is_stationary(self.flow.field, position.z), 0, self.max_steps)
        return _State(position, self._judge(position.z, True, UNCERTIFIED - steps))

    def step(self, state: _State) -> _State:
        running = self.running(state)
        attempt = self.flow.attempt(state.position)
        kept, position = self.flow.conclude(state.position, attempt, running)
        return _State(position, self._judge(attempt.z, kept, state.code + running))

    def running(self, state: _State) -> Bool[Array, " lanes"]:
        return state.code < UNCERTIFIED

    def outcome(self, state: _State) -> Int[Array, " lanes"]:
        return state.code

    def _judge(self, z: Stacked, valid: Array, otherwise: Array) -> Int[Array, " lanes"]:
        proved, actions = certified(self.flow.field, self.certificate, z)
        number = profile_number(actions, self.flow.field.payoffs.shape)
        return jnp.where(valid & proved, number, otherwise).astype(jnp.int32)


def tallied(
    process: Certify, draw: Any, count: Int[Array, ""], shape: PoolShape, most_lines: int
) -> tuple[list[Int[Array, " piece"]], Int[Array, " profiles"]]:
    """The outcomes of a pool in few bytes, and how often each profile is among them.

    They come in equal pieces, so that a short run fetches only the first from the device.
    """
    codes = run_pool(fused(process, most_lines), draw, count, shape)
    profiles = math.prod(process.flow.field.payoffs.shape)
    # Neighbours count in different copies of the table, or they would wait for each other.
    copies, jobs = max(min(shape.lanes // 64, 2**16 // profiles), 1), jnp.arange(len(codes))
    cells = jnp.where((codes >= 0) & (jobs < count), codes * copies + jobs % copies, 2**30)
    counts = jnp.zeros(profiles * copies, jnp.int32).at[cells].add(1, mode="drop")
    pieces = math.gcd(len(codes), -(-len(codes) // 2**20))
    codes = codes.astype(np.min_scalar_type(-profiles))
    return jnp.split(codes, pieces), counts.reshape(profiles, copies).sum(1)


def certified(
    field: Field, certificate: AbstractCertificate, z: Stacked
) -> tuple[Bool[Array, " lanes"], Int[Array, "players lanes"]]:
    x = field.chart.profile(z)
    outlook = field.chart.outlook(z, x)
    assert outlook is not None
    return certificate(x, field.payoffs.vectors(x), outlook)


def is_stationary(field: Field, z: Stacked) -> Bool[Array, " lanes"]:
    """Whether a start is a rest point to within rounding, which alone would push it off."""
    x = field.chart.profile(z)
    u = field.payoffs.vectors(x)
    noise = 4 * jnp.finfo(z.dtype).eps * over_actions(jnp.maximum, abs(u))
    return field.chart.unrest(z, x, u) <= noise

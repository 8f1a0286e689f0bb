"""The sweep: from a family of games and some dynamics to one table."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import pandas
import pyarrow as pa
from jax.experimental import multihost_utils

from .._inputs import whole_number
from . import identity
from .parts import MAX_PARTS, Runner
from .plan import MAX_ROWS, Plan
from .progress import Progress
from .store import Store, as_frame, load_sweep, parts_of, provenance


def sweep(
    games: Any,
    dynamics: Any,
    grid: Mapping[str, Any] | None = None,
    *,
    samples: Mapping[str, Any] | None = None,
    count: int | None = None,
    static: Sequence[str] = (),
    starts: int = 1000,
    seed: Any = 0,
    distribution: Any = None,
    shares: bool = False,
    pure_poa: bool = False,
    gradients: bool | Sequence[str] = (),
    out: str | os.PathLike[str] | None = None,
    games_per_part: int | None = None,
    devices: Sequence[Any] | None = None,
    progress: bool | Callable[[int, int], Any] | None = None,
) -> pandas.DataFrame:
    """Measures APoA in many games under several dynamics. One row for each game and dynamic.

        rules = [qj.QRD(0), qj.QRD(1)]
        qj.sweep("diagonal", rules, {"m": range(2, 21)}, count=100)
        qj.sweep("risky_diagonal", rules, {"m": 10, "risk": [1, 10], "risky": "last"}, count=100)
        qj.sweep(qj.games.coordination, rules, {"w": np.linspace(1, 3, 50), "beta": 0})

    The columns are `game`, each parameter, `draw` if there are draws, `seed`, `dynamics`, `q`,
    `apoa` with `_stderr`, `_low` and `_high`, `expected_welfare` with `_stderr`, `optimum`,
    `optimum_is_known`, `unresolved` and `no_limit`. A row is what `basins` gives for its game and
    its seed.

    Args:
        games: A JAX function from named parameters to a game. It runs in float64, and if it has a
            parameter `key` it gets a JAX key for each draw. Or one game. Or a family's name:
            "diagonal" (m), "risky_diagonal" (m, risk, risky), "common_interest" or "potential"
            (m, players), which are random; "coordination" or "identical_interest" (w, beta).
        dynamics: One or several. All see the same starts.
        grid: For each parameter, a value or a list of them. Every combination is run.
        samples: For each parameter, a SciPy distribution, or an array with one entry for each draw.
        count: The number of draws at each point of the grid. A draw keeps its random numbers and
            its starts from point to point, and is independent of the others.
        static: The parameters that the function needs as Python values, such as sizes.
        starts: How many for each row.
        distribution: Of the starts: one from `qj.starts`. By default uniform.
        shares: Adds `attractors`, a list in each row, and a column `share[NAME]` for each one.
        pure_poa: Adds the price of anarchy over pure equilibria.
        gradients: Adds `d_apoa_d_NAME` for these parameters or "q". True takes them all.
        out: A directory for the results. If it holds part of this sweep, the rest is computed.
        games_per_part: The games in each file of a new directory. By default some seconds' worth.
        devices: By default all of this process's. After `jax.distributed.initialize`, every
            process must make the same call, and they share the work.
        progress: Whether to show it; by default in a terminal or a notebook. Or a function, which
            is called with the rows done and the rows planned.
    """
    plan = Plan(
        games,
        dynamics,
        grid,
        samples=samples,
        count=count,
        static=static,
        starts=starts,
        seed=seed,
        distribution=distribution,
        shares=shares,
        pure_poa=pure_poa,
        gradients=gradients,
    )
    if out is not None:
        return load_sweep(fill(plan, out, games_per_part, devices, progress).path)
    runner, size, _ = _prepared(plan, games_per_part, devices)
    host, hosts = jax.process_index(), jax.process_count()
    if hosts > 1:
        # Hosts may differ in their devices, and here no manifest makes them agree on the parts.
        size = int(multihost_utils.broadcast_one_to_all(np.int32(size)))
    parts = parts_of(plan.games, size)[host::hosts]
    with Progress(progress, sum(map(len, parts)) * len(plan.dynamics), plan.starts) as shown:
        tables = [table for _, table in runner.tables(parts, shown.advance)]
    table = pa.concat_tables(tables) if hosts == 1 else _from_every_host(tables)
    return as_frame(table, list(plan.sizes))


def fill(plan: Plan, out: Any, games_per_part: Any, devices: Any, progress: Any) -> Store:
    """Computes the parts that a directory lacks. It holds only a few of them in memory."""
    shown = Progress(progress, plan.games * len(plan.dynamics), plan.starts)
    runner, size, fingerprint = _prepared(plan, games_per_part, devices)
    host, hosts = jax.process_index(), jax.process_count()
    made_by = provenance([device.device_kind for device in runner.devices])
    contents = {
        "specification": identity.specification(plan),
        "fingerprint": fingerprint,
        "seed": plan.seed,
        "sizes": list(plan.sizes),
        "games": plan.games,
        "games_per_part": size,
    }
    store = Store.begin(out, contents | made_by, identity.same_games, host)

    def lacking(parts: list[range]) -> Iterator[range]:
        for part in parts:
            if store.has(part):
                shown.skip(len(part) * len(plan.dynamics))
            else:
                yield part

    if not (todo := list(lacking(store.parts))):
        return store
    is_own = lambda part: part.start // len(store.parts[0]) % hosts == host
    # A host that is done helps the others from their far ends, so none waits for another.
    shifts = [part for part in todo if is_own(part)], [p for p in todo[::-1] if not is_own(p)]
    with shown, store.writing(lambda: shown.say(f"waiting for another run in {store.path}")):
        for parts in shifts:
            for part, table in runner.tables(lacking(parts), shown.advance):
                store.write(part, table, made_by)
    return store


def _prepared(plan: Plan, games_per_part: Any, devices: Any) -> tuple[Runner, int, Any]:
    local = jax.local_devices()
    devices = local if devices is None else devices
    devices = list(devices) if isinstance(devices, list | tuple) else [devices]
    if not devices or any(own not in local for own in devices) or len(set(devices)) < len(devices):
        raise ValueError(f"devices must be some of jax.local_devices(), but got {devices!r}")
    if games_per_part is not None:
        least = -(-plan.games // MAX_PARTS)
        games_per_part = whole_number(games_per_part, "games_per_part", least, MAX_ROWS)
    runner = Runner(plan, devices)
    size = min(games_per_part or runner.games_per_part(), -(-plan.games // jax.process_count()))
    return runner, size, identity.check(plan, min(bucket.at_once for bucket in runner.buckets))


def _from_every_host(tables: list[pa.Table]) -> pa.Table:
    sink = pa.BufferOutputStream()
    if tables:
        with pa.ipc.new_stream(sink, tables[0].schema) as writer:
            writer.write_table(pa.concat_tables(tables))
    data = np.frombuffer(sink.getvalue(), np.uint8)
    # In kibibytes, since JAX would cut a count of bytes to 32 bits.
    sizes = multihost_utils.process_allgather(np.int32(-(-len(data) // 1024)))
    rows = multihost_utils.process_allgather(np.pad(data, (0, 1024 * int(sizes.max()) - len(data))))
    found = [pa.ipc.open_stream(row.tobytes()).read_all() for row in rows[sizes > 0]]
    return pa.concat_tables(found).sort_by("game")

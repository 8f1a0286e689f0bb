"""A run as text, and in plain types."""

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._plain import for_json
from .._text import counted, distinct, printable

if TYPE_CHECKING:
    from .result import Run

_MOST_PLAYERS, _MOST_ACTIONS = 12, 6


class Names(NamedTuple):
    title: str
    rule: str
    players: tuple[str, ...]
    actions: tuple[tuple[str, ...], ...]


def text(run: "Run") -> str:
    names, batch = run.names, run.regret.shape[:-1]
    facts = [names.rule, counted(run.steps, "step")]
    if batch:
        facts.append(f"means over {counted(int(np.prod(batch)), 'run')}")
    mean = lambda values: np.asarray(values).mean(tuple(range(len(batch))))
    players = [["", "last", "average", "regret"]]
    for k, player in enumerate(distinct(names.players)[:_MOST_PLAYERS]):
        plays = [_mixture(mean(own[k]), names.actions[k]) for own in (run.last, run.average)]
        players.append([player, *plays, f"{mean(run.regret)[k]:z.5g}"])
    if (hidden := len(names.players) - _MOST_PLAYERS) > 0:
        players.append([f"{hidden:,} more", "", "", ""])
    gaps = {
        "Nash gap of the last profile": run.nash_gap,
        "Nash gap of the average": run.average_gap,
        "Nash gap of the best profile": run.best_gap,
        "CCE gap of the joint play": run.cce_gap,
        "CE gap of the joint play": run.ce_gap,
    }
    measures = [[name, f"{mean(gap):z.4g}"] for name, gap in gaps.items() if gap is not None]
    heading = filter(None, map(printable, [names.title, "; ".join(facts)]))
    return "\n\n".join(["\n".join(heading), _table(players), _table(measures)])


def plain(run: "Run") -> dict[str, Any]:
    found: Any = _fields(run) | {"history": run.history and _fields(run.history)}
    del found["names"]
    return for_json(found | run.names._asdict())


def _fields(module: Any) -> dict[str, Any]:
    return {field.name: getattr(module, field.name) for field in dataclasses.fields(module)}


def _mixture(x: np.ndarray, actions: tuple[str, ...]) -> str:
    heaviest = np.argsort(-x, kind="stable")[:_MOST_ACTIONS]
    shown = sorted(i for i in heaviest if x[i] >= 5e-4 or i == heaviest[0])
    names = distinct(actions)
    if len(shown) == 1 and x[shown[0]] > 0.999:
        return names[shown[0]]
    more = " …" if np.sum(x >= 5e-4) > len(shown) else ""
    return f"[{' '.join(f'{names[i]}:{x[i]:.3f}' for i in shown)}{more}]"


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

"""Gives each attractor one column of shares, which it keeps along a sweep's parameters."""

import collections
import itertools
from typing import Any

import numpy as np
import pandas
import scipy.optimize

# With more attractors or cells than this, a table has only its column of lists.
MAX_SHARE_COLUMNS, MAX_SHARE_CELLS = 2000, 200_000_000

# Where each attractor of one name was last seen.
Seen = tuple[np.ndarray, ...]


def with_share_columns(frame: pandas.DataFrame, sizes: list[int]) -> pandas.DataFrame:
    """Adds `share[NAME]` for every attractor. `sizes` are the grid's, and the number of draws."""
    rows = frame["attractors"].tolist()
    by_name = []
    for row in rows:
        by_name.append(own := collections.defaultdict(list))
        for attractor in row:
            own[attractor["name"]].append(attractor)
    for name in {name for own in by_name for name, alike in own.items() if len(alike) > 1}:
        _tell_apart(name, [own.get(name, []) for own in by_name], frame["game"].to_numpy(), sizes)
    found = [(row, own["name"], own["share"]) for row, some in enumerate(rows) for own in some]
    if not found:
        return frame
    row, names, share = zip(*found, strict=True)
    column, names = pandas.factorize(np.array(names, object))
    if len(names) > MAX_SHARE_COLUMNS or len(frame) * len(names) > MAX_SHARE_CELLS:
        return frame
    shares = np.zeros((len(frame), len(names)))
    shares[row, column] = share
    wide = pandas.DataFrame(shares, columns=[f"share[{name}]" for name in names])
    in_order = sorted(wide.columns, key=lambda name: (len(name), name))
    return pandas.concat([frame, wide[in_order]], axis=1)


def _tell_apart(name: str, rows: list[list[Any]], games: np.ndarray, sizes: list[int]) -> None:
    """Numbers attractors that share a name, by which is nearest in the neighbouring row."""
    dynamics = int((games == games[0]).sum())
    # A row follows the one before it on the grid; failing that, the last draw or dynamic.
    strides = dynamics * np.cumprod([1, *sizes[:0:-1]])
    axes = [*zip(strides[1:], sizes[-2::-1], strict=True), (dynamics, sizes[-1]), (1, dynamics)]
    seen: dict[int, Seen] = {}
    for game, dynamic, row in zip(games, itertools.cycle(range(dynamics)), rows):
        at = game * dynamics + dynamic
        step = next((stride for stride, size in axes if at // stride % size), 0)
        known = list(seen.get(at - step, ()))
        points = [np.concatenate(own["profile"]) for own in row]
        apart = np.array([[_distance(point, old) for old in known] for point in points])
        matched = {}
        if apart.size:
            matched = dict(zip(*scipy.optimize.linear_sum_assignment(apart), strict=True))
        for i, (attractor, point) in enumerate(zip(row, points, strict=True)):
            number = matched.get(i, len(known))
            known[number : number + 1] = [point]
            attractor["name"] = f"{name} #{number + 1}"
        seen[at] = tuple(known)


def _distance(a: np.ndarray, b: np.ndarray) -> float:
    return float(((a - b) ** 2).sum()) if a.shape == b.shape else 1e6

"""Turns the outcomes of a fleet's starts into rows, with the estimator that `basins` uses."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from .. import _measures
from .._attractors.census import Census
from .._attractors.register import Register
from .._attractors.result import Attractor, Basins
from .._dynamics.base import AbstractDynamics
from .._limits.certify import UNCERTIFIED
from .._limits.classify import Verdict
from .._limits.engine import Chunk, Engine
from .._limits.setup import DEFAULT_MAX_STEPS
from .._starts.choice import source_for
from ..equilibria._rest_points import RestFinder
from ..games._game import Game
from ..games._many import has_lanes, picked, welfare_range_and_values
from .fleet import Fleet, Outcomes
from .plan import Block, Indices, Plan

# Some games' indices, and for each column their values.
Rows = tuple[Indices, dict[str, Any]]

MEASURES = (
    "apoa",
    "apoa_stderr",
    "apoa_low",
    "apoa_high",
    "expected_welfare",
    "expected_welfare_stderr",
    "optimum",
    "optimum_is_known",
    "unresolved",
    "no_limit",
)


def rows_of(plan: Plan, fleet: Fleet, rule: AbstractDynamics) -> Iterator[Rows]:
    """Games in which every start is certified are summed up together, and the rest one by one."""
    edges = np.cumsum([0] + [len(block.seeds) for block in fleet.blocks])
    censuses: dict[int, tuple[int, Game, Census]] = {}
    for outcomes in fleet.outcomes():
        codes = _with_late_certificates(outcomes)
        is_whole = codes.shape[1] == plan.starts
        for block, low, high in zip(fleet.blocks, edges, edges[1:], strict=False):
            plain = (codes[low:high].min(1) >= 0) & (is_whole and has_lanes(block.games))
            if plain.any():
                own = slice(None) if plain.all() else plain
                yield _of_certified(plan, picked(block, own), codes[low:high][own], outcomes.shape)
            fitted = rule.fitted(block.games.shape)
            for game in np.flatnonzero(~plain):
                if (at := int(low + game)) not in censuses:
                    index, seed, one = picked(block, game)
                    censuses[at] = int(index), one, _census(plan, one, fitted, int(seed))
                index, one, census = censuses[at]
                census.add(_chunk(outcomes, at, one.shape))
                if census.size == plan.starts:
                    del censuses[at]
                    result = Basins(one, fitted, census, plan.starts)
                    yield np.array([index]), _of_basins(plan, result)


def _with_late_certificates(outcomes: Outcomes) -> np.ndarray:
    if (ends := outcomes.ends) is None or not (late := ends.verdict == Verdict.CERTIFIED).any():
        return outcomes.codes
    if np.prod(outcomes.shape, dtype=float) >= 2**62:
        return outcomes.codes
    codes = outcomes.codes.astype(np.int64)
    numbers = np.ravel_multi_index(tuple(ends.x[..., late].argmax(1)), outcomes.shape)
    codes.flat[outcomes.pending[late]] = numbers
    return codes


def _of_certified(plan: Plan, block: Block, codes: np.ndarray, shape: tuple[int, ...]) -> Rows:
    games, starts = codes.shape
    codes = np.sort(codes, 1)
    is_new = np.ones(codes.shape, bool)
    np.not_equal(codes[:, 1:], codes[:, :-1], out=is_new[:, 1:])
    at = np.flatnonzero(is_new)
    game, hits = at // starts, np.diff(at, append=codes.size).astype(float)
    actions = np.array(np.unravel_index(codes.ravel()[at], shape))
    least, optimum, values = welfare_range_and_values(block.games.social, actions, game)
    order = np.lexsort((-hits, game))
    centre = values[order[np.searchsorted(game, np.arange(games))]]
    terms = _measures.powers(values - centre[game], hits)
    sums = np.stack([np.bincount(game, term, games) for term in terms])
    sample = _measures.Sample(centre, sums[:, None])
    welfare = _measures.average(sample, np.zeros(1), (least, optimum))
    ratio = _measures.price_of_anarchy(welfare, optimum, costs=block.games.costs)
    measured = (*ratio, *welfare[:2], optimum, True, 0.0, 0.0)
    columns: dict[str, Any] = dict(zip(MEASURES, measured, strict=True))
    if plan.shares:
        share, stderr, *_ = _measures.share(hits[None], np.full(1, float(starts)), np.zeros(1))
        columns["attractors"] = found = _lists(games)
        pure = functools.cache(functools.partial(_pure, block.games.actions))
        for i in order:
            figures = {"share": share[i], "stderr": stderr[i], "welfare": values[i]}
            found[game[i]].append(pure(*actions[:, i].tolist()) | figures)
    return block.indices, columns


def _census(plan: Plan, game: Game, rule: AbstractDynamics, seed: int) -> Census:
    options = {"tolerance": None, "solver": None, "max_steps": DEFAULT_MAX_STEPS}
    engine = Engine(game, rule, starts=plan.starts, **options)
    source = source_for(game, plan.starts, seed, plan.distribution)
    register = Register(RestFinder(engine.payoffs, engine.scale, rule))
    return Census(engine, source, register, game.social)


def _chunk(outcomes: Outcomes, game: int, shape: tuple[int, ...]) -> Chunk:
    """One game's outcomes, without padding."""
    codes, span = outcomes.codes[game], outcomes.codes.shape[1]
    if shape != outcomes.shape:
        actions = np.unravel_index(np.maximum(codes, 0), outcomes.shape)
        codes = np.where(codes == UNCERTIFIED, codes, np.ravel_multi_index(actions, shape))
    own = slice(*np.searchsorted(outcomes.pending, [game * span, (game + 1) * span]))
    pending, ends = outcomes.pending[own] - game * span, None
    if len(pending):
        ends = jax.tree.map(lambda leaf: leaf[..., own], outcomes.ends)
        ends = ends._replace(x=ends.x[:, : max(shape)])
    return Chunk(outcomes.first, codes, pending, ends)


def _of_basins(plan: Plan, result: Basins) -> dict[str, Any]:
    low, high = result.apoa_interval
    columns: dict[str, Any] = {"apoa_low": low, "apoa_high": high}
    columns |= {name: getattr(result, name) for name in MEASURES if name not in columns}
    if plan.shares:
        columns["attractors"] = found = _lists(1)
        found[0].extend(_record(result.game.actions, own) for own in result.attractors)
    return columns


def _record(labels: tuple[tuple[str, ...], ...], attractor: Attractor) -> dict[str, Any]:
    profile = [vector.tolist() for vector in attractor.profile]
    figures = {name: getattr(attractor, name) for name in ("share", "stderr", "welfare")}
    return _named(labels, attractor.kind, profile) | figures


def _pure(labels: tuple[tuple[str, ...], ...], *actions: int) -> dict[str, Any]:
    pairs = zip(labels, actions, strict=True)
    return _named(labels, "strict", [[float(i == a) for i in range(len(own))] for own, a in pairs])


def _named(labels: tuple[tuple[str, ...], ...], kind: str, profile: Any) -> dict[str, Any]:
    """An attractor is named by the actions in play, which stay the same as it moves."""
    in_play = (
        "+".join(label for label, weight in zip(own, vector, strict=True) if weight > 0)
        for own, vector in zip(labels, profile, strict=True)
    )
    name = kind if kind in ("continuum", "quantal") else ", ".join(in_play)
    return {"name": name, "kind": kind, "profile": profile}


def _lists(count: int) -> Any:
    return np.fromiter(([] for _ in range(count)), object, count)

"""Describes a plan in plain data, by which a directory knows whether it holds that sweep."""

import dataclasses
import hashlib
import math
from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from .._arrays import across_lanes, float_dtype, is_key, on_device
from .._attractors.run import PILOT_STARTS, check_full_support, concrete
from .._dynamics import probes
from .._dynamics.custom import Custom
from .._learners.base import AbstractLearner, Round
from .._learners.simplex import start_of
from .._learners.step_sizes import Schedule
from .._starts.choice import source_for
from .._starts.draws import Uniform
from ..games._game import Game
from ..games._payoffs import Stacked
from ..games._random import uniform_numbers
from .families import in_float64
from .fleet import processes_for
from .plan import Plan

_MOST_LISTED = 1000
_DRAWS_AT_ONCE = 2**16
_ROUNDS_PLAYED = 8
# A schedule is known by its first 2 ** this steps.
_SCHEDULE_OCTAVES = 20


def check(plan: Plan, stretch: int) -> list[list[float]]:
    """Refuses whatever would stop the sweep later, and returns a fingerprint of its games.

    A function has no description that lasts, so all its games are made, and added up with
    arbitrary weights. Each entry is such a sum, and that of the absolute values.
    """
    by_players = {}
    # Rows of different draws have different starts, so one row's may be too few to judge by.
    trials = min(plan.starts * plan.count, PILOT_STARTS)
    needy = next((rule for rule in plan.dynamics if rule.needs_full_support), None)
    for game in plan.examples():
        by_players.setdefault(len(game.shape), game)
        source = source_for(game, trials, plan.seed, plan.distribution)
        if needy is not None and type(plan.distribution) is not Uniform:
            check_full_support(game, needy, source)
        if plan.pure_poa:
            game.payoffs  # noqa: B018  It is refused if it is too large.
    sums: dict[int, Any] = {}
    for first in range(0, 0 if plan.is_named else plan.games, stretch):
        for indices, _, games in plan.blocks(np.arange(first, min(first + stretch, plan.games))):
            weights = uniform_numbers(indices, ()) - 0.5
            for number, leaf in enumerate(jax.tree.leaves(games)):
                leaf = leaf.reshape(-1, len(indices))
                if not (sound := np.isfinite(leaf).all(0)).all():
                    which = _which(plan, int(indices[sound.argmin()]))
                    raise ValueError(f"{which} is not valid, or holds a NaN or an infinity")
                mixed = np.cos(np.arange(len(leaf))) @ leaf
                own = np.array([mixed @ weights, abs(leaf).sum(dtype=float)])
                sums[number] = sums.get(number, 0) + own
    for game in by_players.values():
        for rule in plan.dynamics:
            if plan.gradients and isinstance(rule, AbstractLearner):
                raise ValueError(f"gradients cannot be taken: {rule.has_no_flow()}")
            processes_for(plan, game.incentives, concrete(game, rule)[1])
    return [own.tolist() for own in sums.values()] if sums else _sums_of_samples(plan)


def _sums_of_samples(plan: Plan) -> list[list[float]]:
    """A few quantiles cannot tell one discrete distribution from another, but the draws can."""
    sums = {name: np.zeros(2) for name, own in plan.samples.items() if hasattr(own, "ppf")}
    for first in range(0, plan.count if sums else 0, _DRAWS_AT_ONCE):
        draws = np.arange(first, min(first + _DRAWS_AT_ONCE, plan.count))
        values, weights = plan.values(draws), uniform_numbers(draws, ()) - 0.5
        for name, own in sums.items():
            own += values[name] @ weights, abs(values[name]).sum()
    return [sums[name].tolist() for name in sorted(sums)]


def same_games(ours: list[list[float]], theirs: list[list[float]]) -> bool:
    """Whether two fingerprints differ by no more than one machine's rounding from another's."""
    return len(ours) == len(theirs) and all(
        math.isclose(a, b, rel_tol=0, abs_tol=1e-13 * own[1])
        for own, other in zip(ours, theirs, strict=True)
        for a, b in zip(own, other, strict=True)
    )


def specification(plan: Plan) -> dict[str, Any]:
    examples = list(plan.examples()) if not plan.is_named else [next(plan.examples())]
    game = examples[0]
    quantiles = np.array([0.001, 0.1, 0.3, 0.5, 0.7, 0.9, 0.999])
    sample = lambda own: (
        {"quantiles": _rounded(own.ppf(quantiles), 10)} if hasattr(own, "ppf") else _plain(own)
    )
    rules = [_described(rule) for rule in plan.dynamics]
    for rule, own in zip(plan.dynamics, rules, strict=True):
        if isinstance(rule, Custom) or _has_foreign_code(rule):
            probe = _play if isinstance(rule, AbstractLearner) else _motion
            own["motion"] = _rounded(np.asarray(probe(*concrete(game, rule)))[:2, :3, :3], 8)
    distribution = _described(plan.distribution)
    if _is_opaque(plan.distribution):
        source = source_for(game, plan.starts, plan.seed, plan.distribution)
        distribution["draws"] = _rounded(source.pick(np.arange(4)).x, 4)
    kinds = {(type(own.incentives).__name__, own.costs, own.actions) for own in examples}
    return {
        "family": plan.family.name if plan.is_named else {"function": _digest(sorted(kinds))},
        "grid": {name: _plain(values) for name, values in plan.grid.items()},
        "samples": {name: sample(own) for name, own in plan.samples.items()},
        "count": plan.count if plan.has_draws else None,
        "dynamics": rules,
        "starts": plan.starts,
        "seed": plan.seed,
        "distribution": distribution,
        "shares": plan.shares,
        "pure_poa": plan.pure_poa,
        "gradients": plan.gradients,
        "dtype": float_dtype().name,
    }


def _which(plan: Plan, index: int) -> str:
    values = plan.values(np.array([index])).items()
    shown = ", ".join(f"{name} = {own[0]}" for name, own in values if own.ndim == 1)
    return f"game {index}" + (f" ({shown})" if shown else "")


def _described(value: Any) -> Any:
    """A module's class and public fields. Functions and what is None are left out."""
    if isinstance(value, Schedule):
        with in_float64():
            steps = np.asarray(jnp.vectorize(value.function)(np.arange(2**_SCHEDULE_OCTAVES)))
        octaves = [0, *2 ** np.arange(_SCHEDULE_OCTAVES)]
        return {"class": "Schedule", "sums": _rounded(np.add.reduceat(steps, octaves), 8)}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value) if field.name[0] != "_"]
        value = {"class": type(value).__name__} | {name: getattr(value, name) for name in names}
    if isinstance(value, Mapping):
        entries = {str(name): _described(own) for name, own in value.items()}
        return {name: own for name, own in entries.items() if own is not None}
    if isinstance(value, list | tuple):
        return [_described(own) for own in value]
    if isinstance(value, np.ndarray | np.generic | jax.Array | int | float):
        return _plain(np.asarray(jax.random.key_data(value) if is_key(value) else value))
    return value if isinstance(value, str) else None


def _has_foreign_code(module: eqx.Module) -> bool:
    is_foreign = lambda node: (
        isinstance(node, eqx.Module) and not type(node).__module__.startswith("qrdjax.")
    )
    return any(map(is_foreign, jax.tree.leaves(module, is_leaf=is_foreign)))


def _is_opaque(distribution: Any) -> bool:
    return _has_foreign_code(distribution) or any(map(callable, jax.tree.leaves(distribution)))


def _motion(game: Game, rule: Any) -> Stacked:
    """The field at a few profiles, which stands for code that cannot be described."""
    payoffs, scale = game.incentives.normalised()
    return rule.motion_in(probes.inner_profiles(payoffs.mask), payoffs, scale)


def _play(game: Game, learner: Any) -> Stacked:
    """Where a few rounds take those profiles. A learner's field need not show its updates."""
    mask = game.incentives.mask
    with in_float64():
        payoffs, x = on_device((game.incentives, probes.inner_profiles(mask)))
        state = learner.init(start_of(x), across_lanes(mask, x))
        for count in range(_ROUNDS_PLAYED):
            round = Round(jnp.full(x.shape[2:], count, jnp.int32), payoffs, learner.profile(state))
            state = learner.advance(state, round.vectors(round.x), round)
        return learner.profile(state)


def _plain(values: np.ndarray) -> Any:
    if values.dtype == object:
        is_plain = lambda own: (
            isinstance(own, int | str) or (isinstance(own, float) and math.isfinite(own))
        )
        return [
            own if is_plain(own) else getattr(own, "__name__", None) or repr(own) for own in values
        ]
    if values.size <= _MOST_LISTED and np.isfinite(values).all():
        return values.tolist()
    little_endian = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
    return {"shape": list(values.shape), "sha256": hashlib.sha256(little_endian.data).hexdigest()}


def _rounded(values: Any, digits: int) -> list[str]:
    return [f"{value:.{digits}g}" for value in np.ravel(values)]


def _digest(value: Any) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]

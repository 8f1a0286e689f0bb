"""Reads a sweep's specification from a TOML file."""

import difflib
import inspect
import itertools
import math
import os
import reprlib
import tomllib
from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import dynamics, learners
from .._inputs import real_array, real_scalar, whole_number
from .._starts.distributions import Dirichlet
from .families import NAMED
from .plan import MAX_DYNAMICS, Plan

MAX_BYTES = 2**22
MAX_POINTS = 10_000_000

_OPTIONS = ("starts", "seed", "shares", "pure_poa", "gradients")
_RULES = ("QRD", "Logit", "Smith", "BNN", "ReplicatorMutator", "BoltzmannQ")
_LEARNERS = (
    *("MWU", "LinearMWU", "OptimisticMWU", "GradientAscent", "OptimisticGradient", "Extragradient"),
    *("FictitiousPlay", "RegretMatching", "RegretMatchingPlus", "ReplicatorMap"),
)
_LAWS = ("uniform", "loguniform", "normal")


def read_spec(path: str | os.PathLike[str]) -> tuple[Plan, Any]:
    """The plan in a file, and its `games_per_part`."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
        spec = tomllib.loads(text)
        return _plan(spec), spec.get("games_per_part")
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path}: TOML must be saved as UTF-8") from None
    except RecursionError:
        raise ValueError(f"{path}: its lists or tables are nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _plan(spec: dict[str, Any]) -> Plan:
    top = (*_OPTIONS, "q", "dynamics", "games", "concentration", "games_per_part")
    _check_keys(spec, top, "")
    games = spec.get("games")
    if not isinstance(games, dict):
        raise ValueError("there must be one [games] table")
    family = _choice(games.get("family"), NAMED, "games.family")
    parameters = NAMED[family].signature.parameters
    if misplaced := [key for key in games if key in top]:
        raise ValueError(f"games.{misplaced[0]} belongs above the [games] line")
    _check_keys(games, ("family", "count", *parameters), "games.")
    grid, samples = {}, {}
    # In the family's order, so that the order of the lines does not change the sweep.
    for name in filter(games.__contains__, parameters):
        value, key = games[name], f"games.{name}"
        if isinstance(value, dict) and value.keys() & _LAWS:
            samples[name] = _law(value, key)
        else:
            grid[name] = value if name == "risky" else _numbers(value, key)
    options = {key: spec[key] for key in _OPTIONS if key in spec}
    if "concentration" in spec:
        options["distribution"] = Dirichlet(_number(spec["concentration"], "concentration"))
    return Plan(family, _dynamics(spec), grid, samples=samples, count=games.get("count"), **options)


def _dynamics(spec: dict[str, Any]) -> list[dynamics.AbstractDynamics]:
    tables = spec.get("dynamics", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise ValueError("dynamics must be given as [[dynamics]] tables")
    if "q" not in spec and not tables:
        raise ValueError("there must be a q, or a [[dynamics]] table")
    keyed = [("", {"name": "QRD", "q": spec["q"]})] if "q" in spec else []
    rules = []
    for prefix, table in keyed + [("dynamics.", table) for table in tables]:
        rule = _choice(table.get("name"), _RULES + _LEARNERS, "dynamics.name")
        kind = getattr(dynamics if rule in _RULES else learners, rule)
        names = [
            p.name for p in inspect.signature(kind).parameters.values() if p.default is p.empty
        ]
        _check_keys(table, ("name", *names), prefix)
        if missing := [name for name in names if name not in table]:
            raise ValueError(f"{kind.__name__} needs dynamics.{missing[0]}")
        values = [_numbers(table[name], prefix + name) for name in names]
        if len(rules) + math.prod(map(len, values)) > MAX_DYNAMICS:
            key = prefix + next(iter(names), "name")
            raise ValueError(f"{key} brings the dynamics past the limit of {MAX_DYNAMICS:,}")
        rules += itertools.starmap(kind, itertools.product(*values))
    return rules


def _numbers(value: Any, key: str) -> Any:
    """One number, a list, or {from, to}: whole numbers, or so many `points`."""
    if not isinstance(value, dict):
        if value == []:
            raise ValueError(f"{key} must have at least one value")
        return [_number(own, key) for own in (value if isinstance(value, list) else [value])]
    _check_keys(value, ("from", "to", "points", "log"), f"{key}.")
    low, high = (_number(value.get(end), f"{key}.{end}") for end in ("from", "to"))
    if not isinstance(is_log := value.get("log", False), bool):
        raise ValueError(f"{key}.log must be true or false")
    if "points" not in value:
        if is_log or not (isinstance(low, int) and isinstance(high, int)):
            raise ValueError(f"{key}.points must say how many values there are")
        whole_number(high - low + 1, f"the length of {key}", 1, MAX_POINTS)
        return np.arange(low, high + 1)
    if is_log and min(low, high) <= 0:
        raise ValueError(f"{key} must be above 0 for log = true")
    points = whole_number(value["points"], f"{key}.points", 2, MAX_POINTS)
    values = (np.geomspace if is_log else np.linspace)(low, high, points)
    # Rounded, so that the grid is the same on every machine, and 0.3 is found by == 0.3.
    return real_array(np.char.mod("%.14g", values).astype(float), key)


def _number(value: Any, key: str) -> int | float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError(f"{key} must be a number, but got {reprlib.repr(value)}")
    real_scalar(value, key)
    return value if abs(value) < 2**53 else float(value)


def _law(table: dict[str, Any], key: str) -> Any:
    import scipy.stats  # half a second, which other sweeps are spared

    name = next(name for name in _LAWS if name in table)
    _check_keys(table, [name], f"{key}.")
    key, pair = f"{key}.{name}", table[name]
    if not isinstance(pair, list) or len(pair) != 2:
        raise ValueError(f"{key} must be a list of two numbers")
    a, b = (_number(own, key) for own in pair)
    if name == "normal":
        if b <= 0:
            raise ValueError(f"{key} must be a mean and a standard deviation above 0")
        return scipy.stats.norm(a, b)
    if not a < b or (name == "loguniform" and a <= 0):
        raise ValueError(
            f"{key} must rise{' from above 0' * (name == 'loguniform')}, but is {pair}"
        )
    return scipy.stats.uniform(a, b - a) if name == "uniform" else scipy.stats.loguniform(a, b)


def _choice(value: Any, allowed: Iterable[str], key: str) -> str:
    if not isinstance(value, str) or value not in allowed:
        got = "is missing" if value is None else f"got {reprlib.repr(value)}"
        raise ValueError(f"{key} must be one of {', '.join(allowed)}, but {got}")
    return value


def _check_keys(table: dict[str, Any], allowed: Iterable[str], prefix: str) -> None:
    for key in table:
        if key not in allowed:
            close = difflib.get_close_matches(key, list(allowed), 1)
            hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(allowed)}"
            raise ValueError(f"unknown key {prefix}{key}; {hint}")

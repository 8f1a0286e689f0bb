"""Carries the doubt about estimated payoffs through to APoA and the shares."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas
import scipy.special

from .._inputs import non_negative, real_array, real_scalar, require, whole_number
from ..games._game import Game
from ..games._random import uniform_numbers
from .plan import seed_number, seeds_of
from .table import sweep

MAX_RESAMPLED_PAYOFFS = 100_000_000


@dataclasses.dataclass(frozen=True, eq=False)
class Resampled:
    """What `resample_payoffs` returns.

    Attributes:
        intervals: A row for each dynamic and quantity. `value` is that at the means, and `low`,
            `median` and `high` are over the draws. `undefined` is the share of draws without a
            value; the interval allows that they lie anywhere.
        table: The sweep. Draw 0 is the game of the means.
        payoffs: The payoffs of each draw.
    """

    intervals: pandas.DataFrame
    table: pandas.DataFrame
    payoffs: np.ndarray

    def __repr__(self) -> str:
        return self.intervals.to_string(float_format="{:.4f}".format)

    def _repr_html_(self) -> str:
        return self.intervals.to_html(float_format="{:.4f}".format)


def resample_payoffs(
    means: Any,
    stderrs: Any,
    dynamics: Any,
    *,
    game: Callable[[Any], Game] = Game,
    count: int = 1000,
    level: float = 0.95,
    starts: int = 4000,
    seed: Any = 0,
    **options: Any,
) -> Resampled:
    """Intervals for APoA, welfare and the shares, when payoffs are known only to within an error.

    Each payoff is drawn from its own normal distribution, and each draw is a game of a sweep.

    Args:
        means: The estimated payoffs, as `game` takes them.
        stderrs: Their standard errors: an array of the same shape, or one number.
        dynamics: One or several.
        game: From payoffs to a game. With `qj.Game.symmetric`, say, both players share each draw.
        count: The number of draws.
        level: The share of draws within an interval.
        options: For `sweep`: `distribution`, `pure_poa`, `out`, `devices`, `progress`.
    """
    means = real_array(means, "means")
    stderrs = non_negative(real_array(stderrs, "stderrs"), "stderrs")
    if stderrs.shape not in ((), means.shape):
        raise ValueError(
            f"stderrs must be one number or have the shape of means, {means.shape}, "
            f"but has shape {stderrs.shape}"
        )
    level = real_scalar(level, "level")
    level = require(level, lambda own: (own > 0) & (own < 1), "level must be between 0 and 1")
    if not callable(game) or not isinstance(game(means), Game):
        raise ValueError(
            "game must be a function from payoffs to a game, such as qj.Game.symmetric"
        )
    allowed = {"distribution", "pure_poa", "out", "games_per_part", "devices", "progress"}
    if unknown := sorted(options.keys() - allowed):
        raise ValueError(f"resample_payoffs has no option {unknown[0]}=")
    count = whole_number(count, "count", 2, max(MAX_RESAMPLED_PAYOFFS // means.size, 2))

    uniforms = uniform_numbers(seeds_of(seed_number(seed), np.arange(1 + count)), means.shape)
    noise = np.moveaxis(scipy.special.ndtri(uniforms), -1, 0)
    noise[0] = 0
    payoffs = means + stderrs * noise
    table = sweep(
        lambda payoffs: game(payoffs),
        dynamics,
        samples={"payoffs": payoffs},
        starts=starts,
        seed=seed,
        shares=True,
        **options,
    ).drop(columns="payoffs")
    return Resampled(_intervals(table, float(level)), table, payoffs)


def _intervals(table: pandas.DataFrame, level: float) -> pandas.DataFrame:
    wanted = ("apoa", "pure_poa", "expected_welfare", "no_limit", "unresolved")
    names = [name for name in table if name in wanted or str(name).startswith("share[")]
    rules = table["dynamics"][table["game"] == 0].tolist()
    values = table[names].to_numpy(float).reshape(-1, len(rules) * len(names))
    draws, tail = values[1:], (1 - level) / 2
    # Draws without a value are not dropped: each end counts them on its own side.
    end = lambda at, side, method: np.quantile(
        np.where(np.isnan(draws), side, draws), at, 0, method=method
    )
    columns = {
        "value": values[0],
        "low": end(tail, -np.inf, "lower"),
        "median": pandas.DataFrame(draws).median().to_numpy(),
        "high": end(1 - tail, np.inf, "higher"),
        "undefined": np.isnan(draws).mean(0),
    }
    index = pandas.MultiIndex.from_product([rules, names], names=["dynamics", "quantity"])
    return pandas.DataFrame(columns, index)

"""The paper's experiments on random games, and their summaries."""

from typing import Any, NamedTuple

import numpy as np
import pandas
import scipy.stats

from .._dynamics.qrd import QRD
from .._groups import of_whole
from .._sweeps.table import sweep

LAW = (
    "u_1 ... u_(m-1) are sorted independent uniform draws from (0, m), and u_m = m; "
    "starts are independent and uniform. The paper does not state its law."
)
SIZES = range(2, 21)
RISKY_SIZES, FAMILIES = (3, 5, 10), ("last", "all-but-first")
RISKS = (0, 1, 2, 2.5, 3, 4, 5, 6, 7, 10, 20, 100)
CONVERGENCE_QS, CONVERGENCE_ACTIONS = (0, 0.5, 1, 2), 4


class Effort(NamedTuple):
    """The defaults are the paper's."""

    games: int = 100
    starts: int = 1000
    seed: int = 0


def diagonal(effort: Effort, progress: Any = False) -> pandas.DataFrame:
    """Figure 4: one row for each game and dynamic."""
    return _swept("diagonal", (0, 1), {"m": SIZES}, effort, progress)


def risky(effort: Effort, progress: Any = False) -> pandas.DataFrame:
    grid = {"risky": FAMILIES, "m": RISKY_SIZES, "risk": RISKS}
    return _swept("risky_diagonal", (0, 1), grid, effort, progress)


def convergence(effort: Effort, progress: Any = False) -> pandas.DataFrame:
    """For Theorem 3.2. Random potential games are perfectly regular with probability 1."""
    grid = {"m": CONVERGENCE_ACTIONS}
    return _swept("potential", CONVERGENCE_QS, grid, effort, progress, shares=True)


def table1(rows: pandas.DataFrame) -> pandas.DataFrame:
    """APoA over the games of each size. One game without a value leaves its size without one."""
    apoa: Any = rows.groupby(["m", "q"])["apoa"]
    names = ("mean", "std", "min", "median", "max")
    table = pandas.DataFrame({name: of_whole(apoa, name) for name in names})
    return table.assign(games=apoa.size(), law=LAW).reset_index()


def paired(rows: pandas.DataFrame, column: str, by: list[str]) -> pandas.DataFrame:
    """One row for each game, with the value at q = 0 as `gd` and at q = 1 as `rd`."""
    wide = rows.pivot(index=[*by, "draw"], columns="q", values=column)
    return wide.rename(columns={0: "gd", 1: "rd"})


def lead(rows: pandas.DataFrame) -> pandas.DataFrame:
    """How much more of the optimum GD gets than RD, with the 95% interval of the mean over games.

    A mean of APoA would not do: a game whose safe equilibrium pays almost nothing would rule it.
    """
    by = ["risky", "m", "risk"]
    both = paired(rows.assign(part=rows["expected_welfare"] / rows["optimum"]), "part", by)
    gaps: Any = (both["gd"] - both["rd"]).groupby(by, observed=True)
    mean = of_whole(gaps, "mean")
    reach = scipy.stats.t.ppf(0.975, gaps.size() - 1) * gaps.sem()
    return pandas.DataFrame({"lead": mean, "low": mean - reach, "high": mean + reach}).reset_index()


def reversal(curve: pandas.DataFrame) -> float | None:
    """The risk at which one curve of `lead` crosses 0 on its way to being clearly below it."""
    risks, leads = curve["risk"].to_numpy(), curve["lead"].to_numpy()
    behind = np.flatnonzero(curve["high"].to_numpy() < 0)
    if not len(behind):
        return None
    if not len(ahead := np.flatnonzero(leads[: behind[0]] > 0)):
        return float(risks[0])
    around = [ahead[-1] + 1, ahead[-1]]
    return float(np.interp(0, leads[around], risks[around]))


def _swept(
    family: str, qs: Any, grid: dict[str, Any], effort: Effort, progress: Any, **options: Any
) -> pandas.DataFrame:
    sizes = {"count": effort.games, "starts": effort.starts, "seed": effort.seed}
    return sweep(family, [QRD(q) for q in qs], grid, progress=progress, **sizes, **options)

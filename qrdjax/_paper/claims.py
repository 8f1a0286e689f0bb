"""Checks the paper's claims against the data. Each check can fail."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.stats

from .. import theory
from .._groups import of_whole
from .._sweeps.families import random_game
from ..equilibria._regret import nash_gap
from ..games._families import coordination
from . import experiments

Data = Any  # a data frame, whose slices type checkers cannot follow

# Far above the error of the theory in float64, and far below any effect that is claimed.
_ROUNDING = 1e-8
_ALPHAS = (0.02, 0.1, 0.3, 0.45, 0.49, 0.5, 0.51, 0.55, 0.7, 0.9, 0.98)


class Finding(NamedTuple):
    name: str
    claim: str
    held: bool | None  # None if the data cannot tell
    evidence: str


def convergence(rows: Data) -> Finding:
    m = int(rows.m.iloc[0])
    gaps = [
        float(nash_gap(random_game("potential", int(seed), m=m), list(own["profile"])))
        for seed, attractors in zip(rows.seed, rows.attractors, strict=True)
        for own in attractors
    ]
    gap, moving, unresolved = max(gaps, default=0.0), rows.no_limit.mean(), rows.unresolved.mean()
    return Finding(
        "Theorem 3.2",
        "In almost every potential game, every interior start converges to a Nash equilibrium.",
        _verdict(fails=gap > 1e-5 or moving > 0, is_clear=unresolved == 0),
        f"In {rows.draw.nunique()} random {m}×{m} potential games at q = {_listed(rows.q.unique())}"
        f", the share of starts with no limit was {moving:.3g} and the share unresolved was "
        f"{unresolved:.3g}. The largest gain from deviating at any limit was {gap:.2g}.",
    )


def ranking() -> Finding:
    pairs = [(w, alpha) for w in (1.1, 2, 10, 1000) for alpha in _ALPHAS]
    leads = np.array([_lead(*pair) for pair in pairs])
    sides = np.sign(np.array(pairs)[:, 1] - 0.5)
    agrees = np.sign(leads) * (abs(leads) > _ROUNDING) == sides
    return Finding(
        "Theorem 4.6",
        "In Γ(w, β) with w > 1, GD has more welfare than RD if α > ½, less if α < ½, and the same "
        "at ½.",
        bool(agrees.all()),
        f"Exact areas agree in {agrees.sum()} of {len(pairs)} games, with w from 1.1 to 1,000 and "
        f"α from {_ALPHAS[0]} to {_ALPHAS[-1]}. As a share of the optimum, GD's lead runs from "
        f"{_span(leads[sides > 0])} above ½, and from {_span(leads[sides < 0])} below. At ½ its "
        f"largest size is {abs(leads[sides == 0]).max():.1g}. The paper also allows w = 1, but "
        f"there both equilibria pay alike, and the lead is {_lead(1, 0.7):z.4f} even at α = 0.7.",
    )


def bound() -> Finding:
    pairs = [(w, alpha) for w in (1, 2, 10, 1e3, 1e6) for alpha in _ALPHAS if alpha >= 0.5]
    apoas = np.array([_exact(theory.apoa, *pair, 0) for pair in pairs])
    with jax.enable_x64(True):
        closed = [float(theory.gradient_descent_apoa(w, _beta(w, alpha))) for w, alpha in pairs]
    error, (w, alpha) = abs(apoas - closed).max(), pairs[apoas.argmax()]
    return Finding(
        "Theorem 4.8",
        "For α ≥ ½ the APoA of GD is at most 2, and the bound is tight.",
        bool(2 - 1e-4 < apoas.max() <= 2 and error < _ROUNDING),
        f"The largest APoA in {len(pairs)} games is {apoas.max():.6f}, at w = {w:,.0f} and α = "
        f"{alpha}. Quadrature and the closed form differ by at most {error:.0e}. Below ½ the bound "
        f"is lost: at w = {w:,.0f} and α = 0.02, APoA is {_exact(theory.apoa, w, 0.02, 0):,.0f}.",
    )


def curvature() -> Finding:
    agreeing, points = 0, 0
    for alpha in _ALPHAS:
        with jax.enable_x64(True):
            curve = theory.stable_manifold(coordination(2, _beta(2, alpha)), 1, 201)
        x, y = (np.asarray(vector)[:, 0] for vector in curve)
        # Nearer to an edge, the curve is straight to within rounding.
        inner = np.minimum(np.minimum(x, 1 - x), np.minimum(y, 1 - y)) > 1e-4
        order = np.argsort(x[inner])
        turns = np.diff(np.arctan2(np.diff(y[inner][order]), np.diff(x[inner][order])))
        agreeing += bool((np.sign(turns) * (abs(turns) > _ROUNDING) == np.sign(0.5 - alpha)).all())
        points += len(turns)
    return Finding(
        "Lemma C.3",
        "The separatrix of RD is strictly concave if α > ½, strictly convex if α < ½, and straight "
        "at ½.",
        agreeing == len(_ALPHAS),
        f"It bends as claimed at every point for {agreeing} of {len(_ALPHAS)} values of α from "
        f"{_ALPHAS[0]} to {_ALPHAS[-1]}, with {points:,} points in all.",
    )


def monotonicity(curves: Data) -> Finding:
    shares = curves.groupby(["w", "beta", "q"]).share.first().unstack()
    alphas = np.array([w / (w + 1 - beta) for w, beta in shares.index])
    steps = np.diff(shares.to_numpy())
    agrees = (np.sign(steps) * (abs(steps) > _ROUNDING) == np.sign(0.5 - alphas)[:, None]).all(1)
    ends = "; ".join(
        f"{alpha:.3g}: {row[0]:.3f} to {row[-1]:.3f}"
        for alpha, row in zip(alphas, shares.to_numpy(), strict=True)
    )
    return Finding(
        "Monotonicity in q",
        "As q grows, the payoff-dominant basin shrinks if α > ½ and grows if α < ½.",
        bool(agrees.all()),
        f"Its area does so at each of {steps.shape[1]} steps from q = 0 to {shares.columns[-1]:g} "
        f"in {agrees.sum()} of the {len(agrees)} games of Figure 6. By α, it goes {ends}.",
    )


def nesting(curves: Data) -> Finding:
    stable = curves[curves.curve == "stable"]
    along = np.linspace(0.01, 0.99, 99)
    ordered = (curve.sort_values("x") for _, curve in stable.groupby("q"))
    heights = np.array([np.interp(along, curve.x, curve.y) for curve in ordered])
    # How far the separatrix ever rises, and falls, from where it was at a smaller q.
    rise = (heights - np.minimum.accumulate(heights)).max()
    fall = (np.maximum.accumulate(heights) - heights).max()
    shares = stable.groupby("q").share.first()
    trend = "falls at every step" if shares.is_monotonic_decreasing else "is not monotone"
    trend = "rises at every step" if shares.is_monotonic_increasing else trend
    return Finding(
        "Figure 7",
        "In ID(2, −2) the payoff-dominant basin neither only grows nor only shrinks with q.",
        bool(min(rise, fall) > 1e-3),
        f"As q grows the separatrix rises by up to {rise:.3f} in some places and falls by up to "
        f"{fall:.3f} in others. The basin's area {trend}, from {shares.iloc[0]:.3f} at q = 0 to "
        f"{shares.iloc[-1]:.3f} at q = {shares.index[-1]:g}.",
    )


def typical_apoa(rows: Data) -> Finding:
    table: Any = experiments.table1(rows)
    off = abs(table["mean"] - 1.2)
    reach = scipy.stats.t.ppf(0.975, table.games - 1) * table["std"] / np.sqrt(table.games)
    means = table.pivot(index="m", columns="q", values="mean")
    gd, rd = means[0], means[1]
    return Finding(
        "APoA near 1.2",
        "In random diagonal games APoA is typically about 1.2, which we read as every mean within "
        "0.15 of it, and always below 2.",
        _verdict(
            fails=(rows.apoa_low >= 2).any() or (off - reach > 0.15).any(),
            is_clear=(rows.apoa_high < 2).all() and (off + reach <= 0.15).all(),
        ),
        f"Over the sizes, the mean runs from {_span(gd, '.3f')} for GD and from "
        f"{_span(rd, '.3f')} for RD. At m = {means.index[-1]} they are {gd.iloc[-1]:.3f} and "
        f"{rd.iloc[-1]:.3f}. The 95% interval of a mean reaches at most {reach.max():.3f} to each "
        f"side. The largest APoA of any game is {rows.apoa.max():.3f}.",
    )


def descent_leads(rows: Data) -> Finding:
    columns = ("apoa", "apoa_stderr", "apoa_low", "apoa_high")
    apoa, error, low, high = (experiments.paired(rows, name, ["m"]) for name in columns)
    gaps: Any = apoa.rd - apoa.gd
    means = of_whole(gaps.groupby("m"), "mean")
    # A few starts that all end alike have a standard error of 0, but a wide interval.
    beyond_noise = int(((gaps < -4 * np.hypot(error.gd, error.rd)) & (high.rd < low.gd)).sum())
    return Finding(
        "GD ahead of RD",
        "GD has the lower APoA in all diagonal games.",
        _verdict(fails=beyond_noise > 0, is_clear=(means > 0).all()),
        f"Its mean is lower at {(means > 0).sum()} of {len(means)} sizes, by "
        f"{_span(means, '.3f')}. RD is ahead in {(gaps < 0).sum()} of {len(gaps):,} games, and "
        f"in {beyond_noise} by over four standard errors, with 95% intervals apart.",
    )


def reversal(rows: Data) -> Finding:
    leads: Any = experiments.lead(rows)
    found = {key: experiments.reversal(curve) for key, curve in leads.groupby(["risky", "m"])}
    where = lambda at: f"not up to r = {leads.risk.max():g}" if at is None else f"r ≈ {at:.1f}"
    told = lambda family: "; ".join(
        f"m = {m}, {where(at)}" for (own, m), at in found.items() if own == family
    )
    last = leads[(leads.risky == "all-but-first") & (leads.risk == leads.risk.max())]
    reverses = all(at is not None for (own, _), at in found.items() if own == "all-but-first")
    return Finding(
        "Risk reverses the ranking",
        "RD overtakes GD when all actions but the first are risky.",
        True if reverses else _verdict(fails=(last.low > 0).any(), is_clear=False),
        f"Mean welfare, as a share of the optimum, changes order, by interpolation, at: "
        f"{told('all-but-first')}. When only the last action is risky: {told('last')}.",
    )


def _verdict(*, fails: Any, is_clear: Any) -> bool | None:
    return False if fails else True if is_clear else None


def _beta(w: float, alpha: float) -> float:
    return 1 - w * (1 - alpha) / alpha


def _exact(measure: Callable[..., Any], w: float, alpha: float, q: float) -> float:
    with jax.enable_x64(True):
        return float(measure(coordination(w, _beta(w, alpha)), q))


def _lead(w: float, alpha: float) -> float:
    return 1 / _exact(theory.apoa, w, alpha, 0) - 1 / _exact(theory.apoa, w, alpha, 1)


def _span(values: Any, form: str = ".2g") -> str:
    return f"{values.min():{form}} to {values.max():{form}}"


def _listed(values: Any) -> str:
    return ", ".join(f"{value:g}" for value in values)

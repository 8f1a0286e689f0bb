"""Draws the experiments on random games from their data."""

from typing import Any

from matplotlib.figure import Figure

from .._groups import of_whole
from ..plots import _style
from ..plots._files import sheet
from ..plots._style import INK
from . import experiments

_ROWS = {"last": "the last action is risky", "all-but-first": "all but the first action are risky"}
_MARKERS = "os^"
_OPAQUE = {"frameon": True, "framealpha": 1, "edgecolor": "white"}
_LAW = r"$u_1, \ldots, u_{m-1}$ sorted uniform on $(0, m)$, $u_m = m$; uniform starts"


def diagonal(rows: Any) -> Figure:
    figure = sheet(11, 5)
    left, right = figure.subplots(1, 2)
    both: Any = experiments.paired(rows, "apoa", ["m"])
    by_size = both.assign(gap=both.rd - both.gd).groupby("m")
    mean, spread, most = (of_whole(by_size, name) for name in ("mean", "std", "max"))
    for index, (ax, column, name) in enumerate(
        [
            (left, "gd", "gradient descent ($q = 0$)"),
            (left, "rd", "replicator ($q = 1$)"),
            (right, "gap", "difference of the means"),
        ]
    ):
        colour, (centre, reach) = _style.colour(index), (mean[column], spread[column])
        ax.plot(centre, marker=_MARKERS[index], markersize=4, color=colour, label=name)
        ax.fill_between(mean.index, centre - reach, centre + reach, color=colour, alpha=0.2, lw=0)
    right.plot(most.rd - most.gd, "--", color=INK, label="difference of the maxima")
    right.axhline(0, color=INK, linewidth=0.8)
    for ax, name in ((left, "APoA"), (right, "APoA of replicator − APoA of gradient descent")):
        ax.fill([], [], color=_style.FAINT, label="± one standard deviation over games")
        ax.set(xlabel="$m$, the number of actions", ylabel=name, xticks=mean.index[::2])
        low, high = ax.get_ylim()
        ax.set_ylim(low, high + 0.2 * (high - low))
        _style.tidy(ax)
        _style.legend(ax, loc="upper left", **_OPAQUE)
    figure.suptitle(f"{rows.draw.nunique()} random diagonal games of each size: {_LAW}")
    return figure


def risky(rows: Any) -> Figure:
    figure = sheet(11, 5)
    leads: Any = experiments.lead(rows)
    panels = figure.subplots(1, 2, sharey=True)
    for ax, (family, title) in zip(panels, _ROWS.items(), strict=True):
        ax.axhline(0, color=INK, linewidth=0.8)
        for index, (m, curve) in enumerate(leads[leads.risky == family].groupby("m")):
            colour, at = _style.colour(index), experiments.reversal(curve)
            name = f"$m = {m}$: " + (
                "no reversal" if at is None else rf"reverses at $r \approx {at:.1f}$"
            )
            look = {"marker": _MARKERS[index % 3], "markersize": 4, "color": colour}
            ax.plot(curve.risk, curve.lead, label=name, **look)
            ax.fill_between(curve.risk, curve.low, curve.high, color=colour, alpha=0.2, lw=0)
        ax.fill([], [], color=_style.FAINT, label="95% interval of the mean")
        ax.set_xscale("symlog", linthresh=2, linscale=0.6)
        ticks = [0, 1, 2, 5, 10, 20, 50, 100]
        ax.set_xticks(ticks, map(str, ticks))
        ax.set(
            xlabel="$r$, the loss when a risky action is not matched", title=title, xlim=(-0.1, 110)
        )
        _style.tidy(ax)
        _style.legend(ax, loc="upper right", **_OPAQUE)
    panels[0].set_ylabel(
        "welfare of gradient descent − welfare of replicator,\nas a share of the optimum"
    )
    figure.suptitle(f"{rows.draw.nunique()} risky diagonal games at each point: {_LAW}")
    return figure

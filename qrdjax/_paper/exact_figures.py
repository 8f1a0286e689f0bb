"""Draws the paper's 2×2 figures from their data."""

import itertools
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..plots import _style
from ..plots._files import sheet
from ..plots._orbits import mark
from ..plots._style import INK

Data = Any  # a data frame, whose slices type checkers cannot follow

_NAMES = {0: "gradient descent", 1: "replicator", 2: "log-barrier"}
_X, _Y = "$x$ = P(player 1 plays action 1)", "$y$ = P(player 2 plays action 1)"
# From light to dark, so that the order shows in grey too.
_BY_Q = ScalarMappable(
    Normalize(0, 10), LinearSegmentedColormap.from_list("q", ["#8fd0f8", "#e69f00", "#6b3a0a"])
)
_BEST, _WORSE = (_style.colour_of([vector] * 2) for vector in ([0, 1], [1, 0]))


def invariants(data: Data) -> Figure:
    figure = sheet(14, 8)
    upper, lower = (figure.add_subfigure(cell) for cell in figure.add_gridspec(2, 1))
    solids = upper.subplots(1, 4, subplot_kw={"projection": "3d", "computed_zorder": False})
    flats, name = lower.subplots(1, 4, sharey=True), r"$\mathrm{arcsinh}\ \Psi_q$"
    for solid, flat, (q, rows) in zip(solids, flats, data.groupby("q"), strict=True):
        surface = rows[rows.curve == "surface"]
        grid = surface.pivot(index="y", columns="x", values="arcsinh_invariant")
        x, y, z = *np.meshgrid(grid.columns, grid.index), grid.to_numpy()
        look = {"cmap": _style.DIVERGING, "norm": CenteredNorm()}
        solid.plot_surface(x, y, z, rstride=1, cstride=1, lw=0, antialiased=False, **look)
        solid.set(xlabel="$x$", ylabel="$y$", xticks=[0, 1], yticks=[0, 1], title=_dynamic(q))
        solid.zaxis.set_major_locator(MaxNLocator(2, symmetric=True))
        solid.zaxis.set_rotate_label(False)
        solid.set_zlabel(name, labelpad=6, rotation=90)
        solid.view_init(38, -128)
        solid.set_box_aspect((1, 1, 0.7), zoom=0.85)
        levels = MaxNLocator(20, symmetric=True).tick_values(z.min(), z.max())
        filled = flat.contourf(x, y, z, levels, cmap=_style.DIVERGING)
        ticks = MaxNLocator(4, symmetric=True)
        lower.colorbar(filled, ax=flat, location="bottom", label=name, ticks=ticks, shrink=0.8)
        for curve, dashes in (("stable", "-"), ("unstable", "--")):
            own = rows[rows.curve == curve]
            flat.plot(own.x, own.y, dashes, color=INK, label=f"{curve} manifold")
        _equilibria(flat, rows[rows.curve == "stable"])
        flat.label_outer()
    figure.suptitle(
        rf"The invariant $\Psi_q(x, y)$ in {_game(data)}. Orbits follow its level lines."
    )
    _key(figure, flats[0])
    return figure


def manifolds(data: Data) -> Figure:
    figure = sheet(13, 4.9)
    panels = figure.subplots(1, 4, sharey=True)
    for ax, (q, rows) in zip(panels, data.groupby("q"), strict=True):
        stable, unstable = (rows[rows.curve == name] for name in ("stable", "unstable"))
        x, y = np.r_[0, stable.x, 1], np.r_[1, stable.y, 0]
        for corner, colour, name in ((0, _BEST, "payoff-dominant"), (1, _WORSE, "other")):
            fill, name = _style.tint(colour, 0.6), f"basin of the {name} equilibrium"
            ax.fill(np.r_[corner, x], np.r_[corner, y], facecolor=fill, label=name)
        ax.plot(stable.x, stable.y, color=INK, linewidth=1.8, label="stable manifold")
        ax.plot(unstable.x, unstable.y, "--", color=INK, linewidth=1, label="unstable manifold")
        saddle = _equilibria(ax, stable)
        ax.axvline(saddle[0], color="#666666", linestyle=":", linewidth=1, label="$x^*$, $y^*$")
        ax.axhline(saddle[1], color="#666666", linestyle=":", linewidth=1)
        ax.set_title(
            f"{_dynamic(q)}\npayoff-dominant share {rows.share.iloc[0]:.3f}", size=11, pad=10
        )
        ax.label_outer()
    figure.suptitle(f"Basins in {_game(data)}")
    _key(figure)
    return figure


def separatrices(data: Data) -> Figure:
    figure = sheet(10.6, 5.1)
    left, right = figure.subplots(1, 2)
    _stack(left, data)
    _share_by_q(right, data)
    figure.colorbar(_BY_Q, ax=left).ax.set_title("$q$")
    figure.suptitle(f"Separatrices in {_game(data)}")
    _key(figure)
    return figure


def separatrices_by_beta(data: Data) -> Figure:
    figure = sheet(11.8, 8.5)
    panels = figure.subplots(2, 3, sharex=True, sharey=True)
    for ax, (beta, rows) in zip(panels.flat, data.groupby("beta", sort=False), strict=True):
        saddle = _stack(ax, rows)
        ax.set_title(rf"$\beta = {beta:g}$, $\alpha = {saddle[0]:.3g}$")
        ax.label_outer()
    figure.colorbar(_BY_Q, ax=panels, shrink=0.6).ax.set_title("$q$")
    figure.suptitle(r"Separatrices in $\Gamma(2, \beta)$")
    _key(figure)
    return figure


def identical_interest(data: Data) -> Figure:
    figure = sheet(14, 5)
    *squares, right = figure.subplots(1, 3)
    for ax, name in zip(squares, ("stable", "unstable"), strict=True):
        _stack(ax, data[data.curve == name])
        ax.set_title(f"{name} manifolds")
    _share_by_q(right, data)
    figure.colorbar(_BY_Q, ax=squares[1]).ax.set_title("$q$")
    figure.suptitle(r"The identical-interest game $\mathrm{ID}(2, {-2})$")
    _key(figure)
    return figure


def gradient_descent_surface(data: Data) -> Figure:
    figure = sheet(11.5, 5)
    grids = [data[name].to_numpy().reshape(data.w.nunique(), -1) for name in ("w", "beta", "apoa")]
    colours = {"cmap": _style.SEQUENTIAL, "vmin": 1, "vmax": 2}
    solid: Any = figure.add_subplot(1, 2, 1, projection="3d")
    solid.plot_surface(*grids, rstride=1, cstride=1, linewidth=0, antialiased=False, **colours)
    solid.set(xlabel="$w$", zlim=(1, 2))
    solid.yaxis.set_rotate_label(False)
    solid.set_ylabel(r"$\beta$", labelpad=12, rotation=0)
    solid.set_zlabel("APoA", labelpad=14)
    solid.locator_params(nbins=4)
    solid.view_init(24, 112)
    solid.set_box_aspect(None, zoom=0.9)
    flat = figure.add_subplot(1, 2, 2)
    filled = flat.contourf(*grids, np.linspace(1, 2, 11), **colours)
    w = np.array([data.w.min(), data.w.max()])
    flat.plot(w, 1 - w, color=INK, label=r"$\beta = 1 - w$, where APoA $= 2w/(w + 1)$")
    flat.set(xlabel="$w$", ylabel=r"$\beta$")
    flat.legend(loc="lower left", frameon=False)
    figure.colorbar(filled, ax=flat, label="APoA")
    figure.suptitle(
        r"APoA of gradient descent in $\Gamma(w, \beta)$, where payoff- and risk-dominance agree"
    )
    return figure


def _stack(ax: Axes, data: Data) -> np.ndarray:
    for (q, curve), (_, after) in itertools.pairwise(data.groupby("q")):
        between = np.r_[curve.x, after.x[::-1]], np.r_[curve.y, after.y[::-1]]
        ax.fill(*between, color=_BY_Q.to_rgba(q), linewidth=0.4)
    for q in _NAMES:
        curve = data[data.q == q]
        ax.plot(curve.x, curve.y, color="black", ls=_style.dashes(q), lw=1.2, label=_dynamic(q))
    return _equilibria(ax, data[data.q == 0])


def _equilibria(ax: Axes, curve: Data) -> np.ndarray:
    """Frames the square and marks them. The mixed one is the middle point of any manifold."""
    saddle = curve[["x", "y"]].to_numpy()[len(curve) // 2]
    mark(ax, np.zeros(2), _BEST, label="payoff-dominant equilibrium")
    mark(ax, np.ones(2), _WORSE, label="other strict equilibrium")
    mark(ax, saddle, "white", markersize=7, label="mixed equilibrium")
    ax.set(xlim=(0, 1), ylim=(0, 1), xlabel=_X, ylabel=_Y, aspect="equal")
    ax.tick_params(pad=5)
    return saddle


def _share_by_q(ax: Axes, data: Data) -> None:
    ax.plot(data.groupby("q").share.first(), color=_BEST, linewidth=2)
    ax.set(xlim=(0, 10), xlabel="$q$", ylabel="share of the payoff-dominant equilibrium")
    _style.tidy(ax)


def _key(figure: Figure, ax: Axes | None = None) -> None:
    handles, _ = (ax or figure.axes[0]).get_legend_handles_labels()
    columns = len(handles) if len(handles) <= 5 else len(handles) // 2
    figure.legend(handles=handles, loc="outside lower center", ncols=columns, frameon=False)


def _dynamic(q: float) -> str:
    return f"$q = {q:g}$" + (f" ({_NAMES[int(q)]})" if q in _NAMES else "")


def _game(data: Data) -> str:
    return rf"$\Gamma({data.w.iloc[0]:g}, {{{data.beta.iloc[0]:g}}})$"

"""Runs of learners: play, gaps and regret by round, bifurcations, and the search for λ."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._classes.rank_one import RankOneSolution
from .._cycles.bifurcation import Bifurcation
from .._inputs import instance, whole_number
from .._learning.result import Run
from . import _style


def play_history(run: Run, *, average: bool = False, ax: Axes | None = None) -> Axes:
    """Each probability against the round, from a run with `history=`.

    Colours tell actions apart, and dashes players. Past ten lines, those played least are grey.

    Args:
        average: Whether to show the running averages, in place of the iterates.
    """
    history, names = _history(run), run.names
    played = history.average if average else history.last
    lines = {(k, i): own[:, i] for k, own in enumerate(played) for i in range(own.shape[1])}
    who = lambda k: f"{names.players[k]}: " * (len(played) > 1)
    ax = _style.axes(ax)
    _named_lines(ax, history.steps, lines, lambda k, i: who(k) + names.actions[k][i])
    ax.set_ylim(-0.02, 1.02)
    return _finished(ax, run, "average probability" if average else "probability")


def gap_history(run: Run, *, ax: Axes | None = None) -> Axes:
    """The Nash gaps of the last and the average profile, and the CCE gap, on logarithmic axes.

    What is not above 0 is left out. A `history=` such as `np.geomspace(1, steps)` suits it.
    """
    history, ax = _history(run), _style.axes(ax)
    gaps = {
        "Nash gap, last": history.nash_gap,
        "Nash gap, average": history.average_gap,
        "CCE gap": history.regret.max(-1) / np.maximum(history.steps, 1),
    }
    for index, (name, gap) in enumerate(gaps.items()):
        if gap is not None:
            shown = np.where((gap > 0) & (history.steps > 0), gap, np.nan)
            look = {"color": _style.colour(index), "linestyle": _style.dashes(index)}
            ax.plot(history.steps, shown, label=name, linewidth=1.2, **look)
    if any(np.isfinite(np.asarray(line.get_ydata())).any() for line in ax.lines):
        ax.set(xscale="log", yscale="log")
    return _finished(ax, run, "gap")


def regret_history(run: Run, *, ax: Axes | None = None) -> Axes:
    """Each player's regret against the round."""
    history, ax = _history(run), _style.axes(ax)
    lines = {(0, k): regret for k, regret in enumerate(history.regret.T)}
    _named_lines(ax, history.steps, lines, lambda _, k: run.names.players[k])
    return _finished(ax, run, "regret")


def bifurcation(
    diagram: Bifurcation,
    *,
    player: int = 0,
    action: int = 0,
    parameter: str = "parameter",
    ax: Axes | None = None,
) -> Axes:
    """One probability at the end of each orbit. Orbits with a positive exponent are orange.

    Args:
        player, action: Counted from 0.
        parameter: The label of the horizontal axis.
    """
    instance(diagram, Bifurcation, "diagram", "qj.cycles.bifurcation(...)")
    player = whole_number(player, "player", 0, len(diagram.orbit) - 1)
    action = whole_number(action, "action", 0, diagram.game.shape[player] - 1)
    orbit, ax = diagram.orbit[player][..., action], _style.axes(ax)
    chaotic = diagram.exponents > 1e-2
    for index, (own, name) in enumerate([(~chaotic, "regular"), (chaotic, "chaotic")]):
        if own.any():
            values, colour = diagram.values[own].repeat(orbit.shape[1]), _style.colour(index)
            dots = {"markersize": 1, "markeredgewidth": 0, "rasterized": True}
            ax.plot(values, orbit[own].ravel(), "o", color=colour, label=name, **dots)
    name = _style.plain(f"probability of {diagram.game.actions[player][action]}")
    _style.label(ax, _style.plain(parameter), name, _style.plain(diagram.game.title))
    _style.tidy(ax)
    _style.legend(ax, markerscale=6)
    return ax


def lambda_path(solution: RankOneSolution, *, ax: Axes | None = None) -> Axes:
    """How `solve_rank_one` closed in on λ = xᵀa."""
    instance(solution, RankOneSolution, "solution", "qj.solve_rank_one(game)")
    path, ax = solution.path, _style.axes(ax)
    bracket: dict[str, Any] = {"step": "post", "color": _style.FAINT, "label": "bracket"}
    ax.fill_between(path.steps, path.low, path.high, **bracket)
    ax.step(path.steps, path.value, where="post", color=_style.colour(0), label="λ")
    ax.plot(path.steps, path.response, ".", color=_style.colour(1), label="$x^T a$")
    _style.label(ax, "steps of ascent", "λ", f"Nash gap {solution.gap:.2g}")
    _style.tidy(ax)
    _style.legend(ax)
    return ax


def picture_of(run: Run) -> Figure:
    """A whole figure for the command line."""
    figure = Figure((8, 9), layout="constrained")
    for draw, ax in zip(
        (play_history, gap_history, regret_history), figure.subplots(3), strict=True
    ):
        draw(run, ax=ax).set_title("")
    figure.axes[0].set_title(_title(run), usetex=False)
    return figure


def _history(run: Run) -> Any:
    instance(run, Run, "run", "qj.learn(game, learner, history=1000)")
    if run.history is None:
        raise ValueError("run has no history: pass history=1000, say, to qj.learn")
    if batch := run.regret.shape[:-1]:
        raise ValueError(f"run must be from one start, not from a batch of shape {batch}")
    return run.history


def _named_lines(ax: Axes, steps: Any, lines: dict[tuple[int, int], Any], name: Any) -> None:
    """The keys choose the dashes and the colour. The lowest lines of many go unnamed."""
    order = sorted(lines, key=lambda key: -lines[key].mean())
    for dash, colour in sorted(order[: _style.MOST_NAMED]):
        look = {"color": _style.colour(colour), "linestyle": _style.dashes(dash), "linewidth": 1.2}
        ax.plot(steps, lines[dash, colour], label=_style.plain(name(dash, colour), 40), **look)
    if rest := order[_style.MOST_NAMED :]:
        others = np.stack([lines[key] for key in rest], 1)
        drawn = ax.plot(steps, others, color=_style.OTHERS, linewidth=0.6, zorder=1)
        drawn[0].set_label(f"{len(rest):,} more")


def _title(run: Run) -> str:
    return "; ".join(_style.plain(part, 40) for part in (run.names.title, run.names.rule) if part)


def _finished(ax: Axes, run: Run, name: str) -> Axes:
    ax.margins(x=0)
    _style.label(ax, "round", name, _title(run))
    _style.tidy(ax)
    _style.legend(ax)
    return ax

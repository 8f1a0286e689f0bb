"""Each picture, computed with the public functions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .. import cycles, games, learners
from .._classes.rank_one import solve_rank_one
from .._dynamics.qrd import QRD
from .._learning.learn import learn
from .._limits.trajectory import trajectory
from ..games._game import Game
from ..plots import _learning, _style

START = ([0.5, 0.3, 0.2], [0.2, 0.3, 0.5])
_CORNERS = np.array([[0, 0], [1, 0], [0.5, np.sqrt(3) / 2]])


def recurrence() -> Figure:
    figure, (left, middle, right) = _panels(3, "Replicator orbits come back to their start")
    times = np.linspace(0, 200, 8001)
    fixed = trajectory(games.rock_paper_scissors(), QRD(1), START, times)
    moving = cycles.time_varying_rps(*START, 0.8, times)[:2]
    cases = {"Rock, paper, scissors": (left, fixed), "With payoffs that vary": (middle, moving)}
    for index, (name, (ax, orbit)) in enumerate(cases.items()):
        _on_triangle(ax, orbit[0], _style.colour(index), name)
        apart = np.max([abs(own - own[0]).max(1) for own in map(np.asarray, orbit)], 0)
        right.plot(times, apart, color=_style.colour(index), linewidth=0.8, label=name)
        right.plot(*cycles.recurrence_times(orbit, times), "o", color=_style.colour(index))
    _finish(right, "time", "distance from the start", "Dots mark returns to within 0.01")
    right.set_ylim(top=1.3 * right.get_ylim()[1])
    _style.legend(right, loc="upper right")
    return figure


def optimism() -> Figure:
    figure, axes = _panels(3, "Descent-ascent on f(x, y) = xy, with step 0.15, from the dot")
    rules = {
        "Plain: outwards": learners.GradientAscent,
        "Optimistic: inwards": learners.OptimisticGradient,
        "Extragradient: inwards": learners.Extragradient,
    }
    for index, (ax, (name, rule)) in enumerate(zip(axes, rules.items(), strict=True)):
        _, x, y = cycles.descent_ascent(lambda x, y: x * y, 1, 0, rule(0.15), 250 if index else 125)
        ax.plot(x, y, color=_style.colour(index), marker="o", markevery=[0], linewidth=1.2)
        ax.plot(0, 0, "+", color=_style.INK)
        reach = 1.1 * float(np.hypot(x, y).max())
        ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect=1)
        _finish(ax, "x", "y", name)
    return figure


def averages() -> Figure:
    figure, axes = _panels(2, "Rock, paper, scissors: the average converges, but play may not", 2)
    for column, rule in enumerate([learners.MWU(0.1), learners.OptimisticMWU(0.1)]):
        run: Any = learn(games.rock_paper_scissors(), rule, 5000, START, history=5001)
        _on_triangle(axes[column], run.history.last[0], _style.colour(0), run.names.rule, "play")
        mean = run.history.average[0] @ _CORNERS
        axes[column].plot(*mean.T, color=_style.colour(1), linewidth=0.8, label="average")
        _style.legend(axes[column], loc="upper left")
        _learning.gap_history(run, ax=axes[2 + column]).set(title="", ylim=(1e-5, 3))
        _style.legend(axes[2 + column], loc="lower left")
    return figure


def chaos() -> Figure:
    figure, (left, middle, right) = _panels(3, "MWU on two links that cost 0.25 and 0.35 per user")
    game, start = games.two_links([0.25, 0.35]), [[0.3, 0.7]]
    steps = np.linspace(10, 60, 700)
    diagram = cycles.bifurcation(lambda step: (game, learners.MWU(step)), steps, start)
    _learning.bifurcation(diagram, parameter="step", ax=left)
    left.set(title="Where orbits end", ylabel="probability of the first link")
    _style.legend(left, loc="lower left", markerscale=6)
    middle.plot(steps, diagram.exponents, color=_style.colour(0), linewidth=0.8)
    middle.axhline(0, color=_style.INK, linewidth=0.6)
    middle.set_ylim(-1.5, 0.7)
    _finish(middle, "step", "Lyapunov exponent", "Above 0 is chaos")
    run: Any = learn(game, learners.MWU(40), 60, [[[0.3, 0.7], [0.3001, 0.6999]]], history=61)
    for index, orbit in enumerate(run.history.last[0][..., 0]):
        right.plot(orbit, ".-", color=_style.colour(index), linewidth=0.7)
    _finish(right, "round", "probability of the first link", "Step 40, from starts 0.0001 apart")
    return figure


def rank_one() -> Figure:
    figure, (left, right) = _panels(2, "A random 5×5 game of rank 1")
    random = np.random.default_rng(5)
    A, a, b = (random.uniform(-1, 1, shape) for shape in ((5, 5), 5, 5))
    game = Game.bimatrix(A, np.outer(a, b) - A)
    solution = solve_rank_one(game, 1e-4, polish=False)
    _learning.lambda_path(solution, ax=left).set_title("Bisection on λ")
    _style.legend(left, loc="upper right")
    run: Any = learn(game, learners.OptimisticGradient(0.1), solution.steps, history=2000)
    plain = run.history.steps, run.history.nash_gap
    right.plot(*plain, color=_style.colour(1), linewidth=0.8, label="in the game itself")
    right.plot(solution.path.steps, solution.path.gap, ".-", color=_style.colour(0), label="with λ")
    right.set_yscale("log")
    _finish(right, "steps of ascent", "Nash gap", "Optimistic gradient ascent")
    _style.legend(right, loc="lower left")
    return figure


def fictitious_play() -> Figure:
    figure, (left, middle, right) = _panels(3, "Fictitious play is slow, or never arrives")
    rule, marks = learners.FictitiousPlay(), np.geomspace(1, 10**7, 1500)
    game, corner = games.spiral(6), (np.eye(6)[-1], np.eye(6)[0])
    run: Any = learn(game, rule, 10**7, corner, history=np.r_[0, marks], joint=False)
    payoff = game.welfare(run.history.last) / 2
    left.step(run.history.steps + 1, payoff, where="post", color=_style.colour(0))
    left.set_xscale("log")
    _finish(left, "round", "payoff", "The 6×6 spiral, whose equilibrium pays 11")

    marks = marks[marks <= 10**5]
    run = learn(games.hide_and_seek(3), rule, 10**5, START, history=marks)
    middle.loglog(run.history.steps, run.history.average_gap, color=_style.colour(0), linewidth=0.8)
    middle.plot(marks, marks**-0.5, "--", color=_style.INK, linewidth=0.8, label="1 / √round")
    _finish(middle, "round", "Nash gap of the average", "Zero-sum: 3×3 hide and seek")
    _style.legend(middle, loc="lower left")

    run = learn(games.shapley(), rule, 10**5, (np.eye(3)[0], np.eye(3)[1]), history=marks)
    _on_triangle(right, run.history.average[0], _style.colour(0), "Shapley's game: the average")
    return figure


PICTURES = {
    "recurrence": recurrence,
    "optimism": optimism,
    "averages": averages,
    "chaos": chaos,
    "rank-one": rank_one,
    "fictitious-play": fictitious_play,
}


def _panels(columns: int, title: str, rows: int = 1) -> tuple[Figure, Any]:
    figure = Figure((4.4 * columns, 3.9 * rows), layout="constrained")
    figure.suptitle(title, fontweight="bold")
    return figure, np.ravel(figure.subplots(rows, columns))


def _finish(ax: Axes, x: str, y: str, title: str) -> None:
    _style.label(ax, x, y, title)
    _style.tidy(ax)


def _on_triangle(ax: Axes, x: Any, colour: str, title: str, name: str | None = None) -> None:
    """The first player's path, with a dot at its start and a cross at the equilibrium."""
    ax.fill(*_CORNERS.T, fill=False, edgecolor=_style.OTHERS)
    path = np.asarray(x) @ _CORNERS
    ax.plot(*path.T, color=colour, linewidth=0.6, marker="o", markevery=[0], label=name)
    ax.plot(*_CORNERS.mean(0), "+", color=_style.INK, zorder=5)
    for (s, t), action in zip(_CORNERS, ("rock", "paper", "scissors"), strict=True):
        ax.text(s, t + (0.03 if t else -0.06), action, horizontalalignment="center")
    ax.set(aspect=1, title=title, ylim=(-0.08, 0.96))
    ax.set_axis_off()

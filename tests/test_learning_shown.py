"""`qrdjax learn`, the plots of runs, and the pictures of the slides."""

import json

import numpy as np
import pytest
from learning_cases import RPS, START, random_rank_one
from matplotlib.figure import Figure
from matplotlib.image import imread
from numpy.testing import assert_allclose, assert_array_equal

import qrdjax as qj
from qrdjax import learners as L
from qrdjax._cli.app import run as main

GIVEN = "--start 0.5,0.3,0.2 --start 0.2,0.3,0.5"


@pytest.fixture
def call(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = lambda options: ["learn", "rock-paper-scissors", *options.split()]
    return lambda options: (main(command(options)), *capsys.readouterr())


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.mark.parametrize(
    "options, rule",
    [
        ("", L.MWU(0.1)),
        ("--rule gradient --step 0.2 --alternate", L.Alternating(L.GradientAscent(0.2))),
        ("--rule ftrl --q 1", L.FTRL(0.1, L.QFamily(1))),
        ("--rule mwu --rule regret-matching", [L.MWU(0.1), L.RegretMatching()]),
        pytest.param("--bandit", L.Bandit(L.MWU(0.1)), marks=pytest.mark.slow),
    ],
)
def test_the_command_is_the_library(call, options, rule):
    status, out, _ = call(f"{GIVEN} --steps 1e2 --json {options}")
    data = json.loads(out)
    assert (status, data["steps"], data["start"]) == (0, 100, list(START))
    assert_allclose(data["regret"], qj.learn(RPS, rule, 100, START).regret)


def test_the_default_start_is_not_at_rest(call, tmp_path):
    status, out, _ = call("--steps 500 --plot run.png")
    assert status == 0 and "MWU, step 0.1; 500 steps" in out and "rock:0.333 paper:0.333" not in out
    assert imread(tmp_path / "run.png").std() > 0.01


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--rule hedge", "hedge"),
        ("--rule fictitious-play --step 1", "--step does not apply"),
        ("--q 2", "only to --rule ftrl"),
        ("--step -1", "step must be above 0"),
        ("--steps 0.5 --plot a.png", "whole number"),
        ("--steps nan", "whole number"),
        ("--start 1,0,0", "one array per player"),
        ("--start a,b", "--start must be like"),
        ("--rule mwu --rule mwu --rule mwu", "one rule per player"),
        ("--rule replicator-map", "negative factor"),
        ("--plot run.txt", "--plot must name"),
    ],
)
def test_bad_input_gets_one_line(call, options, cause):
    status, out, err = call(options)
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err


@pytest.mark.parametrize(
    "plot, first_line",
    [
        (qj.plots.play_history, lambda history: history.last[0][:, 0]),
        (qj.plots.regret_history, lambda history: history.regret[:, 0]),
        (qj.plots.gap_history, lambda history: np.r_[np.nan, history.nash_gap[1:]]),
    ],
)
def test_plots_show_the_history(plot, first_line, ax):
    game = qj.Game(RPS.payoffs, players=[r"$\nonsense$", "_b"], title="$^$")
    run = qj.learn(game, L.MWU(0.3), 200, START, history=201)
    assert_array_equal(plot(run, ax=ax).lines[0].get_ydata(), first_line(run.history))
    ax.figure.draw_without_rendering()
    with pytest.raises(ValueError, match="no history"):
        plot(qj.learn(game, L.MWU(0.3), 200, START), ax=ax)


def test_a_bifurcation_is_split_by_its_exponents(ax):
    orbit = np.random.default_rng(0).dirichlet(np.ones(2), (3, 4))
    diagram = qj.cycles.Bifurcation(np.r_[1, 2, 3], (orbit,), np.r_[-1, 1, 0], qj.games.two_links())
    regular, chaotic = qj.plots.bifurcation(diagram, action=1, ax=ax).lines
    assert_array_equal(chaotic.get_data(), [[2] * 4, orbit[1, :, 1]])
    assert len(regular.get_xdata()) == 8


def test_the_path_of_lambda(ax):
    solution = qj.solve_rank_one(random_rank_one(5, 2))
    assert_array_equal(
        qj.plots.lambda_path(solution, ax=ax).lines[0].get_ydata(), solution.path.value
    )


@pytest.mark.slow
def test_the_slides(tmp_path):
    assert main(["reproduce", "slides", "--out", str(tmp_path)]) == 0
    pictures = [imread(path) for path in tmp_path.glob("slides-*.png")]
    assert len(pictures) == 6 and all(picture.std() > 0.01 for picture in pictures)


def test_a_run_tells_apart_actions_whose_names_look_alike():
    game = qj.Game.symmetric([[0, 2], [2, 0]], actions=[["left", "left"]] * 2)
    shown = repr(qj.learn(game, L.MWU(0.1), 500, ([0.6, 0.4], [0.4, 0.6])))
    rows = [line.split() for line in shown.splitlines() if line.startswith("Player")]
    assert [row[2] for row in rows] == ["left#1", "left#2"]

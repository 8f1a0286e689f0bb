import io
import itertools
import json
import xml.etree.ElementTree

import matplotlib
import numpy as np
import pandas
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import qrdjax as qj
from qrdjax import plots
from qrdjax._cli.app import run
from qrdjax._gradients.optimise import History, Search
from qrdjax.plots import _style

RD = qj.QRD(1)
GAME = qj.games.coordination(2, 0)
FIRST, SECOND = ([1, 0], [1, 0]), ([0, 1], [0, 1])
THREE = qj.Game.one_population(np.diag([1.0, 2, 3]), actions=[["a", "b", "c"]])


@pytest.fixture
def ax():
    return Figure(layout="constrained").add_subplot()


@pytest.fixture(scope="module")
def table():
    grid = {"w": [1.5, 2, 3], "beta": [-1, 0]}
    return qj.sweep("coordination", RD, grid, starts=2000, shares=True)


def keys(ax):
    box = ax.get_legend()
    return {t.get_text(): h for t, h in zip(box.get_texts(), box.legend_handles, strict=True)}


def fill_at(ax, s, t):
    pixels = ax.images[0].get_array()
    return to_hex(np.asarray(pixels[int(t * len(pixels)), int(s * len(pixels))]) / 255)


def fill_of(profile):
    return _style.tint(plots.colour_of(profile), 0.35)


def theory_label(game, s, t):
    return qj.theory.labels(game, 1, ([s, 1 - s], [t, 1 - t]))


def words_in(figure):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(drawn := io.BytesIO(), format="svg")
    tree = xml.etree.ElementTree.fromstring(drawn.getvalue())
    return [(node.text or "").replace("\u200b", "") for node in tree.findall(".//{*}text")]


def test_map_has_the_separatrix_and_the_areas_of_the_theory(ax):
    assert plots.basin_map(GAME, RD, ax=ax) is ax
    assert list(keys(ax)) == ["(2, 2): 73.6%", "(1, 1): 26.4%", "other Nash equilibrium"]
    x, y = ax.collections[-1].get_paths()[0].vertices.T
    np.testing.assert_allclose(x**2 + x * y + y**2, x + y, atol=4e-3)
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), [[2 / 3, 2 / 3]])
    assert (fill_at(ax, 0.1, 0.1), fill_at(ax, 0.9, 0.9)) == (fill_of(SECOND), fill_of(FIRST))


def test_map_puts_the_first_player_across(ax):
    game = qj.games.identical_interest(2, -2)
    plots.basin_map(game, RD, cells=20, flow=False, ax=ax)
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), [[0.8, 0.4]])
    for s, t in [(0.85, 0.45), (0.45, 0.85), (0.6, 0.6), (0.95, 0.3), (0.3, 0.75)]:
        assert fill_at(ax, s, t) == fill_of((FIRST, SECOND)[theory_label(game, s, t)])


def test_a_separatrix_along_the_diagonal_is_no_basin(ax):
    plots.basin_map(qj.games.coordination(2, -1), RD, cells=20, flow=False, ax=ax)
    assert sorted(keys(ax))[:-1] == ["(1, 1): 50.0%", "(2, 2): 50.0%"]


def test_a_basin_smaller_than_a_cell_is_found_in_its_corner(ax):
    game = qj.games.coordination(2, -100)
    plots.basin_map(game, RD, cells=12, flow=False, ax=ax)
    assert theory_label(game, 0.04, 0.04) == 0 and theory_label(game, 0.006, 0.006) == 1
    assert fill_at(ax, 0.006, 0.006) == fill_of(SECOND)


def test_a_map_of_a_result_names_what_no_pixel_shows(ax):
    x = np.repeat([[1e-5, 1 - 1e-5], [0.5, 0.5]], [500, 1500], 0)
    result = qj.basins(qj.games.coordination(2, -1000), RD, (x, x))
    plots.basin_map(result, cells=12, flow=False, ax=ax)
    assert list(keys(ax))[:2] == ["(1, 1): 75.0%", "(2, 2): 25.0%"]


def test_triangle_has_the_areas_of_straight_borders(ax):
    # The action with the greatest uᵢxᵢ wins, which has these chances under uniform starts.
    plots.basin_map(THREE, RD, cells=36, ax=ax)
    exact = {"a": 1 - 2 / 3 - 3 / 4 + 6 / 11, "b": 1 - 1 / 3 - 3 / 5 + 3 / 11}
    found = dict(name.rstrip("%").split(": ") for name in keys(ax) if ": " in name)
    for name, share in exact.items():
        assert float(found[name]) / 100 == pytest.approx(share, abs=4e-3)
    assert fill_at(ax, 0.5, 0.8) == fill_of(([0, 0, 1],))
    assert len(ax.lines[-1].get_xydata()) == 4


def test_slices_show_the_starts_that_they_name(ax):
    plots.basin_slice(GAME, RD, x=("Player 2", "2"), y=(0, 0), cells=12, ax=ax)
    assert ax.get_xlabel() == "Player 2: probability of action 2"
    assert (fill_at(ax, 0.1, 0.9), fill_at(ax, 0.9, 0.1)) == (fill_of(FIRST), fill_of(SECOND))
    ax.clear()
    corners = {"safe": FIRST, "best": SECOND, "apart": ([0, 1], [1, 0])}
    plots.basin_slice(GAME, RD, corners=corners, cells=12, ax=ax)
    assert (fill_at(ax, 0.1, 0.02), fill_at(ax, 0.9, 0.02)) == (fill_of(FIRST), fill_of(SECOND))
    assert [text.get_text() for text in ax.texts] == list(corners)


def test_streamlines_follow_level_lines_of_the_invariant(ax):
    plots.phase_portrait(GAME, RD, ax=ax)
    lines = [line for line in ax.collections[0].get_segments() if len(line) > 5]
    assert len(lines) > 10
    for line in lines:
        inner = line[(abs(line - 0.5) < 0.45).all(1)]
        psi = 2 / 3 * np.log(inner) + np.log(1 - inner) / 3
        assert not len(inner) or np.ptp(psi[:, 0] - psi[:, 1]) < 0.02


def test_orbits_and_trajectories_show_the_solution(ax):
    start = ([0.3, 0.7], [0.6, 0.4])
    x, y = qj.trajectory(GAME, RD, start, np.linspace(0, 5, 50))
    plots.orbits(GAME, RD, start, 5, points=50, ax=ax)
    np.testing.assert_allclose(ax.lines[0].get_xydata().T, [x[:, 0], y[:, 0]], atol=1e-6)
    ax.clear()
    plots.trajectory(GAME, RD, start, 5, points=50, ax=ax)
    assert ax.lines[3].get_label() == "Player 2: action 2"
    np.testing.assert_allclose(ax.lines[3].get_ydata(), y[:, 1], atol=1e-6)


def test_bars_match_equilibria_across_results_and_keep_their_colours(ax):
    results = [qj.basins(qj.games.coordination(2, beta), RD, 2000) for beta in (-4, 0)]
    named = plots.shares(
        dict(zip(["before", "after"], results, strict=True)), ax=ax.inset_axes([0] * 2 + [1] * 2)
    )
    assert named.texts[1].get_text().endswith("(after)")
    plots.shares(results, ax=ax)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["(1, 1)", "(2, 2)"]
    expected = [result.share_of(at) for at in (FIRST, SECOND) for result in results]
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], expected)
    whisker = ax.collections[0].get_segments()[0][:, 0]
    np.testing.assert_allclose(whisker, results[0].share_estimate(FIRST).interval)
    assert to_hex(ax.patches[2].get_facecolor()) == _style.tint(plots.colour_of(SECOND), 0.2)


def test_strict_equilibria_of_two_players_never_share_a_colour():
    pure = np.eye(30)
    assert len({plots.colour_of((pure[i], pure[7 * i % 30])) for i in range(30)}) == 30
    supports = [np.array(own) / sum(own) for own in itertools.product([0, 1], repeat=3) if any(own)]
    assert len({plots.colour_of([x], "mixed") for x in supports}) == 7
    assert plots.colour_of(([0.02, 0.98],) * 2, "quantal") == plots.colour_of(SECOND)


def test_a_clash_of_colours_is_settled_whatever_the_order():
    clash = [(FIRST, "strict"), (([1, 0], [0, 1]), "weak")]
    colours = _style.colours_of(clash)
    assert colours[0] == plots.colour_of(FIRST) != colours[1]
    assert _style.colours_of(clash[::-1]) == colours[::-1]


@pytest.mark.parametrize("plot", [plots.basin_map, plots.shares])
def test_names_stay_plain_text(plot, ax):
    actions = [["$5 or $6", r"_\$x^$"], ["<b>", "a\x1b\nb"]]
    game = qj.games.coordination(2, 0, actions=actions, title=r"$\frac$", players=["$", "$$"])
    words = "\n".join(words_in(plot(qj.basins(game, RD, 100), ax=ax).figure))
    for name in (r"$\frac$", "($5 or $6, <b>)", r"(_\$x^$, a\x1b b)"):
        assert name in words


def test_long_names_stay_apart(ax):
    actions = [f"Invest in the shared network {when}" for when in ("now", "later", "never")]
    game = qj.Game.one_population(np.diag([1.0, 2, 3]), actions=[actions])
    plots.phase_portrait(game, RD, density=0.1, ax=ax)
    assert len({text.get_text() for text in ax.texts}) == 3
    ax.clear()
    stem, kind = "cooperate, " * 12, {"kind": "strict", "share": 0.5, "stderr": 0.0}
    found = [kind | {"name": stem + str(i), "profile": x} for i, x in enumerate((FIRST, SECOND))]
    rows = {"rule": [stem + "a", stem + "b"], "no_limit": 0, "unresolved": 0}
    plots.shares_along(pandas.DataFrame(rows | {"attractors": [found] * 2}), "rule", ax=ax)
    assert len(keys(ax)) == 2 and len(ax.lines[0].get_xdata()) == 2


def test_a_title_keeps_the_parameters_of_the_dynamic():
    dynamics = qj.QRD([0.125, 1.375], rates=[0.25, 12.5])
    assert dynamics.describe() in " ".join(_style.title(GAME, dynamics).split())


def test_curves_along_a_parameter(table, ax):
    rows = table[table.beta == 0]
    plots.shares_along(rows[::-1], "w", ax=ax)
    assert keys(ax)["(2, 2)"].get_color() == ax.lines[1].get_color() == plots.colour_of(SECOND)
    np.testing.assert_allclose(ax.lines[1].get_xydata(), rows[["w", "share[2, 2]"]])
    ax.clear()
    plots.apoa_along(rows, "w", ax=ax)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), rows.apoa)


def test_draws_are_averaged_and_an_undefined_one_leaves_a_gap(ax):
    rows = {"m": [2, 2, 3, 3], "draw": [0, 1] * 2, "apoa": [1, 2, 1, np.nan]}
    plots.apoa_along(pandas.DataFrame(rows | {"apoa_low": 0, "apoa_high": 9}), "m", ax=ax)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), [1.5, np.nan])


def test_surface_has_x_across_and_marks_what_is_undefined(table, ax):
    holed = table.assign(apoa=table.apoa.mask(table.game == 0))
    plots.apoa_surface(holed, "w", "beta", ax=ax)
    heights = ax.collections[0].get_array()
    np.testing.assert_allclose(heights[1], table[table.beta == 0].apoa)
    assert heights.mask[0, 0] and list(keys(ax)) == ["undefined"]
    solid = Figure().add_subplot(projection="3d")
    assert "APoA" in words_in(plots.apoa_surface(table, "w", "beta", ax=solid).figure)
    assert "undefined" in keys(plots.apoa_surface(table.assign(apoa=np.nan), "w", "beta", ax=ax))


def test_search_history_picks_out_the_best_restart(ax):
    values = np.arange(12.0).reshape(3, 4)
    history, score = History(values, {"w": -values}), qj.Estimate(7, 0.1, 6.8, 7.2)
    search = Search("APoA", None, score, 0.0, None, 1, None, values[:, -1], history)
    np.testing.assert_array_equal(
        plots.search_history(search, ax=ax).lines[0].get_ydata(), values[1]
    )
    ax.clear()
    plots.search_history(search, "w", ax=ax)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), -values[1])
    with pytest.raises(ValueError, match="must be one of"):
        plots.search_history(search, "beta", ax=ax)


@pytest.mark.slow
def test_history_of_a_real_search(ax):
    build = lambda w: (qj.games.coordination(w, -1.0), RD)
    search = qj.search(build, 4.0, bounds=(1, 6), steps=5, starts=256, final_starts=256)
    np.testing.assert_array_equal(
        plots.search_history(search, ax=ax).lines[0].get_ydata(), search.history.values[0]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "game, key",
    [
        (qj.games.matching_pennies(), "no limit: 100%"),
        (qj.games.prisoners_dilemma(), "(defect, defect): 100%"),
        (qj.Game(np.zeros((2, 2, 2))), "continuum"),
    ],
)
def test_maps_of_games_with_no_separatrix(game, key, ax):
    plots.basin_map(game, RD, cells=8, ax=ax)
    assert words_in(ax.figure) and next(iter(keys(ax))).startswith(key)


@pytest.mark.slow
def test_the_ends_of_an_attracting_continuum_are_no_other_equilibria(ax):
    plots.basin_map(qj.Game.bimatrix([[1, 1], [0, 2]], [[2, 2], [0, 1]]), RD, cells=12, ax=ax)
    assert [name.split()[0] for name in keys(ax)] == ["(2,", "continuum"]


@pytest.mark.slow
def test_bars_of_many_attractors_still_add_up(ax):
    plots.shares(qj.basins(qj.games.diagonal(np.ones(15)), RD, 3000), ax=ax)
    assert ax.get_yticklabels()[10].get_text() == "other attractors"
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(1)


@pytest.mark.parametrize(
    "call, cause",
    [
        (lambda t: plots.basin_map(qj.games.shapley(), RD), "basin_slice takes any game"),
        (lambda t: plots.basin_map(GAME), "dynamics must be"),
        (lambda t: plots.basin_map(GAME, RD, cells=10**6), "cells must be between"),
        (lambda t: plots.phase_portrait(GAME, RD, ax="left"), "ax must be"),
        (lambda t: plots.basin_slice(GAME, RD, x=(0, 0), y=(0, 1)), "vary apart"),
        (lambda t: plots.basin_slice(GAME, RD, x=(0, "stag")), "none have that name"),
        (lambda t: plots.basin_slice(GAME, RD, through=FIRST), "some probability"),
        (lambda t: plots.basin_slice(GAME, RD, corners=[FIRST, FIRST, SECOND]), "one line"),
        (lambda t: plots.basin_slice(qj.Game.one_population(np.eye(2)), RD), "no two-dim"),
        (lambda t: plots.trajectory(GAME, RD, FIRST, 0), "time must be above 0"),
        (lambda t: plots.shares(GAME), "qj.basins returns"),
        (lambda t: plots.shares_along(t, "w"), "choose one value of beta"),
        (lambda t: plots.shares_along(t[["w"]], "w"), "shares=True"),
        (lambda t: plots.apoa_along(t, "gamma"), "no column 'gamma'"),
        (lambda t: plots.apoa_surface(t[t.beta == 0], "w", "beta"), "two values of each"),
    ],
)
def test_bad_input_is_named(call, cause, table):
    with pytest.raises(ValueError, match=cause):
        call(table)


@pytest.mark.parametrize(
    "game, words",
    [
        ("stag-hunt", "Player 1: probability of stag"),
        pytest.param("three.npy", "share of starts", marks=pytest.mark.slow),
    ],
)
def test_the_command_picks_a_plot_that_fits(game, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("three.npy", qj.games.diagonal([1, 2, 3]).payoffs)
    path = tmp_path / "picture.SVG"
    assert run(["basins", game, "--starts", "500", "--json", "--plot", str(path)]) == 0
    assert len(json.loads(capsys.readouterr().out)["results"]) == 1
    assert words in path.read_text("utf-8")


@pytest.mark.parametrize(
    "name, cause", [("game.nfg", ".png"), ("no/a.png", "no directory"), ("d.png", "is a directory")]
)
def test_the_command_refuses_a_bad_file_before_it_runs(name, cause, tmp_path, capsys):
    (tmp_path / "d.png").mkdir()
    assert run(["basins", "stag-hunt", "--plot", str(tmp_path / name)]) == 2
    out, err = capsys.readouterr()
    assert out == "" and cause in err and err.count("\n") == 1

import copy
import dataclasses
import json
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from rich.cells import cell_len

import qrdjax as qj
from qrdjax._attractors import phrases

STAG = np.array([[5.0, 0], [3, 2]])
NAMES = ["[bold]鹿狩り[/] :smile:", "\x1b[2J<script>\u202e\n&"]


def run(game, starts=1000):
    return qj.basins(game, qj.QRD(1), starts=starts)


def row(result, start):
    """The cells of the line that begins so."""
    (line,) = [line for line in str(result).split("\n") if line.startswith(start + " ")]
    return re.split(r"\s{2,}", line)


def prose(result):
    return " ".join(str(result).split())


def altered(result, **fields):
    changed = copy.copy(result)
    vars(changed).update(fields)
    return changed


@pytest.fixture(scope="module")
def stag():
    return run(qj.games.stag_hunt())


def test_the_table_gives_the_results_numbers(stag):
    attractor = stag.attractor_at(([0, 1], [0, 1]))
    assert row(stag, "hare") == ["hare", "hare", f"{attractor.share:.3f} ± 0.016", "4", "strict"]
    low, high = stag.apoa_interval
    assert row(stag, "APoA")[1:] == [
        f"{stag.apoa:.3f} ± {stag.apoa_stderr:.3f}",
        f"95% interval {low:.3f} to {high:.3f}",
    ]
    assert row(stag, "optimum")[1] == "10"
    assert (row(stag, "PoS")[1], row(stag, "PoA")[1]) == ("1", "2.5")


@pytest.mark.parametrize("shift, scale", [(1e9, 1), (0, 1e-9), (0, 1e15)])
def test_welfare_is_readable_at_any_shift_and_scale(shift, scale):
    result = run(qj.Game.symmetric(scale * STAG + shift))
    shown = [float(row(result, action)[3]) for action in "12"]
    assert shown == pytest.approx([10 * scale + 2 * shift, 4 * scale + 2 * shift], rel=1e-12, abs=0)


def test_a_ruinous_profile_does_not_blur_the_welfare_of_the_others():
    result = run(qj.games.stag_hunt(welfare=[[1.25, -1e9], [-1e9, 1.125]]))
    assert (row(result, "stag")[3], row(result, "hare")[3]) == ("1.25", "1.125")


def test_cost_games_show_costs():
    result = run(qj.Game.symmetric(STAG - 10, costs=True))
    assert (row(result, "2")[3], row(result, "least cost")[1]) == ("16", "10")
    low, high = map(float, re.findall(r"\d+\.\d+", row(result, "expected cost")[2]))
    assert 12.5 < low < -result.expected_welfare < high < 13.5
    assert "welfare" not in str(result)
    assert sorted(result.to_frame()["cost"]) == [10, 16]


@pytest.mark.parametrize(
    "game, reason",
    [
        (qj.Game.symmetric(STAG - 10), "the optimum is not positive"),
        (qj.Game.symmetric(STAG - 4.5), "expected welfare is not positive"),
        (qj.Game.symmetric(STAG, costs=True), "the least cost is not positive"),
    ],
)
def test_an_undefined_ratio_is_explained(game, reason):
    result = run(game)
    assert f"APoA is undefined: {reason}." in prose(result)
    assert not re.search(r"\bnan\b", str(result))
    data = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert (data["apoa"], data["apoa_undefined_because"]) == (None, reason)
    assert data["welfare_gap"] == pytest.approx(3, abs=0.4)


def test_cycles_get_their_averages_and_the_starts_used():
    result = run(qj.Game(qj.games.matching_pennies().payoffs + 2), starts=10**6)
    text, average = prose(result), result.no_limit_average
    assert "100% of the starts have no attractor" in text
    assert f"Stopped after {result.count:,} of the 1,000,000 starts" in text
    assert f"t = {average.window[0]:.4g} to {average.window[1]:.4g}" in text
    assert " 1 4 no limit" in text and "PoS" not in text
    assert row(result, "APoA ")[1:] == ["undefined", "95% interval 1 to 1"]
    data = result.to_dict()
    assert np.allclose(data["no_limit_average"]["profile"], 0.5, atol=0.02)
    assert (data["starts_used"], data["attractors"]) == (result.count, [])
    assert result.to_frame().empty and result.to_frame()["share"].dtype == float


def test_a_rest_point_that_is_not_nash_is_explained_and_gets_no_prices():
    result = run(qj.games.prisoners_dilemma(), starts=([[1, 0]], [[1, 0]]))
    assert "non_nash: a rest point that is not a Nash equilibrium" in prose(result)
    assert "PoS" not in str(result)


def test_unresolved_starts_have_a_row(stag):
    assert "0.004 unresolved" in prose(altered(stag, unresolved=0.004))


def test_an_unknown_optimum_makes_the_ratio_a_bound(stag):
    result = altered(stag, optimum_is_known=False)
    assert row(result, "APoA (lower bound)") and row(result, "best found")[1] == "10"
    assert "PoS" not in str(result) and not result.to_dict()["optimum_is_known"]


def test_thousands_of_attractors_of_a_hundred_players_make_a_short_table(stag):
    ring = [(k, (k + 1) % 100) for k in range(100)]
    game = qj.games.network_coordination(ring, actions=[["old", "new"]] * 100)
    profile = tuple(np.eye(2)[[0] * 63 + [1] * 37])
    one = dataclasses.replace(stag.attractors[0], profile=profile, share=1 / 4000, welfare=150.0)
    result = altered(stag, game=game, attractors=(one,) * 4000, optimum_is_known=False)
    lines = str(result).split("\n")
    assert len(lines) < 30 and max(map(len, lines)) <= 100
    assert str(result).count("old ×63, new ×37") == 10
    assert row(result, "3,990 more")[1:] == ["0.9975", "mean 150", "strict"]
    assert len(result.to_dict()["attractors"]) == 4000


def test_names_stay_text_and_line_up():
    result = run(qj.games.stag_hunt(actions=[NAMES, ["a", "b"]], title=NAMES[1]))
    text = str(result)
    assert NAMES[0] in text and r"\x1b[2J<script>\u202e &" in text
    assert text.replace("\n", "").isprintable()
    assert len({cell_len(line) for line in text.split("\n") if line.endswith("strict")}) == 1

    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(result._repr_html_())
    assert tags <= {"div", "p", "strong", "br", "table", "thead", "tbody", "tr", "th", "td"}
    assert {NAMES[0], r"\x1b[2J<script>\u202e &", *row(result, "APoA")} <= set(texts)
    assert result.to_dict()["actions"][0] == NAMES


def test_the_frame_and_the_plain_data_follow_the_attractors(stag):
    frame, data = stag.to_frame(), stag.to_dict()
    for index, attractor in enumerate(stag.attractors):
        for name in ("share", "stderr", "welfare", "welfare_stderr", "kind", "count"):
            expected = getattr(attractor, name)
            assert frame.loc[index, name] == data["attractors"][index][name] == expected
        assert np.array_equal(data["attractors"][index]["profile"], attractor.profile)
    assert set(frame["play"]) == {"(stag, stag)", "(hare, hare)"}


def test_mixtures_are_brief_and_names_that_look_alike_are_told_apart():
    plays = phrases.Plays(qj.games.diagonal(np.ones(9), actions=[["x"] * 9, list("abcdefghi")]))
    weights = np.arange(1, 10) / 45
    assert plays.cells((np.eye(9)[3], weights)) == [
        "x#4",
        "[d:0.0889 e:0.111 f:0.133 g:0.156 h:0.178 i:0.2 +3 more]",
    ]


def test_many_players_with_mixtures_of_their_own_are_counted_together():
    plays, pure = phrases.Plays(qj.games.pigou(8)), (np.array([1.0, 0]),) * 5
    alike = (np.array([0.25, 0.75]),) * 3
    unlike = tuple(np.array([p, 1 - p]) for p in (0.25, 0.5, 0.75))
    assert plays.cells(pure + alike) == ["narrow ×5, [narrow:0.25 wide:0.75] ×3"]
    assert plays.cells(pure + unlike) == ["narrow ×5, mixing ×3"]
    assert plays.in_full(pure + unlike).endswith("[narrow:0.75 wide:0.25])")


@pytest.mark.parametrize("value", [1e-9, 0.5, 0.9996, 1 - 1e-7, 1 - 1e-12])
def test_a_probability_is_never_rounded_to_certainty(value):
    shown = float(phrases.fraction(value))
    assert 0 < shown < 1 and shown == pytest.approx(value, rel=1e-3)

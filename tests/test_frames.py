import io

import numpy as np
import pandas as pd
import pytest

import qrdjax as qj

ACTIONS, PAYOFFS = ["firm", "rival"], ["u", "v"]
EXPECTED = [[[1, 2, 3], [4, 5, 6]], [[-1, -2, -3], [-4, -5, -6]]]


@pytest.fixture
def frame():
    table = {"firm": ["in"] * 3 + ["out"] * 3, "rival": [2, 5, 10] * 2, "u": range(1, 7)}
    return pd.DataFrame(table).assign(v=lambda frame: -frame.u, note="ignored")


@pytest.mark.parametrize(
    "arrange",
    [
        lambda frame: frame,
        lambda frame: frame.sample(frac=1, random_state=1),
        lambda frame: frame.set_index(ACTIONS),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype({"u": str}),
        lambda frame: frame.set_axis([0] * 6),
        lambda frame: pd.read_csv(io.StringIO(frame.to_csv())),
        lambda frame: pd.concat([frame, frame]).groupby(ACTIONS).mean(numeric_only=True),
    ],
)
def test_the_game_does_not_depend_on_how_the_table_is_arranged(frame, arrange):
    game = qj.game_from_frame(arrange(frame), ACTIONS, PAYOFFS)
    assert game.payoffs.tolist() == EXPECTED
    assert (game.players, game.actions) == (("firm", "rival"), (("in", "out"), ("2", "5", "10")))


def test_categories_set_the_order_of_actions(frame):
    frame["firm"] = pd.Categorical(frame.firm, ["out", "never played", "in"])
    game = qj.game_from_frame(frame, ACTIONS, PAYOFFS)
    assert game.actions[0] == ("out", "in")
    assert np.array_equal(game.payoffs, np.flip(EXPECTED, 1))


def test_three_players_with_a_common_payoff_and_their_own_welfare():
    rows = [(a, b, c, 100 * a + 10 * b + c, a - c) for a, b, c in np.ndindex(2, 3, 4)]
    frame = pd.DataFrame(rows[::-1], columns=["a", "b", "c", "pay", "good"])
    game = qj.game_from_frame(frame, ["a", "b", "c"], "pay", welfare="good", title="Trial")
    assert game.payoffs[:, 1, 2, 3].tolist() == [123] * 3
    assert game.welfare(([0, 1], [1, 0, 0], [0, 0, 0, 1])) == -2
    assert game.title == "Trial"


@pytest.mark.parametrize(
    "spoil, cause",
    [
        (lambda f: f.drop(4), r"no row for 1 profile: \(firm='out', rival=5\)"),
        (lambda f: f.iloc[[0, 1, 2, 2, 3, 4, 5]], r"repeated .*\(firm='in', rival=10\)"),
        (lambda f: f.iloc[[0, 0, 2, 3, 4, 5]], r"no row .*rival=5\), and repeated .*rival=2"),
        (lambda f: f.assign(rival=range(6)), "no row for 6 profiles: .* and 1 more"),
        (lambda f: f.assign(u=f.u.where(f.u != 2)), r"'u' .*\(firm='in', rival=5\).*nan"),
        (lambda f: f.assign(v=np.inf), "'v' has no finite number"),
        (lambda f: f.assign(u="1,5"), "holds '1,5'"),
        (lambda f: f.assign(u=pd.Timestamp(0)), "real numbers"),
        (lambda f: f.assign(firm=f.firm.where(f.u != 3)), "'firm' has no action in row 2"),
        (lambda f: f.drop(columns="v"), "no column 'v'; it has 'firm'"),
        (lambda f: f.rename(columns={"note": "u"}), "more than one column called 'u'"),
        (lambda f: f.iloc[:0], "no rows"),
        (lambda f: f.to_dict(), "pandas.DataFrame"),
        (lambda f: pd.DataFrame(dict.fromkeys(f.columns, range(5000))), "20,000,000"),
    ],
)
def test_faults_are_named(frame, spoil, cause):
    with pytest.raises(ValueError, match=cause):
        qj.game_from_frame(spoil(frame), ACTIONS, PAYOFFS)


def test_each_player_needs_a_payoff_column(frame):
    with pytest.raises(ValueError, match="2 in all, but names 1"):
        qj.game_from_frame(frame, ACTIONS, ["u"])

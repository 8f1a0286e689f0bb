import jax
import nashpy
import numpy as np
import pytest

import qrdjax as qj
from qrdjax.games._classics import NAMES

THIRDS = [1 / 3] * 3


@pytest.mark.parametrize(
    "name, equilibria",
    [
        ("stag-hunt", [[1, 0, 1, 0], [0, 1, 0, 1], [0.5] * 4]),
        ("prisoners-dilemma", [[0, 1, 0, 1]]),
        ("battle-of-the-sexes", [[1, 0, 1, 0], [0, 1, 0, 1], [0.6, 0.4, 0.4, 0.6]]),
        ("matching-pennies", [[0.5] * 4]),
        ("rock-paper-scissors", [THIRDS * 2]),
        ("hawk-dove", [[1, 0, 0, 1], [0, 1, 1, 0], [0.5] * 4]),
        ("shapley", [THIRDS * 2]),
    ],
)
def test_equilibria_are_the_textbook_ones(name, equilibria):
    found = nashpy.Game(*qj.games.named(name).payoffs).vertex_enumeration()
    rounded = lambda rows: sorted(np.round(rows, 9).tolist())
    assert rounded([np.concatenate(profile) for profile in found]) == rounded(equilibria)


@pytest.mark.parametrize(
    "name, against, best",
    [
        ("rock-paper-scissors", "rock", "paper"),
        ("rock-paper-scissors", "paper", "scissors"),
        ("prisoners-dilemma", "cooperate", "defect"),
        ("hawk-dove", "dove", "hawk"),
    ],
)
def test_actions_mean_what_they_are_called(name, against, best):
    game = qj.games.named(name)
    assert game.actions[0][game.payoffs[0][:, game.actions[1].index(against)].argmax()] == best


@pytest.mark.parametrize("name", NAMES)
def test_every_name_gives_a_titled_game(name):
    assert qj.games.named(name).title


@pytest.mark.parametrize("name", ["Prisoner's Dilemma", "prisoners_dilemma", "PRISONERS-DILEMMA"])
def test_spelling_is_forgiven(name):
    assert qj.games.named(name).actions[0] == ("cooperate", "defect")


@pytest.mark.parametrize(
    "name, hint",
    [
        ("stag-hnut", r"did you mean stag-hunt\?"),
        ("pennies", r"did you mean matching-pennies\?"),
        ("chess960", "games are stag-hunt, .*braess"),
        ("", "games are"),
        (None, "must be text"),
    ],
)
def test_an_unknown_name_gets_a_hint(name, hint):
    with pytest.raises(ValueError, match=hint):
        qj.games.named(name)


def test_parameters_may_be_traced_and_options_pass_through():
    hawks = lambda cost: qj.games.hawk_dove(2, cost).welfare(([1, 0], [1, 0]))
    assert jax.grad(hawks)(4.0) == -1
    assert qj.games.shapley(title="Mine").title == "Mine"

"""Textbook games. Each takes the options of `Game`, such as `welfare=`."""

import difflib
import re
from typing import Any

from .. import games
from .._inputs import real_scalar
from ._game import Game

# Each is the name of a function in `qrdjax.games`, with hyphens.
NAMES = (
    "stag-hunt",
    "prisoners-dilemma",
    "battle-of-the-sexes",
    "matching-pennies",
    "rock-paper-scissors",
    "hawk-dove",
    "shapley",
    "pigou",
    "braess",
)


def named(name: str) -> Game:
    """A built-in game, such as "stag-hunt". Case, spaces and punctuation do not matter."""
    if not isinstance(name, str):
        raise ValueError(f"name must be text such as 'stag-hunt', not a {type(name).__name__}")
    known, wanted = {_letters(known): known for known in NAMES}, _letters(name)
    if wanted in known:
        return getattr(games, known[wanted].replace("-", "_"))()
    near = [key for key in known if len(wanted) > 2 and (wanted in key or key in wanted)]
    near = near or difflib.get_close_matches(wanted, known, 2)
    if near:
        hint = f"did you mean {' or '.join(known[key] for key in near)}?"
    else:
        hint = f"the built-in games are {', '.join(NAMES)}"
    raise ValueError(f"no built-in game is called {name!r}; {hint}")


def stag_hunt(**options: Any) -> Game:
    """Hunting the stag together pays most, and the hare is safe: A = [[5, 0], [3, 2]]."""
    return Game.symmetric([[5, 0], [3, 2]], **_names("Stag hunt", "stag hare") | options)


def prisoners_dilemma(**options: Any) -> Game:
    """Defecting always pays more, and leaves both worse off: A = [[4, 0], [6, 1]]."""
    names = _names("Prisoner's dilemma", "cooperate defect")
    return Game.symmetric([[4, 0], [6, 1]], **names | options)


def battle_of_the_sexes(**options: Any) -> Game:
    """Both want to meet, each at a different place: A = diag(3, 2) and B = diag(2, 3)."""
    names = _names("Battle of the sexes", "opera football")
    return Game.bimatrix([[3, 0], [0, 2]], [[2, 0], [0, 3]], **names | options)


def matching_pennies(**options: Any) -> Game:
    """The first player wins 1 from the second if the coins match, and loses 1 if not."""
    names = _names("Matching pennies", "heads tails")
    return Game.bimatrix([[1, -1], [-1, 1]], [[-1, 1], [1, -1]], **names | options)


def rock_paper_scissors(win: Any = 1, loss: Any = 1, **options: Any) -> Game:
    """The winner gets `win` and the loser pays `loss`. Either may be traced."""
    win, lose = real_scalar(win, "win"), -real_scalar(loss, "loss")
    names = _names("Rock, paper, scissors", "rock paper scissors")
    return Game.symmetric([[0, lose, win], [win, 0, lose], [lose, win, 0]], **names | options)


def hawk_dove(value: Any = 2, cost: Any = 4, **options: Any) -> Game:
    """Two populations contest a prize of `value`. Losing a fight costs `cost`."""
    value, cost = real_scalar(value, "value"), real_scalar(cost, "cost")
    names = _names("Hawk-dove", "hawk dove")
    return Game.symmetric([[(value - cost) / 2, value], [0, value / 2]], **names | options)


def shapley(**options: Any) -> Game:
    """Shapley's game, in which best replies cycle: rock, paper, scissors with no loss."""
    return rock_paper_scissors(1, 0, **_names("Shapley's game", "a b c") | options)


def _names(title: str, actions: str) -> dict[str, Any]:
    return {"title": title, "actions": [actions.split()] * 2}


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())

"""`qrdjax info`."""

import typer

import qrdjax as qj

from .common import GameArgument, JsonOption, find_game, print_json
from .waiting import wait_for


def info(game: GameArgument, as_json: JsonOption = False) -> None:
    """List a game's equilibria, its potential, and its prices of anarchy and stability."""
    summary = wait_for("analysing", lambda _: qj.equilibria.summary(find_game(game)))
    if as_json:
        print_json(summary.to_dict())
    else:
        typer.echo(str(summary))

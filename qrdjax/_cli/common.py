"""The arguments and the output that commands share."""

import json
import os
from typing import TYPE_CHECKING, Annotated, Any

import typer

import qrdjax as qj

if TYPE_CHECKING:
    from ..games._game import Game

GameArgument = Annotated[
    str,
    typer.Argument(
        metavar="GAME", help="An .nfg or .npy file, or a name that `qrdjax games` lists."
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]


def find_game(name: str) -> "Game":
    """The game in a file, or else the built-in game of that name."""
    exists = os.path.exists(name)
    if "." in name or os.path.dirname(name) or (exists and not os.path.isdir(name)):
        return qj.load_game(name)
    try:
        return qj.games.named(name)
    except ValueError as error:
        cause = f"{name} is a directory" if exists else "there is no such file"
        raise ValueError(f"{cause}, and {error}") from None


def print_json(data: Any) -> None:
    typer.echo(json.dumps(data, allow_nan=False))

"""`qrdjax games`."""

import typer

from .waiting import Notify, wait_for


def games() -> None:
    """List the built-in games."""
    typer.echo(wait_for("loading", _listing))


def _listing(_: Notify) -> str:
    from ..games._classics import NAMES, named

    rows = [("name", "players", "actions")]
    for name in NAMES:
        game = named(name)
        actions = "; ".join(", ".join(own) for own in dict.fromkeys(game.actions))
        rows.append((name, str(len(game.shape)), actions))
    width = max(map(len, NAMES))
    return "\n".join(f"{name:{width}}  {players:7}  {actions}" for name, players, actions in rows)

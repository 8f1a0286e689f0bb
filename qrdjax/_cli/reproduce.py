"""`qrdjax reproduce`."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .._text import printable
from .waiting import wait_for

if TYPE_CHECKING:
    from .._paper.reproduction import Reproduction

PAPER = (*(f"figure{number}" for number in range(1, 10)), "table1", "risky", "report")


def reproduce(
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the figures and their data.")],
    parts: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FIGURE]...",
            show_default="all but slides",
            help="figure1 to figure9, table1, risky, report or slides.",
        ),
    ] = None,
    games: Annotated[
        int, typer.Option(metavar="N", min=2, max=10_000, help="Random games at each point.")
    ] = 100,
    starts: Annotated[
        int, typer.Option(metavar="N", min=2, max=1_000_000, help="Starts in each game.")
    ] = 1000,
    seed: Annotated[
        int, typer.Option(metavar="S", min=0, max=2**32 - 1, help="Of the games and the starts.")
    ] = 0,
) -> None:
    """Redraw the figures of Sakos et al. (ICLR 2024), and check the paper's claims."""
    wanted = list(dict.fromkeys(map(_part, parts or PAPER)))
    try:
        out.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise ValueError(f"--out must be a directory, but a file is in the way of {out}") from None
    paper = wait_for("loading", lambda _: _paper(out, games, starts, seed))
    for part in wanted:
        if part == "slides":
            wait_for(part, lambda _: _slides(out))
            typer.echo("slides")
        else:
            typer.echo(wait_for(part, functools.partial(paper.write, part)))
    typer.echo(f"Written to {printable(str(out))}")


def _part(name: str) -> str:
    part = f"figure{name}" if name.isdecimal() else name.lower()
    if part not in (*PAPER, "slides"):
        raise ValueError(
            f"there is no figure {name!r}; choose from figure1 to figure9, table1, risky, report "
            "and slides"
        )
    return part


def _paper(out: Path, games: int, starts: int, seed: int) -> "Reproduction":
    from .._paper.experiments import Effort
    from .._paper.reproduction import Reproduction

    return Reproduction(out, Effort(games, starts, seed))


def _slides(out: Path) -> None:
    from .._slides import write

    write(out)

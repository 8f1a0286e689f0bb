"""Gathers the commands, and turns their failures into one line and an exit status."""

from collections.abc import Sequence
from typing import Annotated

import typer

from .._text import printable
from .basins import basins
from .games import games
from .info import info
from .learn import learn
from .reproduce import reproduce
from .sweep import sweep

BAD_INPUT, FAILED = 2, 1

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
for command in (basins, learn, info, games, sweep, reproduce):
    app.command()(command)


def run(arguments: Sequence[str]) -> int:
    """Runs one command line, and returns its exit status."""
    try:
        return app(list(arguments) or ["--help"], prog_name="qrdjax", standalone_mode=False) or 0
    except typer.TyperException as error:
        cause, status = error.format_message(), BAD_INPUT
    except ValueError as error:
        cause, status = str(error), BAD_INPUT
    except (OSError, MemoryError) as error:
        cause, status = str(error) or "out of memory", FAILED
    typer.echo(f"qrdjax: {printable(cause)}", err=True)
    return status


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"qrdjax {version('qrdjax')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Where learning in a game ends up, how often, and at what cost in welfare."""

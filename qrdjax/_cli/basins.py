"""`qrdjax basins`."""

import functools
from pathlib import Path
from typing import Annotated, Any

import typer

import qrdjax as qj

from .common import GameArgument, JsonOption, find_game, print_json
from .waiting import Notify, wait_for

_PICTURE_KINDS = (".png", ".pdf", ".svg")
_MOST_PANELS = 12


def basins(
    game: GameArgument,
    q: Annotated[
        list[float] | None,
        typer.Option(
            "--q",
            metavar="Q",
            show_default="1",
            help="The dynamic: 1 is the replicator, 0 is gradient ascent. Repeat it to compare.",
        ),
    ] = None,
    starts: Annotated[
        float, typer.Option(metavar="N", help="How many uniform starts, such as 5000 or 1e6.")
    ] = 100_000,
    seed: Annotated[int, typer.Option(metavar="S", help="Every Q gets the same starts.")] = 0,
    as_json: JsonOption = False,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also draw the basins, in a .png, .pdf or .svg file."),
    ] = None,
) -> None:
    """Find where learning ends up, how often, and how much welfare is lost."""
    qs, count = q or [1.0], int(starts) if starts % 1 == 0 and starts < 1e18 else starts
    if plot is not None:
        check_picture(plot, len(qs))
    results: list[Any] = []
    # Every q is checked before the first run, which checks the rest before it begins.
    rules, loaded = wait_for("loading", lambda _: ([qj.QRD(q) for q in qs], find_game(game)))

    def report(rule: Any, notify: Notify) -> Any:
        result = qj.basins(loaded, rule, starts=count, seed=seed, progress=notify)
        if plot is not None:
            results.append(result)
        return result.to_dict() if as_json else str(result)

    reports = (wait_for(rule.describe(), functools.partial(report, rule)) for rule in rules)
    if as_json:
        print_json({"results": [{"q": q} | data for q, data in zip(qs, reports, strict=True)]})
    else:
        for index, text in enumerate(reports):
            typer.echo(f"\n\n{text}" if index else text)
    if plot is not None:
        wait_for("drawing", lambda _: _draw(results, plot))


def check_picture(path: Path, panels: int) -> None:
    if path.suffix.lower() not in _PICTURE_KINDS:
        raise ValueError(f"--plot must name a .png, .pdf or .svg file, but got {path}")
    if path.is_dir():
        raise ValueError(f"--plot must name a file, but {path} is a directory")
    if not path.parent.is_dir():
        raise ValueError(f"--plot cannot be written: there is no directory {path.parent}")
    if panels > _MOST_PANELS:
        raise ValueError(f"--plot takes at most {_MOST_PANELS} values of --q, but got {panels}")


def _draw(results: list[Any], path: Path) -> None:
    from ..plots._files import picture_of, save

    save(picture_of(results), path)

"""`qrdjax learn`."""

import enum
from pathlib import Path
from typing import Annotated, Any

import typer

import qrdjax as qj

from .basins import check_picture
from .common import GameArgument, JsonOption, find_game, print_json
from .waiting import wait_for

_DEFAULT_STEP = 0.1
_PLOTTED_POINTS = 2000

# Each rule's class in `qj.learners`.
_WITH_A_STEP = {
    "mwu": "MWU",
    "linear-mwu": "LinearMWU",
    "optimistic-mwu": "OptimisticMWU",
    "gradient": "GradientAscent",
    "optimistic-gradient": "OptimisticGradient",
    "extragradient": "Extragradient",
    "ftrl": "FTRL",
    "ftpl": "FTPL",
}
_WITHOUT = {
    "fictitious-play": "FictitiousPlay",
    "regret-matching": "RegretMatching",
    "regret-matching-plus": "RegretMatchingPlus",
    "replicator-map": "ReplicatorMap",
}
Rule = enum.StrEnum("Rule", {name: name for name in _WITH_A_STEP | _WITHOUT})


def learn(
    game: GameArgument,
    rule: Annotated[
        list[Rule] | None,  # pyright: ignore[reportInvalidTypeForm]
        typer.Option(
            "--rule",
            metavar="RULE",
            case_sensitive=False,
            show_default="mwu",
            help=f"One for all, or repeated with one for each player: {', '.join(Rule)}.",
        ),
    ] = None,
    step: Annotated[
        float | None, typer.Option(metavar="ETA", show_default="0.1", help="The step size.")
    ] = None,
    steps: Annotated[
        float, typer.Option(metavar="T", help="How many rounds, such as 5000 or 1e6.")
    ] = 10_000,
    start: Annotated[
        list[str] | None,
        typer.Option(
            metavar="P,P,…",
            show_default="drawn from the seed",
            help="One player's first probabilities. Repeat it for each player.",
        ),
    ] = None,
    q: Annotated[
        float | None,
        typer.Option("--q", metavar="Q", show_default="1", help="The regulariser of ftrl."),
    ] = None,
    alternate: Annotated[bool, typer.Option("--alternate", help="Update in turn.")] = False,
    bandit: Annotated[
        bool, typer.Option("--bandit", help="Show each player only its sampled action's payoff.")
    ] = False,
    seed: Annotated[int, typer.Option(metavar="S", help="For the start, and random rules.")] = 0,
    as_json: JsonOption = False,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also draw the run, in a .png, .pdf or .svg file."),
    ] = None,
) -> None:
    """Play a game again and again with a learning rule, and report regret and gaps."""
    names = [str(name) for name in rule or ["mwu"]]
    if step is not None and not _WITH_A_STEP.keys() & names:
        raise ValueError(f"--step does not apply to {names[0]}")
    if q is not None and "ftrl" not in names:
        raise ValueError("--q applies only to --rule ftrl")
    if plot is not None:
        check_picture(plot, 1)
    given, count = start and [_numbers(text) for text in start], _whole(steps)

    def work(_: Any) -> tuple[Any, Any]:
        loaded = find_game(game)
        rules = {name: _learner(name, step, q, bandit) for name in names}
        learner = rules[names[0]] if len(names) == 1 else [rules[name] for name in names]
        first = given or _drawn(loaded, seed)
        learner = qj.learners.Alternating(learner) if alternate else learner
        marks = None if plot is None else _marks(count)
        return first, qj.learn(loaded, learner, count, first, seed=seed, history=marks)

    first, run = wait_for("learning", work)
    if as_json:
        data = {key: value for key, value in run.to_dict().items() if key != "history"}
        print_json(data | {"start": first})
    else:
        typer.echo(str(run))
    if plot is not None:
        wait_for("drawing", lambda _: _draw(run, plot))


def _learner(name: str, step: float | None, q: float | None, bandit: bool) -> Any:
    arguments: list[Any] = [] if name in _WITHOUT else [_DEFAULT_STEP if step is None else step]
    if name == "ftrl" and q is not None:
        arguments.append(qj.learners.QFamily(q))
    rule = getattr(qj.learners, (_WITH_A_STEP | _WITHOUT)[name])(*arguments)
    return qj.learners.Bandit(rule) if bandit else rule


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"--start must be like 0.5,0.3,0.2, but got {text!r}") from None


def _whole(steps: float) -> Any:
    return int(steps) if steps % 1 == 0 and steps < 1e18 else steps


def _drawn(game: Any, seed: int) -> list[list[float]]:
    """Not the uniform profile, which in many textbook games is a rest point."""
    import numpy as np

    random = np.random.default_rng(seed % 2**64)
    return [random.dirichlet(np.ones(count)).tolist() for count in game.shape]


def _marks(steps: Any) -> Any:
    """Evenly spaced for the play, and geometrically for the gaps."""
    import numpy as np

    steps = steps if isinstance(steps, int) and steps > 0 else 1  # `learn` refuses it by name
    return np.r_[np.linspace(0, steps, _PLOTTED_POINTS), np.geomspace(1, steps, 300)]


def _draw(run: Any, path: Path) -> None:
    from ..plots._files import save
    from ..plots._learning import picture_of

    save(picture_of(run), path)

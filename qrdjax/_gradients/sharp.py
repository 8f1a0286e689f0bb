"""Averages over the limits of learning, with derivatives that see the basins' boundaries move."""

from collections.abc import Callable
from typing import Any

from .._dynamics.base import AbstractDynamics
from .._starts.choice import DEFAULT_STARTS
from ..games._game import Game
from ..games._profiles import Profile
from .objectives import Anarchy, Average, ExpectedWelfare, Question, Share


def apoa(
    game: Game,
    dynamics: AbstractDynamics,
    starts: Any = DEFAULT_STARTS,
    seed: Any = 0,
    *,
    distribution: Any = None,
    tolerance: float | None = None,
    with_error: bool = False,
) -> Any:
    """The average price of anarchy, as `basins` estimates it from the same seed.

    It works under `jit`, `vmap` and `grad`. The derivative estimates that of the true APoA, in
    the game, the dynamics and the distribution of starts. Both are NaN where APoA is undefined,
    and the derivative also where starts end on a continuum: `sensitivity` says why.

    Args:
        starts: How many to draw. Your own starts give a value, but no derivative.
        seed: An integer or a JAX key. It may be traced.
        distribution: One from `qj.starts`. By default uniform on the product of simplices.
        tolerance: The error allowed in each step, as in `basins`.
        with_error: Whether to return an `Estimate`, with a standard error and a 95% interval.
    """
    options = {"distribution": distribution, "tolerance": tolerance}
    return _answer(Question(Anarchy, game, dynamics, starts, seed, **options), with_error)


def expected_welfare(
    game: Game,
    dynamics: AbstractDynamics,
    starts: Any = DEFAULT_STARTS,
    seed: Any = 0,
    *,
    distribution: Any = None,
    tolerance: float | None = None,
    with_error: bool = False,
) -> Any:
    """The average welfare of the limits, which is minus the cost in a game of costs. See `apoa`."""
    options = {"distribution": distribution, "tolerance": tolerance}
    return _answer(Question(ExpectedWelfare, game, dynamics, starts, seed, **options), with_error)


def apm(
    game: Game,
    dynamics: AbstractDynamics,
    metric: Callable[[Profile], Any],
    starts: Any = DEFAULT_STARTS,
    seed: Any = 0,
    *,
    distribution: Any = None,
    tolerance: float | None = None,
    with_error: bool = False,
) -> Any:
    """The average of any metric of the limit. See `apoa`.

    Args:
        metric: From one profile to a number, written in JAX. It may close over traced values.
    """
    options = {"metric": metric, "distribution": distribution, "tolerance": tolerance}
    return _answer(Question(Average, game, dynamics, starts, seed, **options), with_error)


def basin_share(
    game: Game,
    dynamics: AbstractDynamics,
    profile: Any,
    starts: Any = DEFAULT_STARTS,
    seed: Any = 0,
    *,
    distribution: Any = None,
    tolerance: float | None = None,
    with_error: bool = False,
) -> Any:
    """The share of starts that end within 0.005 of a profile. See `apoa`.

    The derivative follows that attractor, if it moves with the parameters.
    """
    options = {"profile": profile, "distribution": distribution, "tolerance": tolerance}
    return _answer(Question(Share, game, dynamics, starts, seed, **options), with_error)


_KINDS = {apoa: Anarchy, expected_welfare: ExpectedWelfare, apm: Average, basin_share: Share}


def kind_of(objective: Any, options: dict[str, Any]) -> Any:
    """The class behind one of the functions above, which is to be given these options."""
    kind = next((kind for function, kind in _KINDS.items() if function is objective), None)
    if kind is None:
        raise ValueError(
            "objective must be qj.apoa, qj.expected_welfare, qj.apm or qj.basin_share, "
            f"but got {objective!r}"
        )
    needed = {Average: {"metric"}, Share: {"profile"}}.get(kind, set())
    if missing := needed - set(options):
        raise ValueError(f"qj.{objective.__name__} needs {missing.pop()}=")
    if unknown := set(options) - needed - {"distribution", "tolerance"}:
        raise ValueError(f"qj.{objective.__name__} has no option {min(unknown)}=")
    return kind


def _answer(question: Question, with_error: bool) -> Any:
    estimate = question.answer()
    return estimate if with_error else estimate.value

"""Where a learner's orbit goes, as a parameter changes."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from .._arrays import is_traced, on_device, on_host
from .._inputs import instance, real_array, whole_number
from .._learning.learn import MAX_STEPS, first_profile, learn, marks_of
from ..games._game import Game
from ..games._profiles import Profile
from .lyapunov import lyapunov_exponent


@dataclasses.dataclass(frozen=True, eq=False)
class Bifurcation:
    """A bifurcation diagram.

    Attributes:
        values: Those of the parameter.
        orbit: For each player, its last mixed actions, in shape (values, kept, actions).
        exponents: The largest Lyapunov exponent at each value, over the run's second half.
        game: That of the first value, for its names.
    """

    values: Float[np.ndarray, " values"]
    orbit: Profile
    exponents: Float[np.ndarray, " values"]
    game: Game = dataclasses.field(repr=False)


def bifurcation(
    build: Callable[[Any], tuple[Game, Any]],
    values: Any,
    start: Any,
    *,
    steps: int = 2000,
    keep: int = 200,
) -> Bifurcation:
    """Runs a learner at many values of one parameter at once, and keeps the end of each orbit.

        bifurcation(lambda step: (game, qj.learners.MWU(step)), np.linspace(1, 50, 500), start)

    Args:
        build: From a value, which is traced, to a game and a learner.
        start: One profile.
        steps: The rounds at each value.
        keep: How many of the last profiles to keep.
    """
    values, steps = real_array(values, "values"), whole_number(steps, "steps", 2, MAX_STEPS)
    keep = whole_number(keep, "keep", 1, steps)
    if is_traced(values) or values.ndim != 1 or not values.size:
        raise ValueError("values must be a concrete vector of numbers")
    # Concrete values at both ends, so that a bad range is refused by name.
    built = [build(value) if callable(build) else None for value in (values[0], values[-1])]
    if not all(isinstance(own, tuple) and len(own) == 2 for own in built):
        raise ValueError("build must be a function from a value to (game, learner)")
    game: Any = built[0][0]  # pyright: ignore[reportOptionalSubscript]
    instance(game, Game, "the game that build gives", "qj.Game(payoffs)")
    if (x := first_profile(start, game.shape)).ndim != 2:
        raise ValueError(f"start must be one profile, not a batch of shape {x.shape[2:]}")
    all_starts = np.broadcast_to(x[..., None], (*x.shape, len(values)))
    marks = marks_of(np.arange(steps - keep, steps) + 1, steps, all_starts)

    def at(value: Any) -> tuple[Profile, Any]:
        game, learner = build(value)
        history: Any = learn(game, learner, steps, start, history=marks, joint=False).history
        half = steps // 2
        return history.last, lyapunov_exponent(game, learner, start, half, discard=steps - half)

    orbit, exponents = on_host(jax.jit(jax.vmap(at))(on_device(values)))
    if (broken := np.isnan(orbit[0]).any((1, 2))).any():
        raise ValueError(
            f"the run at {values[broken.argmax()]:g} gave NaN: that value is not valid"
        )
    return Bifurcation(values, orbit, exponents, game)

"""Searches for the parameters of a game at which learning does best, or worst."""

import dataclasses
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Float

from .._arrays import Array, is_traced, on_device, on_host
from .._inputs import real_scalar, whole_number
from .._limits.hardware import map_in_order, on_cpu
from .._measures import Estimate
from .._starts.choice import DEFAULT_STARTS
from .._starts.draws import key_of
from .._starts.sources import MAX_STARTS
from .._text import counted
from .descent import Descent, Record
from .objectives import Question
from .parameters import Build, built, checked_parameters, path_name
from .region import Region, Vector
from .sharp import apoa, kind_of
from .sheet import with_error
from .smooth import smooth_apoa

if TYPE_CHECKING:
    import pandas

MAX_HISTORY = 10**8


@dataclasses.dataclass(frozen=True, eq=False)
class History:
    """Each restart at each step. A value is noisy, and NaN where it was undefined."""

    values: Float[np.ndarray, "restarts steps"]
    parameters: Any  # the tree, with the axes (restarts, steps) in front

    def to_frame(self) -> "pandas.DataFrame":
        """One row per restart and step, with a column for each parameter."""
        import pandas  # slow to import, and most runs do without it

        columns = [("objective", self.values.ravel())]
        for path, leaf in jax.tree.leaves_with_path(self.parameters):
            for place in np.ndindex(leaf.shape[2:]):
                name = path_name(path) + (str(list(place)) if place else "")
                columns.append((name, leaf[(..., *place)].ravel()))
        names, data = zip(*columns, strict=True)
        ranges = [range(size) for size in self.values.shape]
        index = pandas.MultiIndex.from_product(ranges, names=["restart", "step"])
        return pandas.DataFrame(np.stack(data, 1), index, pandas.Index(names))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Search:
    """What `search` found.

    Attributes:
        parameters: Where the best restart ended.
        score: The objective there, on starts that played no part in finding or choosing it.
        size: The norm of the parameters, as the budget measures it.
        reached_target: Whether the score meets the target, to within two standard errors.
        best: The number of that restart.
        ends, scores: Each restart's last parameters, and the objective that they were ranked by.
    """

    objective: str
    parameters: Any
    score: Estimate
    size: float
    reached_target: bool | None
    best: int
    ends: Any
    scores: Float[np.ndarray, " restarts"]
    history: History

    def __repr__(self) -> str:
        restarts, steps = self.history.values.shape
        lines = [
            f"{self.objective} = {with_error(*self.score[:2])} on new starts; "
            f"{counted(restarts, 'restart')} of {counted(steps, 'step')}"
        ]
        if self.reached_target is not None:
            verdict = "reached" if self.reached_target else "NOT reached"
            lines.append(f"The target was {verdict}, with parameters of norm {self.size:.4g}.")
        for path, leaf in jax.tree.leaves_with_path(self.parameters):
            lines.append(f"{path_name(path)} = {np.array2string(leaf, precision=4, threshold=50)}")
        return "\n".join(lines)


def search(
    build: Build,
    initial: Any,
    *,
    objective: Callable[..., Any] = apoa,
    maximise: bool = False,
    bounds: Any = None,
    budget: Any = None,
    norm: int = 2,
    target: Any = None,
    penalty: Callable[[Any], Any] | None = None,
    optimiser: optax.GradientTransformation | None = None,
    steps: int = 100,
    restarts: int = 1,
    starts: int = 4096,
    final_starts: int = DEFAULT_STARTS,
    seed: Any = 0,
    progress: bool | None = None,
    **options: Any,
) -> Search:
    """Minimises or maximises an average over limits by stochastic gradient steps.

    Args:
        build: From parameters to `(game, dynamics)` or `(game, dynamics, distribution)`, in JAX.
        initial: The parameters to begin with: a number, an array or a tree of them.
        objective: `apoa`, `expected_welfare`, `apm`, `basin_share`, or `smooth_apoa`, whose
            result is scored by `apoa`.
        bounds: The least and greatest values: numbers, None, or trees like the parameters.
        budget: The greatest norm of all the parameters together. `norm` is 2 or 1.
        target: Seeks the least norm, up to `budget`, at which the objective is this good.
        penalty: From parameters to a cost, which counts against the objective.
        optimiser: Any from Optax. By default Adam, with steps that fit the bounds and shrink.
        restarts: The first begins at `initial`, and the others at random.
        starts: How many new ones each step draws. The result is scored on `final_starts`.
        progress: Whether to show a bar. By default, in a terminal or a notebook.
        options: Passed on to the objective, such as `profile=`, `metric=` or `distribution=`.
    """
    judge, judge_options = objective, options
    if objective is smooth_apoa:
        judge, judge_options = apoa, {"distribution": options.get("distribution")}
    kind = kind_of(judge, judge_options)
    if not callable(build) or not (penalty is None or callable(penalty)):
        raise ValueError("build and penalty must be functions of the parameters")
    if is_traced(seed):
        raise ValueError("seed must be concrete here, not traced by jit, vmap or grad")
    initial = checked_parameters(initial, "initial")
    region, (first, unravel) = Region(initial, bounds, budget, norm), _flattened(initial)
    steps = whole_number(steps, "steps", 1, MAX_HISTORY // len(first))
    restarts = whole_number(restarts, "restarts", 1, MAX_HISTORY // (steps * len(first)))
    starts = whole_number(starts, "starts", 1, MAX_STARTS)
    final_starts = whole_number(final_starts, "final_starts", 1, MAX_STARTS)
    if target is not None and (budget is None or penalty is not None):
        raise ValueError("target needs a budget, the greatest norm to try, and takes no penalty")
    if ((first < region.low) | (first > region.high)).any():
        raise ValueError("initial lies outside bounds")
    sign, cost = (-1 if maximise else 1), penalty or (lambda parameters: 0.0)
    goal = None if target is None else sign * float(real_scalar(target, "target"))

    def ask(point: Vector, key: Array, count: int = starts) -> Question:
        game, dynamics, rest = built(build, on_device(unravel(point)), judge_options)
        return Question(kind, game, dynamics, count, key, **rest)

    def loss(point: Vector, key: Array, measured: Any) -> tuple[Array, Array]:
        if objective is smooth_apoa:
            game, dynamics, rest = built(build, unravel(point), options)
            value = smooth_apoa(game, dynamics, starts, key, **rest)
        else:
            value = ask(point, key).answer(measured).value
        return sign * value + cost(unravel(point)), value

    root = jax.random.wrap_key_data(jnp.asarray(key_of(seed)), impl="threefry2x32")
    ranking, scoring, walking = jax.random.split(root, 3)
    name = ask(first, ranking).objective.name  # concrete, so that bad values raise
    rule = _checked_optimiser(optimiser, unravel(on_device(region.widths(first))), steps)
    descent = Descent(loss, unravel, rule, on_device(region), goal, steps)
    others = region.scattered(first, restarts - 1, np.random.default_rng(np.asarray(key_of(seed))))
    keys = jax.random.split(walking, restarts)
    staged = ask if on_cpu() and objective is judge else None
    ends, proven, records = _descend(descent, staged, np.vstack([first, others]), keys, progress)

    # Traced, so that a restart which ends on bad values scores NaN, and does not raise.
    final_question = eqx.filter_jit(lambda point, key: ask(point, key, final_starts))

    def score(point: Vector, key: Array) -> Estimate:
        return Estimate(*map(float, final_question(on_device(point), key).answer()))

    if goal is not None:
        # The steps' noise leaves them a little to either side of the target, and this is far less.
        meets = lambda point: (at := score(point, ranking)).stderr * 2 + sign * at.value <= goal
        ends = np.array([region.least_multiple(end, meets) for end in ends])
    # Common starts rank the restarts best. The winner has been lucky on them, and gets new ones.
    common = ranking if restarts > 1 else scoring
    ranked = [score(end, common) for end in ends]
    # The last step may have led onto undefined ground.
    for index in np.flatnonzero(np.isnan([estimate.value for estimate in ranked])):
        ends[index], ranked[index] = proven[index], score(proven[index], common)
    values = np.array([estimate.value for estimate in ranked])
    losses = sign * values + [float(cost(on_device(unravel(end)))) for end in ends]
    if goal is not None and (losses <= goal).any():
        losses = np.where(losses <= goal, region.size(ends), np.inf)
    best = int(np.argmin(np.where(np.isnan(losses), np.inf, losses)))
    final = score(ends[best], scoring) if restarts > 1 else ranked[0]
    reached = None if goal is None else bool(sign * final.value <= goal + 2 * final.stderr)
    history = History(records.value, unravel(records.point))
    found = (unravel(ends[best]), final, float(region.size(ends[best])), reached, best)
    return Search(name, *found, unravel(ends), values, history)


def _descend(
    descent: Descent, ask: Any, points: np.ndarray, keys: Array, progress: bool | None
) -> tuple[np.ndarray, np.ndarray, Record]:
    """Each restart's last point, the last at which it had a derivative, and its records.

    The restarts step together under `vmap`. Given `ask`, their orbits are followed outside the
    step, on every core and by programs that outlive this search.
    """
    step = jax.jit(jax.vmap(descent.step, (0, None, 0)))
    question = lambda state, number: ask(state.point, state.seed(number))
    questions = eqx.filter_jit(eqx.filter_vmap(question, in_axes=(0, None)))
    states, records = jax.jit(jax.vmap(descent.begin))(on_device(points), keys), []
    for number in map(np.int32, _tracked(descent.steps, progress)):
        measured = ask and _measured(questions(states, number), len(points))
        states, latest = step(states, number, measured)
        records.append(on_host(latest))
        if number == 0 and not records[0].sound.any():
            raise ValueError(
                "the objective has no derivative where the search begins: "
                "qj.sensitivity(build, initial) says why"
            )
    # A restart that was backing out of undefined ground ends on the last point that was sound.
    ends = np.where(records[-1].sound[:, None], states.point, states.last_sound)
    return np.array(ends, float), on_host(states.last_sound), _stacked(records, 1)


def _measured(questions: Question, count: int) -> Any:
    arrays, static = eqx.partition(questions, eqx.is_array)
    arrays = jax.device_get(arrays)
    pick = lambda index: eqx.combine(jax.tree.map(lambda leaf: leaf[index], arrays), static)
    return _stacked(map_in_order(lambda index: pick(index).measure(), range(count)), 0)


def _stacked(trees: Iterable[Any], axis: int) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves, axis), *trees)


def _flattened(parameters: Any) -> tuple[np.ndarray, Callable[[Vector], Any]]:
    """One vector, and the way back from any batch of them, in NumPy or JAX."""
    leaves, layout = jax.tree.flatten(parameters)
    edges = np.cumsum([0, *(leaf.size for leaf in leaves)])

    def unravel(point: Vector) -> Any:
        return layout.unflatten(
            point[..., first:stop].reshape(point.shape[:-1] + leaf.shape)
            for first, stop, leaf in zip(edges, edges[1:], leaves, strict=False)
        )

    return np.concatenate([leaf.ravel() for leaf in leaves]), unravel


def _checked_optimiser(optimiser: Any, widths: Any, steps: int) -> Any:
    if optimiser is None:
        # Short memories, since a run has few steps and the gradient changes fast.
        rate = min(max(0.1, 3 / steps), 0.5)  # even a short run can cross the region
        adam = optax.adam(optax.cosine_decay_schedule(rate, steps), b1=0.6, b2=0.9, eps=1e-20)
        fit = optax.stateless(lambda updates, _: jax.tree.map(jnp.multiply, updates, widths))
        optimiser = optax.chain(adam, fit)
    if not isinstance(optimiser, optax.GradientTransformation):
        raise ValueError(
            f"optimiser must be made like optax.adam(0.1), but got {type(optimiser).__name__}"
        )
    return optax.with_extra_args_support(optimiser)


def _tracked(steps: int, progress: bool | None) -> Iterable[int]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    if progress is None:
        progress = console.is_jupyter or bool(sys.stderr and sys.stderr.isatty())
    return track(range(steps), "search", console=console) if progress else range(steps)

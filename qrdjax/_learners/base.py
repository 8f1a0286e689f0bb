"""What every discrete-time learning rule supplies, and what it is told in a round."""

import abc
import dataclasses
from typing import Any, ClassVar, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool

from .._arrays import Array, across_lanes, float_dtype, is_traced, namespace
from .._dynamics.base import AbstractDynamics
from .._dynamics.chart import ABSENT, AbstractChart, Start
from .._dynamics.qrd import QRD
from ..games._payoffs import AbstractPayoffs, Scalar, Stacked
from .simplex import first_best, start_of
from .step_sizes import Schedule, StepSize, checked_step, described_step, step_at, typical_step

# A tree of arrays, each with the players on its first axis and the lanes last.
State = Any
# What holds while an action is its player's strict best reply, strongest first: every ratio to its
# probability falls, its lead over each other probability grows, or its probability rises to 1.
Promise = Literal["ratios", "leads", "rises"]
# What a rule remembers near a rest point, besides the profile.
Memory = Literal["nothing", "last_payoffs", "more"]

# Finite differences of one round cannot tell a smaller rate of growth from 0.
_LEAST_EXPONENT = 5e-8


def check_scale(scale: Scalar) -> None:
    """Rounds are played in the game's own units, where payoffs that underflow would all tie."""
    numbers = np.finfo(float_dtype())
    if not is_traced(scale) and (least := np.min(scale)) < numbers.tiny / numbers.eps:
        raise ValueError(
            f"the payoffs differ by only {least:g}, which is too little for a learner in "
            f"{numbers.dtype}: scale them up"
        )


@dataclasses.dataclass(frozen=True)
class Round:
    """One round, as some of the players see it."""

    count: Any  # of updates so far
    payoffs: Any  # with `vectors`, `baseline` and `mask`, as those of a game
    x: Stacked  # what all the players play
    key: Any = None
    scale: Any = 1.0  # what the payoffs were divided by
    own: Any = dataclasses.field(default_factory=lambda: slice(None))
    on_simplex: bool = True

    @property
    def mask(self) -> Bool[Array, "players actions ..."]:
        """True for real actions, False for padding."""
        return across_lanes(self.payoffs.mask, self.x)[self.own]

    def vectors(self, x: Stacked) -> Stacked:
        """Every player's payoff vector at any profile, less `level`."""
        return self.scale * self.payoffs.vectors(x)

    def level(self) -> Array:
        """The part of each player's payoff that is the same for all its actions."""
        return self.scale * self.payoffs.baseline(self.x)[self.own, None]

    def uniforms(self, stream: int) -> Stacked:
        """A number in (0, 1) for each action of every player."""
        key = jax.random.fold_in(jax.random.fold_in(self.key, self.count), stream)
        bits = jax.random.bits(key, self.x.shape, jnp.uint32) >> 9
        return (bits.astype(self.x.dtype) + 0.5) * 2.0**-23

    def sampled(self) -> tuple[Array, Array]:
        """The action that each player draws, and what it earns, up to a constant."""
        drawn = first_best(self.x / -jnp.log(self.uniforms(1)))
        against = drawn.astype(self.x.dtype) if len(drawn) > 1 else self.x
        mask = across_lanes(self.payoffs.mask, self.x) + 0 * self.x
        # Measured from a fixed level, so that a large constant cannot swamp float32.
        level = self.payoffs.baseline(against) - self.payoffs.baseline(mask / mask.sum(1)[:, None])
        earned = jnp.where(drawn, self.payoffs.vectors(against), 0).sum(1) + level
        return drawn[self.own], self.scale * earned[self.own, None]


class AbstractLearner(AbstractDynamics):
    """A learning rule in discrete time. A new one needs `init`, `profile` and `update`.

    Profiles and payoff vectors are stacked as (players, actions, *lanes), padded with zeros.
    """

    rests_at: ClassVar = "nash"
    # Whether it updates with the payoffs at the profile that a first update would give.
    looks_ahead: ClassVar[bool] = False
    is_random: ClassVar[bool] = False
    # Whether adding a constant to a player's payoffs changes its play.
    reads_level: ClassVar[bool] = False
    # Whether it may leave an equilibrium in its first update.
    jumps: ClassVar[bool] = False
    # Whether it spirals in, however slowly, where its flow would go round for ever.
    damps: ClassVar[bool] = False

    @abc.abstractmethod
    def init(self, start: Start, mask: Bool[Array, "players actions ..."]) -> State:
        """The state that plays `start.x`."""

    @abc.abstractmethod
    def profile(self, state: State) -> Stacked:
        """What the state plays."""

    @abc.abstractmethod
    def update(self, state: State, x: Stacked, u: Stacked, round: Round) -> State:
        """The state after playing `x` and seeing the payoff vectors `u`."""

    def advance(self, state: State, u: Stacked, round: Round) -> State:
        """One round for all the players, who play `round.x` and are paid `u`."""
        if self.looks_ahead:
            u = round.vectors(self.profile(self.update(state, round.x, u, round)))
        return self.update(state, round.x, u, round)

    def merged(self, chosen: Bool[Array, " players"], new: State, old: State) -> State:
        """One state for the chosen players, and the other for the rest."""
        xp = namespace(chosen, new, old)
        return jax.tree.map(lambda a, b: xp.where(across_lanes(chosen, a), a, b), new, old)

    def check_players(self, players: int) -> None:
        """Refuses parameters that are meant for another number of players."""

    def check_payoffs(self, least: np.ndarray) -> None:
        """Refuses a game, given each player's least payoff. Asked only if it `reads_level`."""

    @property
    def promise(self) -> Promise | None:
        """What earns it a certificate. By default nothing."""
        return None

    @property
    def memory(self) -> Memory:
        return "more"

    def fades(self, players: int) -> Bool[Array, " players"]:
        """Whose actions never die, and never come alive if they start at 0."""
        return np.zeros(players, bool)

    def log_profile(self, state: State) -> Stacked:
        """log x, up to a constant for each player. It must stay right where x underflows."""
        x = self.profile(state)
        return namespace(x).maximum(start_of(x).log_x, ABSENT)

    def pace(self, spread: Scalar, level: Scalar) -> Scalar:
        """Roughly how far a round moves it, if payoffs have this spread and this size."""
        return 0.2

    def exponents(self, eigenvalues: Array) -> np.ndarray:
        """Rates of growth per round near a rest point, from the eigenvalues of `motion_in`."""
        if self.memory == "more":  # only a saddle of the game itself says anything
            return np.where(eigenvalues.real > abs(eigenvalues.imag), eigenvalues.real, 0)
        factors = abs(1 + eigenvalues)
        if self.memory == "last_payoffs":
            # A first round counts its payoffs twice: μ² − (1 + 2λ)μ + λ = 0, where 2λ is given.
            root = np.sqrt(1 + eigenvalues.astype(complex) ** 2)
            factors = np.maximum(abs(1 + eigenvalues + root), abs(1 + eigenvalues - root)) / 2
        rates = np.log(np.maximum(factors, 1e-300))
        return np.where(abs(rates) > _LEAST_EXPONENT, rates, 0)

    def motion(self, x: Stacked, u: Stacked, mask: Bool[Array, "players actions ..."]) -> Stacked:
        """The flow that stands in for a rule whose moves depend on its past."""
        return QRD(self.fades(len(x)).astype(float)).motion(x, u, mask)

    def motion_in(self, x: Stacked, payoffs: AbstractPayoffs, scale: Scalar) -> Stacked:
        """The move in a first round from x."""
        if self.memory == "more":
            return super().motion_in(x, payoffs, scale)
        round = Round(0, payoffs, x, scale=scale)
        state = self.init(start_of(namespace(x).maximum(x, 0)), round.mask)
        return self.profile(self.advance(state, round.vectors(x), round)) - x

    def fitted(self, shape: tuple[int, ...]) -> Self:
        self.check_players(len(shape))
        if self.is_random:
            raise ValueError(
                f"{self.describe()} draws at random, so a start has no one limit: "
                "run it with qj.learn, on a batch of starts"
            )
        return self

    def vector_field(self, game: Any, profile: Any) -> Any:
        raise self.has_no_flow()

    def chart(
        self, payoffs: AbstractPayoffs, scale: Scalar, *, keep_time: bool
    ) -> tuple[AbstractChart, Scalar]:
        raise self.has_no_flow()

    def has_no_flow(self) -> ValueError:
        return ValueError(
            f"{type(self).__name__} learns in rounds, and this needs a flow such as qj.QRD(1): "
            "use qj.learn for its orbits and gradients, and qj.basins for its APoA"
        )


class AbstractStepped(AbstractLearner):
    """A rule with a step size: a number, one for each player, or an Optax schedule."""

    step: StepSize

    def __init__(self, step: Any):
        self.step = checked_step(step)

    def step_size(self, x: Stacked, round: Round) -> Array:
        return step_at(self.step, round.count, x)

    @property
    def is_scheduled(self) -> bool:
        """If so it has no certificate, since its steps may add up to too little to arrive."""
        return isinstance(self.step, Schedule)

    def check_players(self, players: int) -> None:
        if not self.is_scheduled:
            step_at(self.step, 0, np.empty((players, 1)))

    def pace(self, spread: Scalar, level: Scalar) -> Scalar:
        return typical_step(self.step) * spread

    def describe(self) -> str:
        return f"{type(self).__name__}, {described_step(self.step)}"

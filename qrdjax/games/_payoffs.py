"""What a game's payoffs must supply, whatever their structure.

Profiles are *stacked* here: one array of shape (players, actions, *lanes), padded with zeros
where a player has fewer actions. Each lane is one profile. Lanes come last because that is the
axis a processor vectorises. Every method runs in NumPy float64 and in JAX.
"""

import abc
import math
from collections.abc import Callable
from typing import NamedTuple, Self

import equinox as eqx
import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays import Array, namespace

Stacked = Float[Array, "players actions *lanes"]
PerLane = Float[Array, "*lanes"]
Scalar = Float[Array, ""]

MAX_DENSE_PAYOFFS = 20_000_000


class Outlook(NamedTuple):
    """What a dynamic guarantees for as long as an action is its player's strict best reply.

    Any dynamic that offers one guarantees that the action's probability rises to 1.
    """

    # Whether x_j / x_a can only fall when a is also the heaviest action.
    ratios_fall: bool
    # From a one-hot choice of a, a bound on every later x_j / x_a.
    ratio_bound: Callable[[Bool[Array, "players actions *lanes"]], Stacked]


class AbstractCertificate(eqx.Module):
    """Proves that a pure profile stays the strict best reply, and so is the limit."""

    @abc.abstractmethod
    def __call__(
        self, x: Stacked, u: Stacked, outlook: Outlook
    ) -> tuple[Bool[Array, "*lanes"], Int[Array, "players *lanes"]]:
        """Whether the limit is proved, and its actions. `u` holds the payoff vectors at `x`."""

    def can_apply(self) -> bool:
        """False if the game is known to have nothing to certify. Asked on the host."""
        return True

    def applies(self) -> Bool[Array, "*games"]:
        """`can_apply` for each game, where the tables hold many."""
        return np.bool_(self.can_apply())


class AbstractWelfare(eqx.Module):
    @abc.abstractmethod
    def total(self, x: Stacked) -> PerLane:
        """Expected welfare."""

    @abc.abstractmethod
    def total_bounds(self) -> tuple[Scalar, Scalar]:
        """Bounds on welfare over all profiles."""

    def optimum(self) -> Scalar | None:
        """The greatest welfare, or None if it is out of reach. By default the upper bound."""
        return self.total_bounds()[1]


class AbstractPayoffs(AbstractWelfare):
    """Each player's payoffs. As a measure of welfare, their sum."""

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The number of actions of each player."""

    @abc.abstractmethod
    def vectors(self, x: Stacked) -> Stacked:
        """The payoff of each action against `x`, less `baseline`. Padding gets 0."""

    @abc.abstractmethod
    def baseline(self, x: Stacked) -> Float[Array, "players *lanes"]:
        """A part of each player's payoff that is the same for all its actions."""

    @abc.abstractmethod
    def normalised(self) -> tuple[Self, Scalar]:
        """The payoffs divided by a scale, and that scale.

        Afterwards `vectors` is of order 1, and no deviation gains much more than 1.
        """

    @abc.abstractmethod
    def with_bonus(self, bonus: Float[Array, "players actions"]) -> Self:
        """The payoffs with a fixed amount added for playing each action."""

    @abc.abstractmethod
    def dense(self) -> Float[Array, "players *shape"]: ...

    def certificate(self) -> AbstractCertificate | None:
        """An early stop for integration. It is asked of normalised payoffs only."""
        return None

    @property
    def work(self) -> int:
        """Roughly how many numbers `vectors` holds at once for a lane. It sizes batches."""
        return len(self.shape) * max(self.shape)

    @property
    def mask(self) -> Bool[np.ndarray, "players actions"]:
        """True for real actions, False for padding."""
        return np.arange(max(self.shape)) < np.array(self.shape)[:, None]

    def total(self, x: Stacked) -> PerLane:
        return ((x * self.vectors(x)).sum(1) + self.baseline(x)).sum(0)


def check_dense_size(shape: tuple[int, ...]) -> None:
    """Refuses a dense array for players with these numbers of actions if it is too large."""
    if len(shape) * math.prod(shape) > MAX_DENSE_PAYOFFS:
        exponent = math.log10(len(shape)) + sum(map(math.log10, shape))
        raise ValueError(
            f"the game has about 10^{exponent:.1f} payoffs, "
            f"more than the limit of {MAX_DENSE_PAYOFFS:,} for a dense array"
        )


def usable_scale(spread: Scalar) -> Scalar:
    """The spread of payoffs as a divisor: 1 when every action pays the same."""
    return namespace(spread).where(spread == 0, 1.0, spread)


def exact_offset(values: Array, axis: int) -> Array:
    """What to take from `values` so that float32 can still tell them apart along `axis`.

    It is their least value where they lie within a factor of 2, and 0 elsewhere. Such a
    subtraction has no rounding error (Sterbenz's lemma), so adding it back restores the input.
    If only the best few are close, as beside a huge penalty, it is the best, where that is exact.
    """
    xp = namespace(values)
    low, high = values.min(axis, keepdims=True), values.max(axis, keepdims=True)
    crowded = ((values < high) & (high - values < abs(high) / 1024)).any(axis, keepdims=True)
    restored = ((values - high) + high == values).all(axis, keepdims=True)
    otherwise = xp.where(crowded & restored, high, 0.0)
    return xp.where((high / 2 <= low) | (low / 2 >= high), low, otherwise)

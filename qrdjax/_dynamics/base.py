"""What every continuous-time learning rule supplies."""

import abc
from typing import Any, ClassVar, Literal, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool

from .._arrays import Array, across_lanes, is_traced, on_device, on_host
from .._inputs import instance
from ..games._game import Game
from ..games._payoffs import AbstractPayoffs, Scalar, Stacked
from ..games._profiles import Profile, checked_profile, stack, unstack
from . import probes
from .chart import AbstractChart
from .field_charts import BestReplyChart, GrowthChart, PacedField, SimplexChart


class AbstractDynamics(eqx.Module):
    """A learning rule. A new one needs only `motion`; the rest has defaults."""

    # Where it stops: at Nash equilibria (of a face, if faces are invariant), at quantal response
    # equilibria, or anywhere.
    rests_at: ClassVar[Literal["nash", "quantal", "anywhere"]] = "anywhere"
    # Whether the field is differentiable at its rest points, so that eigenvalues can be trusted.
    smooth: ClassVar[bool] = True
    # Whether an unplayed action stays unplayed and no other dies. If None, the field is probed.
    keeps_faces: ClassVar[bool | None] = None
    # Whether the probability of a strict best reply always rises, which earns a certificate.
    best_replies_gain: ClassVar[bool] = False
    # Whether the rule means nothing at a profile that leaves an action out.
    needs_full_support: ClassVar[bool] = False

    @abc.abstractmethod
    def motion(self, x: Stacked, u: Stacked, mask: Bool[Array, "players actions ..."]) -> Stacked:
        """ẋ at stacked profiles with payoff vectors `u`, in the game's own units.

        It runs in NumPy float64, to judge stability, as well as in JAX.
        """

    def chart(
        self, payoffs: AbstractPayoffs, scale: Scalar, *, keep_time: bool
    ) -> tuple[AbstractChart, Scalar]:
        """The chart for payoffs that were divided by `scale`, and its time per unit of game time.

        Unless `keep_time` is set, the chart may run on a clock of its own: orbits stay the same.
        """
        pace = probes.pace(self.motion_in(probes.inner_profiles(payoffs.mask), payoffs, scale))
        # Regret shows rest at a Nash equilibrium, however the steps chatter.
        seeks_rest = not keep_time and self.rests_at != "nash"
        field = PacedField(self, payoffs, scale, pace, seeks_rest)
        keeps_faces = self.keeps_faces
        if self._seems_to_keep_faces(payoffs, scale) if keeps_faces is None else keeps_faces:
            return GrowthChart(field), pace
        x, dropped = probes.face_profiles(payoffs.mask)
        faint = probes.inflow(field.motion(x), dropped) + 1e-30
        return (BestReplyChart if self.best_replies_gain else SimplexChart)(field, faint), pace

    def fitted(self, shape: tuple[int, ...]) -> Self:
        """The dynamic to run now, for players with these numbers of actions."""
        return self

    def describe(self) -> str:
        """A short name with the concrete parameters, for reports."""
        return type(self).__name__

    def motion_in(self, x: Stacked, payoffs: AbstractPayoffs, scale: Scalar) -> Stacked:
        """`motion` in a game whose payoffs were divided by `scale`."""
        return self.motion(x, scale * payoffs.vectors(x), across_lanes(payoffs.mask, x))

    def growth_in(self, log_x: Stacked, payoffs: AbstractPayoffs, scale: Scalar) -> Stacked:
        """ẋ/x in JAX, for a field that keeps faces. It must stay right where x underflows."""
        least = np.sqrt(jnp.finfo(log_x.dtype).tiny)
        x = jnp.maximum(jnp.exp(log_x), least)
        return self.motion_in(x * across_lanes(payoffs.mask, x), payoffs, scale) / x

    def vector_field(self, game: Game, profile: Any) -> Profile:
        """ẋ at a profile, or at each of a batch: one vector per player."""
        instance(game, Game, "game", "qj.Game(payoffs)")
        x = stack(checked_profile(profile, game.shape, "profile"))
        # Normalising before the cast keeps large constants from swamping float32.
        payoffs, scale = game.incentives.normalised()
        x, payoffs, scale, dynamics = on_device((x, payoffs, scale, self))
        return unstack(dynamics.motion_in(x, payoffs, scale), game.shape)

    def _seems_to_keep_faces(self, payoffs: AbstractPayoffs, scale: Scalar) -> bool:
        inner, (faces, dropped) = (
            probes.inner_profiles(payoffs.mask),
            probes.face_profiles(payoffs.mask),
        )
        if is_traced(self):
            return False
        dynamics, mask = on_host(self), payoffs.mask[..., None]
        # The chart is chosen while the program is built, so a traced game gets stand-in payoffs.
        with jax.ensure_compile_time_eval():
            if is_traced(payoffs, scale):
                motions = [
                    dynamics.motion(x, mask + inner[..., ::-1], mask) for x in (inner, faces)
                ]
            else:
                motions = [
                    dynamics.motion_in(x, *on_host((payoffs, scale))) for x in (inner, faces)
                ]
            return not is_traced(motions) and probes.keeps_faces(motions[0], motions[1], dropped)

"""QRD followed to its limit with SciPy in float64. It uses nothing from qrdjax.

The equation ẋ = x^q · (u − mean) is integrated in the game's own time, with the mean written out.
The unknown is log x for q ≥ 1, since probabilities underflow, and x^(1−q) below 1, which reaches 0
at a finite slope and has a unique way back. Nothing is projected: below 1 the solver stops at each
death and each return, and starts again with the new set of live actions.
"""

import itertools

import numpy as np
from scipy.integrate import DOP853
from scipy.optimize import brentq

UNRESOLVED = -1
MAX_STEPS = 20_000
# An event fires this far past its boundary, so that it cannot fire again at once.
OVERSHOOT = 1e-11
# Events are sought at many points of a step: an action can die and return within one.
FRACTIONS = np.linspace(0, 1, 33)


def limits(payoffs, q, starts, tolerance=1e-8):
    """The strict equilibrium that each start reaches, as (starts, players) actions.

    `payoffs` has shape (players, *actions), and `starts` holds one (starts, actions) array per
    player. A start that reaches no strict equilibrium gets a row of UNRESOLVED.
    """
    orbits = Orbits(payoffs, q, tolerance)
    return np.array([orbits.limit(start) for start in np.concatenate(starts, axis=1)])


class Orbits:
    """The orbits of one game under one q. A profile is all the players' vectors, end to end."""

    def __init__(self, payoffs, q, tolerance=1e-8):
        payoffs = np.asarray(payoffs, np.float64)
        self.q, self.tolerance, shape = q, tolerance, payoffs.shape[1:]
        self.first = np.cumsum([0, *shape[:-1]])
        self.places = [at + np.arange(size) for at, size in zip(self.first, shape, strict=True)]
        owner = np.repeat(np.arange(len(shape)), shape)
        self.same_player = (owner[:, None] == owner).astype(float)

        # One row for each player and each choice of the others: where that choice's probabilities
        # are in a profile, and what it pays to each of the player's actions.
        others, pay, leads = [], [], []
        for player, own in enumerate(payoffs):
            others += itertools.product(*self.places[:player], *self.places[player + 1 :])
            rows = np.moveaxis(own - own.max(player, keepdims=True), player, -1)
            pay.append(np.zeros((own.size // shape[player], len(owner))))
            pay[-1][:, self.places[player]] = rows.reshape(-1, shape[player])
            runner_up = np.sort(own, player).take([-2], player) if shape[player] > 1 else -np.inf
            leads.append(own - runner_up)
        self.others, self.pay = np.array(others).T, np.concatenate(pay)
        # Nearer than this to a strict equilibrium, no mixture can cancel a tenth of its least lead.
        self.radius = np.min(leads, axis=0) / (20 * np.ptp(self.pay))

    def limit(self, start):
        for _, x in itertools.islice(self.steps(start), MAX_STEPS):
            actions = tuple(x[places].argmax() for places in self.places)
            if len(actions) - x[self.first + actions].sum() < self.radius[actions]:
                return actions
        return (UNRESOLVED,) * len(self.places)

    def at(self, start, time):
        """The profile at a time."""
        *_, (_, x) = self.steps(start, time)
        return x

    def steps(self, start, end=1e30):
        """The time and the profile after each of the solver's steps."""
        start = np.asarray(start, np.float64)
        if self.q >= 1 and not (start > 0).all():
            raise ValueError("for q ≥ 1 the reference needs starts inside the simplex")
        state, elapsed = np.log(start) if self.q >= 1 else start ** (1 - self.q), 0.0
        while elapsed < end:
            live = self._live(state)
            # Each stretch has its own clock, which keeps short steps possible at late times.
            solver = DOP853(
                lambda _, state, live=live: self._slope(state, live),
                0.0,
                state,
                end - elapsed,
                rtol=self.tolerance / 100,
                atol=self.tolerance,
                first_step=min(0.1, end - elapsed),
            )
            event = None
            while solver.status == "running" and event is None:
                solver.step()
                event = self._event(solver, live) if self.q < 1 else None
                time, state = event or (solver.t, solver.y)
                yield elapsed + time, self._profile(state)
            if event is None and solver.status == "finished":
                return
            elapsed += time

    def _profile(self, state):
        if self.q >= 1:
            # The bounds only matter to trial steps that are far too long, and will be rejected.
            x = np.exp(np.minimum(np.maximum(state, -300 / self.q), 1))
        elif self.q == 0:
            return state  # a little below 0 while an event is sought, so the field stays smooth
        else:
            x = np.minimum(np.maximum(state, 1e-300), 2) ** (1 / (1 - self.q)) + 1e-300
        return x / (x @ self.same_player)

    def _excess(self, x, live):
        """Each action's payoff less its player's mean, weighted by x^q over the live actions."""
        u = x[..., self.others].prod(-2) @ self.pay
        weight = live * x**self.q
        return u - (weight * u) @ self.same_player / (weight @ self.same_player)

    def _slope(self, state, live):
        x = self._profile(state)
        excess = self._excess(x, live)
        return x ** (self.q - 1) * excess if self.q >= 1 else (1 - self.q) * live * excess

    def _live(self, state):
        """Which actions move. Those that have just died are put at exactly 0."""
        if self.q >= 1:
            return np.ones(len(state))
        state[state < 0] = 0
        live, x = (state > 0).astype(float), self._profile(state)
        # Best first, because at q = 0 each one that returns raises the mean.
        while (gain := (1 - live) * self._excess(x, live)).max() > 0:
            live[gain.argmax()] = 1
        return live

    def _event(self, solver, live):
        """The time and state of the first death or return in the last step, if there was one."""
        if solver.status == "failed":
            raise RuntimeError("the reference could not take a step")
        between = solver.dense_output()

        def room(times):
            state = between(times).T
            return np.where(live, state, -self._excess(self._profile(state), live)) + OVERSHOOT

        times = solver.t_old + FRACTIONS * (solver.t - solver.t_old)
        rooms = room(times)
        crossed = np.flatnonzero(rooms[1:].min(1) < 0)
        if not len(crossed):
            return None
        before, after = times[crossed[0] : crossed[0] + 2]
        falling = rooms[crossed[0] + 1] < 0
        time = brentq(lambda time: room(time)[falling].min(), before, after, xtol=1e-14)
        return time, between(time)

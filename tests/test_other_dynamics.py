import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
import scipy.special

import qrdjax as qj
from qrdjax.dynamics import (
    BNN,
    AbstractDynamics,
    BoltzmannQ,
    Custom,
    Logit,
    ReplicatorMutator,
    Smith,
)

A = np.array([[3.0, 0, 1], [0, 2, 0]])
B = np.array([[2.0, 0, 1], [0, 3, 1]])
GAME = qj.Game.bimatrix(A, B)
# The column player never wants its third action, and the rest has one equilibrium, which is mixed.
PENNIES = qj.Game.bimatrix([[3, 0, -1], [0, 2, -1]], [[0, 2, -1], [1, 0, -1]])
PENNIES_EQUILIBRIUM = ([1 / 3, 2 / 3], [0.4, 0.6, 0])
START = ([0.3, 0.7], [0.5, 0.1, 0.4])


def replicator(x, u):
    return x * (u - x @ u)


def relative_replicator(x, u):
    return x * (u - x @ u) / (x @ u)


def noisy(x, u):
    return replicator(x, u + jax.random.normal(jax.random.key(0), u.shape))


def smith(x, u):
    gain = np.maximum(u[:, None] - u, 0)
    return gain @ x - x * gain.sum(0)


def bnn(x, u):
    excess = np.maximum(u - x @ u, 0)
    return excess - x * excess.sum()


def q_replicator(q, rate):
    def rule(x, u):
        weight = np.maximum(x, 0) ** q
        return rate * weight * (u - weight @ u / weight.sum())

    return rule


RULES = {
    "logit": (Logit(0.2), lambda x, u: scipy.special.softmax(u / 0.2) - x),
    "smith": (Smith(), smith),
    "bnn": (BNN(), bnn),
    "mutator": (ReplicatorMutator(0.01), lambda x, u: replicator(x, u) + 0.01 * (1 / len(x) - x)),
    "boltzmann": (BoltzmannQ(0.2), lambda x, u: replicator(x, u - 0.2 * np.log(abs(x)))),
    "custom": (Custom(replicator), replicator),
    "qrd": (qj.QRD([1, 2], rates=[0.5, 3]), (q_replicator(1, 0.5), q_replicator(2, 3))),
}


def reference_field(rule, A=A, B=B):
    first, second = rule if isinstance(rule, tuple) else (rule, rule)
    return lambda t, s: np.concatenate([first(s[:2], A @ s[2:]), second(s[2:], s[:2] @ B)])


def solve(field, start, until, **options):
    options = {"rtol": 1e-9, "atol": 1e-13} | options
    return scipy.integrate.solve_ivp(field, (0, until), np.concatenate(start), "LSODA", **options)


@pytest.mark.parametrize("name", RULES)
def test_vector_field_is_the_textbook_one(name):
    dynamics, rule = RULES[name]
    expected = reference_field(rule)(0, np.concatenate(START))
    np.testing.assert_allclose(
        np.concatenate(dynamics.vector_field(GAME, START)), expected, atol=2e-6
    )


@pytest.mark.parametrize(
    "name",
    [
        name if name in ("boltzmann", "qrd") else pytest.param(name, marks=pytest.mark.slow)
        for name in RULES
    ],
)
def test_trajectory_agrees_with_scipy(name):
    dynamics, rule = RULES[name]
    times = [0.3, 1.0, 6.0]
    expected = solve(reference_field(rule), START, 6, t_eval=times).y.T
    # This orbit of BNN magnifies each step's error about sixty times.
    options = {"tolerance": 1e-7} if name == "bnn" else {}
    found = qj.trajectory(GAME, dynamics, START, times, **options)
    np.testing.assert_allclose(np.hstack(found), expected, atol=3e-5)


@pytest.mark.parametrize("name", RULES)
def test_limits_agree_with_scipy(name):
    dynamics, rule = RULES[name]
    result = qj.basins(GAME, dynamics, starts=40)
    ends = [
        solve(reference_field(rule), s, 2e3, rtol=1e-6).y[:, -1]
        for s in zip(*result.starts, strict=True)
    ]
    np.testing.assert_allclose(np.hstack(result.limits), ends, atol=2e-3)
    kind = {"logit": "quantal", "boltzmann": "quantal", "mutator": "non_nash"}.get(name, "strict")
    assert [attractor.kind for attractor in result.attractors] == [kind] * 2


@pytest.mark.slow
def test_qrd_with_q_on_both_sides_of_one_agrees_with_scipy():
    field = reference_field((q_replicator(0.5, 0.2), q_replicator(2, 1)))
    found = qj.trajectory(GAME, qj.QRD([0.5, 2], rates=[0.2, 1]), START, 1.0)
    np.testing.assert_allclose(np.hstack(found), solve(field, START, 1).y[:, -1], atol=2e-5)


def test_logit_does_not_overflow():
    game = qj.Game.bimatrix([[1000, 1000], [1001, 1001]], np.zeros((2, 2)))
    motion, _ = Logit(1).vector_field(game, ([0.5, 0.5], [0.5, 0.5]))
    np.testing.assert_allclose(motion + 0.5, [0.268941, 0.731059], atol=1e-6)
    raw = Logit(1).motion(np.zeros((1, 2)), np.array([[1000.0, 1001]]), np.ones((1, 2), bool))
    np.testing.assert_allclose(raw[0], [0.268941, 0.731059], atol=1e-6)


@pytest.mark.parametrize("rule", [Logit, BoltzmannQ])
def test_quantal_limits_solve_the_logit_equations(rule):
    def residual(s):
        responses = PENNIES.payoffs[0] @ s[2:] / 0.1, s[:2] @ PENNIES.payoffs[1] / 0.1
        return np.concatenate([scipy.special.softmax(u) for u in responses]) - s

    (limit,) = qj.basins(PENNIES, rule(0.1), starts=64).attractors
    expected = scipy.optimize.fsolve(residual, np.concatenate(PENNIES_EQUILIBRIUM))
    np.testing.assert_allclose(np.concatenate(limit.profile), expected, atol=1e-6)
    assert (limit.kind, limit.share) == ("quantal", 1)


@pytest.mark.parametrize("factor, shift", [(1e-9, 0), (1e9, 0), (1, 1e9)])
@pytest.mark.parametrize(
    "make",
    [
        lambda factor: Logit(0.1 * factor),
        lambda factor: BoltzmannQ(0.01 * factor),
        lambda factor: ReplicatorMutator(0.01 * factor),
        lambda factor: Smith(),
        lambda factor: BNN(),
    ],
)
def test_labels_do_not_depend_on_units(make, factor, shift):
    game = qj.Game.bimatrix(factor * A + shift, factor * B + shift)
    expected = qj.basins(GAME, make(1), starts=300).labels
    np.testing.assert_array_equal(qj.basins(game, make(factor), starts=300).labels, expected)


@pytest.mark.parametrize("factor, shift", [(1, 0), (1e-9, 0), (1, 1e9)])
def test_own_replicator_gives_the_labels_of_qrd(factor, shift):
    game = qj.Game.bimatrix(factor * A + shift, factor * B + shift)
    # Near the boundary, where clipping would kill actions that should come back.
    starts = qj.starts.Sampler(lambda rng, n: [rng.dirichlet([0.1] * m, n) for m in (2, 3)])
    own, builtin = (
        qj.basins(game, rule, 2000, distribution=starts) for rule in (Custom(replicator), qj.QRD(1))
    )
    assert (np.hstack(own.limits) != np.hstack(builtin.limits)).any(1).sum() <= 2


def test_own_replicator_cycles_and_keeps_faces():
    assert qj.basins(PENNIES, Custom(replicator), starts=64).no_limit == 1
    (stuck,) = qj.basins(GAME, Custom(replicator), starts=([1, 0], [0, 1, 0])).attractors
    assert stuck.kind == "non_nash"


def test_rare_mutation_leaves_a_corner_that_selection_alone_would_keep():
    result = qj.basins(GAME, ReplicatorMutator(1e-9), starts=([1, 0], [0, 0, 1]))
    assert result.share_of(([1, 0], [1, 0, 0])) == 1


def test_own_function_is_given_the_true_payoffs():
    game = qj.Game.bimatrix(A + [[50, 20, 90]], B + [[70], [30]])
    expected = solve(reference_field(relative_replicator, *game.payoffs), START, 40).y[:, -1]
    found = qj.trajectory(game, Custom(relative_replicator), START, 40.0)
    np.testing.assert_allclose(np.hstack(found), expected, atol=1e-4)


@pytest.mark.slow
def test_own_function_is_read_afresh_when_a_variable_that_it_uses_changes():
    settings = {}
    dynamics = Custom(lambda x, u: jax.nn.softmax(u / settings["temperature"]) - x)
    for settings["temperature"] in (2.0, 3.0):
        own, builtin = (qj.basins(GAME, d, 8) for d in (dynamics, Logit(settings["temperature"])))
        np.testing.assert_allclose(np.hstack(own.limits), np.hstack(builtin.limits), atol=1e-6)


def test_a_new_dynamic_needs_only_its_motion():
    class Slow(AbstractDynamics):
        def motion(self, x, u, mask):
            return 1e-7 * x * (u - (x * u).sum(1, keepdims=True))

    result = qj.basins(GAME, Slow(), starts=500)
    np.testing.assert_array_equal(result.labels, qj.basins(GAME, qj.QRD(1), starts=500).labels)
    assert "Slow" in repr(result)


class Hasty(eqx.Module):
    rate: jax.Array

    def __call__(self, x, u):
        return self.rate * replicator(x, u)


@pytest.mark.parametrize(
    "make, rule",
    [
        (Logit, lambda p: lambda x, u: scipy.special.softmax(u / p) - x),
        pytest.param(
            lambda p: Custom(Hasty(p)), lambda p: q_replicator(1, p), marks=pytest.mark.slow
        ),
        pytest.param(
            lambda p: Custom(lambda x, u: p * replicator(x, u)),
            lambda p: q_replicator(1, p),
            marks=pytest.mark.slow,
        ),
    ],
)
def test_gradient_reaches_the_parameter(make, rule):
    slope = jax.jit(jax.grad(lambda p: qj.trajectory(GAME, make(p), START, 1.0)[0][0]))(0.5)
    ahead, behind = (solve(reference_field(rule(p)), START, 1).y[0, -1] for p in (0.501, 0.499))
    assert slope == pytest.approx((ahead - behind) / 0.002, rel=2e-3)


def test_own_function_is_charted_alike_in_a_traced_game():
    @jax.jit
    def chart_of(payoffs):
        return Custom(Hasty(np.float64(2))).chart(
            *qj.Game(payoffs).incentives.normalised(), keep_time=True
        )[0]

    concrete = Custom(Hasty(np.float64(2))).chart(*GAME.incentives.normalised(), keep_time=True)[0]
    assert type(chart_of(GAME.payoffs)) is type(concrete)


@pytest.mark.parametrize(
    "run, message",
    [
        (lambda: Logit(0), "temperature must be above 0"),
        (lambda: BoltzmannQ(np.nan), "temperature must be finite"),
        (lambda: ReplicatorMutator(-1), "mutation must be above 0"),
        (lambda: qj.basins(GAME, Logit([1, 2, 3])), "3 entries, but there are 2 players"),
        (lambda: qj.basins(GAME, BoltzmannQ(1), ([1, 0], START[1])), "probability above 0"),
        (lambda: Custom(3), "callable"),
        (lambda: Custom(replicator, rests_at="home"), "rests_at"),
        (lambda: qj.basins(GAME, Custom(lambda x, u: x @ u)), "one number per action"),
        (lambda: qj.basins(GAME, Custom(lambda x: x)), r"f\(x, u\)"),
        (lambda: qj.basins(GAME, Custom(lambda x, u: x * u)), "conserve probability"),
        (lambda: qj.basins(GAME, Custom(lambda x, u: u - u.mean())), "leaves the simplex"),
        (lambda: qj.basins(GAME, Custom(lambda x, u: jnp.log(-x))), "NaN"),
        (lambda: qj.basins(GAME, Custom(smith)), "jax.numpy"),
        (lambda: qj.basins(GAME, Custom(noisy)), "draw random numbers"),
        (
            lambda: jax.grad(lambda p: qj.apoa(GAME, Custom(lambda *a: p * replicator(*a))))(1.0),
            "Equinox module",
        ),
    ],
)
def test_bad_input_is_refused(run, message):
    with pytest.raises(ValueError, match=message):
        run()


def first_passage(field, start, limit, epsilon, max_step):
    near = lambda t, s: abs(s - limit).max() - epsilon
    near.terminal = True
    return solve(field, start, 1e9, events=near, max_step=max_step).t_events[0][0]


@pytest.mark.parametrize(
    "name, game, epsilon",
    [
        ("qrd", GAME, 1e-4),
        ("logit", GAME, 1e-3),
        ("logit", PENNIES, 1e-2),  # a spiral, which may pass through the ball before it stays
        pytest.param("bnn", GAME, 1e-4, marks=pytest.mark.slow),
        pytest.param("smith", GAME, 1e-6, marks=pytest.mark.slow),
        pytest.param("boltzmann", PENNIES, 1e-3, marks=pytest.mark.slow),
    ],
)
def test_arrival_times_agree_with_scipy_events(name, game, epsilon):
    dynamics, rule = RULES[name]
    result = qj.basins(game, dynamics, starts=12)
    field, starts = reference_field(rule, *game.payoffs), zip(*result.starts, strict=True)
    pairs = zip(starts, np.hstack(result.limits), strict=True)
    # SciPy looks for events only at the ends of its steps, and so would miss a spiral's graze.
    max_step = 0.02 if game is PENNIES else np.inf
    expected = [first_passage(field, start, limit, epsilon, max_step) for start, limit in pairs]
    rtol = 1e-3 if epsilon > 1e-6 else 5e-3  # the least ε is only 8 times float32's spacing
    np.testing.assert_allclose(result.arrival_times(epsilon), expected, rtol=rtol)


def test_arrival_is_at_once_inside_the_ball_and_never_without_a_limit():
    starts = ([[1 / 3, 2 / 3], [0.5, 0.5]], [[0.4, 0.6, 0], [0.3, 0.3, 0.4]])
    result = qj.basins(PENNIES, Custom(replicator), starts)
    np.testing.assert_array_equal(result.arrival_times(1e-3), [0, np.nan])
    with pytest.raises(ValueError, match="epsilon must be at least"):
        result.arrival_times(0)


def test_arrival_on_a_continuum_is_at_each_starts_own_limit():
    # Only the row player cares, so its odds grow like e^t and the column player stays put.
    game = qj.Game.bimatrix([[1, 1, 1], [0, 0, 0]], np.zeros((2, 3)))
    result = qj.basins(game, Custom(replicator), starts=50)
    expected = scipy.special.logit(0.999) - scipy.special.logit(result.starts[0][:, 0])
    np.testing.assert_allclose(result.arrival_times(1e-3), expected, rtol=1e-3)

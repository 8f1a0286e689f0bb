"""Games of one population: their welfare, their optimum and their basins."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.optimize import minimize
from scipy.special import softmax

import qrdjax as qj
from qrdjax._arrays import on_device
from qrdjax.games._payoffs import Outlook

HAWK_DOVE = np.array([[-1.0, 2], [0, 1]])
STAG_HUNT = np.array([[5.0, 0], [4, 2]])
# With p hawks, welfare is 1 + 2p − 6p², which is greatest at p = 1/6.
COSTLY_FIGHTS = np.array([[-3.0, 4], [0, 1]])


def divide_the_dollar(demands, total):
    demands = np.array(demands)
    return qj.Game.one_population(demands[:, None] * (demands[:, None] + demands <= total))


def test_shape_payoffs_and_welfare():
    game = qj.Game.one_population(HAWK_DOVE, actions=[["hawk", "dove"]])
    assert game.shape == (2,) and game.is_one_population
    assert not qj.Game.symmetric(HAWK_DOVE).is_one_population
    np.testing.assert_array_equal(game.payoffs, [HAWK_DOVE])
    np.testing.assert_allclose(game.welfare([[[0.5, 0.5], [1, 0]]]), [0.5, -1])


def test_own_welfare_is_a_matrix():
    game = qj.Game.one_population(HAWK_DOVE, welfare=COSTLY_FIGHTS)
    assert game.welfare([[0.5, 0.5]]) == pytest.approx(0.5)
    assert game.optimum == pytest.approx(7 / 6)
    with pytest.raises(ValueError, match=r"welfare must have the shape of A, \(2, 2\)"):
        qj.Game.one_population(HAWK_DOVE, welfare=[1, 2])
    with pytest.raises(ValueError, match="A must be a square matrix"):
        qj.Game.one_population(np.eye(2, 3))


def test_transfers_change_incentives_and_not_welfare():
    game = qj.Game.one_population(COSTLY_FIGHTS).with_transfers([[10, 11]])
    np.testing.assert_allclose(game.payoffs[0], COSTLY_FIGHTS + [[10], [11]])
    assert game.welfare([[0.5, 0.5]]) == pytest.approx(0.5)
    assert game.optimum == pytest.approx(7 / 6)


def test_the_field_survives_a_large_constant_through_jit():
    x = np.array([0.3, 0.7])
    field = jax.jit(lambda game: qj.QRD(1).vector_field(game, [x])[0])
    expected = x * (HAWK_DOVE @ x - x @ HAWK_DOVE @ x)
    np.testing.assert_allclose(field(qj.Game.one_population(HAWK_DOVE + 1e9)), expected, 1e-5)


@settings(max_examples=40)
@given(seed=st.integers(0, 2**31), actions=st.integers(1, 6), ties=st.booleans())
def test_optimum_matches_a_multistart_search(seed, actions, ties):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(actions, actions)) - np.eye(actions)
    A = A.round() if ties else A
    search = lambda start: (
        minimize(
            lambda x: (-x @ A @ x, -(A + A.T) @ x),
            start,
            jac=True,
            bounds=[(0, 1)] * actions,
            constraints={"type": "eq", "fun": lambda x: x.sum() - 1},
            tol=1e-12,
        ).fun
    )
    starts = np.vstack([np.eye(actions), rng.dirichlet(np.full(actions, 0.5), 20)])
    game = qj.Game.one_population(A)
    assert game.optimum == pytest.approx(-min(map(search, starts)), abs=1e-6)
    low, high = game.social.total_bounds()
    assert low - 1e-12 <= game.welfare([starts]).min() and game.optimum <= high + 1e-12


def test_optimum_of_a_graph_is_set_by_its_largest_clique():
    # Motzkin and Straus: it is 1 − 1/ω. Here i and j are joined unless i ≡ j (mod 5).
    remainders = np.arange(14) % 5
    assert qj.Game.one_population(remainders[:, None] != remainders).optimum == pytest.approx(0.8)


def test_optimum_under_jit_vmap_and_grad():
    optimum = jax.jit(jax.vmap(jax.value_and_grad(lambda A: qj.Game.one_population(A).optimum)))
    games = np.array([COSTLY_FIGHTS, STAG_HUNT, np.zeros((2, 2)), [[np.nan, 0], [0, 1]]])
    values, gradients = optimum(games)
    np.testing.assert_allclose(values[:3], [7 / 6, 5, 0], 1e-6)
    np.testing.assert_allclose(gradients[0], np.outer([1, 5], [1, 5]) / 36, 1e-5)
    np.testing.assert_allclose(gradients[1], [[1, 0], [0, 0]], atol=1e-6)
    assert gradients[2].sum() == pytest.approx(1)
    assert np.isnan(values[3]) and np.isnan(gradients[3]).all()


def test_optimum_past_the_limit_is_known_only_if_attained_or_given():
    assert qj.Game.one_population(np.diag(np.arange(30))).optimum == 29
    assert qj.Game.one_population(1 - np.eye(15)).optimum is None
    assert qj.Game.one_population(1 - np.eye(15), optimum=14 / 15).optimum == 14 / 15


@pytest.mark.parametrize("ratios_fall", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_certified_states_keep_their_best_reply(seed, ratios_fall):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(4, 4)) + 1.5 * np.eye(4)
    payoffs = qj.Game.one_population(A).incentives.normalised()[0]
    x = rng.dirichlet(np.ones(4), 300).T

    def ratio_bound(chosen):
        weight = (chosen * x).sum(1, keepdims=True)
        return (x if ratios_fall else 1 - weight + 0 * x) / weight

    judge = lambda x: on_device(payoffs.certificate())(
        x, payoffs.vectors(x), Outlook(ratios_fall, ratio_bound)
    )
    proved, (action,) = map(np.asarray, jax.jit(judge)(x[None]))
    assert proved.sum() >= 30
    x, action = x[:, proved], action[proved]
    if ratios_fall:
        slope = lambda _, z: (A @ softmax(z.reshape(4, -1), 0)).ravel()
        scores = solve_ivp(slope, (0, 50), np.log(x).ravel(), rtol=1e-9, atol=1e-9).y
        later = softmax(scores.reshape(4, len(action), -1), 0)
    else:
        # All that is promised is that the action's weight rises: the rest may go anywhere.
        weight = x[action, np.arange(len(action))][:, None]
        later = weight * np.eye(4)[:, action, None] + (1 - weight) * np.eye(4)[:, None]
    assert (np.tensordot(A, later, 1).argmax(0) == action[:, None]).all()


@pytest.mark.parametrize("q", [0, 1])
def test_hawk_dove_has_one_mixed_attractor(q):
    result = qj.basins(qj.Game.one_population(HAWK_DOVE), qj.QRD(q), starts=500)
    (attractor,) = result.attractors
    assert attractor.kind == "mixed" and attractor.share == 1
    np.testing.assert_allclose(attractor.profile, [[0.5, 0.5]], atol=1e-9)
    assert result.apoa == pytest.approx(2)


def test_hawk_dove_between_two_populations_ends_in_the_asymmetric_corners():
    result = qj.basins(qj.Game.symmetric(HAWK_DOVE), qj.QRD(1), starts=10_000)
    assert len(result.attractors) == 2
    for corner in np.eye(2), np.eye(2)[::-1]:
        assert result.share_of(corner) == pytest.approx(0.5, abs=0.02)


def test_stag_hunt_splits_at_its_mixed_equilibrium():
    result = qj.basins(qj.Game.one_population(STAG_HUNT), qj.QRD(1), starts=10_000)
    assert result.share_of([[0, 1]]) == pytest.approx(2 / 3, abs=0.02)
    np.testing.assert_array_equal(result.limits[0][:, 1], result.starts[0][:, 0] < 2 / 3)


def test_a_cycle_of_saddles_has_no_limit():
    game = qj.Game.one_population([[0, -2, 1], [1, 0, -2], [-2, 1, 0]])
    result = qj.basins(game, qj.QRD(1), starts=([[0.5, 0.3, 0.2]],))
    assert result.no_limit == 1 and not result.attractors


def test_divide_the_dollar_with_three_demands():
    result = qj.basins(divide_the_dollar([2, 3, 4], 6), qj.QRD(1), starts=50_000)
    assert result.share_of([[0, 1, 0]]) == pytest.approx(0.720, abs=0.008)
    assert result.share_of([[0.5, 0, 0.5]]) == pytest.approx(0.280, abs=0.008)


@pytest.mark.parametrize(
    ("demands", "shares"),
    [
        (range(1, 10), [0.615, 0.276, 0.092, 0.016, 0.0006]),
        (range(11), [0.606, 0.282, 0.094, 0.017, 0.0007]),
    ],
)
def test_divide_the_dollar(demands, shares):
    """Skyrms's game (1996). The shares come from 50,000 orbits of a plain Runge–Kutta solver."""
    result = qj.basins(divide_the_dollar(demands, 10), qj.QRD(1), starts=20_000)
    assert result.unresolved + result.no_limit < 1e-3
    for modest, share in zip([5, 4, 3, 2, 1], shares, strict=True):
        # The modest demand always succeeds, and the greedy one earns as much.
        x = np.zeros(len(demands))
        x[demands.index(modest)] += modest / (10 - modest)
        x[demands.index(10 - modest)] += 1 - modest / (10 - modest)
        stderr = np.sqrt(share * (1 - share) * (1 / 20_000 + 1 / 50_000))
        assert result.share_of([x]) == pytest.approx(share, abs=3.5 * stderr)

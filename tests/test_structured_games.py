"""Polymatrix and congestion games, against dense tables built here from their definitions."""

import itertools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import qrdjax as qj
from qrdjax._arrays import on_device
from qrdjax.games._payoffs import Outlook
from qrdjax.games._profiles import stack

SEEDS = st.integers(0, 2**31)
STAG_HUNT = np.array([[5.0, 0], [3, 2]])


def ring(players):
    return [(k, (k + 1) % players) for k in range(players)]


def table_of(shape, pay):
    """The dense array of a function from pure actions to every player's payoff."""
    rows = np.array([pay(actions) for actions in np.ndindex(*shape)], float)
    return rows.T.reshape(len(shape), *shape)


def random_polymatrix(rng):
    shape = tuple(rng.integers(1, 4, rng.integers(2, 5)).tolist())
    arcs = [arc for arc in itertools.permutations(range(len(shape)), 2) if rng.random() < 0.6]
    matrices = {
        (k, j): rng.normal(size=(shape[k], shape[j])) + rng.choice([0, 30, -30])
        for k, j in arcs or [(1, 0)]
    }

    def pay(a):
        paid = lambda k: sum(M[a[k], a[j]] for (i, j), M in matrices.items() if i == k)
        return [paid(k) for k in range(len(shape))]

    table = table_of(shape, pay)
    return qj.games.polymatrix(matrices, shape=shape), table, table.sum(0)


def random_network(rng):
    players, actions = rng.integers(2, 6), rng.integers(1, 4)
    edges = [pair for pair in itertools.combinations(range(players), 2) if rng.random() < 0.6]
    edges = [tuple(rng.permutation(edge)) for edge in edges or [(0, 1)]]
    weights = rng.normal(0.5, 1, len(edges))
    stage = rng.normal(size=(actions, actions)) + 2 * np.eye(actions) + rng.choice([0, 30])

    def pay(a):
        paid = np.zeros(players)
        for (k, j), weight in zip(edges, weights, strict=True):
            paid[[k, j]] += weight * stage[[a[k], a[j]], [a[j], a[k]]]
        return paid

    table = table_of((actions,) * players, pay)
    game = qj.games.network_coordination(edges, stage, weights=weights, players=players)
    return game, table, table.sum(0)


def random_congestion(rng):
    players, resources = rng.integers(1, 5), rng.integers(1, 5)
    route = lambda: np.flatnonzero(rng.random(resources) < 0.5).tolist()
    kinds = [[route() for _ in range(rng.integers(1, 4))] for _ in range(rng.integers(1, 4))]
    if rng.random() < 0.2:
        kinds = [[[resource] for resource in range(resources)]]
    menus = [kinds[rng.integers(len(kinds))] for _ in range(players)]
    slopes, intercepts = rng.exponential(size=resources), rng.normal(size=resources)
    intercepts = intercepts + rng.choice([0, 30])
    tolls, toll_slopes = rng.normal(size=(2, resources)) * (tolled := rng.random() < 0.5)

    def pay(a, charged):
        taken = [menu[i] for menu, i in zip(menus, a, strict=True)]
        loads = np.bincount(np.array(sum(taken, []), int), minlength=resources)
        costs = slopes * loads + intercepts + charged * (tolls + toll_slopes * (loads - 1))
        return [-costs[route].sum() for route in taken]

    shape = tuple(map(len, menus))
    charges = {"tolls": tolls, "toll_slopes": toll_slopes} if tolled else {}
    strategies = kinds[0] if len(kinds) == 1 else menus
    game = qj.games.congestion(strategies, slopes, intercepts, players=players, **charges)
    return game, table_of(shape, lambda a: pay(a, 1)), table_of(shape, lambda a: pay(a, 0)).sum(0)


BUILDERS = pytest.mark.parametrize("build", [random_polymatrix, random_network, random_congestion])


def random_profile(rng, shape, size, concentration=1.0):
    return tuple(rng.dirichlet(np.full(count, concentration), size) for count in shape)


def full_vectors(payoffs, x):
    return payoffs.mask[..., None] * (payoffs.vectors(x) + payoffs.baseline(x)[:, None])


def close(actual, expected, tolerance=1e-9):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


@BUILDERS
@settings(max_examples=100)
@given(seed=SEEDS)
def test_agrees_with_its_dense_form(build, seed):
    rng = np.random.default_rng(seed)
    game, table, welfare = build(rng)
    dense = qj.Game(table, welfare=welfare)
    profile = random_profile(rng, game.shape, 3)
    x, transfers = stack(profile), [rng.normal(rng.choice([0, 50]), 1, m) for m in game.shape]
    for ours, theirs in (game, dense), [g.with_transfers(transfers) for g in (game, dense)]:
        close(ours.payoffs, theirs.payoffs)
        close(full_vectors(ours.incentives, x), full_vectors(theirs.incentives, x))
        close(ours.welfare(profile), dense.welfare(profile))
        close(ours.optimum, welfare.max())
        low, high = ours.social.total_bounds()
        assert low <= welfare.min() + 1e-9 and high >= welfare.max() - 1e-9

        payoffs, scale = ours.incentives.normalised()
        close(scale * full_vectors(payoffs, x), full_vectors(theirs.incentives, x))
        assert abs(payoffs.vectors(x)).max() <= 1 + 1e-9
        assert not payoffs.vectors(x)[~payoffs.mask].any()


@BUILDERS
@pytest.mark.parametrize("seed", [3, 4])
def test_jax_agrees_with_numpy(build, seed):
    rng = np.random.default_rng(seed)
    game, table, welfare = build(rng)
    profile = random_profile(rng, game.shape, 3)

    @jax.jit
    def facts(game):
        field = qj.QRD(1).vector_field(game, profile)
        return game.payoffs, game.welfare(profile), game.optimum, stack(field)

    x, u = stack(profile), qj.Game(table).incentives.vectors(stack(profile))
    field = x * (u - (x * u).sum(1, keepdims=True))
    expected = table, game.welfare(profile), welfare.max(), field
    for ours, theirs in zip(facts(game), expected, strict=True):
        close(ours, theirs, 1e-4)


def test_sparse_graphs_and_many_actions_agree_with_the_adjacency_matrix():
    rng = np.random.default_rng(0)
    stage, weights = rng.normal(size=(9, 9)), rng.normal(size=200)
    game = qj.games.network_coordination(ring(200), stage, weights=weights)
    payoffs, scale = game.incentives.normalised()
    adjacency = np.roll(np.diag(weights), 1, 1)
    x = stack(random_profile(rng, game.shape, 2))
    expected = np.einsum("kl,ij,ljn->kin", adjacency + adjacency.T, stage, x)
    assert payoffs.adjacency is None
    close(scale * full_vectors(payoffs, x), expected)
    close(scale * jax.jit(full_vectors)(payoffs, x), expected, 1e-4)


@BUILDERS
@settings(max_examples=100)
@given(seed=SEEDS)
def test_exposure_bounds_how_far_any_lead_moves(build, seed):
    rng = np.random.default_rng(seed)
    payoffs = build(rng)[0].incentives.normalised()[0]
    x, y = (stack(random_profile(rng, payoffs.shape, 50, 0.2)) for _ in range(2))
    change = np.where(payoffs.mask[..., None], payoffs.vectors(x) - payoffs.vectors(y), np.nan)
    moved = np.nanmax(change, 1) - np.nanmin(change, 1)
    assert (moved <= payoffs.exposure(abs(x - y).sum(1) / 2) + 1e-12).all()


def mixed_sizes():
    rng = np.random.default_rng(1)
    shape = (2, 3, 3, 2)
    matrix = lambda k, j: rng.normal(0, 0.4, (shape[k], shape[j])) + np.eye(shape[k], shape[j])
    return qj.games.polymatrix({arc: matrix(*arc) for e in ring(4) for arc in (e, e[::-1])})


def two_commodities():
    menus = [[[0], [1, 2]], [[0, 3], [1], [2]]] * 2
    return qj.games.congestion(menus, [1.0, 0.7, 0.9, 0.2], [0.3, 0.0, 0.45, 0.1])


def weighted_ring():
    return qj.games.network_coordination(ring(4), [[1, 0], [0.2, 1.3]], weights=[1, 2, 1.4, -0.3])


@pytest.mark.parametrize("build", [mixed_sizes, two_commodities, weighted_ring])
@pytest.mark.parametrize("q", [0, 0.5, 1, 2])
def test_certified_starts_end_where_certified(build, q):
    game = build()
    x = stack(random_profile(np.random.default_rng(0), game.shape, 20_000, 0.15))
    certificate = on_device(game.incentives.normalised()[0].certificate())
    judge = eqx.filter_jit(lambda certificate, x: certificate(x, x, Outlook(False, None)))
    proved, actions = map(np.asarray, judge(certificate, x))
    # Those furthest from their corner are the hardest.
    lanes = np.flatnonzero(proved)[np.argsort(x.max(1).prod(0)[proved])[:100]]
    assert len(lanes) >= 30
    x, dense = x[..., lanes], qj.Game(game.payoffs).incentives
    corner = np.arange(x.shape[1])[:, None] == actions[:, None, lanes]
    for _ in range(300):
        u = np.where(dense.mask[..., None], dense.vectors(x), -np.inf)
        assert (u.argmax(1) == corner.argmax(1)).all()
        motion = qj.QRD(q).motion(x, dense.vectors(x), dense.mask[..., None])
        x = np.maximum(x + 0.02 * motion, 0)
        x /= x.sum(1, keepdims=True)


@pytest.mark.parametrize(
    ("build", "q"),
    [
        (mixed_sizes, 1),
        (two_commodities, 1),
        pytest.param(mixed_sizes, 0, marks=pytest.mark.slow),
        pytest.param(two_commodities, 0, marks=pytest.mark.slow),
        pytest.param(weighted_ring, 0.5, marks=pytest.mark.slow),
        pytest.param(weighted_ring, 2, marks=pytest.mark.slow),
    ],
)
def test_starts_reach_the_limits_of_the_dense_form(build, q):
    game = build()
    dense = qj.Game(game.payoffs, costs=game.costs)
    ours, theirs = (qj.basins(g, qj.QRD(q), starts=1000, tolerance=1e-5) for g in (game, dense))
    assert len(ours.attractors) > 1 and ours.unresolved == 0
    same = (abs(stack(ours.limits) - stack(theirs.limits)) < 1e-6).all((0, 1))
    assert same.mean() >= 0.998
    assert ours.apoa == pytest.approx(theirs.apoa, abs=2e-3)


@pytest.mark.parametrize(
    "build",
    [
        lambda shift: qj.games.network_coordination(ring(5), STAG_HUNT + shift),
        lambda shift: qj.games.polymatrix({(0, 1): np.eye(2, 3) + shift, (1, 0): np.eye(3, 2)}),
        lambda shift: qj.games.congestion([[0], [1]], [1, 2], [shift + 1, shift], players=5),
        lambda shift: qj.games.congestion([[0, 2], [1, 2]], [1, 2, shift], players=5),
        lambda shift: qj.games.pigou(5, tolls=shift),
        lambda shift: qj.games.pigou(5).with_transfers([[shift, shift + 1]] * 5),
    ],
)
def test_large_constants_survive_jit(build):
    profile = random_profile(np.random.default_rng(0), build(0).shape, 2)
    field = jax.jit(lambda game: stack(qj.QRD(1).vector_field(game, profile)))
    close(field(build(1e9)), field(build(0.0)), 1e-5)


def test_pigou_and_braess_have_their_textbook_costs():
    pigou, braess = qj.games.pigou(50), qj.games.braess(50)
    assert pigou.costs and pigou.actions[49] == ("narrow", "wide")
    assert pigou.welfare([[1, 0]] * 50) / pigou.optimum == pytest.approx(4 / 3)
    assert braess.welfare([[0, 0, 1]] * 50) / braess.optimum == pytest.approx(4 / 3)
    assert qj.nash_gap(braess, [[0, 0, 1]] * 50) == pytest.approx(0, abs=1e-6)
    split = [[1, 0], [0, 1]] * 25
    without = qj.games.braess(50, shortcut=False)
    assert without.welfare(split) == pytest.approx(-75) == without.optimum
    assert qj.nash_gap(without, split) == pytest.approx(0, abs=1e-6)
    assert qj.games.pigou().shape == (2,) * 4 and qj.games.braess().shape == (3,) * 4


def test_marginal_cost_tolls_make_the_optimum_an_equilibrium():
    split = [[1, 0], [0, 1]] * 25
    tolled = qj.games.pigou(50, toll_slopes=[1 / 50, 0])
    assert qj.nash_gap(qj.games.pigou(50), split) > 0.4
    assert qj.nash_gap(tolled, split) == pytest.approx(0, abs=1e-6)
    assert tolled.welfare(split) == pytest.approx(-37.5) == tolled.optimum


def test_loads():
    game = qj.games.braess(3)
    close(game.loads([[1, 0, 0], [0, 0, 1], [0, 0.5, 0.5]]), [2.5, 1, 0.5, 2, 1.5])
    batch = [np.eye(2), np.eye(3)[:2], np.eye(2), np.eye(3)[1:]]
    close(two_commodities().loads(batch), [[3, 1, 0, 1], [0, 3, 3, 0]])
    with pytest.raises(ValueError, match="only a congestion game"):
        weighted_ring().loads([[1, 0]] * 4)


def test_optimum_of_large_games():
    assert qj.games.network_coordination(ring(100), STAG_HUNT).optimum == 1000
    assert qj.games.network_coordination(ring(101), 1 - np.eye(2)).optimum is None
    assert qj.games.network_coordination(ring(101), 1 - np.eye(2), optimum=200).optimum == 200
    # Twenty like machines: ten carry 3 players and ten carry 2.
    machines = qj.games.congestion([[r] for r in range(20)], np.ones(20), players=50)
    assert machines.optimum == pytest.approx(-(10 * 9 + 10 * 4))
    assert qj.games.congestion(ring(20), np.ones(20), players=50).optimum is None
    with pytest.raises(ValueError, match="limit"):
        _ = machines.payoffs


def test_bounds_of_a_large_network_hold_and_are_attained():
    game = qj.games.network_coordination(ring(100), STAG_HUNT, weights=np.arange(100))
    low, high = game.social.total_bounds()
    assert low == pytest.approx(game.welfare([[1, 0], [0, 1]] * 50))
    assert high == pytest.approx(game.welfare([[1, 0]] * 100))


def test_optimum_has_derivatives():
    network = lambda w: qj.games.network_coordination(ring(100), [[1, 0], [0, w]]).optimum
    close(jax.jit(jax.value_and_grad(network))(3.0), (600, 200), 1e-6)
    # The least cost has 25 players on each of the four outer links.
    routes = [[0, 1], [2, 3], [0, 4, 3]]
    roads = lambda a, b: qj.games.congestion(routes, a, b, players=50).optimum
    slopes, intercepts = jnp.array([0.02, 0, 0, 0.02, 0]), jnp.array([0, 1, 1, 0, 0.1])
    value, gradient = jax.jit(jax.value_and_grad(roads, (0, 1)))(slopes, intercepts)
    close(value, -75, 1e-5)
    close(gradient, [[-625] * 4 + [0], [-25] * 4 + [0]], 1e-5)


def test_an_optimum_that_cannot_be_proved_is_nan_when_traced():
    optimum = lambda w: qj.games.network_coordination(ring(101), [[0, w], [w, 0]]).optimum
    assert np.isnan(jax.jit(jax.value_and_grad(optimum))(1.0)).all()


def test_welfare_has_the_derivative_of_unavoidable_costs():
    welfare = lambda a, b: qj.games.congestion([[0, 1], [0]], a, b, players=2).welfare(np.eye(2))
    close(jax.jit(jax.grad(welfare, (0, 1)))(np.ones(2), np.ones(2)), [[-4, -1], [-2, -1]], 1e-6)


@pytest.mark.parametrize(
    ("build", "bad"),
    [
        (lambda v: qj.games.network_coordination(ring(3), weights=v), np.inf),
        (lambda v: qj.games.polymatrix({(0, 1): [[v, 0], [0, 1]], (1, 2): np.eye(2)}), np.nan),
        (lambda v: qj.games.congestion([[0], [1]], [v, 1], players=3), -1.0),
        (lambda v: qj.games.congestion([[0], [1]], [1, 1], [v, 1], players=3), np.nan),
    ],
)
def test_a_bad_traced_value_gives_nan(build, bad):
    welfare = lambda v: build(v).welfare([[0.5, 0.5]] * 3)
    assert np.isnan(jax.jit(jax.value_and_grad(welfare))(bad)).all()


def test_a_stage_game_lends_its_payoffs_and_names():
    stage = qj.Game.symmetric(STAG_HUNT, actions=[["stag", "hare"]] * 2)
    game = qj.games.network_coordination({(0, 1)}, stage, players=["Ann", "Bo"])
    close(game.payoffs, stage.payoffs)
    assert game.actions == stage.actions and game.players == ("Ann", "Bo")


NETWORK, POLYMATRIX = "network_coordination", "polymatrix"


@pytest.mark.parametrize(
    ("name", "arguments", "options", "message"),
    [
        (NETWORK, [[(0, 1), (1, 0)]], {}, "players 0 and 1 more than once"),
        (NETWORK, [[(2, 2)]], {}, "different players"),
        (NETWORK, [[(0, -1)]], {}, "whole numbers from 0"),
        (NETWORK, [[(0, 1.5)]], {}, "whole numbers from 0"),
        (NETWORK, [[(0, 10**9)]], {}, "whole numbers from 0"),
        (NETWORK, [[("a", "b")]], {}, "edges must hold real numbers"),
        (NETWORK, [[]], {}, "one or more pairs"),
        (NETWORK, [np.eye(3)], {}, "one or more pairs"),
        (NETWORK, [[(0, 5)]], {"players": 5}, "count from 0 to 4"),
        (NETWORK, [ring(3)], {"weights": [1, 2]}, "one per edge, 3 in all"),
        (NETWORK, [ring(3), np.eye(2, 3)], {}, "stage must be a square matrix"),
        (NETWORK, [ring(3), qj.Game.common_interest(STAG_HUNT)], {}, "stage must be symmetric"),
        (POLYMATRIX, [[np.eye(2)]], {}, "must be a dict"),
        (POLYMATRIX, [{(0, 1): np.eye(2), (1, 0): np.eye(3, 2)}], {}, "player 1 3 actions"),
        (POLYMATRIX, [{(0, 2): np.eye(2)}], {}, "player 1 is in no pair"),
        (POLYMATRIX, [{(0, 2): np.eye(2)}], {"shape": (2, 2)}, "only 2 players"),
        (POLYMATRIX, [{(0, 1): [1, 2]}], {}, r"matrices\[0, 1\] must be a matrix"),
        ("congestion", [[[0], [1]], [1, 1]], {}, "players is needed"),
        ("congestion", [[0, 1], [1, 1]], {"players": 2}, "lists of resources"),
        ("congestion", [[], [1, 1]], {"players": 2}, "needs a strategy"),
        ("congestion", [[[0], [2]], [1, 1]], {"players": 2}, r"strategies\[1\].*between 0 and 1"),
        ("congestion", [[[0, 0]], [1, 1]], {"players": 2}, "resource 0 more than once"),
        ("congestion", [[[[0]], [1]], [1, 1]], {}, r"strategies\[1\]\[0\] must be a list"),
        ("congestion", [[[[0]], [[1]]], [1, 1]], {"players": 3}, "lists for 2"),
        ("congestion", [[[0]], [-1]], {"players": 2}, "slopes must be at least 0"),
        ("pigou", [], {"tolls": [1, 2, 3]}, "one per resource, 2 in all"),
        ("pigou", [0], {}, "players must be between"),
        ("braess", [10**9], {}, "players must be between"),
    ],
)
def test_bad_input_is_named(name, arguments, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(qj.games, name)(*arguments, **options)

"""The dense and diagonal constructors, the paper's families, welfare and transfers."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import qrdjax as qj
from qrdjax.games._profiles import stack

S = np.array([[5.0, 0], [3, 2]])
A, B = np.array([[3.0, 0, 1], [0, 2, 0]]), np.array([[2.0, 0, 1], [0, 3, 1]])
X, Y = np.array([0.3, 0.7]), np.array([0.6, 0.4])
SEEDS = st.integers(0, 2**31)


def close(actual, expected, tolerance=1e-9):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def field(game):
    return jnp.stack(qj.QRD(1).vector_field(game, (X, Y)))


@settings(max_examples=100)
@given(data=st.data(), shape=arrays.array_shapes(max_dims=3, max_side=3))
def test_payoffs_come_back_exactly(data, shape):
    shift = data.draw(st.sampled_from([0, 0.1, -7, 1e9, -1e15]))
    numbers = st.floats(-1e3, 1e3, allow_subnormal=False)
    table = data.draw(arrays.arrays(float, (len(shape), *shape), elements=numbers)) + shift
    game = qj.Game(table)
    assert game.shape == shape
    np.testing.assert_array_equal(game.payoffs, table)


def test_layouts():
    cube = np.arange(12).reshape(2, 3, 2)
    for game, expected in [
        (qj.Game.bimatrix(A.tolist(), jnp.asarray(B)), [A, B]),
        (qj.Game.symmetric(S.astype(int)), [S, S.T]),
        (qj.Game.common_interest(cube), [cube] * 3),
        (qj.games.diagonal([1, 2, 3]), [np.diag([1, 2, 3])] * 2),
        (qj.games.coordination(3, -2), [[[1, 0], [-2, 3]], [[1, -2], [0, 3]]]),
        (qj.games.identical_interest(3, -2), [[[1, 0], [-2, 3]]] * 2),
    ]:
        np.testing.assert_array_equal(game.payoffs, expected)


def test_a_game_keeps_its_own_copy():
    table = np.array([A, B])
    game = qj.Game(table)
    table[:] = 0
    np.testing.assert_array_equal(game.payoffs, [A, B])


def test_names():
    game = qj.Game.bimatrix(A, B, players=["Row", ""], actions=[["T", "B"], ["L", "", 7]])
    assert game.players == ("Row", "Player 2")
    assert game.actions == (("T", "B"), ("L", "2", "7"))


@given(seed=SEEDS, shape=arrays.array_shapes(min_dims=3, max_dims=3, max_side=3))
def test_welfare_is_the_expected_sum_or_the_given_table(seed, shape):
    rng = np.random.default_rng(seed)
    table, own = rng.normal(20, 1, (3, *shape)), rng.normal(size=shape)
    profile = [rng.dirichlet(np.ones(count), 4) for count in shape]
    for game, welfare in (qj.Game(table), table.sum(0)), (qj.Game(table, welfare=own), own):
        close(game.welfare(profile), np.einsum("ijk,ni,nj,nk->n", welfare, *profile))
        close(game.optimum, welfare.max())


def test_a_given_optimum_is_a_cost_in_a_cost_game():
    assert qj.Game.symmetric(S, optimum=12).optimum == 12
    assert qj.Game.symmetric(-S, optimum=3, costs=True).optimum == -3


@pytest.mark.parametrize("shift", [-10, 1e9, -1e9, 1e15])
def test_a_large_constant_survives_jit(shift):
    expected = [X * (S @ Y - X @ S @ Y), Y * (S @ X - Y @ S @ X)]
    close(jax.jit(field)(qj.Game.symmetric(S + shift)), expected, 1e-6)
    close(field(qj.Game.symmetric(S + shift)), expected, 1e-6)


def test_large_integers_do_not_wrap():
    game = qj.Game.symmetric(S.astype(np.int64) + 2**40)
    close(jax.jit(field)(game), field(qj.Game.symmetric(S)), 1e-6)


@pytest.mark.parametrize("build", [lambda: qj.Game.symmetric(S), lambda: qj.games.diagonal([1, 2])])
def test_large_transfers_survive_jit(build):
    transfers = np.array([[0.0, 1], [2, 0]])
    shifted = jax.jit(field)(build().with_transfers(transfers + 1e9))
    close(shifted, field(build().with_transfers(transfers)), 1e-6)


@pytest.mark.parametrize("shift", [0, 100])
def test_a_step_along_the_gradient_of_a_game_changes_its_payoffs_by_that_gradient(shift):
    game = qj.Game.symmetric(S + shift)
    gradient = jax.grad(lambda game: game.welfare((X, Y)))(game)
    stepped = eqx.apply_updates(game, gradient)
    close(stepped.payoffs - game.payoffs, [np.outer(X, Y)] * 2, 1e-4)


def test_constructors_take_traced_values():
    welfare = lambda build: jax.jit(jax.grad(lambda *args: build(*args).welfare((X, Y)), (0, 1)))
    close(welfare(qj.Game.bimatrix)(S + 100, S), [np.outer(X, Y)] * 2, 1e-6)
    close(welfare(qj.games.coordination)(3.0, 0.5), [2 * 0.28, 0.42 + 0.12], 1e-6)
    by_payoff, by_risk = welfare(qj.games.risky_diagonal)(np.array([1.0, 2]), 0.5)
    close(by_payoff, 2 * X * Y, 1e-6)
    close(by_risk, -(0.42 + 0.12), 1e-6)
    optima = jax.vmap(lambda w: qj.games.coordination(w, 0).optimum)(jnp.array([0.5, 3]))
    close(optima, [2, 6])


@pytest.mark.parametrize(
    "build",
    [
        lambda v: qj.Game.symmetric([[v, 0], [0, 1]]),
        lambda v: qj.Game.symmetric(S, welfare=[[v, 0], [0, 1]]),
        lambda v: qj.games.diagonal([1, v]),
        lambda v: qj.games.coordination(2, v),
        lambda v: qj.games.risky_diagonal([1, 2], v),
    ],
)
def test_a_bad_traced_value_gives_nan_in_the_value_and_the_gradient(build):
    both = jax.jit(jax.value_and_grad(lambda v: build(v).welfare((X, Y))))
    assert np.isfinite(both(1.0)).all()
    assert np.isnan(both(np.nan)).all() and np.isnan(both(np.inf)).all()


@pytest.mark.parametrize("risky", ["last", "all-but-first"])
@settings(max_examples=50)
@given(seed=SEEDS, actions=st.integers(1, 5))
def test_a_risky_diagonal_game_agrees_with_its_dense_form(risky, seed, actions):
    rng = np.random.default_rng(seed)
    u, risk = rng.normal(1, 1, actions), rng.normal(1, 1)
    matrix = np.zeros((actions, actions))
    matrix[-1 if risky == "last" else 1 :] = -risk
    np.fill_diagonal(matrix, u)
    games = qj.games.risky_diagonal(u, risk, risky=risky), qj.Game.symmetric(matrix)
    profile = tuple(rng.dirichlet(np.ones(actions), (2, 3)))
    x, transfers = stack(profile), rng.normal(5, 1, (2, actions))
    paid = lambda payoffs: payoffs.vectors(x) + payoffs.baseline(x)[:, None]
    for ours, dense in games, [game.with_transfers(transfers) for game in games]:
        close(ours.payoffs, dense.payoffs)
        close(ours.welfare(profile), dense.welfare(profile))
        close(ours.incentives.total_bounds(), dense.incentives.total_bounds())
        payoffs, scale = ours.incentives.normalised()
        close(scale * paid(payoffs), paid(dense.incentives))


@pytest.mark.parametrize("welfare", [None, A * B])
def test_transfers_change_incentives_and_not_welfare(welfare):
    game, profile = qj.Game.bimatrix(A, B, welfare=welfare), (X, [0.2, 0.3, 0.5])
    paid = game.with_transfers([[1, 0], [0, 2, 3]]).with_transfers([[1, 5], [0, 0, -1]])
    close(paid.payoffs, [A + [[2], [5]], B + [0, 2, 2]])
    assert paid.welfare(profile) == game.welfare(profile) and paid.optimum == game.optimum
    close(game.payoffs, [A, B])


def test_a_large_diagonal_game_is_never_made_dense():
    game = qj.games.diagonal(np.arange(100_000))
    assert game.optimum == 2 * 99_999
    with pytest.raises(ValueError, match="limit of 20,000,000"):
        _ = game.payoffs


STAG = qj.Game.symmetric(S)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: qj.Game(S), r"payoffs must have shape \(players, m1, ..., mN\)"),
        (lambda: qj.Game(np.zeros((2, 0, 2))), "every player needs an action"),
        (lambda: qj.Game([[[1, 2], [3]], S]), "payoffs must be a rectangular array"),
        (lambda: qj.Game("stag.nfg"), "payoffs must hold real numbers"),
        (lambda: qj.Game(None), "payoffs must hold real numbers"),
        (lambda: qj.Game(np.zeros((25,) + (1,) * 25)), "25 players"),
        (lambda: qj.Game.bimatrix(A, B.T), r"shapes \(2, 3\) and \(3, 2\)"),
        (lambda: qj.Game.bimatrix(S, np.ma.masked_equal(np.eye(2), 0)), "B has masked entries"),
        (lambda: qj.Game.bimatrix(S, [[1, 2], [np.nan, 0]]), r"B must be finite.*\[1, 0\]"),
        (lambda: qj.Game.symmetric(A), "A must be a square matrix"),
        (lambda: qj.Game.symmetric(S * 1j), "A must hold real numbers"),
        (lambda: qj.Game.common_interest(3), "one axis per player"),
        (lambda: qj.Game.symmetric(S, welfare=A), "welfare must have the game's shape"),
        (lambda: qj.Game.symmetric(S, optimum=[1, 2]), "optimum must be one number"),
        (lambda: qj.Game.symmetric(S, players="AB"), "players must be a list of 2 names"),
        (lambda: qj.Game.symmetric(S, players=2), "players must be a list of 2 names"),
        (lambda: qj.Game.symmetric(S, actions=2), "one list of names per player"),
        (lambda: qj.Game.symmetric(S, actions=[["a", "b"]]), "one list of names per player"),
        (lambda: qj.Game.symmetric(S, actions=["ab", "cd"]), r"actions\[0\] must be a list"),
        (lambda: qj.games.diagonal(S), "u must be a vector"),
        (lambda: qj.games.diagonal([1, np.inf]), "u must be finite"),
        (lambda: qj.games.coordination([1, 2], 0), "w must be one number"),
        (lambda: qj.games.risky_diagonal([1, 2], 1, risky="first"), "risky must be"),
        (lambda: STAG.with_transfers([1, 2]), r"transfers\[0\] must have shape \(2,\)"),
        (lambda: STAG.with_transfers([S, S]), r"transfers\[0\] must be a vector"),
        (lambda: STAG.welfare([X]), "profile must have one array per player"),
        (lambda: STAG.welfare([X, [0.7, 0.6]]), r"profile\[1\] must add up to 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "names", [{"players": {"a", "b"}}, {"actions": [{"a", "b"}] * 2}, {"actions": {1: [], 2: []}}]
)
def test_names_without_an_order_are_refused(names):
    with pytest.raises(ValueError, match="list of"):
        qj.Game.symmetric(np.eye(2), **names)


def test_payoffs_that_would_overflow_are_refused():
    with pytest.raises(ValueError, match="payoffs must lie within"):
        qj.Game.symmetric([[1, np.finfo(float).min], [0, 1]])


def test_a_huge_penalty_does_not_hide_small_differences_from_float32():
    payoffs = np.array([[1e6 + 0.01, 1e6, -1e9]])
    game = qj.Game(payoffs)
    np.testing.assert_array_equal(game.payoffs, payoffs)
    best, second, _ = game.incentives.centred[0].astype(np.float32)
    assert best - second == pytest.approx(0.01)


def test_a_pure_profile_is_named_by_actions_or_indices():
    game = qj.Game(np.zeros((2, 2, 3)), actions=[["câble", "fibre"], ["a", "b", "b"]])
    assert [list(vector) for vector in game.pure("fibre", 2)] == [[0, 1], [0, 0, 1]]
    with pytest.raises(ValueError, match=r"actions\[1\] is 'b', but 2 have that name"):
        game.pure("câble", "b")
    with pytest.raises(ValueError, match="one action per player, 2 in all, but got 1"):
        game.pure("câble")


def test_a_printed_game_shows_names_as_text_and_small_payoffs():
    game = qj.Game.symmetric([[4, 0], [3, 3]], actions=[["stag", "\x1b[2Jhare"]] * 2, title="Hunt")
    assert str(game).startswith("Hunt\nPlayer 1: stag, ") and "\x1b" not in str(game)
    assert "[[[4. 0.]\n  [3. 3.]]" in str(game)
    assert str(qj.Game(np.zeros((10,) + (1,) * 10))).endswith("and 2 more players")

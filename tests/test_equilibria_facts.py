"""Potentials, regularity, stability, dominance, prices and the summary."""

import json

import jax
import numpy as np
import pytest

import qrdjax as qj
from qrdjax import equilibria as eq

S = np.array([[5.0, 0], [3, 2]])
HALVES = ([0.5, 0.5], [0.5, 0.5])
PENNIES = qj.Game.bimatrix([[1, -1], [-1, 1]], [[-1, 1], [1, -1]])
HAWK_DOVE = [[-1, 2], [0, 1]]
# No action is dominated when three players share these payoffs.
TRIO = np.array([[[7, 0.1], [0.3, 1.1]], [[0.7, 1.3], [1.7, 9]]])
UNITS = [(1, 0), (1, -10), (1, 1e9), (1e-9, 0), (1e9, 0)]


def potential_game(shape, weights, seed=0):
    random = np.random.default_rng(seed)
    table = random.normal(size=shape)
    others = [random.normal(size=shape).take([0], k) for k in range(len(shape))]
    payoffs = np.stack([w * table + other for w, other in zip(weights, others, strict=True)])
    return payoffs, table - table.flat[0]


@pytest.mark.parametrize("shape", [(3,), (2, 3), (3, 2, 4)])
@pytest.mark.parametrize("scale, shift", UNITS)
def test_exact_potential_is_recovered(shape, scale, shift):
    payoffs, table = potential_game(shape, np.ones(len(shape)))
    potential = eq.exact_potential(qj.Game(scale * payoffs + shift))
    assert potential.exact and potential.table / scale == pytest.approx(table, abs=1e-5)
    profile = [np.random.default_rng(0).dirichlet(np.ones(count)) for count in shape]
    for vector in reversed(profile):
        table = table @ vector
    assert potential(profile) / scale == pytest.approx(table, abs=1e-5)


@pytest.mark.parametrize("scale, shift", UNITS)
def test_weights_are_recovered(scale, shift):
    payoffs, table = potential_game((3, 2, 4), [1, 0.3, 7])
    game = qj.Game(scale * payoffs + shift)
    potential = eq.weighted_potential(game)
    assert eq.exact_potential(game) is None and not potential.exact
    assert potential.weights == pytest.approx([1, 0.3, 7], rel=1e-4)
    assert potential.table / scale == pytest.approx(table, abs=1e-3)


def test_a_small_departure_is_seen_but_float32_rounding_is_not():
    payoffs, _ = potential_game((3, 3), [1, 1])
    assert eq.exact_potential(qj.Game(payoffs.astype(np.float32))) is not None
    payoffs[0, 1, 1] += 1e-8
    assert eq.weighted_potential(qj.Game(payoffs)) is None
    assert eq.weighted_potential(PENNIES) is None


def test_a_population_has_a_potential_whose_slope_is_its_payoffs():
    A = np.array([[2.0, 1, 0], [1, 3, 5], [0, 5, 1]]) + [4, 0, 7]
    potential = eq.exact_potential(qj.Game.one_population(A))
    x, move = np.array([0.2, 0.3, 0.5]), np.array([0.1, 0.05, -0.15])
    assert potential([x + move]) - potential([x - move]) == pytest.approx(2 * move @ A @ x)
    assert potential([x]) == pytest.approx(x @ potential.table @ x / 2)
    assert jax.jit(lambda x: potential([x]))(x) == pytest.approx(potential([x]), rel=1e-5)
    assert (
        eq.weighted_potential(qj.Game.one_population([[0, -1, 1], [1, 0, -1], [-1, 1, 0]])) is None
    )


@pytest.mark.parametrize("scale, shift", UNITS)
def test_regularity(scale, shift):
    game = lambda A: qj.Game.symmetric(scale * np.array(A) + shift)
    assert eq.is_regular(game(S), HALVES) and eq.is_perfectly_regular(game(S))
    assert eq.is_regular(game(np.eye(3)), np.full((2, 3), 1 / 3, np.float32))
    assert not eq.is_quasi_strict(game([[2, 0], [0, 0]]), ([0, 1], [0, 1]))
    flat = game(np.zeros((2, 2)))
    assert eq.is_quasi_strict(flat, HALVES) and not eq.is_regular(flat, HALVES)
    with pytest.raises(ValueError, match="must be a Nash equilibrium"):
        eq.is_regular(game(S), ([1, 0], [0, 1]))


def test_perfect_regularity_looks_at_every_restriction():
    generic = np.random.default_rng(0).normal(size=(4, 4))
    assert eq.is_perfectly_regular(qj.Game.common_interest(generic))
    assert not eq.is_perfectly_regular(PENNIES)
    # Two unmatched actions both pay 0, although every Nash equilibrium is regular.
    diagonal = qj.games.diagonal([1, 2, 3])
    assert eq.summary(diagonal).regular and not eq.is_perfectly_regular(diagonal)
    # No pure payoffs tie, but the third row ties at the first two's mixed equilibrium.
    assert not eq.is_perfectly_regular(qj.Game.common_interest([[4, 0], [0, 4], [1, 3]]))
    with pytest.raises(ValueError, match="left out"):
        eq.is_perfectly_regular(qj.Game(potential_game((2, 2, 2), [1, 1, 1])[0]))


@pytest.mark.parametrize("q", [0, 1, 2])
@pytest.mark.parametrize("scale, shift", UNITS)
def test_stability_in_the_stag_hunt(q, scale, shift):
    judge = lambda x: eq.stability(qj.Game.symmetric(scale * S + shift), qj.QRD(q), x)
    assert judge(([0, 1], [0, 1])).verdict == "stable"
    assert judge(HALVES).verdict == "unstable"
    assert judge(HALVES).growth == pytest.approx(scale * 2 * 0.5**q, rel=1e-5)
    assert judge(([0.8, 0.2], [0.3, 0.7])).verdict == "not_at_rest"
    assert judge(([1, 0], [0, 1])).verdict == ("unstable" if q else "not_at_rest")


def test_stability_depends_on_populations_and_dynamics():
    one = eq.stability(qj.Game.one_population(HAWK_DOVE), qj.QRD(1), [[0.5, 0.5]])
    assert one.verdict == "stable" and one.growth == pytest.approx(-0.5)
    assert eq.stability(qj.Game.symmetric(HAWK_DOVE), qj.QRD(1), HALVES).verdict == "unstable"
    assert eq.stability(PENNIES, qj.QRD(1), HALVES).verdict == "marginal"
    assert eq.stability(PENNIES, qj.dynamics.Logit(1.0), HALVES).verdict == "stable"
    with pytest.raises(ValueError, match="dynamics"):
        eq.stability(PENNIES, 1.0, HALVES)


def test_stability_follows_a_rule_whose_outside_variable_changes():
    game, outside = qj.Game.one_population(HAWK_DOVE), {}
    rule = qj.dynamics.Custom(lambda x, u: outside["sign"] * x * (u - x @ u))
    for sign, verdict in ((1, "stable"), (-1, "unstable")):
        outside["sign"] = sign
        assert eq.stability(game, rule, [[0.5, 0.5]]).verdict == verdict


def test_bad_values_that_passed_through_jit_are_refused():
    game = jax.jit(lambda prize: qj.Game.symmetric([[prize, 0], [3, 2]]))(np.nan)
    with pytest.raises(ValueError, match="game holds a NaN"):
        eq.pure_equilibria(game)
    with pytest.raises(ValueError, match="dynamics holds a NaN"):
        eq.stability(PENNIES, jax.jit(qj.QRD)(-1.0), HALVES)


def test_stability_refuses_a_rule_that_leaves_the_simplex():
    with pytest.raises(ValueError, match="must conserve probability"):
        eq.stability(PENNIES, qj.dynamics.Custom(lambda x, u: x * u), HALVES)


@pytest.mark.parametrize("scale, shift", UNITS)
def test_dominance(scale, shift):
    game = lambda A: qj.Game.symmetric(scale * np.array(A) + shift)
    disputed = game([[4, 0, 0], [0, 3, 2.5], [0, 0, 2.6]])
    assert eq.risk_dominant(disputed, "uniform") == (1, 1)
    assert eq.risk_dominant(disputed, "pairwise") == (0, 0)
    for reading in ("uniform", "pairwise"):
        assert eq.risk_dominant(game(S), reading) is None
        assert eq.risk_dominant(game([[1, 0], [0, 2]]), reading) == (1, 1)
        assert eq.risk_dominant(game([[1, 0], [-4, 2]]), reading) == (0, 0)
        assert eq.risk_dominant(qj.Game.one_population([[1, 0], [-4, 2]]), reading) == (0,)
    [best] = eq.payoff_dominant(game([[1, 0], [-4, 2]]))
    assert [vector.tolist() for vector in best.profile] == [[0, 1], [0, 1]]
    assert eq.payoff_dominant(game(HAWK_DOVE)) == []


def test_pairwise_risk_dominance_multiplies_both_players_losses():
    game = qj.Game.bimatrix([[0, 9, -1], [2, 0, -1]], [[0, 1, -1], [5, 0, -1]])
    assert eq.risk_dominant(game, "pairwise") == (1, 0)
    with pytest.raises(ValueError, match="reading"):
        eq.risk_dominant(game, "best")


def test_payoff_dominance_is_not_claimed_over_unseen_equilibria():
    assert eq.payoff_dominant(qj.Game.common_interest(TRIO))[0].payoffs[0] == TRIO.max()
    # Now the third player gains most where the first two fail to match.
    payoffs = np.stack([TRIO, TRIO, TRIO + 99 * (1 - np.eye(2))[..., None]])
    with pytest.raises(ValueError, match="left out"):
        eq.payoff_dominant(qj.Game(payoffs))
    assert [e.welfare for e in eq.payoff_dominant(qj.Game(payoffs), among="pure")] == [27]


@pytest.mark.parametrize("quick", [False, True])
def test_prices(quick):
    ratios = lambda game: ((p := eq.prices(game, quick)).anarchy, p.stability, p.complete)
    assert ratios(qj.Game.symmetric(S)) == (2.5, 1, True)
    assert ratios(qj.Game.symmetric(S * 1e-9)) == pytest.approx((2.5, 1, True))
    assert ratios(qj.Game.one_population(HAWK_DOVE)) == pytest.approx((2, 2, True))
    costs = qj.Game.symmetric(-np.array([[1, 4], [0, 3]]), costs=True)
    assert ratios(costs) == pytest.approx((3, 3, True))
    # A subsidy removes two equilibria, and is no part of welfare.
    assert ratios(qj.Game.symmetric(S).with_transfers([[0, 3], [0, 3]])) == (2.5, 2.5, True)
    assert ratios(qj.Game.symmetric(S, welfare=[[1, 8], [8, 2]])) == (8, 8 / 4.75, True)
    for undefined in (qj.Game.symmetric(S - 10), PENNIES, qj.Game(np.zeros((2, 2, 2)))):
        assert np.isnan(ratios(undefined)[:2]).all()
    # The mixed equilibrium's welfare is 0, however it rounds.
    assert np.isnan(ratios(qj.Game.common_interest(np.diag([0.3, 0.6]) - 0.2))[0])


def test_prices_of_diagonal_games_have_a_closed_form():
    game = qj.games.diagonal([1, 2.5, 3, 7])
    assert eq.prices(game).anarchy == pytest.approx(eq.prices(qj.Game(game.payoffs)).anarchy)
    large = eq.prices(qj.games.diagonal(np.ones(50)), quick=True)
    assert large.complete and large.anarchy == pytest.approx(50)


def test_prices_are_not_complete_when_something_is_missing():
    assert not eq.prices(qj.Game.common_interest(TRIO)).complete
    # Every mix is an equilibrium, and the worst is not a corner.
    assert not eq.prices(qj.Game.one_population(np.zeros((2, 2)), welfare=np.eye(2))).complete


def test_summary_reads_well_and_keeps_names_as_text():
    names = [["[red]stag\x1b[2J", "hare\nrun"], ["cerf", "lièvre"]]
    summary = eq.summary(qj.Game.symmetric(S, actions=names, title="\x07Hunt"))
    text = str(summary)
    assert all(line.isprintable() for line in text.split("\n"))
    for part in ("[red]stag", "lièvre", "Nash equilibria: 3", "no others", "unstable", "2.5"):
        assert part in text
    facts = json.loads(json.dumps(summary.to_dict(), allow_nan=False))
    assert [e["welfare"] for e in facts["equilibria"]] == [10, 5, 4]
    assert [e["stability"] for e in facts["equilibria"]] == ["stable", "unstable", "stable"]
    assert facts["actions"] == names and facts["perfectly_regular"] and facts["complete"]
    assert facts["potential"]["table"] == [[0, -2], [-2, 0]]


def test_summary_cuts_long_lists_short():
    summary = eq.summary(qj.games.diagonal(np.arange(1, 7)))
    assert len(summary.to_dict()["equilibria"]) == 63
    assert "48 more" in str(summary) and len(str(summary).split("\n")) < 45


@pytest.mark.parametrize("shape", [(1,), (3,), (1, 1), (2, 2), (1, 1, 1), (2, 2, 2)])
def test_summary_of_games_without_incentives(shape):
    summary = eq.summary(qj.Game(np.zeros((len(shape), *shape))))
    assert summary.pure_count == np.prod(shape) and "undefined" in str(summary)
    assert json.loads(json.dumps(summary.to_dict(), allow_nan=False))["prices"]["anarchy"] is None


def test_networks_agree_with_their_dense_form():
    ring = qj.games.network_coordination([(0, 1), (1, 2), (2, 0)], S)
    for game in (ring, qj.games.braess(2), qj.games.pigou(3)):
        ours, dense = eq.summary(game), eq.summary(qj.Game(game.payoffs, costs=game.costs))
        assert ours.equilibria.is_pure.sum() == dense.equilibria.is_pure.sum() > 0
        assert ours.potential.table == pytest.approx(dense.potential.table)
        assert ours.prices.stability == pytest.approx(dense.prices.stability)


def test_potentials_of_games_without_a_table():
    weights = np.linspace(1, 3, 40)
    pairs = [(k, (k + step) % 40) for k in range(40) for step in (1, -1)]
    weighted = {(k, other): weights[k] * S for k, other in pairs}
    assert eq.exact_potential(qj.games.polymatrix(weighted)) is None
    assert eq.weighted_potential(qj.games.polymatrix(weighted)).weights == pytest.approx(weights)
    weighted[0, 1] = 1.001 * S
    assert eq.weighted_potential(qj.games.polymatrix(weighted)) is None

    # Rosenthal's potential, from all on the narrow road to all on the wide one.
    summary = eq.summary(qj.games.pigou(40))
    assert summary.potential([[0, 1]] * 40) == pytest.approx(41 / 2 - 40)
    assert len(summary.equilibria) and not summary.prices.complete and "Left out" in str(summary)


def test_a_corner_is_stable_under_boltzmann_q_only_beside_a_quantal_equilibrium():
    dilemma = qj.Game.symmetric([[4, 0], [6, 1]])
    verdict = lambda temperature, x: (
        eq.stability(dilemma, qj.dynamics.BoltzmannQ(temperature), [x, x]).verdict
    )
    assert verdict(0.1, [1, 0]) == verdict(5, [0, 1]) == "unstable"
    assert verdict(0.1, [0, 1]) == verdict(0.01, [0, 1]) == "stable"


def test_a_given_optimum_that_an_equilibrium_beats_is_refused():
    with pytest.raises(ValueError, match="given as 3, but a profile does better, with 10"):
        eq.prices(qj.Game.symmetric(S, optimum=3))
    with pytest.raises(ValueError, match="given as 12, but a profile does better, with 10"):
        eq.prices(qj.Game.symmetric(S - 10, optimum=12, costs=True))

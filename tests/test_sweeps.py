"""What a sweep computes."""

import functools
import time

import jax
import jax.numpy as jnp
import numpy as np
import pandas
import pytest
import scipy.stats
from sweeping import assert_same, assert_same_starts, small

import qrdjax as qj
from qrdjax._limits import many_games
from qrdjax._sweeps import parts, progress
from qrdjax._sweeps.buckets import buckets_of, room_for
from qrdjax._sweeps.curves import with_share_columns
from qrdjax._sweeps.plan import Plan

ASCENT, REPLICATOR = qj.QRD(0), qj.QRD(1)
BOLTZMANN, MWU = qj.dynamics.BoltzmannQ(0.1), qj.learners.MWU(0.1)
CORNER = qj.starts.Transform(lambda numbers: [jnp.array([1.0, 0.0])] * 2)


def ascent_share(w, beta):
    """Of the second equilibrium of Γ(w, β). Its basin's boundary is a straight line."""
    alpha = w / (w + 1 - beta)
    return np.where(alpha >= 0.5, 1 - 2 * (1 - alpha) ** 2, 2 * alpha**2)


def assert_rows_are_basins(table, game_of, rule, starts, **options):
    for _, row in table.iterrows():
        result = qj.basins(game_of(row), rule, starts, row.seed, **options)
        for name in ("apoa", "apoa_stderr", "expected_welfare", "optimum", "no_limit"):
            near = pytest.approx(getattr(result, name), rel=2 / starts + 0.05 * ("err" in name))
            assert row[name] == near or np.isnan([row[name], getattr(result, name)]).all()
        assert row.optimum_is_known == result.optimum_is_known
        assert [own["share"] for own in row.attractors] == pytest.approx(
            [own.share for own in result.attractors], abs=1.5 / starts
        )


def test_a_grid_matches_the_exact_shares_and_prices():
    grid = {"w": np.linspace(1.5, 4, 6), "beta": [0, -1, -4]}
    table = qj.sweep("coordination", ASCENT, grid, starts=20_000, shares=True, pure_poa=True)
    assert table.game.tolist() == list(range(18))
    assert table.beta.tolist() == [0, -1, -4] * 6
    share = ascent_share(table.w, table.beta)
    assert abs(table["share[2, 2]"] - share).max() < 0.012
    np.testing.assert_allclose(table["share[1, 1]"] + table["share[2, 2]"], 1)
    exact = table.w / (share * table.w + 1 - share)
    assert (abs(table.apoa - exact) < 4 * table.apoa_stderr).all()
    assert ((table.apoa_low < table.apoa) & (table.apoa < table.apoa_high)).all()
    np.testing.assert_allclose(table.optimum, 2 * table.w)
    np.testing.assert_allclose(table.pure_poa, table.w)
    assert table.optimum_is_known.all() and not (table.unresolved + table.no_limit).any()


def test_a_row_is_what_basins_gives_even_in_a_padded_game():
    table = small()[:7]
    assert (table.m.tolist(), table.draw.tolist()) == ([2] * 7, list(range(7)))
    game_of = lambda row: qj.random_game("diagonal", row.seed, m=row.m)
    assert_rows_are_basins(table, game_of, REPLICATOR, 500)


def test_random_diagonal_games_match_an_independent_run():
    table = qj.sweep("diagonal", REPLICATOR, {"m": [2, 3]}, count=1000, starts=500)
    by_size = table.groupby("m").apoa
    np.testing.assert_allclose(by_size.mean(), [1.089, 1.132], atol=0.007)
    np.testing.assert_allclose(by_size.std(), [0.05, 0.06], atol=0.01)


def test_dynamics_see_the_same_starts_and_seeds_differ():
    table = small(dynamics=[REPLICATOR, REPLICATOR])
    assert table.game.tolist() == np.arange(14).repeat(2).tolist()
    assert table.apoa[::2].tolist() == table.apoa[1::2].tolist() == small().apoa.tolist()
    assert not set(small(seed=1).seed) & set(table.seed)


def test_the_table_does_not_depend_on_parts_or_cores(monkeypatch):
    expected = small(games_per_part=1)
    monkeypatch.setattr(parts, "worker_count", lambda: 64)
    monkeypatch.setattr(parts, "_LEAST_STARTS_IN_A_JOB", 1)
    assert_same(small(games_per_part=None), expected)


def test_more_starts_than_one_run_holds():
    starts = room_for(4, jax.devices()).fast.capacity + 12_345
    grid = {"w": [2, 3], "beta": 0}
    table = qj.sweep("coordination", ASCENT, grid, starts=starts, shares=True)
    share = ascent_share(table.w, 0)
    assert abs(table["share[2, 2]"] - share).max() < 4 * np.sqrt(0.25 / starts)
    stderr = 2 * (table.w - 1) * np.sqrt(share * (1 - share) / starts)
    np.testing.assert_allclose(table.expected_welfare_stderr, stderr, rtol=0.02)


def test_games_that_cycle_sit_beside_games_that_settle():
    def pennies_or_not(sign):
        return qj.Game.bimatrix(jnp.eye(2) + 2, sign * jnp.eye(2) + 2)

    table = qj.sweep(pennies_or_not, REPLICATOR, {"sign": [1, -1, 2]}, starts=50, pure_poa=True)
    assert (table.no_limit + table.unresolved).tolist() == [0, 1, 0]
    assert table.no_limit[1] > 0.9
    np.testing.assert_allclose(table.apoa, [1, np.nan, 1])
    np.testing.assert_allclose(table.pure_poa, [1, np.nan, 1])


def test_values_never_compile_again_and_threads_compile_once(monkeypatch):
    requests, compiled = [], many_games._compiled

    def slowly(*signature):
        requests.append(signature)
        time.sleep(0.2)  # so that other threads arrive meanwhile
        return compiled(*signature)

    monkeypatch.setattr(many_games, "_compiled", functools.cache(slowly))
    small(games_per_part=1)
    small(count=40, starts=77, seed=5, games_per_part=None)
    assert len(requests) == 1


def test_sizes_share_a_few_buckets():
    plan = lambda count: Plan("diagonal", REPLICATOR, {"m": range(2, 21)}, count=count)
    assert [bucket.shape for bucket in buckets_of(plan(100))[0]] == [(20, 20)]
    buckets, of_size = buckets_of(plan(100_000))
    assert 3 < len(buckets) < 8
    assert all(
        0.7 * buckets[b].shape[0] < m <= buckets[b].shape[0] for m, b in enumerate(of_size, 2)
    )


def test_the_pool_shrinks_to_fit_a_small_device():
    class Device:
        def __init__(self, limit):
            self.memory_stats = lambda: {"bytes_limit": limit}

    wide, narrow = (room_for(10, [Device(2**34), Device(limit)]) for limit in (2**34, 2**20))
    assert narrow.fast.lanes < wide.fast.lanes and narrow.fast.lanes * 10 * 1024 <= 2**20


def test_samples_follow_their_laws_and_each_draw_keeps_its_values():
    samples = {"w": scipy.stats.uniform(2, 1), "beta": scipy.stats.norm(-2, 0.1)}
    table = qj.sweep("coordination", ASCENT, samples=samples, count=400, starts=200, shares=True)
    for name, law in samples.items():
        assert scipy.stats.kstest(table[name], law.cdf).pvalue > 0.001
    assert abs(table.w.corr(table.beta)) < 0.2
    assert abs((table["share[2, 2]"] - ascent_share(table.w, table.beta)).mean()) < 0.007
    fewer = qj.sweep("coordination", ASCENT, samples=samples, count=5, starts=200)
    assert fewer.apoa.tolist() == table.apoa[:5].tolist()


def test_a_function_may_take_a_key_and_huge_payoffs():
    def game(key, level):
        w = jax.random.uniform(key, minval=2, maxval=3)
        return qj.Game.symmetric(jnp.array([[1, 0], [0, w]]) + level)

    table = qj.sweep(game, ASCENT, {"level": [0, 1e9]}, count=4, shares=True)
    plain, raised = table[:4], table[4:]
    assert plain.optimum.nunique() == 4
    np.testing.assert_allclose(raised.optimum - 2e9, plain.optimum, atol=1e-5)
    np.testing.assert_allclose(raised["share[2, 2]"], plain["share[2, 2]"], atol=0.0015)


@pytest.mark.parametrize("family", ["common_interest", "potential"])
def test_dense_families_are_potential_games(family):
    first, second = qj.random_game(family, 3, m=4).payoffs
    gains = lambda table: np.diff(np.diff(table, axis=0), axis=1)
    np.testing.assert_allclose(gains(first), gains(second), atol=1e-12)
    assert np.allclose(first, second) == (family == "common_interest")


@pytest.mark.parametrize("risky", ["last", "all-but-first"])
def test_risky_games_are_the_papers_on_the_same_diagonal(risky):
    u = np.diag(qj.random_game("diagonal", 5, m=4).payoffs[0])
    assert u[-1] == 4 and (np.diff(u) > 0).all() and u[0] > 0
    ours = qj.random_game("risky_diagonal", 5, m=4, risk=3, risky=risky)
    np.testing.assert_allclose(ours.payoffs, qj.games.risky_diagonal(u, 3, risky=risky).payoffs)


def test_attractors_of_one_name_keep_their_columns_when_their_order_changes():
    seen = lambda p, share: {"name": "quantal", "share": share, "profile": [[p, 1 - p]]}
    rows = [[seen(0.9, 0.7), seen(0.1, 0.3)], [seen(0.2, 0.6), seen(0.8, 0.4)], [seen(0.3, 1.0)]]
    table = with_share_columns(pandas.DataFrame({"game": range(3), "attractors": rows}), [3, 1])
    assert table["share[quantal #1]"].tolist() == [0.7, 0.4, 0]
    assert table["share[quantal #2]"].tolist() == [0.3, 0.6, 1]


def test_resampled_payoffs_give_the_interval_of_the_exact_shares():
    stderrs = [[0, 0], [0, 0.2]]
    found = qj.resample_payoffs([[1, 0], [0, 2]], stderrs, ASCENT, game=qj.Game.symmetric)
    w = found.payoffs[:, 1, 1]
    assert w[0] == 2 and w.std() == pytest.approx(0.2, rel=0.1)
    assert (found.payoffs[:, 0] == [1, 0]).all()
    share = found.intervals.loc["q = 0", "share[2, 2]"]
    exact = ascent_share(2 + 0.2 * np.array([0, -1.96, 0, 1.96]), 0)
    np.testing.assert_allclose(share[["value", "low", "median", "high"]], exact, atol=0.015)
    assert "apoa" in repr(found) and "<table" in found._repr_html_()


def test_draws_without_an_apoa_widen_its_interval():
    means = np.array([[1, 0], [0, 2]]) - 1.5
    options = {"game": qj.Game.symmetric, "count": 200, "starts": 200}
    found = qj.resample_payoffs(means, [[0, 0], [0, 0.2]], ASCENT, **options)
    apoa = found.intervals.loc["q = 0", "apoa"]
    assert 0.025 < apoa.undefined < 0.5 and apoa.high == np.inf


def test_progress_counts_every_row():
    calls = []
    small(progress=lambda *counts: calls.append(counts))
    assert calls == sorted(calls) and len(calls) > 1 and calls[-1] == (14, 14)


def test_progress_shows_the_rate_and_the_time_left(monkeypatch, capsys):
    clock = iter([0, 1, 11])
    monkeypatch.setattr(progress, "time", type("Time", (), {"monotonic": lambda: next(clock)}))
    with progress.Progress(True, rows=1000, starts=500) as shown:
        shown.skip(200)
        shown.advance(100)
        shown.advance(100)
    assert capsys.readouterr().err == "400 of 1,000 rows, 5,000 starts/s, 0:01:00 left\n"


@pytest.mark.parametrize(
    ("games", "grid", "options", "cause"),
    [
        ("diagonl", {"m": 2}, {}, "one of diagonal"),
        ("diagonal", {}, {}, "'m'"),
        ("diagonal", {"m": 2, "n": 1}, {}, "no parameter 'n'"),
        ("diagonal", {"m": [2, 2.5]}, {}, "m must be a whole number"),
        ("diagonal", {"m": []}, {}, "m must have"),
        ("diagonal", {"m": 2}, {"starts": 0}, "starts"),
        ("diagonal", {"m": [2, 3]}, {"count": 10**8}, r"\(count\) rows; the limit"),
        ("diagonal", {"m": 2}, {"count": 10**6, "games_per_part": 1}, "games_per_part"),
        ("diagonal", {"m": 2}, {"dynamics": 1}, "dynamics"),
        ("diagonal", {"m": 2}, {"dynamics": qj.QRD([1, 1, 1])}, "q has 3 entries"),
        ("diagonal", {"m": 2}, {"distribution": qj.starts.Dirichlet([1, 1, 1])}, "concentration"),
        ("diagonal", {"m": 2}, {"gradients": "m"}, "gradients"),
        ("diagonal", {"m": 2}, {"devices": []}, "devices"),
        ("diagonal", {"m": 2}, {"dynamics": BOLTZMANN, "distribution": CORNER}, "above 0 under"),
        ("coordination", {"w": 2, "beta": 0}, {"dynamics": MWU, "gradients": "w"}, "gradients"),
        ("potential", {"m": 100, "players": 5}, {}, "players = 5"),
        ("coordination", {"w": [1, np.nan], "beta": 0}, {}, "w must be finite"),
        ("coordination", {"beta": 0}, {"samples": {"w": scipy.stats.norm()}}, "count"),
        (lambda w: qj.games.coordination(1 / w, 0), {"w": [1.0, 0.0]}, {}, r"game 1 \(w = 0"),
        (lambda m: qj.games.diagonal(np.ones(m)), {"m": [2]}, {}, "static="),
        (lambda w: w, {"w": 1}, {}, "must return a qj.Game"),
        (lambda q: qj.games.coordination(q, 0), {"q": 2}, {}, "cannot be called 'q'"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, games, grid, options, cause):
    with pytest.raises(ValueError, match=cause):
        qj.sweep(games, grid=grid, out=tmp_path / "out", **{"dynamics": REPLICATOR} | options)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "grid", "q"),
    [
        ("diagonal", {"m": [1, 3, 9]}, 0),
        ("risky_diagonal", {"m": [3, 5], "risk": 4, "risky": "all-but-first"}, 0.5),
        ("potential", {"m": [2, 3], "players": 3}, 0),
        ("common_interest", {"m": [3, 4]}, 2),
    ],
)
def test_padding_changes_no_row_of_any_family(family, grid, q):
    table = qj.sweep(family, qj.QRD(q), grid, count=4, shares=True)
    game_of = lambda row: qj.random_game(family, row.seed, **row[list(grid)])
    assert_rows_are_basins(table, game_of, qj.QRD(q), 1000)


@pytest.mark.slow
@pytest.mark.parametrize("rule", [REPLICATOR, qj.learners.FictitiousPlay()])
def test_padding_changes_no_kind_of_limit_or_welfare(rule):
    hunt, eye = np.array([[1, 0], [-1, 3]]), np.eye(2)
    games = {
        "costs": qj.Game.symmetric(hunt - 5, costs=True),
        "subsidy": qj.Game.symmetric(hunt).with_transfers([[0.7, 0], [0, 0.2]]),
        "continuum": qj.Game.common_interest([[1, 1], [0, 2]]),
        "negative": qj.Game.common_interest(-1 - eye),
        "larger": qj.Game.common_interest(np.diag([1, 2, 3])),
    }
    table = qj.sweep(lambda kind: games[kind], rule, {"kind": list(games)}, starts=200, shares=True)
    assert_rows_are_basins(table[:-1], lambda row: games[row.kind], rule, 200)


RING = [(k, (k + 1) % 4) for k in range(4)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "rule", "options"),
    [
        (lambda a: qj.Game.one_population([[0, a], [1, 0]]), REPLICATOR, {}),
        (lambda a: qj.games.network_coordination(RING, [[1, 0], [0, a]]), REPLICATOR, {}),
        (lambda a: qj.games.coordination(a, 0), qj.dynamics.Logit(0.2), {}),
        (lambda a: qj.games.coordination(2, 0).with_transfers([[a / 4, 0]] * 2), REPLICATOR, {}),
        (lambda a: qj.games.coordination(a, 0), ASCENT, {"distribution": qj.starts.Dirichlet(0.3)}),
    ],
)
def test_any_game_dynamic_and_distribution_give_what_basins_gives(game, rule, options):
    table = qj.sweep(game, rule, {"a": [1.5, 2.5]}, starts=400, shares=True, **options)
    assert_rows_are_basins(table, lambda row: game(row.a), rule, 400, **options)


@pytest.mark.slow
def test_gradients_match_the_derivative_of_the_exact_apoa():
    exact = lambda w, beta: w / (1 + (w - 1) * ascent_share(w, beta))
    grid = {"w": [2.0, 3.0], "beta": -4.0}
    table = qj.sweep("coordination", ASCENT, grid, starts=200_000, gradients=["w", "beta"])
    w, h = table.w, 1e-5
    in_w, in_beta = exact(w + h, -4) - exact(w - h, -4), exact(w, h - 4) - exact(w, -h - 4)
    np.testing.assert_allclose(table.d_apoa_d_w, in_w / (2 * h), atol=0.02)
    np.testing.assert_allclose(table.d_apoa_d_beta, in_beta / (2 * h), atol=0.01)


@pytest.mark.slow
def test_float64_draws_the_same_starts(float64):
    precise = small()
    with jax.enable_x64(False):
        assert_same_starts(precise, small())

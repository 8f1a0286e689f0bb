"""A certified state must end where the certificate says, by an integration that uses none."""

import equinox as eqx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import qrdjax as qj
from qrdjax._arrays import on_device
from qrdjax._limits.certify import certified
from qrdjax._limits.setup import prepare
from qrdjax._starts.sources import start_at

STATES = 400


@eqx.filter_jit
def judge(field, certificate, start):
    return certified(field, certificate, field.chart.enter(start))


def dense(random):
    # Not a potential game, but with strict equilibria on the diagonal.
    return qj.Game(random.random((2, 3, 3)) + 1.01 * np.eye(3))


def diagonal(random):
    return qj.games.diagonal(random.uniform(-0.2, 1, 3) + [0, 0, 0.3])


def risky_with_transfers(random):
    game = qj.games.risky_diagonal(random.uniform(0.5, 2, 3), random.random(), risky="last")
    return game.with_transfers(random.uniform(-0.2, 0.2, (2, 3)))


@pytest.mark.parametrize("q", [0, 0.5, 1, 2])
@pytest.mark.parametrize("family", [dense, diagonal, risky_with_transfers])
@settings(max_examples=6)
@given(st.integers(0, 2**32 - 1))
def test_certified_states_end_where_certified(family, q, seed):
    random = np.random.default_rng(seed)
    game = family(random)
    x = random.dirichlet([0.6] * 3, (2, STATES))
    setup = prepare(game.incentives, qj.QRD(q), starts=STATES)
    start = start_at(x.transpose(0, 2, 1))
    proved, actions = map(
        np.asarray, judge(*on_device((setup.flow.field, setup.certificate, start)))
    )
    assert proved.any()
    # The claim is that these actions stay best replies and only gain, so they are the limit.
    times = np.append(0, np.geomspace(0.01, 300, 40))
    row, column = qj.trajectory(qj.Game(game.payoffs), qj.QRD(q), tuple(x), times, tolerance=1e-5)
    A, B = game.payoffs
    for own, u, action in ((row, column @ A.T, actions[0]), (column, row @ B, actions[1])):
        own, u = np.asarray(own)[proved], np.asarray(u)[proved]
        assert (u.argmax(-1) == action[proved, None]).all()
        weight = np.take_along_axis(own, action[proved, None, None], -1)[..., 0]
        assert np.diff(weight).min() > -1e-3

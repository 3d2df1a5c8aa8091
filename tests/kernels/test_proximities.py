"""Every proximity and filter against dense NumPy, in one process."""

import numpy as np
import pytest

import phusion_reference as dense
from hopscale import HopscaleError
from hopscale.kernels import solvers
from hopscale.kernels.characteristic import characteristic
from hopscale.kernels.filters import Filter, Summary
from hopscale.kernels.solvers import solve
from hopscale.kernels.sparse import Csr
from hopscale.methods.phusion.proximities import Degrees, proximity_of, radius_ratio
from hopscale.methods.phusion.settings import ProximitySettings


def sparse(a):
    rows, columns = np.nonzero(a)
    return Csr.of_entries(rows, columns.astype(np.uint32), a[rows, columns], len(a))


def computed(a, name, transposed=False, **settings):
    matrix, d = sparse(a), a.sum(1)

    def probe(series):
        return radius_ratio(*solve(matrix, d, series, np.ones((len(a), 1))))

    found = proximity_of(
        name, ProximitySettings(**settings), Degrees(d.sum(), d @ d, d.max(), probe)
    )
    operator = found.operator.transposed() if transposed else found.operator
    return solve(matrix, d, operator, np.eye(len(a)))[0], found.parameters


@pytest.mark.parametrize("kind", ["weighted", "disconnected", "bipartite"])
@pytest.mark.parametrize("name", dense.PROXIMITIES)
def test_every_proximity_and_filter(kind, name):
    a = dense.example(kind).adjacency()
    found, expected = computed(a, name)[0], dense.proximity(a, name)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-7 if name == "pinv" else 1e-12)
    np.testing.assert_allclose(computed(a, name, transposed=True)[0], expected.T, atol=1e-7)
    summary = Summary.of_block(found, 0, 0, found.size)
    for own in dense.FILTERS:
        np.testing.assert_allclose(
            Filter.fitted(own, summary)(found),
            dense.filtered(expected, own),
            atol=1e-4,
            err_msg=own,
        )


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ppmi", {"window": 3}),
        ("heat", {"time": 100}),
        ("fabp", {"homophily": 0.02}),
        ("ppr", {"beta": 0.2}),
        ("adjacency", {"power": 5}),
        ("walk", {"power": 1}),
    ],
)
def test_parameters(name, settings):
    a = dense.example("weighted").adjacency()
    expected = dense.proximity(a, name, **settings)
    np.testing.assert_allclose(computed(a, name, **settings)[0], expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("weight", [1e-6, 1, 300, 1e9])
def test_defaults_converge_whatever_the_weights(weight):
    a = weight * (1 - np.eye(120))
    for name, parameter in (("ppr", "beta"), ("fabp", "homophily")):
        found, chosen = computed(a, name)
        expected = dense.proximity(a, name, **{parameter: np.ravel(chosen[parameter])[0]})
        assert expected.min() > 0
        np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_what_can_not_converge_is_refused(monkeypatch):
    a = dense.example("weighted").adjacency()
    with pytest.raises(HopscaleError, match=r"does not converge with beta 0\.5.*use a beta below"):
        computed(a, "ppr", beta=0.5)
    with pytest.raises(HopscaleError, match="does not converge with homophily"):
        computed(a, "fabp", homophily=0.3)
    monkeypatch.setattr(solvers, "MOST_ITERATIONS", 3)
    with pytest.raises(HopscaleError, match="residual is still"):
        computed(a, "pinv")


def test_the_sample_is_the_same_however_the_matrix_is_cut():
    s = np.random.default_rng(0).lognormal(size=(900, 900)).astype(np.float32)
    s[s < 0.5] = 0
    whole = Summary.of_block(s, 0, 0, s.size)
    cuts = (0, 301), (301, 900)
    blocks = [Summary.of_block(s[a:b, c:d], a, c, s.size) for a, b in cuts for c, d in cuts]
    rows = [Summary.of_sparse(sparse(s[a:b]), a, 900) for a, b in cuts]
    for cut in map(Summary.joined, (blocks, rows)):
        np.testing.assert_array_equal(np.sort(cut.sample), np.sort(whole.sample))
        assert (cut.low, cut.high, cut.least_positive) == (0, s.max(), s[s > 0].min())
    assert len(whole.sample) < s.size / 3
    assert Filter.fitted("bin75", whole)(s).mean() == pytest.approx(0.25, abs=0.005)


def test_characteristic_function_keeps_a_faint_signal():
    s = np.random.default_rng(0).random((70, 3)) * [1, 1e-7, 0]
    s[::3] = 0
    found = characteristic(s.T.ravel(), np.arange(4) * 70) / 70
    np.testing.assert_allclose(found, dense.structural(s), rtol=1e-7, atol=1e-14)

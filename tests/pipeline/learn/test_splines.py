"""Splines fitted to samples, and as activations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tomoloom.learn.splines import fit_spline, prune_spline

torch = pytest.importorskip("torch")

from tomoloom.learn.spline_activation import Spline  # noqa: E402


def three_knots(x):
    return np.interp(x, [-2, -1, 0.2, 1.1, 2], [0.5, -0.5, 1, 0.2, 0.6])


@pytest.mark.parametrize("seed", range(5))
def test_a_spline_fit_recovers_three_knots(seed):
    random = np.random.default_rng(seed)
    x = np.sort(random.uniform(-2, 2, 200))
    y = three_knots(x) + 0.02 * random.standard_normal(200)
    nodes, values = prune_spline(x, y, fit_spline(x, y, 3e-4)[0])
    assert 3 <= len(nodes) - 2 <= 4
    assert all(np.abs(nodes - knot).min() < 0.08 for knot in (-1, 0.2, 1.1))
    assert np.abs(np.interp(x, nodes, values) - three_knots(x)).max() < 0.06


def test_a_spline_fit_is_the_convex_minimum():
    import cvxpy

    random = np.random.default_rng(0)
    x = np.sort(random.uniform(-2, 2, 40))
    y, f = three_knots(x) + 0.1 * random.standard_normal(40), cvxpy.Variable(40)
    bends = cvxpy.diff(cvxpy.diff(f) / np.diff(x))
    least = cvxpy.Problem(cvxpy.Minimize(cvxpy.sum_squares(f - y) / 80 + 1e-3 * cvxpy.norm1(bends))).solve()
    nodes, values = fit_spline(x, y, 1e-3)
    variation = np.abs(np.diff(np.diff(values) / np.diff(nodes))).sum()
    assert np.mean((np.interp(x, nodes, values) - y) ** 2) / 2 + 1e-3 * variation == pytest.approx(least, rel=1e-4)


@given(st.floats(-30, 30))
def test_a_new_spline_is_a_rectifier_with_one_bend(x):
    spline = Spline(2)
    np.testing.assert_allclose(spline(torch.full((1, 2, 1, 1), x)).detach(), max(x, 0), atol=1e-4)
    assert float(spline.bends().detach().abs().sum()) == pytest.approx(2, abs=1e-3)


def test_knots_that_hardly_matter_are_removed():
    spline = Spline(1, lambda x: x.abs().clamp(max=1.6) + 0.002 * torch.sin(40 * x))
    before = spline.values.detach().clone()
    assert spline.remove_knots(0.01) == 3
    assert (spline.values - before).abs().max() <= 0.01

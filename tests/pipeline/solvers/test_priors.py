"""Transforms, potentials and constraints, and the fused kernels that stand in for them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar

from small_problem import GRADIENT, LEAST_SQUARES, SHAPE, WAVELET, Matrix, dense
from tomoloom.prior import Constraint, Gradient, Huber, Penalty, Power, Transform
from tomoloom.solvers import Problem, Proximal
from tomoloom.solvers.transforms import Wavelet
from tomoloom_plugins.reconstruct.potentials import Fair, Hyperbolic


@pytest.mark.parametrize("potential", [Power(1), Huber(0.1), Power(2), Fair(3)])
@pytest.mark.parametrize("shape", [(1, 9, 13), (40, 41, 43)])
def test_the_fused_variation_kernel_equals_the_general_code(potential, shape):
    f, pull = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
    penalty = Penalty(potential, Gradient.on(shape, (1.5, 1, 1.2)), 0.3, isotropic=True)
    problem = Problem(Matrix(np.ones((1, 1)), shape), LEAST_SQUARES, (penalty,), Constraint(-1.0, 1.2))
    expected = Proximal(problem)(f - 0.7 * pull, 0.7, f, repeats=3)
    found, ahead = Proximal(problem).descend(f.copy(), pull, 0.7, 3, np.empty_like(f))
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_allclose(ahead, 2 * expected - f, atol=1e-5)


@given(st.tuples(*[st.integers(1, 6)] * 3), st.booleans())
def test_the_fused_stiffness_equals_the_general_code(shape, varies):
    f, volume = np.random.default_rng(0).random((2, *shape), np.float32)
    stiffness = volume if varies else 0.3
    K = Gradient.on(shape, (1.5, 1, 1.2))
    np.testing.assert_allclose(K.normal(f, stiffness), K.adjoint(stiffness * K(f)), atol=1e-5)


@given(st.sampled_from([Transform(), GRADIENT, WAVELET, Wavelet((0, 1, 2), 3)]), st.integers(0, 99))
def test_transforms_have_exact_adjoints_and_keep_to_their_norm(transform, seed):
    random = np.random.default_rng(seed)
    f = random.standard_normal(SHAPE)
    parts = random.standard_normal(transform(f).shape)
    assert np.vdot(transform(f), parts) == pytest.approx(np.vdot(f, transform.adjoint(parts)))
    assert np.linalg.norm(dense(transform), 2) ** 2 <= transform.norm_squared * 1.0001


@given(
    st.sampled_from([Power(1), Power(1.3), Power(2), Huber(0.3), Hyperbolic(0.3), Fair(0.3)]),
    st.floats(0, 5),
    st.floats(0.01, 3),
)
def test_shrinking_minimizes_what_it_should(potential, t, step):
    best = minimize_scalar(lambda s: (s - t) ** 2 / 2 + step * potential.value(np.array(s)), bounds=(0, 5)).x
    assert potential.shrink(np.array(t), step) == pytest.approx(best, abs=1e-3)


def test_joined_constraints_all_hold():
    first = Constraint(low=-1.0, support=np.array([1, 1, 1, 0, 1]))
    second = Constraint(low=0.0, high=2.0, support=np.array([1, 1, 1, 1, 0]))
    joined = Constraint() & first & Constraint(high=3.0) & second
    assert joined.project(np.array([-5, 1, 5, 1, 1.0])).tolist() == [0, 1, 2, 0, 0]

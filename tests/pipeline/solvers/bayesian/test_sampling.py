from itertools import accumulate

import numpy as np
import pytest
from scipy.signal import lfilter

import tomoloom
from tomoloom.prior import Transform
from tomoloom.solvers import LeastSquares, Problem
from tomoloom.solvers.bayesian.gaussian import Gaussian
from tomoloom.solvers.bayesian.hierarchy import Hierarchy, gibbs
from tomoloom.solvers.bayesian.mixing import mixing
from tomoloom.solvers.bayesian.streams import RandomStream


class Identity(tomoloom.Operator):
    image_shape = data_shape = (1, 40, 50)

    def _forward(self, image):
        return image.copy()

    _adjoint = _forward


@pytest.mark.parametrize(
    ("law", "log_prior"), [("laplace", lambda t: -np.abs(t)), ("student_t", lambda t: -2 * np.log1p(t**2 / 3))]
)
def test_gibbs_samples_the_heavy_tailed_posterior_of_any_operator(law, log_prior):
    g = np.full(Identity.data_shape, 2.5, "f4")
    gaussian = Gaussian(Problem(Identity(), LeastSquares(g, 1 + 0 * g)), Transform(), 4.0, 1.0)
    start = Hierarchy(gaussian, 0 * g, law, 0.25, knows_noise=True, knows_prior=True)
    states = accumulate((RandomStream((0,))[sweep] for sweep in range(40)), gibbs, initial=start)
    draws = np.array([state.f for state in states][21:])
    f = np.linspace(-10, 10, 4001)
    density = np.exp(log_prior(f / 0.5) - (f - 2.5) ** 2 / 2)
    mean = np.average(f, weights=density)
    assert draws.mean() == pytest.approx(mean, abs=0.03)
    assert draws.var() == pytest.approx(np.average((f - mean) ** 2, weights=density), rel=0.06)


def test_mixing_of_chains_with_known_correlation():
    chains = lfilter([1], [1, -0.6], np.random.default_rng(0).standard_normal((4, 1000)))
    r_hat, size = mixing(chains)
    assert r_hat < 1.01
    assert size == pytest.approx(4000 * 0.4 / 1.6, rel=0.25)
    assert mixing(chains + np.arange(4)[:, None]).r_hat > 1.3

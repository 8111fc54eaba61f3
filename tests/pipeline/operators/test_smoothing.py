import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from tomoloom.operators.smoothing import smoothed


@given(st.tuples(*[st.integers(1, 9)] * 3), st.sampled_from([0.5, 1.1, 4.0]))
def test_smoothing_is_scipys(shape, sigma):
    values = np.random.default_rng(0).random(shape, np.float32)
    expected = ndimage.gaussian_filter(values, sigma, mode="nearest", radius=round(2.5 * sigma))
    np.testing.assert_allclose(smoothed(values, sigma), expected, atol=1e-5)

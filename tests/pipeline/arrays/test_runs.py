import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from tomoloom.arrays import components, paint, runs_in


@given(st.integers(0, 10**6), st.floats(0.05, 0.7))
def test_components_are_numbered_as_scipy_numbers_them(seed, density):
    mask = np.pad(np.random.default_rng(seed).random((6, 7, 9)) < density, 1)
    _, rows, columns = mask.shape
    starts, stops = runs_in(mask)
    numbers = components(starts, stops, np.array([columns, rows * columns]))
    labels = np.zeros(mask.shape, np.int64)
    paint(labels.reshape(-1), starts, stops, numbers + 1)
    expected, _ = ndimage.label(mask)
    assert np.array_equal(labels, expected)

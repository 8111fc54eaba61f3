import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tomoloom.operators.cpu.fourier import transform


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    factors=st.lists(st.sampled_from([2, 3, 5]), min_size=1, max_size=5),
    count=st.integers(1, 7),
    lanes=st.sampled_from([2, 16]),
    side_by_side=st.booleans(),
)
def test_it_equals_numpys_fft_in_either_layout(factors, count, lanes, side_by_side):
    points = int(np.prod(factors))
    random = np.random.default_rng(points)
    lines = random.standard_normal((count, points, lanes), np.float32)
    frequencies = random.integers(1 - points, points, points // 2)
    weights = random.uniform(0.5, 2, len(frequencies))
    expected = np.fft.fft(lines.view(np.complex64), axis=1)[:, frequencies] * weights[:, None]
    if side_by_side:
        lines = lines.swapaxes(0, 1).copy().swapaxes(0, 1)

    out = lines[:, : len(frequencies)]
    transform(lines, out, frequencies, weights)

    np.testing.assert_allclose(np.array(out, order="C").view(np.complex64), expected, atol=1e-5 * points**0.5)

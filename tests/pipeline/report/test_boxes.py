"""Binning a volume to fit in a page."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from reports import volume
from tomoloom.report.boxes import EXTREMES, Box, gather


@given(st.tuples(*[st.sampled_from([1, 2, 3, 17, 160, 4000, 8000, 10**6])] * 3), st.floats(0.01, 100))
def test_any_volume_is_binned_to_fit_and_little_more(shape, thickness):
    box = Box.whole(shape).within(10**6, np.array([thickness, 1, 1]))
    assert box.size <= 10**6
    assert box.shape.max() <= 4096
    assert box.size >= min(10**6, np.minimum(shape, 4096).prod()) / 8


@given(st.data())
def test_bins_hold_the_mean_or_the_extremes_of_their_voxels(data):
    values = np.random.default_rng(0).integers(0, 200, (35, 300, 4), np.uint8)  # of several chunks
    start = np.array([data.draw(st.integers(0, size - 1)) for size in values.shape])
    stop = np.array([data.draw(st.integers(first + 1, size)) for first, size in zip(start, values.shape, strict=True)])
    box = Box(start, stop, np.array([data.draw(st.integers(1, 20)) for _ in "zyx"]))
    part = volume(values)[tuple(map(slice, start, stop))].drop_vars([*"zyx"]).astype(float)
    blocks = part.coarsen(dict(zip("zyx", box.step, strict=True)), boundary="pad")
    assert np.allclose(gather(volume(values), [box])[0], blocks.mean())
    assert np.array_equal(gather(volume(values), [box], EXTREMES)[0], [blocks.min(), blocks.max()])

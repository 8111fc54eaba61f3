"""Each view of a stack gives what numpy gives for the array itself."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tomoloom import InputError
from tomoloom.formats import Frames

ARRAY = np.arange(5 * 6 * 7).reshape(5, 6, 7)


@given(
    st.permutations(range(3)),
    st.permutations(range(3)),
    st.tuples(st.booleans(), st.booleans(), st.booleans()),
    st.integers(1, 3),
)
def test_turned_and_flipped_frames(stored_order, order, flips, step):
    frames = Frames.of(ARRAY, stored_order).flipped(*flips).transposed(order).scaled(2, 1)
    expected = 2 * np.flip(ARRAY.transpose(stored_order), tuple(np.flatnonzero(flips))).transpose(order) + 1
    assert frames.shape == expected.shape
    np.testing.assert_array_equal(frames.read(slice(1, None, step), slice(2, 5)), expected[1::step, 2:5])


def test_a_time_is_chosen_along_the_one_other_axis():
    series = np.stack([ARRAY, -ARRAY])[:, None]
    np.testing.assert_array_equal(Frames.of(series, time_index=1).read(), -ARRAY)
    with pytest.raises(InputError, match="time_index is 2, but the last is 1"):
        Frames.of(series, time_index=2)

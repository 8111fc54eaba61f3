"""The quick operations on masks, against SciPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial import Delaunay

from tomoloom.materials import convex_hull, eroded, grown, spread


@given(st.integers(0, 999), st.integers(0, 3))
def test_growing_and_eroding_are_filters_over_cubes(seed, steps):
    values = np.random.default_rng(seed).random((5, 9, 8))
    assert np.array_equal(grown(values, steps), ndimage.maximum_filter(values, 2 * steps + 1, mode="nearest"))
    assert np.array_equal(eroded(values, steps), ndimage.minimum_filter(values, 2 * steps + 1, mode="nearest"))


@given(st.integers(0, 999))
def test_the_hull_holds_what_a_triangulation_does(seed):
    mask = np.random.default_rng(seed).random((12, 13, 14)) < 0.01
    inside = Delaunay(np.argwhere(mask)).find_simplex(np.argwhere(np.ones_like(mask))).reshape(mask.shape) >= 0
    hull = convex_hull(mask)
    assert hull[inside].all()
    assert not (hull & ~grown(inside, 2)).any()


def test_wild_values_do_not_move_the_spread():
    values = np.r_[np.random.default_rng(0).normal(5, 2, 10_000), np.full(50, 1e9)]
    assert spread(values) == pytest.approx(2, rel=0.05)

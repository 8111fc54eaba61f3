"""The kernel of `normalize`: its logarithm, and how far its repairs reach."""

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tomoloom_plugins.preprocess.gaps import REPAIR_ROWS, has_dead_patch
from tomoloom_plugins.preprocess.repair import line_integrals


def repaired(counts, gain, zinger=0.1):
    out = np.empty((1, *counts.shape), np.float32)
    line_integrals(counts[None], np.zeros_like(gain), gain, np.ones(1, np.float32), zinger, out)
    return out[0]


def test_the_logarithm_has_the_precision_of_float32():
    counts = np.r_[np.geomspace(1e-30, 1e30, 5001), np.linspace(0.5, 2, 5001), 1].astype(np.float32)[None]
    found = repaired(counts, np.ones_like(counts), np.inf)
    np.testing.assert_allclose(found, -np.log(counts.astype(float)), rtol=3e-7)


@settings(max_examples=100)
@given(seed=st.integers(0, 10**6), starved=st.floats(0, 0.9))
def test_a_row_depends_only_on_the_rows_of_its_halo(seed, starved):
    random = np.random.default_rng(seed)
    gain = np.ones((14, 24), np.float32)
    gain[:, 5] = gain[::2, 10:16] = gain[7, 17:] = 0
    gain[random.random(gain.shape) < 0.02] = 0
    assume(not has_dead_patch(gain))
    counts = random.uniform(0, 2, gain.shape).astype(np.float32)
    counts[random.random(gain.shape) < starved] = 0
    whole = repaired(counts, gain)
    for row in range(len(gain)):
        rows = slice(max(row - REPAIR_ROWS, 0), row + REPAIR_ROWS + 1)
        np.testing.assert_array_equal(repaired(counts[rows], gain[rows])[row - rows.start], whole[row])


def test_a_patch_is_wide_and_more_than_one_row_high():
    gain = np.ones((8, 12))
    gain[1, :] = gain[:, 2:5] = 0
    assert not has_dead_patch(gain)
    gain[5:7, 8:12] = 0
    assert has_dead_patch(gain)

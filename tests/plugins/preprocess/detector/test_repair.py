"""The kernel of `normalize`: its logarithm, what it makes of starved rays, and how far its repairs reach."""

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tomoloom_plugins.preprocess.detector.readings import Limits, Readings
from tomoloom_plugins.preprocess.detector.repair import line_integrals
from tomoloom_plugins.preprocess.gaps import SPOT_ROWS, has_dead_patch

LEAST = 1e-4


def repaired(counts, gain, excess=0.1, allowed=None):
    """The middle one of the views, and the rows that the repair of each of its rows took."""
    views, rows, columns = counts.shape
    no_changes = np.empty((0, 0, 0), np.float32), np.empty(0, np.float32)
    readings = Readings(counts.copy(), np.zeros_like(gain), gain, np.ones(views, np.float32), *no_changes)
    allowed = np.full(rows, SPOT_ROWS, np.uint8) if allowed is None else allowed
    limits = Limits(LEAST, excess, excess, 1)
    out = np.empty((1, rows, columns), np.float32)
    taken, *_ = line_integrals(readings, np.array([views // 2]), limits, allowed[None], np.arange(rows), out, 0)
    return out[0], taken[0]


def test_the_logarithm_has_the_precision_of_float32():
    counts = np.r_[np.geomspace(1e-30, 1e30, 5001), np.linspace(0.5, 2, 5001), 1].astype(np.float32)[None]
    found, _ = repaired(counts[None], np.ones_like(counts), np.inf)
    np.testing.assert_allclose(found, -np.log(counts.astype(float)), rtol=3e-7)


@settings(max_examples=100)
@given(seed=st.integers(0, 10**6), starved=st.floats(0, 0.9), struck=st.floats(0, 0.1))
def test_a_row_depends_only_on_the_rows_that_its_repair_is_said_to_take(seed, starved, struck):
    random = np.random.default_rng(seed)
    gain = np.ones((24, 24), np.float32)
    gain[:, 5] = gain[::2, 10:16] = gain[7, 17:] = 0
    gain[random.random(gain.shape) < 0.02] = 0
    assume(not has_dead_patch(gain))
    counts = random.uniform(0.3, 0.5, (3, *gain.shape)).astype(np.float32)
    counts += (random.random(counts.shape) < struck) * random.uniform(0, 2, counts.shape)
    counts[random.random(counts.shape) < starved**3] = 0
    whole, taken = repaired(counts, gain)
    for row, reach in enumerate(taken.tolist()):
        rows = slice(max(row - reach, 0), row + reach + 1)
        views = slice(None) if reach == SPOT_ROWS else slice(1, 2)
        part, _ = repaired(counts[views, rows], gain[rows], allowed=np.minimum(taken[rows], reach))
        np.testing.assert_array_equal(part[row - rows.start], whole[row])


def test_a_ray_without_photons_gets_the_least_transmission_and_none_of_its_neighbors():
    counts = np.full((1, 9, 24), 0.5, np.float32)
    counts[0, 2:7, 3:10] = 0
    counts[0, 2:7, 13:21] = 4 * LEAST
    counts[0, 4, 16] = 0
    found, _ = repaired(counts, np.ones((9, 24), np.float32))
    np.testing.assert_allclose(found[counts[0] == 0], -np.log(LEAST), rtol=1e-6)


def test_a_patch_is_wide_and_more_than_one_row_high():
    gain = np.ones((8, 12))
    gain[1, :] = gain[:, 2:5] = 0
    assert not has_dead_patch(gain)
    gain[5:7, 8:12] = 0
    assert has_dead_patch(gain)

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tomoloom.inversion.beam.model import loss, loss_slope
from tomoloom.inversion.beam.scatter import without_scatter

QUICK = settings(max_examples=30, derandomize=True, deadline=None)
KNEES = np.array([0.3, 1.5, 12])
STRENGTHS = st.lists(st.floats(0, 30), min_size=3, max_size=3).map(np.array)


@QUICK
@given(STRENGTHS)
def test_the_loss_never_falls(strengths):
    assert np.diff(loss(np.linspace(-1, 12, 200), strengths, KNEES)).min() >= 0


@QUICK
@given(STRENGTHS)
def test_the_slope_is_that_of_the_loss(strengths):
    exposure = np.linspace(0.1, 12, 50)
    differences = (loss(exposure + 1e-5, strengths, KNEES) - loss(exposure - 1e-5, strengths, KNEES)) / 2e-5
    np.testing.assert_allclose(loss_slope(exposure, strengths, KNEES), differences, rtol=1e-5, atol=1e-6)


@QUICK
@given(st.floats(1e-4, 0.5))
def test_without_scatter_a_reading_stays_positive_and_rises(scatter):
    left = without_scatter(np.geomspace(1e-6, 1, 100).astype(np.float32), np.float32(scatter))
    assert left.min() > 0
    assert np.diff(left).min() > -1e-7

"""The simulated tube and detector."""

import numpy as np
import pytest

from simulating import simulated


@pytest.mark.slow
def test_a_spectrum_hardens_as_the_tables_say():
    import spekpy

    scene = simulated(phantom={"kind": "casting", "count": 0, "inclusions": 0}, photons=None, spectrum={"kvp": 100})
    thickness = (
        simulated(phantom={"kind": "casting", "count": 0, "inclusions": 0}, photons=None)["data"].values.max() / 0.075
    )
    tube = spekpy.Spek(kvp=100, th=12).filter("Al", 1)
    before = tube.get_flu()
    assert scene["data"].values.max() == pytest.approx(
        np.log(before / tube.filter("Al", thickness).get_flu()), rel=0.03
    )


def test_detector_blur_has_the_stated_width():
    sharp, blurred = (
        np.exp(-simulated(phantom={"slices": 1}, photons=None, blur_pixels=blur)["data"].values[0, 0])
        for blur in (0, 2)
    )
    kernel = np.exp(-(np.arange(-10, 11) ** 2) / 8)
    np.testing.assert_allclose(blurred[10:-10], np.convolve(sharp, kernel / kernel.sum(), "valid"), atol=1e-4)

"""The simulated tube and detector."""

import numpy as np
import pytest

from simulating import simulated
from tomoloom_plugins.simulate.detector import Detector
from tomoloom_plugins.simulate.spectrum import Spectrum, attenuation_per_mm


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


@pytest.mark.slow
def test_an_integrating_detector_weighs_photons_by_their_energy():
    import spekpy

    spectrum = Spectrum(kvp=100, detector="integrating")
    passed = spectrum.transmission([20 * attenuation_per_mm("Al")[None]], ["Al"])
    tube = spekpy.Spek(kvp=100, th=12).filter("Al", 1)
    before = tube.get_eflu()
    assert passed[0] == pytest.approx(tube.filter("Al", 20).get_eflu() / before, rel=0.03)


def test_scatter_behind_a_wide_plate_is_as_stated():
    plate = np.full((1, 5, 200), np.exp(-1), np.float32)
    scatter = Detector(scatter_percent=7, scatter_width=0.1).scattered(plate)
    np.testing.assert_allclose(scatter[0, :, 100], 0.07, rtol=1e-3)


def test_air_does_not_scatter():
    assert not np.any(Detector(scatter_percent=7).scattered(np.ones((1, 5, 20), np.float32)))


def test_scatter_brightens_the_shadow():
    clean = simulated(photons=None)["data"].values
    assert simulated(photons=None, scatter_percent=5)["data"].values.max() < clean.max() - 0.02


def test_readings_stop_at_the_full_scale():
    transmission = np.linspace(0, 1, 100).reshape(1, 1, -1)
    free = Detector().counts(transmission, slice(1), 1, seed=0)
    limited = Detector(full_scale=15_000).counts(transmission, slice(1), 1, seed=0)
    np.testing.assert_array_equal(limited, np.minimum(free, 15_000))

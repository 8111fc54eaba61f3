"""Phase retrieval, against waves that were propagated."""

import numpy as np
import pytest
from scipy import ndimage

import beads
import tomoloom
from tomoloom.testing import apply, scene_of
from tomoloom_plugins.preprocess.paganin import Paganin


@pytest.mark.parametrize("magnification", [1, 3])
def test_paganin_recovers_the_thickness_from_propagated_waves(magnification):
    pixel, kev, delta_beta, mu, distance = 1e-3, 20, 200, 0.5, 10.0
    wavelength = 1.23984e-6 / kev
    y, x = np.ogrid[-64:64, -64:64]
    thickness = ndimage.gaussian_filter(2 * pixel * np.sqrt(np.maximum(30**2 - x**2 - y**2, 0)), 2)
    squared = np.fft.fftfreq(128, pixel) ** 2 + np.fft.fftfreq(128, pixel)[:, None] ** 2
    wave = np.exp(-mu * thickness / 2 * (1 + 1j * delta_beta))
    wave = np.fft.ifft2(np.fft.fft2(wave) * np.exp(-1j * np.pi * wavelength * distance * squared))
    data = -np.log(np.abs(wave) ** 2)[None].astype(np.float32)

    geometry = {"angles_deg": [0], "detector": {"rows": 128, "columns": 128, "pixel_mm": pixel * magnification}}
    stage = Paganin(delta_beta=delta_beta, energy_kev=kev, distance_mm=distance if magnification == 1 else None)
    if magnification == 3:  # 30 mm behind the object, at a magnification of 3, acts like 10 mm
        geometry |= {"beam": "cone", "source_to_axis_mm": 15, "source_to_detector_mm": 45}
    found = apply(stage, scene_of(data=data, geometry=tomoloom.projector(geometry).geometry))["data"].values[0] / mu
    assert beads.error(data[0] / mu, thickness) > 0.15
    assert beads.error(found, thickness) < 0.02

"""Cupping is undone."""

import numpy as np
import pytest
from scipy import ndimage

from simulating import simulated
from tomoloom_plugins.preprocess.beam_hardening import BeamHardening
from tomoloom_plugins.reconstruct.fbp import Fbp


@pytest.mark.slow
def test_beam_hardening_is_undone():
    def unevenness(*stages):
        scene = simulated(
            *stages, Fbp(), phantom={"kind": "casting", "size": 128, "voxel_mm": 0.4}, spectrum={"kvp": 100}
        )
        metal = ndimage.binary_erosion(np.isclose(scene["truth"].values[4], 0.075), iterations=2)
        return scene["image"].values[4][metal].std() / scene["image"].values[4][metal].mean()

    assert unevenness() > 0.06
    assert unevenness(BeamHardening()) < 0.02


def test_given_hardening_coefficients():
    before, after = simulated()["data"].values, simulated(BeamHardening(coefficients=[0.2]))["data"].values
    np.testing.assert_allclose(after, before + 0.2 * before**2, atol=1e-6)

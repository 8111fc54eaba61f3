"""The air around a porous sample is not its pores, wherever the volume shows it."""

import numpy as np
import pytest
from scipy import ndimage

from drawn import holds, kinds, segmented
from tomoloom.testing import apply
from tomoloom_plugins.measure.measure import Measure
from tomoloom_plugins.measure.samples.network import PoreNetwork

_, Y, X = np.ogrid[:40, :64, :64]
SAMPLES = {
    "crop": X >= 0,
    "air at one side": X < 50,
    "air in a corner": X + Y < 90,
    "round core": np.hypot(X - 31.5, Y - 31.5) < 27,
}


def scanned(is_sample, pore_share):
    """The scene, and the true porosity."""
    random = np.random.default_rng(11)
    field = ndimage.gaussian_filter(random.normal(size=(40, 64, 64)), 2, mode="wrap")
    is_sample = np.broadcast_to(is_sample, field.shape)
    is_pore = field < np.quantile(field, pore_share)
    image = ndimage.gaussian_filter(1.0 * (is_sample & ~is_pore), 0.5) + random.normal(0, 0.02, field.shape)
    return segmented(image), 100 * is_pore[is_sample].mean()


@pytest.mark.parametrize("sample", SAMPLES)
def test_the_porosity_is_that_of_the_sample_alone(sample):
    scene, truth = scanned(SAMPLES[sample], 0.4)
    measured = apply(Measure(), scene)
    porosity = measured["total_porosity_percent"]
    assert holds(porosity, truth)
    assert np.ptp(porosity.ends) < 8
    assert kinds(measured)[measured["defect_volume_mm3"].values.argmax()] == "pore"
    assert apply(PoreNetwork(), scene)["pore_volume_percent"].value == pytest.approx(truth, abs=3)


def test_air_that_cannot_be_told_from_the_pores_of_a_loose_foam_widens_the_interval():
    scene, truth = scanned(X + Y < 90, 0.75)
    assert holds(apply(Measure(), scene)["total_porosity_percent"], truth)

import numpy as np
import pytest

import beads
import tomoloom
from tomoloom.operators.cpu.oblique import Oblique
from trajectories import UNUSUAL


def test_the_helix_and_the_tilt_are_as_documented():
    helix, tilted = (tomoloom.projector(UNUSUAL[name]).geometry for name in ("helix", "laminography"))
    np.testing.assert_allclose(helix.source[:, 2], 9 * (np.arange(0, 1440, 13) - 715) / 360)
    np.testing.assert_allclose(tilted.source[0], [0, -np.cos(np.radians(20)), -np.sin(np.radians(20))], atol=1e-12)


@pytest.mark.parametrize("beam", ["parallel", "cone"])
def test_the_general_kernel_agrees_with_the_fast_ones(beam):
    operator = tomoloom.projector(beads.scanner(beam, np.arange(0, 360, 15), center=30.3), "cpu")
    image = beads.voxels(operator.geometry.grid.axes)
    tolerance = 1e-5 if beam == "parallel" else 0.01
    assert beads.error(Oblique(operator.geometry).forward(image), operator(image)) < tolerance

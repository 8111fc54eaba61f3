"""Objects that reach beyond the grid."""

import numpy as np
import pytest

import beads
import tomoloom
from marks import slow
from tomoloom.testing import apply
from tomoloom_plugins.simulate import shapes
from trajectories import STAGES, posed


@pytest.mark.parametrize("name", ["cgls", *slow("tv", "sirt")])
def test_the_end_slices_of_an_object_longer_than_the_grid(name):
    geometry = beads.scanner("cone", np.arange(0, 360, 6), rows=48, columns=48, grid={"shape": [24, 48, 48]})
    geometry |= {"source_to_axis_mm": 80, "source_to_detector_mm": 160}
    rod = np.array([shapes.solid((3, -2, 0), (15, 15, 200), beads.MU, form="cylinder")])
    scene = posed(geometry, data=shapes.line_integrals(rod, tomoloom.projector(geometry).geometry))
    inside = apply(STAGES[name](), scene)["image"].sel(x=slice(-6, 12), y=slice(-11, 7))
    np.testing.assert_allclose(inside.mean(["y", "x"]), beads.MU, rtol=0.03)


def test_a_grid_smaller_than_the_object():
    scene = posed(beads.scanner(rows=1, grid={"shape": [1, 20, 20]}))
    assert beads.error(apply(STAGES["tv"](), scene)["image"], scene["truth"]) < 0.1

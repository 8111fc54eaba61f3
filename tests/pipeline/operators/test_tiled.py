"""The projector for arrays on disk, against the one in memory."""

from functools import partial

import numpy as np
import pytest

import beads
import tomoloom
from tomoloom.arrays.disk import Disk
from tomoloom.operators import tiled
from tomoloom.operators.backend import projector_for
from tomoloom.testing import dot_test
from trajectories import UNUSUAL

CONE = beads.scanner("cone", np.arange(0, 360, 9), rows=50, columns=24, pixel=1.5, source_to_axis_mm=60)
GEOMETRIES = {
    "cone": CONE,
    "cone, fine voxels": CONE | {"grid": {"shape": [70, 20, 20], "voxel_mm": 0.2}},
    "cone, tall grid": CONE | {"grid": {"shape": [90, 12, 12], "voxel_mm": 1.0}},
    "parallel": beads.scanner(angles=np.arange(0, 180, 9), rows=44, columns=20),
    "fan, thin slices": beads.scanner("fan", np.arange(20), 20, 20, grid={"shape": [50, 20, 20], "voxel_mm": 0.37}),
    "parallel, thick slices": beads.scanner(
        "parallel", np.arange(20), 60, 20, grid={"shape": [26, 9, 9], "voxel_mm": 2.2}
    ),
    **UNUSUAL,
}


def case(name):
    """A level beam's tiles have several thicknesses, and each compiles kernels of its own."""
    is_level = name.startswith(("parallel,", "fan")) or name == "parallel"
    return pytest.param(GEOMETRIES[name], id=name, marks=[pytest.mark.slow] if is_level else [])


@pytest.mark.parametrize("geometry", [case(name) for name in GEOMETRIES])
@pytest.mark.slow
def test_tiles_add_up_to_the_whole_projector(geometry, tmp_path, monkeypatch):
    monkeypatch.setattr(tiled, "_THICKEST", 16)
    whole = tomoloom.projector(geometry, "cpu")
    disk = Disk(tmp_path, 2 * tiled.least_memory(whole.geometry), workers=16)
    H = tiled.TiledProjector(whole.geometry, partial(projector_for, backend="cpu"), disk)
    assert len(H.slabs) > 1
    assert len(H.bands) > 1
    assert len(H.tiles) > 1
    image = np.random.default_rng(0).normal(size=H.image_shape)
    data = np.random.default_rng(0).normal(size=H.data_shape)
    assert beads.error(H(image)[...], whole(image)) < 2e-5
    assert beads.error(H.adjoint(data)[...], whole.adjoint(data)) < 2e-5


def test_the_tiled_adjoint_is_exact(tmp_path):
    class OnHost(tiled.TiledProjector):
        def _forward(self, image):
            return super()._forward(image)[...]

        def _adjoint(self, data):
            return super()._adjoint(data)[...]

    geometry = tomoloom.projector(CONE).geometry
    dot_test(OnHost(geometry, partial(projector_for, backend="cpu"), Disk(tmp_path, tiled.least_memory(geometry))))

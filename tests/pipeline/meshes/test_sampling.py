"""Voxels and probes of a mesh, against the formulas of a ball and of a box."""

import numpy as np
import pytest
import trimesh

from tomoloom import Grid
from tomoloom.meshes import Probes, mended


def mesh_of(solid):
    return mended(np.array(solid.vertices), np.array(solid.faces))


def test_the_voxels_of_a_ball_that_leaves_the_grid():
    grid = Grid((12, 20, 16), (1.0, 0.5, 0.7), (1.0, 0.0, -2.0))
    z, y, x = np.ix_(*grid.axes)
    radii = np.sqrt(x**2 + y**2 + z**2)
    is_clear = np.abs(radii - 5) > 0.02
    assert np.array_equal(mesh_of(trimesh.creation.icosphere(4, 5)).voxels(grid)[is_clear], (radii < 5)[is_clear])


def test_probes_stand_for_the_whole_area_however_it_is_cut():
    box = trimesh.creation.box((8, 6, 2)).apply_transform(trimesh.transformations.euler_matrix(0.3, 0.5, 0.7))
    probes = Probes.on(mesh_of(box), 0.2, 10**6)
    assert probes.areas.sum() == pytest.approx(box.area, rel=0.01)
    assert len(Probes.on(mesh_of(box.subdivide().subdivide()), 0.2, 10**6)) == len(probes)

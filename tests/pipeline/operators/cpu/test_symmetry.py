"""Folding a fan beam's views by their symmetry changes nothing but the time."""

import numpy as np
import pytest

from tomoloom.operators.cpu import planar, symmetry
from tomoloom.operators.cpu.footprint import footprint_of
from tomoloom.operators.geometry import Geometry, Grid

SCANS = {
    "a full turn": (np.arange(0, 360, 5), None, 8),
    "both 0 and 360, descending": (np.arange(360, -1, -5), None, 8),
    "off center": (np.arange(0, 360, 5), 21.3, 4),
    "any start": (np.arange(0, 360, 5) + 1.1, None, 4),
    "a short scan": (np.arange(0, 225, 5), None, 8),
    "no symmetry": (np.linspace(0, 360, 71, endpoint=False) + 1.1, None, None),
}


@pytest.mark.parametrize("interpolate", [False, True])
@pytest.mark.parametrize(("size", "depth"), [(24, 1), pytest.param(25, 2, marks=pytest.mark.slow)])
@pytest.mark.parametrize("scan", SCANS)
def test_folded_views_give_the_same_numbers(scan, size, depth, interpolate):
    degrees, center, copies = SCANS[scan]
    grid = Grid((depth, size, size), (1, 1, 1))
    geometry = Geometry.circular("fan", np.radians(degrees), (depth, 40), (2, 1.7), center, 60, 120, grid)
    footprint = footprint_of(geometry, interpolate)
    assert getattr(symmetry.fold(footprint, depth), "copies", None) == copies
    random = np.random.default_rng(0)
    image = random.standard_normal(grid.shape, np.float32)
    data = random.standard_normal(geometry.shape, np.float32)
    for ours, plain, values in ((planar.forward, planar._forward, image), (planar.backward, planar._backward, data)):
        expected = plain(footprint, values)
        np.testing.assert_allclose(ours(footprint, values), expected, atol=1e-5 * np.abs(expected).max())

"""Which gaps between the views can hide a crack."""

import numpy as np
import pytest

from tomoloom.operators import missing_wedge_deg


@pytest.mark.parametrize(
    "angles_deg",
    [
        np.r_[0:180:0.2],
        np.r_[0:360:3],
        np.r_[0:360.1:0.5],
        np.r_[0:360:1, 360.01:720:1],
        np.r_[0:215:0.3],
        np.arange(700) * 137.508,
        np.delete(np.r_[0:180:1], 40),
        [10],
    ],
    ids=["half", "sparse", "both ends", "two turns", "short", "golden", "one lost", "one view"],
)
def test_ordinary_angles_lack_no_wedge(angles_deg):
    assert missing_wedge_deg(np.radians(angles_deg), voxels=1000) == 0


@pytest.mark.parametrize(("voxels", "expected"), [(100, 0), (1000, 1)])
def test_a_wider_object_can_spare_fewer_views(voxels, expected):
    angles = np.delete(np.r_[0:180:0.2], np.s_[100:105])
    assert missing_wedge_deg(np.radians(angles), voxels) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("lost", "expected"), [(np.r_[100:105], 0), (np.r_[100:105, 1000:1005], 1), (np.r_[100:115], 3)]
)
def test_views_that_face_a_wedge_make_up_for_a_narrow_one(lost, expected):
    angles = np.delete(np.r_[0:360:0.2], lost)
    assert missing_wedge_deg(np.radians(angles), voxels=1000) == pytest.approx(expected, abs=0.02)

"""The automatic weight keeps what filtered back-projection shows plainly."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import beads
import tomoloom
from tomoloom import reconstruct

GEOMETRY = beads.scanner(angles=np.arange(0, 180, 1.5), rows=1, columns=96)
BALL = [((0, 0, 0), 42)]


def test_a_crack_in_a_uniform_disc_keeps_half_its_depth():
    fine = tomoloom.projector({**GEOMETRY, "grid": {"shape": [1, 192, 192], "voxel_mm": [1, 0.5, 0.5]}})
    crack = np.zeros(fine.image_shape)
    crack[0, 100:102, 80:112] = beads.MU
    data = beads.project(GEOMETRY, BALL) - fine(crack)
    data += np.random.default_rng(0).normal(0, 0.04, data.shape)
    by_fbp, by_tv = (reconstruct(data, GEOMETRY, method).image.values[0] for method in ("fbp", "tv"))
    in_fbp, in_tv = (image[30:45, 40:56].mean() - image[50, 42:54].mean() for image in (by_fbp, by_tv))
    assert 4 < in_fbp / by_fbp[30:45, 40:56].std() < 8
    assert in_tv > in_fbp / 2


@pytest.mark.slow
def test_the_crack_of_the_measured_tooth_keeps_half_its_depth(data, tmp_path):
    steps = [{"read": {"path": data / "tomopy_tooth/tooth.h5"}}, "normalize", "remove_rings", "find_center"]
    by_fbp, by_tv = (tomoloom.run({"steps": [*steps, last]}, tmp_path).image.values[0] for last in ("fbp", "tv"))
    x = np.arange(283, 298)
    y = 240 + gaussian_filter(by_fbp, 0.7)[240:272, x].argmin(axis=0)
    in_fbp, in_tv = (np.mean(image[y - 7, x] + image[y + 7, x] - 2 * image[y, x]) for image in (by_fbp, by_tv))
    assert in_tv > in_fbp / 2


@pytest.mark.parametrize("noise", [0, 0.003, 0.05])
def test_the_l_curve_does_better_than_filtered_back_projection(noise):
    geometry = beads.scanner(angles=np.arange(0, 180, 2), rows=1, columns=44)
    data = beads.project(geometry)
    data += np.random.default_rng(0).normal(0, noise, data.shape)
    truth = beads.voxels(tomoloom.projector(geometry).geometry.grid.axes)
    by_l_curve = reconstruct(data, geometry, "tv", criterion="lcurve").image
    assert beads.error(by_l_curve, truth) < beads.error(reconstruct(data, geometry).image, truth)

"""Hits of several pixels go, in the views and in the flats, and bright spots of the object stay."""

import numpy as np
import pytest

import beads
import lab
import tomoloom
from tomoloom.operators import mean_of_groups
from tomoloom.testing import block_test
from tomoloom_plugins.preprocess.normalize import Normalize
from tomoloom_plugins.read.read import Read
from tomoloom_plugins.simulate import shapes

GEOMETRY = beads.scanner(angles=np.r_[0:180:3], rows=24, columns=64)
BUILT = tomoloom.projector(GEOMETRY).geometry
PHOTONS = 10_000


def struck(frames, random, count, size):
    frames = frames.copy()
    for frame in frames:
        for row, column in random.integers(0, np.subtract(frame.shape, size - 1), (count, 2)):
            frame[row : row + size, column : column + size] += random.integers(8000, 20_000, (size, size), np.uint16)
    return frames


def normalized(folder, views, flats, stage=None):
    np.savez(folder / "scan.npz", data=views, flat=flats)
    return lab.after(tomoloom.Scene(), Read(path=folder / "scan.npz", geometry=GEOMETRY), stage or "normalize")


def views_and_flats(line_integrals, flats=8):
    random = np.random.default_rng(0)
    views = random.poisson(PHOTONS * np.exp(-line_integrals))
    return np.uint16(views), np.uint16(random.poisson(PHOTONS, (flats, *views.shape[1:])))


@pytest.mark.parametrize("size", [2, 4])
@pytest.mark.parametrize("flat_count", [1, 2, 8])
def test_hits_in_views_and_flats_are_removed(size, flat_count, tmp_path):
    exact = beads.project(GEOMETRY)
    views, flats = views_and_flats(exact, flat_count)
    random = np.random.default_rng(1)
    clean = normalized(tmp_path, views, flats)["data"]
    found = normalized(tmp_path, struck(views, random, 1, size), struck(flats, random, 2, size))["data"]
    assert np.std(found - exact) < 1.1 * np.std(clean - exact)


def test_a_faint_hit_in_a_shadow_is_removed(tmp_path):
    views, flats = views_and_flats(beads.project(GEOMETRY, [((0, 0, 0), 28)], mu=0.05))
    views[20, 11:13, 30:33] += 700
    assert normalized(tmp_path, views, flats)["zingers_removed"].value == 6


@pytest.mark.parametrize(
    "hollow",
    [
        shapes.solid((15, 0, 0), (2, 2, 2), -0.2),
        shapes.solid((0, 0, 0), (20, 1, 1), -0.2),
        shapes.solid((0, 0, 0), (20, 1, 6), -0.2),
    ],
    ids=["pore", "drill hole", "crack"],
)
def test_what_the_object_lets_through_stays(hollow, tmp_path):
    plate = shapes.solid((0, 0, 0), (20, 3, 40), 0.2, 0, "cylinder")
    exact = mean_of_groups(shapes.line_integrals(np.array([plate, hollow]), BUILT.subdivided(2, 2)), 2, 2)
    views, flats = views_and_flats(exact)
    untouched = normalized(tmp_path, views, flats, Normalize(zingers=False))["data"]
    np.testing.assert_array_equal(normalized(tmp_path, views, flats)["data"], untouched)


def test_a_pixel_that_responds_more_is_no_hit_in_a_single_flat(tmp_path):
    views, flats = views_and_flats(np.zeros(BUILT.shape), flats=1)
    views[:, 5:7, 9:11] *= 2
    flats[:, 5:7, 9:11] *= 2
    assert abs(normalized(tmp_path, views, flats)["data"][:, 5:7, 9:11].mean()) < 0.02


def test_it_does_not_depend_on_the_blocks():
    views, flats = views_and_flats(beads.project(GEOMETRY))
    views = struck(views, np.random.default_rng(1), 3, 2) + lab.DARK
    flat = np.float32(flats.mean(axis=0) + lab.DARK)
    assert block_test(Normalize(), lab.scene_of_counts(views, flat, BUILT), (1, 7)) > 7

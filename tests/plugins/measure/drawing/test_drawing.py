"""The values of a drawing, against the geometry that was drawn. Lengths are in voxels of 1 mm."""

from functools import cache, reduce

import numpy as np
import pytest
from pydantic import ValidationError

from drawn import BLOCK, ball, box, drawn, holds, measured, segmented, sheet
from tomoloom import InputError
from tomoloom.testing import apply, block_test
from tomoloom_plugins.decide.accept import Accept
from tomoloom_plugins.measure.measure import Measure
from tomoloom_plugins.segment.regions import Regions

pytestmark = pytest.mark.slow

SLANT = np.array([0.48, 0.6, 0.64])
PORES = [(3, -7.5 * SLANT), (3, 0 * SLANT), (2.5, 8 * SLANT), (2, (12, -11, -11)), (4, (-11, 10, -10))]
"""A slanted chain of three with gaps of 1.5 and 2.5, and two lone pores."""
CLASSES = {"small": (3, 4.5), "medium": (4.5, 6), "huge": 10}


def with_pores(part, pores):
    return drawn((part, 1), (reduce(np.logical_or, (ball(*pore) for pore in pores)), 0))


@cache
def image():
    return with_pores(BLOCK, PORES)


@cache
def block():
    return measured(image(), drawing={"square_mm": 24, "size_classes_mm": CLASSES})


def verdict(scene, **rule):
    return apply(Accept(rules=[rule]), scene)["decision"].rulings[0].verdict


def test_a_chain_of_pores_is_one_nest():
    assert block()["nest_count"].ends == (1, 1)
    assert block()["largest_nest_mm"].value == pytest.approx(21, abs=0.7)
    assert holds(block()["largest_nest_mm"], 21)


def test_a_given_gap_links_fewer():
    scene = measured(image(), drawing={"nest_gap_mm": 2})
    assert scene["largest_nest_mm"].value == pytest.approx(13.5, abs=0.7)
    assert scene["largest_nest_mm"].high > 21  # the next gap is too near the limit to tell


def test_the_worst_section_may_be_slanted():
    scene = measured(with_pores(BLOCK, PORES[:3]), drawing={"square_mm": 24})
    percent = 100 * np.pi * (9 + 9 + 6.25) / 24**2
    assert scene["area_porosity_percent"].value == pytest.approx(percent, rel=0.05)
    assert holds(scene["area_porosity_percent"], percent)


def test_no_random_section_is_worse_than_the_upper_end():
    random = np.random.default_rng(3)
    lattice = 6.5 * (np.indices((4, 4, 4)).reshape(3, -1).T - 1.5)
    centers = random.permutation(lattice)[:14] + random.uniform(-0.7, 0.7, (14, 3))
    radii = random.uniform(1.4, 2.1, 14)
    scene = measured(with_pores(BLOCK, zip(radii, centers, strict=True)), drawing={"square_mm": 30})
    normals = random.normal(size=(200_000, 3))
    heights = normals @ centers.T / np.linalg.norm(normals, axis=1, keepdims=True)
    heights -= random.uniform(-12, 12, (len(normals), 1))
    worst = 100 * np.pi * np.maximum(radii**2 - heights**2, 0).sum(axis=1).max() / 30**2
    assert holds(scene["area_porosity_percent"], worst)
    assert scene["area_porosity_percent"].value == pytest.approx(worst, rel=0.12)


def test_a_pore_near_the_end_of_its_class_cannot_pass():
    assert block()["medium_count"].ends[1] >= 3
    assert verdict(block(), quantity="medium_count", max=2) == "review"
    assert verdict(block(), quantity="huge_count", max=0) == "pass"


def test_a_class_under_the_detection_limit_is_a_doubt():
    assert "class_too_fine" in measured(image(), drawing={"size_classes_mm": {"fine": (0.3, 2)}})
    assert "class_too_fine" not in block()


def test_a_pore_is_held_against_its_own_wall():
    stepped = box((20, 18, 5)) | box((10, 18, 19), (-10, 0, 0))
    scene = measured(with_pores(stepped, [(2.5, (11, 0, 0)), (3.5, (-10, 0, 0))]), drawing={})
    assert holds(scene["size_to_wall_percent"], 100 * 5 / 10)
    assert scene["size_to_wall_percent"].value == pytest.approx(50, abs=5)
    assert scene["area_porosity_percent"].value == pytest.approx(100 * np.pi * 2.5**2 / 10**2, rel=0.1)


def test_a_crack_links_by_its_edge_and_not_its_center():
    flaws = (ball(9) & sheet(1, (0, 0, 1))) | ball(2, (13, 0, 0)) | ball(2, (0, 0, 11))
    scene = measured(drawn((BLOCK, 1), (flaws, 0)), drawing={})
    assert scene["nest_count"].value == 1
    assert holds(scene["largest_nest_mm"], 24)


def test_a_sound_part_passes():
    scene = measured(drawn((BLOCK, 1)), drawing={"size_classes_mm": {"large": 3}})
    assert scene["large_count"].ends == (0, 0)
    assert scene["nest_count"].ends == (0, 0)
    assert 0 < scene["area_porosity_percent"].high < 1


def test_each_body_and_region_has_its_own_count_in_any_blocks():
    tray = box((10, 18, 19), (-13, 0, 0)) | box((10, 18, 19), (13, 0, 0))
    pores = [(2.5, (-13, 0, -10)), (2.5, (-13, 0, 10)), (2.5, (13, 0, -10))]
    scene = apply(Regions(named={"top": {"z_mm": (0, 30)}}), segmented(with_pores(tray, pores)))
    measure = Measure(drawing={"size_classes_mm": {"large": 3}})
    block_test(measure, scene, (20,))
    scene = apply(measure, scene)
    assert scene["large_count"].ends == (2, 2)
    assert scene["top_large_count"].ends == (1, 1)
    (ruling,) = apply(Accept(rules=[{"quantity": "large_count", "max": 1}]), scene)["decision"].rulings
    assert ruling.of_bodies == ["fail", "pass"]


def test_what_cannot_be_counted_is_refused():
    with pytest.raises(InputError, match="starts under `ignore_below_mm`"):
        measured(image(), ignore_below_mm=4, drawing={"size_classes_mm": CLASSES})
    with pytest.raises(ValidationError, match="cannot name a size class"):
        Measure(drawing={"size_classes_mm": {"defect": 1}})
    with pytest.raises(InputError, match=r"needs `measure: {drawing"):
        verdict(measured(image()), quantity="nest_count", max=0)

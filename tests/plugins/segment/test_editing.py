"""The stages `clean` and `watershed`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage import morphology

from drawn import BLOCK, ball, drawn, segmented, sheet
from segmenting import distance
from tomoloom import InputError
from tomoloom.testing import apply, block_test, scene_of
from tomoloom_plugins.decide.accept import Accept
from tomoloom_plugins.measure.measure import Measure
from tomoloom_plugins.segment.clean import Clean
from tomoloom_plugins.segment.watershed import Watershed


def blobs(seed, shape, classes):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), 0.8)
    return np.digitize(field, np.quantile(field, np.arange(1, classes) / classes)).astype(np.uint8)


@settings(max_examples=8)
@given(st.integers(0, 999), st.integers(2, 4), st.sampled_from([2, 8, 200]), st.integers(1, 9))
def test_specks_and_holes_go_as_in_scikit_image(seed, classes, smallest, thickness):
    labels = blobs(seed, (40, 9, 10), classes)
    expected = morphology.area_closing(morphology.area_opening(labels, smallest), smallest)
    np.testing.assert_array_equal(
        apply(Clean(smallest_voxels=smallest), scene_of(labels=labels), thickness)["labels"], expected
    )


def test_opening_and_closing_match_scipy():
    labels, (small, large) = blobs(0, (20, 18, 19), 3), map(morphology.ball, (1, 2))
    opened = ndimage.grey_opening(labels, footprint=small, mode="nearest")
    cleaned = apply(Clean(opening_voxels=1, closing_voxels=2, smallest_voxels=0), scene_of(labels=labels), 3)
    np.testing.assert_array_equal(cleaned["labels"], ndimage.grey_closing(opened, footprint=large, mode="nearest"))


def test_touching_pores_are_split_and_a_long_one_is_not():
    large, small = distance((43, 10, 10)) < 6.5, distance((52, 11, 10)) < 5
    long = distance((0, 25, 25), (1, 36, 36)) ** 2 / 25 + (np.arange(60)[:, None, None] - 30) ** 2 / 400 < 1
    scene = scene_of(labels=np.pad(~(large | small | long), ((0, 0), (0, 0), (3, 0))).astype(np.uint8))
    assert apply(Measure(), scene)["defect_count"].value == 2
    split = apply(Watershed(), scene)
    volumes = apply(Measure(), split).table("defect")["volume_mm3"]
    assert volumes == pytest.approx([long.sum(), large.sum(), np.sum(small & ~large)], rel=0.07)
    assert np.sum(split["labels"] != scene["labels"]) < 70
    block_test(Watershed(), scene, (16,))


def test_a_pile_of_discs_falls_apart():
    centers = [(0, 8 + 11 * row, 8 + 11 * column) for row in range(3) for column in range(4)]
    labels = np.any([distance(center, (1, 40, 50)) < 6.2 for center in centers], axis=0).astype(np.uint8)
    assert ndimage.label(labels)[1] == 1
    assert ndimage.label(apply(Watershed(label=1), scene_of(labels=labels))["labels"])[1] == 12


@pytest.mark.parametrize("stage", [Clean(), Watershed(label=2)], ids=type)
def test_labels_of_any_whole_type_are_taken(stage):
    labels = blobs(0, (9, 10, 11), 4)
    expected = apply(stage, scene_of(labels=labels))["labels"]
    np.testing.assert_array_equal(apply(stage, scene_of(labels=labels.astype(np.int64)))["labels"], expected)
    assert expected.max() == 3


@pytest.mark.parametrize("stage", [Clean(), Watershed()], ids=type)
@pytest.mark.parametrize("label", [-1, 256])
def test_a_label_that_a_byte_cannot_hold_is_refused(stage, label):
    with pytest.raises(InputError, match="classes from 0 to 255"):
        apply(stage, scene_of(labels=np.pad(np.full((4, 4, 4), label), 2)))


def judged(scene, *stages):
    for stage in (*stages, Accept(rules=[{"quantity": "largest_diameter_mm", "max": 5}])):
        scene = apply(stage, scene)
    return scene


@pytest.mark.parametrize("stage", [Clean(), Watershed()], ids=type)
def test_a_crack_that_edited_labels_lack_does_not_pass_undoubted(stage):
    scene = judged(segmented(drawn((BLOCK, 1), (ball(9) & sheet(0.4), 0))), stage, Measure())
    assert scene["defect_count"].value == 0
    assert f"`{stage.name}` edited the labels" in scene["edited_labels"].text


def test_labels_are_not_doubted_if_they_are_unedited_or_all_there_is():
    scene = segmented(drawn((BLOCK, 1)))
    assert "edited_labels" not in judged(scene, Measure())
    assert "edited_labels" not in judged(scene_of(labels=scene["labels"].values), Clean(), Measure())

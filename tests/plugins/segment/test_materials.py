"""What `threshold` takes for air, padding, a fixture, the part and inserts."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drawn import BLOCK, ball, box, drawn, rod, segmented, volume_of

FIXTURE = box((18, 18, 5), (0, 0, -20))
PART = box((14, 14, 15))
PIN = rod(3, half_height=12)
IMAGE = drawn((FIXTURE, 0.3), (PART, 1), (PIN, 4))


@settings(max_examples=4)
@given(st.floats(1, 3e4), st.floats(-1000, 3e4))
def test_the_roles_do_not_depend_on_the_gray_scale(scale, offset):
    image = offset + scale * IMAGE.astype(float)
    image[:, np.hypot(*np.ogrid[-27.5:28, -27.5:28]) > 28] = offset - scale
    scene = segmented(image)
    levels = [(scene[f"{role}_level"].value - offset) / scale for role in ("padding", "air", "fixture", "part")]
    assert levels == pytest.approx([-1, 0, 0.3, 1], abs=0.03)
    assert scene["labels"].values.sum() == pytest.approx(volume_of(PART), rel=0.05)


def test_the_histogram_shows_what_was_taken_for_what():
    scene = segmented(IMAGE)
    assert [curve.label for curve in scene["histogram"].curves] == ["voxels", "air", "fixture", "part", "inserts"]
    assert "shows a fixture" in scene["materials"].text


def test_plain_otsu_takes_heavy_inserts_for_the_part():
    image = drawn((BLOCK, 1), (rod(5, half_height=19), 10))
    assert segmented(image, method="otsu")["threshold"].value > 1
    assert segmented(image)["threshold"].value == pytest.approx(0.5, abs=0.1)


def test_a_class_that_is_not_there_stays_empty():
    scene = segmented(drawn((box((20.5, 18.5, 19.5)), 1)), classes=3)
    assert scene["labels"].values.max() == 1
    assert "2 classes, not 3" in scene["fewer_classes"].text


def test_a_rare_class_that_is_there_is_kept():
    labels = segmented(drawn((BLOCK, 1), (ball(5), 4)), classes=3)["labels"].values
    assert np.sum(labels == 2) == pytest.approx(volume_of(ball(5)), rel=0.15)


def test_an_inclusion_in_a_thin_part_on_a_tray_is_not_taken_for_the_part():
    slugs = box((10, 10, 16), (-13, 0, 0)) | box((5, 5, 16), (13, 0, 0))
    assert segmented(drawn((slugs, 1), (ball(3.5, (13, 0, 0)), 8)))["part_level"].value == pytest.approx(1, abs=0.05)

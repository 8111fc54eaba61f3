"""The nominal is placed from any orientation, and what does not fit is doubted by its true cause."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from designed import PART, TURNED, aligned, box, image_of, rod, saved, segmented
from tomoloom import Doubt, InputError
from tomoloom.testing import apply
from tomoloom_plugins.align.align import Align
from tomoloom_plugins.measure.measure import Measure
from tomoloom_plugins.segment.clean import Clean

DISC = [rod((0, 0, 0), 20, 6, 1), rod((0, 0, 0), 6, 7, 0), rod((13, 0, 4), 2, 3, 0), rod((6, 12, 0), 2, 7, 0)]
"""Only two small holes tell how it is turned, which way up it lies, and whether it is mirrored."""
MIRROR = np.diag([-1, 1, 1])


@pytest.fixture(scope="module")
def part(tmp_path_factory):
    return saved(PART, tmp_path_factory.mktemp("nominal") / "part.stl")


def doubts(scene):
    return {name for name, fact in scene.facts.items() if isinstance(fact, Doubt)}


def misplacement(pose, rotation, shift):
    corners = 20 * np.eye(3)
    return np.abs(corners @ (pose[:3, :3] - rotation).T + pose[:3, 3] - shift).max()


@pytest.mark.slow
@settings(max_examples=4, derandomize=True, deadline=None)
@given(st.integers(0, 10**6))
def test_a_nearly_symmetric_part_is_found_in_any_pose(tmp_path_factory, seed):
    rotation = Rotation.random(random_state=seed).as_matrix()
    scene = aligned(image_of(DISC, rotation, (1, 2, -1.5)), saved(DISC, tmp_path_factory.mktemp("disc") / "disc.ply"))
    assert misplacement(scene["pose"].values[0], rotation, (1, 2, -1.5)) < 0.2
    assert doubts(scene) == set()


@pytest.mark.slow
def test_a_mirror_image_that_differs_by_one_hole_is_doubted(tmp_path):
    assert doubts(aligned(image_of(DISC, TURNED @ MIRROR), saved(DISC, tmp_path / "disc.stl"))) == {"mirrored"}


@pytest.mark.slow
def test_a_symmetric_part_takes_the_least_turned_pose(tmp_path):
    block = [box((0, 0, 0), (14, 14, 9), 1)]
    rotation = Rotation.from_euler("zx", (20, 10), degrees=True).as_matrix()
    scene = aligned(image_of(block, rotation, (0, 0, 0)), saved(block, tmp_path / "block.obj"))
    assert misplacement(scene["pose"].values[0], rotation, 0) < 0.1
    assert doubts(scene) == set()


@pytest.mark.slow
def test_another_part_is_doubted(part):
    assert doubts(aligned(image_of(DISC), part)) == {"wrong_part"}


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "words"), [(1 / 25.4, "unit: in"), (1e-3, "unit: m"), (0.75, "1.33 times")])
def test_a_wrong_unit_or_voxel_size_is_named(tmp_path, scale, words):
    assert words in aligned(image_of(PART), saved(PART, tmp_path / "part.stl", scale))["wrong_unit"].text


@pytest.mark.slow
def test_a_part_that_leaves_the_volume_is_doubted(part):
    assert doubts(aligned(image_of(PART, shift=(0, 0, 13)), part)) == {"partly_seen"}


@pytest.mark.slow
def test_labels_that_change_after_it_do_not_drop_the_nominal_in_silence(part):
    scene = apply(Clean(), aligned(image_of(PART), part))
    with pytest.raises(InputError, match="repeat step `align`"):
        apply(Measure(), scene)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("feature", "cause"),
    [
        ({"bore_at_mm": (-7, -2, 0)}, "axis of no bore"),
        ({"faces_at_mm": ((0, 0, 10), (0, 0, 30))}, "20 mm from"),
        ({"faces_at_mm": ((0, 0, 10), (17, 0, 0))}, "not parallel"),
        ({"faces_at_mm": ((0, 0, 10), (-9, 0, 10))}, "same face"),
    ],
)
def test_a_feature_that_the_nominal_lacks_is_refused_before_any_work(part, feature, cause):
    scene = segmented(np.pad(np.ones((8, 8, 8), np.float32), 8))
    with pytest.raises(InputError, match=f"feature `seat`.*{cause}"):
        Align(nominal=part, features={"seat": feature}).describe(scene)

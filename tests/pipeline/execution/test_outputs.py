"""What a stage returns is held to the contract, with a message for its author."""

import numpy as np
import pytest
import xarray as xr

from tomoloom import Blocks, Doubt, InputError, Stage, Tally, Value, Whole, like
from tomoloom.testing import apply, block_test, scene_of

SCENE = scene_of(image=np.arange(40 * 3 * 3, dtype=np.float32).reshape(40, 3, 3))


def stage_that(gives, access=None, describes=None):
    class Mine(Stage):
        name = "mine"

        def access(self):
            return access or Whole()

        def describe(self, scene):
            return describes and describes(scene)

        def run(self, image):
            return gives(image)

    return Mine()


def column(rows):
    return xr.DataArray(np.zeros(rows), dims="spot")


@pytest.mark.parametrize(
    ("gives", "words"),
    [
        (lambda image: image, "returned ndarray, not a dict"),
        (lambda image: None, "returned NoneType"),
        (lambda image: {"mean": image.mean()}, "`mean` as a bare number"),
        (lambda image: {"image": image.tolist()}, "`image` as list"),
        (lambda image: {"image": image[0]}, "has the axes z, y and x"),
        (lambda image: {"image": image[1:]}, r"the shape \(39, 3, 3\), not \(40, 3, 3\)"),
        (lambda image: {"labels": image}, "classes are whole numbers"),
        (lambda image: {"words": np.array(["a"])}, "an array holds numbers"),
        (lambda image: {"../up": image}, "the name '../up'"),
        (lambda image: {"seed": Value(1)}, "the name 'seed'"),
        (lambda image: {"size": Value(1, 2, 0)}, "from 2 down to 0"),
        (lambda image: {"size": Value(image)}, "not one real number"),
        (lambda image: {"odd": Doubt("Odd.", "part")}, "a doubt about 'part'"),
        (lambda image: {"profile": image[0, 0]}, "must describe `profile`"),
        (lambda image: {"spot_x": column(2), "spot_y": column(3)}, "the table `spot` has 2"),
    ],
)
def test_a_faulty_output_is_named(gives, words):
    with pytest.raises(InputError, match=f"the stage `mine` .*{words}.*fault in its plugin"):
        apply(stage_that(gives), SCENE)


@pytest.mark.parametrize("access", [Whole(), Blocks("z")])
def test_a_described_array_must_be_given(access):
    stage = stage_that(lambda image: {}, access, lambda scene: {"mask": like(scene["image"])})
    with pytest.raises(InputError, match="mask"):
        apply(stage, SCENE)


@pytest.mark.parametrize("thickness", [3, 16])
def test_blocks_may_tally_but_not_disagree(thickness):
    tally = stage_that(lambda image: {"voxels": Tally(image.size)}, Blocks("z"))
    assert apply(tally, SCENE, thickness)["voxels"].value == 360
    with pytest.raises(InputError, match="another value in each block"):
        apply(stage_that(lambda image: {"mean": Value(image.mean())}, Blocks("z")), SCENE, thickness)


def test_an_undescribed_output_inherits_only_its_unit_and_axes():
    scene = scene_of(image=SCENE["image"].assign_attrs(units="HU", title="Old"))
    after = apply(stage_that(lambda image: {"image": -image, "mask": image > 9}), scene)
    assert after["image"].attrs == {"units": "HU"}
    assert after["mask"].attrs == {}
    assert after["mask"].z.equals(scene["image"].z)


def test_block_test_cuts_as_finely_as_it_is_told():
    seen = set()
    stage = stage_that(lambda image: seen.add(len(image)) or {"image": image}, Blocks("z"))
    assert block_test(stage, SCENE, thicknesses=(1, 7)) == 40
    assert seen == {40, 1, 7, 5}


def test_block_test_catches_a_doubt_that_depends_on_the_blocks():
    stage = stage_that(lambda image: {"flat": Doubt("Flat.")} if np.ptp(image) < 20 else {}, Blocks("z"))
    with pytest.raises(AssertionError, match="`flat` of `mine` comes or goes"):
        block_test(stage, SCENE)

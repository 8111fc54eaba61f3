"""What a stage returns is held to the contract, with a message for its author."""

import numpy as np
import pytest
import xarray as xr

from tomoloom import (
    Blocks,
    Chart,
    Curve,
    Decision,
    Doubt,
    InputError,
    Note,
    Ruling,
    Stage,
    Tally,
    Value,
    Whole,
    like,
    template,
)
from tomoloom.results.wording import sentence
from tomoloom.testing import apply, scene_of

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
        (lambda image: {"first": column(2), "second": column(3)}, "different axes that are both named `spot`"),
        (lambda image: {"top": SCENE["image"][:4], "foot": SCENE["image"][-4:]}, "both named `z`"),
        (lambda image: {"spot": column(2)}, "both an array and an axis the name `spot`"),
        (lambda image: {"named": column(2).assign_coords(spot=["a", "b"])}, "coordinates `spot` that are not numbers"),
        (lambda image: {"image": xr.DataArray(image)}, "not z, y and x"),
        (lambda image: {"image": SCENE["image"].T}, "not z, y and x"),
        (lambda image: {"image": SCENE["image"][::2]}, "rise by their `spacing`"),
        (lambda image: {"geometry": Value(1)}, "it is a Geometry"),
        (lambda image: {"plot": Chart("", "", "", [Curve("", [1, 2], [1])])}, "not equally long"),
        (lambda image: {"judged": Decision([Ruling("", Value(1), 0, 2, "OK")])}, "a wrong `rulings.0.verdict`"),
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


def test_numpys_numbers_and_arrays_may_stand_in_facts_and_attributes():
    def gives(image):
        return {
            "profile": Chart("Profile", "z", "mean", [Curve("", np.arange(40), image.mean(axis=(1, 2)))]),
            "judged": Decision([Ruling("most", Value(image.max()), None, np.int64(9), "fail")]),
            "middle": SCENE["image"].isel(z=20).assign_attrs(gain=np.float32(2)),
        }

    after = apply(stage_that(gives), SCENE)
    assert after["profile"].curves[0].y[:2] == [4, 13]
    assert sentence(after["judged"].rulings[0]) == "Most is 359, over the limit of 9"
    assert after["middle"].attrs["gain"] == 2


@pytest.mark.parametrize(
    ("described", "words"),
    [
        (["image"], "described itself by list"),
        ({"image": np.zeros((40, 3, 3))}, "described `image` by ndarray"),
        ({"image": template({"z": 40, "y": 3, "x": 3})}, "no coordinates `z`"),
        ({"image": like(SCENE["image"], np.uint8)}, "values that uint8 cannot hold"),
    ],
)
def test_a_faulty_description_is_named(described, words):
    with pytest.raises(InputError, match=words):
        apply(stage_that(lambda image: {"image": image}, describes=lambda scene: described), SCENE)


def first_and_then(first, other):
    """A stage that gives the one for its first slice, and the other for all the rest."""
    return stage_that(lambda image: first(image) if image.max() < 9 else other(image), Blocks("z"))


def test_a_first_block_of_whole_numbers_does_not_round_the_others():
    stage = first_and_then(lambda image: {"image": np.zeros(image.shape, int)}, lambda image: {"image": image / 7})
    with pytest.raises(InputError, match="values that int64 cannot hold"):
        apply(stage, SCENE, 1)


def decided(verdict):
    return Decision([Ruling("size", Value(1), None, 2, verdict)])


@pytest.mark.parametrize(
    ("first", "other"),
    [(decided("pass"), decided("fail")), (Note("Fine."), Doubt("Odd.")), (Value(1, 1, 1), Value(1, 0, 9))],
)
def test_no_block_hides_behind_the_first(first, other):
    with pytest.raises(InputError, match=r"in (one|each) block"):
        apply(first_and_then(lambda image: {"found": first}, lambda image: {"found": other}), SCENE, 1)


def test_a_doubt_about_the_scan_counts_in_any_block():
    stage = first_and_then(lambda image: {"odd": Doubt("Odd.")}, lambda image: {"odd": Doubt("Odd.", "scan")})
    assert apply(stage, SCENE, 1)["odd"].about == "scan"

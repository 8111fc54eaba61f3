"""The checks that plugins' authors use find what they are meant to."""

import numpy as np
import pytest

from tomoloom import Blocks, Doubt, Spilling, Stage
from tomoloom.arrays import slabwise
from tomoloom.testing import apply, block_test, scene_of

IMAGE = np.arange(40 * 3 * 3, dtype=np.float32).reshape(40, 3, 3)
SCENE = scene_of(image=IMAGE.copy())


def in_blocks(gives, halo=0):
    class Mine(Stage):
        name = "mine"

        def access(self):
            return Blocks("z", halo)

        def run(self, image):
            return gives(image)

    return Mine()


def summed_with_the_next(image):
    return image + np.pad(image[1:], ((0, 1), (0, 0), (0, 0)))


def test_blocks_are_as_thin_as_asked():
    seen = set()

    def gives(image):
        seen.add(len(image))
        return {"image": image}

    assert block_test(in_blocks(gives), SCENE, thicknesses=(1, 7)) == 40
    assert seen == {40, 1, 7, 5}


def test_a_stage_that_forgets_its_halo_is_caught():
    with pytest.raises(AssertionError, match="changes in blocks"):
        block_test(in_blocks(lambda image: {"image": summed_with_the_next(image)}), SCENE)


def test_a_doubt_that_depends_on_the_blocks_is_caught():
    stage = in_blocks(lambda image: {"flat": Doubt("Flat.")} if np.ptp(image) < 20 else {})
    with pytest.raises(AssertionError, match="`flat` of `mine` comes or goes"):
        block_test(stage, SCENE)


def test_a_stage_may_change_its_inputs_in_place_as_in_a_run():
    stage = in_blocks(lambda image: {"image": np.multiply(image, 2, out=image)}, halo=1)
    block_test(stage, SCENE)
    assert np.array_equal(apply(stage, SCENE)["image"], 2 * IMAGE)
    assert np.array_equal(SCENE["image"], IMAGE)


class OnDisk(Spilling):
    name = "on_disk"
    halo: int

    def memory(self, scene, block_bytes, thickness):
        return 10**9

    def least_memory(self, scene):
        return 10**6

    def run(self, image):
        return {"image": slabwise(summed_with_the_next, image, halo=self.halo)}


def test_a_spilling_stage_runs_on_disk_in_several_tasks():
    assert block_test(OnDisk(halo=1), SCENE) == 5


def test_a_spilling_stage_that_forgets_its_halo_is_caught():
    with pytest.raises(AssertionError, match="`image` of `on_disk` changes on disk"):
        block_test(OnDisk(halo=0), SCENE)

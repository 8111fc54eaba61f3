"""The stage `examples`."""

import numpy as np
import pytest

from learning import TINY
from tomoloom import Scene
from tomoloom.testing import apply, block_test
from tomoloom_plugins.learn.examples import MakeExamples
from tomoloom_plugins.learn.train import held_out_of


def test_volumes_are_held_out_whole_and_keep_their_masks(tmp_path):
    for number in range(4):
        volume = np.random.default_rng(number).random((3, 16, 16), np.float32)
        for folder, values in (("volumes", volume), ("masks", np.uint8(volume > 0.5))):
            (tmp_path / folder).mkdir(exist_ok=True)
            np.save(tmp_path / folder / f"part{number}.npy", values)
    stage = MakeExamples(path=tmp_path / "volumes", masks=tmp_path / "masks", count=30, photons=1e4, geometry=TINY)
    block_test(stage, Scene(), (7,))
    scene = apply(stage, Scene())
    assert np.array_equal(scene["true_labels"], scene["truth"] > 0.5)
    assert np.array_equal(scene["group"], np.arange(30) // 3 % 4)
    held_out = held_out_of(scene["group"].values, 0.25, seed=0)
    assert len(set(scene["group"].values[held_out])) == 1
    assert not set(scene["group"].values[held_out]) & set(scene["group"].values[~held_out])


def test_patients_are_groups_and_lesions_are_labels(data):
    geometry = {"grid": {"shape": [1, 256, 256], "voxel_mm": 1.4}}
    scene = apply(MakeExamples(path=data / "lidc_slices", lesions={"probability": 1}, geometry=geometry), Scene())
    assert np.bincount(scene["group"]).tolist() == [16, 12]
    assert np.median(scene["truth"].values[scene["true_labels"].values > 0]) == pytest.approx(0.02, rel=0.1)


def test_the_labels_of_parts_mark_one_large_pore_in_about_half():
    from scipy.ndimage import binary_fill_holes, label

    scene = apply(MakeExamples(kind="parts", count=60, geometry={"grid": {"shape": [1, 64, 64]}}), Scene())
    flaws = scene["true_labels"].values > 0
    assert np.mean([label(flaw)[1] for flaw in flaws]) == pytest.approx(0.5, abs=0.2)
    for flaw, image in zip(flaws, scene["truth"].values, strict=True):
        material = image > 0.5 * image.max()
        assert not material[flaw].any()
        assert binary_fill_holes(image > 0)[flaw].all()

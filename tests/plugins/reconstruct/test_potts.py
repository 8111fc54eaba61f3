import numpy as np
import pytest

import beads
import tomoloom
from tomoloom.testing import apply, scene_of
from tomoloom_plugins.reconstruct.disc import Disc
from tomoloom_plugins.reconstruct.potts import Potts
from tomoloom_plugins.reconstruct.regularized import Tv
from tomoloom_plugins.segment.threshold import Threshold

MEANS = np.array([0, 0.02, 0.045])
BODY = [((0.0, 1.0, 0.0), 19.0)]
DENSE = [((7.0, -5.0, 0.0), 6.0), ((-9.0, 6.0, 2.0), 4.5)]
LOOSE = [((27.0, 3.0, 0.0), 5.0), ((-17.0, -21.0, 1.0), 6.0)]
HOLES = [((-6.0, -8.0, -1.0), 5.0), ((6.0, 10.0, 1.0), 4.0)]


def scanned(views, noise, rows=12):
    """A sphere with two dense spheres and two holes in it, and dense spheres in the air; and its labels."""
    geometry = beads.scanner(angles=np.arange(views) * 180 / views, rows=rows, columns=72)
    parts = zip((BODY, DENSE, HOLES, LOOSE), (0.02, 0.025, -0.02, 0.045), strict=True)
    data = sum(beads.project(geometry, spheres, mu=mu) for spheres, mu in parts)
    data += np.random.default_rng(0).normal(0, noise, data.shape)
    built = tomoloom.projector(geometry).geometry
    body, dense, holes, loose = (
        beads.voxels(built.grid.axes, spheres) > beads.MU / 2 for spheres in (BODY, DENSE, HOLES, LOOSE)
    )
    return scene_of(data=data, geometry=built), 1 * body + dense - holes + 2 * loose


@pytest.mark.parametrize(("views", "noise", "rows"), [(7, 0, 12), (16, 0.03, 12), (7, 0, 1)])
def test_it_finds_the_classes_and_mislabels_less_than_tv(views, noise, rows):
    scene, truth = scanned(views, noise, rows)
    start = apply(Tv(), scene)
    plain, joint = apply(Threshold(classes=3), start), apply(Potts(weight=start["weight"].value), scene)
    assert joint["classes"].value == joint["labels"].attrs["classes"] == 3
    np.testing.assert_allclose([joint[f"class_{k}_mean"].value for k in range(3)], MEANS, atol=0.001)
    assert np.sum(joint["labels"].values != truth) < 0.9 * np.sum(plain["labels"].values != truth)
    np.testing.assert_allclose(joint["probabilities"].sum("class"), 1, atol=1e-5)
    np.testing.assert_array_equal(joint["probabilities"].argmax("class"), joint["labels"])


@pytest.mark.parametrize("options", [{"inference": "jmap"}, {"within": "markov"}, {"means": [0.045, 0, 0.02]}])
def test_variants_label_nearly_every_voxel(options):
    scene, truth = scanned(12, 0.01)
    result = apply(Potts(classes=3, weight=0.3, **options), scene)
    assert np.mean(result["labels"].values != truth) < 0.015
    assert result["std"].values.min() > 0
    if "inference" in options:
        assert np.mean(result["probabilities"].values.max(axis=0) > 0.999) > 0.999


def test_it_segments_a_noisy_volume_that_a_threshold_cannot():
    truth = scanned(3, 0)[1]
    image = (MEANS[truth] + np.random.default_rng(0).normal(0, 0.007, truth.shape)).astype("f4")
    result = apply(Potts(), scene_of(image=image))
    assert np.mean(result["labels"].values != truth) < 0.015
    assert np.mean(np.digitize(image, [0.01, 0.0325]) != truth) > 0.05
    assert result["class_1_std"].value == pytest.approx(0.007, rel=0.3)


def test_the_markov_model_follows_a_shaded_material():
    y, x = np.mgrid[-1:1:96j, -1:1:96j]
    truth = (np.hypot(x, y) < 0.9) & (np.hypot(x - 0.4, y) > 0.2)
    image = truth * (1 + 0.25 * x) + np.random.default_rng(0).normal(0, 0.05, x.shape)
    result = apply(Potts(classes=2, within="markov"), scene_of(image=image[None].astype("f4")))
    assert np.mean(result["labels"].values != truth) < 0.002
    assert result["class_1_std"].value < 0.8 * image[truth].std()


def test_an_experiment_stores_it_and_measures_from_it(tmp_path):
    geometry = beads.scanner(angles=np.arange(0, 180, 10), rows=24, columns=44)
    result = beads.run(tmp_path, beads.project(geometry), geometry, {"potts": {"weight": 0.2}}, "measure")
    beads.check(result.image)
    assert result["probabilities"].shape == (2, 24, 44, 44)
    assert beads.value(result, "part_volume_mm3") == pytest.approx(4 / 3 * np.pi * (7**3 + 5**3 + 4**3), rel=0.04)


@pytest.mark.parametrize("beam", ["parallel", "fan"])
def test_a_disc_with_holes_from_forty_degrees(beam):
    geometry = beads.scanner(beam, np.arange(200, 240.0), rows=1, columns=128, pixel=0.375)
    data = beads.project(geometry, BODY) - beads.project(geometry, HOLES) + 0.01
    built = tomoloom.projector(geometry).geometry
    result = apply(Disc(attenuation_per_mm=beads.MU), scene_of(data=data, geometry=built))
    truth = beads.voxels(built.grid.axes, BODY) - beads.voxels(built.grid.axes, HOLES) > beads.MU / 2
    assert result["disc_diameter_mm"].value == pytest.approx(38, abs=0.15)
    assert np.corrcoef(result["labels"].values.ravel(), truth.ravel())[0, 1] > 0.97
    with pytest.raises(tomoloom.InputError, match="round disc"):
        apply(Disc(attenuation_per_mm=beads.MU), scene_of(data=beads.project(geometry), geometry=built))

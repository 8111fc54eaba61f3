"""The stages `kmeans` and `mixture`."""

import numpy as np
import pytest
from scipy import stats

from segmenting import distance
from tomoloom.testing import apply, block_test, scene_of
from tomoloom_plugins.segment import clusters
from tomoloom_plugins.segment.clusters import KMeans, Mixture


@pytest.mark.parametrize("stage", [KMeans, Mixture])
@pytest.mark.parametrize("scale", [1e-3, 3000])
def test_neighbors_help_against_noise(stage, scale):
    truth = np.digitize(-distance((10, 18, 18), (20, 36, 36)), [-16, -9])
    scene = scene_of(image=np.float32(scale * (truth + np.random.default_rng(0).normal(0, 0.3, truth.shape))))
    alone, helped = (stage(classes=3, smoothing_voxels=widths) for widths in ([0], [0, 1]))
    errors = [np.mean(apply(one, scene)["labels"] != truth) for one in (alone, helped)]
    assert errors[0] < 0.09
    assert errors[1] < errors[0] / 2
    block_test(helped, scene, (7,))


def test_a_mixture_finds_the_true_posterior():
    random = np.random.default_rng(0)
    rare = random.random((20, 50, 50)) < 0.1
    image = np.where(rare, random.normal(4, 1.5, rare.shape), random.normal(0, 0.7, rare.shape)).astype(np.float32)
    scene = apply(Mixture(variance="own"), scene_of(image=image))
    odds = 0.1 * stats.norm.pdf(image, 4, 1.5) / (0.9 * stats.norm.pdf(image, 0, 0.7))
    assert np.abs(scene["probabilities"][1] - odds / (1 + odds)).mean() < 0.003
    assert scene["class_1_mean"].value == pytest.approx(4, abs=0.15)


@pytest.mark.parametrize("stage", [KMeans(classes=3), Mixture(classes=3), Mixture(classes=3, variance="own")], ids=repr)
def test_an_image_without_noise_keeps_its_classes(stage):
    truth = np.digitize(-distance((5, 8, 8), (10, 16, 16)), [-7, -4])
    scene = apply(stage, scene_of(image=np.float32(0.02 * truth)))
    np.testing.assert_array_equal(scene["labels"], truth)
    assert "unsettled_classes" not in scene


def test_a_fit_that_runs_out_of_rounds_is_a_doubt(monkeypatch):
    monkeypatch.setattr(clusters, "_MOST_ROUNDS", 1)
    noise = np.random.default_rng(0).standard_normal((8, 8, 8), np.float32)
    assert "still changing" in apply(KMeans(smoothing_voxels=[0, 1]), scene_of(image=noise))["unsettled_classes"].text


@pytest.mark.parametrize("stage", [KMeans(), Mixture(smoothing_voxels=[0, 1])], ids=repr)
def test_one_peak_is_a_doubt_unless_a_small_part_stands_clear_of_it(stage):
    noise = np.random.default_rng(0).standard_normal((24, 40, 40), np.float32)
    assert "one_peak" in apply(stage, scene_of(image=noise), 7)
    part = distance((12, 20, 20), noise.shape) < 4
    assert "one_peak" not in apply(stage, scene_of(image=noise + np.float32(12) * part), 7)

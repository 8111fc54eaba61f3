"""Lesions and the detection study."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import tomoloom
from tomoloom.testing import apply, scene_of
from tomoloom_plugins.evaluate import detection
from tomoloom_plugins.simulate.lesions import Lesions


@given(*[st.lists(st.integers(0, 5), min_size=1, max_size=20)] * 2)
def test_roc_areas_match_scikit_learn(positive, negative):
    expected = roc_auc_score([1] * len(positive) + [0] * len(negative), positive + negative)
    scores = [np.where(np.array(some) == 0, -np.inf, some) for some in (positive, negative)]
    assert detection.roc_area(*scores) == pytest.approx(expected)
    assert np.trapezoid(*detection.roc_curve(*scores)[::-1]) == pytest.approx(expected)


def test_the_size_found_nine_times_in_ten():
    random = np.random.default_rng(0)
    sizes = random.uniform(0.3, 4, (40, 50))
    hits = np.where(random.random(sizes.shape) < expit(5 * np.log(sizes)), 1, -np.inf)
    trials = [detection.Trial(*pair, np.zeros(0), str(n)) for n, pair in enumerate(zip(sizes, hits, strict=True))]
    size = detection.resampled(lambda some: detection.size_found(some, 0), trials)
    assert size.low < 9**0.2 < size.high < 1.2 * size.low
    assert detection.size_found(trials, 2) == np.inf


def test_a_lesion_has_its_size_and_lies_in_a_lung():
    y, x = np.ogrid[-100:100, -100:100]
    lungs = np.hypot(y / 1.5, np.abs(x) - 40) < 30
    chest = np.float32(np.where(lungs, 0.004, 0.02 * (np.hypot(y, x) < 95)))[None]
    scenes = [apply(Lesions(), scene_of(truth=chest), seed=seed) for seed in range(12)]
    assert 2 < sum(scene["true_lesion_count"].value for scene in scenes) < 10
    for scene in scenes:
        added = (scene["truth"].values - chest)[0] / (0.0204 - 0.004)
        assert added[lungs].sum() == pytest.approx(
            np.sum(np.pi / 4 * scene["true_defect_diameter_mm"].values ** 2), rel=0.1
        )
    assert "no lungs" in apply(Lesions(), scene_of(truth=chest.clip(0.02)))["no_lungs"].text


@pytest.mark.slow
def test_a_study_tells_doses_apart_and_trains_a_classifier(tmp_path):
    phantom = {"size": 40, "voxel_mm": 0.6, "count": 12, "defect_size": [0.04, 0.12], "inclusions": 0}
    chain = [{"phantom": phantom}, "scan", "normalize", "fbp", "threshold"]
    sweep = {"scan.photons": [45, 1e5], "seed": {"count": 3}}
    steps = [*chain, {"measure": {"subvoxel": False, "porous": False}}, {"study": {"examples": True}}]
    low, high = tomoloom.run({"steps": steps, "sweep": sweep}, tmp_path / "study").attrs["summary"]["tables"][
        "detection"
    ]
    assert low["false_calls_per_scan"] > 20 > 1 > high["false_calls_per_scan"]
    assert low["defect_roc_area"] < high["defect_roc_area"]
    assert high["defects"] == 36
    assert high["found_percent_low"] <= high["found_percent"]

    classify = {"classify": {"examples": tmp_path / "study/examples.csv"}}
    steps = [*steps[:-1], classify, {"study": {"score": "probability_real"}}]
    result = tomoloom.run({"steps": steps, "seed": 9}, tmp_path / "new", settings=["scan.photons=45"])
    is_real = result.defect_is_real.values.astype(bool)
    assert result.defect_probability_real[is_real].mean() > 3 * result.defect_probability_real[~is_real].mean()

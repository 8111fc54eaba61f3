"""Classifiers, lesions and the detection study."""

import csv

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import tomoloom
from tomoloom import Scene, Value
from tomoloom.testing import apply, scene_of
from tomoloom_plugins.decide.classify import Classify
from tomoloom_plugins.decide.examples import Examples
from tomoloom_plugins.evaluate import detection
from tomoloom_plugins.simulate.lesions import Lesions


def defects(count, seed):
    """Their table, their classes, and their true probability of being a crack."""
    random = np.random.default_rng(seed)
    table = {"volume_mm3": random.lognormal(0, 1, count), "sphericity": random.uniform(0.3, 1, count)}
    chance = expit(14 * (0.6 - table["sphericity"]) + np.log(table["volume_mm3"]))
    return table, np.where(random.random(count) < chance, "crack", "pore"), chance


def measured(table):
    columns = {f"defect_{name}": xr.DataArray(column, dims="defect") for name, column in table.items()}
    return Scene().updated({**columns, "defect_count": Value(len(table["sphericity"]))})


@pytest.fixture
def examples(tmp_path):
    table, classes, _ = defects(400, 0)
    with (tmp_path / "examples.csv").open("w", newline="") as file:
        csv.writer(file).writerows([[*table, "class"], *zip(*table.values(), classes, strict=True)])
    return tmp_path / "examples.csv"


@pytest.mark.parametrize("method", ["forest", "svm", "neighbors", "tree"])
def test_probabilities_are_calibrated(method, examples):
    table, _, chance = defects(500, 1)
    scene = apply(Classify(examples=examples, method=method), measured(table))
    found = scene["defect_probability_crack"].values
    assert np.corrcoef(found, chance)[0, 1] > 0.9
    for third in np.array_split(np.argsort(found), 3):
        assert found[third].mean() == pytest.approx(chance[third].mean(), abs=0.1)
    law = stats.poisson_binom(found[:60])
    few = apply(Classify(examples=examples, method=method), measured({name: table[name][:60] for name in table}))
    assert few["crack_count"] == Value(*law.ppf([0.5, 0.05, 0.95]))
    np.testing.assert_allclose(few["defect_probability_crack"], found[:60])


def test_without_defects_nothing_is_a_crack(examples):
    scene = apply(Classify(examples=examples), measured(defects(0, 0)[0]))
    assert (scene["crack_count"], scene["crack_probability"]) == (Value(0, 0, 0), Value(0))


def test_examples_as_a_spreadsheet_saves_them(tmp_path):
    text = "\ufeffLot 7\r\nGap mm;Sphericity; Class ;\r\n;0,5;Cold shut;\r\n;;;\r\n1,5;0,75;\r\n2;1;PORE\r\n"
    (tmp_path / "saved.csv").write_text(text, "utf-8", newline="")
    read = Examples.read(tmp_path / "saved.csv")
    assert read.classes.tolist() == ["cold_shut", "pore"]
    assert (read.column("gap_mm").tolist(), read.column("sphericity").tolist()) == ([np.inf, 2], [0.5, 1])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("sphericity\n1\n", "column `class`"),
        ("sphericity,class\n1,a\n1,b\n", "1 of `a`"),
        ("volume_px3,class\n" + "1,a\n2,b\n" * 3, "this scan has `volume_mm3`"),
        ("weight,class\n" + "1,a\n2,b\n" * 3, "no column of the defect table"),
        ("sphericity,class\n" + "1,a\n2,b\n" * 3 + "round,a", "line 8"),
        ("sphericity,class\n" + "1,defect\n2,b\n" * 3, "cannot be named `defect`"),
    ],
)
def test_faulty_examples(text, words, tmp_path):
    (tmp_path / "bad.csv").write_text(text)
    with pytest.raises(tomoloom.InputError, match=words):
        Classify(examples=tmp_path / "bad.csv").describe(measured(defects(0, 0)[0]))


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


def test_a_study_tells_doses_apart_and_trains_a_classifier(tmp_path):
    phantom = {"size": 40, "voxel_mm": 0.6, "count": 12, "defect_size": [0.04, 0.12], "inclusions": 0}
    chain = [{"phantom": phantom}, "scan", "normalize", "fbp", "threshold"]
    sweep = {"scan.photons": [45, 1e5], "seed": {"count": 3}}
    steps = [*chain, {"measure": {"subvoxel": False}}, {"study": {"examples": True}}]
    low, high = tomoloom.run({"steps": steps, "sweep": sweep}, tmp_path / "study").attrs["summary"]["tables"][
        "detection"
    ]
    assert low["false_calls_per_scan"] > 20 > 1 > high["false_calls_per_scan"]
    assert low["defect_roc_area"] < high["defect_roc_area"]
    assert (high["defects"], high["found_percent_low"] <= high["found_percent"]) == (36, True)

    classify = {"classify": {"examples": tmp_path / "study/examples.csv", "method": "tree"}}
    steps = [*steps[:-1], classify, {"study": {"score": "probability_real"}}]
    result = tomoloom.run({"steps": steps, "seed": 9}, tmp_path / "new", settings=["scan.photons=45"])
    is_real = result.defect_is_real.values.astype(bool)
    assert result.defect_probability_real[is_real].mean() > 3 * result.defect_probability_real[~is_real].mean()

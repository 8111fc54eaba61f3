"""Sub-voxel measurements and their intervals, against objects whose sizes are known exactly."""

import json

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.distance import cdist
from skimage import filters

import tomoloom
from tomoloom import Scene, Stage, Value
from tomoloom.operators.geometry import Grid
from tomoloom.plugin.origins import Origin
from tomoloom.plugin.registry import components
from tomoloom.plugin.templates import template
from tomoloom.testing import apply, block_test, scene_of
from tomoloom_plugins.decide.accept import Accept
from tomoloom_plugins.measure.measure import Measure
from tomoloom_plugins.measure.sizes.spacing import distances
from tomoloom_plugins.simulate import shapes

PORES = [((-8, -7, 3), 4.3), ((6, 7, -4), 2.6), ((7, -8, 6), 1.4), ((-7, 8, -7), 0.9)]
VOLUMES = [4 / 3 * np.pi * radius**3 for _, radius in PORES]
PART = np.pi * 19**2 * 32


def through(scene, seed=0, **steps):
    for name, parameters in steps.items():
        scene = apply(components(Stage)[name](**parameters), scene, seed=seed)
    return scene


def part(pores=PORES, noise=0.01, blur=0.6, more=(), slices=40):
    solids = [shapes.solid((0, 0, 0), (19, 19, 16), 1, form="cylinder"), *more]
    solids += [shapes.solid(center, (radius,) * 3, -1) for center, radius in pores]
    image = ndimage.gaussian_filter(shapes.rasterize(np.array(solids), Grid((slices, 48, 48), (1, 1, 1))), blur)
    image += np.random.default_rng(0).normal(0, noise, image.shape).astype(np.float32)
    return scene_of(image=image, labels=(image > 0.5).astype(np.uint8))


def holds(value, truth):
    return value.low <= truth <= value.high


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (2000, -1000)])
def test_sizes_and_places_of_spheres(scale, offset):
    scene = part()
    scene = apply(Measure(), scene_of(image=scale * scene["image"].values + offset, labels=scene["labels"].values))
    table = scene.table("defect")
    assert table["volume_mm3"] == pytest.approx(VOLUMES, rel=0.02, abs=0.6)
    assert table["faint"].tolist() == [0, 0, 0, 1]  # the labels miss the smallest
    assert np.c_[table["x_mm"], table["y_mm"], table["z_mm"]] == pytest.approx(np.array([c for c, _ in PORES]), abs=0.5)
    assert table["sphericity"][:2] == pytest.approx(1, abs=0.08)
    assert table["depth_mm"] == pytest.approx([19 - np.hypot(x, y) - r for (x, y, _), r in PORES], abs=0.7)
    gaps = [min(np.linalg.norm(np.subtract(c, d)) - r - s for d, s in PORES if d != c) for c, r in PORES]
    assert table["gap_mm"] == pytest.approx(gaps, abs=0.8)
    assert holds(scene["porosity_percent"], 100 * sum(VOLUMES) / PART)
    assert np.ptp(scene["porosity_percent"].ends) < 0.12 * scene["porosity_percent"].value
    assert holds(scene["largest_diameter_mm"], 8.6)
    assert holds(scene["part_volume_mm3"], PART)
    assert holds(scene["smallest_gap_mm"], min(gaps))


def test_noise_makes_no_pores():
    scene = part([], noise=0.2)
    assert ndimage.label(scene["labels"].values == 0)[1] > 100
    scene = apply(Measure(), scene)
    assert scene["defect_count"].low == scene["porosity_percent"].low == 0
    assert scene["defect_count"].value <= 2
    assert 0 < scene["porosity_percent"].high < 0.2


def test_a_single_slice_gives_areas():
    scene = apply(Measure(), part([((-5, 3, 0), 5), ((8, -4, 0), 3)], slices=1))
    assert scene.table("defect")["equivalent_diameter_mm"] == pytest.approx([10, 6], abs=0.1)
    assert holds(scene["porosity_percent"], 100 * (25 + 9 - 2 / 12) / 19**2)


def test_an_inclusion_beside_a_pore_and_on_its_own():
    scene = part(PORES[:1], more=[shapes.solid((0, -7, 3), (2.5, 2.5, 2.5), 3)])
    assert holds(apply(Measure(), scene)["largest_volume_mm3"], VOLUMES[0])
    scene = scene.updated({"labels": scene["labels"].copy(data=np.digitize(scene["image"], [0.5, 2.5]).astype("u1"))})
    inclusions = apply(Measure(label=2), scene)
    assert inclusions["defect_count"].value == 1
    assert holds(inclusions["fraction_percent"], 100 * 4 / 3 * np.pi * 2.5**3 / PART)


def test_a_pore_with_a_channel_to_the_surface_is_open():
    labels = np.pad(np.ones((20, 20, 20), np.uint8), 4)
    labels[10:16, 10:16, 10:16] = labels[:10, 12, 12] = 0
    scene = apply(Measure(), scene_of(labels=labels), 5)
    assert scene["defect_count"].value == scene["open_count"].value == 1
    assert scene["porosity_percent"].value == 0
    assert scene.table("defect")["volume_mm3"] == pytest.approx([216], rel=0.05)


def test_the_worst_window():
    labels = np.ones((36, 36, 36), np.uint8)
    labels[13:16, 13:16, 13:16] = labels[17:20, 17:20, 17:20] = labels[30:33, 3:6, 3:6] = 0
    scene = apply(Measure(window_mm=9), scene_of(labels=labels))
    assert scene["local_porosity_percent"].value == pytest.approx(100 * 54 / 9**3, rel=1e-6)


@settings(max_examples=6, phases=[Phase.generate])
@given(st.integers(0, 1000), st.sampled_from([0.02, 0.15]), st.sampled_from([1, 2, 30]))
@pytest.mark.slow
def test_blocks_do_not_matter_in_a_foam(seed, noise, slices):
    random = np.random.default_rng(seed)
    foam = ndimage.gaussian_filter(random.standard_normal((slices, 30, 30)), 1.3)
    image = ndimage.gaussian_filter(1.0 * (foam < 1.1 * foam.std()), 0.5) + random.normal(0, noise, foam.shape)
    scene = scene_of(image=image.astype(np.float32), labels=(image > 0.5).astype(np.uint8))
    block_test(Measure(), scene, (1, 7))
    voxels = apply(Measure(subvoxel=False, porous=True), scene, 4).table("defect")
    assert voxels["volume_mm3"].sum() == np.sum(image <= 0.5)  # the pores that the faces cut count too


def test_draws_widen_the_interval_unless_they_are_stale():
    scene = part()
    deeper = np.linspace(-0.3, 0.3, 8, dtype=np.float32)[:, None, None, None] * (scene["labels"].values == 0)
    draws = template({"draw": 8, **scene["image"].sizes}).copy(data=scene["image"].values + deeper * inner(scene))
    with_draws = scene.updated({"draws": draws, "image": scene["image"], "labels": scene["labels"]})
    stale = with_draws.after(Origin(), {"image": scene["image"], "labels": scene["labels"]})
    plain, wide, narrow = (apply(Measure(), one)["porosity_percent"] for one in (scene, with_draws, stale))
    assert narrow == plain
    assert wide.value == plain.value
    assert np.ptp(wide.ends) > 3 * np.ptp(plain.ends)


def inner(scene):
    return ndimage.binary_fill_holes(scene["labels"].values)


def casting(seed, views=96):
    geometry = {"beam": "cone", "angles_deg": {"stop": 360, "count": views}}
    phantom = {"size": 48, "voxel_mm": 0.5, "count": 10, "defect_size": (0.05, 0.11)}
    return through(Scene(), seed, phantom=phantom, scan={"geometry": geometry}, normalize={})


@pytest.mark.slow
def test_intervals_hold_the_truth_of_simulated_parts():
    scenes = [through(casting(seed), fbp={}, threshold={}, measure={}) for seed in range(200, 210)]
    for name in ("porosity_percent", "largest_diameter_mm"):
        assert sum(holds(scene[name], scene[f"true_{name}"].value) for scene in scenes) >= 8


def test_what_a_prior_took_is_given_back():
    scene = through(casting(210, 40), tikhonov={"weight": 3, "iterations": 30}, threshold={})
    truth = scene["true_porosity_percent"].value
    assert apply(Measure(subvoxel=False), scene)["porosity_percent"].value < 0.8 * truth
    assert apply(Measure(), scene)["porosity_percent"].value == pytest.approx(truth, rel=0.07)
    block_test(Measure(), scene, (16,), 1e-3)


def test_measured_cement_agrees_with_its_voxels(data, tmp_path):
    read = {"path": data / "qim3d_volumes/cement_128x128x128.tif", "values": "image"}
    result = tomoloom.run({"steps": [{"read": read}, "threshold", "measure"]}, tmp_path)
    void_percent = 100 * np.mean(result.image.values <= filters.threshold_otsu(result.image.values))
    assert result.attrs["summary"]["values"]["total_porosity_percent"]["value"] == pytest.approx(void_percent, abs=3)


@pytest.mark.parametrize(
    ("measured", "limits", "probability"),
    [
        (Value(1, 0.9, 1.2), {"max": 1.2}, 0.95),
        (Value(1, 0.9, 1.2), {"max": 0.9}, 0.05),
        (Value(1, 0.9, 1.2), {"min": 0.9, "max": 1.2}, 0.9),
        (Value(1, 0.9, 1.2), {"min": 1}, 0.5),
        (Value(0, 0, 0), {"max": 0}, 1),
        (Value(0, 0, 3), {"min": 0}, 1),
        (Value(np.float64(2)), {"max": 1}, 0),
        (Value(np.inf, np.inf, np.inf), {"min": 1}, 1),
        (Value(), {"max": 1}, None),
    ],
)
def test_the_probability_that_a_rule_holds(measured, limits, probability):
    (ruling,) = apply(Accept(rules=[{"quantity": "q", **limits}]), scene_of(q=measured))["decision"].rulings
    assert ruling.probability == pytest.approx(probability, abs=1e-6)


def test_the_summary_and_the_report_show_the_rules(tmp_path):
    steps = [
        {"phantom": {"size": 40, "count": 3, "defect_size": (0.08, 0.12)}},
        "scan",
        "normalize",
        "fbp",
        "threshold",
    ]
    rules = [{"quantity": "porosity_percent", "max": 50}, {"quantity": "smallest_gap_mm", "min": 50}]
    tomoloom.run({"steps": [*steps, "measure", {"accept": {"rules": rules}}]}, tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert [(rule["verdict"], round(rule["probability"])) for rule in summary["rules"]] == [("fail", 0), ("pass", 1)]
    assert (tmp_path / "report.html").read_text().count('class="gauge') == 2


@settings(max_examples=10)
@given(st.integers(0, 999), st.integers(1, 40), st.sampled_from([9, 300, 30_000]))
def test_distances_are_those_of_all_pairs(seed, count, side):
    random, voxel = np.random.default_rng(seed), np.array([2.5, 0.5, 0.5])
    places = random.permutation(np.unique(random.integers(side, size=(900, 3), dtype=np.int16), axis=0))
    points, surface = np.array_split(places, 2)
    owners = np.sort(np.r_[:count, random.integers(count, size=len(points) - count)])
    between = np.where(owners[:, None] == owners, np.inf, cdist(points * voxel, points * voxel))
    for found, pairs in (
        (distances(points, owners, points, owners, voxel), between),
        (distances(points, owners, surface, None, voxel), cdist(points * voxel, surface * voxel)),
    ):
        assert found == pytest.approx([pairs[owners == owner].min() - 0.5 for owner in range(count)], rel=1e-5)


@pytest.mark.parametrize(("size", "photons"), [(32, 300), (64, 100), (64, 60)])
def test_a_scan_that_cannot_show_its_pores_goes_to_review(size, photons):
    phantom, scan = {"size": size, "voxel_mm": 24 / size}, {"angles_deg": {"stop": 180, "count": 32}}
    scene = through(Scene(), 9, phantom=phantom, scan={"geometry": scan, "photons": photons}, normalize={}, fbp={})
    rules = [{"quantity": "porosity_percent", "max": 0.8 * scene["true_porosity_percent"].value}]
    scene = through(scene, threshold={}, measure={}, accept={"rules": rules})
    assert holds(scene["porosity_percent"], scene["true_porosity_percent"].value)
    assert scene["decision"].rulings[0].verdict == "review"
    assert ("too_noisy" in scene) == (size == 64)


@pytest.mark.slow
def test_the_level_faces_of_the_demo_are_no_cracks(cli):
    assert cli("demo", "--out", "demo")[0] == 0
    summary = tomoloom.open_result("demo").attrs["summary"]
    assert summary["verdict"] == "pass"
    assert summary["values"]["defect_count"]["value"] == pytest.approx(36 + 1, abs=2)  # pores, and the crack

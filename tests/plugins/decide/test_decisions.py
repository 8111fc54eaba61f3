import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.distance import pdist
from skimage import filters

import tomoloom
from tomoloom import Scene, Value
from tomoloom.operators.geometry import Grid
from tomoloom.plugin.templates import volume_template
from tomoloom.testing import apply, scene_of
from tomoloom_plugins.decide.accept import Accept
from tomoloom_plugins.measure.measure import Measure
from tomoloom_plugins.segment.threshold import Threshold


def measured(labels, voxel=(1, 1, 1), thickness=None, unit="mm", **parameters):
    labels = volume_template(Grid(labels.shape, voxel), unit).copy(data=labels.astype(np.uint8))
    return apply(Measure(**parameters), Scene({"labels": labels}), thickness)


def block():
    return np.pad(np.ones((16, 16, 16)), 2)


@pytest.mark.parametrize(
    ("pore", "voxels", "diameter"),
    [
        (np.s_[9, 9, 9], 1, 1),
        (np.s_[5:12, 9, 9], 7, 7),
        (np.s_[9, 4:14, 4:14], 100, 9 * np.sqrt(2)),
        (np.s_[0:0], 0, 0),
    ],
    ids=["voxel", "line", "plane", "none"],
)
def test_degenerate_pores(pore, voxels, diameter):
    labels = block()
    labels[pore] = 0
    scene = measured(labels, (0.5, 0.5, 0.5), thickness=3)
    assert scene["porosity_percent"].value == pytest.approx(100 * voxels / 16**3)
    assert scene["largest_volume_mm3"].value == voxels / 8
    assert scene["largest_diameter_mm"].value == pytest.approx(diameter / 2, rel=0.01)


def test_a_hole_that_reaches_the_outside_is_no_pore():
    labels = block()
    labels[:12, 9, 9] = labels[11, 5:9, 9] = labels[5, 5, 5] = 0
    scene = measured(labels, thickness=2)
    assert scene.table("defect")["open"].tolist() == [0, 1]
    assert scene["porosity_percent"].value == pytest.approx(100 / (16**3 - 2))  # its mouth is air


def test_a_single_slice_has_pores_too():
    labels = block()[9:10]
    labels[0, 5:7, 5:8] = 0
    assert measured(labels)["porosity_percent"].value == pytest.approx(100 * 6 / 256)


def test_an_ellipsoid_in_uneven_voxels():
    z, y, x = np.ix_(*Grid((40, 60, 80), (0.2, 0.15, 0.1)).axes)
    along, across = (x - 0.5 + y) / np.sqrt(2), (x - 0.5 - y) / np.sqrt(2)
    table = measured((along / 3) ** 2 + (across / 1.5) ** 2 + (z + 1) ** 2 > 1, (0.2, 0.15, 0.1), 7).table("defect")
    assert table["volume_mm3"] == pytest.approx([4 / 3 * np.pi * 4.5], rel=0.02)
    assert table["largest_diameter_mm"] == pytest.approx([6], rel=0.03)
    assert [table[f"{dim}_mm"][0] for dim in "zyx"] == pytest.approx([-1, 0, 0.5], abs=0.02)


@given(st.integers(0, 1000), st.floats(0.1, 0.4), st.integers(1, 14))
def test_components_match_scipys_in_any_blocks(seed, density, thickness):
    void = np.pad(np.random.default_rng(seed).random((12, 9, 11)) < density, 1)
    components, _ = ndimage.label(ndimage.binary_fill_holes(~void) & void)
    points = [np.argwhere(components == label) for label in range(1, components.max() + 1)]
    table = measured(~void, thickness=thickness).table("defect")
    assert table["volume_mm3"].tolist() == sorted(map(len, points), reverse=True)
    diameters = [max(pdist(pore).max(initial=0), np.ptp(pore, axis=0).max() + 1) for pore in points]
    np.testing.assert_allclose(np.sort(table["largest_diameter_mm"]), sorted(diameters), rtol=0.01)


def test_small_pores_can_be_ignored():
    labels = block()
    labels[5, 5, 5] = labels[9:12, 9:12, 9:12] = 0
    assert measured(labels, ignore_below_mm=2)["porosity_percent"].value == pytest.approx(100 * 27 / 16**3)


def test_rules_in_mm_need_a_pixel_size():
    with pytest.raises(tomoloom.InputError, match="needs a pixel size"):
        apply(Accept(rules=[{"quantity": "largest_diameter_mm", "max": 1}]), measured(block(), unit="pixel"))


@pytest.mark.parametrize("classes", [2, 3, 4])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-5, 0), (500, -1000)])
def test_otsu_matches_scikit_image(classes, scale, offset):
    random = np.random.default_rng(0)
    image = (
        (random.integers(classes, size=(20, 30, 30)) + random.normal(0, 0.25, (20, 30, 30))) * scale + offset
    ).astype(np.float32)
    expected = np.digitize(image, filters.threshold_multiotsu(image, classes, nbins=200))
    assert np.mean(apply(Threshold(classes=classes), scene_of(image=image), 6)["labels"] == expected) > 0.995


def test_one_wild_voxel_does_not_become_a_class():
    image = np.pad(np.ones((40, 40, 40), np.float32), 10)
    image[0, 0, 0] = 1e6
    assert apply(Threshold(), scene_of(image=image))["threshold"].value == pytest.approx(0.5, abs=0.01)


def test_given_levels_and_their_faults():
    image = np.arange(6, dtype=np.float32).reshape(1, 1, 6)
    assert apply(Threshold(levels=[3.5, 0.5]), scene_of(image=image))["labels"].values.ravel().tolist() == [
        0,
        1,
        1,
        1,
        2,
        2,
    ]
    with pytest.raises(tomoloom.InputError, match="too few distinct values"):
        apply(Threshold(), scene_of(image=0 * image))


def test_pure_noise_is_flagged():
    noise = np.random.default_rng(0).standard_normal((20, 20, 20), np.float32)
    assert "one broad peak" in apply(Threshold(), scene_of(image=noise))["one_peak"].text


@pytest.mark.parametrize(
    ("porosity", "verdict", "decider"),
    [
        (Value(0.5), "pass", "size"),
        (Value(1.0), "pass", "porosity"),
        (Value(1.1), "fail", "porosity"),
        (Value(0.9, 0.8, 1.05), "review", "porosity"),
        (Value(), "review", "porosity"),
    ],
)
def test_verdicts_and_the_rule_that_decides(porosity, verdict, decider):
    rules = [{"quantity": "size", "min": 2, "max": 10}, {"quantity": "porosity", "max": 1}]
    decision = apply(Accept(rules=rules), scene_of(porosity=porosity, size=Value(9)))["decision"]
    assert (decision.rulings[0].verdict, decision.rulings[0].quantity) == (verdict, decider)

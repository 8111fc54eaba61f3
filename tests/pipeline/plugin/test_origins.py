"""No order, repeat or branch of steps leaves a stale or mixed result."""

from tempfile import TemporaryDirectory

import numpy as np
import pytest
import xarray as xr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.ndimage import binary_fill_holes

import tomoloom
from tomoloom import Blocks, InputError, Stage, Value


class Brighten(Stage):
    name = "brighten"

    def access(self):
        return Blocks("z")

    def run(self, image):
        return {"image": 1.25 * image}


class Spread(Stage):
    """Gives a `std` from which its image can be told."""

    name = "spread"

    def run(self, image):
        return {"image": image + 0.001, "std": 2 * (image + 0.001)}


class Erase(Stage):
    name = "erase"

    def run(self, labels):
        return {"labels": binary_fill_holes(labels)}


class ImageSum(Stage):
    """It reads through the scene, and says nothing of that when it describes itself."""

    name = "image_sum"

    def describe(self, scene):
        return {"image_sum": Value()}

    def run(self, scene):
        return {"image_sum": Value(float(scene["image"].values.sum(dtype=float)))}


class LabelSum(Stage):
    name = "label_sum"

    def run(self, labels):
        return {"label_sum": Value(int(labels.sum()))}


class Doubled(Stage):
    name = "doubled"

    def run(self, scene):
        return {"defect_doubled": xr.DataArray(2 * scene["defect_volume_mm3"].values, dims="defect")}


@pytest.fixture
def foreign(register):
    for stage in (Brighten, Spread, Erase, ImageSum, LabelSum, Doubled):
        register(stage)


START = [{"phantom": {"size": 24, "count": 2, "defect_size": [0.1, 0.14], "inclusions": 0}}, "scan", "normalize", "fbp"]
CHOICES = {
    "fbp": {"filter": "hann"},
    "sirt": {"iterations": 8},
    "brighten": {},
    "spread": {},
    "threshold": {},
    "erase": {},
    "image_sum": {},
    "label_sum": {},
    "measure": {"subvoxel": False},
    "doubled": {},
    "remove_rings": {},
}
NEEDS = {"erase": "labels", "label_sum": "labels", "measure": "labels", "doubled": "table"}
NEEDS |= dict.fromkeys(["brighten", "spread", "threshold", "image_sum"], "image")


def held_after(stage, held):
    """The contract, stated again for these few stages."""
    if stage == "remove_rings":
        return set()
    if stage in ("fbp", "sirt", "brighten", "spread"):
        return {"image", "std"} if stage == "spread" else {"image"}
    if stage in ("threshold", "erase"):
        return held & {"image", "std", "image_sum alone"} | {"labels"}
    if stage == "measure":
        return held - {"doubled"} | {"table"}
    if stage == "image_sum":
        return held - {"image_sum alone"} | {stage if "labels" in held else "image_sum alone"}
    return held | {stage}


@st.composite
def experiments(draw):
    """Steps whose needs are met, and what the last of them leaves."""
    steps = list(START)
    held = {"fbp": {"image"}}
    for number in range(draw(st.integers(2, 9))):
        parent = draw(st.sampled_from([list(held)[-1]] * 12 + list(held)))
        possible = [name for name in CHOICES if NEEDS.get(name) in {None, *held[parent]}]
        stage = draw(st.sampled_from(possible + [name for name in possible if NEEDS.get(name) == "labels"] * 2))
        steps.append({stage: {**CHOICES[stage], "id": f"step_{number}", "from": parent}})
        held[f"step_{number}"] = held_after(stage, held[parent])
    return steps, list(held.values())[-1]


@pytest.mark.parametrize("examples", [8, pytest.param(120, marks=pytest.mark.slow)])
def test_no_result_is_stale_or_mixed(examples, foreign):
    @settings(max_examples=examples, suppress_health_check=list(HealthCheck))
    @given(experiments())
    def check(experiment):
        steps, held = experiment
        result = tomoloom.run({"steps": steps}, out)
        values = {name: item["value"] for name, item in result.attrs["summary"]["values"].items()}
        for name in ("image", "std", "labels"):
            assert (name in result) == (name in held)
        assert ("defect_volume_mm3" in result) == ("table" in held)
        assert ("defect_doubled" in result) == ("doubled" in held)
        assert ("label_sum" in values) == ("label_sum" in held)
        assert ("image_sum" in values) == bool(held & {"image_sum", "image_sum alone"})
        if "std" in result:
            np.testing.assert_allclose(result["std"], 2 * result.image, rtol=1e-6)
        if "image_sum" in values:
            assert values["image_sum"] == pytest.approx(result.image.values.sum(dtype=float))
        if "label_sum" in values:
            assert values["label_sum"] == result.labels.values.sum()
        if "labels" in result:
            assert (result.labels.values >= (result.image.values > np.float32(values["threshold"]))).all()
        if "defect_doubled" in result:
            np.testing.assert_array_equal(result.defect_doubled, 2 * result.defect_volume_mm3)
        if "table" in held:
            holes = binary_fill_holes(result.labels.values).sum() - result.labels.values.sum()
            closed = result.defect_volume_mm3.values[result.defect_open.values == 0].sum()
            assert closed / result.x.spacing**3 == pytest.approx(holes, abs=0.5)

    with TemporaryDirectory() as out:  # one store for all, so that a key that missed something would show
        check()


def run(out, *steps):
    return tomoloom.run({"steps": [*START, *steps]}, out)


def test_a_retired_name_is_explained(foreign, tmp_path):
    with pytest.raises(InputError, match="step `brighten` has since replaced `image`, so repeat step `threshold`"):
        run(tmp_path, "threshold", "brighten", "measure")
    with pytest.raises(InputError, match="`porosity_percent` no longer holds"):
        run(
            tmp_path,
            "threshold",
            "measure",
            "sirt",
            {"accept": {"rules": [{"quantity": "porosity_percent", "max": 1}]}},
        )


def test_a_new_geometry_retires_the_image_that_was_made_with_the_old_one(tmp_path):
    with pytest.raises(InputError, match="step `find_center` has since replaced `geometry`, so repeat step `fbp`"):
        run(tmp_path, "find_center", "threshold")


def test_the_threshold_stays_through_several_edits_of_the_labels(foreign, tmp_path):
    result = run(tmp_path, "threshold", "label_sum", "erase", "erase")
    assert "threshold" in result.attrs["summary"]["values"]
    assert "label_sum" not in result.attrs["summary"]["values"]


def test_a_std_that_was_made_from_the_labels_goes_with_them(foreign, register, tmp_path):
    @register
    class Scatter(Stage):
        name = "scatter"

        def run(self, image, labels):
            return {"std": 0.1 * image * labels, "material_voxels": Value(int(labels.sum()))}

    result = run(tmp_path, "threshold", "scatter", "erase")
    assert "std" not in result
    assert "material_voxels" not in result.attrs["summary"]["values"]


def test_a_value_that_takes_the_name_of_an_array_replaces_it(register, tmp_path):
    @register
    class Named(Stage):
        name = "named"
        is_array: bool

        def run(self, image):
            return {"mine": image if self.is_array else Value(1)}

    assert "mine" not in run(tmp_path, {"named": {"is_array": True}}, {"named": {"is_array": False}})


def test_the_summary_says_what_each_step_took_and_gave(foreign, tmp_path):
    brighten = run(tmp_path, "threshold", "brighten").attrs["summary"]["steps"][-1]
    assert brighten["takes"] == {"image": "fbp"}
    assert brighten["gives"] == ["image"]
    assert {"labels", "threshold"} <= set(brighten["retires"])
    assert "data" not in brighten["retires"]


def test_any_step_of_any_branch_opens(foreign, tmp_path):
    result = run(tmp_path, "spread", {"sirt": {"iterations": 2, "from": "normalize"}}, {"export": {"from": "spread"}})
    assert "std" not in result
    assert result.attrs["summary"]["branch"] == "sirt"
    other = tomoloom.open_result(tmp_path, step="spread")
    np.testing.assert_allclose(other["std"], 2 * other.image, rtol=1e-6)


def test_a_second_scan_keeps_nothing_of_the_first(tmp_path):
    np.save(tmp_path / "scan.npy", np.ones((20, 2, 8), np.float32))
    read = {"path": tmp_path / "scan.npy", "values": "line_integrals", "geometry": {"angles_deg": {"stop": 180}}}
    result = run(tmp_path / "out", {"read": read})
    assert set(result) == {"data"}
    assert result.attrs["summary"]["values"] == {}


def test_a_second_measure_replaces_the_table_and_keeps_the_first_values(tmp_path):
    steps = [{"threshold": {"classes": 3}}, "measure", {"measure": {"label": 2}}, {"export": {"format": "csv"}}]
    result = run(tmp_path, *steps)
    assert "defect_depth_mm" not in result
    assert {"porosity_percent", "fraction_percent"} <= result.attrs["summary"]["values"].keys()
    assert len((tmp_path / "defects.csv").read_text().splitlines()) == 1 + result.sizes["defect"]

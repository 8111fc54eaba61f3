"""`learned` with `weights: self`, and with the weights that this gives."""

from functools import cache

import numpy as np
import pytest

import tomoloom
from learning import exact_scan, psnr
from tomoloom import InputError
from tomoloom.testing import apply, block_test
from tomoloom_plugins.learn.learned import Learned
from tomoloom_plugins.simulate.shapes import scaled, solid

pytest.importorskip("torch")

SCAN = {"angles_deg": {"stop": 180, "count": 48}, "detector": {"rows": 12, "columns": 40}}
SMALL = {"angles_deg": {"stop": 360, "count": 12}, "detector": {"rows": 5, "columns": 11, "pixel_mm": 1}}
CONE = {"beam": "cone", "source_to_axis_mm": 60, "source_to_detector_mm": 70}


def porous_rod(seed, geometry=SCAN, radius=18):
    places = np.random.default_rng(seed).uniform(-1, 1, (30, 3)) * [0.6, 0.6, 0.3]
    pores = [solid(tuple(place), (0.12, 0.12, 0.12), -0.6) for place in places]
    return exact_scan(scaled([solid((0, 0, 0), (1, 1, 9), 1, form="cylinder"), *pores], radius, 0.05), geometry, 0.1)


def in_memory(scene, method, **parameters):
    return tomoloom.reconstruct(scene["data"].values, scene["geometry"], method, **parameters)


def gain_db(result, scene):
    truth = scene["truth"].values
    return psnr(result.image, truth) - psnr(in_memory(scene, "tv").image, truth)


@cache
def first_of_series():
    return in_memory(porous_rod(0), "learned", weights="self")


@pytest.fixture
def weights(tmp_path):
    path = tmp_path / "first.safetensors"
    path.write_bytes(first_of_series().weights.values.tobytes())
    return path


@pytest.fixture
def briefly(monkeypatch):
    monkeypatch.setattr("tomoloom.learn.refining.training._LEAST_STEPS", 4)
    monkeypatch.setattr("tomoloom.learn.refining.training._MOST_EPOCHS", 0)


@pytest.mark.slow
def test_it_beats_tv_at_a_low_dose():
    assert gain_db(first_of_series(), porous_rod(0)) > 0.3


@pytest.mark.slow
def test_its_weights_serve_the_next_scan(weights):
    result = in_memory(porous_rod(1), "learned", weights=weights)
    assert gain_db(result, porous_rod(1)) > 0.3
    assert result.attrs["summary"]["doubts"] == []


@pytest.mark.slow
def test_weights_that_do_harm_are_a_doubt(weights):
    from safetensors import safe_open
    from safetensors.numpy import load_file, save_file

    with safe_open(weights, "numpy") as file:
        metadata = file.metadata()
    tensors = load_file(weights)
    save_file({name: -3 * values if "exit" in name else values for name, values in tensors.items()}, weights, metadata)
    assert "worse_than_tv" in apply(Learned(weights=weights), porous_rod(1))


@pytest.mark.slow
def test_it_gives_the_same_on_disk(briefly):
    block_test(Learned(weights="self"), porous_rod(0, SMALL, radius=4), tolerance=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        CONE,
        {**CONE, "beam": "fan", "detector": {"columns": 11, "pixel_mm": 1}},
        {**CONE, "helix_pitch_mm": 2},
        {**CONE, "laminography_deg": 30},
        {"angles_deg": {"stop": 90, "count": 3}},
    ],
    ids=str,
)
def test_a_scan_too_small_to_learn_from_is_left_about_as_tv_gives_it(changes, briefly):
    scene = porous_rod(0, {**SMALL, **changes}, radius=4)
    assert gain_db(in_memory(scene, "learned", weights="self"), scene) > -0.3


def test_a_run_saves_weights_that_repeat_its_image(tmp_path, briefly):
    np.save(tmp_path / "scan.npy", porous_rod(0, SMALL, radius=4)["data"].values)
    read = {"read": {"path": tmp_path / "scan.npy", "values": "line_integrals", "geometry": SMALL}}

    def image(weights, folder):
        return tomoloom.run({"steps": [read, {"learned": {"weights": weights}}]}, tmp_path / folder).image.values

    first = image("self", "first")
    assert np.array_equal(image("self", "again"), first)
    assert np.array_equal(image(tmp_path / "first/self.safetensors", "saved"), first)


def test_two_views_are_too_few():
    with pytest.raises(InputError, match="too few views"):
        apply(Learned(weights="self"), porous_rod(0, {**SMALL, "angles_deg": [0, 90]}, radius=4))

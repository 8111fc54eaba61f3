"""The stage `learned`: which scans it takes, and how well it reconstructs them."""

import json
import subprocess
import sys

import numpy as np
import pytest

import tomoloom
from commands import PEAK
from learning import ELLIPSES, ellipse_scan, exact_scan, psnr
from tomoloom import InputError
from tomoloom.learn.footprint import torch_bytes
from tomoloom.testing import apply
from tomoloom_plugins.learn.learned import Learned
from tomoloom_plugins.simulate.shapes import scaled, solid

pytest.importorskip("torch")

HELSINKI = {"beam": "fan", "source_to_axis_mm": 410.66, "source_to_detector_mm": 553.74}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"pixel": 0.05, "attenuation": 0.02},
        {"angles_deg": {"start": 177, "stop": -3, "count": 30}},
        {"angles_deg": {"start": 45, "stop": 225, "count": 30}, "center": 93.5},
        {"detector": {"columns": 366, "pixel_mm": 0.5}, "grid": {}, "noise": 0.035},
    ],
    ids=str,
)
def test_the_ellipses_weights_serve_any_like_scan(changes):
    scene = ellipse_scan(**changes)
    result = apply(Learned(weights="ellipses"), scene)
    assert psnr(result["image"], scene["truth"].values) > 33
    assert result["residual_percent"].value == pytest.approx(2, abs=0.7)
    assert "poor_fit" not in result
    assert "worse_than_tv" not in result


@pytest.mark.parametrize(
    ("weights", "changes", "cause"),
    [
        ("ellipses", {"angles_deg": {"stop": 180, "count": 60}}, "30 views over 180 degrees, and the scan has 60"),
        ("ellipses", {"angles_deg": {"stop": 90, "count": 30}}, "has 30 views over 90"),
        ("ellipses", {"angles_deg": np.r_[0:60:3, 60:180:12].tolist()}, "views"),
        ("ellipses", {"detector": {"columns": 256}}, "183 columns"),
        ("ellipses", {"center": 110}, "axis is 19 columns"),
        ("ellipses", {"noise": 0.1}, "times the most noise"),
        ("ellipses", {**HELSINKI, "beam": "cone"}, "parallel or fan"),
        ("helsinki", {}, "for a fan beam"),
        ("denoiser", {}, "prior learned_denoiser"),
        ("elipses", {}, "Did you mean `ellipses`"),
        ("trained", {}, "there is none"),
    ],
)
def test_learned_refuses_a_scan_that_does_not_suit(weights, changes, cause):
    with pytest.raises(InputError, match=cause):
        apply(Learned(weights=weights), ellipse_scan(**changes))


def test_an_image_that_misses_the_data_is_refused():
    wider_than_the_grid = scaled([solid((0, 0, 0), (1, 1, 9), 1, form="cylinder")], 88, 1)
    with pytest.raises(InputError, match="misses the data"):
        apply(Learned(weights="ellipses"), exact_scan(wider_than_the_grid, ELLIPSES, 0.025))


def test_a_refusal_names_the_fault_of_the_scan_first():
    wider_than_the_detector = scaled([solid((0, 0, 0), (1, 1, 9), 1, form="cylinder")], 110, 1)
    with pytest.raises(InputError, match=r"^the scan is faulty.*detector"):
        apply(Learned(weights="ellipses"), exact_scan(wider_than_the_detector, ELLIPSES, 0.025))


def test_an_image_that_fits_poorly_is_a_doubt_about_the_scan():
    a_little_too_wide = scaled([solid((0, 0, 0), (1, 1, 9), 1, form="cylinder")], 69, 1)
    scene = apply(Learned(weights="ellipses"), exact_scan(a_little_too_wide, ELLIPSES, 0.025))
    assert scene["poor_fit"].about == "scan"


def test_a_network_that_predicts_views_worse_than_tv_is_a_doubt():
    """Rods with many round pores are unlike its ellipses, and `tv` gains from the neighboring slices."""
    places = [(x, y) for x in np.arange(-0.6, 0.7, 0.2) for y in np.arange(-0.6, 0.7, 0.2) if np.hypot(x, y) < 0.75]
    pores = [solid((x, y, 0), (0.06, 0.06, 9), -1, form="cylinder") for x, y in places]
    solids = scaled([solid((0, 0, 0), (0.9, 0.9, 9), 1, form="cylinder"), *pores], 64, 1)
    geometry = {**ELLIPSES, "detector": {"rows": 4, "columns": 183}, "grid": {"shape": [4, 128, 128]}}
    scene = apply(Learned(weights="ellipses"), exact_scan(solids, geometry, 0.025))
    assert scene["held_out_error_percent"].value > 100
    assert scene["worse_than_tv"].about == "scan"


def test_a_scan_with_far_less_noise_than_the_training_is_a_doubt():
    scene = apply(Learned(weights="ellipses"), ellipse_scan(noise=0))
    assert "smooth away" in scene["unlike_training"].text


def test_checking_a_training_does_not_import_pytorch(tmp_path):
    steps = [{"examples": {"kind": "ellipses", "geometry": ELLIPSES}}, {"train": {"network": "primal_dual"}}]
    steps += [{"learned": {"weights": name}} for name in ("trained", "ellipses")]
    (tmp_path / "learned.yaml").write_text(json.dumps({"steps": steps}))
    program = (
        "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules));"
        "from tomoloom_flows.cli import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", program, "check", tmp_path / "learned.yaml"], capture_output=True)
    assert done.returncode == 0, done.stdout
    assert done.stdout.split()[-1] == b"False"


@pytest.mark.slow
def test_without_the_extra_a_learned_stage_says_how_to_install_it(tmp_path):
    (tmp_path / "learned.yaml").write_text(
        "steps: [{phantom: {size: 32, count: 0}}, scan, {learned: {weights: ellipses}}]"
    )
    program = (
        "import sys; sys.modules.update(torch=None, safetensors=None); from tomoloom_flows.cli import main; main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, "check", "learned.yaml"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 2
    assert '".[learn]"' in done.stdout + done.stderr
    assert "failed to load" not in done.stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_a_volume_is_read_and_reconstructed_within_the_memory(tmp_path):
    scene, budget = ellipse_scan(), 600_000_000 + torch_bytes()
    np.save(tmp_path / "scan.npy", scene["data"].values * np.linspace(0, 1, 20, dtype=np.float32)[:, None])
    read = {"path": "scan.npy", "values": "line_integrals", "geometry": {"angles_deg": {"stop": 180}}}
    (tmp_path / "volume.yaml").write_text(json.dumps({"steps": [{"read": read}, {"learned": {"weights": "ellipses"}}]}))
    command = [sys.executable, "-c", PEAK, "run", "volume.yaml", "--out", "out", "--memory", str(budget)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout.split()[-2]) * 1024 < budget
    middle = tomoloom.open_result(tmp_path / "out").image[:, 88:94, 88:94].mean(("y", "x"))
    np.testing.assert_allclose(middle, np.linspace(0, 0.4, 20), rtol=0.03, atol=1e-6)


def test_a_network_reconstructs_arrays_in_memory():
    scene = ellipse_scan()
    result = tomoloom.reconstruct(scene["data"], scene["geometry"], "learned", weights="ellipses")
    assert psnr(result.image, scene["truth"].values) > 33

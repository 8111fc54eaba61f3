"""Every file in configs/ passes `check`, and all but the long trainings run, reduced, and show what they promise."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from scipy.io import loadmat

import beads
import tomoloom
from beads import value

CONFIGS = Path(__file__).parents[2] / "configs"
NAMES = sorted(path.relative_to(CONFIGS).with_suffix("").as_posix() for path in CONFIGS.rglob("*.y*ml"))
LONG_TRAININGS = {f"training/{name}" for name in ("denoiser", "ellipses", "helsinki", "low_dose")}


def text_of(name):
    return (CONFIGS / f"{name}.yaml").read_text("utf-8")


def is_measured(name):
    return "$TOMOLOOM_DATA" in text_of(name)


@pytest.fixture
def config(name, request):
    if is_measured(name):
        request.getfixturevalue("data")
    return CONFIGS / f"{name}.yaml"


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.slow) if is_measured(name) else name for name in NAMES]
)
def test_it_passes_the_check(name, config, cli):
    status, output = cli("check", config)
    assert status == 0, output


@pytest.mark.parametrize("name", NAMES)
def test_it_says_what_it_shows_and_where_its_data_are_from(name):
    assert text_of(name).startswith("# ")
    index = (CONFIGS / "README.md").read_text("utf-8")
    for entry in re.findall(r"\$TOMOLOOM_DATA/(\w+)", text_of(name)) or [name]:
        assert f"`{entry}`" in index


@pytest.mark.parametrize("command", ["check", "run"])
@pytest.mark.parametrize("name", ["walnut", "tumor", "training/tumor"])
def test_without_the_data_it_says_where_to_get_them(name, command, cli, monkeypatch):
    monkeypatch.delenv("TOMOLOOM_DATA", raising=False)
    status, output = cli(command, CONFIGS / f"{name}.yaml")
    assert status == 2
    assert re.search(r"\$TOMOLOOM_DATA, which is not set.*configs/README\.md", " ".join(output.split()))


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in NAMES if name not in LONG_TRAININGS])
def test_it_runs(name, config, tmp_path):
    """Each config has a function of its name below, which gets the means to run it with settings."""
    globals()[name.replace("/", "_")](lambda *settings: tomoloom.run(config, tmp_path, settings=settings))


def table(result, name):
    return result.attrs["summary"]["tables"][name]


def casting(run):
    parts = ["phantom.size=40", "phantom.voxel_mm=0.6", "phantom.count=12", "phantom.defect_size=[0.05, 0.12]"]
    scans = ["sweep.seed={count: 2}", "sweep.scan.photons=[200, 20000]", "scan.geometry.angles_deg.count=48"]
    rows = table(run(*parts, *scans), "detection")
    assert [row["defects"] for row in rows] == [24] * 6
    for low, high in zip(rows[::2], rows[1::2], strict=True):
        assert low["found_percent"] < high["found_percent"] > 60


def plan(run):
    """At 80 kV too little passes, and so the plan takes the higher voltage."""
    choices = ["sweep.scan.spectrum.kvp=[80, 225]", "scan.spectrum.filters_mm={Cu: 1}", "phantom.turn_deg=[25, 15, 0]"]
    result = run(*choices, "scan.geometry.angles_deg.count=120", "seed=0")
    best, other = table(result, "plan")
    assert other["objections"] == "too little transmission"
    assert best["a90_mm"] < 1.5
    assert result.attrs["summary"]["notes"][-1].startswith("Scan with 225 kV, a filter of 1 mm Cu, the part turned by")


def tumor(run):
    patients = "sweep.phantom.path=$TOMOLOOM_DATA/tcia_ct_slices/tcga_lung/TCGA-17-Z01*/*.dcm.gz"
    nodules = ["lesions.probability=1", "lesions.diameter_mm=[12, 15]"]
    (row,) = table(run(patients, *nodules, "scan.photons=100000", "study.classifier=null"), "detection")
    assert row["scans"] == row["defects"] >= 3
    assert row["found_percent"] > 60


def training_tumor(run):
    geometry = "examples.geometry={angles_deg: {stop: 180, count: 60}, detector: {columns: 141, pixel_mm: 2.8}}"
    steps = [f"{step}.steps=30" for step in ("reconstruction", "sequential", "joint", "direct")]
    result = run(geometry, "examples.geometry.grid={shape: [1, 128, 128]}", "examples.count=12", *steps)
    scores = {step["id"]: step["values"] for step in result.attrs["summary"]["steps"] if "values" in step}
    first, frozen, joint = (
        scores[id]["validation_psnr_db"]["value"] for id in ("reconstruction", "sequential", "joint")
    )
    assert frozen == pytest.approx(first, abs=0.01) != joint
    assert "validation_accuracy" in scores["direct"]


def training_parts(run):
    steps = [f"{step}.steps=5" for step in ("reconstruction", "sequential", "joint", "direct")]
    summary = run("examples.count=50", "noisy.count=50", *steps).attrs["summary"]
    scores = {step["id"]: step["values"] for step in summary["steps"] if "values" in step}
    assert "validation_accuracy" in scores["direct"]
    assert "validation_dice" in scores["joint"]


def low_dose(run):
    result = run("sweep.phantom.path=[$TOMOLOOM_DATA/lidc_slices/LIDC-IDRI-0001/-100.000000.dcm]")
    fbp, tv, *networks = result.psnr_db.values.ravel()
    assert fbp + 1 < tv < min(networks) - 1


def walnut(run):
    """It explains its projections."""
    result = run()
    geometry = {"beam": "cone", "angles_deg": [0, 60, 135], "source_to_axis_mm": 210.66}
    geometry |= {"source_to_detector_mm": 553.74, "detector": {"rows": 256, "columns": 256, "pixel_mm": 0.4}}
    measured = result.data[[0, 40, 90], 64:192].values
    residual = tomoloom.projector(geometry)(result.image.values)[:, 64:192] - measured
    assert residual.std() < 0.04 * np.sqrt(np.mean(measured**2))


def walnut_few_views(run):
    """TV from 40 views is 5 dB nearer to FDK from all of them than FDK from those 40 is."""
    tv, few = (run("crop=[crop, bin]", f"tv={method}").image.values for method in ("tv", "fbp"))
    full = run("crop=bin", "tv=fbp").image.values
    assert 20 * np.log10(beads.error(few, full) / beads.error(tv, full)) > 5


def savu(run):
    result = run()
    assert result.angle.values[[0, -1]] == pytest.approx([-88.2, 91.8], abs=0.01)
    assert value(result, "center") == pytest.approx(85.9, abs=0.25)
    assert np.isfinite(result.image).all()


def neutron(run):
    result = run()
    assert value(result, "center") == pytest.approx(244.7, abs=0.5)
    profile = result.data.values.mean(axis=(0, 1))
    assert np.abs(profile - ndimage.median_filter(profile, 5)).max() < 0.01


def match_with_mask(run, disc, *settings):
    """The Matthews correlation with the organizers' segmentation."""
    scan = f"$TOMOLOOM_DATA/htc2022/htc2022_{disc}_full"
    labels = run(f"read.path={scan}.mat", *settings).labels.values[0, ::-1]
    mask = loadmat(os.path.expandvars(f"{scan}_recon_fbp_seg.mat"))["reconFullFbpSeg"]
    return np.corrcoef(labels.ravel(), mask.ravel())[0, 1]


def htc2022(run):
    assert min(match_with_mask(run, disc) for disc in ("solid_disc", "ta", "tb", "tc", "td")) >= 0.98


def helsinki(run):
    assert match_with_mask(run, "ta", "crop.views=[100, 221]") > 0.95


def helsinki_learned(run):
    assert match_with_mask(run, "tb") >= 0.92
    assert match_with_mask(run, "tb", "crop.views=[200, 261]") >= 0.92


def blur(run):
    assert value(run("simulate_blur.size=96"), "matthews") > 0.9


def acoustic(run):
    image = run("simulate_acoustic.seconds=0.2").image[0]
    assert image.sel(y=0, x=[-20, 40], method="nearest").min() > 3 * image.sel(y=0, x=[0, 20], method="nearest").max()


def airfoil(run):
    """Acoular 26.8 gives 50.72 dB there."""
    values = run().attrs["summary"]["steps"][1]["values"]
    peak = [values[f"peak_{name}"]["value"] for name in ("x_mm", "y_mm", "level_db")]
    assert peak == pytest.approx([-250, -100, 50.72], abs=0.1)


def breast(run):
    quick = [f"simulate_microwave.{item}" for item in ("cells=28", "antennas=12", "frequencies_ghz=[1, 2]")]
    for tumor_mm, verdict in ((16, "fail"), (0, "pass")):
        result = run(
            *quick,
            f"simulate_microwave.tumor_mm={tumor_mm}",
            "distorted_born={distorted_born: {weight: 0.1, rounds: 3}}",
        )
        assert result.attrs["summary"]["verdict"] == verdict
        assert value(result, "largest_diameter_mm") == pytest.approx(tumor_mm, abs=4)
        assert value(result, "misfit_percent") < 5


def fresnel(run):
    """The rod's permittivity is commonly given as 3, and the foam's as 1.45."""
    result = run("read.model={microwave: {cells: 40}}", "distorted_born.weight=3", "distorted_born.rounds=2")
    at, values = result.x.values + 1j * result.y.values[:, None], result.image.values[0]
    assert abs(at[result.labels.values[0] == 2].mean() + 55.5) < 5
    assert [values[abs(at + 55.5) < 12].mean(), values[abs(at) < 35].mean()] == pytest.approx([3, 1.45], rel=0.15)


def eeg(run):
    image = run().image.compute()
    peak = image[image.argmax(...)]
    assert np.linalg.norm([peak.x - 32, peak.y + 18, peak.z - 52]) < 20


def emission(run):
    result = run("simulate_emission.size=48")
    assert value(result, "defect_count") == 2
    assert np.mean(abs(result.image - result.truth) < 3 * result["std"] + 0.02 * result.truth.max()) > 0.8


def matrix(run):
    result = run()
    assert beads.error(result.image, result.truth) < 0.1


def mri(run):
    assert value(run("simulate_mri.size=64"), "psnr_db") > 25

"""Training, and the stages that apply weights. Only tiny models are trained here."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tomoloom
from commands import PEAK
from tomoloom import InputError, Scene
from tomoloom.experiment.recipe import load
from tomoloom.learn import card as cards
from tomoloom.testing import apply, block_test, scene_of
from tomoloom_plugins.learn.examples import MakeExamples
from tomoloom_plugins.learn.footprint import torch_bytes
from tomoloom_plugins.learn.learned import Learned
from tomoloom_plugins.learn.on_images import Unet
from tomoloom_plugins.learn.train import Train
from tomoloom_plugins.learn.weights import SHIPPED
from tomoloom_plugins.reconstruct.fbp import Fbp
from tomoloom_plugins.reconstruct.regularized import Regularized
from tomoloom_plugins.segment.threshold import Threshold
from tomoloom_plugins.simulate.shapes import line_integrals, rasterize, scaled, solid

pytest.importorskip("torch")

TINY = {"angles_deg": {"stop": 180, "count": 8}, "detector": {"columns": 24}, "grid": {"shape": [1, 16, 16]}}
ELLIPSES = {"angles_deg": {"stop": 180, "count": 30}, "detector": {"columns": 183}, "grid": {"shape": [1, 128, 128]}}
HELSINKI = {"beam": "fan", "source_to_axis_mm": 410.66, "source_to_detector_mm": 553.74}
SMALL = {"widths": [8]}


@pytest.fixture(scope="module")
def tiny():
    return apply(MakeExamples(kind="discs", count=96, noise_percent=10, geometry=TINY), Scene())


def psnr(image, truth):
    return 10 * np.log10(np.ptp(truth) ** 2 / np.mean((np.asarray(image) - truth) ** 2))


def exact_scan(solids, geometry, noise):
    geometry = tomoloom.projector(geometry).geometry
    data = line_integrals(solids, geometry)
    data += noise * np.abs(data).mean() * np.random.default_rng(0).standard_normal(data.shape, np.float32)
    return scene_of(data=data, geometry=geometry, truth=rasterize(solids, geometry.grid))


def ellipse_scan(pixel=1.0, attenuation=1.0, noise=0.025, **changes):
    parts = [((0, 0), (0.8, 0.6), 0.4), ((0.3, 0.2), (0.2, 0.1), 0.6), ((-0.4, -0.1), (0.1, 0.3), 0.3)]
    solids = [solid((*center, 0), (*radii, 99), value, 20, "cylinder") for center, radii, value in parts]
    geometry = {**ELLIPSES, "detector": {"columns": 183, "pixel_mm": pixel}, **changes}
    return exact_scan(scaled(solids, 64 * pixel, attenuation), geometry, noise)


@pytest.mark.parametrize(
    "network",
    [
        "dense",
        "filter",
        "fourier",
        "svd",
        {"kind": "descent", "iterations": 3, "tied": True, **SMALL},
        {"kind": "ista", "iterations": 3, "activation": "spline", "widths": [2]},
        {"kind": "unet", "widths": [8, 8], "activation": "prelu"},
        {"kind": "primal_dual", "iterations": 2, **SMALL},
    ],
    ids=str,
)
def test_each_network_learns_and_its_weights_serve(network, tiny):
    untrained = apply(Train(network=network, steps=1, learning_rate=1e-9), tiny)
    trained = apply(Train(network=network, steps=150, learning_rate=0.01), tiny)
    assert trained["validation_loss"].value < 0.8 * untrained["validation_loss"].value
    assert ("knots_per_activation" in trained) == ("spline" in str(network))
    errors = np.square(apply(Learned(weights="trained"), trained)["image"] - tiny["truth"].values).mean()
    assert errors / np.square(tiny["truth"]).mean() < 1.6 * trained["validation_loss"].value


def test_the_data_alone_train_an_unrolled_network(tiny):
    measured, network = scene_of(data=tiny["data"], geometry=tiny["geometry"]), {"kind": "ista", "iterations": 3}
    with pytest.raises(InputError, match="loss: data"):
        apply(Train(network=network), measured)
    before, after = (
        psnr(apply(Learned(weights="trained"), apply(stage, measured))["image"], tiny["truth"].values)
        for stage in (
            Train(network=network, loss="data", steps=steps, learning_rate=rate)
            for steps, rate in ((1, 1e-9), (40, 0.005))
        )
    )
    assert after > before + 0.5


@pytest.mark.parametrize("network", [{"kind": "shrinkage"}, {"kind": "denoiser", **SMALL}], ids=str)
def test_denoisers_learn(network, tiny):
    before, after = (
        apply(Train(network=network, steps=steps, batch=8, learning_rate=rate), tiny)["validation_loss"].value
        for steps, rate in ((1, 1e-9), (200, 0.01))
    )
    assert after < 0.9 * before


def test_tasks_are_learned_from_the_image_with_it_or_from_the_data():
    random, truth = np.random.default_rng(0), np.zeros((64, 16, 16), np.float32)
    for plane, (y, x) in zip(truth[::2], random.integers(2, 10, (32, 2)), strict=True):
        plane[y : y + 4, x : x + 4] = 1
    H = tomoloom.projector({**TINY, "detector": {"rows": 64, "columns": 24}, "grid": {"shape": truth.shape}})
    data = H(truth) + 0.2 * random.standard_normal(H.data_shape, np.float32)
    scene = apply(Fbp(), scene_of(data=data, geometry=H.geometry, truth=truth, true_labels=truth.astype(np.uint8)))
    settings = {"steps": 60, "learning_rate": 0.02}
    for network, stage in (("image", Unet()), ({"kind": "unet", **SMALL}, Learned(weights="trained"))):
        trained = apply(Train(network=network, task=SMALL, patch=12, **settings), scene)
        assert np.corrcoef(apply(stage, trained)["labels"].values.ravel(), truth.ravel())[0, 1] > 0.9
        block_test(stage, trained, (7,))
    direct = apply(Train(network="direct", task={"kind": "classify", **SMALL}, **settings), scene)
    calls = apply(Learned(weights="trained"), direct)["slice_probability"].values.argmax(axis=1)
    assert np.mean(calls == truth.max(axis=(1, 2))) > 0.95


def test_frozen_parts_stay_as_they_are(tiny):
    unet = {"kind": "unet", **SMALL}
    first = apply(Threshold(), apply(Learned(weights="trained"), apply(Train(network=unet, steps=5), tiny)))
    for frozen in (True, False):
        second = apply(Train(network=unet, task=SMALL, initial="trained", frozen=frozen, steps=5), first)
        assert np.array_equal(apply(Learned(weights="trained"), second)["image"], first["image"]) == frozen


def test_an_interrupted_training_resumes_to_the_same_weights(tmp_path, monkeypatch):
    from tomoloom.learn.training import Training

    examples = {"kind": "ellipses", "count": 20, "noise_percent": 5, "geometry": TINY}
    experiment = {"steps": [{"examples": examples}, {"train": {"network": {"kind": "unet", **SMALL}, "steps": 8}}]}
    tomoloom.run(experiment, tmp_path / "whole")
    step, taken = Training.step, []

    def failing_once(self, batch, number):
        taken.append(number)
        if taken == list(range(6)):
            raise KeyboardInterrupt
        return step(self, batch, number)

    monkeypatch.setattr(Training, "step", failing_once)
    monkeypatch.setenv("TOMOLOOM_CHECKPOINT_S", "0")
    with pytest.raises(KeyboardInterrupt):
        tomoloom.run(experiment, tmp_path / "broken")
    tomoloom.run(experiment, tmp_path / "broken")
    assert taken == [*range(6), *range(5, 8)]
    whole, resumed = (tmp_path / name / "weights.safetensors" for name in ("whole", "broken"))
    assert whole.read_bytes() == resumed.read_bytes()
    assert "Validation loss" in (tmp_path / "broken/report.html").read_text()
    card = cards.read_card(resumed)
    assert (card.geometry.build().shape, card.training["examples"]) == ((8, 1, 24), 20)


def test_volumes_are_held_out_whole_and_keep_their_masks(tmp_path):
    for number in range(4):
        volume = np.random.default_rng(number).random((3, 16, 16), np.float32)
        for folder, values in (("volumes", volume), ("masks", np.uint8(volume > 0.5))):
            (tmp_path / folder).mkdir(exist_ok=True)
            np.save(tmp_path / folder / f"part{number}.npy", values)
    stage = MakeExamples(path=tmp_path / "volumes", masks=tmp_path / "masks", count=30, photons=1e4, geometry=TINY)
    block_test(stage, Scene(), (7,))
    scene = apply(stage, Scene())
    assert np.array_equal(scene["true_labels"], scene["truth"] > 0.5)
    assert np.array_equal(scene["group"], np.arange(30) // 3 % 4)
    held_out = Train(validation_percent=25)._held_out(scene, 30, seed=0)[0]
    assert len(set(scene["group"].values[held_out])) == 1
    assert not set(scene["group"].values[held_out]) & set(scene["group"].values[~held_out])


def test_patients_are_groups_and_lesions_are_labels(data):
    geometry = {"grid": {"shape": [1, 256, 256], "voxel_mm": 1.4}}
    scene = apply(MakeExamples(path=data / "lidc_slices", lesions={"probability": 1}, geometry=geometry), Scene())
    assert np.bincount(scene["group"]).tolist() == [16, 12]
    assert np.median(scene["truth"].values[scene["true_labels"].values > 0]) == pytest.approx(0.02, rel=0.1)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"network": "fbp"}, "without a `task`"),
        ({"network": "primal_dual", "patch": 8}, "do not use the data"),
        ({"patch": 32}, "slices are 16 x 16"),
        ({"task": {}}, "needs `labels`"),
        ({"initial": "ellipses"}, "another network"),
        ({"network": {"kind": "descent", "iterations": 60, "tied": True}, "learning_rate": 1, "steps": 3}, "diverged"),
    ],
)
def test_training_refuses(settings, cause, tiny):
    with pytest.raises(InputError, match=cause):
        apply(Train(**settings), tiny)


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


def test_damaged_weights_are_refused(tmp_path):
    from safetensors.numpy import save

    whole = SHIPPED["ellipses"].read_bytes()
    card = cards.read_card(SHIPPED["ellipses"]).model_dump(mode="json", exclude_none=True)
    tensors = {"weight": np.zeros(3, np.float32)}
    contents = {
        "damaged, or is no safetensors": whole[: len(whole) // 2],
        "not finite": whole[:-64] + b"\xff" * 64,
        "not written by `train`": save(tensors),
        "do not fit": save(tensors, {"tomoloom": json.dumps(card)}),
        "newer tomoloom": save(tensors, {"tomoloom": json.dumps(card | {"format": 2})}),
    }
    for cause, content in contents.items():
        (tmp_path / "weights").write_bytes(content)
        with pytest.raises(InputError, match=cause):
            apply(Learned(weights=tmp_path / "weights"), ellipse_scan())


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


def test_the_denoiser_is_a_prior():
    scene = ellipse_scan()
    learned, plain = (
        psnr(apply(Regularized(priors=[prior], weight=weight, iterations=25), scene)["image"], scene["truth"].values)
        for prior, weight in (("learned_denoiser", 3), ({"l2": {"on": "gradient"}}, 1))
    )
    assert learned > plain + 3


def test_the_denoiser_is_in_the_forecast():
    scene = ellipse_scan()
    plain, learned = (Regularized(priors=[prior]) for prior in ("huber", "learned_denoiser"))
    assert learned.memory(scene, 0, 0) > plain.memory(scene, 0, 0) + 200e6
    assert learned.least_memory(scene) > plain.least_memory(scene) + 200e6


def test_shipped_weights_are_small_and_are_those_of_their_configs(data):
    stages = [step.stage for config in Path("configs/training").glob("*.yaml") for step in load(config).steps]
    makers = {stage.save_as: stage for stage in stages if stage.name == "train"}
    assert SHIPPED.keys() == {"ellipses", "low-dose", "low-dose-unet", "helsinki", "denoiser"}
    for name, path in SHIPPED.items():
        card, maker = cards.read_card(path), makers[name]
        assert path.stat().st_size <= 3_000_000
        assert (card.network, card.about, card.beam_hardening) == (maker.network, maker.about, maker.beam_hardening)
        assert all(card.training[setting] == getattr(maker, setting) for setting in cards.Schedule.model_fields)

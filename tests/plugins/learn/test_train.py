"""Training. Only tiny networks are trained here."""

import numpy as np
import pytest
from pydantic import ValidationError

import tomoloom
from learning import SMALL, TINY, psnr, tiny_discs
from tomoloom import InputError, Scene
from tomoloom.learn import Card
from tomoloom.testing import apply, block_test, scene_of
from tomoloom_plugins.learn.learned import Learned
from tomoloom_plugins.learn.train import Train
from tomoloom_plugins.learn.unet import Unet
from tomoloom_plugins.preprocess.normalize import Normalize
from tomoloom_plugins.reconstruct.fbp import Fbp
from tomoloom_plugins.segment.threshold import Threshold
from tomoloom_plugins.simulate.phantom import Phantom
from tomoloom_plugins.simulate.scanner import Scanner

pytest.importorskip("torch")


@pytest.fixture
def tiny():
    return tiny_discs()


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_data_alone_train_a_unet_to_beat_a_smooth_fbp():
    objects = apply(Phantom(kind="ellipsoids", size=32), Scene())
    noisy = apply(Normalize(), apply(Scanner(photons=500), objects))
    measured = scene_of(data=noisy["data"], geometry=noisy["geometry"])
    trained = apply(Train(loss="data", steps=150), measured)
    smooth = psnr(apply(Fbp(filter="hann"), measured)["image"], noisy["truth"].values)
    assert psnr(apply(Learned(weights="trained"), trained)["image"], noisy["truth"].values) > smooth


@pytest.mark.slow
@pytest.mark.parametrize("network", [{"kind": "shrinkage"}, {"kind": "denoiser", **SMALL}], ids=str)
def test_denoisers_learn(network, tiny):
    before, after = (
        apply(Train(network=network, steps=steps, batch=8, learning_rate=rate), tiny)["validation_loss"].value
        for steps, rate in ((1, 1e-9), (200, 0.01))
    )
    assert after < 0.9 * before


@pytest.mark.slow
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
    first = apply(Threshold(levels=0.5), apply(Learned(weights="trained"), apply(Train(network=unet, steps=5), tiny)))
    for frozen in (True, False):
        second = apply(Train(network=unet, task=SMALL, initial="trained", frozen=frozen, steps=5), first)
        assert np.array_equal(apply(Learned(weights="trained"), second)["image"], first["image"]) == frozen


def test_an_interrupted_training_resumes_to_the_same_weights(tmp_path, monkeypatch):
    from tomoloom.learn.training.loop import TrainingLoop

    examples = {"kind": "ellipses", "count": 20, "noise_percent": 5, "geometry": TINY}
    experiment = {"steps": [{"examples": examples}, {"train": {"network": {"kind": "unet", **SMALL}, "steps": 8}}]}
    tomoloom.run(experiment, tmp_path / "whole")
    step = TrainingLoop.step
    taken = []

    def failing_once(self, number):
        taken.append(number)
        if taken == list(range(6)):
            raise KeyboardInterrupt
        return step(self, number)

    monkeypatch.setattr(TrainingLoop, "step", failing_once)
    monkeypatch.setenv("TOMOLOOM_CHECKPOINT_S", "0")
    with pytest.raises(KeyboardInterrupt):
        tomoloom.run(experiment, tmp_path / "broken")
    tomoloom.run(experiment, tmp_path / "broken")
    assert taken == [*range(6), *range(5, 8)]
    whole, resumed = (tmp_path / name / "weights.safetensors" for name in ("whole", "broken"))
    assert whole.read_bytes() == resumed.read_bytes()
    assert "Validation loss" in (tmp_path / "broken/report.html").read_text()
    card = Card.read(resumed)
    assert card.geometry.build().shape == (8, 1, 24)
    assert card.training["examples"] == 20


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"network": "fbp"}, "without a `task`"),
        ({"network": "primal_dual", "patch": 8}, "do not use the data"),
        ({"network": "refiner"}, "weights: self"),
        ({"initial": "self"}, "only the stage learned"),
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
    ("network", "cause"),
    [
        ("primal_duel", "Did you mean `primal_dual`"),
        ({"kind": "dense", "depth": 3}, "`depth` is not a parameter here"),
        ({"primal_dual": {"iterations": 2}}, "write it as {kind: primal_dual}"),
        ({"kind": "primal_dual", "start": "denoiser"}, "`start` must make an image from a scan"),
    ],
)
def test_a_faulty_network_is_refused(network, cause):
    with pytest.raises(ValidationError, match=cause):
        Train(network=network)


@pytest.mark.parametrize("network", [None, {}, {"depth": 1}, "unet", {"kind": "unet"}])
def test_the_default_kind_is_a_unet(network):
    assert Train(network=network).network == Train().network

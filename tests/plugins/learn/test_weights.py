"""Weights files: the shipped ones, those of version 0.1.0, and damaged ones."""

import json
from pathlib import Path

import numpy as np
import pytest

import tomoloom
from learning import ellipse_scan
from tomoloom import InputError, Scene
from tomoloom.experiment.recipe import load
from tomoloom.learn import Card, Schedule
from tomoloom.store.keys import files_read
from tomoloom.testing import apply, scene_of
from tomoloom_plugins.learn import weights
from tomoloom_plugins.learn.learned import Learned
from tomoloom_plugins.learn.train import Train
from tomoloom_plugins.learn.unet import Unet
from tomoloom_plugins.learn.weights import SHIPPED
from tomoloom_plugins.reconstruct.regularized import Regularized

pytest.importorskip("torch")

STORED = Path(__file__).parents[2] / "fixtures/weights_1"
"""Version 0.1.0 trained one network of each kind. expected.npz has their input, and their first two output slices."""


def stored_output(kind, arrays):
    path = STORED / f"{kind}.safetensors"
    if kind in ("shrinkage", "denoiser"):
        return weights.load(path, Scene()).denoise(arrays["truth"], 0.1)
    if kind == "image":
        return apply(Unet(weights=path), scene_of(image=arrays["truth"]))["slice_probability"]
    scanner = {"angles_deg": {"stop": 180, "count": 4}, "detector": {"rows": 16, "columns": 12}}
    geometry = tomoloom.projector({**scanner, "grid": {"shape": [16, 8, 8]}}).geometry
    scene = apply(Learned(weights=path), scene_of(data=arrays["data"], geometry=geometry))
    return scene["slice_probability" if kind in ("fbp", "direct") else "image"]


@pytest.mark.parametrize("kind", sorted(path.stem for path in STORED.glob("*.safetensors")))
def test_weights_of_the_first_release_give_what_they_gave(kind):
    with np.load(STORED / "expected.npz") as arrays:
        np.testing.assert_allclose(stored_output(kind, arrays)[:2], arrays[kind], atol=1e-5)


@pytest.mark.parametrize(
    "stage",
    [Learned(weights="denoiser"), Train(initial="denoiser"), Regularized(priors=["learned_denoiser"])],
    ids=type,
)
def test_shipped_weights_are_among_the_files_of_a_key(stage):
    assert files_read(stage) == [SHIPPED["denoiser"]]


def test_damaged_weights_are_refused(tmp_path):
    from safetensors.numpy import save

    whole = SHIPPED["ellipses"].read_bytes()
    card = Card.read(SHIPPED["ellipses"]).model_dump(mode="json", exclude_none=True)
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


def test_shipped_weights_are_small_and_are_those_of_their_configs(data):
    stages = [step.stage for config in Path("configs/training").glob("*.yaml") for step in load(config).steps]
    makers = {stage.save_as: stage for stage in stages if stage.name == "train"}
    assert SHIPPED.keys() == {"ellipses", "low-dose", "low-dose-unet", "helsinki", "denoiser"}
    for name, path in SHIPPED.items():
        card, maker = Card.read(path), makers[name]
        assert path.stat().st_size <= 3_000_000
        assert card.network == maker.network
        assert card.about == maker.about
        assert card.beam_hardening == maker.beam_hardening
        used = Schedule.model_fields.keys() - {"tv_weight"}  # that one is only for `loss: data`
        assert all(card.training[setting] == getattr(maker, setting) for setting in used)

"""Networks that a plugin adds, beginning with the one in the guide."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from jsonschema import Draft202012Validator

import tomoloom
from learning import TINY, psnr, tiny_discs
from tomoloom import InputError, Scene
from tomoloom.experiment.schema import experiment_schema
from tomoloom.learn import Network
from tomoloom.plugin import registry
from tomoloom.testing import apply
from tomoloom_plugins.learn.examples import MakeExamples
from tomoloom_plugins.learn.learned import Learned
from tomoloom_plugins.learn.train import Train
from tomoloom_plugins.reconstruct.fbp import Fbp

torch = pytest.importorskip("torch")

GUIDE = (Path(__file__).parents[3] / "docs/plugins.md").read_text("utf-8")
(EXAMPLE,) = [code for code in re.findall(r"^```python\n(.*?)^```", GUIDE, re.S | re.M) if "(Network)" in code]
EXAMPLES = {"examples": {"kind": "discs", "count": 8, "noise_percent": 10, "geometry": TINY}}


def typed(code):
    """The guide's class, as a notebook would hold it."""
    names = {"__name__": "notebook"}
    exec(code, names)
    return names["SmallCnn"]


def trained(network, folder, steps=2):
    tomoloom.run({"steps": [EXAMPLES, {"train": {"network": network, "steps": steps}}]}, folder)
    return folder / "weights.safetensors"


def applied(weights, folder):
    return tomoloom.run({"steps": [EXAMPLES, {"learned": {"weights": weights}}]}, folder)


@pytest.mark.slow
def test_the_guides_network_beats_fbp_on_new_slices(register, tmp_path):
    register(typed(EXAMPLE))
    stage = Train(network={"kind": "small_cnn", "width": 8}, steps=100, learning_rate=0.01)
    (tmp_path / "own").write_bytes(apply(stage, tiny_discs())["weights"].values.tobytes())
    new = apply(MakeExamples(**EXAMPLES["examples"]), Scene(), seed=1)
    learned = apply(Learned(weights=tmp_path / "own"), new)["image"]
    classical = apply(Fbp(), new)["image"]
    assert psnr(learned, new["truth"].values) > psnr(classical, new["truth"].values) + 2


def test_an_edit_of_a_network_repeats_the_steps_that_use_it(register, tmp_path):
    register(typed(EXAMPLE))
    weights = trained("small_cnn", tmp_path / "training")
    kept = weights.rename(tmp_path / "kept.safetensors")
    before = applied(kept, tmp_path / "use").image.values
    assert applied(kept, tmp_path / "use").attrs["summary"]["steps"][-1]["cached"]

    register(typed(EXAMPLE.replace("inputs.image + ", "inputs.image + 0.5 * ")))
    assert not np.allclose(applied(kept, tmp_path / "use").image, before)
    assert trained("small_cnn", tmp_path / "training").read_bytes() != kept.read_bytes()


@pytest.mark.parametrize(
    "network", ["small_cnn", {"kind": "primal_dual", "iterations": 1, "start": "small_cnn"}], ids=str
)
def test_weights_of_a_network_that_is_not_installed_are_refused(network, register, tmp_path):
    register(typed(EXAMPLE))
    weights = trained(network, tmp_path / "training")
    registry._registered.clear()
    with pytest.raises(InputError, match="a `small_cnn` network, which is not installed"):
        applied(weights, tmp_path / "use")


@pytest.mark.parametrize(("old", "new"), [("5, padding=2", "3, padding=1"), ("width", "channels")])
def test_weights_of_a_network_that_has_changed_are_refused(old, new, register, tmp_path):
    register(typed(EXAMPLE))
    weights = trained("small_cnn", tmp_path / "training")
    register(typed(EXAMPLE.replace(old, new)))
    with pytest.raises(InputError, match="has changed since"):
        applied(weights, tmp_path / "use")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("self.width, 1, 5", "self.width, 2, 5", r"must return a tensor of the shape \(4, 1, 16, 16\)"),
        ("return Correction(", "Correction(", "must return a torch.nn.Module"),
        ("def build", "def make", "needs a method `build"),
        ('takes = "fbp"', 'takes = "sinogram"', "takes 'sinogram'"),
    ],
)
def test_a_slip_in_a_network_is_named(old, new, cause, register, tmp_path):
    register(typed(EXAMPLE.replace(old, new)))
    with pytest.raises(InputError, match=cause):
        trained("small_cnn", tmp_path)


def test_dropout_and_batch_norm_follow_the_seed_and_rest_after_the_training(register):
    register(typed(EXAMPLE.replace("nn.ReLU()", "nn.BatchNorm2d(self.width), nn.Dropout()")))
    first, second = (apply(Train(network="small_cnn", steps=3), tiny_discs()) for _ in range(2))
    assert np.array_equal(first["weights"], second["weights"])
    whole, in_blocks = (apply(Learned(weights="trained"), first, thickness)["image"] for thickness in (None, 48))
    np.testing.assert_allclose(in_blocks, whole, atol=1e-4)


def test_a_network_that_takes_the_data_gets_the_operator(register):
    @register
    class Gain(Network):
        name = "gain"
        takes = "data"

        def build(self, image_shape, data_shape):
            class Scaled(torch.nn.Conv2d):
                def forward(self, inputs):
                    return super().forward(inputs.H.adjoint(inputs.H.filter(inputs.data)))

            return Scaled(1, 1, 1)

    scene = apply(Train(network="gain", steps=30, learning_rate=0.3), tiny_discs())
    image = apply(Learned(weights="trained"), scene)["image"].values
    assert np.corrcoef(image.ravel(), scene["truth"].values.ravel())[0, 1] > 0.7


def test_the_schema_knows_each_network(register):
    register(typed(EXAMPLE))
    validator = Draft202012Validator(json.loads(json.dumps(experiment_schema())))

    def is_valid(network):
        return validator.is_valid({"steps": [{"train": {"network": network}}]})

    right = [
        "small_cnn",
        {"kind": "small_cnn", "width": 4},
        {"depth": 2},
        {"kind": "primal_dual", "start": "small_cnn"},
    ]
    wrong = ["small_cn", {"kind": "small_cn"}, {"kind": "small_cnn", "depth": 2}, {"width": 4}, {"depth": 99}]
    assert [network for network in right if not is_valid(network)] == []
    assert [network for network in wrong if is_valid(network)] == []


def test_the_command_lists_networks(cli):
    assert "network.primal_dual" in cli("stages")[1]
    assert "dual_width" in cli("stages", "network.primal_dual")[1]

"""The reference's examples of segmentation, decisions and learning run, after the steps that they take as given."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML

import tomoloom
from beads import value
from tomoloom_plugins import segment
from tomoloom_plugins.decide import Accept, Classify
from tomoloom_plugins.evaluate import Study
from tomoloom_plugins.learn import Learned, Train
from tomoloom_plugins.learn.objects import ellipses

CASTING = [{"phantom": {"size": 48, "voxel_mm": 0.5, "defect_size": [0.06, 0.12]}}, "scan", "normalize", "fbp"]


def examples(documented):
    codes = re.findall(r"^```yaml\n(.*?)^```", inspect.getdoc(documented), re.S | re.M)
    return [YAML(typ="safe").load(code) for code in codes]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def verdict(*steps):
    return tomoloom.run({"steps": [*CASTING, *steps]}, "out").attrs["summary"]["verdict"]


def write_examples(path, small, large):
    rows = [f"{size},{small if size < 10 else large}" for size in np.geomspace(0.1, 1000, 30)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(["volume_mm3,class", *rows]))


@pytest.mark.slow
def test_segmentation():
    (steps,) = examples(segment)
    result = tomoloom.run({"steps": [*CASTING, *steps]}, "out")
    assert 0 < value(result, "flange_part_volume_mm3") < value(result, "part_volume_mm3")
    assert Path("part.stl").stat().st_size == 84 + 50 * value(result, "triangle_count")


@pytest.mark.slow
def test_decisions_and_studies():
    (limits,) = examples(Accept)
    (graded,) = examples(Classify)
    (nodules,) = examples(Study)
    write_examples(Path("graded.csv"), "crack", "pore")
    write_examples(Path("results/tumor/examples.csv"), "real", "spurious")
    assert [verdict("threshold", *steps) for steps in (limits, graded, nodules)] == ["fail", "fail", "pass"]


@pytest.mark.slow
def test_learning():
    pytest.importorskip("torch")
    (applying,) = examples(Learned)
    (training,) = examples(Train)
    random = np.random.default_rng(0)
    truth = np.array([ellipses(128, random) for _ in range(3)])
    geometry = {
        "angles_deg": {"stop": 180, "count": 30},
        "detector": {"columns": 183},
        "grid": {"shape": [1, 128, 128]},
    }
    data = tomoloom.projector(geometry)(truth[:1])
    np.save("scan.npy", np.float32(data + random.normal(0, 0.025 * data.mean(), data.shape)))
    assert value(tomoloom.run(applying, "applied", settings=["learned.weights=ellipses"]), "residual_percent") < 5

    Path("volumes").mkdir()
    np.save("volumes/part.npy", 0.1 * truth)
    briefly = ["train.steps=1", "train.batch=1", "train.network={kind: primal_dual, iterations: 1}"]
    assert value(tomoloom.run(training, "trained", settings=briefly), "validation_psnr_db") > 10
    assert Path("trained/weights.safetensors").is_file()

"""The tumor decision by the classical chain and by networks: `python benchmarks/tumor.py [FOLDER]`.

The networks train as in configs/training/tumor.yaml, on the same examples with three seeds (the direct one with one),
and their weights are kept in FOLDER. All methods then judge the same scans, of other collections' patients.
"""

import sys
from itertools import product
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from common import CONFIGS, data_folder
from tomoloom import Case, Scene
from tomoloom.experiment.recipe import load
from tomoloom.testing import apply
from tomoloom_plugins.evaluate import detection
from tomoloom_plugins.learn.learned import Learned
from tomoloom_plugins.simulate.volume_phantom import WATER_PER_MM

SEEDS = (0, 1, 2)


def train(folder):
    examples, *steps = load(CONFIGS / "training/tumor.yaml").steps
    scenes = {examples.id: apply(examples.stage, Scene(), thickness=16)}
    for seed in SEEDS:
        for step in steps if seed == SEEDS[0] else steps[:-1]:
            scene = scenes[step.id] = apply(step.stage, scenes[step.parent], seed=seed)
            (folder / f"{step.id}-{seed}.safetensors").write_bytes(scene["weights"].values.tobytes())
            print(step.id, seed, {name: fact.value for name, fact in scene.facts.items() if hasattr(fact, "value")})


def cases():
    """Each scan with lungs after the classical chain, and its lesion's pixels."""
    files = [*data_folder().glob("tcia_ct_slices/*/*/*.gz"), *data_folder().glob("lidc_slices/*/*.dcm")]
    for number, file in enumerate(sorted(file for file in files if "tcga_lung" not in file.parts)):
        settings = [f"phantom.path={file}", "phantom.voxel_mm=0.7", "scan.photons=2000"]
        phantom, lesions, *rest = (step.stage for step in load(CONFIGS / "tumor.yaml", settings).steps)
        sound = apply(phantom, Scene())
        if "no_lungs" in (scene := apply(lesions, sound)):
            continue
        room = WATER_PER_MM * (1 + lesions.density_hu / 1000) - sound["truth"].values
        mask = (room > 0) & (scene["truth"].values - sound["truth"].values > room / 2)
        for stage in rest:
            scene = apply(stage, scene, seed=number)
        yield Case({"phantom.path": str(file)}, scene, stage, {}), mask


def roc_area(scores, scanned):
    trials = [
        detection.Trial(np.ones(int(mask.any())), np.full(int(mask.any()), score), np.array([score]), group)
        for score, (case, mask) in zip(scores, scanned, strict=True)
        for group in [Path(case.coordinates["phantom.path"]).parent.name]
    ]
    return detection.resampled(lambda some: detection.roc_area(*detection.of_scans(some)), trials)


def in_words(area):
    return f"{area.value:.3f} ({area.low:.2f} to {area.high:.2f})"


def compare(folder):
    scanned = list(cases())
    print(f"{len(scanned)} scans, {sum(mask.any() for _, mask in scanned)} with a lesion")
    study = scanned[0][0].stage.summarize([case for case, _ in scanned])
    print(f"Classical chain: ROC area {in_words(study['detection'].rows[0]['scan_roc_area'])}", flush=True)
    for seed, method in [*product(SEEDS, ("sequential", "joint")), (SEEDS[0], "direct")]:
        stage, scores, overlap, sizes = Learned(weights=folder / f"{method}-{seed}.safetensors"), [], 0, 0
        for case, mask in scanned:
            scene = apply(stage, case.scene)
            scores.append(scene["finding_probability"].value)
            found = scene["labels"].values > 0
            overlap, sizes = overlap + np.sum(found & mask), sizes + found.sum() + mask.sum()
        dice = "" if method == "direct" else f", Dice {2 * overlap / sizes:.3f}"
        print(f"{method}, seed {seed}: ROC area {in_words(roc_area(scores, scanned))}{dice}", flush=True)


if __name__ == "__main__":
    folder = Path(sys.argv[1] if sys.argv[1:] else mkdtemp())
    if not (folder / f"joint-{SEEDS[-1]}.safetensors").exists():
        train(folder)
    compare(folder)

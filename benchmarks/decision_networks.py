"""The networks of configs/training/parts.yaml: `python benchmarks/decision_networks.py [direct] [joint]`.

They judge fresh parts, which ASTRA projects.
"""

import astra
import numpy as np
from sklearn.metrics import roc_auc_score

from common import CONFIGS, run_chosen
from scans import psnr_against, with_noise
from tomoloom import Scene
from tomoloom.experiment.recipe import load
from tomoloom.learn import stacked
from tomoloom.operators import mean_of_groups
from tomoloom.testing import apply, scene_of
from tomoloom_plugins.learn.learned import Learned
from tomoloom_plugins.learn.parts import part

CONFIG = CONFIGS / "training/parts.yaml"
FRESH_PARTS = 2000
FINENESS = 4
RESAMPLES = 500


def fresh_parts(examples):
    """Their scans, and whether each is scrap."""
    geometry = stacked(examples.geometry.build(), FRESH_PARTS)
    size = geometry.columns
    rays = astra.create_proj_geom("parallel", 1.0, size, geometry.angles)
    volume = astra.create_vol_geom(FINENESS * size, FINENESS * size, -size / 2, size / 2, -size / 2, size / 2)
    matrix = astra.matrix.get(astra.projector.matrix(astra.create_projector("strip", rays, volume)))
    random = np.random.default_rng(2024)
    exact, truth, is_scrap = [], [], []
    for _ in range(FRESH_PARTS):
        image, flaw = part(FINENESS * size, random)
        image *= examples.attenuation_per_mm
        exact.append((matrix @ image[::-1].ravel()).reshape(-1, size))
        truth.append(mean_of_groups(image, FINENESS, FINENESS))
        is_scrap.append(flaw.any())
    data = with_noise(np.stack(exact, axis=1), examples.photons, random)
    return scene_of(data=data, geometry=geometry), np.array(truth), np.array(is_scrap)


def with_interval(statistic):
    """Of a function of some parts' numbers, with its 90% interval over resampled parts."""
    resamples = np.random.default_rng(0).integers(FRESH_PARTS, size=(RESAMPLES, FRESH_PARTS))
    low, high = np.percentile([statistic(some) for some in resamples], [5, 95])
    return f"{statistic(np.arange(FRESH_PARTS)):.4f} ({low:.4f} to {high:.4f})"


def judged(steps, seed):
    """For each network with a task, its ROC area as a function of some fresh parts' numbers."""
    examples, *trainings = steps
    scenes = {examples.id: apply(examples.stage, Scene(), thickness=64, seed=seed)}
    fresh, truth, is_scrap = fresh_parts(examples.stage)
    by_mass = roc_auc_score(is_scrap, -fresh["data"].values.sum(axis=(0, 2)))
    print(f"{examples.stage.photons:.0f} photons, {is_scrap.sum()} scrap. By mass alone: ROC area {by_mass:.3f}")
    areas = {}
    for step in trainings:
        scenes[step.id] = apply(step.stage, scenes[step.parent], seed=seed)
        if not step.stage.task:
            continue
        result = apply(Learned(weights="trained"), fresh.updated({"weights": scenes[step.id]["weights"]}))
        areas[step.id] = area_of(result["slice_probability"].values[:, 1], is_scrap)
        print(f"{step.id}: ROC area {with_interval(areas[step.id])}", flush=True)
        if "image" in result:
            print(f"  {psnr_against(result['image'], truth):.1f} dB")
    return areas


def area_of(scores, is_scrap):
    return lambda some: roc_auc_score(is_scrap[some], scores[some])


def direct(seed=0):
    judged(load(CONFIG).steps[:2], seed)


def joint(seed=0):
    areas = judged(load(CONFIG).steps[2:], seed)
    print(f"Joint less sequential: {with_interval(lambda some: areas['joint'](some) - areas['sequential'](some))}")


if __name__ == "__main__":
    run_chosen(direct, joint)

"""Sound or scrap by the networks of configs/training/parts.yaml: `python benchmarks/decision_networks.py [SEED]...`.

Each seed trains on the same examples. All then judge the same fresh parts, which ASTRA projects.
"""

import sys
from pathlib import Path

import astra
import numpy as np
from sklearn.metrics import roc_auc_score

from tomoloom import Scene
from tomoloom.experiment.recipe import load
from tomoloom.learn import stacked
from tomoloom.operators import mean_of_groups
from tomoloom.testing import apply, scene_of
from tomoloom_plugins.learn.learned import Learned
from tomoloom_plugins.learn.parts import part

CONFIG = Path(__file__).parents[1] / "configs/training/parts.yaml"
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
    counts = random.poisson(examples.photons * np.exp(-np.stack(exact, axis=1)))
    data = np.log(examples.photons / np.maximum(counts, 0.5)).astype(np.float32)
    return scene_of(data=data, geometry=geometry), np.array(truth), np.array(is_scrap)


def with_interval(statistic):
    """Of a function of some parts' numbers, with its 90% interval over resampled parts."""
    resamples = np.random.default_rng(0).integers(FRESH_PARTS, size=(RESAMPLES, FRESH_PARTS))
    low, high = np.percentile([statistic(some) for some in resamples], [5, 95])
    return f"{statistic(np.arange(FRESH_PARTS)):.4f} ({low:.4f} to {high:.4f})"


def main(seeds):
    examples, *steps = load(CONFIG).steps
    scenes = {examples.id: apply(examples.stage, Scene(), thickness=64)}
    fresh, truth, is_scrap = fresh_parts(examples.stage)
    mass = fresh["data"].values.sum(axis=(0, 2))
    print(f"{is_scrap.sum()} of {FRESH_PARTS} are scrap. By mass alone: ROC area {roc_auc_score(is_scrap, -mass):.3f}")
    for seed in seeds:
        scores = {}
        for step in steps:
            scenes[step.id] = apply(step.stage, scenes[step.parent], seed=seed)
            if not step.stage.task:
                continue
            result = apply(Learned(weights="trained"), fresh.updated({"weights": scenes[step.id]["weights"]}))
            scores[step.id] = result["slice_probability"].values[:, 1]
            print(f"Seed {seed}, {step.id}: ROC area {with_interval(area_of(scores[step.id], is_scrap))}", flush=True)
            if "image" in result:
                print(f"  {10 * np.log10(np.ptp(truth) ** 2 / np.mean((result['image'].values - truth) ** 2)):.1f} dB")
        joint = area_of(scores["joint"], is_scrap)
        sequential = area_of(scores["sequential"], is_scrap)
        print(f"Seed {seed}, joint less sequential: {with_interval(difference_of(joint, sequential))}", flush=True)


def area_of(scores, is_scrap):
    return lambda some: roc_auc_score(is_scrap[some], scores[some])


def difference_of(first, second):
    return lambda some: first(some) - second(some)


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or [0])

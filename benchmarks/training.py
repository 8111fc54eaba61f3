"""Each shipped config's step time, and projection's share of it: `python benchmarks/training.py`."""

import time
from pathlib import Path
from unittest.mock import patch

import numpy as np

from tomoloom import Scene
from tomoloom.experiment.recipe import load
from tomoloom.learn.bridge import Layer
from tomoloom.learn.training.loop import TrainingLoop
from tomoloom.testing import apply

CONFIGS = Path(__file__).parents[1] / "configs/training"
EXAMPLES, STEPS = 16, 7


def timed(owner, name, seconds):
    """Appends the time of each call of a method."""
    method = getattr(owner, name)

    def wrapper(*arguments):
        start = time.perf_counter()
        result = method(*arguments)
        seconds.append(time.perf_counter() - start)
        return result

    return patch.object(owner, name, wrapper)


def step_times(stage, scene):
    """The median step and its projections, and the scene with the weights."""
    steps, projections, step = [], [], TrainingLoop.step

    def one_step(*arguments):
        projections.append([])
        with timed(Layer, "_apply", projections[-1]):
            return step(*arguments)

    with (
        patch.object(TrainingLoop, "step", one_step),
        timed(TrainingLoop, "step", steps),
        patch("tomoloom.learn.training.loop._VALIDATIONS", 1),
    ):
        scene = apply(stage.model_copy(update={"steps": STEPS}), scene)
    return np.median(steps[2:]), np.median([sum(calls) for calls in projections[2:]]), scene


if __name__ == "__main__":
    for name in ("ellipses", "helsinki", "low_dose", "denoiser"):
        examples, *trainings = (step.stage for step in load(CONFIGS / f"{name}.yaml").steps)
        few = examples.model_copy(update={"count": EXAMPLES})
        apply(examples.model_copy(update={"count": 1}), Scene())
        start, scene = time.perf_counter(), apply(few, Scene())
        minutes = (time.perf_counter() - start) * (examples.count or EXAMPLES) / EXAMPLES / 60
        for stage in trainings:
            step, projection, scene = step_times(stage, scene)
            minutes += stage.steps * step / 60
            print(f"{stage.save_as}: {step:.3f} s a step, {projection / step:.0%} of it projection", flush=True)
        print(f"{name}.yaml: {minutes:.0f} minutes with its examples", flush=True)

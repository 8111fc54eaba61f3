"""Checks a whole experiment before any work: what each step needs, what it gives, and whether it fits."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from tomoloom.engine.blocks import Job
from tomoloom.engine.budget import PROGRAM_BYTES, divide
from tomoloom.engine.experiment import Experiment, Step
from tomoloom.engine.scene import Scene, like
from tomoloom.operators.base import InputError


@dataclass(frozen=True)
class Forecast:
    step: Step
    outputs: dict[str, Any]
    memory_bytes: int

    @property
    def arrays(self) -> dict[str, xr.DataArray]:
        return arrays_in(self.outputs)


def arrays_in(outputs: dict[str, Any]) -> dict[str, xr.DataArray]:
    return {name: item for name, item in outputs.items() if isinstance(item, xr.DataArray)}


def forecast(experiment: Experiment, memory: int) -> list[Forecast]:
    scenes: dict[str | None, Scene] = {None: Scene()}
    forecasts = []
    for step in experiment.steps:
        scene, peak = scenes[step.parent], 0
        outputs: dict[str, Any] = {}
        try:
            for phase in step.stage.phases(scene):
                job = Job(phase, scene)
                described = phase.describe(scene)
                if described == {}:
                    continue
                job.inputs()
                if described is None:
                    described = {name: item for name, item in arrays_in(job.inputs()).items() if item.ndim == 3}
                    scene = replace(scene.updated(_possible(scene)), open_ended=True)
                peak = max(peak, divide(job, list(arrays_in(described).values()), memory).peak_bytes)
                scene, outputs = scene.updated(described), outputs | described
        except InputError as cause:
            raise experiment.fault(step, cause) from None
        scenes[step.id] = scene
        forecasts.append(Forecast(step, outputs, PROGRAM_BYTES + peak))
    return forecasts


def _possible(scene: Scene) -> dict[str, xr.DataArray]:
    """What a stage that does not describe itself might add. Later steps get the benefit of the doubt."""
    if "image" not in scene:
        return {}
    kinds = {"labels": np.uint8, "std": np.float32}
    return {name: like(scene["image"], dtype) for name, dtype in kinds.items() if name not in scene}

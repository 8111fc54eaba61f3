"""Checks a whole experiment before any work: what each step needs, what it gives, and whether it fits."""

import shutil
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from tomoloom.base.errors import InputError
from tomoloom.base.memory import PROGRAM_BYTES, UNLIMITED, size_text
from tomoloom.execution.budget import Division, divide
from tomoloom.execution.job import Job
from tomoloom.execution.keeping import may_leave_out
from tomoloom.execution.phases import through_phases
from tomoloom.execution.streaming import streamed_by
from tomoloom.experiment.recipe import Experiment, Step
from tomoloom.plugin.scene import Outputs, Scene, arrays_in
from tomoloom.plugin.templates import like
from tomoloom.store.chunks import stored_bytes


@dataclass(frozen=True)
class Forecast:
    step: Step
    outputs: dict[str, Any]
    scene: Scene
    """The one that it leaves."""
    memory_bytes: int
    scratch_bytes: int = 0
    """The disk that it needs only while it runs."""
    streamed: Collection[str] = ()
    """The outputs that are not stored."""

    @property
    def arrays(self) -> dict[str, xr.DataArray]:
        return arrays_in(self.outputs)

    @property
    def stored_bytes(self) -> int:
        return sum(stored_bytes(array) for name, array in self.arrays.items() if name not in self.streamed)


def forecast(experiment: Experiment, memory: int = UNLIMITED) -> list[Forecast]:
    forecasts: dict[str, Forecast] = {}
    for step in experiment.steps:
        scene = forecasts[step.parent].scene if step.parent else Scene()
        try:
            used = {name: forecasts[id].scene for name, id in step.uses.items()}
            item = _forecast_of(step, scene, used, memory)
        except InputError as cause:
            raise experiment.fault(step, cause) from None
        if item.streamed and not may_leave_out(experiment, step):
            item = replace(item, streamed=())
        forecasts[step.id] = item
    return list(forecasts.values())


def _forecast_of(step: Step, scene: Scene, used: dict[str, Scene], memory: int) -> Forecast:
    divisions = [Division()]
    streamed: list[str] = []
    is_guessed = False

    def rehearse(job: Job, described: Outputs | None, number: int) -> dict[str, Any]:
        nonlocal is_guessed
        inputs = job.inputs()
        if described is None:
            is_guessed = True
            described = {name: array for name, array in arrays_in(inputs).items() if array.ndim == 3}
        divisions.append(divide(job, list(arrays_in(described).values()), memory))
        streamed.extend(streamed_by(job.stage, described))
        return described

    product = through_phases(step.id, Job(step.stage, replace(scene, after_step=used)), rehearse)
    if is_guessed:  # later steps get the benefit of the doubt, and are checked again when they run
        origin = product.origin(step.id, step.stage, scene)
        after = replace(scene.updated(_possible(scene) | product.outputs, origin), open_ended=True)
    else:
        after = product.scene_after(step.id, step.stage, scene)
    peak = max(division.peak_bytes for division in divisions)
    scratch = max(division.scratch_bytes for division in divisions)
    return Forecast(step, product.outputs, after, PROGRAM_BYTES + peak, scratch, streamed)


def _possible(scene: Scene) -> dict[str, Any]:
    """What a stage that does not describe itself might add."""
    if "image" not in scene:
        return {}
    types = {"labels": np.uint8, "std": np.float32}
    return {name: like(scene["image"], dtype) for name, dtype in types.items() if name not in scene}


def disk_bytes(forecasts: list[Forecast], copies: list[int]) -> int:
    """`copies` says how often each step is computed."""
    kept = sum(count * item.stored_bytes for item, count in zip(forecasts, copies, strict=True))
    return kept + max(item.scratch_bytes for item in forecasts)


def shortfall(needed: int, *folders: Path) -> str | None:
    """Why there is no room for so many bytes, if there is none. What the folders hold counts as written already."""
    place = next(parent for parent in (folders[0], *folders[0].parents) if parent.exists())
    free = shutil.disk_usage(place).free
    if needed > free:
        needed -= sum(file.stat().st_size for folder in folders for file in folder.rglob("*") if file.is_file())
    if needed > free:
        return f"it needs about {size_text(needed)} of disk, but {place} has {size_text(free)} free"
    return None

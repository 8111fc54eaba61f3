"""Checks a whole experiment before any work: what each step needs, what it gives, and whether it fits."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from tomoloom.base.errors import InputError
from tomoloom.base.memory import PROGRAM_BYTES, size_text
from tomoloom.execution.blocks import Job
from tomoloom.execution.budget import divide
from tomoloom.experiment.recipe import Experiment, Step
from tomoloom.plugin.scene import Scene, arrays_in
from tomoloom.plugin.templates import like
from tomoloom.store.chunks import stored_bytes


@dataclass(frozen=True)
class Forecast:
    step: Step
    outputs: dict[str, Any]
    memory_bytes: int
    scratch_bytes: int = 0
    """The disk that it needs only while it runs."""

    @property
    def arrays(self) -> dict[str, xr.DataArray]:
        return arrays_in(self.outputs)

    @property
    def stored_bytes(self) -> int:
        return sum(map(stored_bytes, self.arrays.values()))


def forecast(experiment: Experiment, memory: int) -> list[Forecast]:
    scenes: dict[str | None, Scene] = {None: Scene()}
    forecasts = []
    for step in experiment.steps:
        scene, peak, scratch = scenes[step.parent], 0, 0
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
                division = divide(job, list(arrays_in(described).values()), memory)
                peak, scratch = max(peak, division.peak_bytes), max(scratch, division.scratch_bytes)
                scene, outputs = scene.updated(described), outputs | described
        except InputError as cause:
            raise experiment.fault(step, cause) from None
        scenes[step.id] = scene
        forecasts.append(Forecast(step, outputs, PROGRAM_BYTES + peak, scratch))
    return forecasts


def disk_bytes(forecasts: list[Forecast], copies: list[int]) -> int:
    """`copies` says how often each step is computed."""
    kept = sum(count * item.stored_bytes for item, count in zip(forecasts, copies, strict=True))
    return kept + max(item.scratch_bytes for item in forecasts)


def shortfall(needed: int, *folders: Path) -> str:
    """Why there is no room for so many bytes; empty if there is. What the folders hold counts as written already."""
    place = next(parent for parent in (folders[0], *folders[0].parents) if parent.exists())
    free = shutil.disk_usage(place).free
    if needed > free:
        needed -= sum(file.stat().st_size for folder in folders for file in folder.rglob("*") if file.is_file())
    return f"it needs about {size_text(needed)} of disk, but {place} has {size_text(free)} free" * (needed > free)


def _possible(scene: Scene) -> dict[str, xr.DataArray]:
    """What a stage that does not describe itself might add. Later steps get the benefit of the doubt."""
    if "image" not in scene:
        return {}
    kinds = {"labels": np.uint8, "std": np.float32}
    return {name: like(scene["image"], dtype) for name, dtype in kinds.items() if name not in scene}

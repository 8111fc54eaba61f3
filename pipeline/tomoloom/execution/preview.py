"""An experiment on a few central slices."""

from dataclasses import replace

import numpy as np

from tomoloom.execution.plan import forecast
from tomoloom.experiment.recipe import Experiment
from tomoloom.operators.geometry import Geometry


def previewed(experiment: Experiment) -> Experiment:
    """On a few slices: the central ones of the rows that its steps keep."""
    heights = _middle_heights(experiment)
    steps = []
    for step in experiment.steps:
        stage = step.stage.centered_on(heights[step.id]) if step.id in heights else step.stage
        steps.append(replace(step, stage=stage.previewed()))
    return replace(experiment, name=f"{experiment.name} (preview)", steps=steps, is_preview=True)


def _middle_heights(experiment: Experiment) -> dict[str, float]:
    """For each step whose scan later loses rows at its top or bottom, the z in the middle of those that are left."""
    scans: dict[str | None, tuple[str, Geometry]] = {}  # after each step: where its scan came in, and as what
    heights = {}
    for item in forecast(experiment):
        geometry = item.outputs.get("geometry")
        if item.step.parent in scans:
            scans[item.step.id] = scans[item.step.parent]
            source, whole = scans[item.step.id]
            if geometry and not np.isclose(_middle(geometry), _middle(whole)):
                heights[source] = _middle(geometry)
        elif geometry:
            scans[item.step.id] = (item.step.id, geometry)
    return heights


def _middle(geometry: Geometry) -> float:
    return geometry.height_at_axis((geometry.rows - 1) / 2)

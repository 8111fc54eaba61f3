"""An experiment on a few central slices."""

from dataclasses import replace

from tomoloom.execution.plan import forecast
from tomoloom.experiment.recipe import Experiment


def _cropped_heights(experiment: Experiment) -> dict[str, float]:
    """For each step whose scan loses rows to `crop`, the z in the middle of those that are left."""
    if not any(step.stage.name == "crop" for step in experiment.steps):
        return {}
    scans: dict[str | None, tuple[str, int]] = {}  # after each step: where its scan came in, and how many rows it has
    heights = {}
    for item in forecast(experiment, 2**62):
        step, geometry = item.step, item.outputs.get("geometry")
        source, rows = scans.get(step.parent, ("", 0))
        if geometry and step.stage.name == "crop" and geometry.rows < rows:
            heights[source] = geometry.height_at_axis((geometry.rows - 1) / 2)
        scans[step.id] = (source or step.id, geometry.rows) if geometry else (source, rows)
    return heights


def previewed(experiment: Experiment) -> Experiment:
    """On a few slices: the central ones of the rows that are kept."""
    heights = _cropped_heights(experiment)
    steps = []
    for step in experiment.steps:
        stage = step.stage.centered_on(heights[step.id]) if step.id in heights else step.stage
        steps.append(replace(step, stage=stage.previewed()))
    return replace(experiment, name=f"{experiment.name} (preview)", steps=steps, is_preview=True)

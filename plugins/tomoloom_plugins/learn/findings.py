"""What a network's task adds to a stage's outputs."""

import numpy as np
import xarray as xr

from tomoloom import Outputs, Scene, Stage, Value, like, template
from tomoloom.learn import Task


def describe_findings(task: Task | None, image: xr.DataArray) -> Outputs:
    """`slice_probability` is each class's probability in a slice or, for a segmentation, its highest there."""
    if task is None:
        return {}
    sizes = {"z": len(image), "task_class": task.classes}
    outputs: Outputs = {"slice_probability": template(sizes, coords={"z": image.z})}
    if task.kind == "segment":
        outputs["labels"] = like(image, np.uint8, classes=task.classes)
    return outputs


class FindingProbability(Stage):
    """A last phase, which gives the highest probability of a class above 0 in any slice."""

    name = "finding_probability"

    def describe(self, scene: Scene) -> Outputs:
        return {"finding_probability": Value()}

    def run(self, scene: Scene) -> Outputs:
        return {"finding_probability": Value(float(scene["slice_probability"][:, 1:].max()))}

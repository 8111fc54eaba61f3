"""What a network's task adds to a stage's outputs."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from tomoloom import Array, Outputs, Scene, Value, like, template
from tomoloom.learn import Task


def templates(task: Task | None, image: xr.DataArray) -> Outputs:
    if not task:
        return {}
    highest = template({"z": len(image), "task_class": task.classes}, coords={"z": image.z})
    labels = {"labels": like(image, np.uint8, classes=task.classes)} if task.kind == "segment" else {}
    return {"slice_probability": highest, **labels}


def found(task: Task | None, probabilities: Array | None, on_grid: Callable[[Array], Array] = np.asarray) -> Outputs:
    """`slice_probability` is each class's probability in a slice or, for a segmentation, its highest there."""
    if not task or probabilities is None:
        return {}
    labels = {"labels": _likeliest(on_grid(probabilities))} if task.kind == "segment" else {}
    return {"slice_probability": probabilities.max(axis=(2, 3)), **labels}


def _likeliest(probabilities: Array) -> Array:
    """argmax over the classes, which numpy does slowly along an axis so short."""
    labels, highest = np.zeros_like(probabilities[:, 0], np.uint8), probabilities[:, 0]
    for number in range(1, probabilities.shape[1]):
        np.maximum(labels, (probabilities[:, number] > highest) * np.uint8(number), out=labels)
        highest = np.maximum(highest, probabilities[:, number])
    return labels


def summary(task: Task | None, scene: Scene | None = None) -> Outputs:
    """The highest probability of a class above 0, anywhere."""
    if not task:
        return {}
    return {"finding_probability": Value(float(scene["slice_probability"][:, 1:].max())) if scene else Value()}

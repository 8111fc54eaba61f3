"""The base of the stages that change labels."""

import numpy as np

from tomoloom import Array, InputError, Outputs, Scene, Stage, like


class EditsLabels(Stage):
    def describe(self, scene: Scene) -> Outputs:
        return {"labels": like(scene["labels"], np.uint8, **scene["labels"].attrs)}


def read_labels(scene: Scene, start: int, stop: int) -> Array:
    """Those of these slices that exist, as bytes. Another plugin's labels may be of any whole type."""
    labels = scene["labels"].variable[start:stop].values
    if labels.dtype != np.uint8 and (labels.min() < 0 or labels.max() > 255):
        raise InputError(f"it takes classes from 0 to 255, but the labels go from {labels.min()} to {labels.max()}")
    return labels.astype(np.uint8, copy=False)

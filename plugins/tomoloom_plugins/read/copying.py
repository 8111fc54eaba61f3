"""The phases of `read`, which copy a source into the store, or let later steps read it where it is."""

from pathlib import Path
from typing import Any

import numpy as np

from tomoloom import Access, Blocks, Outputs, Scene, Stage, Streamed, Tally, Value, template
from tomoloom.formats import THICKNESS, reading
from tomoloom_plugins.read.calibration import mean_frames, sets_of

_COPIES = 3  # of a block: as it is stored, as it is scaled or turned, and as it is written
_IMAGES_FOR_MEAN = 12  # the frames that are read at once, their sums and counts, and the means


class CopyFrames(Stage):
    name = "read"
    path: Path
    stack: Any
    rows: Any = slice(None)
    outputs: dict[str, Any]
    """The template first, then facts."""

    def access(self) -> Access:
        if "data" in self.outputs and self.stack.in_place:
            return Streamed(reports=self.stack.dtype.kind == "f")
        dim = "angle" if "data" in self.outputs else "z"
        return Blocks(dim, size=self.stack.together if self.stack.together > THICKNESS else None)

    def describe(self, scene: Scene) -> Outputs:
        return self.outputs

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        is_double = self.stack.dtype.itemsize > np.dtype(np.float32).itemsize
        return _COPIES * block_bytes * (2 if is_double else 1)

    def run(self, block: slice, rows: slice) -> Outputs:
        name, *facts = self.outputs
        wanted = range(self.stack.shape[1])[self.rows][rows]
        with reading(self.path):
            values = self.stack.read(block, slice(wanted.start, wanted.stop))
        outputs: Outputs = {name: values}
        if block.start == 0:
            outputs |= {fact: self.outputs[fact] for fact in facts}
        if values.dtype.kind == "f" and not np.isfinite([values.min(), values.max()]).all():
            outputs["values_not_finite"] = Tally(int(np.sum(~np.isfinite(values))))
        return outputs


class AverageCalibration(Stage):
    name = "read"
    path: Path
    stacks: dict[str, Any]
    rows: Any
    geometry: Any
    flat_scale: float
    flat_times: Any

    def describe(self, scene: Scene) -> Outputs:
        image = template({"row": self.geometry.rows, "column": self.geometry.columns})
        return {**dict.fromkeys(self.stacks, image), **{f"{name}_frames": Value() for name in self.stacks}}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        images = _IMAGES_FOR_MEAN + 2 * len(sets_of(self.flat_times))
        return images * np.dtype(np.float32).itemsize * self.geometry.rows * self.geometry.columns

    def run(self) -> Outputs:
        with reading(self.path):
            return mean_frames(self.stacks, self.rows, self.flat_scale, self.flat_times)


class KeepModeled(Stage):
    """The data of a forward model are small, and are read whole."""

    name = "read"
    read: Any

    def describe(self, scene: Scene) -> Outputs:
        return self.read.modeled

    def run(self) -> Outputs:
        return self.read.modeled

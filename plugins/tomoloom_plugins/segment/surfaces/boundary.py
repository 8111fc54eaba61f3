"""What `mesh` and `contours` share: their parameters, and the planes that tell where the boundary lies."""

from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from tomoloom import Array, InputError, Outputs, Scene, Stage, require_label, spans
from tomoloom.formats import THICKNESS

CELLS_AT_ONCE = 2**16  # cubes or points, which bounds the memory that noise takes
_SLAB_BYTES_PER_VOXEL = 12  # an estimate, which a test holds against pure noise


class Plane(NamedTuple):
    """One slice. The boundary crosses between two voxels where their values would meet a level."""

    inside: Array
    """1 where a voxel is inside and else 0, with a border of one voxel of outside all around."""
    values: Array
    """Without that border."""


class Crossing(NamedTuple):
    level: float
    least_distance: float
    """A value counts as at least this far from the level, which keeps the boundary off the voxels' centers."""


_BY_NEIGHBORS = Crossing(level=27 / 2, least_distance=27 / 10)
"""For values that count how many of the 27 voxels around are inside. A tenth of their range is a plain choice."""
# For the image's own values. Both are plain choices.
_LEAST_SHARE_OF_LEVEL = 1e-3
_LEAST_DISTANCE_FROM_ZERO = 1e-6


class Boundary(Stage):
    default_name: ClassVar[str]
    path: Path | None = None
    """Where to write; by default, into the result folder."""
    label: int = Field(1, ge=1, le=255)
    """The boundary encloses this class and those above it."""

    def previewed(self) -> Stage:
        return self.model_copy(update={"path": None})

    def targets(self, out: Path) -> list[Path]:
        return [self.path or out / self.default_name]

    def describe(self, scene: Scene) -> Outputs:
        require_label(scene["labels"], self.label)
        suffix = Path(self.default_name).suffix
        if self.path and self.path.suffix.lower() != suffix:
            raise InputError(f"the path `{self.path.name}` must end in {suffix}")
        return {}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return _SLAB_BYTES_PER_VOXEL * scene["labels"][: THICKNESS + 2].size

    def crossing(self, scene: Scene) -> Crossing:
        level = self._threshold(scene)
        if level is None:
            return _BY_NEIGHBORS
        return Crossing(level, _LEAST_SHARE_OF_LEVEL * abs(level) or _LEAST_DISTANCE_FROM_ZERO)

    def planes(self, scene: Scene) -> Iterator[Plane]:
        """Their values are the image's if a threshold made the labels, and otherwise counts of neighbors inside."""
        labels = scene["labels"].variable
        has_threshold = self._threshold(scene) is not None
        halo = 0 if has_threshold else 1
        for slab in spans(len(labels), THICKNESS):
            first = max(slab.start - halo, 0)
            own = slice(slab.start - first, slab.stop - first)
            inside = (labels[first : slab.stop + halo].values >= self.label).view(np.uint8)
            if has_threshold:
                values = np.asarray(scene["image"].variable[slab], np.float32)
            else:
                values = _neighbors_inside(inside)[own]
            bordered = np.pad(inside[own], ((0, 0), (1, 1), (1, 1)))
            yield from map(Plane, bordered, np.ascontiguousarray(values))

    def _threshold(self, scene: Scene) -> float | None:
        """The level that cut the image between this class and the one below, if one is known to have."""
        # A bare `threshold` says nothing of which classes it parts, unless there are known to be just two.
        name = "threshold" if scene["labels"].attrs.get("classes") == 2 else f"threshold_{self.label}"
        if scene.came_with(name, "labels") and scene.is_made_from("labels", "image"):
            return float(scene[name].value)
        return None


def _neighbors_inside(inside: Array) -> Array:
    """The sum over each cube of 3 x 3 x 3 voxels. SciPy's filters take several times as long on bytes."""
    sums = np.pad(inside, 1, "edge")
    sums = sums[:-2] + sums[1:-1] + sums[2:]
    sums = sums[:, :-2] + sums[:, 1:-1] + sums[:, 2:]
    return sums[:, :, :-2] + sums[:, :, 1:-1] + sums[:, :, 2:]

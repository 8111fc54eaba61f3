from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
from pydantic import Field

from tomoloom import Access, Array, Blocks, Outputs, Scene, Stage
from tomoloom.engine.scene import like

Slices = Callable[[int, int], Array]
"""Gives a volume's slices from a start to a stop, or those of them that exist."""


class Clean(Stage):
    """Tidy the labels: open, close, and then absorb specks and holes. `measure` counts only what is left."""

    name = "clean"
    opening_voxels: int = Field(0, ge=0, le=8)
    """Where a ball of this radius does not fit into a class or those above it, the voxels join the class below."""
    closing_voxels: int = Field(0, ge=0, le=8)
    """Where a ball of this radius does not fit into a gap, the gap is filled."""
    smallest_voxels: int = Field(8, ge=0, le=100_000)
    """Specks and holes of fewer voxels join what surrounds them."""

    def access(self) -> Access:
        return Blocks("z")

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        halo = 2 * (self.opening_voxels + self.closing_voxels) + 2 * min(self.smallest_voxels, _first_halo(self) * 2)
        return 9 * scene["labels"][: thickness + 2 * halo].size

    def describe(self, scene: Scene) -> Outputs:
        return {"labels": like(scene["labels"], np.uint8, **{**scene["labels"].attrs, "edited": 1})}

    def run(self, block: slice, scene: Scene) -> Outputs:
        labels = scene["labels"]
        steps: Slices = lambda start, stop: labels[start:stop].values.astype(np.uint8)  # noqa: E731
        for radius, picks in (
            (self.opening_voxels, (np.minimum, np.maximum)),
            (self.closing_voxels, (np.maximum, np.minimum)),
        ):
            for pick in picks if radius else ():
                steps = partial(_in_ball, steps, radius, pick)
        for side in (1, -1) if self.smallest_voxels > 1 else ():
            steps = partial(self._absorbed, steps, side, len(labels))
        return {"labels": steps(block.start, block.stop)}

    def _absorbed(self, source: Slices, side: int, length: int, start: int, stop: int) -> Array:
        """Without the small stretches that are above (side 1) or below (-1) all around them."""
        from scipy.ndimage import label

        halo = _first_halo(self)
        while True:
            first = max(start - halo, 0)
            seen, own = source(first, stop + halo), slice(start - first, stop - first)
            result, cut_faces = seen[own].copy(), [0] * (first > 0) + [-1] * (stop + halo < length)
            for level in range(1, int(seen.max()) + 1):
                numbers, count = label(seen >= level if side > 0 else seen < level)
                sizes = sum(np.bincount(plane.ravel(), minlength=count + 1) for plane in numbers)
                is_small = (sizes < self.smallest_voxels) & (np.arange(count + 1) > 0)
                doomed = is_small[numbers[own]]
                # One that runs out of the halo may be larger than it looks.
                if np.isin(numbers[own][doomed], numbers[cut_faces][is_small[numbers[cut_faces]]]).any():
                    break
                result[doomed] -= np.uint8(side % 256)
            else:
                return result
            halo *= 2


def _first_halo(stage: Clean) -> int:
    return min(stage.smallest_voxels, 2 + round(2 * stage.smallest_voxels ** (1 / 3)))


def _in_ball(source: Slices, radius: int, pick: np.ufunc, start: int, stop: int) -> Array:
    """The least or the greatest label within the radius."""
    first = max(start - radius, 0)
    seen = source(first, stop + radius)
    result = seen[start - first : stop - first].copy()
    padded, (nz, ny, nx) = np.pad(seen, radius, "edge")[start - first :], result.shape
    for z, y, x in product(range(2 * radius + 1), repeat=3):
        if (z - radius) ** 2 + (y - radius) ** 2 + (x - radius) ** 2 <= radius**2:
            pick(result, padded[z : z + nz, y : y + ny, x : x + nx], out=result)
    return result

"""What the phases of `measure` share."""

from typing import Literal

import xarray as xr

from tomoloom import Array, Grid, Scene, Stage, grid_of
from tomoloom.materials import Cells

SLAB = 16  # slices that are read at a time, which is how thick the stored chunks are
WINDOW_CELLS = 3  # along each side of the window for local porosity


def dimensions_of(shape: tuple[int, ...]) -> int:
    """One or two slices are a cut through the part."""
    return 3 if shape[0] > 2 else 2


def side_of(grid: Grid) -> float:
    """Of a voxel within a slice, in the grid's unit."""
    return (grid.voxel_mm[1] + grid.voxel_mm[2]) / 2


class Phase(Stage):
    name = "measure"
    label: int
    """The class of the defects. Only for class 0 is the part told from what surrounds it."""
    is_gray: bool
    """Whether there is an image to measure in. Otherwise the labels are all there is."""
    labels_are: Literal["automatic", "chosen", "final"]
    """Automatic labels say nothing that the image does not. Chosen ones settle the voxels of a middle gray.
    Final ones say just what the user wants to count, so nothing more is sought."""

    @property
    def finds_part(self) -> bool:
        """Whether the part and its level are found in the image."""
        return self.is_gray and not self.label and self.labels_are != "final"

    def searches(self, scene: Scene) -> bool:
        """Whether defects are sought in the gray values. The survey of the contrast has the last word."""
        return self.labels_are != "final" and bool(scene["contrast"].attrs["is_gray"])

    def image(self, scene: Scene) -> xr.DataArray:
        return scene["restored" if "restored" in scene else "image"]

    def grid(self, scene: Scene) -> Grid:
        return grid_of(scene["labels"])

    def cells(self, scene: Scene) -> Cells:
        return Cells.over(self.grid(scene))

    def is_defect_class(self, scene: Scene, slices: slice) -> Array:
        return scene["labels"].variable[slices].values == self.label

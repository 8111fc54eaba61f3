"""What a reader plugin offers to the `read` stage."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.operators.geometry import Geometry, Grid
from tomoloom.plugin.facts import Facts
from tomoloom.plugin.frames import Frames
from tomoloom.plugin.geometry_spec import GeometrySpec
from tomoloom.plugin.templates import Quantity

Triple = tuple[float, float, float]


@dataclass(frozen=True)
class Volume:
    """A reconstructed volume. Its axes, and each triple here, are in the order z, y, x."""

    frames: Frames
    files: list[Path]
    """All that it is read from, and nothing else."""
    voxel_mm: Triple | None = None
    units: str = ""
    """Of the values, such as HU or 1/mm."""
    start_mm: Triple | None = None
    """The coordinates of the first voxel's center. Without them, the volume is centered on 0."""
    to_ras: Array | None = None
    """The rigid 4 x 4 map from its coordinates (x, y, z, 1) to the world of 3D Slicer, if the file places it."""
    facts: Facts = field(default_factory=dict)
    lacks: str = ""
    """Says what part of the voxel size the file leaves out. Only a given voxel size makes up for that."""

    def grid(self, voxel_mm: Any = None) -> Grid:
        """With the given voxel size, or else the file's, or else 1."""
        if self.lacks and not voxel_mm:
            raise InputError(f"{self.lacks}: give the voxel size as `geometry: {{grid: {{voxel_mm: ...}}}}`")
        voxel = np.broadcast_to(voxel_mm or self.voxel_mm or 1.0, 3)
        grid = Grid(self.frames.shape, tuple(voxel.tolist()))
        if self.start_mm is None:
            return grid
        center = self.start_mm + (np.array(grid.shape) - 1) / 2 * voxel
        return replace(grid, center_mm=tuple(center.tolist()))


@dataclass(frozen=True)
class Scan:
    """Projections, in the order (angle, row, column), and what their file says about them."""

    frames: Frames
    files: list[Path]
    """All that the projections and the geometry are read from, and nothing else."""
    geometry: GeometrySpec = field(default_factory=GeometrySpec)
    quantity: Quantity | None = None
    flats: Frames | None = None
    darks: Frames | None = None
    facts: Facts = field(default_factory=dict)
    """Those named `angles_...`, `flats_...` or `darks_...` are dropped if the user gives these."""
    flat_scale: float = 1
    """The exposure of the projections over that of the flats."""
    flat_times: Array | None = None
    """For each flat, how many of the views were taken before it, if the file says."""
    pixel_at_axis_mm: tuple[float, float] | None = None
    """For a file that states this in place of the detector's pitch."""
    refine: Callable[[Geometry], Geometry] | None = None
    """Adds what a circle cannot say, such as a shift of each view."""
    top_row_first: bool = False
    """The rows of all frames, flats and darks too, descend along z. `read` reverses them."""
    seen_from_detector: bool = False
    """Their columns run the other way than as seen from the source. `read` reverses them."""
    gaps: str = ""
    """Says which frames are missing. Only a list of the others' angles makes up for that."""
    off_circle: str = ""
    """Says which field shows that the path is no circle. Only a given helix or vectors make up for that."""
    volume: Volume | None = None
    """For a stack that may as well be slices: what its file says about them."""

    def as_volume(self) -> Volume:
        if self.gaps:
            raise InputError(self.gaps)
        if self.volume:
            return self.volume
        is_picture = self.frames.shape[1] == 1  # it arrived looking like a sinogram
        return Volume(self.frames.transposed((1, 0, 2)) if is_picture else self.frames, self.files)


class Reader:
    """Opens one kind of file or folder, without reading its pixels. Raise InputError for one that is broken."""

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]] = ()
    priority: ClassVar[int] = 0
    """Of the readers that accept a path, the one with the highest opens it."""

    def accepts(self, path: Path) -> bool:
        return path.name.lower().endswith(self.suffixes)

    def open(self, path: Path) -> Scan | Volume:
        """By naming them as further arguments, it takes the `dataset`, `time_index` or `raw` that `read` was given."""
        raise NotImplementedError

    def open_calibration(self, path: Path, kind: str) -> Frames:
        """The `flats` or `darks` in a file that is given as such: those that it marks so, or else all its frames."""
        source = self.open(path)
        frames = getattr(source, kind, None) or source.frames
        return replace(frames, files=frames.files or source.files)

    def alias(self, path: Path) -> str | None:
        """What results show in place of a path that may name a person. It is asked about every path of a run."""
        return None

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
    """All the files that it is read from, and no others. Their content is part of the step's key."""
    voxel_mm: Triple | None = None
    units: str = ""
    """The unit of the values, such as HU or 1/mm."""
    start_mm: Triple | None = None
    """The coordinates of the first voxel's center. Without them, the volume is centered on 0."""
    to_ras: Array | None = None
    """The rigid 4 x 4 map from its coordinates (x, y, z, 1) to the world of 3D Slicer, if the file places it."""
    facts: Facts = field(default_factory=dict)
    lacks: str = ""
    """A sentence that says which part of the voxel size the file leaves out. The user must then give the size."""

    def grid(self, voxel_mm: Any = None) -> Grid:
        """Its grid, with the given voxel size, or else the file's, or else 1."""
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
    """All the files that the projections and the geometry are read from, and no others."""
    geometry: GeometrySpec = field(default_factory=GeometrySpec)
    quantity: Quantity | None = None
    """What the numbers are, if the file says."""
    flats: Frames | None = None
    darks: Frames | None = None
    facts: Facts = field(default_factory=dict)
    """Values, notes and doubts. Those named `angles_...`, `flats_...` or `darks_...` are dropped if the user gives
    angles, flats or darks."""
    flat_scale: float = 1
    """The exposure of the projections, divided by that of the flats."""
    flat_times: Array | None = None
    """For each flat, how many of the views were taken before it, if the file says."""
    pixel_at_axis_mm: tuple[float, float] | None = None
    """The pixel size at the axis, for a file that states this in place of the detector's pitch."""
    refine: Callable[[Geometry], Geometry] | None = None
    """A function that adds to the geometry what a plain circle cannot describe, such as a shift of each view."""
    top_row_first: bool = False
    """Whether the rows descend along z, in the flats and darks too. `read` then reverses them."""
    seen_from_detector: bool = False
    """Whether the columns are ordered as seen from the detector, not the source. `read` then reverses them."""
    gaps: str = ""
    """A sentence that says which frames are missing. The user must then list the angles of the others."""
    off_circle: str = ""
    """A sentence that names the field which shows that the trajectory is not a circle. The user must then give a helix
    or vectors."""
    volume: Volume | None = None
    """The same stack as a volume, if it could also be reconstructed slices."""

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
    """The endings of its files' names, in lower case."""
    priority: ClassVar[int] = 0
    """If several readers accept a path, the one with the highest priority opens it."""

    def accepts(self, path: Path) -> bool:
        """Whether it reads this path. Override it for folders, and for files that no suffix identifies."""
        return path.name.lower().endswith(self.suffixes)

    def open(self, path: Path) -> Scan | Volume:
        """Open a scan or a volume. To support the parameters `dataset`, `time_index` or `raw` of `read`, add them as
        arguments. `read` refuses those that are not arguments."""
        raise NotImplementedError

    def open_calibration(self, path: Path, kind: str) -> Frames:
        """The frames of a file that was given as `flats` or `darks`: those that it marks as such, or else all."""
        source = self.open(path)
        frames = getattr(source, kind, None) or source.frames
        return replace(frames, files=frames.files or source.files)

    def alias(self, path: Path) -> str | None:
        """A name for results to show in place of a path that may name a person. It is called for every path of a
        run."""
        return None

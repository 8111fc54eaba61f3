"""Where the voxels, the source and the detector are, view by view."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil, floor
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import PlainSerializer, PlainValidator

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.operators.grid import Grid as Grid

Beam = Literal["parallel", "fan", "cone"]
Numbers = Annotated[Array, PlainValidator(lambda values: np.array(values, float)), PlainSerializer(np.ndarray.tolist)]

UP = np.array([0.0, 0.0, 1.0])
LEVEL = np.array([1.0, 1.0, 0.0])
"""Multiplying a vector by this drops its z."""
ROUNDING = 1e-6
"""Positions that differ by less than this part of a pixel or a voxel are the same, but for rounding errors."""

# Plain choices. An upright scan may be off by rounding errors alone; a circular one by as much as a real scanner.
_UPRIGHT_TILT = 1e-9  # of a pixel's sides, in row pitches
_LEVEL_HEIGHT_MM = 1e-12
_CIRCULAR_RISE = 0.03  # of the source, in widths of the field of view
_CIRCULAR_WOBBLE = 0.05  # of the source's distance from the axis, over its mean

_SOURCE_CLEARANCE_VOXELS = 1.5  # interpolation reaches one voxel past the outer voxels' centers; the half is spare


@dataclass(frozen=True, eq=False)
class Geometry:
    """A scan as (x, y, z) vectors, one row per view; they are ASTRA's `cone_vec` vectors.

    `source` is a position, or for a parallel beam the unit vector that points back along the rays.
    `detector` is the detector's middle, and `u` and `v` lead to its next column and its next row.
    The rows of a fan beam are separate planes, and its `v` is their distance.
    """

    beam: Beam
    source: Numbers
    detector: Numbers
    u: Numbers
    v: Numbers
    rows: int
    columns: int
    grid: Grid
    unit: Literal["mm", "pixel"] = "mm"
    center_known: bool = True
    """Whether the axis' column was given or found, rather than assumed to be the middle one."""
    grid_known: bool = False
    """Whether the user gave the grid. A default grid follows changes to the detector."""
    whole_cone_slope: float = 0.0
    """For a part of a scan, the whole scan's `cone_slope`, so that the part gets the same weights. Otherwise 0."""
    kind: Literal["geometry"] = field(default="geometry", repr=False)

    @classmethod
    def circular(
        cls,
        beam: Beam,
        angles_rad: ArrayLike,
        shape: tuple[int, int],
        pixel_mm: tuple[float, float] | None = None,
        center: float | None = None,
        source_to_axis_mm: float = 1.0,
        source_to_detector_mm: float = 1.0,
        grid: Grid | None = None,
    ) -> Self:
        """A turn about the z axis. `shape` and `pixel_mm` are (row, column); no pitch means unit pixels."""
        angles = np.asarray(angles_rad, float)
        rows, columns = shape
        row_pitch, column_pitch = pixel_mm or (1.0, 1.0)
        if beam == "parallel":
            source_to_axis_mm = source_to_detector_mm = 1.0
        shrink = source_to_axis_mm / source_to_detector_mm
        voxel_height = row_pitch * shrink
        voxel_width = column_pitch * shrink
        row_step = row_pitch if beam == "cone" else voxel_height

        zeros = np.zeros_like(angles)
        toward_source = np.stack([np.sin(angles), -np.cos(angles), zeros], axis=1)
        along_rows = np.stack([np.cos(angles), np.sin(angles), zeros], axis=1)
        geometry = cls(
            beam,
            source=source_to_axis_mm * toward_source,
            detector=(source_to_axis_mm - source_to_detector_mm) * toward_source,
            u=column_pitch * along_rows,
            v=np.tile(row_step * UP, (len(angles), 1)),
            rows=rows,
            columns=columns,
            grid=grid or Grid((rows, columns, columns), (voxel_height, voxel_width, voxel_width)),
            unit="mm" if pixel_mm else "pixel",
            center_known=False,
        )
        return geometry if center is None else geometry.with_center(center)

    def helical(self, heights: Array) -> Self:
        """Each view's source and detector raised to its height."""
        rise = heights[:, None] * UP
        source = self.source if self.beam == "parallel" else self.source + rise
        return replace(self, source=source, detector=self.detector + rise)

    def inclined(self, angle_rad: float) -> Self:
        """Laminography: each view turned about its column direction, so that the rays climb at this angle."""
        from scipy.spatial.transform import Rotation

        column_pitch = np.linalg.norm(self.u, axis=1, keepdims=True)
        turn = Rotation.from_rotvec(angle_rad * self.u / column_pitch)
        return replace(self, source=turn.apply(self.source), detector=turn.apply(self.detector), v=turn.apply(self.v))

    @property
    def shape(self) -> tuple[int, int, int]:
        """The data's: views, rows and columns."""
        return len(self.source), self.rows, self.columns

    @property
    def corner(self) -> Array:
        """The center of the detector's first pixel."""
        return self.detector - (self.rows - 1) / 2 * self.v - (self.columns - 1) / 2 * self.u

    @property
    def angles(self) -> Array:
        """In radians, from -pi to pi."""
        return np.arctan2(self.source[:, 0], -self.source[:, 1])

    @cached_property
    def center(self) -> float:
        """The column that the axis projects to, averaged over the views."""
        _, columns = self.project(np.zeros((1, 3)))
        return float(columns.mean())

    @cached_property
    def pixel_at_axis_mm(self) -> tuple[float, float]:
        """The detector's (row, column) pitch, divided by the magnification."""
        shrink = self.matrices()[:, 2, 3].mean()  # the depth of the origin
        height, width = np.linalg.norm([self.v[0], self.u[0]], axis=1)
        if self.beam == "cone":
            height *= shrink
        return float(height), float(width * shrink)

    @property
    def is_upright(self) -> bool:
        """The columns stand along +z and, unless the beam is a cone, all rays are level and rows keep their height."""
        tilt = max(np.abs(self.u[:, 2]).max(), np.abs(self.v[:, :2]).max())
        columns_stand = tilt < _UPRIGHT_TILT * self.v[:, 2].min()
        is_level = np.ptp(self.detector[:, 2]) + np.abs(self.source[:, 2]).max() < _LEVEL_HEIGHT_MM
        return bool(columns_stand and (self.beam == "cone" or is_level))

    @cached_property
    def is_circular(self) -> bool:
        """Near enough to a level circle about the z axis for filtered back-projection."""
        field_width = self.columns * self.pixel_at_axis_mm[1]
        radius = _level_length(self.source)
        keeps_height = np.ptp(self.source[:, 2]) < _CIRCULAR_RISE * field_width
        keeps_radius = np.ptp(radius) < _CIRCULAR_WOBBLE * radius.mean()
        return bool(self.is_upright and keeps_height and keeps_radius)

    @property
    def cone_slope(self) -> float:
        """The steepest rise along z, per unit of run, of a ray that meets both the grid and the detector."""
        if self.whole_cone_slope or self.beam != "cone":
            return self.whole_cone_slope
        to_detector = self.detector - self.source
        rise_to_detector = np.abs(to_detector[:, 2]) + self.rows / 2 * np.abs(self.v[:, 2])
        slope_to_detector = rise_to_detector / _level_length(to_detector)
        outer_slices = self.grid.axes[0][[0, -1]]
        rise_to_grid = np.abs(outer_slices - self.source[:, 2:]).max(axis=1)
        slope_to_grid = rise_to_grid / _level_length(self.source)
        return float(np.minimum(slope_to_detector, slope_to_grid).max())

    def matrices(self) -> Array:
        """Per view, the 3 x 4 matrix from (x, y, z, 1) to (row, column, 1) * depth.

        A point's depth is one over its magnification. For a fan beam, whose rows are not magnified, the first entry
        is the row itself.
        """
        return self._matrices.copy()

    @cached_property
    def _matrices(self) -> Array:
        corner = self.corner

        def coordinates(third_axis: Array, origin: Array) -> Array:
            """The matrices that give a point as multiples of v, u and a third axis, counted from an origin."""
            inverse = np.linalg.inv(np.stack([self.v, self.u, third_axis], axis=2))
            return np.concatenate([inverse, -inverse @ origin[:, :, None]], axis=2)

        if self.beam == "parallel":
            matrices = coordinates(self.source, corner)
            matrices[:, 2] = 0, 0, 0, 1
            return matrices
        matrices = coordinates(corner - self.source, self.source)
        if self.beam == "fan":
            matrices[:, 0] = coordinates(self.source * LEVEL, corner)[:, 0]
        return matrices

    def project(self, points: Array) -> tuple[Array, Array]:
        """The rows and the columns, each (view, point), on which (x, y, z) points fall."""
        rows, columns, depths = np.moveaxis(self.matrices() @ _homogeneous(points), 1, 0)
        if self.beam == "cone":
            rows = rows / depths
        return rows, columns / depths

    def require_clear_source(self) -> None:
        """Refuse a grid that is not wholly in front of the source."""
        extra = round(2 * _SOURCE_CLEARANCE_VOXELS)
        nz, ny, nx = self.grid.shape
        padded = replace(self.grid, shape=(nz + extra, ny + extra, nx + extra))
        depths = self.matrices()[:, 2] @ _homogeneous(padded.corners)
        if depths.min() <= 0:
            raise InputError("the grid reaches the source: check its size and source_to_axis_mm")

    def rows_of_slices(self) -> Array:
        """The row on which each slice's point of the axis falls, averaged over the views."""
        return self._rows_of_heights(self.grid.axes[0])

    def height_at_axis(self, row: float) -> float:
        """The z at which the rays to this row pass the axis."""
        at_zero, at_one = self._rows_of_heights(np.array([0.0, 1.0]))
        return float((row - at_zero) / (at_one - at_zero))

    def _rows_of_heights(self, heights: Array) -> Array:
        rows, _ = self.project(heights[:, None] * UP)
        return rows.mean(axis=0)

    def with_center(self, column: float) -> Self:
        """The detector moved along its rows until the axis projects to `column`."""
        return replace(self, detector=self.detector + (self.center - column) * self.u, center_known=True)

    def views(self, index: slice | Array) -> Self:
        """Some of the views."""
        return replace(self, source=self.source[index], detector=self.detector[index], u=self.u[index], v=self.v[index])

    def window(self, rows: slice | None = None, columns: slice | None = None) -> Self:
        """Part of the detector. A start below 0 or a stop past the end extends it."""
        rows = rows or slice(0, self.rows)
        columns = columns or slice(0, self.columns)
        rows_up = (rows.start + rows.stop - self.rows) / 2
        columns_across = (columns.start + columns.stop - self.columns) / 2
        middle = self.detector + (rows_up * self.v + columns_across * self.u)
        return replace(self, detector=middle, rows=rows.stop - rows.start, columns=columns.stop - columns.start)

    def binned(self, rows: int, columns: int) -> Self:
        """Pixels merged in groups; what is left over at the far edges is dropped."""
        new_rows = self.rows // rows
        new_columns = self.columns // columns
        kept = self.window(slice(0, new_rows * rows), slice(0, new_columns * columns))
        return replace(kept, u=self.u * columns, v=self.v * rows, rows=new_rows, columns=new_columns)

    def coarsened(self, along_z: int, in_plane: int) -> Self:
        """The same field of view in fewer, larger voxels."""
        factors = np.array([along_z, in_plane, in_plane])
        shape = np.maximum(self.grid.shape // factors, 1)
        voxel_mm = factors * self.grid.voxel_mm
        return replace(self, grid=Grid(tuple(shape.tolist()), tuple(voxel_mm.tolist()), self.grid.center_mm))

    def subdivided(self, rows: int, columns: int) -> Self:
        """Each pixel split into smaller ones."""
        return replace(self, u=self.u / columns, v=self.v / rows, rows=self.rows * rows, columns=self.columns * columns)

    def slab(self, slices: slice, spare: int = 0) -> tuple[Self, slice]:
        """Some slices of the grid with only the detector rows that they touch, and those rows: at least one.

        The rows of `spare` more slices at each end are kept too.
        """
        part = replace(self, grid=self.grid.slab(slices), whole_cone_slope=self.cone_slope)
        touched = part.touched_rows(spare)
        start = min(max(touched.start, 0), self.rows - 1)
        stop = max(min(touched.stop, self.rows), start + 1)
        rows = slice(start, stop)
        return part.window(rows), rows

    def touched_rows(self, spare: int = 0) -> slice:
        """The rows that the grid's voxels weigh on, whether or not the detector has them. See `slab` for `spare`."""
        reach = max(self.grid.voxel_mm[0], self.pixel_at_axis_mm[0]) * UP
        if self.beam == "cone":
            reach *= 2  # nearer to the detector than the axis, a row spans more of the grid
        reach += spare * self.grid.voxel_mm[0] * UP
        corners = self.grid.corners
        rows, _ = self.project(np.concatenate([corners - reach, corners + reach]))
        # A row at just that reach gets no weight.
        return slice(floor(rows.min() + ROUNDING) + 1, ceil(rows.max() - ROUNDING))


def _level_length(vectors: Array) -> Array:
    """The lengths of (x, y, z) vectors, seen from above."""
    return np.hypot(vectors[:, 0], vectors[:, 1])


def _homogeneous(points: Array) -> Array:
    """(x, y, z) points as the columns (x, y, z, 1) of a matrix."""
    return np.c_[points, np.ones(len(points))].T

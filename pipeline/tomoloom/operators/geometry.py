"""Where the voxels, the source and the detector are, view by view."""

from dataclasses import dataclass, field, replace
from itertools import product
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import PlainSerializer, PlainValidator

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array

Beam = Literal["parallel", "fan", "cone"]
Numbers = Annotated[Array, PlainValidator(lambda values: np.array(values, float)), PlainSerializer(np.ndarray.tolist)]
UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True)
class Grid:
    """A box of voxels. Every triple is (z, y, x)."""

    shape: tuple[int, int, int]
    voxel_mm: tuple[float, float, float]
    center_mm: tuple[float, float, float] = (0.0, 0.0, 0.0)

    @property
    def axes(self) -> list[Array]:
        """The voxel centers along z, y and x."""
        return [
            center + (np.arange(count) - (count - 1) / 2) * size
            for count, size, center in zip(self.shape, self.voxel_mm, self.center_mm, strict=True)
        ]

    @property
    def corners(self) -> Array:
        """The centers of the eight corner voxels, as (x, y, z) points."""
        return np.array(list(product(*(axis[[0, -1]] for axis in reversed(self.axes)))))

    def slab(self, slices: slice) -> Self:
        z = self.axes[0][slices]
        center = (float(z[0] + z[-1]) / 2, *self.center_mm[1:])
        return replace(self, shape=(len(z), *self.shape[1:]), center_mm=center)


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
    grid_known: bool = False
    """Whether the grid was asked for. One that was not follows the detector."""
    whole_cone_slope: float = 0.0
    """A slab remembers the `cone_slope` of the scan that it was cut from, and so gets the same weights."""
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
        sin, cos, zero = np.sin(angles), np.cos(angles), np.zeros_like(angles)
        toward_source = np.stack([sin, -cos, zero], axis=1)
        voxel_mm = (row_pitch * shrink, column_pitch * shrink, column_pitch * shrink)
        geometry = cls(
            beam,
            source=source_to_axis_mm * toward_source,
            detector=(source_to_axis_mm - source_to_detector_mm) * toward_source,
            u=column_pitch * np.stack([cos, sin, zero], axis=1),
            v=np.tile(UP * (row_pitch if beam == "cone" else voxel_mm[0]), (len(angles), 1)),
            rows=rows,
            columns=columns,
            grid=grid or Grid((rows, columns, columns), voxel_mm),
            unit="mm" if pixel_mm else "pixel",
            center_known=False,
        )
        return geometry if center is None else geometry.with_center(center)

    def helical(self, heights: Array) -> Self:
        """Each view's source and detector raised to its height."""
        rise = heights[:, None] * UP
        return replace(self, source=self.source + rise * (self.beam != "parallel"), detector=self.detector + rise)

    def inclined(self, angle_rad: float) -> Self:
        """Laminography: each view turned about its column direction, so that the rays climb at this angle."""
        from scipy.spatial.transform import Rotation

        turn = Rotation.from_rotvec(angle_rad * self.u / np.linalg.norm(self.u, axis=1, keepdims=True))
        return replace(self, source=turn.apply(self.source), detector=turn.apply(self.detector), v=turn.apply(self.v))

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.source), self.rows, self.columns

    @property
    def corner(self) -> Array:
        """The center of the detector's first pixel."""
        return self.detector - (self.rows - 1) / 2 * self.v - (self.columns - 1) / 2 * self.u

    @property
    def angles(self) -> Array:
        """In radians, from -pi to pi."""
        return np.arctan2(self.source[:, 0], -self.source[:, 1])

    @property
    def center(self) -> float:
        """The column that the axis projects to, averaged over the views."""
        return float(self.project(np.zeros((1, 3)))[1].mean())

    @property
    def pixel_at_axis_mm(self) -> tuple[float, float]:
        """The detector's (row, column) pitch, divided by the magnification."""
        shrink = self.matrices()[:, 2, 3].mean()
        row_pitch, column_pitch = np.linalg.norm([self.v[0], self.u[0]], axis=1)
        return float(row_pitch * (shrink if self.beam == "cone" else 1)), float(column_pitch * shrink)

    @property
    def is_upright(self) -> bool:
        """The columns stand along +z and, unless the beam is a cone, all rays are level and rows keep their height."""
        tilt = np.abs(np.c_[self.u[:, 2], self.v[:, :2]]).max()
        level = self.beam == "cone" or np.ptp(self.detector[:, 2]) + np.abs(self.source[:, 2]).max() < 1e-12
        return bool(tilt < 1e-9 * self.v[:, 2].min() and level)

    @property
    def is_circular(self) -> bool:
        """Near enough to a level circle about the z axis for filtered back-projection."""
        radius, width = np.hypot(*self.source.T[:2]), self.columns * self.pixel_at_axis_mm[1]
        return self.is_upright and np.ptp(self.source[:, 2]) < 0.03 * width and np.ptp(radius) < 0.05 * radius.mean()

    @property
    def cone_slope(self) -> float:
        """The steepest rise along z, per unit of run, of a ray that meets both the grid and the detector."""
        if self.whole_cone_slope or self.beam != "cone":
            return self.whole_cone_slope
        to_detector, height = self.detector - self.source, self.source[:, 2:]
        detector = (np.abs(to_detector[:, 2]) + self.rows / 2 * self.v[:, 2]) / np.hypot(*to_detector.T[:2])
        grid = np.abs(self.grid.axes[0][[0, -1]] - height).max(axis=1) / np.hypot(*self.source.T[:2])
        return float(np.minimum(detector, grid).max())

    def matrices(self) -> Array:
        """Per view, the 3 x 4 matrix from (x, y, z, 1) to (row, column, 1) / magnification.

        For a fan beam, whose rows are not magnified, the first entry is the row itself.
        """
        corner = self.corner

        def coordinates(third_axis: Array, origin: Array) -> Array:
            inverse = np.linalg.inv(np.stack([self.v, self.u, third_axis], axis=2))
            return np.concatenate([inverse, -inverse @ origin[:, :, None]], axis=2)

        if self.beam == "parallel":
            matrices = coordinates(self.source, corner)
            matrices[:, 2] = 0, 0, 0, 1
            return matrices
        matrices = coordinates(corner - self.source, self.source)
        if self.beam == "fan":
            matrices[:, 0] = coordinates(self.source * [1, 1, 0], corner)[:, 0]
        return matrices

    def project(self, points: Array) -> tuple[Array, Array]:
        """The rows and the columns, each (view, point), on which (x, y, z) points fall."""
        row, column, depth = np.moveaxis(self.matrices() @ np.c_[points, np.ones(len(points))].T, 1, 0)
        return (row / depth if self.beam == "cone" else row), column / depth

    def require_clear_source(self) -> None:
        padded = replace(self.grid, shape=tuple(count + 3 for count in self.grid.shape))  # type: ignore[arg-type]
        if (self.matrices()[:, 2] @ np.c_[padded.corners, np.ones(8)].T).min() <= 0:
            raise InputError("the grid reaches the source: check its size and source_to_axis_mm")

    def require_circular(self) -> None:
        if not self.is_circular:
            raise InputError("it needs an upright, circular scan: for this geometry, use an iterative stage such as tv")

    def rows_of_slices(self) -> Array:
        """The row on which each slice's point of the axis falls, averaged over the views."""
        return self.project(self.grid.axes[0][:, None] * UP)[0].mean(axis=0)

    def height_at_axis(self, row: float) -> float:
        """The z at which the rays to this row pass the axis."""
        low, high = self.project(np.array([[0, 0, 0], UP]))[0].mean(axis=0)
        return float((row - low) / (high - low))

    def with_center(self, column: float) -> Self:
        """The detector moved along its rows until the axis projects to `column`."""
        return replace(self, detector=self.detector + (self.center - column) * self.u, center_known=True)

    def views(self, index: slice | Array) -> Self:
        return replace(self, source=self.source[index], detector=self.detector[index], u=self.u[index], v=self.v[index])

    def window(self, rows: slice | None = None, columns: slice | None = None) -> Self:
        """Part of the detector. A start below 0 or a stop past the end extends it."""
        rows, columns = rows or slice(0, self.rows), columns or slice(0, self.columns)
        shift = (rows.start + rows.stop - self.rows) / 2 * self.v
        shift += (columns.start + columns.stop - self.columns) / 2 * self.u
        return replace(
            self, detector=self.detector + shift, rows=rows.stop - rows.start, columns=columns.stop - columns.start
        )

    def binned(self, rows: int, columns: int) -> Self:
        """Pixels merged in groups; what is left over at the far edges is dropped."""
        whole = self.window(slice(0, self.rows // rows * rows), slice(0, self.columns // columns * columns))
        return replace(
            whole, u=self.u * columns, v=self.v * rows, rows=self.rows // rows, columns=self.columns // columns
        )

    def coarsened(self, along_z: int, in_plane: int) -> Self:
        """The same field of view in fewer, larger voxels."""
        factors = np.array([along_z, in_plane, in_plane])
        shape, voxel = np.maximum(self.grid.shape // factors, 1), factors * self.grid.voxel_mm
        return replace(self, grid=Grid(tuple(shape.tolist()), tuple(voxel.tolist()), self.grid.center_mm))

    def subdivided(self, rows: int, columns: int) -> Self:
        """Each pixel split into smaller ones."""
        return replace(self, u=self.u / columns, v=self.v / rows, rows=self.rows * rows, columns=self.columns * columns)

    def slab(self, slices: slice) -> tuple[Self, slice]:
        """Some slices of the grid with only the detector rows that they touch, and those rows."""
        part = replace(self, grid=self.grid.slab(slices), whole_cone_slope=self.cone_slope)
        touched = part.touched_rows()
        start = min(max(touched.start, 0), self.rows - 1)
        rows = slice(start, max(min(touched.stop, self.rows), start + 1))
        return part.window(rows), rows

    def touched_rows(self) -> slice:
        """The rows that the grid's voxels weigh on, whether or not the detector has them."""
        reach = max(self.grid.voxel_mm[0], self.pixel_at_axis_mm[0]) * UP
        if self.beam == "cone":
            reach *= 2  # nearer to the detector than the axis, a row spans more of the grid
        rows, _ = self.project(np.concatenate([self.grid.corners - reach, self.grid.corners + reach]))
        return slice(int(np.floor(rows.min() + 1e-6)) + 1, int(np.ceil(rows.max() - 1e-6)))

"""A small copy of a scan in memory, with its reconstruction and what that leaves unexplained."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from math import ceil, prod
from typing import Self

import numpy as np

from tomoloom import Array, Geometry, Grid, Operator, in_parallel, spans
from tomoloom.formats import THICKNESS
from tomoloom.operators import is_offset_scan, mean_of_groups
from tomoloom_plugins.preprocess.projections import Projections

SIZE = 128
"""A coarse scan is at most as much work as one of so many voxels cubed. A thin scan can then be much wider."""

_SLOPE_WITHOUT_STAIRS = 0.5  # the kernels take the shortest steps for a cone that is said to be so steep

# Plain choices.
_VIEWS_PER_VOXEL = 1.5  # across the field
_MOST_VIEWS_PER_VOXEL = 2.25  # views are skipped only if there are more
_PIXELS_PER_READ = 2**20


@dataclass(frozen=True, eq=False)
class CoarseScan:
    data: Array
    geometry: Geometry
    """Its grid holds all that the detector sees, whichever grid the user asked for."""
    numbers: Array
    """Of its views, in the whole scan."""
    whole: Projections
    """The scan at its full size, with the same corrections."""
    is_exact: bool = False
    """Whether a cone's rays rise evenly. It is faster to let them rise as stairs, up to a third of a voxel off."""

    @classmethod
    def of(cls, whole: Projections, size: int = SIZE) -> Self:
        geometry, numbers, factors = coarse_geometry(whole.geometry, size)
        return cls(binned_views(whole, numbers, factors), geometry, numbers, whole)

    @property
    def factors(self) -> tuple[int, int]:
        """How many rows and columns make one of its pixels."""
        height, width = np.divide(self.geometry.pixel_at_axis_mm, self.whole.geometry.pixel_at_axis_mm)
        return round(height), round(width)

    def halved(self) -> Self:
        """The same views, with pixels twice as large."""
        factors = (min(2, self.geometry.rows), 2)
        geometry = on_own_grid(self.geometry.binned(*factors))
        return replace(self, data=mean_of_groups(self.data, *factors), geometry=geometry)

    @cached_property
    def image(self) -> Array:
        return self.reconstructed(self.data)

    @cached_property
    def residual(self) -> Array:
        """The data less the projections of their reconstruction."""
        return self.data - self.projected(self.image)

    @property
    def disagreement(self) -> float:
        """The residual's root mean square, as a share of the data's."""
        return float(np.linalg.norm(self.residual) / (np.linalg.norm(self.data) + 1e-30))

    def reconstructed(self, data: Array) -> Array:
        """Filtered back-projection of any data of this shape."""
        from tomoloom.operators import fbp

        return fbp(data, self._for_kernels)

    def projected(self, image: Array) -> Array:
        """The line integrals through any image on this grid. An object that reaches its top or bottom goes on."""
        spare = (self._projector.image_shape[0] - len(image)) // 2
        return self._projector(np.pad(image.astype(np.float32, copy=False), ((spare, spare), (0, 0), (0, 0)), "edge"))

    @cached_property
    def _projector(self) -> Operator:
        from tomoloom.operators import projector_for

        grid = self.geometry.grid
        slices, _, width = grid.shape
        spare = ceil(self.geometry.cone_slope * width / 2 * grid.voxel_mm[2] / grid.voxel_mm[0])
        taller = replace(grid, shape=(slices + 2 * spare, width, width))
        return projector_for(replace(self._for_kernels, grid=taller), "cpu")

    @cached_property
    def _for_kernels(self) -> Geometry:
        return replace(self.geometry, whole_cone_slope=_SLOPE_WITHOUT_STAIRS) if self.is_exact else self.geometry


def coarse_geometry(geometry: Geometry, size: int = SIZE) -> tuple[Geometry, Array, tuple[int, int]]:
    """Also the numbers of its views, and how many rows and columns make one of its pixels."""
    views, rows, columns = geometry.shape
    width = _field_columns(geometry)
    most_work = _VIEWS_PER_VOXEL * size**4
    factor = next(n for n in count(1) if _VIEWS_PER_VOXEL * (width // n) ** 3 * max(rows // n, 1) <= most_work)
    factors = (min(factor, rows), min(factor, columns))
    numbers = np.arange(0, views, ceil(views / (_MOST_VIEWS_PER_VOXEL * max(width / factor, 1))))
    return on_own_grid(geometry.views(numbers).binned(*factors)), numbers, factors


def on_own_grid(geometry: Geometry) -> Geometry:
    """With a voxel for each pixel, over all that the detector sees."""
    height, width = geometry.pixel_at_axis_mm
    across = _field_columns(geometry)
    middle = geometry.height_at_axis((geometry.rows - 1) / 2)
    return replace(geometry, grid=Grid((geometry.rows, across, across), (height, width, width), (middle, 0.0, 0.0)))


def coarse_bytes(geometry: Geometry, size: int = SIZE) -> int:
    """Of a coarse scan's data and its image."""
    coarse, _, _ = coarse_geometry(geometry, size)
    return 4 * (prod(coarse.shape) + prod(coarse.grid.shape))


def binned_views(whole: Projections, numbers: Array, factors: tuple[int, int]) -> Array:
    """These views, which rise evenly, with their pixels merged. Little else is in memory at a time."""
    _, rows, columns = whole.shape
    row_factor, column_factor = factors
    values = np.empty((len(numbers), rows // row_factor, columns // column_factor), np.float32)
    step = int(numbers[1] - numbers[0]) if len(numbers) > 1 else 1
    rows_per_read = max(_PIXELS_PER_READ // (row_factor * columns), 1)
    views_per_read = min(max(_PIXELS_PER_READ // (rows * columns), 1), THICKNESS)

    def fill(part: slice) -> None:
        views = slice(int(numbers[part][0]), int(numbers[part][-1]) + 1, step)
        for band in spans(values.shape[1], rows_per_read):
            pixels = whole[views, band.start * row_factor : band.stop * row_factor]
            values[part, band] = mean_of_groups(pixels, *factors)

    in_parallel(fill, spans(len(numbers), views_per_read))
    return values


def _field_columns(geometry: Geometry) -> int:
    if not is_offset_scan(geometry):
        return geometry.columns
    return 2 * ceil(max(geometry.center + 0.5, geometry.columns - 0.5 - geometry.center))

"""How filtered back-projection goes about its work, and the memory that this takes. Asking loads no kernels."""

from dataclasses import dataclass, replace
from math import ceil, prod
from typing import Literal, Self

import numpy as np

from tomoloom.base.arithmetic import ceil_div
from tomoloom.base.errors import InputError
from tomoloom.base.threads import spans, thread_count
from tomoloom.base.types import FLOAT_BYTES, THICKNESS
from tomoloom.operators.analytic.helix import Helix, is_helical
from tomoloom.operators.backend import Backend
from tomoloom.operators.coverage import detector_sides
from tomoloom.operators.cpu.hierarchical.hierarchy import Hierarchy, is_large
from tomoloom.operators.cpu.sizes import FDK_BLOCK, GRIDDING_BATCH, GRIDDING_OVERSAMPLING, LINE_PADDING
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.orbit import Orbit
from tomoloom.operators.sampling import rows_to_slices
from tomoloom.operators.upright import facing_axis, homographies, rows_behind, tilt_rad

Method = Literal["auto", "direct", "fourier", "hierarchical"]

SAMPLES_PER_TASK = 2**19
"""The padded samples that a thread filters at once. A plain choice."""

PIECE_VIEWS = 2 * THICKNESS
"""The views of a batch that are read and filtered at once, for hierarchical back-projection."""

# The measured costs of Fourier gridding, in units of one view's direct back-projection onto one voxel.
_FOURIER_COST_PER_VOXEL = 65
_FOURIER_COST_PER_SAMPLE = 120

# Plain choices for FDK's batches. benchmarks/memory.py measures the resulting peaks and times.
_BATCH_BYTES = 2**27  # what a batch may take beside a small image

# Plain choices.
_MOST_TILT_DEG = 10.01  # more leaves a cone of directions unmeasured, as in laminography, or cuts off the corners
_SAME_PLACE_PIXELS = 0.01

# The values that Katsevich's filter holds for each pixel of a view: in tables while they are made, and in each thread.
_HELIX_TABLES = 60
_HELIX_BUFFERS = 10


@dataclass(frozen=True)
class Plan:
    """For some slices of a scan's grid. All choices follow from the whole scan, so that all slabs choose alike."""

    scan: Geometry
    """The whole scan, as it was measured."""
    upright: Geometry
    """The scan itself, or the same with the detector that its views are first moved to."""
    helix: Helix | None
    hierarchy: Hierarchy | None
    is_fourier: bool
    geometry: Geometry
    """Of the slices, with only the `rows` of the upright detector that they need."""
    rows: slice

    @classmethod
    def of(cls, scan: Geometry, method: Method = "auto", backend: Backend = "cpu") -> Self:
        """For the whole grid. It refuses a scan or a method that does not suit."""
        upright, helix = _path_of(scan)
        rows = helix.rows if helix else slice(0, scan.rows)
        geometry = upright.window(rows)
        # Every slab and every batch of views keeps this slope, so that the result does not depend on them.
        geometry = replace(geometry, whole_cone_slope=geometry.cone_slope)
        hierarchy = _hierarchy_of(geometry, method, is_on_cpu=backend == "cpu" or helix is not None)
        return cls(scan, upright, helix, hierarchy, _is_fourier(geometry, method), geometry, rows)

    def slab(self, slices: slice) -> Self:
        """Of a plan for the whole grid."""
        if self.helix:
            return replace(self, geometry=replace(self.geometry, grid=self.geometry.grid.slab(slices)))
        geometry, rows = self.geometry.slab(slices, self.spare_slices)
        return replace(self, geometry=geometry, rows=rows)

    @property
    def spare_slices(self) -> int:
        return self.hierarchy.spare_slices if self.hierarchy else 0

    @property
    def measured_rows(self) -> slice:
        """The rows of the scan's own detector that are read."""
        return self.rows if self.upright is self.scan else rows_behind(self.geometry, self.scan)

    def batches(self) -> list[tuple[slice, slice]]:
        """The views that a cone beam takes at a time, each with the slices that they add to."""
        z = self.geometry.grid.axes[0]
        batches = spans(self.geometry.shape[0], self._views_per_batch())
        if not self.helix:
            return [(views, slice(0, len(z))) for views in batches]

        reach = self.helix.reach_mm + self.spare_slices * self.geometry.grid.voxel_mm[0]
        heights = self.geometry.source[:, 2]
        near = np.flatnonzero((z[0] - reach <= heights) & (heights <= z[-1] + reach))
        found = []
        for batch in batches:
            views = near[(batch.start <= near) & (near < batch.stop)]
            if len(views):
                start, stop = np.searchsorted(z, [heights[views].min() - reach, heights[views].max() + reach])
                found.append((slice(int(views[0]), int(views[-1]) + 1), slice(int(start), int(stop))))
        return [(views, slices) for views, slices in found if slices.start < slices.stop]

    def peak_bytes(self) -> int:
        """What `fbp` needs, with the views that it reads and its result."""
        values = self._peak_values_of_cone() if self.scan.beam == "cone" else self._peak_values_of_slices()
        return FLOAT_BYTES * values

    def _views_per_batch(self) -> int:
        """Enough to be worth a pass over the image.

        A batch takes about _BATCH_BYTES, held between half of the image's memory and four times it. Hierarchical
        back-projection takes at least as much as the image, since a pass is a larger share of its time.
        """
        image_bytes = FLOAT_BYTES * prod(self.geometry.grid.shape)
        least = image_bytes if self.hierarchy else image_bytes // 2
        room = max(least, min(_BATCH_BYTES, 4 * image_bytes))
        units = max(2, room // (THICKNESS * FLOAT_BYTES * self._values_per_cone_view()))
        # Batches are about equal, since a small last one would take a whole pass too.
        all_units = ceil_div(self.geometry.shape[0], THICKNESS)
        return THICKNESS * ceil_div(all_units, ceil_div(all_units, units))

    def _values_per_cone_view(self) -> int:
        """A filtered view in the kernels' layout. Direct back-projection holds it in the data's layout too."""
        in_layout = (self._filtered_rows() + LINE_PADDING) * _filtered_columns(self.geometry)
        return in_layout if self.hierarchy else in_layout + self._values_while_filtered()

    def _values_while_filtered(self) -> int:
        """A filtered view and, from a tilted detector, the view that it comes from."""
        return self._filtered_rows() * _filtered_columns(self.geometry) + self._values_before_warp()

    def _values_before_warp(self) -> int:
        rows = self.measured_rows
        return 0 if self.upright is self.scan else (rows.stop - rows.start) * self.scan.columns

    def _filtered_rows(self) -> int:
        if self.helix:
            return self.geometry.rows
        touched = self.geometry.touched_rows(self.spare_slices)
        return max(touched.stop - touched.start, self.geometry.rows)

    def _peak_values_of_cone(self) -> int:
        nz, ny, nx = self.geometry.grid.shape
        views = min(self.geometry.shape[0], self._views_per_batch())
        values = nz * ny * nx + views * self._values_per_cone_view()
        pixels = prod(self.geometry.shape[1:])
        filter_buffers = 2 * min(SAMPLES_PER_TASK, prod(self.geometry.shape))
        if self.helix:
            values += _HELIX_TABLES * pixels
            filter_buffers = _HELIX_BUFFERS * pixels
        if not self.hierarchy:
            voxel_rows = (FDK_BLOCK + 4) * nx * (nz + LINE_PADDING)  # a block can be a little wider than FDK_BLOCK
            return values + min(thread_count(), 1 + ny // FDK_BLOCK) * (voxel_rows + filter_buffers)

        piece = min(views, PIECE_VIEWS) * (pixels + self._values_while_filtered())
        reach_mm = self.helix.reach_mm if self.helix else None
        for_tiles = self.hierarchy.values_per_thread(self.geometry, views, reach_mm)
        tiles = ceil(ny / self.hierarchy.tile) * ceil(nx / self.hierarchy.tile)
        return values + piece + min(thread_count(), tiles) * (for_tiles + filter_buffers)

    def _peak_values_of_slices(self) -> int:
        """For a parallel or a fan beam. The peak comes while the rows are resampled, or while they are filtered."""
        geometry = self.geometry
        nz, ny, nx = geometry.grid.shape
        views, rows, columns = geometry.shape
        resampled = 0 if rows_to_slices(geometry) is None else (rows + nz) * columns
        filtered = 0 if self.is_fourier else 2 * nz * _filtered_columns(geometry)
        per_view = rows * columns + max(resampled, filtered, self._values_before_warp())

        frequency_planes = int(GRIDDING_OVERSAMPLING**2 * min(nz + 1, GRIDDING_BATCH))
        spare_planes = 2  # for factors that apply to every slice
        return views * per_view + (nz + frequency_planes + spare_planes) * ny * nx


def _path_of(scan: Geometry) -> tuple[Geometry, Helix | None]:
    """The scan with a detector that suits the formula, and its helix unless it is a circle."""
    if scan.is_circular:
        return scan, None
    if scan.beam != "fan" and np.degrees(tilt_rad(scan)) <= _MOST_TILT_DEG and scan.source[:, :2].any(axis=1).all():
        upright = facing_axis(scan)
        if _is_same_detector(scan, upright):
            upright = scan
        is_steady = scan.beam == "cone" or np.ptp(scan.detector[:, 2]) < scan.pixel_at_axis_mm[0]
        if upright.is_circular and is_steady:
            return upright, None
        if is_helical(orbit := Orbit.of(upright)):
            helix = Helix(orbit)
            helix.require_enough()
            return upright, helix
    raise InputError(
        f"it needs a circular scan or a cone beam's helix, with the detector within {_MOST_TILT_DEG:.0f} degrees of"
        " upright: for this geometry, use an iterative stage such as tv"
    )


def _is_same_detector(scan: Geometry, other: Geometry) -> bool:
    differences = np.abs(homographies(scan, other) - np.eye(3))
    size = max(scan.rows, scan.columns)
    moved = differences * [[size, size, 1], [size, size, 1], [size**2, size**2, size]]
    return scan.is_upright and bool(moved.max() < _SAME_PLACE_PIXELS)


def _hierarchy_of(geometry: Geometry, method: Method, is_on_cpu: bool) -> Hierarchy | None:
    if method == "hierarchical":
        hierarchy = Hierarchy.of(geometry) if geometry.beam == "cone" else None
        if not hierarchy:
            raise InputError(
                "method hierarchical needs a cone beam whose source keeps to its path, at least 180 voxels from the"
                " grid, and slices that are about as fine as the rows"
            )
        return hierarchy
    if method == "auto" and geometry.beam == "cone" and is_on_cpu and is_large(geometry):
        hierarchy = Hierarchy.of(geometry)
        return hierarchy if hierarchy and hierarchy.is_faster else None
    return None


def _is_fourier(geometry: Geometry, method: Method) -> bool:
    """Whether to use Fourier gridding. `auto` compares the costs of one slice."""
    if method == "fourier" and geometry.beam != "parallel":
        raise InputError(f"method fourier is for parallel beams, and this is a {geometry.beam} beam")
    if method != "auto":
        return method == "fourier"
    views, _, columns = geometry.shape
    voxels = prod(geometry.grid.shape[1:])
    direct_cost = views * voxels
    fourier_cost = _FOURIER_COST_PER_VOXEL * voxels + _FOURIER_COST_PER_SAMPLE * views * columns
    return geometry.beam == "parallel" and fourier_cost < direct_cost


def _filtered_columns(geometry: Geometry) -> int:
    """A filtered row spans the whole field of view."""
    _, long_side = detector_sides(geometry.center, geometry.columns)
    return int(2 * long_side + 1)

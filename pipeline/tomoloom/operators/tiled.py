"""A CT projector for arrays on disk. It projects a slab and some views at a time, with any back end.

Forward, a task owns a tile of the data and sums over the slabs that it sees. In the adjoint, a task owns a slab and
sums over its window of the views.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from math import ceil, prod, sqrt
from typing import Any, NamedTuple, Self

import numpy as np

from tomoloom.arrays.disk import Disk, DiskArray
from tomoloom.arrays.plane_files import GROUP
from tomoloom.base.arithmetic import ceil_div, round_up
from tomoloom.base.threads import spans
from tomoloom.base.types import FLOAT_BYTES, Array
from tomoloom.operators.cpu.sizes import LINE_PADDING
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.projector import Projector
from tomoloom.operators.sampling import rays_per_pixel, slices_to_rows

# Plain choices. benchmarks/memory.py measures the resulting peaks.
_THICKEST = 256  # slices in a slab; thicker ones gain nothing
_THINNEST = 32  # thinner ones are not worth making just to occupy more workers
_SLAB_SHARE = 0.7  # of the memory, at most; the rest is for the views


def least_memory(geometry: Geometry) -> int:
    """The bytes that the smallest tiles need."""
    return _slab_bytes(geometry, GROUP) + GROUP * _view_bytes(geometry, geometry.rows)


class _Piece(NamedTuple):
    """What it takes to project one slab."""

    slices: slice
    """The slab with its halo."""
    inner: slice
    """The slab's own slices among those."""
    geometry: Geometry
    rows: slice
    """The detector rows that `geometry` covers."""


class TiledProjector(Projector):
    slabs: list[slice]
    """The slices of each task of the adjoint."""
    batches: list[slice]
    """The views that such a task takes at a time."""
    tiles: list[slice]
    bands: list[slice]
    """A forward task makes the views of one tile, in the rows of one band."""

    def __init__(self, geometry: Geometry, projector: Callable[[Geometry], Projector], disk: Disk) -> None:
        """`projector` makes the operator for a part of the geometry."""
        super().__init__(replace(geometry, whole_cone_slope=geometry.cone_slope))
        self.projector = projector
        self.disk = disk
        self._halo = _halo(geometry)
        views, rows, _ = geometry.shape
        nz = geometry.grid.shape[0]
        workers = max(disk.workers, 2)  # so that one machine and the smallest cluster give the same bits

        thickest = min(_fitting_slices(geometry, disk.memory), _THICKEST)
        self.slabs = _even_spans(nz, thickest, multiple=min(workers, nz // _THINNEST))
        self.thickness = self.slabs[0].stop
        room_for_views = disk.memory - _slab_bytes(geometry, self.thickness)

        most_rows = max(self.geometry.slab(slab)[0].rows for slab in self.slabs) if geometry.is_upright else rows
        self.batches = _even_spans(views, room_for_views / _view_bytes(geometry, most_rows))

        # A band of rows sees only part of the volume, so each task reads less. But the bands' parts overlap, so the
        # bands are few.
        band_count = ceil(min(nz / _THICKEST, sqrt(workers) / 2))
        self.bands = spans(rows, ceil_div(rows, band_count))
        fitting_views = room_for_views / _view_bytes(geometry, self.bands[0].stop)
        self.tiles = _even_spans(views, fitting_views, multiple=ceil_div(workers, len(self.bands)))

    def subset(self, index: Array) -> Self:
        return type(self)(self.geometry.views(index), self.projector, self.disk)

    def without_negative_weights(self) -> Self:
        return type(self)(self.geometry, partial(_without_negative_weights, self.projector), self.disk)

    def to_device(self, values: Any) -> DiskArray:
        if isinstance(values, DiskArray):
            return values
        array = DiskArray(self.disk, values.shape, self.dtype)
        array[...] = values
        return array

    def volume(self, slab_of: Callable[[slice], Array]) -> DiskArray:
        """A new image, from a function that gives any of the slabs."""
        image = DiskArray(self.disk, self.image_shape, self.dtype)
        self.disk.run([partial(_fill, image, slab_of, slab) for slab in self.slabs])
        return image

    def _as_operand(self, values: Any) -> Any:
        return self.to_device(values)

    def _forward(self, image: Any) -> Any:
        data = DiskArray(self.disk, self.data_shape, self.dtype, band=self.bands[0].stop)
        project = partial(self._project, image)
        self.disk.run([partial(_fill, data, project, index) for index in product(self.tiles, self.bands)])
        return data

    def _adjoint(self, data: Any) -> Any:
        return self.volume(partial(self._back_project, data))

    def _project(self, image: DiskArray, index: tuple[slice, slice]) -> Array:
        """The data of some views and rows."""
        views, rows = index
        geometry = self.geometry.views(views).window(rows)
        data = np.zeros(geometry.shape, self.dtype)
        seen = self._seen_by(geometry)
        for part in _even_spans(len(seen), self.thickness):
            piece = self._piece(geometry, slice(seen.start + part.start, seen.start + part.stop))
            values = image[piece.slices]
            values[: piece.inner.start] = 0  # the halo counts in its own slab
            values[piece.inner.stop :] = 0
            data[:, piece.rows] += self.projector(piece.geometry)(values)
        return data

    def _back_project(self, data: DiskArray, slab: slice) -> Array:
        def back_project(views: slice) -> Array:
            piece = self._piece(self.geometry.views(views), slab)
            return self.projector(piece.geometry).adjoint(data[views, piece.rows])[piece.inner]

        first_batch, *later_batches = self.batches
        total = back_project(first_batch)
        for views in later_batches:
            total += back_project(views)
        return total

    def _piece(self, geometry: Geometry, slab: slice) -> _Piece:
        slices = slice(max(slab.start - self._halo, 0), min(slab.stop + self._halo, self.image_shape[0]))
        inner = slice(slab.start - slices.start, slab.stop - slices.start)
        if self.geometry.is_upright:
            part, rows = geometry.slab(slices)
            return _Piece(slices, inner, part, rows)
        return _Piece(slices, inner, replace(geometry, grid=geometry.grid.slab(slices)), rows=slice(None))

    def _seen_by(self, geometry: Geometry) -> range:
        """The slices that weigh on a part of the detector."""
        slices = range(self.image_shape[0])
        if not self.geometry.is_upright:
            return slices

        def touched_rows(z: int) -> slice:
            return replace(geometry, grid=geometry.grid.slab(slice(z, z + 1))).touched_rows()

        start = bisect_right(slices, 0, key=lambda z: touched_rows(z).stop)
        stop = bisect_left(slices, geometry.rows, key=lambda z: touched_rows(z).start)
        return slices[start:stop]


def _without_negative_weights(projector: Callable[[Geometry], Projector], geometry: Geometry) -> Any:
    return projector(geometry).without_negative_weights()


def _fill(array: DiskArray, values_of: Callable[[Any], Array], index: Any) -> None:
    array[index] = values_of(index)


def _even_spans(length: int, most: float, multiple: int = 1) -> list[slice]:
    """Spans of whole groups of planes: about equal, none over `most`, and about as many as a multiple of `multiple`."""
    if length == 0:
        return []
    groups = ceil_div(length, GROUP)
    most_groups = max(int(most // GROUP), 1)
    count = round_up(ceil_div(groups, most_groups), max(multiple, 1))
    return spans(length, GROUP * ceil_div(groups, count))


def _halo(geometry: Geometry) -> int:
    """The slices that a slab needs on each side.

    Where a level beam's rows lie between the slices, a row's weights depend on all the slices near it.
    """
    if geometry.beam == "cone" or not geometry.is_upright or slices_to_rows(geometry) is None:
        return 0
    slices_per_row = geometry.v[0, 2] / geometry.grid.voxel_mm[0]
    return 1 + ceil(slices_per_row)


def _fitting_slices(geometry: Geometry, memory: int) -> float:
    """The thickest slab that leaves room for one group of views."""
    room = min(_SLAB_SHARE * memory, memory - GROUP * _view_bytes(geometry, geometry.rows))
    overhead = _slab_bytes(geometry, 0)
    per_slice = _slab_bytes(geometry, 1) - overhead
    return (room - overhead) / per_slice


def _slab_bytes(geometry: Geometry, thickness: int) -> int:
    """A slab is held three times: as the running sum, in the kernels' padded layout, and as their result."""
    return FLOAT_BYTES * (3 * thickness + LINE_PADDING) * prod(geometry.grid.shape[1:])


def _view_bytes(geometry: Geometry, rows: int) -> int:
    """A view's pixels, and their rays twice: in the kernels' padded layout, and in the data's."""
    rays = prod(rays_per_pixel(geometry))
    return FLOAT_BYTES * (rows + (2 * rows + LINE_PADDING) * rays) * geometry.columns

"""A CT projector for arrays on disk. It projects a slab and some views at a time, with any back end.

Forward, a task owns a tile of the data and sums over the slabs that it sees. In the adjoint, a task owns a slab and
sums over its window of the views.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from math import ceil, prod
from typing import Any, Self

import numpy as np

from tomoloom.arrays.disk import GROUP, Disk, DiskArray
from tomoloom.base.errors import InputError
from tomoloom.base.threads import spans
from tomoloom.base.types import Array
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.projector import Projector
from tomoloom.operators.sampling import slices_to_rows

_PADDING = 48  # what the kernels add to each line along z
_THICKEST, _THINNEST = 256, 32  # thicker slabs gain nothing; thinner ones are not worth sharing out


def least_memory(geometry: Geometry) -> int:
    """What the smallest tiles need."""
    return _slab_bytes(geometry, GROUP) + GROUP * _view_bytes(geometry, geometry.rows)


class TiledProjector(Projector):
    def __init__(self, geometry: Geometry, projector: Callable[[Geometry], Projector], disk: Disk) -> None:
        """`projector` makes the operator of one tile."""
        super().__init__(replace(geometry, whole_cone_slope=geometry.cone_slope))
        self.projector, self.disk = projector, disk
        (views, rows, _), nz = geometry.shape, geometry.grid.shape[0]
        workers = max(disk.workers, 2)  # so that one machine and the smallest cluster give the same bits
        for_slab = min(0.7 * disk.memory, disk.memory - GROUP * _view_bytes(geometry, rows))
        fitting = (for_slab - _slab_bytes(geometry, 0)) / (_slab_bytes(geometry, 1) - _slab_bytes(geometry, 0))
        self.slabs = _even(nz, min(fitting, _THICKEST), min(workers, nz // _THINNEST))
        self.thickness = self.slabs[0].stop
        # A band of rows sees only part of the volume, so each task reads less; but the bands' parts overlap.
        self.bands = spans(rows, ceil(rows / ceil(min(nz / _THICKEST, workers**0.5 / 2))))
        room = disk.memory - _slab_bytes(geometry, self.thickness)
        widest = max(self.geometry.slab(slab)[0].rows for slab in self.slabs) if geometry.is_upright else rows
        self.batches = _even(views, room / _view_bytes(geometry, widest))
        self.tiles = _even(views, room / _view_bytes(geometry, self.bands[0].stop), ceil(workers / len(self.bands)))
        self._halo = _halo(geometry)

    def subset(self, index: Array) -> Self:
        return type(self)(self.geometry.views(index), self.projector, self.disk)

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

    def _checked(self, values: Any, shape: tuple[int, ...], name: str) -> Any:
        if values.shape != shape:
            raise InputError(f"the {name} has shape {values.shape}, but this operator takes {shape}")
        return self.to_device(values)

    def _forward(self, image: Any) -> Any:
        data = DiskArray(self.disk, self.data_shape, self.dtype, band=self.bands[0].stop)
        project = partial(self._project, image)
        self.disk.run([partial(_fill, data, project, tile) for tile in product(self.tiles, self.bands)])
        return data

    def _adjoint(self, data: Any) -> Any:
        return self.volume(partial(self._back_project, data))

    def _project(self, image: DiskArray, tile: tuple[slice, slice]) -> Array:
        geometry = self.geometry.views(tile[0]).window(tile[1])
        data, seen = np.zeros(geometry.shape, self.dtype), self._seen_by(geometry)
        for part in _even(len(seen), self.thickness):
            slab = slice(seen[part].start, seen[part].stop)
            wide, inner, piece, rows = self._piece(geometry, slab)
            values = image[wide]
            values[: inner.start] = values[inner.stop :] = 0
            data[:, rows] += self.projector(piece)(values)
        return data

    def _back_project(self, data: DiskArray, slab: slice) -> Array:
        total = None
        for views in self.batches:
            _, inner, piece, rows = self._piece(self.geometry.views(views), slab)
            values = self.projector(piece).adjoint(data[views, rows])[inner]
            total = values if total is None else np.add(total, values, out=total)
            del values
        return total  # type: ignore[return-value]

    def _piece(self, geometry: Geometry, slab: slice) -> tuple[slice, slice, Geometry, slice]:
        """A slab with its halo; the slab within that; and the geometry and the rows that they touch."""
        wide = slice(max(slab.start - self._halo, 0), min(slab.stop + self._halo, self.image_shape[0]))
        inner = slice(slab.start - wide.start, slab.stop - wide.start)
        if not self.geometry.is_upright:
            return wide, inner, replace(geometry, grid=geometry.grid.slab(wide)), slice(None)
        return wide, inner, *geometry.slab(wide)

    def _seen_by(self, geometry: Geometry) -> range:
        """The slices that weigh on a tile's rows."""
        slices = range(self.image_shape[0])
        if not self.geometry.is_upright:
            return slices

        def touched(z: int) -> slice:
            return replace(geometry, grid=geometry.grid.slab(slice(z, z + 1))).touched_rows()

        first = bisect_right(slices, 0, key=lambda z: touched(z).stop)
        return slices[first : bisect_left(slices, geometry.rows, key=lambda z: touched(z).start)]


def _fill(array: DiskArray, values_of: Callable[[Any], Array], index: Any) -> None:
    array[index] = values_of(index)


def _even(length: int, most: float, multiple: int = 1) -> list[slice]:
    """Spans of whole groups of planes: about equal, none over `most`, and as many as a multiple of `multiple`."""
    groups, multiple = ceil(length / GROUP), max(multiple, 1)
    count = multiple * ceil(groups / max(most // GROUP, 1) / multiple)
    return spans(length, GROUP * ceil(groups / count)) if length else []


def _halo(geometry: Geometry) -> int:
    """Where a level beam's rows lie between the slices, a row's weights depend on all the slices near it."""
    if geometry.beam == "cone" or not geometry.is_upright or slices_to_rows(geometry) is None:
        return 0
    return 1 + ceil(geometry.v[0, 2] / geometry.grid.voxel_mm[0])


def _slab_bytes(geometry: Geometry, thickness: int) -> int:
    """The sum, the kernels' own layout, and their result."""
    return 4 * (3 * thickness + _PADDING) * prod(geometry.grid.shape[1:])


def _view_bytes(geometry: Geometry, rows: int) -> int:
    pixel, voxel = geometry.pixel_at_axis_mm, geometry.grid.voxel_mm
    rays = max(1, int(pixel[0] / voxel[0] + 0.6)) * max(1, int(pixel[1] / max(voxel[1:]) + 0.6))
    return 4 * (rows + (2 * rows + _PADDING) * rays) * geometry.columns

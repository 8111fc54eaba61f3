"""The CPU projector: picks the kernels for a geometry, and fits rays to voxels of another size."""

from copy import copy
from typing import Self

from tomoloom.base.types import Array
from tomoloom.operators.cpu import planar
from tomoloom.operators.cpu.cone import Cone
from tomoloom.operators.cpu.footprint import footprint_of
from tomoloom.operators.cpu.oblique import Oblique
from tomoloom.operators.cpu.warp import Tilted
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.projector import Projector
from tomoloom.operators.sampling import along, mean_of_groups, rays_per_pixel, slices_to_rows
from tomoloom.operators.upright import covering


class CpuProjector(Projector):
    """Line integrals through a voxel image by Joseph's method, with the exact adjoint."""

    _is_nonnegative = False

    def __init__(self, geometry: Geometry) -> None:
        super().__init__(geometry)
        geometry.require_clear_source()
        rows, columns = rays_per_pixel(geometry)
        if geometry.is_upright and geometry.beam != "cone":
            rows = 1  # it averages the slices of a row before it projects them
        self._rays = (rows, columns)
        self._kernels = _kernels_for(geometry.subdivided(rows, columns), self._is_nonnegative)

    def without_negative_weights(self) -> Self:
        if not isinstance(self._kernels, Tilted):
            return self
        slower = copy(self)
        slower._is_nonnegative = True
        slower.__init__(self.geometry)  # type: ignore[misc]
        return slower

    def _forward(self, image: Array) -> Array:
        return mean_of_groups(self._kernels.forward(image), *self._rays)

    def _adjoint(self, data: Array) -> Array:
        rows, columns = self._rays
        if rows * columns > 1:
            per_ray = data / (rows * columns)
            data = per_ray.repeat(rows, axis=1).repeat(columns, axis=2)
        return self._kernels.adjoint(data)


class _Planar:
    """A level beam: the slices are resampled to the detector's rows, and each is projected within its plane."""

    def __init__(self, geometry: Geometry) -> None:
        self.footprint = footprint_of(geometry)
        self.to_rows = slices_to_rows(geometry)

    def forward(self, image: Array) -> Array:
        return planar.forward(self.footprint, along(self.to_rows, image, axis=0))

    def adjoint(self, data: Array) -> Array:
        return along(self.to_rows, planar.backward(self.footprint, data), axis=0, transpose=True)


def _kernels_for(geometry: Geometry, is_nonnegative: bool) -> Oblique | Cone | _Planar:
    if geometry.is_upright:
        return Cone(geometry) if geometry.beam == "cone" else _Planar(geometry)
    upright = None if is_nonnegative else covering(geometry)
    return Tilted(geometry, upright) if upright else Oblique(geometry)

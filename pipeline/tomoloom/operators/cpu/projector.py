"""The CPU projector: picks the kernels for a geometry, and fits rays to voxels of another size."""

from tomoloom.base.types import Array
from tomoloom.operators.cpu import planar
from tomoloom.operators.cpu.cone import Cone
from tomoloom.operators.cpu.footprint import footprint_of
from tomoloom.operators.cpu.oblique import Oblique
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.projector import Projector
from tomoloom.operators.sampling import along, mean_of_groups, rays_per_pixel, slices_to_rows


class CpuProjector(Projector):
    """Line integrals through a voxel image by Joseph's method, with the exact adjoint."""

    def __init__(self, geometry: Geometry) -> None:
        super().__init__(geometry)
        geometry.require_clear_source()
        rows, columns = rays_per_pixel(geometry)
        kernels: type[Oblique | Cone | _Planar]
        if not geometry.is_upright:
            kernels = Oblique
        elif geometry.beam == "cone":
            kernels = Cone
        else:
            kernels = _Planar
            rows = 1  # it averages the slices of a row before it projects them
        self._rays = (rows, columns)
        self._kernels = kernels(geometry.subdivided(rows, columns))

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

"""The CPU projector: picks the kernels for a geometry, and fits rays to voxels of another size."""

from tomoloom.base.types import Array
from tomoloom.operators.cpu import planar
from tomoloom.operators.cpu.cone import Cone
from tomoloom.operators.cpu.footprint import footprint_of
from tomoloom.operators.cpu.oblique import Oblique
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.projector import Projector
from tomoloom.operators.sampling import along, mean_of_groups, slices_to_rows


class CpuProjector(Projector):
    """Line integrals through a voxel image by Joseph's method, with the exact adjoint."""

    def __init__(self, geometry: Geometry) -> None:
        super().__init__(geometry)
        geometry.require_clear_source()
        kernels = Oblique if not geometry.is_upright else Cone if geometry.beam == "cone" else _Planar
        # Voxels much finer than the pixels would slip between the rays, so a pixel averages several rays.
        pixel, voxel = geometry.pixel_at_axis_mm, geometry.grid.voxel_mm
        rows, columns = (max(1, int(ratio + 0.6)) for ratio in (pixel[0] / voxel[0], pixel[1] / max(voxel[1:])))
        self._rays = (1 if kernels is _Planar else rows, columns)
        self._kernels = kernels(geometry.subdivided(*self._rays))

    def _forward(self, image: Array) -> Array:
        return mean_of_groups(self._kernels.forward(image), *self._rays)

    def _adjoint(self, data: Array) -> Array:
        if self._rays != (1, 1):
            rows, columns = self._rays
            data = (data / (rows * columns)).repeat(rows, axis=1).repeat(columns, axis=2)
        return self._kernels.adjoint(data)


class _Planar:
    def __init__(self, geometry: Geometry) -> None:
        self.footprint, self.to_rows = footprint_of(geometry), slices_to_rows(geometry)

    def forward(self, image: Array) -> Array:
        return planar.forward(self.footprint, along(self.to_rows, image, axis=0))

    def adjoint(self, data: Array) -> Array:
        return along(self.to_rows, planar.backward(self.footprint, data), axis=0, transpose=True)

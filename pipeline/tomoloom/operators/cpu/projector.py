"""The CPU projector: picks the kernels for a beam, and fits rays to voxels of another size."""

from tomoloom.operators.base import Array, Operator
from tomoloom.operators.cpu import planar
from tomoloom.operators.cpu.cone import Cone
from tomoloom.operators.cpu.footprint import footprint_of
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.sampling import along, mean_of_groups, slices_to_rows


class CpuProjector(Operator):
    """Line integrals through a voxel image by Joseph's method, with the exact adjoint."""

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry
        self.image_shape, self.data_shape = geometry.grid.shape, geometry.shape
        # Voxels much finer than the pixels would slip between the rays, so a pixel averages several rays.
        pixel, voxel = geometry.pixel_at_axis_mm, geometry.grid.voxel_mm
        rows, columns = (max(1, int(ratio + 0.6)) for ratio in (pixel[0] / voxel[0], pixel[1] / max(voxel[1:])))
        self._rays = (rows if geometry.beam == "cone" else 1, columns)
        fine = geometry.subdivided(*self._rays)
        self._cone = Cone(fine) if geometry.beam == "cone" else None
        self._footprint = footprint_of(fine)
        self._to_rows = None if self._cone else slices_to_rows(geometry)

    def _forward(self, image: Array) -> Array:
        if self._cone:
            data = self._cone.forward(image)
        else:
            data = planar.forward(self._footprint, along(self._to_rows, image, axis=0))
        return mean_of_groups(data, *self._rays)

    def _adjoint(self, data: Array) -> Array:
        if self._rays != (1, 1):
            rows, columns = self._rays
            data = (data / (rows * columns)).repeat(rows, axis=1).repeat(columns, axis=2)
        if self._cone:
            return self._cone.adjoint(data)
        return along(self._to_rows, planar.backward(self._footprint, data), axis=0, transpose=True)

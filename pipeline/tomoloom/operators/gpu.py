"""ASTRA's projectors. Its forward and back projections only approximate each other's transposes."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import astra
import numpy as np

from tomoloom.arrays.device import to_device, to_host
from tomoloom.base.types import Array
from tomoloom.operators.geometry import Geometry, Grid
from tomoloom.operators.gpu_memory import has_room
from tomoloom.operators.projector import Projector
from tomoloom.operators.sampling import along, slices_to_rows

_ONE_AT_A_TIME = threading.Lock()  # ASTRA keeps the geometry in global GPU memory


def volume_geometry(grid: Grid, dimensions: int) -> dict[str, Any]:
    nz, ny, nx = grid.shape
    z, y, x = ((axis[0] - size / 2, axis[-1] + size / 2) for axis, size in zip(grid.axes, grid.voxel_mm, strict=True))
    return astra.create_vol_geom(ny, nx, nz, *x, *y, *z) if dimensions == 3 else astra.create_vol_geom(ny, nx, *x, *y)


def projection_geometry(geometry: Geometry, dimensions: int) -> dict[str, Any]:
    parallel = geometry.beam == "parallel"
    if dimensions == 3:
        vectors = np.hstack([geometry.source, geometry.detector, geometry.u, geometry.v])
        return astra.create_proj_geom("parallel3d_vec" if parallel else "cone_vec", *geometry.shape[1:], vectors)
    vectors = np.hstack([geometry.source[:, :2], geometry.detector[:, :2], geometry.u[:, :2]])
    return astra.create_proj_geom("parallel_vec" if parallel else "fanflat_vec", geometry.columns, vectors)


class AstraProjector(Projector):
    """Fan beams and single slices go through ASTRA's 2D projector `slice_projector`, the rest through 3D.

    In 3D it also takes CuPy arrays, which never leave the GPU.
    """

    exact_adjoint = False
    slice_projector = "cuda"

    def __init__(self, geometry: Geometry) -> None:
        super().__init__(geometry)
        self.dimensions = (
            2
            if geometry.beam == "fan" or (geometry.beam, geometry.rows, geometry.is_upright) == ("parallel", 1, True)
            else 3
        )
        self.takes_device_arrays = self.dimensions == 3 and has_room(geometry, volumes=24, scans=8)
        self._volume = volume_geometry(geometry.grid, self.dimensions)
        self._scan = projection_geometry(geometry, self.dimensions)
        self._to_rows = slices_to_rows(geometry) if self.dimensions == 2 else None

    def to_device(self, values: Array) -> Any:
        values = super().to_device(values)
        return to_device(values) if self.takes_device_arrays else values

    def _forward(self, image: Array) -> Array:
        if self.takes_device_arrays and isinstance(image, np.ndarray):  # swapping the axes is quicker there
            return to_host(self._forward(to_device(image)))
        views, rows, columns = self.data_shape
        data = np.zeros((rows, views, columns), np.float32, like=image)
        if self.dimensions == 3:
            self._run("FP", image.copy(), data)  # ASTRA wants even its inputs contiguous and writable
        else:
            for plane, row in zip(along(self._to_rows, image, axis=0), data, strict=True):
                self._run("FP", plane[::-1].copy(), row)  # ASTRA's 2D images have y reversed
        return data.swapaxes(0, 1).copy()

    def _adjoint(self, data: Array) -> Array:
        if self.takes_device_arrays and isinstance(data, np.ndarray):
            return to_host(self._adjoint(to_device(data)))
        data = data.swapaxes(0, 1).copy()
        if self.dimensions == 3:
            image = np.zeros(self.image_shape, np.float32, like=data)
            self._run("BP", image, data)
            return image
        planes = np.zeros((len(data), *self.image_shape[1:]), np.float32)
        for plane, row in zip(planes, data, strict=True):
            self._run("BP", plane, row)
        return along(self._to_rows, planes[:, ::-1].copy(), axis=0, transpose=True)

    def _run(self, direction: str, image: Array, data: Array) -> None:
        """Through `algorithm.run`, which raises on failure where the direct calls would leave zeros."""
        if not isinstance(image, np.ndarray):
            image.device.synchronize()  # ASTRA does not wait for CuPy's queue
        on_gpu = self.slice_projector == "cuda"
        suffix = "3D_CUDA" if self.dimensions == 3 else "_CUDA" * on_gpu
        arrays = astra.data3d if self.dimensions == 3 else astra.data2d
        config = astra.astra_dict(direction + suffix)
        with _ONE_AT_A_TIME, ExitStack() as held:
            image_key = "VolumeDataId" if direction == "FP" else "ReconstructionDataId"
            config[image_key] = held.enter_context(_owned(arrays, arrays.link("-vol", self._volume, image)))
            config["ProjectionDataId"] = held.enter_context(_owned(arrays, arrays.link("-sino", self._scan, data)))
            if not on_gpu:
                projector = astra.create_projector(self.slice_projector, self._scan, self._volume)
                config["ProjectorId"] = held.enter_context(_owned(astra.projector, projector))
            astra.algorithm.run(held.enter_context(_owned(astra.algorithm, astra.algorithm.create(config))))


@contextmanager
def _owned(manager: Any, handle: int) -> Iterator[int]:
    try:
        yield handle
    finally:
        manager.delete(handle)

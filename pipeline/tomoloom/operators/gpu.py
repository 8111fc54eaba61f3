"""ASTRA's projectors. Its forward and back projections only approximate each other's transposes."""

import threading
from contextlib import ExitStack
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

# A plain allowance for the copies of the image and of the data that a solver holds, if it runs on the GPU.
_SOLVER_VOLUMES = 24
_SOLVER_SCANS = 8


def volume_geometry(grid: Grid, dimensions: int) -> dict[str, Any]:
    """A grid in ASTRA's terms, for its 2D or its 3D projectors."""
    nz, ny, nx = grid.shape
    z_limits, y_limits, x_limits = (
        (axis[0] - size / 2, axis[-1] + size / 2) for axis, size in zip(grid.axes, grid.voxel_mm, strict=True)
    )
    if dimensions == 3:
        return astra.create_vol_geom(ny, nx, nz, *x_limits, *y_limits, *z_limits)
    return astra.create_vol_geom(ny, nx, *x_limits, *y_limits)


def projection_geometry(geometry: Geometry, dimensions: int) -> dict[str, Any]:
    """A scan in ASTRA's terms, for its 2D or its 3D projectors."""
    is_parallel = geometry.beam == "parallel"
    if dimensions == 3:
        vectors = np.hstack([geometry.source, geometry.detector, geometry.u, geometry.v])
        kind = "parallel3d_vec" if is_parallel else "cone_vec"
        return astra.create_proj_geom(kind, geometry.rows, geometry.columns, vectors)
    vectors = np.hstack([geometry.source[:, :2], geometry.detector[:, :2], geometry.u[:, :2]])
    kind = "parallel_vec" if is_parallel else "fanflat_vec"
    return astra.create_proj_geom(kind, geometry.columns, vectors)


class AstraProjector(Projector):
    """Fan beams and single slices go through ASTRA's 2D projector `slice_projector`, the rest through 3D.

    In 3D it also takes CuPy arrays, which never leave the GPU.
    """

    exact_adjoint = False
    slice_projector = "cuda"

    def __init__(self, geometry: Geometry) -> None:
        super().__init__(geometry)
        is_one_slice = geometry.beam == "parallel" and geometry.rows == 1 and geometry.is_upright
        self.dimensions = 2 if geometry.beam == "fan" or is_one_slice else 3
        self.takes_device_arrays = self.dimensions == 3 and has_room(geometry, _SOLVER_VOLUMES, _SOLVER_SCANS)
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
        data = np.zeros((rows, views, columns), np.float32, like=image)  # ASTRA's order of axes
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
        """Project forward ("FP") into `data`, or back ("BP") into `image`.

        It goes through `algorithm.run`, which raises on failure where ASTRA's direct calls would leave zeros.
        """
        if not isinstance(image, np.ndarray):
            image.device.synchronize()  # ASTRA does not wait for CuPy's queue
        on_gpu = self.slice_projector == "cuda"
        if self.dimensions == 3:
            algorithm = f"{direction}3D_CUDA"
        elif on_gpu:
            algorithm = f"{direction}_CUDA"
        else:
            algorithm = direction
        arrays = astra.data3d if self.dimensions == 3 else astra.data2d
        image_key = "VolumeDataId" if direction == "FP" else "ReconstructionDataId"
        config = astra.astra_dict(algorithm)

        with _ONE_AT_A_TIME, ExitStack() as cleanup:

            def owned(manager: Any, handle: int) -> int:
                """One of ASTRA's objects, which is deleted when the run ends."""
                cleanup.callback(manager.delete, handle)
                return handle

            config[image_key] = owned(arrays, arrays.link("-vol", self._volume, image))
            config["ProjectionDataId"] = owned(arrays, arrays.link("-sino", self._scan, data))
            if not on_gpu:
                projector = astra.create_projector(self.slice_projector, self._scan, self._volume)
                config["ProjectorId"] = owned(astra.projector, projector)
            astra.algorithm.run(owned(astra.algorithm, astra.algorithm.create(config)))

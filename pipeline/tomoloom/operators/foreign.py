"""Other libraries' matrices and geometries as ours, and ours as ASTRA's."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.operators.base import Operator
from tomoloom.operators.geometry import UP, Geometry

_BEAMS = {"parallel": "parallel", "fanflat": "fan", "parallel3d": "parallel", "cone": "cone"}
"""Ours, by the types of ASTRA's scans. Each type also has a form that ends in `_vec`."""


class MatrixOperator(Operator):
    """A dense or a sparse matrix, or a SciPy `LinearOperator`, for images and data of these shapes."""

    def __init__(self, matrix: Any, image_shape: tuple[int, ...], data_shape: tuple[int, ...]) -> None:
        from scipy.sparse.linalg import aslinearoperator

        self.matrix = aslinearoperator(matrix)
        self.image_shape = image_shape
        self.data_shape = data_shape
        self.dtype = np.complex64 if self.matrix.dtype.kind == "c" else np.float32
        if (prod(data_shape), prod(image_shape)) != self.matrix.shape:
            rows, columns = self.matrix.shape
            raise InputError(
                f"the matrix is for {rows:,} data and {columns:,} unknowns, "
                f"but the data have the shape {data_shape} and the image {image_shape}"
            )

    def _forward(self, image: Array) -> Array:
        return np.array(self.matrix.matvec(image.ravel()), self.dtype).reshape(self.data_shape)

    def _adjoint(self, data: Array) -> Array:
        return np.array(self.matrix.rmatvec(data.ravel()), self.dtype).reshape(self.image_shape)


def astra_geometries(geometry: Geometry) -> tuple[dict[str, Any], dict[str, Any]]:
    """ASTRA's projection geometry and volume geometry. They are 2D for a fan beam, and for one parallel slice."""
    from tomoloom.operators.gpu import projection_geometry, volume_geometry

    is_one_slice = geometry.beam == "parallel" and geometry.rows == geometry.grid.shape[0] == 1 and geometry.is_upright
    dimensions = 2 if geometry.beam == "fan" or is_one_slice else 3
    return projection_geometry(geometry, dimensions), volume_geometry(geometry.grid, dimensions)


def from_astra(projection_geometry: Mapping[str, Any], volume_geometry: Mapping[str, Any]) -> dict[str, Any]:
    """The mapping that `projector`, `reconstruct` and `read` take as a geometry. ASTRA's lengths count as mm.

    ASTRA's 3D data are (row, angle, column), so swap their first two axes. Its 2D images have y reversed.
    """
    import astra

    kind = str(projection_geometry.get("type"))
    if kind.removesuffix("_vec") not in _BEAMS:
        raise InputError(f"the first argument is ASTRA's projection geometry, of a type such as {', '.join(_BEAMS)}")
    is_flat = "DetectorCount" in projection_geometry
    if "GridRowCount" not in volume_geometry or is_flat == ("GridSliceCount" in volume_geometry):
        raise InputError(f"the second argument is ASTRA's volume geometry, in {2 if is_flat else 3}D as the scan is")

    scan = projection_geometry if kind.endswith("_vec") else astra.geom_2vec(projection_geometry)
    vectors = np.array(scan["Vectors"], float)
    grid = _grid_of(volume_geometry)
    if is_flat:
        detector = {"rows": 1, "columns": int(scan["DetectorCount"])}
        vectors = _in_space(vectors, row_pitch=grid["voxel_mm"][0])
    else:
        detector = {"rows": int(scan["DetectorRowCount"]), "columns": int(scan["DetectorColCount"])}
    return {"beam": _BEAMS[kind.removesuffix("_vec")], "vectors": vectors, "detector": detector, "grid": grid}


def _in_space(vectors: Array, row_pitch: float) -> Array:
    """The twelve numbers of each view, from the six that lie in the plane z = 0."""
    views = len(vectors)
    lifted = np.pad(vectors.reshape(views, 3, 2), ((0, 0), (0, 0), (0, 1)))
    return np.hstack([lifted.reshape(views, 9), np.tile(row_pitch * UP, (views, 1))])


def _grid_of(volume: Mapping[str, Any]) -> dict[str, Any]:
    """A 2D volume is one slice at z = 0, as thick as its pixels are wide."""
    counts = {"Z": volume.get("GridSliceCount", 1), "Y": volume["GridRowCount"], "X": volume["GridColCount"]}
    window = volume["option"]
    width = (window["WindowMaxX"] - window["WindowMinX"]) / counts["X"]
    lows = np.array([window.get(f"WindowMin{axis}", -width / 2) for axis in counts])
    highs = np.array([window.get(f"WindowMax{axis}", width / 2) for axis in counts])
    shape = [int(count) for count in counts.values()]
    return {"shape": shape, "voxel_mm": ((highs - lows) / shape).tolist(), "center_mm": ((lows + highs) / 2).tolist()}

"""A problem whose matrix is in a file."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from pydantic import Field, PositiveFloat, PositiveInt

from tomoloom import Array, ForwardModel, InputError, Operator, Outputs, Scene, Unknowns
from tomoloom.formats import reading
from tomoloom_plugins.modalities.files import finite, read_array, require_small
from tomoloom_plugins.modalities.matrix.product import Product
from tomoloom_plugins.modalities.pixels import grid_and_unit


class Matrix(ForwardModel):
    """The data are a matrix times the unknowns. If either file is complex, so are the unknowns.

    ```yaml
    steps:
      - read:
          path: data.npy
          model:
            matrix: {matrix: system.npz, shape: [64, 64], nonnegative: true}
      - bayes
    ```

    The data are `.npy` or text, in any shape, with noise of one variance. For complex unknowns, `complex_image` holds
    the estimate and `image` its magnitude. The report draws unknowns with one axis as a curve.
    """

    name = "matrix"
    matrix: Path | None = None
    """Its file, with one row for each datum: .npy, a table as text, SciPy's sparse .npz, or Matrix Market's .mtx."""
    shape: list[PositiveInt] | None = Field(None, min_length=1, max_length=3)
    """The shape of the unknowns, if they lie on a grid. The last axis runs fastest along a row of the matrix."""
    pixel_mm: PositiveFloat | None = None
    """That grid's spacing."""
    nonnegative: bool = False
    """Whether the unknowns are at or above zero."""

    def read(self, path: Path) -> Outputs:
        if not self.matrix:
            raise InputError("give `matrix`, the file that holds it")
        return self.outputs_for(_read_matrix(self.matrix), read_array(path, complex_too=True).ravel())

    def outputs_for(self, matrix: Any, data: Array) -> dict[str, Any]:
        """Those of `read`, for a NumPy array or a sparse one in coordinate format."""
        if matrix.ndim != 2 or matrix.shape[0] != len(data):
            raise InputError(f"there are {len(data)} data, but the matrix has the shape {matrix.shape}")
        rows, columns = matrix.shape
        shape = self.shape or [columns]
        if prod(shape) != columns:
            raise InputError(f"`shape` makes {prod(shape)} unknowns, but the matrix has {columns} columns")
        dtype = np.complex64 if "c" in (matrix.dtype.kind, data.dtype.kind) else np.float32
        grid, unit = grid_and_unit((1, 1, *shape)[-3:], self.pixel_mm)
        return {
            "data": xr.DataArray(data.astype(dtype), dims="datum"),
            "model": self.on(grid, unit, f"A matrix of {rows:,} x {columns:,}."),
            **_as_variables(matrix.astype(dtype, copy=False)),
        }

    def operator(self, scene: Scene) -> Operator:
        from scipy.sparse import csr_array

        values = scene["matrix"].values
        if values.ndim == 2:
            return Product(values)
        places = (scene["matrix_rows"].values, scene["matrix_columns"].values)
        shape = (scene["data"].size, prod(scene["model"].grid.shape))
        return Product(csr_array((values, places), shape))

    def unknowns(self, scene: Scene) -> Unknowns:
        is_complex = scene["data"].dtype.kind == "c"
        return Unknowns(scene["model"].grid.shape, is_complex=is_complex, have_neighbors=bool(self.shape))

    def results(self, f: Array, scene: Scene) -> Outputs:
        outputs = super().results(f, scene)
        if np.iscomplexobj(f):
            outputs["complex_image"] = self.volume(scene).copy(data=f[0])
        return outputs

    def is_nonnegative(self, scene: Scene) -> bool:
        return self.nonnegative


def _as_variables(matrix: Any) -> dict[str, xr.DataArray]:
    if isinstance(matrix, np.ndarray):
        return {"matrix": xr.DataArray(matrix, dims=("datum", "unknown"))}
    return {
        "matrix": xr.DataArray(matrix.data, dims="entry"),
        "matrix_rows": xr.DataArray(matrix.row, dims="entry"),
        "matrix_columns": xr.DataArray(matrix.col, dims="entry"),
    }


def _read_matrix(path: Path) -> Any:
    from scipy import io, sparse

    suffix = path.suffix.lower()
    if suffix not in (".npz", ".mtx"):
        return read_array(path, complex_too=True)
    with reading(path):
        matrix = sparse.coo_array(sparse.load_npz(path) if suffix == ".npz" else io.mmread(path, spmatrix=False))
        require_small((max(matrix.shape),))
        if not finite(matrix.data, complex_too=True).any():
            raise InputError("the matrix is all zero")
        return matrix

"""Any linear problem, as a dense or a sparse matrix."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from tomoloom import Array, ForwardModel, Grid, InputError, Operator, Outputs, Scene, Unknowns, in_parallel, spans
from tomoloom.formats import reading
from tomoloom_plugins.modalities.files import finite, read_array, require_small
from tomoloom_plugins.modalities.stages import Simulation, noisy


class Product(Operator):
    """With a dense or a sparse matrix."""

    def __init__(self, matrix: Any) -> None:
        self.dtype = np.complex64 if matrix.dtype.kind == "c" else np.float32
        self.matrix = matrix.astype(self.dtype, copy=False)
        self._transposed, self.data_shape, self.image_shape = self.matrix.T, matrix.shape[:1], matrix.shape[1:]

    def _forward(self, image: Array) -> Array:
        return self.matrix @ image

    def _adjoint(self, data: Array) -> Array:
        return (self._transposed @ data.conj()).conj()


class Matrix(ForwardModel):
    """The data are a matrix times the unknowns. If either file is complex, so are the unknowns."""

    name = "matrix"
    matrix: Path | None = None
    """One row for each datum: .npy, a table as text, SciPy's sparse .npz, or Matrix Market's .mtx."""
    shape: list[PositiveInt] | None = Field(None, min_length=1, max_length=3)
    """Of the unknowns, if they lie on a grid. The last axis runs fastest along a row of the matrix."""
    pixel_mm: PositiveFloat | None = None
    """That grid's spacing."""
    nonnegative: bool = False
    """Whether the unknowns are."""

    def read(self, path: Path) -> Outputs:
        if not self.matrix:
            raise InputError("give `matrix`, the file that holds it")
        return self.holding(_read_matrix(self.matrix), read_array(path, complex_too=True).ravel())

    def holding(self, matrix: Any, data: Array) -> dict[str, Any]:
        if matrix.ndim != 2 or matrix.shape[0] != len(data):
            raise InputError(f"there are {len(data)} data, but the matrix has the shape {matrix.shape}")
        if prod(shape := self.shape or matrix.shape[1:]) != matrix.shape[1]:
            raise InputError(f"`shape` makes {prod(shape)} unknowns, but the matrix has {matrix.shape[1]} columns")
        dtype = np.complex64 if "c" in (matrix.dtype.kind, data.dtype.kind) else np.float32
        if isinstance(matrix := matrix.astype(dtype, copy=False), np.ndarray):
            arrays = {"matrix": xr.DataArray(matrix, dims=("datum", "unknown"))}
        else:
            parts = {"matrix": matrix.data, "matrix_rows": matrix.row, "matrix_columns": matrix.col}
            arrays = {name: xr.DataArray(part, dims="entry") for name, part in parts.items()}
        grid = Grid((1, 1, *shape)[-3:], (self.pixel_mm or 1.0,) * 3)  # type: ignore[arg-type]
        model = self.on(grid, "mm" if self.pixel_mm else "pixel", "A matrix of {:,} x {:,}.".format(*matrix.shape))
        return {"data": xr.DataArray(data.astype(dtype), dims="datum"), "model": model, **arrays}

    def operator(self, scene: Scene) -> Operator:
        from scipy.sparse import csr_array

        if (values := scene["matrix"].values).ndim == 2:
            return Product(values)
        places = scene["matrix_rows"].values, scene["matrix_columns"].values
        return Product(csr_array((values, places), (scene["data"].size, prod(scene["model"].grid.shape))))

    def unknowns(self, scene: Scene) -> Unknowns:
        is_complex = scene["data"].dtype.kind == "c"
        return Unknowns(scene["model"].grid.shape, is_complex=is_complex, have_neighbors=bool(self.shape))

    def results(self, f: Array, scene: Scene) -> Outputs:
        whole = {"complex_image": self.volume(scene).copy(data=f[0])} if f.dtype.kind == "c" else {}
        return {**super().results(f, scene), **whole}

    def is_nonnegative(self, scene: Scene) -> bool:
        return self.nonnegative


def _read_matrix(path: Path) -> Any:
    from scipy import io, sparse

    if path.suffix.lower() not in (".npz", ".mtx"):
        return read_array(path, complex_too=True)
    with reading(path):
        is_npz = path.suffix.lower() == ".npz"
        matrix = sparse.coo_array(sparse.load_npz(path) if is_npz else io.mmread(path, spmatrix=False))
        require_small((max(matrix.shape),))
        if not finite(matrix.data, complex_too=True).any():
            raise InputError("the matrix is all zero")
        return matrix


class SimulateMatrix(Simulation):
    """Compressed sensing: a signal of a few steps, seen through a random matrix."""

    name = "simulate_matrix"
    unknowns: int = Field(256, ge=16, le=8192)
    """The signal's length."""
    data: int = Field(96, ge=8, le=8192)
    """How many sums of it are measured."""
    noise_percent: NonNegativeFloat = 1
    """Of the data's root mean square."""

    def describe(self, scene: Scene) -> dict[str, Any]:
        model = Matrix(shape=[self.unknowns])
        outputs = model.holding(np.broadcast_to(np.float32(0), (self.data, self.unknowns)), np.zeros(self.data))
        steps = np.searchsorted([0.15, 0.3, 0.55, 0.62, 0.85], np.arange(self.unknowns) / self.unknowns)
        truth = np.array([0, 1, 0.3, 0.8, -0.4, 0.2], np.float32)[steps]
        return {**outputs, "truth": model.volume(scene.updated(outputs)).copy(data=truth[None, None])}

    def measure(self, scene: Scene, random: np.random.Generator) -> dict[str, Array]:
        matrix, truth = np.empty(scene["matrix"].shape, np.float32), scene["truth"].values.ravel()

        def draw(rows: slice) -> Array:
            return np.random.default_rng(1 + rows.start).standard_normal(dtype=np.float32, out=matrix[rows]) @ truth

        clean = np.concatenate(in_parallel(draw, spans(self.data, 128)))
        return {"matrix": matrix, "data": noisy(clean, self.noise_percent, random)}

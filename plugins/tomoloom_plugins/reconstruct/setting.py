"""A CT scan posed as a problem for the solvers, scaled so that no number in it has a unit."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from tomoloom import Array, Geometry, InputError
from tomoloom.engine.reader import Frames
from tomoloom.operators.backend import Backend, projector_for
from tomoloom.operators.projector import Projector
from tomoloom.prior import Domain
from tomoloom.solvers.arrays import Tensor, on_host
from tomoloom.solvers.data_terms import LeastSquares
from tomoloom.solvers.noise import noise_level
from tomoloom.solvers.problem import Problem, image_scale
from tomoloom_plugins.acquire.opening import open_path, reading
from tomoloom_plugins.reconstruct.field import Field

_SAMPLE_SLICES = 8


@dataclass(frozen=True)
class Setting:
    data: Array
    weights: Array
    geometry: Geometry
    backend: Backend
    slices: slice | None = None
    whole: "Setting | None" = None
    """For a sample of a scan, the scan. The two are scaled alike, so a weight means the same in both."""

    @cached_property
    def field(self) -> Field:
        return Field.around(self.geometry, self.data)

    @cached_property
    def H(self) -> Projector:
        return projector_for(self.field.geometry, self.backend)

    @cached_property
    def scale(self) -> float:
        """A typical value of the image."""
        return self.whole.scale if self.whole else image_scale(self.H, self.H.to_device(self.data[:, self.field.rows]))

    @cached_property
    def weight_scale(self) -> float:
        """The mean diagonal of H' W H."""
        return self.whole.weight_scale if self.whole else self._unscaled.curvatures[0]

    @cached_property
    def problem(self) -> Problem:
        (weighted, plain), data = self._unscaled.curvatures, self._unscaled.data
        scaled = LeastSquares(data.g / self.scale, data.w / self.weight_scale)
        return Problem(self.H, scaled, known_curvatures=(weighted / self.weight_scale, plain))

    @cached_property
    def _unscaled(self) -> Problem:
        data, weights = (self.H.to_device(array[:, self.field.rows]) for array in (self.data, self.weights))
        return Problem(self.H, LeastSquares(data, weights))

    @cached_property
    def noise(self) -> float:
        """The standard deviation of a datum of weight 1, as estimated."""
        return noise_level(self.data, self.weights)

    def scaled_noise(self, noise: float) -> float:
        return noise / self.scale / self.weight_scale**0.5

    def sample(self) -> "Setting":
        """A few slices to try things on: those nearest to the middle that hold a good part of the object."""
        if self.geometry.grid.shape[0] <= 1.5 * _SAMPLE_SLICES or not self.geometry.is_circular:
            return self
        rows = self.geometry.rows_of_slices().round().astype(int)
        contrast = (
            self.data[:: 1 + len(self.data) // 8].std(axis=2).mean(axis=0)[np.clip(rows, 0, self.geometry.rows - 1)]
        )
        windows = np.convolve(contrast, np.ones(_SAMPLE_SLICES), "valid")
        rich = np.flatnonzero(windows >= 0.7 * windows.max())
        start = int(rich[np.abs(rich - (len(windows) - 1) / 2).argmin()])
        geometry, seen = self.geometry.slab(slices := slice(start, start + _SAMPLE_SLICES))
        return replace(
            self, data=self.data[:, seen], weights=self.weights[:, seen], geometry=geometry, slices=slices, whole=self
        )

    def first_estimate(self, problem: Problem) -> Tensor:
        """A smooth filtered back-projection of a problem's data, where the geometry allows one."""
        from tomoloom.operators.analytic import fbp

        geometry = problem.H.geometry  # type: ignore[attr-defined]
        if not geometry.is_circular:
            return problem.zeros()
        image = fbp(on_host(problem.data.g), geometry, "hann", backend=self.backend)
        below, above = self.field.margins[0]  # FDK leaves these slices empty, and a long object fills them
        image[:below], image[len(image) - above :] = image[below], image[len(image) - above - 1]
        return problem.constraint.project(self.H.to_device(image))

    def domain(self) -> Domain:
        grid = self.field.geometry.grid
        return Domain(grid.shape, grid.voxel_mm, self.scale, self._load)

    def image(self, f: Tensor) -> Array:
        return self.field.crop(on_host(f)) * np.float32(self.scale)

    def _load(self, path: Path) -> Tensor:
        with reading(path):
            values = volume_on(path, (self.whole or self).geometry).read(self.slices or slice(None))
        return self.H.to_device(self.field.extend(values.astype(np.float32)))


def volume_on(path: Path, geometry: Geometry) -> Frames:
    """A volume file that has to match the grid. One slice may be saved as a plain picture."""
    frames, shape = open_path(path).frames, geometry.grid.shape
    if shape[0] == 1 and frames.shape == (shape[1], 1, shape[2]):
        return Frames(shape, frames.dtype, lambda *_: frames.read().reshape(shape))
    if frames.shape != shape:
        raise InputError(f"{path} has the shape {frames.shape}, but the grid has {shape}")
    return frames

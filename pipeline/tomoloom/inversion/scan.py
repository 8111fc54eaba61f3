"""The inversion of a CT scan."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod
from pathlib import Path

import numpy as np

from tomoloom.arrays.disk import DiskArray
from tomoloom.arrays.functions import Tensor, assembled, off_gpu, on_host
from tomoloom.arrays.plane_files import GROUP
from tomoloom.base.types import FLOAT_BYTES, Array
from tomoloom.inversion.base import Inversion, Units
from tomoloom.inversion.padding import PaddedGrid
from tomoloom.inversion.volumes import volume_on
from tomoloom.operators.backend import Backend, gpu_present, projector_for
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.projector import Projector
from tomoloom.operators.tiled import TiledProjector
from tomoloom.plugin.opening import reading
from tomoloom.plugin.prior import Domain
from tomoloom.solvers.least_squares import LeastSquares
from tomoloom.solvers.noise import noise_level
from tomoloom.solvers.problem import Problem

# The sample; plain choices.
_SAMPLE_SLICES = 8
_WORTH_SAMPLING_SLICES = 12  # a grid with no more is its own sample
_CONTRAST_VIEWS = 8
_ENOUGH_CONTRAST = 0.7  # of the most that any slices have
_SAMPLE_IMAGES = 100  # copies of its image that have to fit into memory, with room for any solver's trials
_SAMPLE_SCANS = 25  # and of its data

# The test for negative data; plain choices.
_SIGN_VIEWS = 16
_SIGN_COLUMNS = 16  # are summed, which lowers the noise
_SIGN_PERCENTILE = 1
_NEGATIVE_SHARE = 0.2  # of the largest sum


@dataclass(frozen=True)
class ScanInversion(Inversion):
    """If the data are on disk, then so is everything else of their size, and the operator works in tiles."""

    data: Tensor
    weights: Tensor
    geometry: Geometry
    backend: Backend
    whole: "ScanInversion | None" = None
    """If this is a sample, the scan that it is from."""
    first_slice: int = 0
    """Of a sample, in that scan's grid."""

    @cached_property
    def padded(self) -> PaddedGrid:
        return PaddedGrid.for_data(self.geometry, self.data)

    @cached_property
    def H(self) -> Projector:
        if isinstance(self.data, DiskArray):
            return TiledProjector(self.padded.geometry, partial(projector_for, backend=self.backend), self.data.device)
        return projector_for(self.padded.geometry, self.backend)

    @cached_property
    def noise(self) -> float:
        return noise_level(self.data, self.weights)

    def is_nonnegative(self) -> bool:
        """Attenuation is, unless the data say otherwise by being negative well beyond their noise."""
        starts = np.arange(0, self.data.shape[2], _SIGN_COLUMNS)
        sums = np.array([np.add.reduceat(self.data[view], starts, axis=1) for view in self._views(_SIGN_VIEWS)])
        return bool(np.percentile(sums, _SIGN_PERCENTILE) > -_NEGATIVE_SHARE * np.abs(sums).max())

    def domain(self) -> Domain:
        grid = self.padded.grid
        return Domain(grid.shape, grid.voxel_mm, self.scale, self._load)

    def first_estimate(self, problem: Problem) -> Tensor:
        """A smooth filtered back-projection of the problem's data, where the geometry allows one."""
        from tomoloom.operators.analytic.reconstruction import fbp

        H = problem.H
        g = problem.data.g
        geometry = H.geometry  # type: ignore[attr-defined]
        backend = self.backend
        if not geometry.is_circular:
            return problem.zeros()

        def slab(slices: slice) -> Array:
            return fbp(lambda views, rows: g[views, rows], geometry, "hann", backend=backend, slices=slices)

        image: Tensor
        if isinstance(H, TiledProjector):
            image = H.volume(slab if geometry.beam == "cone" else partial(_in_thin_slabs, slab))
        else:
            image = fbp(on_host(g), geometry, "hann", backend=backend)

        # FDK leaves the padding's slices empty, and a long object fills them.
        below, above = self.padded.margins[0]
        end = len(image) - above
        image[:below] = image[below]
        image[end:] = image[end - 1]
        return problem.constraint.project(self.H.to_device(image))

    def sample(self) -> "ScanInversion":
        """A few slices: those nearest to the middle that hold a good part of the object."""
        if self.geometry.grid.shape[0] <= _WORTH_SAMPLING_SLICES or not self.geometry.is_circular:
            return self
        first = self._first_sampled_slice()
        geometry, rows = self.geometry.slab(slice(first, first + _SAMPLE_SLICES))
        sample = replace(self, geometry=geometry, whole=self, first_slice=first)
        if isinstance(self.data, DiskArray):
            voxels = PaddedGrid.holding(geometry, self.padded.radius).voxel_count
            needed = FLOAT_BYTES * (_SAMPLE_IMAGES * voxels + _SAMPLE_SCANS * prod(geometry.shape))
            if needed > self.data.device.memory:
                return replace(sample, data=_rows_of(self.data, rows), weights=_rows_of(self.weights, rows))
            if not gpu_present():  # a cluster's GPUs are on its workers
                sample = replace(sample, backend="cpu")
        return replace(sample, data=self.data[:, rows], weights=self.weights[:, rows])

    def crop(self, f: Tensor) -> Tensor:
        return self.padded.crop(f)

    def image(self, f: Tensor) -> Tensor:
        return self.padded.crop(off_gpu(f)) * np.float32(self.scale)

    def _unscaled(self) -> Problem:
        data = self.H.to_device(_rows_of(self.data, self.padded.rows))
        weights = self.H.to_device(_rows_of(self.weights, self.padded.rows))
        return Problem(self.H, LeastSquares(data, weights))

    def _units_of(self, unscaled: Problem) -> Units:
        return self.whole.units if self.whole else super()._units_of(unscaled)

    def _views(self, most: int) -> range:
        return range(0, len(self.data), 1 + len(self.data) // most)

    def _first_sampled_slice(self) -> int:
        by_row = np.mean([self.data[view].std(axis=1) for view in self._views(_CONTRAST_VIEWS)], axis=0)
        rows = self.geometry.rows_of_slices().round().astype(int)
        by_slice = by_row[np.clip(rows, 0, self.geometry.rows - 1)]
        contrasts = np.convolve(by_slice, np.ones(_SAMPLE_SLICES), "valid")
        candidates = np.flatnonzero(contrasts >= _ENOUGH_CONTRAST * contrasts.max())
        middle = (len(contrasts) - 1) / 2
        return int(candidates[np.abs(candidates - middle).argmin()])

    def _load(self, path: Path) -> Tensor:
        grid = (self.whole or self).geometry.grid
        first = self.first_slice

        def read(slices: slice) -> Array:
            with reading(path):
                return volume_on(path, grid).read(slice(first + slices.start, first + slices.stop))

        if isinstance(self.H, TiledProjector):
            return self.H.volume(partial(self.padded.pad, read))
        return self.H.to_device(self.padded.pad(read, slice(0, self.padded.grid.shape[0])))


def _rows_of(data: Tensor, rows: slice) -> Tensor:
    """Unlike indexing, it leaves data on disk there."""
    views, all_rows, columns = data.shape
    count = rows.stop - rows.start
    if count == all_rows:
        return data
    return assembled(data, (views, count, columns), lambda span: data[span, rows])


def _in_thin_slabs(slab: Callable[[slice], Array], slices: slice) -> Array:
    """A parallel or fan beam's slices need all views at once, so they are made a few at a time."""
    starts = range(slices.start, slices.stop, GROUP)
    return np.concatenate([slab(slice(start, min(start + GROUP, slices.stop))) for start in starts])

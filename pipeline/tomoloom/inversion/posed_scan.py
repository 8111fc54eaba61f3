"""A CT scan, posed for the solvers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod
from pathlib import Path

import numpy as np

from tomoloom.arrays.disk import GROUP, DiskArray
from tomoloom.arrays.functions import Tensor, assembled, off_gpu, on_host
from tomoloom.base.types import Array
from tomoloom.inversion.field import Field
from tomoloom.inversion.posed import Posed, volume_on
from tomoloom.operators.backend import Backend, gpu_present, projector_for
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.projector import Projector
from tomoloom.operators.tiled import TiledProjector
from tomoloom.plugin.opening import reading
from tomoloom.plugin.prior import Domain
from tomoloom.solvers.data_terms import LeastSquares
from tomoloom.solvers.noise import noise_level
from tomoloom.solvers.problem import Problem

_SAMPLE_SLICES = 8
_SAMPLE_COPIES = 100  # of a sample's image and data, with room for any solver's trials


@dataclass(frozen=True)
class PosedScan(Posed):
    """If the data are on disk, then so is everything else of their size, and the operator works in tiles."""

    data: Tensor
    weights: Tensor
    geometry: Geometry
    backend: Backend
    slices: slice | None = None
    whole: "PosedScan | None" = None
    """For a sample of a scan, the scan. The two are scaled alike, so a weight means the same in both."""

    @cached_property
    def field(self) -> Field:
        return Field.around(self.geometry, self.data)

    @cached_property
    def H(self) -> Projector:
        if isinstance(self.data, DiskArray):
            return TiledProjector(self.field.geometry, partial(projector_for, backend=self.backend), self.data.device)
        return projector_for(self.field.geometry, self.backend)

    def unscaled(self) -> Problem:
        data, weights = (self.H.to_device(_rows(array, self.field.rows)) for array in (self.data, self.weights))
        return Problem(self.H, LeastSquares(data, weights))

    def units_of(self, unscaled: Problem) -> tuple[float, float]:
        return self.whole.units if self.whole else super().units_of(unscaled)

    @cached_property
    def noise(self) -> float:
        return noise_level(self.data, self.weights)

    def is_nonnegative(self) -> bool:
        """Attenuation is, unless the data say otherwise by being negative well beyond their noise."""
        data = self.data
        views, starts = range(0, len(data), 1 + len(data) // 16), np.arange(0, data.shape[2], 16)
        sums = np.array([np.add.reduceat(data[view], starts, axis=1) for view in views])
        return bool(np.percentile(sums, 1) > -0.2 * np.abs(sums).max())

    def sample(self) -> "PosedScan":
        """A few slices to try things on: those nearest to the middle that hold a good part of the object."""
        if self.geometry.grid.shape[0] <= 1.5 * _SAMPLE_SLICES or not self.geometry.is_circular:
            return self
        rows = self.geometry.rows_of_slices().round().astype(int)
        views = range(0, len(self.data), 1 + len(self.data) // 8)
        contrast = np.mean([self.data[view].std(axis=1) for view in views], axis=0)
        windows = np.convolve(contrast[np.clip(rows, 0, self.geometry.rows - 1)], np.ones(_SAMPLE_SLICES), "valid")
        rich = np.flatnonzero(windows >= 0.7 * windows.max())
        start = int(rich[np.abs(rich - (len(windows) - 1) / 2).argmin()])
        geometry, seen = self.geometry.slab(slices := slice(start, start + _SAMPLE_SLICES))
        part, backend = replace(self, geometry=geometry, slices=slices, whole=self), self.backend
        if isinstance(self.data, DiskArray):
            values = prod(Field.holding(geometry, self.field.radius).geometry.grid.shape) + prod(geometry.shape) // 4
            if 4 * _SAMPLE_COPIES * values > self.data.device.memory:
                return replace(part, data=_rows(self.data, seen), weights=_rows(self.weights, seen))
            backend = backend if gpu_present() else "cpu"  # a cluster's GPUs are on its workers
        return replace(part, data=self.data[:, seen], weights=self.weights[:, seen], backend=backend)

    def first_estimate(self, problem: Problem) -> Tensor:
        """A smooth filtered back-projection of a problem's data, where the geometry allows one."""
        from tomoloom.operators.analytic import fbp

        H, g, backend = problem.H, problem.data.g, self.backend
        geometry = H.geometry  # type: ignore[attr-defined]
        if not geometry.is_circular:
            return problem.zeros()

        def slab(slices: slice) -> Array:
            part, rows = geometry.slab(slices)
            return fbp(lambda views: g[views, rows], part, "hann", backend=backend)

        image: Tensor
        if isinstance(H, TiledProjector):
            image = H.volume(slab if geometry.beam == "cone" else partial(_thinly, slab))
        else:
            image = fbp(on_host(g), geometry, "hann", backend=backend)
        below, above = self.field.margins[0]  # FDK leaves these slices empty, and a long object fills them
        image[:below], image[len(image) - above :] = image[below], image[len(image) - above - 1]
        return problem.constraint.project(self.H.to_device(image))

    def domain(self) -> Domain:
        grid = self.field.geometry.grid
        return Domain(grid.shape, grid.voxel_mm, self.scale, self._load)

    def crop(self, f: Tensor) -> Tensor:
        return self.field.crop(f)

    def image(self, f: Tensor) -> Tensor:
        return self.field.crop(off_gpu(f)) * np.float32(self.scale)

    def _load(self, path: Path) -> Tensor:
        field, geometry, first = self.field, (self.whole or self).geometry, self.slices.start if self.slices else 0

        def read(slices: slice) -> Array:
            with reading(path):
                return volume_on(path, geometry).read(slice(first + slices.start, first + slices.stop))

        if isinstance(self.H, TiledProjector):
            return self.H.volume(partial(field.extend, read))
        return self.H.to_device(field.extend(read, slice(0, field.geometry.grid.shape[0])))


def _rows(data: Tensor, rows: slice) -> Tensor:
    if rows.stop - rows.start == data.shape[1]:
        return data
    return assembled(data, (len(data), rows.stop - rows.start, data.shape[2]), lambda views: data[views, rows])


def _thinly(slab: Callable[[slice], Array], slices: slice) -> Array:
    """A level beam's slices need all views at once, so they are made a few at a time."""
    starts = range(slices.start, slices.stop, GROUP)
    return np.concatenate([slab(slice(start, min(start + GROUP, slices.stop))) for start in starts])

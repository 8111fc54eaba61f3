"""The defects of missing material, with what the drawing's values need to know of each."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tomoloom import Array, Grid, Scene, grid_of
from tomoloom_plugins.measure.phase import dimensions_of
from tomoloom_plugins.measure.sizes.kinds import PORE


class Bounded(NamedTuple):
    """For each defect, a value and the ends of its 90% interval."""

    value: Array
    low: Array
    high: Array


@dataclass(frozen=True)
class Voids:
    """The first rows of the defect table. Lengths are in mm, and places are z, y and x from the first voxel."""

    grid: Grid
    runs: Array
    """Rows of z, y and the ends along x, sorted by defect."""
    starts: Array
    """The first run of each defect, and then the number of runs."""
    length: Bounded
    volume: Bounded
    is_sure: Array
    is_pore: Array
    may_be_two: Array
    body: Array

    def __len__(self) -> int:
        return len(self.starts) - 1

    @classmethod
    def of(cls, scene: Scene) -> Self:
        least, most, smallest, largest, is_sure, may_be_two = scene["void_bounds"].values.T
        table = {name: column[: len(least)] for name, column in scene.table("defect").items()}
        runs = scene["numbered_runs"].values
        runs = runs[np.lexsort(runs[:, [2, 1, 0, 4]].T)]
        starts = np.searchsorted(runs[:, 4], np.arange(1, len(least) + 2))
        return cls(
            grid_of(scene["labels"]),
            np.ascontiguousarray(runs[: starts[-1], :4], np.int32),
            starts,
            Bounded(table["largest_diameter_mm"], least, most),
            Bounded(np.maximum(table["volume_mm3"], 0), smallest, largest),
            is_sure > 0,
            table["kind"] == PORE,
            may_be_two > 0,
            table["body"].astype(int) - 1,
        )

    @cached_property
    def owners(self) -> Array:
        """The defect of each run."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    @cached_property
    def voxels(self) -> Array:
        """How many of them each has marked."""
        return np.bincount(self.owners, self._run_lengths, len(self))

    @cached_property
    def centers(self) -> Array:
        return np.column_stack([self._mean(column) for column in self._run_middles.T])

    @cached_property
    def middle_voxels(self) -> Array:
        """The indices of a voxel near each one's center. A curved crack's center is none of its own."""
        places = self.runs[:, :3].copy()
        center_x = np.rint(self.centers[self.owners, 2] / self.grid.voxel_mm[2])
        places[:, 2] = np.clip(center_x, self.runs[:, 2], self.runs[:, 3] - 1)
        distances = np.linalg.norm(places * self.grid.voxel_mm - self.centers[self.owners], axis=1)
        return places[np.lexsort([distances, self.owners])[self.starts[:-1]]]

    @cached_property
    def shapes(self) -> Array:
        """The matrix S of an ellipsoid like each, which reaches the root of n'Sn along a direction n.

        A pore's is shrunk to the pore's volume, since blur marks more. Other kinds are spread over all their marks.
        """
        offsets = self._run_middles - self.centers[self.owners]
        covariance = np.empty((len(self), 3, 3))
        for one, other in np.ndindex(3, 3):
            covariance[:, one, other] = self._mean(offsets[:, one] * offsets[:, other])
        height, depth, width = self.grid.voxel_mm
        covariance[:, 0, 0] += height**2 / 12
        covariance[:, 1, 1] += depth**2 / 12
        covariance[:, 2, 2] += self._mean((width * self._run_lengths) ** 2 / 12)
        shapes = 5 * covariance  # a ball's variance is a fifth of its squared radius
        if dimensions_of(self.grid.shape) == 2:
            return shapes
        own_volume = 4 / 3 * np.pi * np.sqrt(np.linalg.det(shapes))
        filling = np.minimum(self.volume.value / (self.voxels * np.prod(self.grid.voxel_mm)), 1)
        shrinking = np.where(self.is_pore, np.maximum(filling, self.volume.value / own_volume), 1)
        return shapes * np.maximum(shrinking, 1e-3)[:, None, None] ** (2 / 3)

    @property
    def _run_lengths(self) -> Array:
        return (self.runs[:, 3] - self.runs[:, 2]).astype(float)

    @cached_property
    def _run_middles(self) -> Array:
        return np.c_[self.runs[:, :2], (self.runs[:, 2] + self.runs[:, 3] - 1) / 2] * self.grid.voxel_mm

    def _mean(self, of_runs: Array) -> Array:
        return np.bincount(self.owners, of_runs * self._run_lengths, len(self)) / self.voxels

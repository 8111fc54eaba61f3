"""Finds a part's surface in an image, to a fraction of a voxel, along the normals of a surface that lies near it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tomoloom.base.jit import kernel
from tomoloom.base.types import Array
from tomoloom.operators.geometry import Grid

# These were set on seeds under 1000 of benchmarks/nominal.py.
_STEP = 0.5  # voxels between the values of a profile
_FIRST_REACH = 1.5  # voxels, within which nearly all edges are found
_LEVEL_FROM = 2.0  # standard deviations of the blur, from an edge to where its levels are read
_LEVEL_TO = 3.6
_FURTHER_ON = 5.6
_LEAST_BLUR = 0.7  # voxels: that of the interpolation and of the sharpest reconstruction
_OTHER_FACE = 0.25  # of the contrast: so much further on, the level has turned back, as in a thin wall
_LEAST_STEP = 0.2  # of the contrast


class Edges(NamedTuple):
    """Each has an entry for each probe."""

    offsets: Array
    """Along the normal, in mm. NaN where there is no edge."""
    slopes: Array
    """How fast the image falls there, in 1/mm, as a share of the local contrast."""
    cosines: Array
    """Between the normal and the image's own."""


@dataclass(frozen=True)
class Gray:
    """An image that is about 1 in the material and 0 in the air."""

    values: Array
    grid: Grid

    @property
    def voxel(self) -> float:
        return max(self.grid.voxel_mm)

    def profiles(self, points: Array, directions: Array, distances: Array) -> Array:
        """A row for each point, at these distances along its direction. Beyond the grid, the image goes on."""
        size = np.array(self.grid.voxel_mm[::-1])
        lines = np.empty((len(points), 6), np.float32)
        lines[:, :3] = (points - self.grid.corners[0]) / size
        lines[:, 3:] = directions / size
        values = np.empty((len(points), len(distances)), np.float32)
        _interpolate(self.values, lines, np.asarray(distances, np.float32), values)
        return values

    def crossings(self, points: Array, normals: Array, reach: float, half: Array | float = 0.5) -> Array:
        """The offset along each normal to the nearest place where the image falls through `half`, or NaN."""
        half = np.broadcast_to(half, len(points))
        near = min(reach, _FIRST_REACH * self.voxel)
        distances = self._steps(near)
        offsets = _nearest_fall(self.profiles(points, normals, distances), distances, half)
        if reach > near and (lost := np.isnan(offsets)).any():
            distances = self._steps(reach)
            offsets[lost] = _nearest_fall(self.profiles(points[lost], normals[lost], distances), distances, half[lost])
        return offsets

    def edges(self, points: Array, normals: Array, reach: float, blur: float, ground: Array | float = 0) -> Edges:
        """Where the image is halfway between its own levels on both sides, which shading and streaks do not move.

        `blur` is in voxels, and `ground` is the level that is expected outside.
        """
        rough = self.crossings(points, normals, reach, (1 + ground) / 2)
        on_edge = points + np.nan_to_num(rough)[:, None] * normals
        away = max(blur, _LEAST_BLUR) * self.voxel * np.array([*np.linspace(_LEVEL_FROM, _LEVEL_TO, 3), _FURTHER_ON])
        inner = _level(self.profiles(on_edge, normals, -away), 1)
        outer = -_level(-self.profiles(on_edge, normals, away), -ground)
        offsets = rough + self.crossings(on_edge, normals, _FIRST_REACH * self.voxel, (inner + outer) / 2)
        offsets[inner - outer < _LEAST_STEP] = np.nan

        fall = -self.gradients(points + np.nan_to_num(offsets)[:, None] * normals)
        along = np.einsum("ij,ij->i", fall, normals)
        steepest = np.maximum(np.linalg.norm(fall, axis=1), 1e-30)
        return Edges(offsets, along / np.maximum(inner - outer, _LEAST_STEP), along / steepest)

    def gradients(self, points: Array) -> Array:
        """In 1/mm, over one voxel."""
        ends = self.voxel * np.array([-0.5, 0.5])
        return np.hstack([np.diff(self.profiles(points, axis, ends)) for axis in np.eye(3)]) / self.voxel

    def _steps(self, reach: float) -> Array:
        count = int(np.ceil(reach / (_STEP * self.voxel) - 1e-6))
        return _STEP * self.voxel * np.arange(-count, count + 1)


def _level(profiles: Array, expected: Array | float) -> Array:
    """The highest of the first columns. If the last shows that it is only the crest of a thin wall, it is too low."""
    crest = np.maximum.reduce(list(profiles.T[:-1]))
    return np.where(profiles[:, -1] < crest - _OTHER_FACE, np.maximum(crest, expected), crest)


def _nearest_fall(profiles: Array, distances: Array, half: Array) -> Array:
    offsets = np.full(len(profiles), np.nan)
    for step in np.argsort(-np.abs(distances[:-1] + distances[1:])):
        before = profiles[:, step]
        after = profiles[:, step + 1]
        rows = np.flatnonzero((before >= half) & (after < half))
        share = (before[rows] - half[rows]) / (before[rows] - after[rows])
        offsets[rows] = distances[step] + share * (distances[step + 1] - distances[step])
    return offsets


@kernel
def _interpolate(image: Array, lines: Array, distances: Array, values: Array) -> None:
    """Trilinearly. `lines` have a start and a direction, as indices x, y and z."""
    depth, height, width = image.shape
    for line in range(len(lines)):
        for step in range(len(distances)):
            x = min(max(lines[line, 0] + distances[step] * lines[line, 3], 0), width - 1)
            y = min(max(lines[line, 1] + distances[step] * lines[line, 4], 0), height - 1)
            z = min(max(lines[line, 2] + distances[step] * lines[line, 5], 0), depth - 1)
            left = min(int(x), width - 2)
            back = min(int(y), height - 2)
            below = min(int(z), depth - 2)
            value = 0.0
            for up in range(2):
                for front in range(2):
                    first = image[below + up, back + front, left]
                    in_row = first + (x - left) * (image[below + up, back + front, left + 1] - first)
                    value += in_row * (1 - abs(y - back - front)) * (1 - abs(z - below - up))
            values[line, step] = value

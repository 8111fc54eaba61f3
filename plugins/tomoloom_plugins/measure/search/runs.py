"""Connected voxels, as runs along x.

Each slab numbers its own pieces. The runs on the slabs' faces then tell which pieces are one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tomoloom import Array, kernel
from tomoloom.arrays import components

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Runs:
    places: Array
    """Rows of z, y, the first x and the x after the last."""
    pieces: Array
    """That of each run, from 0."""
    count: int
    """Of the pieces."""

    @classmethod
    def of(cls, marks: Array, low: int, high: int, first_slice: int, shape: Shape, through_edges: bool = False) -> Self:
        """Of the marks from `low` to `high`, in some slices of a volume of this shape."""
        places = _runs(marks, low, high, first_slice)
        pieces = components(*_keys(places, shape), _offsets(shape, through_edges))
        return cls(places, pieces.astype(np.int32), int(pieces.max(initial=-1)) + 1)

    def picked(self, chosen: Array) -> "Runs":
        return Runs(self.places[chosen], self.pieces[chosen], self.count)

    def on_faces_of(self, slab: slice) -> "Runs":
        return self.picked(np.isin(self.places[:, 0], (slab.start, slab.stop - 1)))

    def borders(self, shape: Shape) -> Array:
        """For each piece, whether it touches each of the volume's six faces: the low and the high one of z, y and x."""
        z, y, start, stop = self.places.T
        touches = [z == 0, z == shape[0] - 1, y == 0, y == shape[1] - 1, start == 0, stop == shape[2]]
        return np.column_stack([np.bincount(self.pieces[some], minlength=self.count) > 0 for some in touches])


def wholes(faces: list[Runs], shape: Shape, through_edges: bool = False) -> Array:
    """From the runs on the faces of consecutive slabs: the whole that each of their pieces is part of, from 0."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    firsts = np.cumsum([0, *(runs.count for runs in faces)])
    pieces = np.concatenate([runs.pieces + first for runs, first in zip(faces, firsts, strict=False)])
    places = np.concatenate([runs.places for runs in faces])
    touching = components(*_keys(places, shape), _offsets(shape, through_edges))
    size = firsts[-1] + touching.max(initial=-1) + 1
    links = coo_array((np.ones(len(pieces), bool), (pieces, firsts[-1] + touching)), (size, size))
    return connected_components(links, directed=False)[1][: firsts[-1]] if size else np.zeros(0, int)


def _offsets(shape: Shape, through_edges: bool) -> Array:
    """From a voxel to its later neighbors in other rows."""
    row = shape[2] + 1
    plane = (shape[1] + 1) * row
    slanted = [row - 1, row + 1, plane - 1, plane + 1, plane - row, plane + row] if through_edges else []
    return np.array([row, plane, *slanted])


def _keys(places: Array, shape: Shape) -> tuple[Array, Array]:
    """The starts and stops in a flattened volume that has a spare voxel after each row, and a spare row."""
    line = (places[:, 0].astype(np.int64) * (shape[1] + 1) + places[:, 1]) * (shape[2] + 1)
    return line + places[:, 2], line + places[:, 3]


@kernel
def _runs(marks: Array, low: int, high: int, first_slice: int) -> Array:
    nz, ny, nx = marks.shape
    inside = np.zeros(nx + 2, np.uint8)
    changes = np.zeros((nz, ny), np.int32)
    for z in range(nz):
        for y in range(ny):
            row = marks[z, y]
            for x in range(nx):
                inside[x + 1] = (row[x] >= low) & (row[x] <= high)
            count = 0
            for x in range(nx + 1):
                count += inside[x] ^ inside[x + 1]
            changes[z, y] = count
    places = np.empty((changes.sum() // 2, 4), np.int32)
    count = 0
    for z in range(nz):
        for y in range(ny):
            row = marks[z, y]
            x = 0
            for _ in range(changes[z, y] // 2):
                while not low <= row[x] <= high:
                    x += 1
                start = x
                while x < nx and low <= row[x] <= high:
                    x += 1
                places[count, 0] = first_slice + z
                places[count, 1] = y
                places[count, 2] = start
                places[count, 3] = x
                count += 1
    return places


@kernel
def fill(volume: Array, places: Array, first_slice: int, values: Array) -> None:
    """Gives the voxels of each run its value."""
    for run, (z, y, start, stop) in enumerate(places):
        volume[z - first_slice, y, start:stop] = values[run]


@kernel
def holds(marks: Array, places: Array, first_slice: int, mark: int) -> Array:
    """For each run, whether one of its voxels has this mark."""
    found = np.zeros(len(places), np.bool_)
    for run, (z, y, start, stop) in enumerate(places):
        for x in range(start, stop):
            if marks[z - first_slice, y, x] == mark:
                found[run] = True
                break
    return found

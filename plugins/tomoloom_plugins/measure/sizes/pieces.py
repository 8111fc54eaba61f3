"""What one block sees of each defect, in a form that adds up over the blocks."""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from tomoloom import Array, Grid
from tomoloom_plugins.measure.phase import dimensions_of
from tomoloom_plugins.measure.search.runs import Runs, wholes
from tomoloom_plugins.measure.sizes import counting
from tomoloom_plugins.measure.sizes.volumes import SURFACE_PER_FACE

_POINT_SPACING = 6  # voxels between the points that stand for a run
_SPIRAL_DIRECTIONS = 149  # so dense that an extent is within 1% of the largest
_PAIRS = list(combinations_with_replacement(range(3), 2))


@dataclass(frozen=True)
class Pieces:
    sums: dict[str, Array]
    """Each has a row for each piece, and the rows of a defect's pieces add up."""
    widths: Array
    """Between the outermost voxels' centers: along z, y and x, and the greatest in any direction."""
    points: Array
    """The voxel indices of some points of the pieces."""
    owners: Array
    """The piece of each point."""
    faces: Runs | None = None
    """The runs on the block's faces."""
    reaches: Array | None = None
    """For the pieces that have such runs, their ends along each direction."""

    def __len__(self) -> int:
        return len(self.widths)

    @classmethod
    def of(cls, runs: Runs, marks: Array, first_slice: int, block: slice, grid: Grid, stride: int) -> Self:
        """What the marks alone tell. Points are kept in every `stride`-th row and slice."""
        by_mark, faces = counting.marks_and_faces(marks, first_slice, runs.places, runs.pieces, runs.count)
        sums = {
            "marks": by_mark,
            "faces": faces,
            "borders": runs.borders(grid.shape).astype(np.int32),
            **_moments(runs),
        }
        on_faces = runs.on_faces_of(block)
        continues = np.bincount(on_faces.pieces, minlength=runs.count) > 0
        order = np.argsort(runs.pieces, kind="stable")
        ends = np.searchsorted(runs.pieces[order], np.arange(runs.count + 1))
        reaches, widths = counting.reaches(runs.places, order, ends, directions(grid), continues)
        points, owners = _points(runs.picked((runs.places[:, :2] % stride == 0).all(axis=1)))
        return cls(sums, widths, points, owners, on_faces, reaches)

    def with_sums(self, **more: Array) -> Self:
        return replace(self, sums=self.sums | more)

    @classmethod
    def joined(cls, blocks: list[Self], shape: tuple[int, ...], through_edges: bool = False) -> tuple[Self, Array]:
        """The whole defects, and the one that each of the blocks' pieces is part of."""
        faces = [block.faces for block in blocks if block.faces]
        whole = wholes(faces, shape, through_edges)
        count = whole.max(initial=-1) + 1
        sums = {}
        for name, first in blocks[0].sums.items():
            sums[name] = np.zeros((count, *first.shape[1:]), first.dtype)
            np.add.at(sums[name], whole, np.concatenate([block.sums[name] for block in blocks]))

        widths = np.zeros((count, 4), np.float32)
        widths[whole] = np.concatenate([block.widths for block in blocks])
        firsts = np.cumsum([0, *map(len, blocks)])
        continued = np.concatenate([np.unique(runs.pieces) + first for runs, first in zip(faces, firsts, strict=False)])
        if len(continued):
            order = np.argsort(whole[continued], kind="stable")
            names, starts = np.unique(whole[continued][order], return_index=True)
            reaches = np.concatenate([block.reaches for block in blocks if block.reaches is not None])[order]
            spans = np.maximum.reduceat(reaches[:, 1], starts) - np.minimum.reduceat(reaches[:, 0], starts)
            widths[names] = np.c_[spans[:, :3], spans.max(axis=1)]

        owners = np.concatenate([whole[block.owners + first] for block, first in zip(blocks, firsts, strict=False)])
        return cls(sums, widths, np.concatenate([block.points for block in blocks]), owners), whole

    @property
    def voxels(self) -> Array:
        return self.sums["marks"].sum(axis=1)

    @property
    def area(self) -> Array:
        """Of its surface toward the material, in voxels."""
        return SURFACE_PER_FACE * self.sums["faces"][:, :3].sum(axis=1)

    @property
    def bodies(self) -> Array:
        """The one that most of it lies in."""
        return np.rint(self.sums["body"] / self.voxels).astype(int)

    @property
    def centers(self) -> Array:
        """As voxel indices."""
        return self.sums["first"] / self.voxels[:, None]

    def borders(self, grid: Grid) -> Array:
        """(piece, axis, end): whether it touches that face of the volume. A cut has no faces along z."""
        return self.sums["borders"].reshape(-1, 3, 2)[:, -dimensions_of(grid.shape) :] > 0

    def axes(self, grid: Grid) -> Array:
        """The standard deviation of each piece along its principal axes, in voxels, the least first. A cut has two."""
        covariance = np.zeros((len(self), 3, 3))
        for column, (one, other) in enumerate(_PAIRS):
            product = self.sums["second"][:, column] / self.voxels - self.centers[:, one] * self.centers[:, other]
            covariance[:, other, one] = product
        within_a_voxel = 1 / 12
        variances = np.linalg.eigvalsh(covariance)[:, -dimensions_of(grid.shape) :]
        return np.sqrt(np.maximum(variances, 0) + within_a_voxel)

    def points_of(self, rows: Array) -> tuple[Array, Array]:
        """The points of these pieces, and the place of each one's piece among them, rising. Each has at least one."""
        place = np.full(len(self), -1)
        place[rows] = np.arange(len(rows))
        owners = place[self.owners]
        lacking = np.setdiff1d(np.arange(len(rows)), owners)
        points = np.r_[self.points[owners >= 0], np.rint(self.centers[rows[lacking]]).astype(np.int16)]
        owners = np.r_[owners[owners >= 0], lacking]
        order = np.argsort(owners, kind="stable")
        return points[order], owners[order]


def _moments(runs: Runs) -> dict[str, Array]:
    """The sums of the voxels' indices, and of their products. They are whole numbers, so no order changes them."""
    z, y, start, stop = runs.places.T.astype(float)
    length = stop - start
    middles = [z, y, (start + stop - 1) / 2]
    products = [length * middles[one] * middles[other] for one, other in _PAIRS]
    products[-1] += length * (length**2 - 1) / 12

    def by_piece(columns: list[Array]) -> Array:
        return np.column_stack([np.bincount(runs.pieces, column, runs.count) for column in columns]).astype(float)

    return {"first": by_piece([length * middle for middle in middles]), "second": by_piece(products)}


def _points(runs: Runs) -> tuple[Array, Array]:
    """The ends of each run, and evenly spaced points between them."""
    steps = runs.places[:, 3] - runs.places[:, 2] - 1
    counts = np.ceil(steps / _POINT_SPACING).astype(int) + 1
    run = np.repeat(np.arange(len(counts)), counts)
    number = np.arange(len(run)) - (np.cumsum(counts) - counts)[run]
    points = runs.places[run, :3].astype(np.int16)
    points[:, 2] += np.rint(steps[run] * number / np.maximum(counts - 1, 1)[run]).astype(np.int16)
    return points, runs.pieces[run]


def directions(grid: Grid) -> Array:
    """Columns in the grid's unit for each voxel: the axes, and a golden spiral over the half sphere."""
    height = (np.arange(_SPIRAL_DIRECTIONS) + 0.5) / _SPIRAL_DIRECTIONS
    turn = np.arange(_SPIRAL_DIRECTIONS) * np.pi * (3 - np.sqrt(5))
    across = np.sqrt(1 - height**2)
    units = np.r_[np.eye(3), np.c_[height, across * np.sin(turn), across * np.cos(turn)]]
    return np.ascontiguousarray((units * grid.voxel_mm).T, np.float32)

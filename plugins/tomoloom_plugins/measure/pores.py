"""Connected voids, found as runs along x. Voxels connect through their faces.

A closed pore is a void that does not reach the volume's border. An open one is a wide stretch of the outside that
only a neck joins to the rest; so wide stretches have runs of their own, inside those of their void.

A block finishes the pores that lie wholly inside it, and hands on only the runs that may continue in the next.
"""

from dataclasses import dataclass

import numpy as np

from tomoloom import Array, Grid
from tomoloom.arrays import components, runs_in
from tomoloom_plugins.measure import kernels
from tomoloom_plugins.measure.contrast import dimensions_of

_FLAGS = [("wide", "?"), ("outside", "?"), ("exposed", "?"), ("region", "u1")]
RUN = np.dtype([("z", "i2"), ("y", "i2"), ("start", "u2"), ("stop", "u2"), ("piece", "i4"), *_FLAGS])
"""A piece is what one block sees of a void or of a wide stretch; 0 is none. `exposed`: its void is outside."""
Table = dict[str, Array]
_SPACING = 6  # voxels between the points that stand for a run


@dataclass(frozen=True)
class Pores:
    table: Table
    points: Array
    """The voxel indices of some points of each pore in turn, `table["points"]` of them."""
    outside: Array
    """The sums over the outside."""
    surface: Array
    """Some of the outside's voxels that touch the material."""


@dataclass(frozen=True)
class Pieces:
    runs: Array
    sums: Array
    """A row for each piece."""
    surface: Array
    """Rows of z, y, x and the piece."""


def runs_of(marks: Array, first_slice: int, shape: tuple[int, int, int]) -> Array:
    """Each with its piece."""
    nz, ny, nx = shape
    both = []
    for wide, least in enumerate([kernels.FAINT, kernels.WIDE]):
        padded = np.zeros((len(marks) * ny + 1, nx + 1), bool)
        padded[1:, :-1] = marks.reshape(-1, nx) >= least
        starts, stops = runs_in(padded)
        runs, line = np.zeros(len(starts), RUN), starts // (nx + 1)
        runs["z"], runs["y"] = np.divmod(first_slice * ny + line - 1, ny)
        runs["start"], runs["stop"] = starts - line * (nx + 1), stops - line * (nx + 1)
        runs["outside"] = (runs["start"] == 0) | (runs["stop"] == nx) | (runs["y"] == 0) | (runs["y"] == ny - 1)
        if dimensions_of(shape) == 3:
            runs["outside"] |= (runs["z"] == 0) | (runs["z"] == nz - 1)
        runs["wide"] = wide
        both.append(runs)
    return _connected(np.concatenate(both), shape)


def in_block(pieces: Pieces, block: slice, grid: Grid) -> tuple[Pores, Pieces]:
    """What is finished, and what is not."""
    runs = pieces.runs
    pore = _pore_of(runs, runs["piece"], grid.shape)
    on_face = (runs["z"] == block.start) | (runs["z"] == block.stop - 1)
    continues = (np.bincount(pore, on_face)[pore] > 0) & ~runs["outside"]
    is_kept = np.zeros(len(pieces.sums), bool)
    is_kept[runs["piece"][continues]] = True
    is_kept[0], number = True, np.cumsum(is_kept) * is_kept
    # Of the outside, only the runs on the block's faces still matter.
    kept, surface = runs[continues | on_face], pieces.surface[is_kept[pieces.surface[:, 3]]]
    kept["piece"], surface[:, 3] = number[kept["piece"]], number[surface[:, 3]]
    return _finish(pieces, runs[~continues], pore[~continues], grid), Pieces(kept, pieces.sums[is_kept], surface)


def joined(blocks: list[tuple[Pores, Pieces]], grid: Grid) -> Pores:
    finished, unfinished = zip(*blocks, strict=True)
    firsts = np.cumsum([0, *(len(block.sums) for block in unfinished)])
    runs = np.concatenate([block.runs for block in unfinished])
    runs["piece"] += np.repeat(firsts[:-1], [len(block.runs) for block in unfinished]) * (runs["piece"] > 0)
    runs = runs[np.argsort(runs["wide"], kind="stable")]
    whole = _connected(runs.copy(), grid.shape)
    pore, whole["piece"] = _pore_of(whole, whole["piece"].copy(), grid.shape), runs["piece"]
    surfaces = [
        block.surface + np.array([0, 0, 0, first], np.int32) for block, first in zip(unfinished, firsts, strict=False)
    ]
    pieces = Pieces(whole, np.concatenate([block.sums for block in unfinished]), np.concatenate(surfaces))
    parts = [*finished, _finish(pieces, whole, pore, grid)]
    return Pores(
        {name: np.concatenate([part.table[name] for part in parts]) for name in parts[0].table},
        np.concatenate([part.points for part in parts]),
        np.sum([part.outside for part in parts], axis=0),
        np.concatenate([part.surface for part in parts]),
    )


def _keys(runs: Array, shape: tuple[int, int, int]) -> tuple[Array, Array]:
    line = (runs["z"].astype(np.int64) * (shape[1] + 1) + runs["y"]) * (shape[2] + 1)
    return line + runs["start"], line + runs["stop"]


def _connected(runs: Array, shape: tuple[int, int, int]) -> Array:
    """Numbers the pieces and completes the flags. The wide runs come last."""
    narrow, wide = np.split(runs, [np.count_nonzero(~runs["wide"])])
    for some in (narrow, wide):
        piece = components(*_keys(some, shape), np.array([1, shape[1] + 1]) * (shape[2] + 1))
        some["piece"] = piece + 1 + (narrow["piece"].max(initial=0) if some is wide else 0)
        some["outside"] = np.bincount(piece, some["outside"])[piece] > 0
    narrow["exposed"] = narrow["outside"]
    wide["exposed"] |= narrow["outside"][_parents(narrow, wide, shape)] if len(narrow) else True
    return runs


def _parents(narrow: Array, wide: Array, shape: tuple[int, int, int]) -> Array:
    """The run that holds each wide one. If that is outside, it may have been dropped."""
    return np.searchsorted(_keys(narrow, shape)[0], _keys(wide, shape)[0], "right") - 1


def _pore_of(runs: Array, piece: Array, shape: tuple[int, int, int]) -> Array:
    """A wide stretch is part of its void, unless that is outside."""
    pore, inner = piece.copy(), runs["wide"] & ~runs["exposed"]
    pore[inner] = piece[_parents(runs[~runs["wide"]], runs[inner], shape)]
    return pore


def _finish(pieces: Pieces, runs: Array, pore: Array, grid: Grid) -> Pores:
    inside = ~runs["outside"]
    names, pore = np.unique(pore[inside], return_inverse=True)
    row = np.full(len(pieces.sums), len(names) + 1)  # after the pores come the outside, then all that is unfinished
    row[runs["piece"][~inside]], row[runs["piece"][inside]], row[0] = len(names), pore, len(names) + 1
    sums = np.zeros((len(names) + 2, pieces.sums.shape[1]))
    np.add.at(sums, row, pieces.sums)
    runs = runs[inside]
    own = np.flatnonzero(runs["wide"] == runs["exposed"])
    own = own[np.argsort(pore[own], kind="stable")]
    table, points = _shapes(runs[own], np.searchsorted(pore[own], np.arange(len(names) + 1)), grid)
    surface = pieces.surface[row[pieces.surface[:, 3]] == len(names), :3]
    return Pores({**table, "sums": sums[:-2]}, points, sums[-2], surface.astype(np.int16))


def _shapes(runs: Array, ends: Array, grid: Grid) -> tuple[Table, Array]:
    """What the voxels alone tell. Each pore's runs lie between two of the `ends`."""
    firsts, counts, voxel = ends[:-1], np.diff(ends), np.array(grid.voxel_mm)
    length = runs["stop"].astype(np.int64) - runs["start"]
    starts = np.c_[runs["z"], runs["y"], runs["start"]].astype(float)
    along = np.c_[np.zeros((len(runs), 2)), length - 1]
    voxels = np.add.reduceat(length, firsts)
    centers = np.add.reduceat((starts + along / 2) * length[:, None], firsts) / voxels[:, None]

    # The largest diameter is the widest extent of the voxels' centers, and at least the box around the voxels.
    directions = _directions() * voxel
    margins = np.r_[voxel * (np.array(grid.shape) > 1), np.zeros(len(directions) - 3)]
    tips = np.stack([starts, starts + along], axis=1).reshape(-1, 3)
    diameter = kernels.widths(tips, 2 * ends, np.ascontiguousarray(directions.T), margins)

    # Points along the runs stand for the pore; of a large one, only along some.
    every = np.repeat(np.ceil(np.sqrt(counts) / 16).astype(int), counts)
    per_run = (-(-(length - 1) // _SPACING) + 1) * ((np.arange(len(runs)) - np.repeat(firsts, counts)) % every == 0)
    run = np.repeat(np.arange(len(runs)), per_run)
    share = (np.arange(len(run)) - (np.cumsum(per_run) - per_run)[run]) / np.maximum(per_run - 1, 1)[run]
    table = {
        "voxels": voxels,
        "extent": diameter,
        "center": centers,
        "open": runs["exposed"][firsts],
        "region": runs["region"][firsts + counts // 2],
        "points": np.add.reduceat(per_run, firsts),
    }
    points = starts.astype(np.int16)[run]
    points[:, 2] = np.rint(points[:, 2] + (length - 1)[run] * share)
    return table, points


def _directions(count: int = 149) -> Array:
    """The axes, and a spiral over the half sphere, so dense that an extent is within 1% of the largest."""
    height, turn = (np.arange(count) + 0.5) / count, np.arange(count) * np.pi * (3 - np.sqrt(5))
    across = np.sqrt(1 - height**2)
    return np.r_[np.eye(3), np.c_[height, across * np.sin(turn), across * np.cos(turn)]]

"""Connected voids, found as runs along x. Voxels connect through their faces.

A block finishes the pores that lie wholly inside it, and hands on only the runs that may continue in the next.
"""

from dataclasses import dataclass

import numpy as np

from tomoloom import Array
from tomoloom.operators.geometry import Grid

RUN = np.dtype([("z", "i4"), ("y", "i4"), ("start", "i4"), ("stop", "i4"), ("outside", "?")])
Table = dict[str, Array]


@dataclass(frozen=True)
class Found:
    pores: Table
    unfinished: Array


def in_block(void: Array, first_slice: int, grid: Grid) -> Found:
    runs = _runs(void, first_slice, grid.shape)
    owner, outside = _connect(runs, grid.shape)
    on_face = (runs["z"] == first_slice) | (runs["z"] == first_slice + len(void) - 1)
    continues = np.bincount(owner, on_face)[owner] > 0
    runs["outside"] = outside
    done = ~continues & ~outside
    # Of the outside, only the runs on the block's faces still matter.
    return Found(_measure(runs[done], owner[done], grid), runs[np.where(outside, on_face, continues)])


def joined(blocks: list[Found], grid: Grid) -> Table:
    """All enclosed pores, the largest first."""
    runs = np.concatenate([block.unfinished for block in blocks])
    owner, outside = _connect(runs, grid.shape)
    tables = [*(block.pores for block in blocks), _measure(runs[~outside], owner[~outside], grid)]
    table = {name: np.concatenate([part[name] for part in tables]) for name in tables[0]}
    order = np.lexsort([table["x"].round(9), table["y"].round(9), table["z"].round(9), -table["voxels"]])
    return {name: column[order] for name, column in table.items()}


def _runs(void: Array, first_slice: int, shape: tuple[int, int, int]) -> Array:
    nz, ny, nx = shape
    line, x = np.divmod(np.flatnonzero(np.diff(void, prepend=False, append=False)), nx + 1)
    runs = np.zeros(len(x) // 2, RUN)
    runs["z"], runs["y"], runs["start"], runs["stop"] = (first_slice + line[::2] // ny, line[::2] % ny, x[::2], x[1::2])
    runs["outside"] = (runs["start"] == 0) | (runs["stop"] == nx) | (runs["y"] == 0) | (runs["y"] == ny - 1)
    if nz > 2:  # one or two slices are a cut through the part, and have no inside along z
        runs["outside"] |= (runs["z"] == 0) | (runs["z"] == nz - 1)
    return runs


def _connect(runs: Array, shape: tuple[int, int, int]) -> tuple[Array, Array]:
    """Each run's component, and whether that reaches the outside."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    row, plane = shape[2] + 1, (shape[2] + 1) * (shape[1] + 1)
    line = runs["z"].astype(np.int64) * plane + runs["y"].astype(np.int64) * row
    starts, stops, pairs = line + runs["start"], line + runs["stop"], []
    for offset in (row, plane):
        first = np.searchsorted(stops, starts + offset, "right")
        count = np.searchsorted(starts, stops + offset, "left") - first
        these = np.repeat(np.arange(len(runs)), count)
        pairs.append((these, np.arange(len(these)) + (first - np.cumsum(count) + count)[these]))
    these, those = np.concatenate(pairs, axis=1)
    graph = coo_array((np.ones(len(these), bool), (these, those)), shape=(len(runs), len(runs)))
    owner = connected_components(graph, directed=False)[1]
    return owner, np.bincount(owner, runs["outside"])[owner] > 0


def _measure(runs: Array, owner: Array, grid: Grid) -> Table:
    order = np.argsort(owner, kind="stable")
    runs, firsts = runs[order], np.flatnonzero(np.diff(owner[order], prepend=-1))
    length = (runs["stop"] - runs["start"]).astype(np.int64)
    middles = np.array([runs["z"], runs["y"], (runs["start"] + runs["stop"] - 1) / 2])
    voxels, voxel = np.add.reduceat(length, firsts), np.array(grid.voxel_mm)
    centers = np.add.reduceat(middles * length, firsts, axis=1) / voxels * voxel[:, None] + grid.corners[0, ::-1, None]

    # The largest diameter is the widest extent of the voxels' centers, and at least the box around the voxels.
    diameter = np.zeros(len(firsts))
    for direction in _directions() if len(runs) else ():
        step = direction * voxel
        along, half = step @ middles, abs(step[2]) * (length - 1) / 2
        extent = np.maximum.reduceat(along + half, firsts) - np.minimum.reduceat(along - half, firsts)
        is_axis = direction.max() == 1 and grid.shape[direction.argmax()] > 1
        np.maximum(diameter, extent + is_axis * step.max(), out=diameter)
    return {"voxels": voxels, "largest_diameter": diameter, **dict(zip("zyx", centers, strict=True))}


def _directions(count: int = 150) -> Array:
    """The axes, and a spiral over the half sphere, so dense that an extent is within 1% of the largest."""
    height, turn = (np.arange(count) + 0.5) / count, np.arange(count) * np.pi * (3 - np.sqrt(5))
    across = np.sqrt(1 - height**2)
    return np.r_[np.eye(3), np.c_[height, across * np.sin(turn), across * np.cos(turn)]]

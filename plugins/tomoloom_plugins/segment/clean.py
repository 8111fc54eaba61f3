"""The stage `clean`. Each of its operations reads from the one before it just the slices that it needs."""

from collections.abc import Callable
from functools import partial

import numpy as np
from pydantic import Field

from tomoloom import Access, Array, Blocks, Outputs, Scene
from tomoloom_plugins.segment.editing import EditsLabels, read_labels

Source = Callable[[int, int], Array]
"""Gives a volume's slices from a start to a stop, or those of them that exist."""
Operation = Callable[[Source, int, int], Array]
"""Gives those slices of what it makes of a source."""

_BYTES_PER_VOXEL = 12  # an estimate, which a test holds against pure noise


class Clean(EditsLabels):
    """Tidy the labels: open, close, and then absorb specks and holes. `measure` counts only what is left.

    With more than two classes, it does so at each boundary between classes.
    """

    name = "clean"
    opening_voxels: int = Field(0, ge=0, le=8)
    """Where a ball of this radius does not fit into a class or those above it, the voxels join the class below."""
    closing_voxels: int = Field(0, ge=0, le=8)
    """Where a ball of this radius does not fit into a gap, the gap is filled."""
    smallest_voxels: int = Field(8, ge=0, le=100_000)
    """Specks and holes of fewer voxels join what surrounds them."""

    def access(self) -> Access:
        return Blocks("z")

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        for_balls = 2 * (self.opening_voxels + self.closing_voxels)
        for_specks = 2 * min(self.smallest_voxels, 2 * _first_halo(self.smallest_voxels))
        return _BYTES_PER_VOXEL * scene["labels"][: thickness + 2 * (for_balls + for_specks)].size

    def run(self, block: slice, scene: Scene) -> Outputs:
        source: Source = partial(read_labels, scene)
        for operation in self._operations(len(scene["labels"])):
            source = partial(operation, source)
        return {"labels": source(block.start, block.stop)}

    def _operations(self, length: int) -> list[Operation]:
        operations: list[Operation] = []
        if self.opening_voxels:
            erode = partial(_eroded, self.opening_voxels)
            operations += [erode, _dual(erode)]
        if self.closing_voxels:
            erode = partial(_eroded, self.closing_voxels)
            operations += [_dual(erode), erode]
        if self.smallest_voxels > 1:
            absorb = partial(_without_specks, self.smallest_voxels, length)
            operations += [absorb, _dual(absorb)]
        return operations


def _dual(operation: Operation) -> Operation:
    """The same with the classes in the reverse order: erosion becomes dilation, and specks become holes."""

    def dual(source: Source, start: int, stop: int) -> Array:
        return ~operation(lambda first, end: ~source(first, end), start, stop)

    return dual


def _eroded(radius: int, source: Source, start: int, stop: int) -> Array:
    """Each voxel gets the lowest label within the radius."""
    from tomoloom.materials import squared_depths

    first = max(start - radius, 0)
    labels = source(first, stop + radius)
    own = slice(start - first, stop - first)
    lowest = int(labels.min())
    eroded = np.full_like(labels[own], lowest)
    for level in range(lowest, int(labels.max())):
        holds_ball = squared_depths(labels > level, radius**2 + 1)[own] > radius**2
        eroded += holds_ball.view(np.uint8)
    return eroded


def _first_halo(smallest: int) -> int:
    """In slices. It is over twice as long as a round speck can be, which is usually enough."""
    return min(smallest, 2 + round(2 * smallest ** (1 / 3)))


def _without_specks(smallest: int, length: int, source: Source, start: int, stop: int) -> Array:
    """The halo doubles until every small component in these slices is seen whole."""
    halo = _first_halo(smallest)
    while True:
        first = max(start - halo, 0)
        end = min(stop + halo, length)
        cut_slices = []
        if first > 0:
            cut_slices.append(0)
        if end < length:
            cut_slices.append(end - first - 1)
        own = slice(start - first, stop - first)
        labels = _area_opening(source(first, end), smallest, own, cut_slices)
        if labels is not None:
            return labels
        halo *= 2


def _area_opening(labels: Array, smallest: int, own: slice, cut_slices: list[int]) -> Array | None:
    """The `own` slices, in which each small component of a class and those above it has joined the class below.

    It is None if one of those components reaches a cut slice, and so may be larger than it looks.
    """
    from tomoloom.arrays import components, paint, runs_in

    padded = np.pad(labels, ((0, 0), (1, 0), (0, 1)))  # so that no run goes on into the next row or slice
    row_size = padded.shape[2]
    slice_size = padded[0].size
    for level in range(int(labels.max()), int(labels.min()), -1):
        starts, stops = runs_in(padded >= level)
        component = components(starts, stops, np.array([row_size, slice_size]))
        sizes = np.bincount(component, stops - starts)
        small_runs = np.flatnonzero((sizes < smallest)[component])
        z = starts[small_runs] // slice_size
        in_own = component[small_runs[(z >= own.start) & (z < own.stop)]]
        at_cut = component[small_runs[np.isin(z, cut_slices)]]
        if np.isin(in_own, at_cut).any():
            return None
        paint(padded.ravel(), starts[small_runs], stops[small_runs], np.full(len(small_runs), level - 1, np.uint8))
    return padded[own, 1:, :-1]

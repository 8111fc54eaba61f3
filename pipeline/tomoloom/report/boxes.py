"""Parts of a volume of any size, binned to fit in a page. One pass over the chunks fills them all."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any, Self

import numpy as np
import xarray as xr

from tomoloom.base.arithmetic import ceil_div
from tomoloom.base.threads import in_parallel, thread_count
from tomoloom.base.types import Array
from tomoloom.store.chunks import chunks_for

MEAN = (np.add,)
EXTREMES = (np.minimum, np.maximum)
"""What a bin keeps of its voxels. Of classes it keeps the lowest and the highest, so that no pore is lost."""
# These are plain choices.
_MOST_LANES = 4  # each holds a few chunks
_LONGEST_SIDE = 4096  # in bins
_AS_LONG = 1.01  # sides within this ratio count as equal
_FLAT_SLICES = 2  # a volume of no more is a picture


@dataclass(frozen=True, eq=False)
class Box:
    """The voxels from `start` to `stop`, in bins of `step`."""

    start: Array
    stop: Array
    step: Array

    @classmethod
    def whole(cls, shape: Sequence[int]) -> Self:
        return cls(np.zeros(3, int), np.array(shape), np.ones(3, int))

    @property
    def shape(self) -> Array:
        return self._count_of(self.step)

    @property
    def size(self) -> int:
        return prod(self.shape.tolist())

    def _count_of(self, lengths: Array | int) -> Array:
        """How many of these lengths it takes to cover each side."""
        return np.ceil((self.stop - self.start) / lengths).astype(int)

    def cut(self, axis: int, index: int) -> Self:
        across = np.arange(3) == axis
        return replace(self, start=np.where(across, index, self.start), stop=np.where(across, index + 1, self.stop))

    def around(self, center: Array, sides: Array) -> Self:
        sides = np.minimum(sides, self.stop - self.start).astype(int)
        start = np.clip(np.rint(center).astype(int) - sides // 2, self.start, self.stop - sides)
        return replace(self, start=start, stop=start + sides)

    def within(self, bins: float, voxel: Array, longest: int = _LONGEST_SIDE) -> Self:
        """With bins that are as small, and as nearly cubic, as their number allows. Slices are merged first."""
        box = replace(self, step=np.maximum(self.step, self._count_of(longest)))
        while box.size > max(bins, 1):
            grown_sides = np.where(box.shape > 1, (box.step + 1) * voxel, np.inf)
            grows = grown_sides <= _AS_LONG * grown_sides.min()
            if grows[0]:
                grows[1:] = False
            box = replace(box, step=np.where(grows, box.step + 1, box.step))
        return box

    def is_finer_than(self, other: Self) -> bool:
        return bool((self.step <= other.step).all() and (self.step < other.step).any())


def planes_through(volume: xr.DataArray, point: Array, bins: int) -> list[Box]:
    """Across z and, unless it is a flat picture, across y and x."""
    whole = Box.whole(volume.shape[-3:])
    axes = range(3) if whole.stop[0] > _FLAT_SLICES else [0]
    return [whole.cut(axis, point[axis]).within(bins, voxel_of(volume)) for axis in axes]


def voxel_of(volume: xr.DataArray) -> Array:
    return np.array([volume[dim].attrs["spacing"] for dim in "zyx"], float)


def gather(volume: xr.DataArray, boxes: list[Box], rules: Sequence[np.ufunc] = MEAN) -> list[Array]:
    """For each box, an array (rule, z, y, x). Complex values count by their magnitude."""
    is_mean = np.add in rules
    dtype = np.float32 if is_mean else np.uint8
    found = [_unfilled(rules, box.shape, dtype) for box in boxes]
    starts = np.array([box.start for box in boxes])
    stops = np.array([box.stop for box in boxes])
    extents = chunks_for(volume)
    corners = list(product(*(range(0, size, extent) for size, extent in zip(volume.shape, extents, strict=True))))
    lanes = min(thread_count(), _MOST_LANES, len(corners))
    lock = threading.Lock()

    def add_chunk(corner: Array) -> None:
        firsts = np.maximum(starts, corner)
        lasts = np.minimum(stops, corner + extents)
        met = np.flatnonzero((firsts < lasts).all(axis=1))
        if not len(met):
            return
        chunk = volume.variable[_region(corner, corner + extents)].values
        if chunk.dtype.kind == "c":
            chunk = np.abs(chunk)
        chunk = chunk.astype(dtype, copy=False)
        for number in met:
            first_bin, phase = np.divmod(firsts[number] - starts[number], boxes[number].step)
            for rule, bins in zip(rules, found[number], strict=True):
                part = chunk[_region(firsts[number] - corner, lasts[number] - corner)]
                for axis, step in enumerate(boxes[number].step):
                    part = _binned(part, axis, phase[axis], step, rule)
                known = bins[_region(first_bin, first_bin + part.shape)]
                with lock:  # a bin may reach into several chunks
                    rule(known, part, out=known)

    @np.errstate(invalid="ignore", over="ignore")
    def add_lane(lane: int) -> None:
        for corner in corners[lane::lanes]:
            add_chunk(np.array(corner))

    in_parallel(add_lane, range(lanes))
    if is_mean:
        for box, sums in zip(boxes, found, strict=True):
            _divide_by_counts(sums, box)
    return found


def _divide_by_counts(sums: Array, box: Box) -> None:
    """The last bin along an axis may hold fewer voxels."""
    for axis in np.flatnonzero(box.step > 1):
        edges = np.r_[box.start[axis] : box.stop[axis] : box.step[axis], box.stop[axis]]
        counts = np.diff(edges).astype(sums.dtype)
        sums /= np.expand_dims(counts, [other for other in range(3) if other != axis])


def _binned(values: Array, axis: int, phase: int, step: int, rule: np.ufunc) -> Array:
    """`phase` is the place of the first value in its bin."""
    if step == 1:
        return values
    length = values.shape[axis]
    shape = (*values.shape[:axis], ceil_div(phase + length, step), *values.shape[axis + 1 :])
    (bins,) = _unfilled([rule], shape, values.dtype)
    earlier_axes = (slice(None),) * axis
    for offset in range(min(step, length)):
        part = values[*earlier_axes, offset::step]
        first = (phase + offset) // step
        known = bins[*earlier_axes, first : first + part.shape[axis]]
        rule(known, part, out=known)
    return bins


def _unfilled(rules: Sequence[np.ufunc], shape: Any, dtype: Any) -> Array:
    bins = np.zeros((len(rules), *shape), dtype)
    bins[[rule is np.minimum for rule in rules]] = np.iinfo(np.uint8).max
    return bins


def _region(start: Array, stop: Array) -> tuple[slice, ...]:
    return tuple(map(slice, start.tolist(), stop.tolist()))

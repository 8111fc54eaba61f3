"""Parts of a volume of any size, binned to fit in a page. One pass over the chunks fills them all."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any, Self

import numpy as np
import xarray as xr

from tomoloom.base.threads import in_parallel, thread_count
from tomoloom.base.types import Array
from tomoloom.store.chunks import chunks_for

MEAN, EXTREMES = (np.add,), (np.minimum, np.maximum)
"""What a bin keeps of its voxels. Of classes it keeps the lowest and the highest, so that no pore is lost."""
_MOST_LANES = 4  # each holds a few chunks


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
        return -((self.start - self.stop) // self.step)

    @property
    def size(self) -> int:
        return prod(self.shape.tolist())

    def cut(self, axis: int, index: int) -> Self:
        across = np.arange(3) == axis
        return replace(self, start=np.where(across, index, self.start), stop=np.where(across, index + 1, self.stop))

    def around(self, center: Array, sides: Array) -> Self:
        sides = np.minimum(sides, self.stop - self.start).astype(int)
        start = np.clip(np.rint(center).astype(int) - sides // 2, self.start, self.stop - sides)
        return replace(self, start=start, stop=start + sides)

    def within(self, bins: float, voxel: Array, longest: int = 4096) -> Self:
        """With bins that are as small, and as nearly cubic, as their number allows. Slices are merged first."""
        box = replace(self, step=np.maximum(self.step, -((self.start - self.stop) // longest)))
        while box.size > max(bins, 1):
            sides = np.where(box.shape > 1, (box.step + 1) * voxel, np.inf)
            grows = sides <= 1.01 * sides.min()
            box = replace(box, step=box.step + ((1, 0, 0) if grows[0] else grows))
        return box

    def is_finer_than(self, other: Self) -> bool:
        return bool((self.step <= other.step).all() and (self.step < other.step).any())


def planes_through(volume: xr.DataArray, point: Array, bins: int) -> list[Box]:
    """Across z and, unless it is a flat picture, across y and x."""
    whole, voxel = Box.whole(volume.shape[-3:]), voxel_of(volume)
    return [whole.cut(axis, point[axis]).within(bins, voxel) for axis in range(3 if whole.stop[0] > 2 else 1)]


def voxel_of(volume: xr.DataArray) -> Array:
    return np.array([volume[dim].attrs["spacing"] for dim in "zyx"], float)


def gather(volume: xr.DataArray, boxes: list[Box], rules: Sequence[np.ufunc] = MEAN) -> list[Array]:
    """For each box, an array (rule, z, y, x). Complex values count by their magnitude."""
    kind, extents, lock = np.float32 if np.add in rules else np.uint8, chunks_for(volume), threading.Lock()
    found = [_unfilled(rules, box.shape, kind) for box in boxes]
    starts, stops = np.array([box.start for box in boxes]), np.array([box.stop for box in boxes])
    corners = list(product(*(range(0, size, extent) for size, extent in zip(volume.shape, extents, strict=True))))

    def add_chunk(corner: Array) -> None:
        firsts, lasts = np.maximum(starts, corner), np.minimum(stops, corner + extents)
        if not len(met := np.flatnonzero((firsts < lasts).all(axis=1))):
            return
        chunk = volume.variable[_region(corner, corner + extents)].values
        chunk = (np.abs(chunk) if chunk.dtype.kind == "c" else chunk).astype(kind, copy=False)
        for number in met:
            at, phase = np.divmod(firsts[number] - starts[number], boxes[number].step)
            for rule, out in zip(rules, found[number], strict=True):
                part = chunk[_region(firsts[number] - corner, lasts[number] - corner)]
                for axis, step in enumerate(boxes[number].step):
                    part = _binned(part, axis, phase[axis], step, rule)
                with lock:  # a bin may reach into several chunks
                    rule(known := out[_region(at, at + part.shape)], part, out=known)

    @np.errstate(invalid="ignore", over="ignore")
    def add_lane(lane: int) -> None:
        for corner in corners[lane::lanes]:
            add_chunk(np.array(corner))

    in_parallel(add_lane, range(lanes := min(thread_count(), _MOST_LANES, len(corners))))
    for box, sums in zip(boxes, found, strict=True) if np.add in rules else ():
        for axis in np.flatnonzero(box.step > 1):
            edges = np.r_[box.start[axis] : box.stop[axis] : box.step[axis], box.stop[axis]]
            sums /= np.diff(edges).astype(kind).reshape(-1, *[1] * (2 - axis))
    return found


def _binned(values: Array, axis: int, phase: int, step: int, rule: np.ufunc) -> Array:
    """`phase` is the place of the first value in its bin."""
    if step == 1:
        return values
    length, before = values.shape[axis], (slice(None),) * axis
    shape = (*values.shape[:axis], -(-(phase + length) // step), *values.shape[axis + 1 :])
    (out,) = _unfilled([rule], shape, values.dtype)
    for offset in range(min(step, length)):
        part, first = values[*before, offset::step], (phase + offset) // step
        rule(known := out[*before, first : first + part.shape[axis]], part, out=known)
    return out


def _unfilled(rules: Sequence[np.ufunc], shape: Any, kind: Any) -> Array:
    bins = np.zeros((len(rules), *shape), kind)
    bins[[rule is np.minimum for rule in rules]] = 255
    return bins


def _region(start: Array, stop: Array) -> tuple[slice, ...]:
    return tuple(map(slice, start.tolist(), stop.tolist()))

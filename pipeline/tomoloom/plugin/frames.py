"""A stack of images that stays on disk, and other views of the same stack."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Any, Self

import numpy as np

from tomoloom.base.errors import InputError
from tomoloom.base.tables import MOST_VIEWS
from tomoloom.base.threads import spans
from tomoloom.base.types import Array

# Plain choices, far beyond any detector.
MOST_PIXELS = 32_768
MOST_NUMBERS = 10**13
_BATCH_BYTES = 2**24  # read at a time from a stack that is stored along another axis
_ALL = slice(None)


@dataclass(frozen=True)
class Frames:
    """The views of a scan or the slices of a volume, as (frame, row, column).

    It is sent to workers, so `load` holds paths and not open files.
    """

    shape: tuple[int, int, int]
    dtype: np.dtype
    load: Callable[[Array, slice], Array]
    """A function that reads images. It takes an array of rising frame numbers, and a slice of the rows."""
    together: int = 1
    """How many frames are best loaded at once, because loading fewer would decode the same bytes again."""
    files: Sequence[Path] = ()
    """The files that hold these flats or darks, if they are not among the scan's own files."""
    in_place: bool = False
    """Set it if a few rows of many frames load quickly. A large scan is then read where it is, and not copied."""

    def __post_init__(self) -> None:
        """A header may claim anything, so this comes before any of it is read."""
        if self.dtype.kind not in "biuf":
            raise InputError(f"it holds values of type {self.dtype}, not real numbers")
        claim = " x ".join(f"{size:,}" for size in self.shape)
        if min(self.shape) < 1:
            raise InputError(f"it holds no values: its shape is {claim}")
        if self.shape[0] > MOST_VIEWS or max(self.shape[1:]) > MOST_PIXELS or prod(map(int, self.shape)) > MOST_NUMBERS:
            raise InputError(
                f"it claims {claim} values; the limits are "
                f"{MOST_VIEWS:,} images, {MOST_PIXELS:,} pixels a side and {MOST_NUMBERS:.0e} values"
            )

    @classmethod
    def of(cls, array: Any, axes: Sequence[int] | None = None, time_index: int | None = None) -> Self:
        """The frames of any array that has a `shape` and a `dtype` and takes slices. A 2D array is a sinogram.

        `axes` says which are its frames, rows and columns; by default, the last three. If one more axis is longer than
        1, `time_index` chooses along that. The array may have an attribute `in_place`.
        """
        shape = tuple(array.shape)
        if len(shape) < 2:
            raise InputError(f"it holds an array of shape {shape}, not images")
        axes = tuple(axes or range(len(shape))[-3:])
        index = _outer_index(shape, axes, time_index)
        dtype = np.dtype(array.dtype).newbyteorder("=")

        def load_run(run: slice, rows: slice) -> Array:
            if len(axes) == 2:
                index_of_run = {axes[0]: run}
            else:
                index_of_run = {axes[0]: run, axes[1]: rows}
            values = np.asarray(array[tuple(index_of_run.get(axis, cut) for axis, cut in enumerate(index))])
            values = np.moveaxis(values, axes, range(len(axes)))
            return values.reshape(len(values), -1, shape[axes[-1]])

        def load(numbers: Array, rows: slice) -> Array:
            parts = [load_run(run, rows) for run in _runs(numbers)]
            values = parts[0] if len(parts) == 1 else np.concatenate(parts)
            return values.astype(dtype, copy=False)

        row_count = shape[axes[1]] if len(axes) == 3 else 1
        chunks = getattr(array, "chunks", None)
        together = int(np.max(chunks[axes[0]])) if chunks else 1
        in_place = getattr(array, "in_place", False) and axes[-1] == len(shape) - 1
        return cls((shape[axes[0]], row_count, shape[axes[-1]]), dtype, load, together, in_place=in_place)

    def __len__(self) -> int:
        return self.shape[0]

    def read(self, frames: slice = _ALL, rows: slice = _ALL) -> Array:
        """The values of these frames and rows."""
        return self.load(np.arange(len(self))[frames], rows)

    def pick(self, chosen: Array) -> Self:
        """A stack of only the frames with these numbers, which must rise."""
        shape = (len(chosen), *self.shape[1:])
        return replace(self, shape=shape, load=lambda numbers, rows: self.load(chosen[numbers], rows))

    def flipped(self, frames: bool = False, rows: bool = False, columns: bool = False) -> Self:
        """The same stack, reversed along the chosen axes."""
        if not (frames or rows or columns):
            return self
        count, height, _ = self.shape
        reversed_axes = tuple(np.flatnonzero([frames, rows, columns]).tolist())

        def load(numbers: Array, wanted: slice) -> Array:
            if frames:
                numbers = count - 1 - numbers[::-1]
            if rows:
                start, stop, _ = wanted.indices(height)
                wanted = slice(height - stop, height - start)
            return np.flip(self.load(numbers, wanted), reversed_axes)

        return replace(self, load=load)

    def transposed(self, axes: Sequence[int]) -> Self:
        """The same stack with its axes in this order, as in NumPy. If another axis comes first, each load reads through
        all the frames."""
        if tuple(axes) == (0, 1, 2):
            return self
        shape = (self.shape[axes[0]], self.shape[axes[1]], self.shape[axes[2]])
        batch = max(1, _BATCH_BYTES // (prod(self.shape[1:]) * self.dtype.itemsize))

        def load(numbers: Array, rows: slice) -> Array:
            wanted = (numbers, np.arange(shape[1])[rows], np.arange(shape[2]))
            own_frames, own_rows, own_columns = (wanted[axis] for axis in np.argsort(axes))
            row_span = slice(int(own_rows[0]), int(own_rows[-1]) + 1)
            values = np.empty((len(own_frames), len(own_rows), len(own_columns)), self.dtype)
            for part in spans(len(own_frames), batch):
                images = self.load(own_frames[part], row_span)
                values[part] = images[:, _as_index(own_rows - row_span.start)][:, :, _as_index(own_columns)]
            return values.transpose(axes)

        together = self.together if axes[0] == 0 else shape[0]
        return replace(self, shape=shape, load=load, together=together, in_place=False)

    def scaled(self, slope: float, intercept: float) -> Self:
        """The same stack, with each value multiplied by the slope and then raised by the intercept."""
        if (slope, intercept) == (1, 0):
            return self

        def load(numbers: Array, rows: slice) -> Array:
            values = np.multiply(self.load(numbers, rows), slope, dtype=np.float32)
            values += np.float32(intercept)
            return values

        return replace(self, dtype=np.dtype(np.float32), load=load)


def _outer_index(shape: tuple[int, ...], axes: tuple[int, ...], time_index: int | None) -> list[slice]:
    """A slice for each axis: all of those that the frames have, and one step along any other."""
    longer = [axis for axis, length in enumerate(shape) if axis not in axes and length != 1]
    if len(longer) > 1:
        raise InputError(f"it holds an array of shape {shape}: several times and channels, not one stack")
    times = shape[longer[0]] if longer else 1
    if time_index is None and longer:
        raise InputError(
            f"it holds an array of shape {shape}: several times or channels. Choose one with `time_index`, "
            f"or all with `sweep: {{read.time_index: {{count: {times}}}}}`"
        )
    chosen = time_index or 0
    if chosen >= times:
        raise InputError(f"time_index is {chosen}, but the last is {times - 1}")
    return [slice(chosen, chosen + 1) if axis in longer else _ALL for axis in range(len(shape))]


def _runs(numbers: Array) -> list[slice]:
    """Rising numbers as slices of consecutive ones."""
    breaks = np.flatnonzero(np.diff(numbers) != 1) + 1
    return [slice(int(run[0]), int(run[-1]) + 1) for run in np.split(numbers, breaks)]


def _as_index(numbers: Array) -> Array | slice:
    """A slice where one will do, since that copies nothing."""
    first, *others = _runs(numbers)
    return numbers if others else first

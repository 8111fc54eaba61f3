"""Lays the frames of several tiles onto one larger detector, without seams."""

import numpy as np
from scipy import ndimage

from tomoloom import Array
from tomoloom.formats import Frames

_TAPS = np.arange(-1, 3)
_ROUNDING = 1e-6  # of a pixel


class Blend:
    """Each tile counts in proportion to a pixel's distance from its edges, so one fades into the next."""

    def __init__(self, places: Array, sizes: list[tuple[int, ...]], shape: tuple[int, int]) -> None:
        self.shape = shape
        self.places = places
        self.ramps = [
            [_ramp(*along) for along in zip(place, size, shape, strict=True)]
            for place, size in zip(places, sizes, strict=True)
        ]

    def frames(self, stacks: list[Frames]) -> Frames:
        def load(numbers: Array, rows: slice) -> Array:
            wanted = np.arange(self.shape[0])[rows]
            values = np.zeros((len(numbers), len(wanted), self.shape[1]), np.float32)
            total = sum(np.outer(by_row[wanted], by_column) for by_row, by_column in self.ramps)
            for stack, place, (by_row, by_column) in zip(stacks, self.places, self.ramps, strict=True):
                own_rows = np.flatnonzero(by_row[wanted])
                own_columns = np.flatnonzero(by_column)
                if not len(own_rows):
                    continue
                region = np.s_[own_rows[0] : own_rows[-1] + 1, own_columns[0] : own_columns[-1] + 1]
                weights = (np.outer(by_row[wanted], by_column) / total)[region]
                sampled = _sampled(stack, numbers, wanted[own_rows] - place[0], own_columns - place[1])
                values[:, *region] += weights * sampled
            return values

        together = max(stack.together for stack in stacks)
        return Frames((len(stacks[0]), *self.shape), np.dtype(np.float32), load, together)


def _ramp(place: float, size: int, length: int) -> Array:
    positions = np.arange(length) - round(place)
    return np.maximum(np.minimum(positions + 1, size - positions), 0).astype(np.float32)


def _sampled(stack: Frames, numbers: Array, rows: Array, columns: Array) -> Array:
    """At these places, which rise by one, by cubic interpolation."""
    first = max(int(np.floor(rows[0])) + _TAPS[0], 0)
    end = min(int(np.floor(rows[-1])) + _TAPS[-1] + 1, stack.shape[1])
    values = stack.load(numbers, slice(first, end))
    for axis, places in ((1, rows - first), (2, columns)):
        whole = np.floor(places + _ROUNDING).astype(int)
        if (fraction := places[0] - whole[0]) > _ROUNDING:
            values = ndimage.correlate1d(values, _cubic(_TAPS - fraction), axis, mode="nearest", origin=-1)
        values = values.take(whole, axis, mode="clip")
    return values


def _cubic(offsets: Array) -> Array:
    """Keys' kernel (1981)."""
    x = np.abs(offsets)
    return np.where(x < 1, (1.5 * x - 2.5) * x**2 + 1, ((-0.5 * x + 2.5) * x - 4) * x + 2)

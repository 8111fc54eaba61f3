"""Turns binned voxels into the text that viewer.js unpacks: 16-bit codes, as differences, deflated, in base64."""

import zlib
from base64 import b64encode
from dataclasses import dataclass
from typing import Self

import numpy as np

from tomoloom.base.types import Array

LEVELS = 1024
"""Across the window that the viewer opens with. The codes go on for many windows to either side."""
_MOST_WINDOWS = 125


@dataclass(frozen=True)
class Scale:
    """A value is `zero + step * code`. Code 0 is no number; 1 and 65535 are all that lies below and above."""

    zero: float
    step: float

    @classmethod
    def of(cls, arrays: list[Array], window: tuple[float, float]) -> Self:
        width = window[1] - window[0]
        ends = np.array([*window, *(end.reduce(array, None) for array in arrays for end in (np.fmin, np.fmax))], float)
        ends = ends.clip(window[0] - _MOST_WINDOWS * width, window[1] + _MOST_WINDOWS * width)
        low, high = float(np.nanmin(ends)), float(np.nanmax(ends))
        step = max(width / LEVELS, (high - low) / 65000)
        return cls(step * (round(low / step) - 4), step)  # so that 0 stays 0

    @np.errstate(over="ignore", invalid="ignore")
    def codes(self, values: Array) -> Array:
        levels = values - np.float32(self.zero)
        levels /= np.float32(self.step)
        np.rint(levels, out=levels).clip(1, 65535, out=levels)
        return np.fmax(levels, 0, out=levels).astype(np.uint16)


def class_codes(extremes: Array) -> Array:
    """The low byte is a bin's lowest class, and the high byte what its highest exceeds that by."""
    return extremes[0] + np.uint16(256) * (extremes[1] - extremes[0])


def packed(codes: Array) -> str:
    """All low bytes come first. With 128 added, the high bytes of small differences are all zero."""
    steps = np.diff(codes.ravel(), prepend=np.uint16(0)) + np.uint16(128)
    deflate = zlib.compressobj(1, strategy=zlib.Z_RLE)
    parts = [deflate.compress(half.astype(np.uint8).data) for half in (steps, steps >> 8)]
    return b64encode(b"".join([*parts, deflate.flush()])).decode()

"""Turns binned voxels into the text that voxels.js unpacks: 16-bit codes, as differences, deflated, in base64."""

from base64 import b64encode
from dataclasses import dataclass
from typing import Self

import numpy as np
from isal import isal_zlib

from tomoloom.base.types import Array

LEVELS = 1024
"""Across the window that the viewer opens with. The codes go on for many windows to either side."""
_HIGHEST_CODE = 65535
_USED_CODES = 65000  # so that rounding takes no value to the highest
_SPARE_CODES = 4  # the same, at the low end
_MOST_WINDOWS = 125  # to either side, which leaves 65000 / 251 = 258 codes for each


@dataclass(frozen=True)
class Scale:
    """A value is `zero + step * code`. Code 0 is no number; 1 and 65535 are all that lies below and above."""

    zero: float
    step: float

    @classmethod
    def of(cls, arrays: list[Array], window: tuple[float, float]) -> Self:
        width = window[1] - window[0]
        extremes = [end.reduce(array, None) for array in arrays for end in (np.fmin, np.fmax)]
        ends = np.array([*window, *extremes], float)
        ends = ends.clip(window[0] - _MOST_WINDOWS * width, window[1] + _MOST_WINDOWS * width)
        low = float(np.nanmin(ends))
        high = float(np.nanmax(ends))
        step = max(width / LEVELS, (high - low) / _USED_CODES)
        return cls(step * (round(low / step) - _SPARE_CODES), step)  # so that 0 stays 0

    @np.errstate(over="ignore", invalid="ignore")
    def codes(self, values: Array) -> Array:
        levels = values - np.float32(self.zero)
        levels /= np.float32(self.step)
        np.rint(levels, out=levels)
        levels.clip(1, _HIGHEST_CODE, out=levels)
        np.fmax(levels, 0, out=levels)  # from NaN to 0
        return levels.astype(np.uint16)


def class_codes(extremes: Array) -> Array:
    """The low byte is a bin's lowest class, and the high byte what its highest exceeds that by."""
    lowest, highest = extremes
    return lowest + np.uint16(256) * (highest - lowest)


def packed(codes: Array) -> str:
    """All low bytes come first. With 128 added, the high bytes of small differences are all zero."""
    steps = np.diff(codes.ravel(), prepend=np.uint16(0)) + np.uint16(128)
    deflate = isal_zlib.compressobj(1)  # on the demo, four times as fast as zlib, for 1% more bytes
    parts = [deflate.compress(half.astype(np.uint8).data) for half in (steps, steps >> 8)]
    return b64encode(b"".join([*parts, deflate.flush()])).decode()

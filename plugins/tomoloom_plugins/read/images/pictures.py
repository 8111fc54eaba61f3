"""One PNG, BMP or JPEG file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tomoloom import Array, InputError

SUFFIXES = (".png", ".bmp")
_GRAY_TYPES = {"L": np.uint8, "I;16": np.uint16, "I": np.int32}  # by Pillow's mode


@dataclass(frozen=True)
class Picture:
    path: Path
    size: tuple[int, int]
    dtype: np.dtype
    count: int = 1
    planes: int = 1

    def read(self, pages: list[int], rows: slice) -> Array:
        from PIL import Image

        with Image.open(self.path) as image:
            if image.mode in _GRAY_TYPES:
                return np.asarray(image)[None, rows]
            red, green, blue = (np.asarray(band) for band in image.convert("RGB").split())
        if not (np.array_equal(red, green) and np.array_equal(red, blue)):
            raise InputError("it is a color image, not a gray one")
        return red[None, rows]


def describe(path: Path) -> Picture:
    from PIL import Image

    with Image.open(path) as image:
        return Picture(path, (image.height, image.width), np.dtype(_GRAY_TYPES.get(image.mode, np.uint8)))

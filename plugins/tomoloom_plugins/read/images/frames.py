"""The images in a list of files, as frames."""

from collections import Counter
from itertools import groupby
from pathlib import Path

import numpy as np

from tomoloom import Array, InputError, in_parallel, shares
from tomoloom.formats import Frames, fetch, reading
from tomoloom_plugins.read.images import pictures, tiff

SUFFIXES = tiff.SUFFIXES + pictures.SUFFIXES
_CHECKED_AT_EACH_END = 4  # a plain choice
_Image = tiff.Tiff | pictures.Picture


def image_frames(files: list[Path]) -> Frames:
    """Every page of every file, in this order."""
    fetch(*files)
    # Parsing thousands of headers takes seconds, and an odd file stands out by its length. The rest are checked later.
    by_length = sorted(files, key=lambda file: file.stat().st_size)
    sample = [by_length[len(files) // 2], *by_length[:_CHECKED_AT_EACH_END], *by_length[-_CHECKED_AT_EACH_END:]]
    known = {file: _describe(file) for file in dict.fromkeys(sample)}
    if len(files) > 1 and (colored := [image for image in known.values() if image.planes > 1]):
        raise InputError(f"{colored[0].path}: it is a color image, not a gray one")
    if any(image.count > 1 for image in known.values()):
        known = {file: known.get(file) or _describe(file) for file in files}
    kind, _ = Counter(map(_kind, known.values())).most_common(1)[0]
    usual = next(image for image in known.values() if _kind(image) == kind)
    for image in known.values():
        _require_like(image, usual)
    starts = np.cumsum([0, *(known[file].count if file in known else 1 for file in files)])
    height, width = usual.size

    def load(numbers: Array, rows: slice) -> Array:
        values = np.empty((len(numbers), len(range(height)[rows]), width), usual.dtype)
        owners = np.searchsorted(starts, numbers, "right") - 1
        pages = (numbers - starts[owners]).tolist()

        def fill(share: slice) -> None:
            for owner, group in groupby(range(share.start, share.stop), owners.__getitem__):
                places = list(group)
                file = files[owner]
                with reading(file):
                    if file in known:
                        images = known[file].read([pages[place] for place in places], rows)
                    else:
                        images = _read_single(file, usual, rows)
                values[places[0] : places[-1] + 1] = images

        in_parallel(fill, shares(len(numbers)))
        return values

    return Frames((int(starts[-1]), height, width), usual.dtype, load, files=files)


def _describe(path: Path) -> _Image:
    with reading(path):
        return tiff.describe(path) if path.suffix.lower() in tiff.SUFFIXES else pictures.describe(path)


def _read_single(path: Path, usual: _Image, rows: slice) -> Array:
    """A file that has not been looked at yet."""
    if isinstance(usual, tiff.Tiff) and (values := usual.read_other(path, rows)) is not None:
        return values
    image = _describe(path)
    _require_like(image, usual)
    if image.count > 1:
        raise InputError(f"{path} holds {image.count} images, but the other files hold one each")
    return image.read([0], rows)


def _kind(image: _Image) -> str:
    return f"{image.size[0]} x {image.size[1]} {image.dtype.name}"


def _require_like(image: _Image, usual: _Image) -> None:
    if _kind(image) != _kind(usual):
        raise InputError(f"{image.path} is {_kind(image)}, but the other images are {_kind(usual)}")

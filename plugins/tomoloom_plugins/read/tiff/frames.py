"""The images in TIFF files, as frames."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from io import FileIO
from itertools import accumulate, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tomoloom import Array, InputError, in_parallel, shares
from tomoloom.formats import Frames, reading, stack_shape
from tomoloom_plugins.read.tiff.strips import strips_of

if TYPE_CHECKING:
    import tifffile

_CHECKED_AT_EACH_END = 4


@dataclass(frozen=True)
class _Layout:
    path: Path
    count: int
    size: tuple[int, int]
    dtype: np.dtype
    """In the file's byte order."""
    offset: int | None
    """Where the pixels start, if they are stored in one piece and uncompressed."""
    coding: tuple[Any, ...] | None


def tiff_frames(files: list[Path]) -> Frames:
    """Every page of every file, in this order."""
    # Parsing a header takes as long as reading a small image, and an odd file stands out by its length.
    by_length = sorted(files, key=lambda file: file.stat().st_size)
    sample = [by_length[len(files) // 2], *by_length[:_CHECKED_AT_EACH_END], *by_length[-_CHECKED_AT_EACH_END:]]
    layouts = {file: _layout(file) for file in dict.fromkeys(sample)}
    if any(layout.count > 1 for layout in layouts.values()):
        layouts = {file: layouts.get(file) or _layout(file) for file in files}
    kind = Counter(map(_kind, layouts.values())).most_common(1)[0][0]
    usual = next(layout for layout in layouts.values() if _kind(layout) == kind)
    for layout in layouts.values():
        _require_alike(layout, usual)
    starts = np.cumsum([0, *(layouts.get(file, usual).count for file in files)])
    dtype = usual.dtype.newbyteorder("=")

    def load(numbers: Array, rows: slice) -> Array:
        images = np.empty((len(numbers), len(range(usual.size[0])[rows]), usual.size[1]), dtype)
        owners = np.searchsorted(starts, numbers, "right") - 1
        wanted = list(zip(owners.tolist(), (numbers - starts[owners]).tolist(), images, strict=True))

        def fill(share: slice) -> None:
            for owner, group in groupby(wanted[share], lambda item: item[0]):
                with reading(path := files[owner]), FileIO(path) as file:
                    _read(path, file, layouts.get(path), usual, {page: image for _, page, image in group}, rows)

        in_parallel(fill, shares(len(numbers)))
        return images

    return Frames(stack_shape((int(starts[-1]), *usual.size), dtype), dtype, load)


def _kind(layout: _Layout) -> str:
    return f"{layout.size[0]} x {layout.size[1]} {layout.dtype.name}"


def _require_alike(layout: _Layout, usual: _Layout) -> None:
    if _kind(layout) != _kind(usual):
        raise InputError(f"{layout.path} is {_kind(layout)}, but the other images are {_kind(usual)}")


def _open(path: Path) -> "tifffile.TiffFile":
    import tifffile

    return tifffile.TiffFile(path, is_ome=False)  # or it would go on to the other files of an OME set


def _layout(path: Path) -> _Layout:
    with reading(path):
        if not (length := path.stat().st_size):
            raise InputError("it is empty")
        with _open(path) as tiff, FileIO(path) as file:
            _require_whole(tiff, length)
            first, *others = tiff.series
            if first.keyframe.samplesperpixel > 1 and first.keyframe.planarconfig == 1:
                raise InputError("it is a color image, not a gray one")
            if odd := [series for series in others if series.keyframe.shape != first.keyframe.shape]:
                page = odd[0].keyframe
                raise InputError(f"its page {page.index + 1} is {page.shape}, but its first is {first.keyframe.shape}")
            if sum(extent > 1 for extent in first.shape[:-2]) > 1:
                raise InputError(f"it holds an array of shape {first.shape}: several times or channels, not one stack")
            size = first.keyframe.imagelength, first.keyframe.imagewidth
            count, strips = sum(series.size for series in tiff.series) // math.prod(size), strips_of(file)
            dtype, offset = first.dtype.newbyteorder(tiff.byteorder), None if others else first.dataoffset
            return _Layout(path, count, size, dtype, offset, strips.coding if strips and count == 1 else None)


def _require_whole(tiff: "tifffile.TiffFile", length: int) -> None:
    """tifffile gives the pages that it can reach, and no error."""
    if pages := len(tiff.pages):
        last = tiff.pages[-1]
        end = max(map(sum, zip(last.dataoffsets, last.databytecounts, strict=True)))
        if pages == 1 and last.compression == 1:  # ImageJ describes only the first image of a large stack
            end += last.nbytes * ((tiff.imagej_metadata or {}).get("images", 1) - 1)
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        if end <= length and tiff.filehandle.read(tiff.tiff.offsetsize) == bytes(tiff.tiff.offsetsize):
            return
    raise InputError(f"it is truncated: it breaks off after {length:,} bytes")


def _read(
    path: Path, file: FileIO, layout: _Layout | None, usual: _Layout, pages: dict[int, Array], rows: slice
) -> None:
    """Fill the image of each page. Without a layout, the file is expected to hold one like the usual one."""
    if not layout and _read_like(usual, file, pages[0], rows):
        return
    layout = layout or _layout(path)
    _require_alike(layout, usual)
    if layout.offset is not None:
        for page, image in pages.items():
            _read_in_place(file, layout, layout.offset + page * math.prod(layout.size) * image.itemsize, image, rows)
        return
    with _open(path) as tiff:
        planes = tiff.pages.first.samplesperpixel  # tifffile stores a stack of three or four as the colors of one page
        for page, image in pages.items():
            values = tiff.pages[page // planes].asarray(maxworkers=1)
            image[:] = values.reshape(planes, *usual.size)[page % planes, rows]


def _read_like(usual: _Layout, file: FileIO, image: Array, rows: slice) -> bool:
    """Spares parsing a file that is coded as the usual one is. Gives whether it is."""
    if not (strips := strips_of(file)) or strips.coding != usual.coding:
        return False
    if usual.offset is not None and strips.offsets == tuple(accumulate(strips.lengths[:-1], initial=strips.offsets[0])):
        _read_in_place(file, usual, strips.offsets[0], image, rows)
        return True
    decode, parts = _decoder(usual), []
    for number, (offset, length) in enumerate(zip(strips.offsets, strips.lengths, strict=True)):
        file.seek(offset)
        parts.append(decode(file.read(length), number)[0][0, :, :, 0])
    image[:] = np.concatenate(parts)[: usual.size[0]][rows]
    return True


@lru_cache(maxsize=4)
def _decoder(layout: _Layout) -> Any:
    with _open(layout.path) as tiff:
        return tiff.pages.first.decode


def _read_in_place(file: FileIO, layout: _Layout, offset: int, image: Array, rows: slice) -> None:
    """Uncompressed pixels go straight into the array, and only the rows that are wanted."""
    file.seek(offset + rows.indices(layout.size[0])[0] * layout.size[1] * image.itemsize)
    if file.readinto(image.data) != image.nbytes:
        raise InputError("it is truncated")
    if not layout.dtype.isnative:
        image.byteswap(inplace=True)

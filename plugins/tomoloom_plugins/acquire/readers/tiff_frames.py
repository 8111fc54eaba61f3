"""The images in TIFF files, as frames."""

import math
import os
from collections import Counter
from dataclasses import dataclass
from io import FileIO
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tomoloom import Array, InputError
from tomoloom.engine.reader import Frames, stack_shape
from tomoloom.operators.threads import in_parallel, shares
from tomoloom_plugins.acquire.opening import reading

if TYPE_CHECKING:
    import tifffile

_CHECKED_AT_EACH_END, _MOST_TAG_BYTES = 4, 2**16


@dataclass(frozen=True)
class _Layout:
    count: int
    size: tuple[int, int]
    dtype: np.dtype
    """In the file's byte order."""
    offset: int | None
    """Where the pixels start, if they are stored in one piece and uncompressed."""
    tags: tuple[bytes, bytes] | None
    """All bytes before and after the pixels. A file that has the same ones has the same layout."""

    @property
    def image_bytes(self) -> int:
        return math.prod(self.size) * self.dtype.itemsize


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
    for file, layout in layouts.items():
        _require_alike(file, layout, usual)
    starts = np.cumsum([0, *(layouts.get(file, usual).count for file in files)])
    dtype = usual.dtype.newbyteorder("=")

    def load(numbers: Array, rows: slice) -> Array:
        images = np.empty((len(numbers), len(range(usual.size[0])[rows]), usual.size[1]), dtype)

        def fill(share: slice) -> None:
            owners, firsts = np.unique(np.searchsorted(starts, numbers[share], "right") - 1, return_index=True)
            for owner, first, stop in zip(owners, firsts, [*firsts[1:], None], strict=True):
                file, pages = files[owner], numbers[share][first:stop] - starts[owner]
                with reading(file):
                    _read(file, layouts.get(file), usual, pages.tolist(), rows, images[share][first:stop])

        in_parallel(fill, shares(len(numbers)))
        return images

    return Frames(stack_shape((int(starts[-1]), *usual.size), dtype), dtype, load)


def _kind(layout: _Layout) -> str:
    return f"{layout.size[0]} x {layout.size[1]} {layout.dtype.name}"


def _require_alike(path: Path, layout: _Layout, usual: _Layout) -> None:
    if _kind(layout) != _kind(usual):
        raise InputError(f"{path} is {_kind(layout)}, but the other images are {_kind(usual)}")


def _open(path: Path) -> "tifffile.TiffFile":
    import tifffile

    return tifffile.TiffFile(path, is_ome=False)  # or it would go on to the other files of an OME set


def _layout(path: Path) -> _Layout:
    with reading(path):
        if not (length := path.stat().st_size):
            raise InputError("it is empty")
        with _open(path) as tiff:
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
            dtype, offset, tags = first.dtype.newbyteorder(tiff.byteorder), None if others else first.dataoffset, None
            if offset is not None and length - first.nbytes <= _MOST_TAG_BYTES:
                with path.open("rb") as file:
                    before = file.read(offset)
                    file.seek(first.nbytes, os.SEEK_CUR)
                    tags = before, file.read()
            return _Layout(sum(series.size for series in tiff.series) // math.prod(size), size, dtype, offset, tags)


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


def _read(path: Path, layout: _Layout | None, usual: _Layout, pages: list[int], rows: slice, images: Array) -> None:
    """Without a layout, the file is expected to hold one image like the usual one."""
    with path.open("rb", buffering=0) as file:
        layout = layout or (usual if _has_tags_of(usual, file) else None)
        if layout and layout.offset is not None:
            return _read_in_place(file, layout, pages, rows, images)
        with _open(path) as tiff:
            page = tiff.pages.first
            if layout is None:
                dtype, size = np.dtype(page.dtype).newbyteorder(tiff.byteorder), (page.imagelength, page.imagewidth)
                layout = _Layout(1, size, dtype, page.dataoffsets[0] if page.is_final else None, None)
                _require_alike(path, layout, usual)
            if layout.offset is not None:
                return _read_in_place(file, layout, pages, rows, images)
            planes = page.samplesperpixel  # tifffile stores a stack of three or four as the colors of one page
            for number, image in zip(pages, images, strict=True):
                values = tiff.pages[number // planes].asarray(maxworkers=1)
                image[:] = values.reshape(planes, *usual.size)[number % planes, rows]
    return None


def _has_tags_of(layout: _Layout, file: FileIO) -> bool:
    if layout.tags is None:
        return False
    before = file.read(len(layout.tags[0]))
    file.seek(layout.image_bytes, os.SEEK_CUR)
    return (before, file.read(len(layout.tags[1]))) == layout.tags


def _read_in_place(file: FileIO, layout: _Layout, pages: list[int], rows: slice, images: Array) -> None:
    """Uncompressed pixels go straight into the array, and only the rows that are wanted."""
    start = (layout.offset or 0) + rows.indices(layout.size[0])[0] * layout.size[1] * layout.dtype.itemsize
    for page, image in zip(pages, images, strict=True):
        file.seek(start + page * layout.image_bytes)
        if file.readinto(image) != image.nbytes:
            raise InputError("it is truncated")
    if not layout.dtype.isnative:
        images.byteswap(inplace=True)

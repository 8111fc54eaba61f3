"""One TIFF file: what its pages hold, and what it says about the voxels."""

from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

import numpy as np

from tomoloom import Array, InputError
from tomoloom.formats import millimeters
from tomoloom_plugins.read.raw_arrays import RawArray

if TYPE_CHECKING:
    from tifffile import TiffFile

SUFFIXES = (".tif", ".tiff")
# From TIFF 6.
_MIN_IS_WHITE = 0
_INTERLEAVED = 1
_UNCOMPRESSED = 1
_REVERSED_AXES = {1: (), 2: (-1,), 3: (-2, -1), 4: (-2,)}  # by Orientation
_STRAIGHT_LINE = 0  # of ImageJ's calibration functions


@dataclass(frozen=True)
class Tiff:
    path: Path
    count: int
    size: tuple[int, int]
    stored: np.dtype
    """In the file's byte order."""
    offset: int | None
    """Where the pixels start, if they are stored in one piece and uncompressed."""
    planes: int
    """In each page. tifffile stores a stack of three or four images as the colors of one."""
    reversed_axes: tuple[int, ...]
    white: int | None
    """The largest value, if it stands for black."""
    line: tuple[float, float] | None
    """The slope and the intercept of ImageJ's calibration."""
    meaning: tuple[Any, ...]
    """The same for pages whose numbers mean the same."""

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float32) if self.line else self.stored.newbyteorder("=")

    def read(self, pages: list[int], rows: slice) -> Array:
        rows = self._as_stored(rows)
        if self.offset is not None:
            array = RawArray(self.path, (self.count, *self.size), self.stored, self.offset)
            return self._corrected(array.frames().load(np.array(pages), rows))
        with _open(self.path) as tiff:
            return self._corrected(np.stack([self._decoded(tiff, page)[rows] for page in pages]))

    def read_other(self, path: Path, rows: slice) -> Array | None:
        """Another file's one image, if its tags are like this one's. Describing it first would take twice as long."""
        with _open(path) as tiff:
            page: Any = tiff.pages.first
            if tiff.pages.is_multipage or tiff.is_imagej or _meaning(page) != self.meaning or self.line:
                return None
            rows = self._as_stored(rows)
            if page.is_final:  # uncompressed and in one piece, so the other rows need not be read
                array = RawArray(path, self.size, page.dtype.newbyteorder(tiff.byteorder), page.dataoffsets[0])
                values = array[rows, :]
            else:
                values = page.asarray(maxworkers=1)[rows]
        return self._corrected(values[None])

    def _as_stored(self, rows: slice) -> slice:
        if -2 not in self.reversed_axes:
            return rows
        start, stop, _ = rows.indices(self.size[0])
        return slice(self.size[0] - stop, self.size[0] - start)

    def _corrected(self, values: Array) -> Array:
        if self.white is not None:
            values = ~values if values.dtype == bool else self.white - values
        if self.line:
            slope, intercept = self.line
            values = np.float32(slope) * values + np.float32(intercept)
        return np.flip(values, self.reversed_axes)

    def _decoded(self, tiff: "TiffFile", number: int) -> Array:
        page, plane = divmod(number, self.planes)
        return tiff.pages[page].asarray(maxworkers=1).reshape(self.planes, *self.size)[plane]


def describe(path: Path) -> Tiff:
    with _open(path) as tiff:
        _require_whole(tiff, path.stat().st_size)
        first, *others = tiff.series
        page = first.keyframe
        is_bare_stack = tiff.is_shaped and page.planarconfig != _INTERLEAVED
        if page.samplesperpixel > 1 and not is_bare_stack:
            raise InputError("it is a color image, not a gray one")
        if odd := [series.keyframe for series in others if series.keyframe.shape != page.shape]:
            raise InputError(f"its page {odd[0].index + 1} is {odd[0].shape}, but its first is {page.shape}")
        if len([extent for extent in first.shape[:-2] if extent > 1]) > 1:
            raise InputError(f"it holds an array of shape {first.shape}: several times or channels, not one stack")
        orientation = page.tags.valueof("Orientation", 1)
        if orientation not in _REVERSED_AXES:
            raise InputError(f"its Orientation is {int(orientation)}, which swaps rows and columns: save it upright")
        size = (page.imagelength, page.imagewidth)
        return Tiff(
            path,
            count=sum(series.size for series in tiff.series) // prod(size),
            size=size,
            stored=first.dtype.newbyteorder(tiff.byteorder),
            offset=None if others else first.dataoffset,
            planes=page.samplesperpixel,
            reversed_axes=_REVERSED_AXES[orientation],
            white=_white(tiff),
            line=_calibration(tiff.imagej_metadata or {}),
            meaning=_meaning(page),
        )


def _meaning(page: Any) -> tuple[Any, ...]:
    return page.shape, page.dtype, page.bitspersample, page.photometric, page.tags.valueof("Orientation", 1)


def _open(path: Path) -> "TiffFile":
    from tifffile import TiffFile

    return TiffFile(path, is_ome=False)  # or it would go on to the other files of an OME set


def _require_whole(tiff: "TiffFile", length: int) -> None:
    """tifffile gives the pages that it can reach, and no error."""
    if pages := len(tiff.pages):
        last = tiff.pages[-1]
        end = max(np.add(last.dataoffsets, last.databytecounts))
        if pages == 1 and last.compression == _UNCOMPRESSED:  # ImageJ describes only the first image of a large stack
            end += last.nbytes * ((tiff.imagej_metadata or {}).get("images", 1) - 1)
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        has_no_next = tiff.filehandle.read(tiff.tiff.offsetsize) == bytes(tiff.tiff.offsetsize)
        if end <= length and has_no_next:
            return
    raise InputError(f"it is truncated: it breaks off after {length:,} bytes")


def _white(tiff: "TiffFile") -> int | None:
    """In ImageJ's files, MinIsWhite only says how the values are shown."""
    page: Any = tiff.pages.first
    if page.tags.valueof("PhotometricInterpretation") != _MIN_IS_WHITE or tiff.is_imagej:
        return None
    if page.dtype.kind not in "bu":
        raise InputError(f"its PhotometricInterpretation is MinIsWhite, which says nothing of {page.dtype} values")
    return 2**page.bitspersample - 1


def _calibration(imagej: dict[str, Any]) -> tuple[float, float] | None:
    if "cf" not in imagej:
        return None
    if imagej["cf"] != _STRAIGHT_LINE:
        raise InputError(f"its ImageJ calibration is cf={imagej['cf']}, not a straight line: save it as 32-bit")
    return float(imagej.get("c1", 1)), float(imagej.get("c0", 0))


@dataclass(frozen=True)
class Voxels:
    """What a file states, each along z, y and x."""

    sizes_mm: tuple[float | None, ...] = (None, None, None)
    has_spacing: bool = False
    """It has a distance between slices, even without a unit, as only a volume does."""
    origin: tuple[float, ...] | None = None
    """The index at which the coordinates are 0."""
    units: str = ""
    """Of the values."""


def stated_voxels(path: Path) -> Voxels:
    """From ImageJ's or OME's metadata. The plain resolution of a TIFF is for printing."""
    from tifffile import TiffFile

    with TiffFile(path) as tiff:
        if tiff.ome_metadata and (pixels := ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels")) is not None:
            sizes = [_in_mm(pixels.get(f"PhysicalSize{a}"), pixels.get(f"PhysicalSize{a}Unit", "um")) for a in "ZYX"]
            return Voxels(tuple(sizes), "PhysicalSizeZ" in pixels.attrib)
        imagej = tiff.imagej_metadata or {}
        per_x, per_y = tiff.pages.first.resolution
    lengths = {"z": imagej.get("spacing"), "y": per_y and 1 / per_y, "x": per_x and 1 / per_x}
    unit = imagej.get("unit", "")
    if unit == "inch" and "spacing" not in imagej:  # ImageJ's way to keep a resolution for printing
        unit = ""
    sizes = [_in_mm(length, imagej.get(f"{axis}unit", unit)) for axis, length in lengths.items()]
    has_origin = any(f"{axis}origin" in imagej for axis in lengths)
    origin = tuple(float(imagej.get(f"{axis}origin", 0)) for axis in lengths) if has_origin else None
    units = str(imagej.get("vunit", ""))
    return Voxels(tuple(sizes), "spacing" in imagej, origin, "" if units == "Gray Value" else units)


def _in_mm(length: Any, unit: Any) -> float | None:
    scale = millimeters(str(unit))
    return (abs(float(length)) * scale or None) if length and scale else None

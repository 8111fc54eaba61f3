"""Zeiss Xradia scans. Signs and units are those of CIL's reader, for which the bottom row comes first."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from tomoloom import Array, Facts, GeometrySpec, InputError, Reader, Scan, Value
from tomoloom.formats import Calibration, Frames, reading
from tomoloom_plugins.read.folders import only_one, visible
from tomoloom_plugins.read.scanners.vendor import shifted_detector

_TYPES = {2: "u1", 3: "u1", 5: "<u2", 10: "<f4"}
_CONE_BEAM = 1


class ZeissReader(Reader):
    """A .txrm holds a scan. An .xrm holds one image, and serves as a flat."""

    name = "zeiss"
    suffixes = (".txrm", ".xrm")
    priority = 1

    def accepts(self, path: Path) -> bool:
        return bool(_scans_in(path)) if path.is_dir() else super().accepts(path)

    def open(self, path: Path) -> Scan:
        if path.is_dir():
            path = only_one(_scans_in(path))
        with reading(path), _open(path) as ole:
            frames = _images(path, ole, r"ImageData\d+/Image(\d+)", "ImageInfo")
            if frames is None:
                raise InputError("it holds no images")
            views = len(frames)
            flats = _images(path, ole, r"MultiReferenceData/Image(\d+)", "MultiReferenceData") or _images(
                path, ole, r"ReferenceData/Image()", "ReferenceData"
            )
            geometry = _geometry(ole, views)
            columns, rows = (
                _numbers(ole, name, views) if ole.exists(name) else np.zeros(views)
                for name in ("Alignment/X-Shifts", "Alignment/Y-Shifts")
            )
        largest = float(np.hypot(rows, columns).max())
        facts: Facts = {"largest_shift_pixels": Value(largest)} if largest else {}
        if geometry.beam == "parallel" and rows.any():
            frames, rows = _raised(frames, rows, flats), np.zeros(views)
        refine = shifted_detector(rows, columns) if largest else None
        return Scan(frames, [path], geometry, "counts" if flats else None, flats, facts=facts, refine=refine)

    def open_calibration(self, path: Path, kind: Calibration) -> tuple[Frames, list[Path]]:
        if path.suffix.lower() == ".xrm":  # its image is meant, not the reference that it carries
            return self.open(path).frames, [path]
        return super().open_calibration(path, kind)


def _scans_in(folder: Path) -> list[Path]:
    """Beside a scan lies a short one that tracks its drift."""
    return [item for item in visible(folder, (".txrm",)) if not item.stem.lower().endswith("_drift")]


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    """Indexing a large file takes a while, so the index is kept, and each user gets a handle of its own."""
    with path.open("rb") as file:
        ole = copy(_index(path, (status := path.stat()).st_size, status.st_ctime_ns))
        ole.fp = file
        yield ole


@lru_cache(maxsize=2)
def _index(path: Path, length: int, changed: int) -> Any:
    import olefile

    class Index(olefile.OleFileIO):
        fat: Any

        def loadfat_sect(self, sect: Any) -> Any:
            """olefile copies the whole table for each sector that it adds, which takes quadratic time."""
            earlier, self.fat = self.fat, self.fat[:0]
            last = super().loadfat_sect(sect)
            earlier.extend(self.fat)
            self.fat = earlier
            return last

    with path.open("rb") as file:
        ole = Index(file)
    if length < (promised := sum(entry.size for entry in _streams(ole.root).values())):
        raise InputError(f"it is truncated: its streams hold {promised:,} bytes, and it has {length:,}")
    return ole


def _streams(storage: Any, prefix: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {}
    for entry in storage.kids:
        found |= _streams(entry, f"{prefix}{entry.name}/") if entry.kids else {prefix + entry.name: entry}
    return found


def _start(ole: Any, stream: Any) -> int | None:
    """Where in the file a stream begins, if it lies in one piece. olefile reads it a sector at a time."""
    first, count = stream.isectStart, -(-stream.size // ole.sectorsize)
    following = np.frombuffer(ole.fat, np.uint32)[first : first + count - 1]
    in_one_piece = not stream.is_minifat and np.array_equal(following, np.arange(first + 1, first + count))
    return (first + 1) * ole.sectorsize if in_one_piece else None


def _numbers(ole: Any, name: str, count: int = 1, dtype: Any = "<f4") -> Array:
    if not ole.exists(name):
        raise InputError(f"it has no {name}: it is truncated, or no Xradia scan")
    content = ole.openstream(name).read()
    if len(content) < count * np.dtype(dtype).itemsize:
        raise InputError(f"it is truncated: {name} holds fewer than {count:,} values")
    return np.frombuffer(content, dtype, count)


def _whole(ole: Any, name: str) -> int:
    return int(_numbers(ole, name, dtype="<i4")[0])


def _images(path: Path, ole: Any, pattern: str, info: str) -> Frames | None:
    entries = _streams(ole.root)
    matches = [match for name in entries if (match := re.fullmatch(pattern, name, re.IGNORECASE))]
    names = [match[0] for match in sorted(matches, key=lambda match: int(match[1] or 0))]
    if not names:
        return None
    if gaps := [number for number, name in enumerate(names, 1) if len(names) > 1 and not name.endswith(f"e{number}")]:
        raise InputError(f"its image {gaps[0]} is missing")
    if (code := _whole(ole, f"{info if ole.exists(f'{info}/DataType') else 'ReferenceData'}/DataType")) not in _TYPES:
        raise InputError(f"its images have the unknown data type {code}")
    dtype, (height, width) = (
        np.dtype(_TYPES[code]),
        (_whole(ole, f"ImageInfo/Image{way}") for way in ("Height", "Width")),
    )
    if odd := [name for name in names if entries[name].size != height * width * dtype.itemsize]:
        raise InputError(f"its {odd[0]} is not of {height} x {width} pixels")

    starts = [_start(ole, entries[name]) for name in names]

    def load(numbers: Array, rows: slice) -> Array:
        images = np.empty((len(numbers), len(range(height)[rows]), width), dtype)
        with path.open("rb") as file:
            for number, image in zip(numbers, images, strict=True):
                if starts[number] is None:
                    with _open(path) as ole:
                        image[:] = _numbers(ole, names[number], height * width, dtype).reshape(height, width)[rows]
                    continue
                file.seek(starts[number] + rows.indices(height)[0] * width * dtype.itemsize)
                if file.readinto(image.data) != image.nbytes:
                    raise InputError("it is truncated")
        return images

    return Frames((len(names), height, width), dtype, load)


def _geometry(ole: Any, views: int) -> GeometrySpec:
    pixel_at_axis = float(_numbers(ole, "ImageInfo/PixelSize")[0]) / 1000
    geometry: dict[str, Any] = {"beam": "parallel", "detector": {"pixel_mm": pixel_at_axis or None}}
    if ole.exists("ImageInfo/XrayGeometry"):
        is_cone = _whole(ole, "ImageInfo/XrayGeometry") == _CONE_BEAM
    else:
        is_cone = ole.exists("ImageInfo/StoRADistance") and bool(_numbers(ole, "ImageInfo/StoRADistance")[0])
    if is_cone:
        to_axis, beyond = (abs(float(_numbers(ole, f"ImageInfo/{end}toRADistance")[0])) for end in "SD")
        geometry = {
            "beam": "cone",
            "detector": {"pixel_mm": pixel_at_axis * (to_axis + beyond) / to_axis},
            "source_to_axis_mm": to_axis,
            "source_to_detector_mm": to_axis + beyond,
        }
    # The file gives the sample's turn, which is the opposite of the source's about the sample.
    return GeometrySpec(angles_deg=(-_numbers(ole, "ImageInfo/Angles", views)).tolist(), **geometry)


def _raised(frames: Frames, shifts: Array, flats: Frames | None) -> Frames:
    """Each view resampled so many rows higher, because the rows of a parallel beam must lie level."""

    def load(numbers: Array, rows: slice) -> Array:
        from scipy.ndimage import shift

        # The sample moved and the detector's pattern did not, so the pattern is taken out and put back.
        flat = np.maximum(flats.read().mean(axis=0, dtype=np.float32), 1e-6) if flats else np.float32(1)
        views = (frames.read(slice(number, number + 1))[0] / flat for number in numbers)
        moved = (
            shift(view, (rise, 0), order=1, mode="nearest") for view, rise in zip(views, shifts[numbers], strict=True)
        )
        return np.stack([(view * flat)[rows].copy() for view in moved])

    return Frames(frames.shape, np.dtype(np.float32), load)

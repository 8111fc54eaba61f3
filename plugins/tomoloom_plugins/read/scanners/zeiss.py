"""Zeiss Xradia scans and volumes. Signs and units are those of CIL's reader, for which the bottom row comes first."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tomoloom import About, Array, DetectorSpec, Facts, GeometrySpec, InputError, Reader, Scan, Value, Volume
from tomoloom.formats import Frames, decode, reading
from tomoloom_plugins.read.folders import only_one, visible
from tomoloom_plugins.read.raw_arrays import RawArray
from tomoloom_plugins.read.scanners.compound import numbers_in, open_compound, start_of, streams_in
from tomoloom_plugins.read.scanners.vendor import MICRONS_PER_MM, shifted_detector

_TYPES = {2: "u1", 3: "u1", 5: "<u2", 10: "<f4"}  # by DataType
_CONE_BEAM = 1  # as XrayGeometry
_SHIFTS = ("Alignment/Y-Shifts", "Alignment/X-Shifts")


class ZeissReader(Reader):
    """A Zeiss Xradia scan (.txrm) or volume (.txm). An .xrm file holds one image, which you can give as `flats`.

    The conventions are those of CIL's reader.

    - The bottom row is stored first, so nothing is reversed. The angles are the negatives of `Angles`.
    - The pitch is `PixelSize` times the magnification, and the flat is the mean reference image.
    - `Alignment/X-Shifts` and `Y-Shifts` give each view's shift. `CenterShift` is not used.
    - `about` gets the part, operator and exposure.
    """

    name = "zeiss"
    suffixes = (".txrm", ".txm", ".xrm")
    priority = 1

    def accepts(self, path: Path) -> bool:
        return bool(_candidates(path)) if path.is_dir() else super().accepts(path)

    def open(self, path: Path) -> Scan | Volume:
        if path.is_dir():
            path = only_one(_candidates(path))
        with reading(path), open_compound(path) as ole:
            frames = _images(path, ole, r"ImageData\d+/Image(\d+)", "ImageInfo")
            if frames is None:
                raise InputError("it holds no images")
            if ole.exists("ImageInfo/NoOfImages") and (count := _whole(ole, "ImageInfo/NoOfImages")) > len(frames):
                raise InputError(f"it holds {len(frames):,} of the {count:,} images that NoOfImages counts")
            if path.suffix.lower() == ".txm":
                size = _pixel_at_axis_mm(ole)
                return Volume(frames, [path], (size, size, size) if size > 0 else None, facts=_about(ole))
            return _scan(path, ole, frames)

    def open_calibration(self, path: Path, kind: str) -> Frames:
        if path.suffix.lower() == ".xrm":  # its image is meant, not the reference that it carries
            return replace(self.open(path).frames, files=[path])
        return super().open_calibration(path, kind)


def _candidates(folder: Path) -> list[Path]:
    """Beside a scan lie a short one that tracks its drift, and perhaps its reconstruction."""
    scans = [item for item in visible(folder, (".txrm",)) if not item.stem.lower().endswith("_drift")]
    return scans or visible(folder, (".txm",))


def _scan(path: Path, ole: Any, frames: Frames) -> Scan:
    views = len(frames)
    flats = _images(path, ole, r"MultiReferenceData/Image(\d+)", "MultiReferenceData")
    flats = flats or _images(path, ole, r"ReferenceData/Image()", "ReferenceData")
    geometry = _geometry(ole, views)
    rows, columns = (numbers_in(ole, name, views) if ole.exists(name) else np.zeros(views) for name in _SHIFTS)
    largest = float(np.hypot(rows, columns).max())
    facts: Facts = {"largest_shift_pixels": Value(largest)} if largest else {}
    facts |= _about(ole)
    if geometry.beam == "parallel" and rows.any():
        frames = _raised(frames, rows, flats)
        rows = np.zeros(views)
    refine = shifted_detector(rows, columns) if largest else None
    return Scan(frames, [path], geometry, "counts" if flats else None, flats, facts=facts, refine=refine)


def _about(ole: Any) -> Facts:
    def stream(name: str) -> bytes:
        return ole.openstream(name).read() if ole.exists(name) else b""

    def text(name: str) -> str:
        return decode(stream(name).partition(b"\0")[0]).strip()

    (exposure_s,) = np.frombuffer(stream("ImageInfo/ExpTimes")[:4].ljust(4, b"\0"), "<f4")
    return About.facts(
        part=text("SampleInfo/SampleID"),
        operator=text("SampleInfo/Analyst"),
        exposure_ms=round(1000 * float(exposure_s), 1),
    )


def _whole(ole: Any, name: str) -> int:
    return int(numbers_in(ole, name, dtype="<i4")[0])


def _images(path: Path, ole: Any, pattern: str, info: str) -> Frames | None:
    """Those whose streams match the pattern, in the order of the number that it finds."""
    streams = streams_in(ole.root)
    numbered = {int(match[1] or 1): name for name in streams if (match := re.fullmatch(pattern, name, re.IGNORECASE))}
    if not numbered:
        return None
    if len(numbered) > 1 and (missing := set(range(1, len(numbered) + 1)) - numbered.keys()):
        raise InputError(f"its image {min(missing)} is missing")
    names = [numbered[number] for number in sorted(numbered)]
    code = _whole(ole, f"{info}/DataType" if ole.exists(f"{info}/DataType") else "ReferenceData/DataType")
    if code not in _TYPES:
        raise InputError(f"its images have the unknown data type {code}")
    dtype = np.dtype(_TYPES[code])
    height = _whole(ole, "ImageInfo/ImageHeight")
    width = _whole(ole, "ImageInfo/ImageWidth")
    if odd := [name for name in names if streams[name].size != height * width * dtype.itemsize]:
        raise InputError(f"its {odd[0]} is not of {height} x {width} pixels")
    starts = [start_of(ole, streams[name]) for name in names]

    def image(number: int, rows: slice) -> Array:
        if (start := starts[number]) is not None:
            return RawArray(path, (height, width), dtype, start)[rows, :]
        with open_compound(path) as ole:
            return numbers_in(ole, names[number], height * width, dtype).reshape(height, width)[rows]

    def load(numbers: Array, rows: slice) -> Array:
        images = np.empty((len(numbers), len(range(height)[rows]), width), dtype)
        for place, number in enumerate(numbers):
            images[place] = image(number, rows)
        return images

    return Frames((len(names), height, width), dtype, load)


def _pixel_at_axis_mm(ole: Any) -> float:
    return float(numbers_in(ole, "ImageInfo/PixelSize")[0]) / MICRONS_PER_MM


def _geometry(ole: Any, views: int) -> GeometrySpec:
    # The file gives the sample's turn, which is the opposite of the source's about the sample.
    angles = (-numbers_in(ole, "ImageInfo/Angles", views)).tolist()
    pixel = _pixel_at_axis_mm(ole)
    if ole.exists("ImageInfo/XrayGeometry"):
        is_cone = _whole(ole, "ImageInfo/XrayGeometry") == _CONE_BEAM
    else:
        is_cone = ole.exists("ImageInfo/StoRADistance") and bool(numbers_in(ole, "ImageInfo/StoRADistance")[0])
    if not is_cone:
        return GeometrySpec(beam="parallel", angles_deg=angles, detector=DetectorSpec(pixel_mm=pixel or None))
    to_axis = abs(float(numbers_in(ole, "ImageInfo/StoRADistance")[0]))
    to_detector = to_axis + abs(float(numbers_in(ole, "ImageInfo/DtoRADistance")[0]))
    return GeometrySpec(
        beam="cone",
        angles_deg=angles,
        detector=DetectorSpec(pixel_mm=pixel * to_detector / to_axis),
        source_to_axis_mm=to_axis,
        source_to_detector_mm=to_detector,
    )


def _raised(frames: Frames, shifts: Array, flats: Frames | None) -> Frames:
    """Each view resampled so many rows higher, because the rows of a parallel beam must lie level."""

    def load(numbers: Array, rows: slice) -> Array:
        from scipy.ndimage import shift

        # The sample moved and the detector's pattern did not, so the pattern is taken out and put back.
        flat = np.maximum(flats.read().mean(axis=0, dtype=np.float32), 1e-6) if flats else np.float32(1)
        images = []
        for number in numbers:
            view = frames.read(slice(number, number + 1))[0] / flat
            moved = shift(view, (shifts[number], 0), order=1, mode="nearest")
            images.append((moved * flat)[rows].copy())
        return np.stack(images)

    return Frames(frames.shape, np.dtype(np.float32), load)

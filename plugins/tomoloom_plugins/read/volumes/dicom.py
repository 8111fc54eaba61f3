"""A DICOM series, or one slice of it. Nothing of a header but its geometry and scaling leaves this module."""

import gzip
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from tomoloom import Array, InputError, Reader, Volume, in_parallel, shares
from tomoloom.formats import Frames
from tomoloom_plugins.read.folders import listed, visible

AIR_HU = -1024
_PIXEL_DATA = b"\xe0\x7f\x10\x00"
_PIXEL_TAGS = [
    "SamplesPerPixel",
    "PhotometricInterpretation",
    "Rows",
    "Columns",
    "BitsAllocated",
    "BitsStored",
    "PixelRepresentation",
]
_VALUE_TAGS = ["RescaleSlope", "RescaleIntercept", "PixelPaddingValue", "PixelPaddingRangeLimit"]
_PLACE_TAGS = ["ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness"]
_TAGS = [*_PIXEL_TAGS, *_VALUE_TAGS, *_PLACE_TAGS, "Modality", "NumberOfFrames", "SeriesInstanceUID"]


@dataclass(frozen=True)
class _Format:
    """What the slices of a series mostly share."""

    series: int
    """A hash, because the series' UID can be traced to a patient."""
    size: tuple[int, int]
    pixel_mm: tuple[float, ...]
    thickness_mm: float
    directions: Array
    """Of rising columns, then of rising rows."""
    is_ct: bool
    slope: float
    intercept: float
    padding: tuple[int, int] | None
    bits: int
    unused_bits: int
    is_signed: bool


@dataclass(frozen=True)
class _Slice:
    path: Path
    format: _Format
    position: Array
    offset: int | None
    """Where the pixels start, if they need no decoder."""


class DicomReader(Reader):
    name = "dicom"
    suffixes = (".dcm", ".dcm.gz", ".dicom", ".ima")
    priority = -1

    def accepts(self, path: Path) -> bool:
        return any(map(self._is_dicom, visible(path) if path.is_dir() else [path]))

    def open(self, path: Path) -> Volume:
        files = list(filter(self._is_dicom, visible(path))) if path.is_dir() else [path]
        slices = _one_series(list(_slices(files)))
        first = slices[0].format
        # Axial slices are turned to the patient's axes. The normal follows, so that no volume is mirrored.
        reverse_x, reverse_y = (bool(first.directions[axis, axis] < -0.5) for axis in (0, 1))
        normal = np.cross(*first.directions) * (-1 if reverse_x != reverse_y else 1)
        slices.sort(key=lambda item: float(item.position @ normal))
        spacing = _spacing(slices, normal) if len(slices) > 1 else first.thickness_mm or first.pixel_mm[0]
        paths = [item.path for item in slices]

        def load(numbers: Array, rows: slice) -> Array:
            images = np.empty((len(numbers), *first.size), np.float32)
            in_parallel(
                lambda share: [*map(_read, [slices[i] for i in numbers[share]], images[share])], shares(len(numbers))
            )
            return images[:, rows]

        frames = Frames((len(paths), *first.size), np.dtype(np.float32), load).flipped(reverse_y, reverse_x)
        return Volume(frames, paths, (spacing, first.pixel_mm[0], first.pixel_mm[1]), "HU" if first.is_ct else "")

    def _is_dicom(self, path: Path) -> bool:
        if path.name.lower().endswith(("dicomdir", ".tif", ".tiff")) or not path.is_file():
            return False
        with path.open("rb") as file:  # many have no suffix
            return path.name.lower().endswith(self.suffixes) or file.read(132)[128:] == b"DICM"


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield file
    except (InputError, MemoryError):
        raise
    except OSError as failure:
        raise InputError(f"cannot read {path}: {failure.strerror or 'it is damaged'}") from None
    except Exception:  # pydicom's messages quote the header
        cause = "truncated, damaged, or compressed in a way that pydicom has no decoder for"
        raise InputError(f"{path} is {cause if path.stat().st_size else 'empty'}") from None


def _slices(files: list[Path]) -> Iterator[_Slice]:
    """Passes over what is no image, such as a report."""
    from pydicom import dcmread
    from pydicom.tag import Tag

    position, tags = Tag("ImagePositionPatient"), [*map(Tag, _TAGS)]
    formats: dict[Any, _Format | None] = {}  # by their raw bytes: making values of them takes most of the time
    for path in files:
        with _open(path) as file, warnings.catch_warnings(action="ignore"):  # its warnings quote the header too
            header = dcmread(file, stop_before_pixels=True, specific_tags=tags)
            syntax, start = header.file_meta.TransferSyntaxUID, file.tell()
            raw = (syntax, *((int(tag), str(item.value)) for tag, item in header.items() if int(tag) != int(position)))
            if not (format := formats.setdefault(raw, formats.get(raw) or _format(path, header))):
                continue
            offset = None
            if path.suffix.lower() != ".gz" and not (syntax.is_compressed or syntax.is_deflated):
                if path.stat().st_size < start + prod(format.size) * format.bits // 8:
                    raise InputError(f"{path} is truncated")
                if syntax.is_little_endian and format.bits in (8, 16, 32) and file.read(4) == _PIXEL_DATA:
                    offset = start + (8 if header.original_encoding[0] else 12)
            found = _Slice(path, format, np.array(header.get("ImagePositionPatient") or [0, 0, 0], float), offset)
        yield found


def _format(path: Path, header: Any) -> _Format | None:
    is_ct, padding = header.get("Modality", "CT") == "CT", header.get("PixelPaddingValue")
    if "Rows" not in header and not is_ct:
        return None
    size = int(header.Rows), int(header.Columns)
    if int(header.get("NumberOfFrames") or 1) > 1 or header.get("SamplesPerPixel", 1) > 1:
        raise InputError(f"{path} has several frames or colors; only one gray slice a file is supported")
    if not header.get("PixelSpacing"):
        raise InputError(f"{path} has no PixelSpacing")
    return _Format(
        hash(header.get("SeriesInstanceUID")),
        size,
        tuple(map(float, header.PixelSpacing)),
        float(header.get("SliceThickness") or 0),
        np.array(header.get("ImageOrientationPatient") or [1, 0, 0, 0, 1, 0], float).reshape(2, 3),
        is_ct,
        float(header.get("RescaleSlope") or 1),
        float(header.get("RescaleIntercept") or 0),
        (padding, header.get("PixelPaddingRangeLimit", padding)) if is_ct and padding is not None else None,
        header.BitsAllocated,
        header.BitsAllocated - header.get("BitsStored", header.BitsAllocated),
        bool(header.get("PixelRepresentation")),
    )


def _one_series(slices: list[_Slice]) -> list[_Slice]:
    if not slices:
        raise InputError("it holds DICOM files, but no image")
    if len(series := {item.format.series: item.path for item in slices}) > 1:
        examples = listed(list(series.values()))
        raise InputError(f"it holds {len(series)} series, those of {examples}: give each a folder of its own")
    size = Counter(item.format.size for item in slices).most_common(1)[0][0]
    usual = next(item for item in slices if item.format.size == size)
    for item in slices:
        own, other = item.format, usual.format
        if own.size != size:
            raise InputError(f"{item.path} is {own.size[0]} x {own.size[1]}, but the others are {size[0]} x {size[1]}")
        if np.abs([*np.subtract(own.pixel_mm, other.pixel_mm), *(own.directions - other.directions).flat]).max() > 1e-3:
            raise InputError(f"{item.path} has another pixel size or orientation than {usual.path.name}")
    return slices


def _spacing(slices: list[_Slice], normal: Array) -> float:
    moves = np.diff([item.position for item in slices], axis=0)
    steps = moves @ normal
    usual = float(np.median(steps))
    # Positions are often rounded to a hundredth of a mm.
    odd = np.flatnonzero((np.abs(steps - usual) > min(0.2 * usual, max(0.02 * usual, 0.011))) | (steps < 1e-6))
    if len(odd):
        pair, step = f"{slices[odd[0]].path.name} and {slices[odd[0] + 1].path.name}", steps[odd[0]]
        if step < 1e-6:
            raise InputError(f"{pair} lie at the same position")
        raise InputError(f"its slices are unevenly spaced: {pair} are {step:g} mm apart, and most are {usual:g} mm")
    if np.linalg.norm(moves.sum(axis=0) - steps.sum() * normal) > min(slices[0].format.pixel_mm):
        raise InputError("its slices are sheared, as by a tilted gantry: resample them first")
    return float(steps.mean())


def _read(item: _Slice, image: Array) -> None:
    from pydicom import dcmread

    format = item.format
    with _open(item.path) as file:
        if item.offset:
            file.seek(item.offset)
            dtype = np.dtype(f"<{'i' if format.is_signed else 'u'}{format.bits // 8}")
            stored = np.frombuffer(file.read(image.size * dtype.itemsize), dtype).reshape(image.shape)
            stored = stored << format.unused_bits >> format.unused_bits if format.unused_bits else stored
        else:
            stored = dcmread(file, specific_tags=[*_PIXEL_TAGS, "PixelData"]).pixel_array
    np.multiply(stored, np.float32(format.slope), out=image)
    image += np.float32(format.intercept)
    if format.padding:
        low, high = np.sort(np.array(format.padding).astype(stored.dtype))  # scanners write a signed one as unsigned
        image[(low <= stored) & (stored <= high)] = AIR_HU
    if format.is_ct:
        image.clip(AIR_HU, np.inf, image)

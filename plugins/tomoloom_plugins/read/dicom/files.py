"""One DICOM file: where its slices lie, and how its pixels become values."""

import gzip
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tomoloom import MOST_VIEWS, Array, InputError

AIR_HU = -1024
_IDENTIFIERS = ("PatientName", "PatientID", "PatientBirthDate", "AccessionNumber")
_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")
_NO_SLICES = {"LOCALIZER", "SCREEN SAVE", "DOSE_INFO"}  # in ImageType
_PIXEL_DATA_TAGS = (b"\xe0\x7f\x10\x00", b"\x7f\xe0\x00\x10")  # little- and big-endian
# A tag and a length come before the pixels, with their type between them unless that is implicit.
_IMPLICIT_TAG_BYTES = 8
_EXPLICIT_TAG_BYTES = 12


@dataclass(frozen=True)
class File:
    path: Path
    label: str
    """What a message calls it: its name, unless that identifies the patient."""
    syntax: Any
    options: dict[str, Any]
    """What pydicom needs to know of the pixels."""
    offset: int | None
    """Where they start, unless the whole file is deflated."""
    high_bit: int
    padding: tuple[int, int] | None


@dataclass(frozen=True)
class Slice:
    file: File
    frame: int
    series: int
    """A hash, because the series' UID can be traced to a patient."""
    series_number: str
    number: int | None
    """Its place in the series, for want of a position."""
    position: Array | None
    directions: Array
    """Of rising columns, then of rising rows."""
    pixel_mm: tuple[float, ...] | None
    step_mm: float | None
    """The distance between slices, as far as one slice tells."""
    thickness_mm: float | None
    slope: float
    intercept: float
    is_hu: bool

    @property
    def size(self) -> tuple[int, int]:
        return self.file.options["rows"], self.file.options["columns"]


@contextmanager
def open_file(path: Path, label: str) -> Iterator[Any]:
    """pydicom's warnings and errors quote the header, so none gets through."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield file
    except (InputError, MemoryError):
        raise
    except OSError as failure:
        raise InputError(f"cannot read {label}: {failure.strerror or 'it is damaged'}") from None
    except Exception:
        raise InputError(f"{label} is {'truncated or damaged' if path.stat().st_size else 'empty'}") from None


def _header(file: Any) -> Any:
    from pydicom import dcmread

    return dcmread(file, stop_before_pixels=True, force=True)


def slices_in(path: Path, place: str) -> list[Slice]:
    """None for a report, a localizer or a screenshot. `place` says which file it is without naming it."""
    with open_file(path, place) as stream, warnings.catch_warnings(action="ignore"):
        header = _header(stream)
        if not _shows_slices(header):
            return []
        file = _described(path, place if _is_named_after_patient(path, header) else path.name, header, stream)
        count = file.options["number_of_frames"]
        if count > MOST_VIEWS:
            raise InputError(f"{file.label} claims {count:,} frames; the limit is {MOST_VIEWS:,}")
        return [_slice(file, header, frame) for frame in range(count)]


def _shows_slices(header: Any) -> bool:
    if "Rows" not in header:  # a slice that breaks off before it is an error later on
        return "Image Storage" in getattr(header.get("SOPClassUID"), "name", "Image Storage")
    is_screenshot = header.get("SamplesPerPixel", 1) > 1 and "ImagePositionPatient" not in header
    return not (is_screenshot or _NO_SLICES.intersection(header.get("ImageType") or ()))


def _is_named_after_patient(path: Path, header: Any) -> bool:
    words = [word for name in _IDENTIFIERS for word in re.findall(r"[^\W_]{2,}", str(header.get(name) or ""))]
    words += [str(header.get(name)) for name in _UIDS]
    return any(word.casefold() in path.name.casefold() for word in words)


def _described(path: Path, label: str, header: Any, stream: Any) -> File:
    from pydicom.pixels import as_pixel_options, get_decoder

    syntax = _syntax(header)
    options = as_pixel_options(header, pixel_keyword="PixelData")
    if options["samples_per_pixel"] > 1 or header.PhotometricInterpretation not in ("MONOCHROME1", "MONOCHROME2"):
        raise InputError(f"{label} is in color: its PhotometricInterpretation is not MONOCHROME")
    if "ModalityLUTSequence" in header:
        raise InputError(f"{label} has a ModalityLUTSequence, and only a slope and an intercept are supported")
    try:
        is_decodable = get_decoder(syntax).is_available
    except NotImplementedError:
        is_decodable = False
    if not is_decodable:
        raise InputError(f"{label} is compressed as {syntax.name}, which pydicom cannot decode")

    offset = None
    if not syntax.is_deflated:
        offset = stream.tell() + (_IMPLICIT_TAG_BYTES if header.original_encoding[0] else _EXPLICIT_TAG_BYTES)
        values = options["number_of_frames"] * options["rows"] * options["columns"]
        is_plain = not syntax.is_compressed and path.suffix.lower() != ".gz"
        is_short = is_plain and path.stat().st_size < offset + values * options["bits_allocated"] // 8
        if is_short or stream.read(4) not in _PIXEL_DATA_TAGS:
            raise InputError(f"{label} is truncated, or has no PixelData")
    lowest = header.get("PixelPaddingValue")
    padding = None if lowest is None else (lowest, header.get("PixelPaddingRangeLimit", lowest))
    high_bit = header.get("HighBit", options["bits_stored"] - 1)
    return File(path, label, syntax, options, offset, high_bit, padding)


def _syntax(header: Any) -> Any:
    """A file without a preamble may not state it."""
    from pydicom import uid

    if stated := header.file_meta.get("TransferSyntaxUID"):
        return stated
    is_implicit, is_little = header.original_encoding
    if is_implicit:
        return uid.ImplicitVRLittleEndian
    return uid.ExplicitVRLittleEndian if is_little else uid.ExplicitVRBigEndian


def shows_part(path: Path) -> bool:
    """Whether it is surely of a part and not of a patient."""
    with suppress(InputError), open_file(path, "") as stream, warnings.catch_warnings(action="ignore"):
        return _is_diconde(_header(stream))
    return False


def _is_diconde(header: Any) -> bool:
    """The standard for parts, which says so in this field."""
    return "DICONDE" in str(header.get("SoftwareVersions", "")).upper()


def _slice(file: File, header: Any, frame: int) -> Slice:
    """An enhanced file keeps each field in a group: the frame's own, or one that all frames share."""
    own = header.get("PerFrameFunctionalGroupsSequence", ())
    groups = [*own[frame : frame + 1], *header.get("SharedFunctionalGroupsSequence", ())]

    def holder(sequence: str) -> Any:
        return next((group.get(sequence)[0] for group in groups if group.get(sequence)), header)

    measures = holder("PixelMeasuresSequence")
    rescale = holder("PixelValueTransformationSequence")
    is_stack = file.options["number_of_frames"] > 1
    place = holder("PlanePositionSequence")
    position = None if is_stack and place is header else place.get("ImagePositionPatient")
    orientation = holder("PlaneOrientationSequence").get("ImageOrientationPatient") or [1, 0, 0, 0, 1, 0]
    pixel = measures.get("PixelSpacing")
    return Slice(
        file,
        frame,
        series=hash(header.get("SeriesInstanceUID")),
        series_number=str(header.get("SeriesNumber") or ""),
        number=frame if is_stack else header.get("InstanceNumber"),
        position=np.array(position, float) if position else None,
        directions=np.array(orientation, float).reshape(2, 3),
        pixel_mm=tuple(map(float, pixel)) if pixel else None,
        step_mm=abs(float(measures.get("SpacingBetweenSlices") or 0)) or None,
        thickness_mm=float(measures.get("SliceThickness") or 0) or None,
        slope=float(rescale.get("RescaleSlope") or 1),
        intercept=float(rescale.get("RescaleIntercept") or 0),
        is_hu=_is_hu(file, header, str(rescale.get("RescaleType") or "")),
    )


def _is_hu(file: File, header: Any, rescale_type: str) -> bool:
    """By PS3.3 C.11.1.1.2, a CT image that does not say otherwise is in HU."""
    is_inverted = header.PhotometricInterpretation == "MONOCHROME1"
    if is_inverted and rescale_type == "HU":
        raise InputError(f"{file.label} is MONOCHROME1 and in HU, so it is unclear whether its values are inverted")
    if rescale_type:
        return rescale_type == "HU"
    return header.get("Modality", "CT") == "CT" and not (is_inverted or _is_diconde(header))


def read_into(image: Array, item: Slice) -> None:
    file = item.file
    stored = _stored(file, item.frame)
    is_padding = None
    if file.padding:
        low, high = np.sort(np.array(file.padding).astype(stored.dtype))  # scanners write a signed one as unsigned
        is_padding = (low <= stored) & (stored <= high)
    if file.options["photometric_interpretation"] == "MONOCHROME1":  # the least value is the brightest
        stored = ~stored if stored.dtype.kind == "i" else (2 ** file.options["bits_stored"] - 1) - stored
    np.multiply(stored, np.float32(item.slope), out=image)
    image += np.float32(item.intercept)
    if item.is_hu:
        np.maximum(image, AIR_HU, out=image)
    if is_padding is not None and is_padding.any():
        others = image[~is_padding]
        image[is_padding] = AIR_HU if item.is_hu or not others.size else others.min()


def _stored(file: File, frame: int) -> Array:
    """A frame's whole numbers, without the bits around them."""
    from pydicom import dcmread
    from pydicom.pixels import get_decoder

    decoder: Any = get_decoder(file.syntax)
    with open_file(file.path, file.label) as stream:
        if file.offset is None:
            stored, _ = decoder.as_array(dcmread(stream), index=frame, raw=True, correct_unused_bits=False)
        else:
            stream.seek(file.offset)
            is_compressed = file.syntax.is_compressed
            stored, _ = decoder.as_array(
                stream, index=frame, raw=True, correct_unused_bits=is_compressed, **file.options
            )
    unused = 8 * stored.dtype.itemsize - file.options["bits_stored"]
    if file.syntax.is_compressed or not unused:
        return stored
    above = 8 * stored.dtype.itemsize - 1 - file.high_bit
    return stored << above >> unused

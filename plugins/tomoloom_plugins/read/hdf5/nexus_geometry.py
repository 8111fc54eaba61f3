"""The geometry of an NXtomo entry, beyond its angles. The meaning of each field is that of ESRF's tomoscan."""

from dataclasses import replace

import numpy as np

from tomoloom import Array, DetectorSpec, GeometrySpec, InputError, Scan
from tomoloom.formats import millimeters
from tomoloom_plugins.read.hdf5.linked import Hdf5File, text_of

# The beam runs along z and y is up in NeXus' own system. ESRF's older files, which name none, have them along x and z.
_BEAM_AND_UP = {"McStas": (2, 1), "": (0, 2)}
# Plain choices.
_NEGLIGIBLE_TURN_DEG = 0.01
_NEGLIGIBLE_MOVE_PIXELS = 0.25
_SMALLEST_PIXEL_MM = 0.001  # for judging a move where the pixel is unknown


def completed(scan: Scan, file: Hdf5File, entry: str, detector: str, is_view: Array) -> Scan:
    scan = _with_beam(scan, file, entry, detector)
    rows, columns = _flips(file, entry, detector)
    pixel = min(scan.pixel_at_axis_mm or [_SMALLEST_PIXEL_MM])
    off_circle = _movement(file, entry, is_view, _NEGLIGIBLE_MOVE_PIXELS * pixel)
    return replace(scan, top_row_first=rows, seen_from_detector=columns, off_circle=off_circle)


def _with_beam(scan: Scan, file: Hdf5File, entry: str, detector: str) -> Scan:
    """The beam is a cone if taking it as parallel would move the edge of the field by over a pixel."""
    at_sample = _pixel_mm(file, f"{entry}/sample")
    pitch = _pixel_mm(file, detector)
    to_axis = file.length_mm(f"{entry}/instrument/source/distance")
    beyond_axis = file.length_mm(f"{detector}/distance")
    if not (to_axis and beyond_axis):
        if at_sample:
            return replace(scan, pixel_at_axis_mm=at_sample)
        return replace(scan, geometry=GeometrySpec(detector=DetectorSpec(pixel_mm=pitch)).over(scan.geometry))

    to_detector = to_axis + beyond_axis
    if pitch and not at_sample:
        at_sample = (pitch[0] * to_axis / to_detector, pitch[1] * to_axis / to_detector)
    pixel = at_sample[1] if at_sample else 0
    radius = pixel * scan.frames.shape[2] / 2
    beam = GeometrySpec(
        beam="cone" if radius**2 / to_axis > pixel else "parallel",
        source_to_axis_mm=to_axis,
        source_to_detector_mm=to_detector,
    )
    return replace(scan, geometry=beam.over(scan.geometry), pixel_at_axis_mm=at_sample)


def _pixel_mm(file: Hdf5File, group: str) -> tuple[float, float] | None:
    height, width = (file.length_mm(f"{group}/{axis}_pixel_size") for axis in "yx")
    return (height or width, width) if width else None


def _flips(file: Hdf5File, entry: str, detector: str) -> tuple[bool, bool]:
    """Whether the rows and the columns are reversed."""
    system = text_of(file.get(entry).attrs.get("NeXus_Coordinate_System", ""))
    beam, up = _BEAM_AND_UP.get(system, _BEAM_AND_UP[""])
    rows = columns = False
    for name in file.get(f"{detector}/transformations") or ():
        place = f"{detector}/transformations/{name}"
        attributes = file.get(place).attrs
        if text_of(attributes.get("transformation_type", "")) != "rotation":
            continue  # a shift only moves the center, which is found from the data
        turn = file.number(place) or 0
        degrees = np.degrees(turn) if file.unit(place).startswith("rad") else turn
        degrees = (degrees + 180) % 360 - 180
        if abs(degrees) < _NEGLIGIBLE_TURN_DEG:
            continue
        (axes,) = np.nonzero(attributes["vector"])
        if abs(abs(degrees) - 180) > _NEGLIGIBLE_TURN_DEG or len(axes) != 1:
            raise InputError(f"{place} turns the detector by {degrees:g} degrees: only flips are supported")
        rows ^= bool(axes[0] != up)
        columns ^= bool(axes[0] in (up, beam))
    return rows or bool(file.number(f"{detector}/y_flipped")), columns or bool(file.number(f"{detector}/x_flipped"))


def _movement(file: Hdf5File, entry: str, is_view: Array, negligible_mm: float) -> str:
    """Says how the sample moves between views, if it does. Files differ on which way that is in the images."""
    for name in (f"{entry}/sample/{axis}_translation" for axis in "zyx"):
        positions = file.numbers(name)
        if positions is None or len(positions) not in (len(is_view), is_view.sum()):
            continue
        of_views = positions[is_view] if len(positions) == len(is_view) else positions
        travel = np.ptp(of_views) * (millimeters(file.unit(name)) or 1)
        if travel > negligible_mm:
            return f"{name} changes by {travel:.4g} mm during the scan, which is therefore not circular"
    return ""

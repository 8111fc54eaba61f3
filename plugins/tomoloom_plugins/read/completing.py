"""A scan as its file has it, completed by what the user gives."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tomoloom import Array, GeometrySpec, InputError, Note, Scan
from tomoloom.formats import Frames, open_calibration, read_angles, reading
from tomoloom_plugins.read.calibration import fitted_to
from tomoloom_plugins.read.images.timing import times_by_words

_STANDING_STILL = 0.01  # of the mean step between angles; a plain choice


def with_calibration(scan: Scan, given: Mapping[str, Path | None]) -> Scan:
    """With the given `flats` and `darks` in place of its own, and all of the projections' size."""
    for kind, path in given.items():
        if path:
            with reading(path):
                stack = fitted_to(scan.frames, open_calibration(path, kind), kind)
            scan = _without_facts(scan, kind)
        elif own := getattr(scan, kind):
            stack = fitted_to(scan.frames, own, kind)
        else:
            continue
        scan = replace(scan, flats=stack) if kind == "flats" else replace(scan, darks=stack)
    if not (given["flats"] and scan.flats):
        return scan
    return replace(scan, flat_scale=1, flat_times=times_by_words(scan.flats, len(scan.frames)))


def upright(scan: Scan, has_horizontal_axis: bool) -> Scan:
    """With rows that rise along the axis, and columns as seen from the source."""
    scan = _each_stack(scan, lambda stack: stack.flipped(rows=scan.top_row_first, columns=scan.seen_from_detector))
    if not has_horizontal_axis:
        return scan
    detector = scan.geometry.detector
    if detector.rows or scan.refine:
        raise InputError("this scanner's axis is upright: leave out `axis`")
    if isinstance(detector.pixel_mm, tuple):
        scan = replace(scan, geometry=_with_pitch(scan.geometry, detector.pixel_mm[::-1]))
    if scan.pixel_at_axis_mm:
        scan = replace(scan, pixel_at_axis_mm=scan.pixel_at_axis_mm[::-1])
    # A quarter turn. Merely swapping rows and columns would mirror the part.
    return _each_stack(scan, lambda stack: stack.transposed((0, 2, 1)).flipped(columns=True))


def with_geometry(scan: Scan, given: GeometrySpec) -> Scan:
    """With the given geometry over its own, and a file of angles read."""
    if scan.off_circle and given.helix_pitch_mm is None and not given.vectors:
        raise InputError(f"{scan.off_circle}. Give its path as `geometry.helix_pitch_mm` or `geometry.vectors`")
    if given.has_angles:
        scan = _without_facts(scan, "angles")
    geometry = given.over(scan.geometry)
    if scan.pixel_at_axis_mm and not geometry.detector.pixel_mm:
        height, width = scan.pixel_at_axis_mm
        zoom = _magnification(geometry)
        geometry = _with_pitch(geometry, (height * zoom, width * zoom))
    scan = replace(scan, geometry=geometry, files=[*scan.files, *geometry.files()])

    angles = _angles(geometry)
    listed = read_angles(angles) if isinstance(angles, Path) else angles
    views = len(scan.frames)
    if scan.gaps and not (isinstance(angles, Path | list) and len(listed) == views):
        raise InputError(f"{scan.gaps}. To do without them, list the angles of the {views} images that are there")
    return _with_angle_file(scan, angles, listed) if isinstance(angles, Path) else scan


def one_of_series(scan: Scan, index: int, views: int) -> Scan:
    """One scan of a recording that went on for many. The angles are those of all its views, or of one scan's."""
    scans = len(scan.frames) // views
    if index >= scans:
        raise InputError(f"its {len(scan.frames):,} views make {scans} scans of {views:,}, so none has number {index}")
    if scan.refine or scan.geometry.vectors:
        raise InputError("`views_per_scan` takes a plain circle: choose the views with `crop` instead")
    chosen = np.arange(index * views, (index + 1) * views)
    angles = _angles(scan.geometry)
    if angles is not None and not isinstance(angles, list):
        if angles.count is None:
            raise InputError("with `views_per_scan`, give the `count` of the angles: of one scan, or of all")
        angles = np.linspace(angles.start, angles.stop, angles.count, endpoint=angles.includes_stop).tolist()
    if angles is not None and len(angles) == len(scan.frames):
        scan = _with_angles(scan, np.array(angles)[chosen])
    flat_times = None if scan.flat_times is None else scan.flat_times - chosen[0]
    return replace(scan, frames=scan.frames.pick(chosen), flat_times=flat_times)


def _each_stack(scan: Scan, change: Callable[[Frames], Frames]) -> Scan:
    flats = change(scan.flats) if scan.flats else None
    darks = change(scan.darks) if scan.darks else None
    return replace(scan, frames=change(scan.frames), flats=flats, darks=darks)


def _without_facts(scan: Scan, subject: str) -> Scan:
    return replace(scan, facts={name: fact for name, fact in scan.facts.items() if not name.startswith(f"{subject}_")})


def _with_pitch(geometry: GeometrySpec, pixel_mm: tuple[float, float]) -> GeometrySpec:
    return geometry.model_copy(update={"detector": geometry.detector.model_copy(update={"pixel_mm": pixel_mm})})


def _magnification(geometry: GeometrySpec) -> float:
    if geometry.beam in ("fan", "cone") and geometry.source_to_axis_mm and geometry.source_to_detector_mm:
        return geometry.source_to_detector_mm / geometry.source_to_axis_mm
    return 1


def _angle_field(geometry: GeometrySpec) -> str:
    return "angles_deg" if geometry.angles_rad is None else "angles_rad"


def _angles(geometry: GeometrySpec) -> Any:
    return getattr(geometry, _angle_field(geometry))


def _with_angles(scan: Scan, angles: Array) -> Scan:
    return replace(scan, geometry=scan.geometry.model_copy(update={_angle_field(scan.geometry): angles.tolist()}))


def _with_angle_file(scan: Scan, path: Path, listed: Array) -> Scan:
    views = len(scan.frames)
    angles = listed
    if len(listed) > views:
        # Beamlines log an angle for flats and darks too, while the stage stands still.
        steps = np.abs(np.diff(listed))
        angles = listed[np.r_[True, steps > _STANDING_STILL * steps.mean()]]
        note = Note(f"{len(listed) - views} rows of {path.name} repeat an angle, and are not used.")
        scan = replace(scan, facts={**scan.facts, "angles_unused": note})
    if len(angles) != views:
        raise InputError(f"{path} lists {len(listed)} angles, but there are {views} views")
    return _with_angles(scan, angles)

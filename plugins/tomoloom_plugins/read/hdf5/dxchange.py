"""The Data Exchange layout. Its fields beyond /exchange are those of tomoScan, as dxchange and tomopy-cli read them."""

from dataclasses import replace
from typing import Any

import numpy as np

from tomoloom import About, Array, Doubt, Facts, GeometrySpec, InputError, Scan, Value
from tomoloom.formats import Frames
from tomoloom_plugins.read.hdf5.linked import Hdf5File, text_of
from tomoloom_plugins.read.hdf5.stacks import angles_at, with_gaps, without_unwritten

PLACES = {"frames": "exchange/data", "flats": "exchange/data_white", "darks": "exchange/data_dark"}
_THETA = "exchange/theta"
_INSTRUMENT = "measurement/instrument"
_ACQUISITION = "process/acquisition"
# The pixel at the sample is the objective's `resolution`, or else the detector's actual pixel size.
_RESOLUTIONS = (f"{_INSTRUMENT}/detection_system/objective/resolution", f"{_INSTRUMENT}/objective/resolution")
_FLAT_EXPOSURES = (
    f"{_INSTRUMENT}/detector/exposure_time_flat",
    f"{_ACQUISITION}/flat_fields/flat_exposure_time",
    f"{_INSTRUMENT}/detector/brightfield_exposure_time",
)
_EXPOSURE_SWITCHES = (
    f"{_INSTRUMENT}/detector/different_flat_exposure",
    f"{_ACQUISITION}/flat_fields/different_flat_exposure",
)


def holds(file: Hdf5File, kind: str) -> bool:
    return bool(getattr(file.get(PLACES[kind]), "size", 0))


def scan(file: Hdf5File, time_index: int | None) -> Scan:
    frames = stack(file, "frames", time_index)
    flats = stack(file, "flats") if holds(file, "flats") else None
    darks = stack(file, "darks") if holds(file, "darks") else None
    geometry, facts, planned = _angles(file, len(frames))
    if flats:
        file.require_written(PLACES["flats"])
    elif white := file.number(f"{_ACQUISITION}/flat_fields/flat_field_value"):
        facts["white_level"] = Value(white)
    facts |= About.facts(
        part=file.remark("measurement/sample/name"),
        operator=file.remark("measurement/sample/experimenter/name"),
        scanner=file.remark(f"{_INSTRUMENT}/name"),
    )
    geometry["detector"] = {"pixel_mm": _pixel_mm(file)}
    found = Scan(frames, [], GeometrySpec(**geometry), flats=flats, darks=_darks(file, darks, frames), facts=facts)
    found = replace(found, flat_scale=_flat_scale(file), flat_times=_flat_times(file, flats, len(frames)))

    name = PLACES["frames"]
    dataset = file.get(name)
    if dataset.ndim > 3 or _axes(file, "frames")[0] != 0:
        file.require_written(name, slice(None) if time_index is None else time_index)
    else:
        found = without_unwritten(found, file, name, file.written(dataset))
    if planned > len(frames) and not found.gaps:
        found = with_gaps(found, f"{name} has {len(frames):,} of the {planned:,} views that the file gives angles for")
    return found


def stack(file: Hdf5File, kind: str, time_index: int | None = None) -> Frames:
    return Frames.of(file.array(PLACES[kind]), _axes(file, kind), time_index)


def _axes(file: Hdf5File, kind: str) -> list[int]:
    """Where the views, rows and columns are. Flats and darks that do not say have images like the projections'."""
    dataset = file.get(PLACES[kind])
    usual = list(range(dataset.ndim))[-3:]
    stated = text_of(dataset.attrs.get("axes", ""))
    if not stated and kind != "frames" and holds(file, "frames"):
        _, *image = _axes(file, "frames")
        is_turned = image != sorted(image) and dataset.shape[-2:] == file.get(PLACES["frames"]).shape[-2:]
        return [*usual[:-2], *usual[:-3:-1]] if is_turned else usual
    if not stated or dataset.ndim < 3:
        return usual
    names = [name.strip().lower().partition("_")[0] for name in stated.split(":")]  # as in theta_dark
    if len(names) != dataset.ndim or not {"y", "x"} <= set(names):
        raise InputError(f"{PLACES[kind]} has the axes {stated!r}, which are not theta, y and x")
    others = [axis for axis, name in enumerate(names) if name not in ("y", "x")]
    return [names.index("theta") if "theta" in names else others[-1], names.index("y"), names.index("x")]


def _angles(file: Hdf5File, views: int) -> tuple[dict[str, Any], Facts, int]:
    """The geometry's angles, facts about them, and the number of views that they are for."""
    if getattr(file.get(_THETA), "size", 0):
        return *angles_at(file, _THETA), file.get(_THETA).size
    rotation = f"{_ACQUISITION}/rotation"
    start = file.number(f"{rotation}/rotation_start", f"{rotation}/start")
    step = file.number(f"{rotation}/rotation_step", f"{rotation}/step")
    if start is not None and step:
        planned = int(file.number(f"{rotation}/num_angles") or views)
        return {"angles_deg": (start + step * np.arange(views)).tolist()}, {}, planned
    text = "The file has no `theta`, so the views were spread from 0 to 180 degrees, as DXchange says. Give the angles."
    half_turn = {"stop": 180, "includes_stop": True}
    return {"angles_deg": half_turn}, {"angles_assumed": Doubt(text, "scan")}, views


def _darks(file: Hdf5File, darks: Frames | None, frames: Frames) -> Frames | None:
    """Where tomoScan took none, it writes one level, and leaves their dataset empty or full of zeros."""
    level = file.number(f"{_ACQUISITION}/dark_fields/dark_field_value")
    if level and not (darks and darks.read(slice(1)).any()):
        return Frames.of(np.broadcast_to(np.float32(level), (1, *frames.shape[1:])))
    if darks:
        file.require_written(PLACES["darks"])
    return darks


def _flat_scale(file: Hdf5File) -> float:
    if any(file.text(name).lower() == "same" for name in _EXPOSURE_SWITCHES):
        return 1
    of_flats = file.number(*_FLAT_EXPOSURES)
    of_views = file.number(f"{_INSTRUMENT}/detector/exposure_time")
    return of_views / of_flats if of_views and of_flats else 1


def _flat_times(file: Hdf5File, flats: Frames | None, views: int) -> Array | None:
    """By the flats' own angles, or by tomoScan's mode `Both`, which takes as many after the views as before."""
    if not flats:
        return None
    of_views = file.numbers(_THETA)
    of_flats = file.numbers(f"{_THETA}_white")
    if of_views is not None and of_flats is not None and (of_views.size, of_flats.size) == (views, len(flats)):
        nearest = np.abs(of_flats.reshape(-1, 1) - of_views.ravel()).argmin(axis=1)
        if nearest.any() and (np.diff(nearest) >= 0).all():
            return np.where(nearest == views - 1, views, nearest)
    if file.text(f"{_ACQUISITION}/flat_fields/flat_field_mode").lower() == "both" and len(flats) % 2 == 0:
        each = file.number(f"{_ACQUISITION}/flat_fields/num_flat_fields")
        return np.repeat([0, views], len(flats) // 2) if each != len(flats) else None
    return None


def _pixel_mm(file: Hdf5File) -> float | tuple[float, float] | None:
    if resolution := next(filter(None, map(file.length_mm, _RESOLUTIONS)), None):
        return resolution
    height, width = (file.length_mm(f"{_INSTRUMENT}/detector/actual_pixel_size_{axis}") for axis in "yx")
    return (height, width) if height and width else width

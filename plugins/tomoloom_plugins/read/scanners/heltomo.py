"""Fan-beam sinograms in the MATLAB structure of the HelTomo toolbox and the Helsinki Tomography Challenge."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tomoloom import DetectorSpec, GeometrySpec, GridSpec, InputError, Scan
from tomoloom.formats import Frames, millimeters

_CHALLENGE_COLUMNS = 560
_CHALLENGE_GRID = (1, 512, 512)
_NEEDED = ("angles", "pixelSizePost", "distanceSourceOrigin", "distanceSourceDetector")


def find(variables: Mapping[str, Any]) -> dict[str, Any] | None:
    """The structure, such as CtDataFull, that has a sinogram and parameters."""
    structures = (item for item in variables.values() if isinstance(item, dict))
    return next((item for item in structures if {"sinogram", "parameters"} <= item.keys()), None)


def scan(structure: dict[str, Any], path: Path) -> Scan:
    sinogram = structure["sinogram"]
    parameters = structure["parameters"]
    if sinogram.ndim != 2:
        raise InputError(f"its sinogram has the shape {sinogram.shape}; only two-dimensional ones are supported")
    if missing := [name for name in _NEEDED if name not in parameters]:
        raise InputError(f"its parameters lack {missing[0]}")
    angles, pixel, to_axis, to_detector = (np.asarray(parameters[name], float) for name in _NEEDED)
    unit = parameters.get("distanceUnit", "mm")
    mm = millimeters(unit)
    if not mm:
        raise InputError(f"its distanceUnit is {unit!r}, which is not a unit of length")

    columns = sinogram.shape[1]
    geometry = GeometrySpec(
        beam="fan",
        angles_deg=angles.ravel().tolist(),
        detector=DetectorSpec(pixel_mm=float(pixel * mm)),
        # The toolbox centers its sinograms, and a short arc has no opposite views to improve on that.
        center=(columns - 1) / 2 if np.ptp(angles) < 180 else None,
        source_to_axis_mm=float(to_axis * mm),
        source_to_detector_mm=float(to_detector * mm),
        grid=GridSpec(shape=_CHALLENGE_GRID if columns == _CHALLENGE_COLUMNS else None),
    )
    return Scan(Frames.of(sinogram.astype(np.float32)), [path], geometry, "line_integrals")

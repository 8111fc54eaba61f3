"""Fan-beam sinograms in the MATLAB structure of the HelTomo toolbox and the Helsinki Tomography Challenge."""

from pathlib import Path
from typing import Any

import numpy as np

from tomoloom import DetectorSpec, GeometrySpec, GridSpec, InputError, Reader, Scan
from tomoloom.formats import millimeters, oriented

_CHALLENGE_COLUMNS, _CHALLENGE_GRID = 560, (1, 512, 512)


class HelTomoReader(Reader):
    name = "heltomo"
    suffixes = (".mat",)

    def open(self, path: Path) -> Scan:
        scan = _structure(path)
        sinogram, parameters = scan["sinogram"], scan["parameters"]
        if sinogram.ndim != 2:
            raise InputError(f"its sinogram has the shape {sinogram.shape}; only two-dimensional ones are supported")
        needed = ("angles", "pixelSizePost", "distanceSourceOrigin", "distanceSourceDetector")
        if missing := [name for name in needed if name not in parameters]:
            raise InputError(f"its parameters lack {missing[0]}")
        angles, pixel, to_axis, to_detector = (np.asarray(parameters[name], float) for name in needed)
        mm, columns = millimeters(parameters.get("distanceUnit", "mm")) or 1, sinogram.shape[1]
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
        stack = sinogram[:, None].astype(np.float32)
        frames = oriented(stack.__getitem__, stack.shape, stack.dtype, (0, 1, 2))
        return Scan(frames, [path], geometry, "line_integrals")


def _structure(path: Path) -> dict[str, Any]:
    """It is compressed as a whole, so the parameters cannot be had without the sinogram."""
    from scipy.io import loadmat

    try:
        variables = loadmat(path, simplify_cells=True)
    except NotImplementedError:
        raise InputError("it is a MATLAB 7.3 file: save it with -v7") from None
    for variable in variables.values():
        if isinstance(variable, dict) and {"sinogram", "parameters"} <= variable.keys():
            return variable
    raise InputError("it holds no HelTomo structure, such as CtDataFull, with a sinogram and parameters")

import numpy as np
import xarray as xr

from tomoloom import Array, Geometry, InputError, Outputs, Scene, Stage, Value
from tomoloom.engine.facts import Plot
from tomoloom.operators.coverage import full_field

_BAND_ROWS, _MOST_BANDS = 16, 4


class FindCenter(Stage):
    """Find the column that the rotation axis projects to. It takes at least 180 degrees of views."""

    name = "find_center"

    def describe(self, scene: Scene) -> Outputs:
        scene.line_integrals()
        return {"geometry": scene["geometry"], "center": Value()}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        views, rows, columns = scene["data"].shape
        return 4 * columns * (views * (_BAND_ROWS + 12 * _MOST_BANDS) + 2 * 16 * rows)

    def run(self, scene: Scene, geometry: Geometry) -> Outputs:
        from tomoloom_plugins.preprocess.symmetry import Sinograms, WrongSense, search

        data = scene["data"]
        for bands in _attempts(data, geometry):
            rows = np.stack([_mean_row(data, band) for band in bands])
            try:
                found = search(Sinograms.evenly_spaced(rows, geometry))
                break
            except WrongSense:
                raise
            except InputError as cause:
                doubt = cause
        else:
            raise InputError(f"cannot tell where the axis is: {doubt}. Give geometry.center instead")
        evidence = Plot(
            "Opposite views, mirrored about each column",
            "column",
            "mismatch",
            found.candidates.tolist(),
            found.curve.tolist(),
            [found.center],
        )
        return {
            "geometry": full_field(geometry.with_center(found.center)),
            "center": Value(found.center),
            "center_evidence": evidence,
        }


def _attempts(data: xr.DataArray, geometry: Geometry) -> list[list[slice]]:
    """Bands of rows to search in, and others to fall back on."""
    if geometry.beam == "cone":
        # Only in the source's plane do opposite rays retrace each other; the sum of all rows comes close.
        level = (geometry.rows - 1) / 2 + np.mean((geometry.source - geometry.detector)[:, 2] / geometry.v[:, 2])
        middle, half = int(np.clip(round(level), 0, geometry.rows - 1)), min(4, geometry.rows // 32 + 1)
        return [[slice(max(middle - half, 0), middle + half)], [slice(0, geometry.rows)]]
    height = int(np.clip(geometry.rows // (2 * _MOST_BANDS), 1, _BAND_ROWS))
    views = data[:16].values
    contrast = np.array(
        [views[:, start : start + height].mean(axis=(0, 1)).var() for start in range(0, geometry.rows, height)]
    )
    zones = np.array_split(np.arange(len(contrast)), min(_MOST_BANDS, len(contrast)))
    return [[slice(start := int(zone[contrast[zone].argmax()]) * height, start + height) for zone in zones]]


def _mean_row(data: xr.DataArray, rows: slice) -> Array:
    return np.concatenate([data[start : start + 16, rows].values.mean(axis=1) for start in range(0, len(data), 16)])

"""The phase of `fbp` that fits a model of the whole sample to an interior scan, and projects it on a wider detector."""

from collections.abc import Callable
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np
import xarray as xr

from tomoloom import Array, Doubt, Geometry, InputError, Note, Outputs, Scene, Stage, Value, template
from tomoloom.inversion import reduced_scan
from tomoloom.operators import is_offset_scan
from tomoloom_plugins.reconstruct.interior.overview import grid_of_overview

# Plain choices. benchmarks/detector.py measures the level that they give.
_BANDS = 16  # of rows, and
_PLACES = 256  # along them, at which the model's shadow is kept
_FITTED_COLUMNS = 32
_FITTED_VIEWS = 24
_OUTER_RAYS = 0.75  # of the field's radius; a cylinder is fitted to these alone, since anything may lie within
_NUDGE = 0.01  # of the sample's radius, for the derivatives
_MOST_EVALUATIONS = 20
_MOST_MISFIT = 0.1  # of the line integrals
_OFFSET_SCAN = 0.1  # of the detector's width; with the axis farther from its middle, only the long side is extended
_MOST_FIELDS = 40  # across the sample
_NEAREST_SOURCE = 0.95  # the sample reaches at most this share of the way to it
_DIMS = ("model_view", "model_band", "model_place")

Shadow = Callable[[Geometry, Array], Array]
"""The model's line integrals in a geometry, if it is moved by (x, y, z)."""


class Surroundings(Stage):
    name = "fbp"
    diameter_mm: float | None

    def describe(self, scene: Scene) -> Outputs:
        scene.line_integrals()
        geometry = scene["geometry"]
        if not geometry.is_circular:
            raise InputError("an interior scan must be one upright circle")
        if not self.diameter_mm and geometry.unit != "mm":
            raise InputError("with an overview, the interior scan needs the size of its pixels")
        coarse, attributes = _wide(geometry, self._radius(scene))
        return {
            "surroundings": template(dict(zip(_DIMS, coarse.shape, strict=True)), **attributes),
            "interior": Note(""),
        }

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 8 * block_bytes + (4 * scene["overview"].nbytes if "overview" in scene else 0)

    def run(self, scene: Scene, geometry: Geometry) -> Outputs:
        radius = self._radius(scene)
        shadow = _of_cylinder(radius) if self.diameter_mm else _of_overview(scene["overview"])
        factor = ceil(geometry.columns / _FITTED_COLUMNS)
        data, small = reduced_scan(scene["data"].variable, geometry, factor, _FITTED_VIEWS)
        shift, scale, misfit = _fitted(shadow, data, small, radius, is_cylinder=bool(self.diameter_mm))

        coarse, attributes = _wide(geometry, radius + float(np.hypot(*shift[:2])))
        model = np.broadcast_to(scale * shadow(coarse, shift), coarse.shape).astype(np.float32)
        source = "the sample's diameter" if self.diameter_mm else "the overview"
        outputs: Outputs = {
            "surroundings": xr.DataArray(model, dims=_DIMS, attrs=attributes),
            "surroundings_misfit_percent": Value(100 * misfit),
            "interior": Note(f"This is an interior scan, whose level comes from {source}. Only its field is judged."),
        }
        if misfit > _MOST_MISFIT:
            cause = (
                "it is not round and solid, or has another size" if self.diameter_mm else "it was turned, or is another"
            )
            text = f"The scan differs by {misfit:.0%} from what {source} predicts, so its level may be off: {cause}."
            outputs["surroundings_unfit"] = Doubt(text, "scan")
        return outputs

    def _radius(self, scene: Scene) -> float:
        if self.diameter_mm:
            return self.diameter_mm / 2
        grid = grid_of_overview(scene["overview"])
        _, y, x = grid.axes
        is_filled = scene["overview"].values.any(axis=0)
        return float(np.hypot(x, y[:, None])[is_filled].max(initial=np.abs(x).max()))


def _wide(geometry: Geometry, radius: float) -> tuple[Geometry, dict[str, Any]]:
    """A coarse detector that sees all within this radius, and how it lies on the scan's own."""
    half_width = radius / geometry.pixel_at_axis_mm[1]
    if geometry.beam != "parallel":
        nearness = radius / np.hypot(*geometry.source[0, :2])
        if nearness > _NEAREST_SOURCE:
            raise InputError(f"a sample that reaches {radius:.4g} mm from the axis would touch the source")
        half_width /= np.sqrt(1 - nearness**2)
    if 2 * half_width > _MOST_FIELDS * geometry.columns:
        raise InputError(f"the sample is over {_MOST_FIELDS} times as wide as the field: are all lengths in mm?")
    sides = np.array([geometry.center, geometry.columns - 1 - geometry.center])
    extra = np.ceil(max(half_width + 1, *sides) - sides).astype(int)
    if is_offset_scan(geometry) and np.ptp(sides) / 2 > _OFFSET_SCAN * geometry.columns:
        extra[sides.argmin()] = 0
    left, right = extra.tolist()
    wide = geometry.window(columns=slice(-left, geometry.columns + right))
    band_rows = ceil(wide.rows / _BANDS)
    place_columns = ceil(wide.columns / _PLACES)
    attributes = {"left": left, "right": right, "band_rows": band_rows, "place_columns": place_columns}
    return wide.binned(band_rows, place_columns), attributes


def _of_cylinder(radius: float) -> Shadow:
    def chords(geometry: Geometry, shift: Array) -> Array:
        as_complex = [1, 1j, 0]  # (x, y, z) to x + i y
        offsets = np.arange(geometry.columns) - (geometry.columns - 1) / 2
        pixels = (geometry.detector @ as_complex)[:, None] + offsets * (geometry.u @ as_complex)[:, None]
        source = (geometry.source @ as_complex)[:, None]
        rays = source if geometry.beam == "parallel" else source - pixels
        distances = ((shift @ as_complex - pixels) * np.conj(rays)).imag / np.abs(rays)
        return 2 * np.sqrt(np.maximum(radius**2 - distances**2, 0))[:, None]

    return chords


def _of_overview(overview: xr.DataArray) -> Shadow:
    from tomoloom.operators import projector_for

    grid = grid_of_overview(overview)
    values = overview.values

    def projected(geometry: Geometry, shift: Array) -> Array:
        moved = replace(geometry, grid=replace(grid, center_mm=tuple((grid.center_mm + shift[::-1]).tolist())))
        moved.require_clear_source()
        return projector_for(moved, "cpu")(values)

    return projected


def _fitted(
    shadow: Shadow, data: Array, geometry: Geometry, radius: float, is_cylinder: bool
) -> tuple[Array, float, float]:
    """How far the sample was moved from the model's place, the factor on the model, and the relative misfit."""
    from scipy.optimize import least_squares

    from_axis = np.abs(np.arange(geometry.columns) - geometry.center)
    is_fitted = from_axis >= (_OUTER_RAYS * from_axis.max() if is_cylinder else 0)
    measured = np.nan_to_num(data.mean(axis=1, keepdims=True) if is_cylinder else data)[..., is_fitted].astype(float)
    size = np.linalg.norm(measured) + 1e-30
    free = np.eye(3)[: 2 if is_cylinder else 3] * radius

    def scaled(place: Array) -> tuple[Array, float]:
        model = shadow(geometry, place @ free)[..., is_fitted].astype(float)
        return model, float(np.vdot(model, measured) / (np.vdot(model, model) + 1e-30))

    def residual(place: Array) -> Array:
        model, scale = scaled(place)
        # The last terms keep it in place along a direction in which it is the same everywhere.
        return np.r_[(scale * model - measured).ravel() / size, _NUDGE * place]

    def jacobian(place: Array) -> Array:
        nudges = _NUDGE * np.eye(len(place))
        return np.transpose([residual(place + nudge) - residual(place - nudge) for nudge in nudges]) / (2 * _NUDGE)

    fit = least_squares(residual, np.zeros(len(free)), jacobian, bounds=(-1, 1), max_nfev=_MOST_EVALUATIONS, xtol=1e-3)
    return fit.x @ free, scaled(fit.x)[1], float(np.linalg.norm(fit.fun[: -len(free)]))

"""The stage `normalize`: from what the detector read to line integrals."""

from dataclasses import replace

import numpy as np
import xarray as xr
from pydantic import PositiveFloat

from tomoloom import (
    Access,
    Array,
    Blocks,
    Doubt,
    Geometry,
    InputError,
    Outputs,
    Scene,
    Stage,
    Streamed,
    Tally,
    Value,
    like,
    template,
)
from tomoloom.formats import THICKNESS
from tomoloom_plugins.preprocess.air import air_level
from tomoloom_plugins.preprocess.drift import Band, drift_at_edges
from tomoloom_plugins.preprocess.faults.fields import FIELDS
from tomoloom_plugins.preprocess.faults.saturation import saturation_bytes, saturation_doubts
from tomoloom_plugins.preprocess.faults.views import view_doubts
from tomoloom_plugins.preprocess.gaps import REPAIR_ROWS, has_dead_patch

# Plain choices.
_MOST_DEAD_SHARE = 0.9
_LEAST_ZINGER = 0.1  # of the open beam, by which a zinger exceeds its neighbors
_ZINGER_OVER_NOISE = 10
_ROUNDING = 1e-4  # of a logarithm in single precision, with room to spare


class Normalize(Stage):
    """Turn counts or transmission into line integrals, repairing dead pixels, zingers and beam drift.

    It doubts a scan with dark, blank or repeated views, a saturated detector or a starved beam.
    """

    name = "normalize"
    air_columns: tuple[int, int] | None = None
    """Columns, from the first to before the second, that see only air. They stand in for a missing flat."""
    white_level: PositiveFloat | None = None
    """The open beam's counts, in place of a missing flat."""
    zingers: bool = True
    """Replace single pixels that are far brighter than all of their neighbors."""
    air_level: bool = True
    """Where level air lies beside the object, rescale the views so that it matches the flat."""
    drift: bool = True
    """Follow the beam's brightness from view to view, where air at the detector's edges shows it."""

    def phases(self, scene: Scene) -> list[Stage]:
        if scene.projections().attrs["quantity"] == "line_integrals":
            return [_LineIntegrals(repairs="values_not_finite" in scene), _Judge()]
        return [self, _Saturation(), _Views(streamed=True), _Views(streamed=False), _Judge()]

    def describe(self, scene: Scene) -> Outputs:
        data = scene["data"]
        has_reference = "flat" in scene or self.air_columns or self._white_level(scene)
        if data.attrs["quantity"] == "counts" and not has_reference:
            source = f"`{data.attrs['source']}`" if "source" in data.attrs else "the scan"
            raise InputError(
                f"{source} has no flat (open-beam) image: give `read: {{flats: PATH}}`, "
                "`normalize: {air_columns: [FIRST, END]}` or `normalize: {white_level: COUNTS}`"
            )
        if self.air_columns and not 0 <= self.air_columns[0] < self.air_columns[1] <= data.sizes["column"]:
            raise InputError(f"air_columns must rise and lie within 0 to {data.sizes['column']}")
        image = template({"row": data.sizes["row"], "column": data.sizes["column"]})
        return {"gain": image, "offset": image, "beam": like(data[:, 0, 0]), "dead_pixels": Value()}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        views, _, columns = scene["data"].shape
        band_bytes = 4 * views * THICKNESS * columns
        return 6 * block_bytes + 3 * band_bytes

    def run(self, scene: Scene) -> Outputs:
        flat, dark = self._flat_and_dark(scene)
        gain, offset = _gain_and_offset(flat, dark)
        band = Band.central(scene["data"], offset, gain)
        level, about_air = air_level(band) if self.air_level and not self.air_columns else (1, {})
        gain = gain / level
        band = replace(band, gain=band.gain / level)
        beam = self._beam(band, has_flat=flat is not None)

        outputs: Outputs = {"gain": gain, "offset": offset, "dead_pixels": Value(int(np.sum(gain == 0)))}
        if self.zingers:
            outputs["zinger_threshold"] = Value(max(_LEAST_ZINGER, _ZINGER_OVER_NOISE * band.noise(beam)))
        if np.ptp(beam) > 0:
            outputs["beam_drift_percent"] = Value(float(100 * np.ptp(beam) / beam.mean()))
        return {**outputs, **about_air, "beam": beam}

    def _white_level(self, scene: Scene) -> float | None:
        if self.white_level:
            return self.white_level
        return scene["white_level"].value if "white_level" in scene else None

    def _flat_and_dark(self, scene: Scene) -> tuple[Array | float | None, Array]:
        """What the detector reads in the open beam, if that is known, and without a beam."""
        data = scene["data"]
        dark = np.zeros(data.shape[1:], np.float32)
        if data.attrs["quantity"] == "transmission":
            return 1, dark
        if "dark" in scene:
            dark = scene["dark"].values
        flat = scene["flat"].values if "flat" in scene else self._white_level(scene)
        return flat, dark

    def _beam(self, band: Band, has_flat: bool) -> Array:
        """The beam's brightness in each view: as a share of the flat, or without one in counts."""
        steady = np.ones(len(band.counts), np.float32)
        if not self.air_columns:
            drifting = drift_at_edges(band) if self.drift else None
            return steady if drifting is None else drifting
        beam = band.brightness(*self.air_columns)
        if not (beam > 0).all():
            raise InputError("air_columns are dark in some views")
        if self.drift:
            return beam
        return steady if has_flat else steady * beam.mean()


def _gain_and_offset(flat: Array | float | None, dark: Array) -> tuple[Array, Array]:
    """Such that (counts - offset) * gain is the transmission. Both are 0 for a dead pixel."""
    from tomoloom_plugins.preprocess.repair import dead_pixels

    open_beam = np.ones_like(dark) if flat is None else flat - dark
    open_beam = open_beam.astype(np.float32)
    dead = dead_pixels(open_beam) | ~np.isfinite(dark)
    if dead.mean() > _MOST_DEAD_SHARE:
        raise InputError("the flat is no brighter than the dark in most pixels")
    gain = np.divide(1, open_beam, out=np.zeros_like(open_beam), where=~dead)
    return gain, np.where(dead, 0, dark)


class _Views(Stage):
    """Corrects and repairs each view, and takes the logarithm."""

    name = "normalize"
    streamed: bool
    """Of the two phases, the one that suits the detector's dead pixels runs."""

    def access(self) -> Access:
        return Streamed(row_halo=REPAIR_ROWS) if self.streamed else Blocks("angle")

    def describe(self, scene: Scene) -> Outputs:
        can_stream = not has_dead_patch(scene["gain"].values)
        if self.streamed != can_stream:
            return {}
        return {
            "data": like(scene["data"], quantity="line_integrals"),
            "view_records": _records_template(scene),
            "pixels_repaired": Tally(),
            "zingers_removed": Tally(),
        }

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return block_bytes * 5 // 4

    def run(
        self,
        data: Array,
        gain: Array,
        offset: Array,
        beam: Array,
        rows: slice,
        zinger_threshold: Value | None = None,
        values_not_finite: Tally | None = None,
    ) -> Outputs:
        from tomoloom_plugins.preprocess.faults.records import record_missing, record_views
        from tomoloom_plugins.preprocess.repair import STARVED, line_integrals

        out = np.empty(data.shape, np.float32)
        excess = zinger_threshold.value if zinger_threshold else np.inf
        repaired, zingers = line_integrals(np.ascontiguousarray(data), offset, gain, beam, excess, out)
        if rows != slice(None):  # the rest has been gathered
            return {"data": out}
        records = record_views(out, ceiling=-np.log(STARVED) - _ROUNDING)
        if values_not_finite:
            record_missing(~np.isfinite(data) & (gain != 0), records)
        return {
            "data": out,
            "view_records": records,
            "pixels_repaired": Tally(repaired),
            "zingers_removed": Tally(zingers),
        }


class _LineIntegrals(Stage):
    """They pass as they are, unless some are not numbers."""

    name = "normalize"
    repairs: bool

    def access(self) -> Access:
        return Blocks("angle")

    def describe(self, scene: Scene) -> Outputs:
        outputs: Outputs = {"view_records": _records_template(scene)}
        if self.repairs:
            outputs |= {"data": like(scene["data"], quantity="line_integrals"), "pixels_repaired": Tally()}
        return outputs

    def run(self, data: Array) -> Outputs:
        from tomoloom_plugins.preprocess.faults.records import record_missing, record_views

        if not self.repairs:
            return {"view_records": record_views(data, ceiling=np.inf)}
        is_missing = ~np.isfinite(data)
        repaired = _interpolated(data, is_missing)
        records = record_views(repaired, ceiling=np.inf)
        record_missing(is_missing, records)
        return {"data": repaired, "view_records": records, "pixels_repaired": Tally(int(is_missing.sum()))}


def _interpolated(data: Array, is_missing: Array) -> Array:
    """Along each row. A row without any number becomes air."""
    repaired = data.copy()
    columns = np.arange(data.shape[2])
    for view, row in np.argwhere(is_missing.any(axis=2)):
        known = columns[~is_missing[view, row]]
        repaired[view, row] = np.interp(columns, known, data[view, row, known]) if len(known) else 0
    return repaired


def _records_template(scene: Scene) -> xr.DataArray:
    data = scene["data"]
    return template({"angle": len(data), "record_field": FIELDS}, coords=data[:, 0, 0].coords)


class _Saturation(Stage):
    name = "normalize"

    def describe(self, scene: Scene) -> Outputs:
        return {"saturated": Doubt("")}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return saturation_bytes(scene["data"].shape)

    def run(self, scene: Scene) -> Outputs:
        return {**saturation_doubts(scene)}


class _Judge(Stage):
    """Doubts the scan if the records show faulty views."""

    name = "normalize"

    def describe(self, scene: Scene) -> Outputs:
        return {"dark_views": Doubt("")}

    def run(self, view_records: Array, geometry: Geometry, saturated: Doubt | None = None) -> Outputs:
        doubts = view_doubts(view_records, geometry.angles)
        if saturated:  # it can hide the object, and all that changes
            doubts.pop("blank_views", None)
            doubts.pop("repeated_views", None)
        return {**doubts}

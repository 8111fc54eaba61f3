"""The phases of `normalize` that look at every view, to judge the scan and to find what must be repaired."""

from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from tomoloom import Access, Array, Doubt, Outputs, Reduce, Scene, Stage, Tally, data_template, template
from tomoloom_plugins.preprocess.detector.passes import interpolated, limits_of, readings_of
from tomoloom_plugins.preprocess.faults.fields import FIELDS, PROFILE
from tomoloom_plugins.preprocess.faults.missing import left_out
from tomoloom_plugins.preprocess.faults.saturation import saturation_bytes, saturation_doubts
from tomoloom_plugins.preprocess.faults.views import faulty_views
from tomoloom_plugins.preprocess.gaps import SPOT_ROWS

_ROUNDING = 1e-4  # of a logarithm in single precision, with room to spare


class Saturation(Stage):
    name = "normalize"

    def describe(self, scene: Scene) -> Outputs:
        return {"saturated": Doubt("")}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return saturation_bytes(scene["data"].shape)

    def run(self, scene: Scene) -> Outputs:
        return {**saturation_doubts(scene)}


@dataclass(frozen=True)
class _Part:
    """What was found in a block of views."""

    tables: dict[str, Array]
    """Each has a line for each view."""
    tallies: dict[str, int] = field(default_factory=dict)


class _Judging(Stage):
    """From the blocks' records, it chooses the views that are kept, and doubts the scan if some are faulty."""

    name = "normalize"
    leave_out: bool

    def describe(self, scene: Scene) -> Outputs:
        views = len(scene["data"])
        return {
            "view_records": template({"angle": views, "record_field": FIELDS}),
            "kept_frames": template({"angle": views}, np.int64),
            "dark_views": Doubt(""),
            "pixels_repaired": Tally(),
        }

    def combine(self, parts: list[_Part], scene: Scene, saturated: Doubt | None = None) -> Outputs:
        geometry = scene["geometry"]
        tables = {name: np.concatenate([part.tables[name] for part in parts]) for name in parts[0].tables}
        records = tables["view_records"]
        faults = faulty_views(records, geometry)
        if saturated:  # it can hide the object, and all that changes
            faults.doubts.pop("blank_views", None)
            faults.doubts.pop("repeated_views", None)
            faults.is_blank[:] = False
        is_out = np.zeros(len(records), bool)
        outputs: Outputs = {**faults.doubts}
        if self.leave_out:
            is_out, facts = left_out(faults, records[:, PROFILE:], geometry)
            outputs = {**facts}
        kept = np.flatnonzero(~is_out)
        coords = {"angle": scene["data"].angle}
        if is_out.any():
            outputs["geometry"] = geometry.views(kept)
            coords = {"angle": data_template(geometry.views(kept), "line_integrals").angle}

        outputs["kept_frames"] = xr.DataArray(kept, coords, "angle")
        for name, table in tables.items():
            outputs[name] = xr.DataArray(table[kept], coords, ("angle", _LINES[name]))
        return outputs | {name: Tally(sum(part.tallies[name] for part in parts)) for name in parts[0].tallies}


_LINES = {"view_records": "record_field", "repair_rows": "frame_row"}  # an axis named `row` would have tiny chunks


class Survey(_Judging):
    """Of counts or transmission. `repair_rows` says for each row how many rows to each side its repair takes."""

    def access(self) -> Access:
        return Reduce("angle", halo=1)

    def describe(self, scene: Scene) -> Outputs:
        views, rows, _ = scene["data"].shape
        return {
            **super().describe(scene),
            "repair_rows": template({"angle": views, _LINES["repair_rows"]: rows}, np.uint8),
            "pixels_starved": Tally(),
            "zingers_removed": Tally(),
        }

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        changes_bytes = scene["flat_sets"].nbytes if "flat_sets" in scene else 0
        return block_bytes * 5 // 4 + 2 * scene["gain"].nbytes + changes_bytes

    def run(self, scene: Scene, data: Array, gain: Array, offset: Array, beam: Array, block: slice) -> _Part:
        from tomoloom_plugins.preprocess.detector.repair import line_integrals
        from tomoloom_plugins.preprocess.faults.records import record_missing, record_views, recorded_rows

        _, rows, columns = data.shape
        first = max(block.start - 1, 0)
        own = np.arange(block.start, block.stop) - first
        readings = readings_of(scene, data, slice(first, first + len(data)), slice(None), offset, gain, beam)
        allowed = np.full((len(own), rows), SPOT_ROWS, np.uint8)
        wanted = recorded_rows(rows)
        sample = np.empty((len(own), len(wanted), columns), np.float32)
        taken, repaired, starved, struck = line_integrals(readings, own, limits_of(scene), allowed, wanted, sample, 0)

        records = record_views(sample, ceiling=scene["highest_line_integral"].value - _ROUNDING)
        if "values_not_finite" in scene:
            record_missing(~np.isfinite(data[own[0] : own[-1] + 1]) & (gain != 0), records)
        tallies = {"pixels_repaired": repaired, "pixels_starved": starved, "zingers_removed": struck}
        return _Part({"view_records": records, "repair_rows": taken}, tallies)


class SurveyLineIntegrals(_Judging):
    def access(self) -> Access:
        return Reduce("angle")

    def run(self, data: Array, values_not_finite: Tally | None = None) -> _Part:
        from tomoloom_plugins.preprocess.faults.records import record_missing, record_views, recorded_rows

        sample = data[:, recorded_rows(data.shape[1])]
        if not values_not_finite:
            return _Part({"view_records": record_views(sample, ceiling=np.inf)})
        is_missing = ~np.isfinite(data)
        records = record_views(interpolated(sample), ceiling=np.inf)
        record_missing(is_missing, records)
        return _Part({"view_records": records}, {"pixels_repaired": int(is_missing.sum())})

"""The experiments that `tomoloom reconstruct`, `inspect` and `try-center` stand for."""

from dataclasses import dataclass
from math import radians
from pathlib import Path
from typing import Any

from tomoloom import PREVIEW_SLICES, InputError
from tomoloom.addresses.address import address_in, without_secrets
from tomoloom.execution.plan import forecast
from tomoloom.experiment.document import Document
from tomoloom.experiment.recipe import Recipe
from tomoloom.plugin.aliases import alias_of
from tomoloom.plugin.geometry_spec import GeometrySpec
from tomoloom.plugin.params import Typed

_HARMLESS_TILT_PIXELS = 0.5  # over the detector's height; a plain choice


def reconstruction(scan: Path, method: str, geometry_file: Path | None, settings: list[str]) -> Recipe:
    read = _read_step(scan, geometry_file)
    steps = _steps_to_image(scan, read, method, settings)
    if not steps:
        raise InputError(f"{without_secrets(scan)} is a volume, not a scan: there is nothing to reconstruct")
    return _recipe(scan, [read, *steps], settings)


def center_trial(scan: Path, geometry_file: Path | None, settings: list[str], given: dict[str, Any]) -> Recipe:
    """Unless a row is given, only the central ones are read."""
    read = _read_step(scan, geometry_file)
    if given["row"] is None:
        read["read"]["central_slices"] = PREVIEW_SLICES
    trial = {name: value for name, value in given.items() if value is not None}
    return _recipe(scan, [read, "normalize", {"try_center": trial}], settings, ending="_centers")


@dataclass(frozen=True)
class Limits:
    """The limits that `inspect` takes. None sets no limit."""

    max_porosity: float | None
    max_defect_mm: float | None
    max_deviation_mm: float | None
    min_wall_mm: float | None

    def rules(self) -> list[dict[str, Any]]:
        """Each limit covers all that its name suggests: open pores are pores, and inclusions are defects."""
        maxima = {
            "porosity_percent": self.max_porosity,
            "total_porosity_percent": self.max_porosity,
            "largest_diameter_mm": self.max_defect_mm,
            "largest_inclusion_mm": self.max_defect_mm,
            "largest_deviation_mm": self.max_deviation_mm,
        }
        rules = [{"quantity": quantity, "max": limit} for quantity, limit in maxima.items() if limit is not None]
        if self.min_wall_mm is not None:
            rules.append({"quantity": "thinnest_wall_mm", "min": self.min_wall_mm})
        return rules


def inspection(
    scan: Path, method: str, geometry_file: Path | None, settings: list[str], limits: Limits, nominal: Path | None
) -> Recipe:
    if nominal is None and (limits.max_deviation_mm is not None or limits.min_wall_mm is not None):
        raise InputError("--max-deviation-mm and --min-wall-mm need --nominal")
    rules = limits.rules()
    if rules and nominal:
        rules.append({"quantity": "mismatch_count", "max": 0})
    read = _read_step(scan, geometry_file)
    steps = [read, *_steps_to_image(scan, read, method, settings, corrects=True), "threshold"]
    if nominal:
        tolerance = {"tolerance_mm": limits.max_deviation_mm} if limits.max_deviation_mm else {}
        steps.append({"align": {"nominal": Typed(nominal), **tolerance}})
    steps.append("measure")
    if rules:
        steps.append({"accept": {"rules": rules}})
    return _recipe(scan, steps, settings)


def _recipe(scan: Path, steps: list[Any], settings: list[str], ending: str = "") -> Recipe:
    named = address_in(scan) or scan.absolute()
    return Recipe({"name": (alias_of(named) or named.stem) + ending, "steps": steps}, settings)


def _read_step(scan: Path, geometry_file: Path | None) -> dict[str, Any]:
    parameters = _read_parameters(geometry_file) if geometry_file else {}
    return {"read": {"path": address_in(scan) or Typed(scan), **parameters}}


def _steps_to_image(
    scan: Path, read: dict[str, Any], method: str, settings: list[str], corrects: bool = False
) -> list[Any]:
    """The steps from `read` to an image. A volume needs none. Without `corrects`, only the center is corrected."""
    reading = _recipe(scan, [read], [item for item in settings if item.startswith("read.")])
    (found,) = forecast(reading.experiment())
    if "data" not in found.outputs:
        return []
    geometry = found.outputs["geometry"]
    if corrects and geometry.is_circular:
        return ["normalize", "correct", method]
    tilt = found.outputs.get("stated_tilt_deg")
    is_tilted = tilt and abs(radians(tilt.value)) * geometry.rows > _HARMLESS_TILT_PIXELS
    user_gave_center = found.step.stage.geometry.center is not None  # type: ignore[attr-defined]
    if geometry.center_known and (user_gave_center or not is_tilted):
        return ["normalize", method]
    return ["normalize", "find_center", method]


def _read_parameters(path: Path) -> dict[str, Any]:
    """The file holds a geometry, bare or under `geometry:`, and may say what the `values` are."""
    document = Document.read(path)
    if not isinstance(document.content, dict):
        raise document.fault((), "a geometry file is a mapping, with keys such as `beam` and `angles_deg`")
    given = dict(document.content)
    if "geometry" in given:
        return {**given, "geometry": document.validated(GeometrySpec, given["geometry"], ("geometry",))}
    values = {"values": given.pop("values")} if "values" in given else {}
    return {**values, "geometry": document.validated(GeometrySpec, given)}

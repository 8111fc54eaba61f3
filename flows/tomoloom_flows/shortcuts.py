"""The experiment that `tomoloom reconstruct` stands for."""

from math import radians
from pathlib import Path
from typing import Any

from tomoloom import InputError
from tomoloom.execution.plan import forecast
from tomoloom.experiment.document import Document
from tomoloom.experiment.recipe import Recipe
from tomoloom.plugin.aliases import alias_of
from tomoloom.plugin.geometry_spec import GeometrySpec
from tomoloom.plugin.params import Typed


def reconstruction(scan: Path, method: str, geometry_file: Path | None, settings: list[str]) -> Recipe:
    """Read, normalize, find the center unless it is known and the axis upright, and reconstruct."""
    read = {"path": Typed(scan), **(_read_parameters(geometry_file) if geometry_file else {})}

    def recipe(*steps: Any, settings: list[str]) -> Recipe:
        return Recipe({"name": alias_of(scan) or scan.absolute().stem, "steps": [{"read": read}, *steps]}, settings)

    reading = recipe(settings=[item for item in settings if item.startswith("read.")])
    (found,) = forecast(reading.experiment())
    if "data" not in found.outputs:
        raise InputError(f"{scan} is a volume, not a scan: there is nothing to reconstruct")
    geometry, roll = found.outputs["geometry"], found.outputs.get("stated_tilt_deg")
    leans = roll and abs(radians(roll.value)) * geometry.rows > 0.5 and found.step.stage.geometry.center is None  # type: ignore[attr-defined]
    centering = [] if geometry.center_known and not leans else ["find_center"]
    return recipe("normalize", *centering, method, settings=settings)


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

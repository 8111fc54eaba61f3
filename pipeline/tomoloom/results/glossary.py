"""What people call the names in a summary. A name that is not listed is spelled out, with the unit that it ends in."""

from dataclasses import dataclass, replace
from functools import lru_cache
from math import isinf, isnan
from typing import Literal

from tomoloom.base.text import number

_UNITS = {
    "percent": "%",
    "mm": "mm",
    "mm2": "mm²",
    "mm3": "mm³",
    "px": "px",
    "px2": "px²",
    "px3": "px³",
    "db": "dB",
    "deg": "°",
    "kv": "kV",
    "ua": "µA",
    "ms": "ms",
}
_UNSPACED_UNITS = ("", "%", "°")


@dataclass(frozen=True)
class Term:
    title: str
    unit: str = ""
    if_zero: str | None = None
    """What a value of 0 means, where it is no size."""
    if_infinite: str | None = None
    better: Literal["higher", "lower"] | None = None
    """Only a score has this."""

    @property
    def heading(self) -> str:
        """For a column or an axis."""
        return f"{self.title} ({self.unit})" if self.unit else self.title

    def with_unit(self, digits: str) -> str:
        space = "" if self.unit in _UNSPACED_UNITS else " "
        return f"{digits}{space}{self.unit}"

    def in_place_of(self, value: float | None) -> str | None:
        """The words for a value that is no number, or no size. A summary has None for all that is not finite."""
        if value is None or isinf(value):
            return self.if_infinite or ("infinite" if value else "no number")
        if isnan(value):
            return "no number"
        return self.if_zero if value == 0 else None

    def text(self, value: float | None) -> str:
        return self.in_place_of(value) or self.with_unit(number(value))


# All are listed by their names without the unit.
_OF_A_PLACE = {
    "porosity": Term("Porosity"),
    "open_porosity": Term("Open porosity"),
    "total_porosity": Term("Total porosity"),
    "local_porosity": Term("Worst local porosity"),
    "fraction": Term("Volume fraction"),
    "local_fraction": Term("Worst local volume fraction"),
    "defect_count": Term("Number of defects"),
    "open_count": Term("Number of open defects"),
    "largest_diameter": Term("Longest defect", if_zero="no defects found"),
    "largest_volume": Term("Largest defect volume", if_zero="no defects found"),
    "largest_inclusion": Term("Longest inclusion", if_zero="none found"),
    "smallest_gap": Term("Smallest gap between defects", if_infinite="no two defects found"),
    "smallest_depth": Term("Depth of the shallowest defect", if_infinite="no defects found near a surface"),
    "part_volume": Term("Part volume"),
    "largest_deviation": Term("Largest deviation from the nominal"),
    "thinnest_wall": Term("Thinnest wall"),
    "mismatch_count": Term("Places of missing or extra material"),
    "area_porosity": Term("Porosity by area in the worst section"),
    "size_to_wall": Term("Longest defect relative to its wall", if_zero="no defects found"),
    "largest_nest": Term("Longest nest or defect", if_zero="no defects found"),
    "nest_count": Term("Number of nests"),
}
"""A region has each of these too, with its name in front."""
_SCORES = {
    "psnr": Term("PSNR", better="higher"),
    "ssim": Term("SSIM", better="higher"),
    "fsc_resolution": Term("Resolution by shell correlation", better="lower"),
    "dice": Term("Dice", better="higher"),
    "matthews": Term("Matthews correlation", better="higher"),
    "defect_roc_area": Term("ROC area of defects", better="higher"),
    "scan_roc_area": Term("ROC area of scans", better="higher"),
    "found": Term("Defects found", better="higher"),
    "a90": Term("Size that is found 9 times in 10", better="lower", if_infinite="none"),
    "false_calls_per_scan": Term("False calls for each scan", better="lower"),
    "missed_defects": Term("Missed defects", better="lower"),
    "false_findings": Term("False findings", better="lower"),
}
_OTHERS = {
    "body_count": Term("Number of parts"),
    "fit": Term("Share of the nominal surface found"),
    "detection_limit": Term("Detection limit"),
    "true_porosity": Term("True porosity"),
    "true_largest_diameter": Term("True longest defect"),
    "true_largest_inclusion": Term("True longest inclusion"),
    **{f"percolates_{axis}": Term(f"Pores run through along {axis}", if_zero="no") for axis in "xyz"},
    **{f"percolating_{axis}": Term(f"Share of the pores that run through along {axis}") for axis in "xyz"},
    "cluster_count": Term("Number of pore clusters"),
    "specific_surface_per": Term("Surface for each unit of volume"),
    "least_transmission": Term("Least transmission"),
    "center": Term("Column of the rotation axis"),
    "photons": Term("Photons in a pixel of the open beam"),
    "zingers_removed": Term("Pixels in zingers and spots"),
    "tilt": Term("Tilt of the rotation axis"),
    "roll": Term("Roll of the detector"),
    "lean": Term("Lean of the axis toward the source"),
    "source_row": Term("Row that is level with the source"),
    "drift_pixels": Term("Drift of the shadow", "pixels"),
    "jitter_pixels": Term("Jitter of the shadow", "pixels"),
    "cupping": Term("Attenuation lost behind the thickest material"),
    "scatter": Term("Scatter behind the thickest material"),
    "starved_rays": Term("Starved rays in the darkest rows"),
    "r_hat": Term("R-hat of the chains"),
    "seconds": Term("Time", "s"),
    "serial": Term("Serial number"),
    "voltage": Term("Tube voltage"),
    "current": Term("Tube current"),
    **{axis: Term(axis) for axis in "xyz"},
}
_TERMS = _OF_A_PLACE | _SCORES | _OTHERS


def without_unit(name: str) -> str:
    stem, _, ending = name.rpartition("_")
    return stem if stem and ending in _UNITS else name


@lru_cache(maxsize=1024)
def term_of(name: str) -> Term:
    """Of a value, such as `porosity_percent`, `rim_porosity_percent` or, in a sweep, `STEP.psnr_db`."""
    step, _, own_name = name.rpartition(".")
    stem = without_unit(own_name)
    unit = "" if stem == own_name else _UNITS[own_name.removeprefix(f"{stem}_")]
    if stem.endswith("_per"):
        unit = f"1/{unit}"
    term = _TERMS.get(stem) or _of_a_region(own_name) or Term(_spelled_out(stem))
    title = f"{term.title}, step {step}" if step else term.title
    return replace(term, title=title, unit=unit or term.unit)


def region_and_quantity(name: str) -> tuple[str, str]:
    """Such as `rim` and `porosity` for `rim_porosity_percent`. The region is empty for a value of the whole."""
    stem = without_unit(name)
    endings = [quantity for quantity in _OF_A_PLACE if stem.endswith(f"_{quantity}")]
    if stem in _TERMS or not endings:
        return "", stem
    quantity = max(endings, key=len)
    return stem.removesuffix(f"_{quantity}"), quantity


def _of_a_region(name: str) -> Term | None:
    region, quantity = region_and_quantity(name)
    if not region:
        return None
    term = _OF_A_PLACE[quantity]
    return replace(term, title=f"{term.title} in region {region}")


def _spelled_out(stem: str) -> str:
    words = stem.replace("_", " ")
    return words[:1].upper() + words[1:]

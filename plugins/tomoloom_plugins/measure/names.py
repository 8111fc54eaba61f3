"""The names of what `measure` gives. `{}` stands for the unit of length."""

from dataclasses import replace
from typing import Any

import numpy as np

from tomoloom import Bodies, Body, Outputs, Value, template

PER_PLACE = [
    "porosity_percent",
    "open_porosity_percent",
    "total_porosity_percent",
    "local_porosity_percent",
    "defect_count",
    "open_count",
    "largest_diameter_{}",
    "largest_volume_{}3",
    "largest_inclusion_{}",
    "smallest_gap_{}",
    "smallest_depth_{}",
    "part_volume_{}3",
]
"""The values that the part has, and each body and region."""
_LENGTHS = ["equivalent_diameter", "largest_diameter", "z", "y", "x", "depth", "gap"]
COLUMNS: dict[str, Any] = {
    "kind": np.uint8,
    **dict.fromkeys(["volume_{}3", "volume_margin_{}3", "zone_volume_{}3"], float),
    **{f"{name}_{{}}": float for name in _LENGTHS},
    "sphericity": float,
    **dict.fromkeys(["open", "faint", "unsure", "region"], np.uint8),
    "body": np.uint16,
}
AGAINST_NOMINAL = ["largest_deviation_mm", "thinnest_wall_mm", "mismatch_count"]
"""The values that each place also has after `align`."""
SURFACE: dict[str, Any] = {
    **dict.fromkeys(
        ["x_mm", "y_mm", "z_mm", "normal_x", "normal_y", "normal_z", "deviation_mm", "wall_mm"], np.float32
    ),
    "lost": np.int8,
    "body": np.uint16,
}
"""The columns of the table `surface`."""
_ONLY_OF_VOIDS = [
    "open_porosity_percent",
    "total_porosity_percent",
    "largest_inclusion_{}",
    "smallest_depth_{}",
    "body_count",
    "defect_depth_{}",
    "defect_kind",
    "defect_zone_volume_{}3",
    "defect_body",
]
"""With another label than 0 the part's surface and level are not found, so these are not known."""


def described(regions: list[str], unit: str, label: int) -> Outputs:
    values = [prefix + name for prefix in ("", *(f"{region}_" for region in regions)) for name in PER_PLACE]
    columns = {f"defect_{name}": template({"defect": 0}, dtype) for name, dtype in COLUMNS.items()}
    return named(dict.fromkeys([*values, "body_count", "detection_limit_{}"], Value()) | columns, unit, label)


def named(outputs: dict[str, Any], unit: str, label: int) -> dict[str, Any]:
    """With the unit in place. Defects of another label than 0 have a `fraction`, and no `porosity`."""
    renamed = {}
    for name, item in outputs.items():
        if label and name.endswith(tuple(_ONLY_OF_VOIDS)):
            continue
        if isinstance(item, Bodies):
            bodies = [Body(named(body.position, unit, label), named(body.values, unit, label)) for body in item.bodies]
            item = replace(item, bodies=bodies)
        name = name.replace("{}", unit)
        renamed[name.replace("porosity_percent", "fraction_percent") if label else name] = item
    return renamed

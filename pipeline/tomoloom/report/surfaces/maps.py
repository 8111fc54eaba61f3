"""Maps of the deviation from the nominal and of the walls' thickness, drawn on the part's surface."""

from typing import Any

import numpy as np

from tomoloom.base.types import Array
from tomoloom.plugin.scene import Scene
from tomoloom.report.pictures import Window
from tomoloom.report.surfaces.patches import OBLIQUE, Surface

# All are plain choices.
_DEVIATION_RAMP = [(33, 70, 190), (70, 180, 230), (120, 200, 120), (250, 200, 60), (205, 40, 35)]
_WALL_RAMP = [(205, 40, 35), (250, 200, 60), (120, 200, 120), (70, 180, 230), (33, 70, 190)]
_UNMEASURED = (190, 190, 190)
_THICKEST_SHOWN = 4  # times the thinnest wall


def surface_maps(scene: Scene) -> list[dict[str, Any]]:
    """Each is of the worst part, and has pictures from two sides and one of the worst place."""
    if not scene.came_with("surface_deviation_mm", "bodies"):
        return []
    table = scene.table("surface")
    attributes = scene["surface_deviation_mm"].attrs
    tolerance = attributes["tolerance_mm"]
    deviations = np.where(table["lost"] != 0, np.copysign(np.inf, table["lost"]), table["deviation_mm"])
    walls = table["wall_mm"]
    maps = []

    def add(title: str, values: Array, worst: int, window: Window, ramp: Any, worst_caption: str) -> None:
        own = table["body"] == table["body"][worst]
        if not own.all():
            title += f" of part {table['body'][worst]}"
        points = np.column_stack([table[f"{axis}_mm"] for axis in "xyz"])
        normals = np.column_stack([table[f"normal_{axis}"] for axis in "xyz"])
        surface = Surface(points[own], normals[own], attributes["spacing_mm"], _colored(values[own], window, ramp))
        place = ", ".join(f"{value:z.3g}" for value in points[worst].round(2))
        pictures = {
            "From +x, -y and above": surface.drawn(OBLIQUE),
            "From -x, +y and below": surface.drawn(-OBLIQUE),
            f"{worst_caption}, at x, y, z = {place} mm": surface.opened_at(points[worst], normals[worst]),
        }
        maps.append({"title": title, "pictures": pictures, "window": window, "ramp": ramp})

    if np.isfinite(deviations).any():
        has_mismatch = scene["mismatch_count"].value > 0
        worst = int(np.nanargmax(np.abs(deviations if has_mismatch else table["deviation_mm"])))
        window = (-tolerance, tolerance)
        add("Deviation from the nominal", deviations, worst, window, _DEVIATION_RAMP, "The worst place")
    if np.isfinite(walls).any():
        thinnest = float(np.nanmin(walls))
        window = (thinnest, max(_THICKEST_SHOWN * thinnest, thinnest + tolerance))
        add("Wall thickness", walls, int(np.nanargmin(walls)), window, _WALL_RAMP, "The thinnest wall")
    return maps


def _colored(values: Array, window: Window, ramp: Any) -> Array:
    stops = np.linspace(*window, len(ramp))
    colors = np.column_stack([np.interp(values, stops, channel) for channel in np.transpose(ramp)])
    return np.where(np.isnan(values)[:, None], _UNMEASURED, colors)

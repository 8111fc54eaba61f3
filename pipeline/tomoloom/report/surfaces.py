"""Maps of the deviation from the nominal and of the walls' thickness, drawn on the part's surface."""

from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from tomoloom.base.types import Array
from tomoloom.plugin.scene import Scene
from tomoloom.report.pictures import Window, data_url

# All are plain choices.
_DEVIATION_RAMP = [(33, 70, 190), (70, 180, 230), (120, 200, 120), (250, 200, 60), (205, 40, 35)]
_WALL_RAMP = [(205, 40, 35), (250, 200, 60), (120, 200, 120), (70, 180, 230), (33, 70, 190)]
_UNMEASURED = (190, 190, 190)
_SECTION = (85, 85, 90)
_PIXELS = 440
_FILLED = 0.94  # of a picture's side
_PATCH = 0.8  # spacings from a probe to the rim of its patch
_AMBIENT = 0.55  # of the light
_OBLIQUE = np.array([0.55, -0.68, 0.48])  # toward the eye
_THICKEST_SHOWN = 4  # times the thinnest wall
_RING_PIXELS = 13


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
        surface = _Surface(points[own], normals[own], attributes["spacing_mm"], _colored(values[own], window, ramp))
        place = ", ".join(f"{value:z.3g}" for value in points[worst].round(2))
        pictures = {
            "From +x, -y and above": surface.drawn(_OBLIQUE),
            "From -x, +y and below": surface.drawn(-_OBLIQUE),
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


class _Surface:
    """Each probe is drawn as a small square in its tangent plane."""

    def __init__(self, points: Array, normals: Array, spacing: float, colors: Array) -> None:
        self.points = points
        self.normals = normals
        self.spacing = spacing
        self.colors = colors

    def opened_at(self, point: Array, normal: Array) -> str:
        """Facing a place, without what would hide it. The inside of the surface then stands for the section."""
        axis = np.eye(3)[np.abs(normal).argmax()]
        axis *= np.sign(axis @ normal)
        eye = axis + 0.4 * (_OBLIQUE - (_OBLIQUE @ axis) * axis)
        return self.drawn(eye, (self.points - point) @ axis < 2 * self.spacing, point)

    def drawn(self, eye: Array, kept: Array | None = None, ringed: Array | None = None) -> str:
        eye = eye / np.linalg.norm(eye)
        right = np.cross([0, 0, 1], eye)
        right /= np.linalg.norm(right)
        frame = np.column_stack([right, np.cross(right, eye), eye])  # columns, rows, and nearness
        places = self.points @ frame
        middle = (places.min(axis=0) + places.max(axis=0)) / 2
        scale = _FILLED * _PIXELS / (np.ptp(places[:, :2], axis=0).max() + 2 * self.spacing)
        normals = self.normals @ frame
        shown = np.flatnonzero(normals[:, 2] > 0 if kept is None else kept)
        seen = _nearest((places[shown] - middle) * scale + _PIXELS / 2, normals[shown], _PATCH * self.spacing * scale)

        facing = normals[shown, 2:]
        colors = np.where(facing > 0, self.colors[shown] * (_AMBIENT + (1 - _AMBIENT) * facing), _SECTION)
        picture = Image.fromarray(np.r_[colors, [(255, 255, 255)]].astype(np.uint8)[seen])
        if ringed is not None:
            center = ((ringed @ frame - middle) * scale + _PIXELS / 2)[:2]
            ImageDraw.Draw(picture).ellipse([*(center - _RING_PIXELS), *(center + _RING_PIXELS)], None, "black", 2)
        file = BytesIO()
        picture.save(file, "JPEG", quality=85)
        return data_url(file.getvalue(), "jpeg")


def _nearest(places: Array, normals: Array, half_side: float) -> Array:
    """For each pixel, the number of the nearest patch, or -1. `places` are in pixels."""
    along = np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)])
    along /= np.linalg.norm(along, axis=1, keepdims=True)
    across = np.cross(normals, along)
    steps = np.linspace(-half_side, half_side, int(np.ceil(3 * half_side)) + 1)
    keys = np.full(_PIXELS**2, -1)
    numbers = np.arange(len(places))
    for step in steps:
        x, y, nearness = (places[:, None] + step * along[:, None] + steps[:, None] * across[:, None]).T
        pixels = y.clip(0, _PIXELS - 1).astype(int) * _PIXELS + x.clip(0, _PIXELS - 1).astype(int)
        ranks = ((nearness - places[:, 2].min() + 2 * half_side) * 4).astype(int) * len(places) + numbers
        np.maximum.at(keys, pixels.ravel(), ranks.ravel())
    return np.where(keys < 0, -1, keys % max(len(places), 1)).reshape(_PIXELS, _PIXELS)

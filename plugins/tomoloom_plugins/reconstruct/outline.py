"""The outline of a round disc, from the rays that graze it."""

from typing import NamedTuple

import numpy as np

from tomoloom import Array, Geometry

# Set by trial on the discs of the Helsinki challenge, which benchmarks/helsinki.py scores at other start angles.
_SHADOW_SHARE = 0.1  # of the thickest chord, for a first guess of the diameter
_THINNEST_GRAZING = 0.04  # of the diameter
_THICKEST_GRAZING = 0.2
_OUTLIER_PIXELS = 1 / 3  # a ray that misses the circle by more counts only linearly


class Outline(NamedTuple):
    center: Array
    """Its x and y."""
    radius: float
    chords: Array
    """The length of each ray within it, by view and column."""


def fit_outline(thickness: Array, geometry: Geometry) -> Outline:
    """The circle that best explains the thickness of material, by view and column, along the grazing rays."""
    from scipy.optimize import least_squares

    pixel = geometry.pixel_at_axis_mm[1]
    normal, offset = _rays(geometry)
    shadow_columns = np.count_nonzero(thickness > _SHADOW_SHARE * thickness.max(), axis=1)
    diameter = np.median(shadow_columns) * pixel

    # A ray through a hole is thin too, but there are thicker ones on both of its sides.
    thickest_to_left = np.maximum.accumulate(thickness, axis=1)
    thickest_to_right = np.maximum.accumulate(thickness[:, ::-1], axis=1)[:, ::-1]
    is_near_edge = np.minimum(thickest_to_left, thickest_to_right) < _THICKEST_GRAZING * diameter
    grazing = is_near_edge & (thickness > _THINNEST_GRAZING * diameter)

    def gaps(circle: Array) -> Array:
        """Between the circle and the ends of each chord."""
        from_center = offset[grazing] - normal[grazing] @ circle[:2]
        return np.hypot(from_center, thickness[grazing] / 2) - circle[2]

    x, y, radius = least_squares(gaps, [0, 0, diameter / 2], loss="soft_l1", f_scale=_OUTLIER_PIXELS * pixel).x
    center = np.array([x, y])
    chords = 2 * np.sqrt(np.maximum(radius**2 - (offset - normal @ center) ** 2, 0))
    return Outline(center, float(radius), chords)


def _rays(geometry: Geometry) -> tuple[Array, Array]:
    """Each ray as the line normal . (x, y) = offset."""
    pixels = geometry.corner[:, None, :2] + np.arange(geometry.columns)[:, None] * geometry.u[:, None, :2]
    source = geometry.source[:, None, :2]
    along = pixels - source if geometry.beam == "fan" else np.broadcast_to(source, pixels.shape)
    normal = along[..., ::-1] * [1, -1] / np.linalg.norm(along, axis=-1, keepdims=True)
    return normal, np.vecdot(normal, pixels)

"""How a scan's true geometry differs from the stated one, and its views as an upright, steady detector sees them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tomoloom import Array, Geometry
from tomoloom_plugins.preprocess.projections import Projections

UP = 0
ACROSS = 1
"""The two columns of `Pose.shifts`."""

_Z = np.array([0.0, 0.0, 1.0])
_FAR_DIVERGENCE_PIXELS = 0.02  # a plain choice: how far a distant source's rays stray from parallel ones, at most


@dataclass(frozen=True, eq=False)
class Pose:
    """Angles are in radians. Lengths are in mm at the axis, so that a pose holds for any binning."""

    shifts: Array
    """Of the shadow in each view: up and across."""
    center: float = 0
    """How far the axis' shadow lies toward higher columns."""
    roll: Any = 0
    """Of the detector, within its plane. The axis' shadow then moves to higher columns as the rows rise.

    It is a number, or for `measured` also a column with one for each view.
    """
    lean: float = 0
    """How much more the ray to the detector's middle climbs. A raised detector and a leaning axis both cause it."""

    @classmethod
    def of_slope(cls, slope: float, geometry: Geometry) -> Self:
        """Only a roll, with which the axis' shadow moves so many columns a row."""
        height, width = geometry.pixel_at_axis_mm
        return cls(np.zeros((geometry.shape[0], 2)), roll=float(np.arctan(slope * width / height)))

    @property
    def moves_pixels(self) -> bool:
        """The center and the lean change the geometry alone."""
        return bool(self.roll or self.shifts.any())

    def upright(self, stated: Geometry) -> Geometry:
        """The geometry of the corrected views."""
        return leaned(stated.with_center(stated.center + self.center / stated.pixel_at_axis_mm[1]), self.lean)

    def measured(self, upright: Geometry) -> Geometry:
        """Where the detector was. A part that moved is taken as a detector that moved the other way."""
        row_pitch = np.linalg.norm(upright.v, axis=1, keepdims=True)
        column_pitch = np.linalg.norm(upright.u, axis=1, keepdims=True)
        across = upright.u / column_pitch
        u = column_pitch * (np.cos(self.roll) * across + np.sin(self.roll) * _Z)
        v = row_pitch * (np.cos(self.roll) * _Z - np.sin(self.roll) * across)

        to_axis = upright.center - (upright.columns - 1) / 2
        pivot = upright.detector + to_axis * upright.u
        rows, columns = (self.shifts / upright.pixel_at_axis_mm).T[:, :, None]
        return replace(upright, detector=pivot - (to_axis + columns) * u - rows * v, u=u, v=v)

    def applied(self, stated: Projections) -> Projections:
        return self.resampled(replace(stated, geometry=self.upright(stated.geometry)))

    def resampled(self, raw: Projections) -> Projections:
        """Of the views as they were measured, which already have the corrected geometry."""
        from tomoloom.operators import rows_behind, warped

        if not self.moves_pixels:
            return raw
        measured = self.measured(raw.geometry)

        def read(views: slice, rows: slice) -> Array:
            wanted = raw.geometry.views(views).window(rows)
            behind = rows_behind(wanted, measured.views(views))
            return warped(raw.read(views, behind), measured.views(views).window(behind), wanted)

        return replace(raw, read=read)


def leaned(geometry: Geometry, lean: float) -> Geometry:
    """With the source lower and the detector higher. The shadow of a point on the axis stays where it is."""
    if not lean:
        return geometry
    if geometry.beam == "parallel":
        geometry = _with_distant_source(geometry)
    magnification = np.linalg.norm(geometry.u[0]) / geometry.pixel_at_axis_mm[1]
    drop = np.tan(lean) * np.hypot(*geometry.source[0, :2]) * _Z
    return replace(geometry, source=geometry.source - drop, detector=geometry.detector + (magnification - 1) * drop)


def _with_distant_source(parallel: Geometry) -> Geometry:
    """Parallel rays that climb leave their slices. As a cone's, they can still be reconstructed and checked."""
    half_width = max(parallel.rows, parallel.columns) / 2
    distance = half_width**2 / _FAR_DIVERGENCE_PIXELS * parallel.pixel_at_axis_mm[1]
    at_axis = parallel.detector - np.vecdot(parallel.detector, parallel.source)[:, None] * parallel.source
    return replace(parallel, beam="cone", source=distance * parallel.source, detector=at_axis)

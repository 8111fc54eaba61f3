"""What Katsevich's (2002) exact formula needs of a helical scan, on a flat detector (Noo, Pack and Heuscher 2003).

A voxel takes the views in which it falls within the window of Tam and Danielsson, which lies between the shadows of the
turns below and above the source. They span about half a turn. Places on the detector are (u, w) in mm, along its rows
and its columns, from the point that is nearest to the source. Asking loads no kernels.
"""

from dataclasses import dataclass
from functools import cached_property
from math import ceil, floor

import numpy as np

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.operators.coverage import TURN, detector_sides, is_nearly_centered
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.orbit import Orbit

# Plain choices.
_MOST_UNSTEADY = 0.02  # the source's distance from its helix, in radii across and in pitches along the axis
_WIDEST_STEP_RAD = np.radians(20)
_LEAST_PITCH_ROWS = 4  # the window is half as high as the pitch, and its soft edges need room
_SPARE_ROWS = 2  # for cubic interpolation
SPARE_COLUMNS = 3  # on each side of the field of view, for rounding and interpolation


def is_helical(orbit: Orbit) -> bool:
    """Whether a cone beam's source goes steadily along a helix, for more than half a turn."""
    steps = np.diff(orbit.angles)
    if orbit.geometry.beam != "cone" or np.ptp(orbit.angles) <= np.pi or not (all(steps > 0) or all(steps < 0)):
        return False
    off_helix = np.abs(orbit.geometry.source - orbit.at(orbit.angles).source).max(axis=0)
    lengths = np.array([orbit.radius, orbit.radius, TURN * abs(orbit.rise_per_radian)])
    return bool((off_helix < _MOST_UNSTEADY * lengths).all())


@dataclass(frozen=True)
class Helix:
    orbit: Orbit
    """Its detector squarely faces the axis."""

    @property
    def geometry(self) -> Geometry:
        return self.orbit.geometry

    @cached_property
    def distance(self) -> float:
        """From the source to the detector."""
        to_detector = self.geometry.detector[0] - self.geometry.source[0]
        return float(-to_detector[:2] @ self.geometry.source[0, :2] / self.orbit.radius)

    @cached_property
    def pixel_mm(self) -> tuple[float, float]:
        return float(self.geometry.v[0, 2]), float(np.linalg.norm(self.geometry.u[0]))

    def u(self, columns: Array) -> Array:
        return (columns - self._center) * self.pixel_mm[1]

    def w(self, rows: Array) -> Array:
        return rows * self.pixel_mm[0] + self._first_w

    def row(self, w: Array) -> Array:
        return (w - self._first_w) / self.pixel_mm[0]

    @cached_property
    def field_columns(self) -> float:
        """The radius of the field of view, which all views see."""
        short_side, _ = detector_sides(self._center, self.geometry.columns)
        return short_side

    def line(self, psi: Array, u: Array) -> Array:
        """The w of the lines along which views are filtered. Each meets the helix psi and 2 psi on from the source."""
        psi_over_tangent = np.cos(psi) / np.sinc(psi / np.pi)
        return self.w_per_radian * (psi + psi_over_tangent * u / self.distance)

    def edge_angles(self, u: Array) -> Array:
        """(2, u): the psi of the lines that touch the window's two edges there."""
        return np.array([[-np.pi / 2], [np.pi / 2]]) - np.arctan(u / self.distance)

    def window(self, u: Array) -> Array:
        """(2, u): the w of its lower edge, and of its upper one."""
        return np.sort(self.line(self.edge_angles(u), u), axis=0)

    @property
    def w_per_radian(self) -> float:
        """Of psi, at u = 0."""
        return self.distance * self.orbit.rise_per_radian / self.orbit.radius

    @cached_property
    def softness(self) -> float:
        """The height over which the window's edges fade: a row, or what a voxel moves from one view to the next."""
        return max(self.pixel_mm[0], abs(self.w_per_radian) * float(np.abs(np.diff(self.orbit.angles)).max()))

    @cached_property
    def rows(self) -> slice:
        """Those that the formula reads."""
        low, high = self.row(np.array([-1, 1]) * (self._half_height + self.softness))
        return slice(max(floor(low) - _SPARE_ROWS, 0), min(ceil(high) + _SPARE_ROWS + 1, self.geometry.rows))

    @cached_property
    def reach_mm(self) -> float:
        """How far above or below the source a view adds to the field of view."""
        u = self._field_u
        fan_angles = np.arctan(u / self.distance)
        half_chords = np.sqrt(np.maximum(np.sin(fan_angles[0]) ** 2 - np.sin(fan_angles) ** 2, 0))
        far_depths = self.orbit.radius * (np.cos(fan_angles) + half_chords) * np.cos(fan_angles)
        heights = np.abs(self.window(u)) + self.softness / 2 + self.pixel_mm[0]
        return float((heights * far_depths).max() / self.distance)

    @property
    def covered_mm(self) -> tuple[float, float]:
        """The lowest and the highest z at which the whole field of view has all its views."""
        heights = self.geometry.source[:, 2]
        return float(heights.min()) + self.reach_mm, float(heights.max()) - self.reach_mm

    def is_covered(self, z: Array) -> Array:
        low, high = self.covered_mm
        return (low <= z) & (z <= high)

    def require_enough(self) -> None:
        """Refuse a scan that lacks rays which the formula needs."""
        pitch = TURN * abs(self.orbit.rise_per_radian)
        bottom, top = self.w(np.array([-0.5, self.geometry.rows - 0.5]))
        most_pitch = pitch * max(min(-bottom, top), 0) / self._half_height
        least_pitch = _LEAST_PITCH_ROWS * self.pixel_mm[0] * self.orbit.radius / self.distance
        widest_step = np.abs(np.diff(self.orbit.angles)).max()
        if not is_nearly_centered(self.geometry):
            fault = "on a helix, it needs the axis to project to the detector's middle"
        elif not least_pitch <= pitch <= most_pitch:
            fault = f"the helix rises {pitch:.4g} mm a turn, and it needs {least_pitch:.4g} to {most_pitch:.4g} mm"
        elif widest_step > _WIDEST_STEP_RAD:
            fault = f"the helix has a gap of {np.degrees(widest_step):.0f} degrees between two views"
        elif not self.is_covered(self.geometry.grid.axes[0]).any():
            fault = "the helix is too short to give any slice of the grid all its views"
        else:
            return
        raise InputError(f"{fault}: for this geometry, use an iterative stage such as tv")

    @cached_property
    def _center(self) -> float:
        return self.geometry.views(slice(1)).center

    @cached_property
    def _first_w(self) -> float:
        return float(self.geometry.corner[0, 2] - self.geometry.source[0, 2])

    @property
    def _field_u(self) -> Array:
        return np.linspace(-1, 1, self.geometry.columns) * self.field_columns * self.pixel_mm[1]

    @cached_property
    def _half_height(self) -> float:
        """Of the window, at the edges of the field of view."""
        return float(np.abs(self.window(self._field_u)).max())

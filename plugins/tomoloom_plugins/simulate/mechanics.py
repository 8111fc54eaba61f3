"""How a simulated scanner stands and moves, as against what its geometry says."""

from dataclasses import replace

import numpy as np
from pydantic import Field, NonNegativeFloat

from tomoloom import Array, Geometry, InputError, Params
from tomoloom_plugins.simulate.fields import Triple

_JITTER = 5  # the stream of random numbers, after the detector's


class Mechanics(Params):
    axis_offset_pixels: float = 0
    """How far the axis is from where the geometry says; `find_center` has to find it."""
    axis_tilt_deg: float = Field(0, ge=-20, le=20)
    """How far the axis' shadow leans, toward higher columns at higher rows. This is the detector's roll."""
    axis_lean_deg: float = Field(0, ge=-45, le=45)
    """How far the top of the axis leans away from the source."""
    detector_height_pixels: float = 0
    """How much higher the detector is than the geometry says."""
    detector_yaw_deg: float = Field(0, ge=-20, le=20)
    """How far the detector is turned about the axis' shadow, with its last column away from the source."""
    detector_pitch_deg: float = Field(0, ge=-20, le=20)
    """How far the detector is turned about its middle row, with its last row away from the source."""
    part_drift_voxels: Triple = (0, 0, 0)
    """How far the part creeps on its table along x, y and z, from the first view to the last."""
    jitter_pixels: NonNegativeFloat = 0
    """The standard deviation of each view's own shift, along the rows and along the columns."""

    def check_beam(self, beam: str) -> None:
        for name in ("axis_tilt_deg", "axis_lean_deg", "detector_pitch_deg"):
            if getattr(self, name) and beam == "fan":
                raise InputError(f"{name} takes a parallel or cone beam")

    def actual(self, nominal: Geometry, seed: int = 0) -> Geometry:
        """The whole scan as it really is, seen from the part."""
        geometry = self._with_detector_off(nominal)
        if self.jitter_pixels:
            up, across = np.random.default_rng([seed, _JITTER]).normal(0, self.jitter_pixels, (2, len(geometry.u), 1))
            geometry = replace(geometry, detector=geometry.detector + up * geometry.v + across * geometry.u)
        if self.axis_lean_deg:
            geometry = _leaning(geometry, nominal.u, self.axis_lean_deg)
        if any(self.part_drift_voxels):
            drift_mm = np.multiply(self.part_drift_voxels, nominal.grid.voxel_mm[::-1])
            geometry = _following(geometry, np.linspace(-0.5, 0.5, len(geometry.u))[:, None] * drift_mm)
        return geometry

    def _with_detector_off(self, nominal: Geometry) -> Geometry:
        """The detector is shifted, and turned about the point where the axis' shadow crosses its middle row."""
        normal = np.cross(nominal.v, nominal.u)  # away from the source
        turns = [
            (nominal.v, self.detector_yaw_deg),
            (nominal.u, -self.detector_pitch_deg),
            (normal, -self.axis_tilt_deg),
        ]
        u = nominal.u
        v = nominal.v
        for axis, angle_deg in turns:
            u = _turned(u, axis, angle_deg)
            v = _turned(v, axis, angle_deg)
        to_axis = nominal.center - (nominal.columns - 1) / 2
        shadow = nominal.detector + to_axis * nominal.u
        middle = shadow - (to_axis + self.axis_offset_pixels) * u + self.detector_height_pixels * nominal.v
        return replace(nominal, detector=middle, u=u, v=v)


def _leaning(geometry: Geometry, across: Array, angle_deg: float) -> Geometry:
    """The source and the detector turned together, which the part sees when its axis leans."""
    names = ("source", "detector", "u", "v")
    source, detector, u, v = (_turned(getattr(geometry, name), across, angle_deg) for name in names)
    return replace(geometry, source=source, detector=detector, u=u, v=v)


def _following(geometry: Geometry, positions: Array) -> Geometry:
    """As seen from a part that is at these positions."""
    source = geometry.source if geometry.beam == "parallel" else geometry.source - positions
    return replace(geometry, source=source, detector=geometry.detector - positions)


def _turned(vectors: Array, axes: Array, angle_deg: float) -> Array:
    """Each view's vector, turned about that view's axis by the right-hand rule."""
    from scipy.spatial.transform import Rotation

    if not angle_deg:
        return vectors
    directions = axes / np.linalg.norm(axes, axis=1, keepdims=True)
    return Rotation.from_rotvec(angle_deg * directions, degrees=True).apply(vectors)

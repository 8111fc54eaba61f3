"""Finds material that is missing or extra by more than the tolerance, voxel by voxel."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from tomoloom import Array
from tomoloom.materials import grown, squared_depths
from tomoloom_plugins.measure.prepare.contrast import Contrast
from tomoloom_plugins.measure.search import codes

# These were set on seeds under 1000 of benchmarks/nominal.py. Lengths are in voxels, and levels shares of the part's.
_BETWEEN_CENTERS = 0.3  # what a distance between voxels' centers adds to that from the surface
_CLEAR_OF_BLUR = 2
_FAINTEST_RIB = 0.12
_FILLING_REACH = 3  # from its middle
_OFF_MIDDLE = 0.7
_LIGHTEST_FILLING = 0.15
_DIMMEST_FILLING = 0.05  # between two walls, where no fixture is, and little haze
_FILLING_NOISES = 4
_OVER_BLUR = 0.25  # how much brighter than its walls' blur the middle of a narrow gap must be
_SMOOTHING_VARIANCE = 0.5
_LEAST_BLUR = 0.7


@dataclass(frozen=True)
class Mismatch:
    """All arrays have the block's halo."""

    marks: Array
    gray: Array
    """The flattened image."""
    smooth: Array
    """The same under the weights 1, 2, 1."""
    inside: Array
    """The nominal's material."""
    in_hull: Array
    between: Array
    """Where the nominal has material on both sides, along x or y."""
    tolerance: float
    contrast: Contrast

    @staticmethod
    def halo(tolerance: float) -> int:
        return 2 * ceil(tolerance) + _CLEAR_OF_BLUR + 4

    def missing(self) -> tuple[Array, dict[str, Array]]:
        """Air that is far from the nominal's air, or so far from any material that a whole rib is gone.

        With it come the masks that are counted in each piece. `front` is where the material ends instead.
        """
        is_air = self.marks == codes.AIR
        lacking = self.inside & is_air
        cores = lacking & self._is_deep(self.inside)
        if (is_bare := lacking & (self.smooth < _FAINTEST_RIB)).any():
            cores |= is_bare & self._is_deep(is_air)
        if not cores.any():
            return cores, {}
        return self._grown_within(cores, lacking), {"cores": cores, "front": grown(self.inside & ~is_air)}

    def extra(self) -> tuple[Array, dict[str, Array]]:
        """Material that is far from the nominal's, and whatever fills the middle of a cavity or a gap.

        A filling may be as light as a sand core in iron, and a gap may be narrower than twice the tolerance.
        """
        air = ~self.inside
        is_solid = air & ((self.marks <= codes.BRIGHT) | (self.marks == codes.DENSE))
        is_light = air & (self.smooth > self._lightest(_LIGHTEST_FILLING)) & (self.marks != codes.UNSEEN)
        most = (ceil(self.tolerance) + _CLEAR_OF_BLUR) ** 2
        depths = squared_depths(air, most)
        middles = is_light & self.in_hull & (depths > 1)
        squares = depths[middles]
        is_central = np.sqrt(squares) > np.sqrt(grown(depths, 2)[middles]) - _OFF_MIDDLE
        variance = max(self.contrast.blur, _LEAST_BLUR) ** 2
        is_filled = self.smooth[middles] > _allowed(most, variance + _SMOOTHING_VARIANCE)[squares]
        noise = _FILLING_NOISES * self.contrast.noise
        is_filled |= self.gray[middles] > (_allowed(most, variance) + noise)[squares]  # it is sharper
        middles[middles] = is_central & is_filled
        is_dim = air & (self.smooth > self._lightest(_DIMMEST_FILLING)) & (self.marks != codes.UNSEEN)
        middles |= is_dim & self.between & (depths == most)
        cores = middles | (is_solid & (depths > self._squared_tolerance))
        if not cores.any():
            return cores, {}
        counted = {
            "cores": cores,
            "front": grown(air & ~is_solid & ~is_dim),
            "plugs": middles & (depths < most),
            "solid": cores & is_solid,
            "in_hull": self.in_hull,
            "at_fixture": grown(is_light & ~is_solid & ~self.in_hull & (depths == most)),
        }
        return self._grown_within(cores, is_solid | (is_dim & self.in_hull & grown(middles, _FILLING_REACH))), counted

    def _lightest(self, level: float) -> float:
        return max(level, _FILLING_NOISES * self.contrast.smooth_noise)

    @property
    def _squared_tolerance(self) -> int:
        return int((self.tolerance + _BETWEEN_CENTERS) ** 2)

    def _is_deep(self, mask: Array) -> Array:
        return squared_depths(mask, self._squared_tolerance + 1) > self._squared_tolerance

    def _grown_within(self, cores: Array, mask: Array) -> Array:
        """Back to the surface, but not on along the thin layer that any part has within its tolerance."""
        return grown(cores, ceil(self.tolerance) + 1) & mask


def _allowed(most: int, variance: float) -> Array:
    """By squared depth, the level in the middle of an empty gap. A round channel is the most blurred."""
    radii = np.maximum(np.sqrt(np.arange(most + 1)) - 0.5, 0)
    allowed = np.exp(-(radii**2) / (2 * variance)) + _OVER_BLUR
    allowed[most] -= _OVER_BLUR - _LIGHTEST_FILLING
    return allowed


def between_walls(inside: Array) -> Array:
    """Where a mask has something on both sides, along x or along y."""
    between = np.zeros_like(inside)
    for axis in (1, 2):
        places = np.arange(inside.shape[axis], dtype=np.int16).reshape(-1, *(1,) * (2 - axis))
        first = np.where(inside.any(axis, keepdims=True), inside.argmax(axis, keepdims=True), len(places))
        last = len(places) - 1 - np.flip(inside, axis).argmax(axis, keepdims=True)
        between |= (places >= first.astype(np.int16)) & (places <= last.astype(np.int16))
    return between

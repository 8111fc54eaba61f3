"""How far one part's surface lies from the nominal, and how thick its walls are. Lengths are in mm."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tomoloom import Z_90, Array, Value
from tomoloom.materials import spread
from tomoloom.meshes import Probes, Walls, best_motion, mapped
from tomoloom_plugins.measure.nominal.gaps import are_opposite, is_any_closed
from tomoloom_plugins.measure.nominal.readings import Readings
from tomoloom_plugins.measure.nominal.recession import Scan

# These were set on seeds under 1000 of benchmarks/nominal.py. Lengths are in voxels.
_PATCHES = (2.2, 4.5)  # the radii over which offsets are averaged, in spacings of the probes
_SAME_DIRECTION = 0.8  # the least cosine between the nominal's normal and the image's
_NARROWEST_GAP = 3.0  # this and the next three are in standard deviations of the blur
_THINNEST_WALL = 1.0
_FULL_CREST = 5.0  # a thinner wall does not reach the material's level
_THICKENING = 1.0  # of a thinner wall, if its own crest is taken for the level
_THICK_SHARE = 0.25  # of the surface
_MOST_RECESSION = 0.5  # of the blur. The first-order pattern overstates it where a hard beam was straightened
_MOST_BEND = 0.25
_CHECKED_FROM = 1.5  # an edge that is so far away may be another face's
_NEARER_BY = 0.7
_LEAST_COVER = 0.4  # of a patch must have been measured
_SMALLEST_PATCH = 0.45  # its weights over its squared radius. A whole one has 0.9 to 1.6
_LEAST_WIDTH = 0.1  # of the robust fit
_FITTED_PROBES = 50_000
_NOISE_PER_DIFFERENCE = 1.2  # the two sizes of patch share some of their noise
_NOISE_PEAK = 2.5  # standard deviations that the highest of many patches owes to noise
_PLAINLY = 0.15  # of the contrast, from the air's level or the part's
_LEVEL = np.cos(np.radians(8))  # between the normal of a level face and the axis
_MARGIN = 0.15  # half the 90% interval
_MARGIN_OF_LEVEL = 0.25
_MARGIN_WITHOUT_SCAN = 0.25  # of the blur, for the recession that is then not known
_MARGIN_IN_SLIT = 0.5
_MARGIN_OF_LABELS = 0.5


@dataclass(frozen=True, eq=False)
class Shape:
    """What the blur of a scan does to the nominal. All the parts of a tray share it."""

    probes: Probes
    walls: Walls
    voxel: float
    scan: Scan | None
    """If it is at hand."""
    blur: float
    is_scanned: bool
    is_gray: bool

    @cached_property
    def bends(self) -> tuple[Array, Array]:
        """How far the blur moves the surface at each probe, and where that is known well enough to measure."""
        bends, is_plain = self.probes.bends(self.blur)
        is_plain &= np.abs(bends) < _MOST_BEND * self.voxel
        is_plain &= ~self.is_in_slit & (self.walls.thicknesses > _THINNEST_WALL * self.blur)
        return (np.zeros_like(bends) if self.is_scanned else bends), is_plain

    @property
    def shows_level(self) -> bool:
        """Whether enough of it is so thick that the image reaches the material's level."""
        return bool(np.mean(self.walls.thicknesses > _FULL_CREST * self.blur) > _THICK_SHARE)

    @cached_property
    def is_in_slit(self) -> Array:
        return self.walls.gaps <= _NARROWEST_GAP * self.blur

    @cached_property
    def is_wall(self) -> Array:
        normals = self.probes.normals
        faces_back = are_opposite(normals, normals[self.walls.opposites])
        return faces_back & (self.walls.opposites >= 0)


def blur_of(readings: list[Readings], voxel: float) -> float:
    """The steepest slope of an edge is 1 / (sqrt(2 pi) blur). Taking it over one voxel adds that box's variance."""
    slopes = np.concatenate([part.slopes[part.cosines > _SAME_DIRECTION] for part in readings])
    if not slopes.size:
        return voxel
    return float(np.sqrt(max(1 / (2 * np.pi * np.median(slopes) ** 2) - voxel**2 / 12, voxel**2 / 4)))


@dataclass(frozen=True, eq=False)
class Deviation:
    """Arrays have an entry for each probe, which is NaN where nothing was measured. Extra material is positive."""

    shape: Shape
    readings: Readings
    pose: Array

    @cached_property
    def _seen(self) -> Array:
        """The offsets of the image's edges, where those belong to the probe's face."""
        shape = self.shape
        probes = shape.probes
        bends, is_plain = shape.bends
        offsets = self.readings.surface_offsets(shape.blur) - bends
        is_edge = (self.readings.cosines > _SAME_DIRECTION) | np.isfinite(self.readings.crests)
        offsets[~(is_plain & is_edge)] = np.nan
        far = np.flatnonzero(np.abs(offsets) > _CHECKED_FROM * shape.voxel)
        if len(far):
            distances, nearest = probes.nearest(probes.points[far] + offsets[far, None] * probes.normals[far])
            is_opposite = are_opposite(probes.normals[far], probes.normals[nearest])
            is_nearer = distances < np.abs(offsets[far]) - _NEARER_BY * shape.voxel
            offsets[far[is_nearer & ~is_opposite]] = np.nan
        return offsets

    @cached_property
    def recession(self) -> tuple[Array, Array]:
        """How far the faces seem to have receded, and the standard error of that."""
        shape = self.shape
        pattern = np.nan_to_num(self.readings.recessions).clip(-shape.voxel, shape.voxel)
        if shape.scan is None or shape.is_scanned:  # the faces of a good part have receded as far
            return np.zeros_like(pattern), np.zeros_like(pattern)
        variance, error = shape.scan.variance(shape.probes, self._seen, pattern, shape.blur, shape.voxel)
        return np.minimum(variance * pattern, _MOST_RECESSION * shape.blur), error * np.abs(pattern)

    @cached_property
    def offsets(self) -> Array:
        """After the best fit at full size."""
        shape = self.shape
        probes = shape.probes
        offsets = self._seen + self.recession[0]
        found = np.flatnonzero(np.isfinite(offsets))
        if len(found) < 2:
            return offsets
        some = found[:: 1 + len(found) // _FITTED_PROBES]
        motion = best_motion(probes.points[some], probes.normals[some], offsets[some], _LEAST_WIDTH * shape.voxel)
        return offsets - np.einsum("ij,ij->i", mapped(motion, probes.points) - probes.points, probes.normals)

    @cached_property
    def means(self) -> list[Array]:
        """Over small patches, and over large ones."""
        probes = self.shape.probes
        is_found = np.isfinite(self.offsets)
        columns = np.c_[np.nan_to_num(self.offsets), is_found, np.ones(len(probes))]
        means = []
        for radius in _PATCHES:
            total, found, cover = probes.sums_around(columns, radius * probes.spacing).T
            is_covered = is_found & (found > np.maximum(_LEAST_COVER * cover, _SMALLEST_PATCH * radius**2))
            means.append(np.divide(total, found, out=np.full(len(total), np.nan), where=is_covered))
        return means

    @cached_property
    def noises(self) -> list[float]:
        """Of the means, as the difference of the two shows it."""
        differences = self.means[0] - self.means[1]
        small = _NOISE_PER_DIFFERENCE * spread(differences[np.isfinite(differences)])
        return [small, small * _PATCHES[0] / _PATCHES[1]]

    @cached_property
    def margins(self) -> Array:
        """Half the 90% interval of a mean offset. A cone beam blurs level faces unevenly, since no ray grazes them."""
        shape = self.shape
        is_level = np.abs(shape.probes.normals @ self.pose[2, :3]) > _LEVEL
        usual = shape.voxel * np.where(is_level, _MARGIN_OF_LEVEL, _MARGIN)
        if not shape.is_gray:
            usual = np.hypot(usual, shape.voxel * _MARGIN_OF_LABELS)
        if shape.scan is None:
            usual = np.hypot(usual, _MARGIN_WITHOUT_SCAN * shape.blur)
        return np.hypot(usual, Z_90 * self.recession[1])

    @cached_property
    def thicknesses(self) -> list[Array]:
        """From each size of patch. The face of a slit, which cannot be measured, is taken to lie where it is drawn."""
        walls = self.shape.walls
        means = [np.where(self.shape.is_in_slit, 0, mean) for mean in self.means]
        return [
            np.where(self.shape.is_wall, np.maximum(walls.thicknesses + mean + mean[walls.opposites], 0), np.nan)
            for mean in means
        ]

    @property
    def lost(self) -> Array:
        """Where the part has no surface near the nominal's: 1 if material is there, and -1 if air is. Otherwise 0."""
        levels = self.readings.levels
        is_lost = np.isnan(self.offsets) & self.shape.bends[1]
        return np.select([is_lost & (levels > 1 - _PLAINLY), is_lost & (levels < _PLAINLY)], [1, -1])

    @property
    def has_closed_gap(self) -> bool:
        return is_any_closed(self.shape.probes, self.readings.dimmings, self.shape.blur, self.shape.voxel)

    def largest(self, chosen: Array) -> Value:
        """Among the chosen probes."""
        sizes = [np.abs(mean[chosen]) for mean in self.means]
        value, low, high = self._highest(sizes, self.noises, self.margins[chosen])
        return Value(max(value, 0), max(low, 0), high) if np.isfinite(value) else Value()

    def thinnest(self, chosen: Array) -> Value:
        """A wall that the nominal has, but that is too thin for the voxels, may be missing."""
        noises = [np.sqrt(2) * noise for noise in self.noises]
        margins = np.where(self.shape.is_in_slit, _MARGIN_IN_SLIT * self.shape.voxel, self.margins)
        margins = np.maximum(margins, margins[self.shape.walls.opposites])[chosen]
        value, high, low = -np.array(self._highest([-walls[chosen] for walls in self.thicknesses], noises, margins))
        if value < _FULL_CREST * self.shape.blur and not self.shape.shows_level:
            low -= _THICKENING * self.shape.blur
        designed = self.shape.walls.thicknesses[chosen & self.shape.is_wall]
        if np.count_nonzero(designed <= _THINNEST_WALL * self.shape.blur) > _PATCHES[1] ** 2:
            return Value(float(np.fmin(value, designed.min())), 0, float(np.fmin(high, self.shape.blur)))
        return Value(float(value), max(float(low), 0), float(high))

    @staticmethod
    def _highest(by_patch: list[Array], noises: list[float], margins: Array) -> list[float]:
        """With its interval. Noise raises the highest of many values, and a large patch flattens a narrow peak."""
        values = np.fmax.reduce([means - _NOISE_PEAK * noise for means, noise in zip(by_patch, noises, strict=True)])
        margins = margins + noises[0]
        return [float(np.fmax.reduce(values + side * margins, initial=np.nan)) for side in (0, -1, 1)]

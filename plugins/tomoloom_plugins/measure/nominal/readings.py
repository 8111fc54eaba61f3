"""What the image shows at each probe of the nominal, block by block."""

from dataclasses import dataclass, fields, replace
from math import ceil
from typing import Self

import numpy as np
from scipy.special import erfinv

from tomoloom import Array
from tomoloom.meshes import Gray, Probes, Walls
from tomoloom_plugins.measure.nominal.gaps import dimming
from tomoloom_plugins.measure.nominal.recession import recessions

# These were set on seeds under 1000 of benchmarks/nominal.py. Lengths are in voxels, and levels shares of the part's.
_LEAST_REACH = 8
_LEVELS_WITHIN = 9  # beyond an edge
_MOST_BLUR = 1.5  # a wider one would put the levels past that
_LEAST_BLUR = 0.7
_THIN_CREST = (0.2, 0.7)  # a wall with a crest in this range is measured by its height
_UNDER_EDGE = 1.2  # standard deviations of the blur, where a thick wall has reached 0.88
_LEVEL_CREST = 0.3  # how much a crest may fall within one standard deviation along its wall


@dataclass(frozen=True)
class Readings:
    """Each has an entry for each probe that was read."""

    offsets: Array
    slopes: Array
    cosines: Array
    crests: Array
    """The highest level in a wall that is too thin to have an edge, or else NaN. The offset is then the crest's."""
    recessions: Array
    """For a blur whose variance is one pixel squared."""
    levels: Array
    """Of the image, at the probe itself."""
    dimmings: Array
    """Of a narrow gap before it."""
    numbers: Array
    regions: Array
    """A bit for each region."""

    @staticmethod
    def reach(tolerance: float) -> int:
        return max(2 * ceil(tolerance), _LEAST_REACH)

    @classmethod
    def halo(cls, tolerance: float) -> int:
        return cls.reach(tolerance) + _LEVELS_WITHIN

    @classmethod
    def of(
        cls,
        gray: Gray,
        loss: Gray | None,
        placed: Probes,
        walls: Walls,
        grounds: Array,
        tolerance: float,
        blur: float,
        **known: Array,
    ) -> Self:
        blur = float(np.clip(blur, _LEAST_BLUR, _MOST_BLUR))
        reach = cls.reach(tolerance) * gray.voxel
        offsets, slopes, cosines = gray.edges(placed.points, placed.normals, reach, blur, grounds)
        on_edge = placed.points + np.nan_to_num(offsets)[:, None] * placed.normals
        under = gray.profiles(on_edge, placed.normals, np.array([-_UNDER_EDGE * blur * gray.voxel]))[:, 0]
        suspect = np.flatnonzero(~(offsets > -walls.thicknesses - gray.voxel) | (under < _THIN_CREST[1]))

        distances = -gray.voxel * np.arange(-1, cls.reach(tolerance), 0.5)
        profiles = gray.profiles(placed.points[suspect], placed.normals[suspect], distances)
        profiles[distances < -walls.thicknesses[suspect, None] - gray.voxel] = 0
        heights = profiles.max(axis=1)
        places = distances[profiles.argmax(axis=1)]
        gradients = gray.gradients(placed.points[suspect] + places[:, None] * placed.normals[suspect])
        aside = np.linalg.norm(np.cross(gradients, placed.normals[suspect]), axis=1)
        is_thin = (heights > _THIN_CREST[0] + grounds[suspect]) & (heights < _THIN_CREST[1])
        is_thin &= aside * blur * gray.voxel < _LEVEL_CREST * heights  # and it is not the blurred rim of a thick one
        crests = np.full(len(placed), np.nan)
        crests[suspect[is_thin]] = heights[is_thin]
        offsets[suspect[is_thin]] = places[is_thin]
        levels = gray.profiles(placed.points, placed.normals, np.zeros(1))[:, 0]
        receded = recessions(loss, replace(placed, points=on_edge), blur) if loss else np.zeros(len(placed))
        return cls(offsets, slopes, cosines, crests, receded, levels, dimming(gray, placed, walls.gaps), **known)

    @classmethod
    def joined(cls, blocks: list[Self], count: int) -> Self:
        """With an entry for each of the nominal's probes. Those outside the volume have NaN."""
        numbers = np.concatenate([block.numbers for block in blocks])
        whole = {}
        for name in (field.name for field in fields(cls)):
            values = np.concatenate([getattr(block, name) for block in blocks])
            whole[name] = np.full(count, np.nan if values.dtype.kind == "f" else 0, values.dtype)
            whole[name][numbers] = values
        return cls(**whole)

    def surface_offsets(self, blur_mm: float) -> Array:
        """A wall of the width w has the crest erf(w / (2 sqrt(2) blur))."""
        return self.offsets + np.sqrt(2) * blur_mm * erfinv(np.nan_to_num(self.crests))

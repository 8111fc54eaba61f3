"""Means of an image over small patches of one material, and of the data over patches of rays that meet only air.

In a scan that is right, each material is even and those rays are 0. The patches are large enough to hide the noise.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np

from tomoloom.base.types import Array
from tomoloom.inversion.beam.layout import AIR, DENSE, HOLLOW, LIGHT, PART, UNKNOWN
from tomoloom.materials.roles import Materials

OPEN_RAYS = HOLLOW + 1

# These were set on the tests' scans, and on seeds under 3000 of benchmarks/lot.
_FINE_PATCHES = (16, 32)  # across the grid: along z, and along x and y
_BROAD_PATCHES = (4, 22)
_LEAST_SIDE = 2
_PATCH_RAYS = (12, 4, 6)
_WEIGHTS = {AIR: 0.5, PART: 1, HOLLOW: 0, DENSE: 0.3, LIGHT: 1, OPEN_RAYS: 4}
# How the errors in each class grow with the part's level. If the air's were all relative to it, a steep curve would win
# by raising the part over the air's noise.
_GROWTH = {AIR: 0.5, PART: 1, HOLLOW: 1, DENSE: 1, LIGHT: 1, OPEN_RAYS: 0}
_ROUNDS = 4
_OUTLIER_SPREADS = 3
_STREAK_SCALE = 0.2  # of the part's level
_DARK_SCALE = 0.2
_BRIGHT_SCALE = 10
_LEAST_SPREAD = 0.002  # of the part's level
_SIGMAS_PER_MEDIAN = 1.4826  # of the normal law


@dataclass(frozen=True, eq=False)
class Samples:
    of_image: Any
    of_data: Any
    """Two sparse matrices, which take the means."""
    classes: Array
    weights: Array
    """By which a residual is multiplied."""
    places: Array
    """The z, y and x of each patch of the part, from about -1 to 1."""
    level: float
    """The part's, before any correction."""
    least_scales: Array
    """Among inserts, a large residual is more likely a streak than a flaw."""
    spares_flaws: bool = False

    @classmethod
    def of(
        cls, classes: Array, materials: Materials, among_inserts: Array, is_open: Array, is_broad: bool = False
    ) -> Self:
        """`classes` are those of a layout, on the grid of the images."""
        along_z, across = _BROAD_PATCHES if is_broad else _FINE_PATCHES
        height = max(len(classes) // along_z, _LEAST_SIDE)
        side = max(round(classes.shape[2] / across), _LEAST_SIDE)
        of_image, kinds, counts, places = _patches(classes, (height, side, side))
        of_data, open_kinds, open_counts, _ = _patches(is_open * np.int8(OPEN_RAYS), _PATCH_RAYS)
        is_part = kinds == PART
        weights = np.sqrt(counts / counts[is_part].mean())
        if materials.inserts:
            weights[kinds == DENSE] *= materials.part / materials.inserts
        open_weights = np.sqrt(open_counts / max(open_counts.sum(), 1) * is_part.sum())
        kinds = np.r_[kinds, open_kinds]
        weights = np.r_[weights, open_weights] * [_WEIGHTS[kind] for kind in kinds]
        least_scales = np.pad(
            _STREAK_SCALE * (of_image @ among_inserts.ravel().astype(np.float32)), (0, len(open_kinds))
        )
        places -= places[:, is_part].mean(axis=1, keepdims=True)
        places = places * is_part / np.maximum(np.abs(places[:, is_part]).max(axis=1, keepdims=True), 1)
        return cls(
            of_image,
            of_data,
            kinds,
            weights,
            np.pad(places, ((0, 0), (0, len(open_kinds)))),
            materials.part,
            least_scales,
        )

    @property
    def is_part(self) -> Array:
        return self.classes == PART

    @property
    def is_outside(self) -> Array:
        return np.isin(self.classes, (AIR, OPEN_RAYS))

    def taken(self, image: Array, data: Array, path_mm: float) -> Array:
        """The rays' means are divided by a length, so that all have the image's unit."""
        return np.r_[self.of_image @ image.ravel(), self.of_data @ data.ravel() / path_mm].astype(float)

    def relative(self, values: Array) -> Array:
        return values / self._units(values)

    def derivatives(self, values: Array, changes: Array) -> Array:
        """Of the relative values, given those of the values as rows. The part's level changes too."""
        of_level = changes[:, self.is_part].mean(axis=1, keepdims=True) / values[self.is_part].mean()
        return (changes - self._growth * of_level * values) / self._units(values)

    def _units(self, values: Array) -> Array:
        return self.level * np.abs(values[self.is_part].mean() / self.level) ** self._growth

    @cached_property
    def _growth(self) -> Array:
        return np.array([_GROWTH[kind] for kind in self.classes])

    def trends(self, degree: int) -> Array:
        """What a right scan may show: a level for each class, and gradients of the part's density up to this degree.

        A cone beam makes the level fall toward the top and the bottom, so that is allowed at any degree.
        """
        z, y, x = self.places
        powers = [(i, j, k) for i, j, k in product(range(degree + 1), repeat=3) if 0 < i + j + k <= degree and i <= 2]
        gradients = [z**i * y**j * x**k for i, j, k in {*powers, (2, 0, 0)}]
        return np.array([self.classes == kind for kind in _WEIGHTS] + gradients, float)

    def unexplained(self, values: Array, terms: Array, scale: float | None = None) -> tuple[Array, Array]:
        """What is left of values by a fit of the terms that flaws do not bend, and that fit's weights."""
        weights = self.weights
        for _ in range(_ROUNDS):
            weighted = terms * weights**2
            residual = values - np.linalg.lstsq(weighted @ terms.T, weighted @ values)[0] @ terms
            weights = self.robust_weights(residual, scale)
        return residual, weights

    def scale(self, residual: Array) -> float:
        """From here on a residual counts as a flaw, and for less and less."""
        usual = _SIGMAS_PER_MEDIAN * np.median(np.abs(residual * self.weights)[self.is_part])
        return _OUTLIER_SPREADS * max(float(usual), _LEAST_SPREAD)

    def robust_weights(self, residual: Array, scale: float | None = None) -> Array:
        """Cauchy's."""
        return self.weights / np.hypot(
            1, residual * self.weights / self._scales(residual, scale or self.scale(residual))
        )

    def misfit(self, residual: Array, scale: float) -> float:
        """What those weights minimize. For small residuals it is their root mean square."""
        scales = self._scales(residual, scale)
        return float(
            np.sqrt(np.sum(scales**2 * np.log1p((residual * self.weights / scales) ** 2)) / self.is_part.sum())
        )

    def _scales(self, residual: Array, scale: float) -> Array:
        """Missing material is dark. A fit that filled a porous zone would leave a bright ring, which counts in full."""
        factors = np.where(residual < 0, _DARK_SCALE, _BRIGHT_SCALE) if self.spares_flaws else 1
        return np.maximum(scale, self.least_scales) * np.where(self.is_part, factors, 1)


def _patches(classes: Array, sides: tuple[int, int, int]) -> tuple[Any, Array, Array, Array]:
    """The matrix that takes the mean of each class in each box; and their classes, counts and middles."""
    from scipy.sparse import csr_array

    members = np.flatnonzero(classes != UNKNOWN)
    indices = np.unravel_index(members, classes.shape)
    boxes = np.ravel_multi_index([index // side for index, side in zip(indices, sides, strict=True)], classes.shape)
    keys = boxes * (OPEN_RAYS + 1) + classes.take(members)
    keys, patch, counts = np.unique(keys, return_inverse=True, return_counts=True)
    means = csr_array((np.float32(1 / counts[patch]), (patch, members)), shape=(len(keys), classes.size))
    middles = np.array([np.bincount(patch, index) / counts for index in indices])
    return means, keys % (OPEN_RAYS + 1), counts, middles

"""Where the part, the air and other materials lie in a coarse image."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.inversion.beam.outlines import Box, dense_attenuation
from tomoloom.materials.levels import DISTINCT_RATIO, material_levels
from tomoloom.materials.masks import convex_hull, eroded, grown
from tomoloom.materials.overview import Cells, Overview
from tomoloom.materials.roles import DENSEST_FOAM_PER_MM, Materials, find_materials
from tomoloom.operators.geometry import Geometry

UNKNOWN, AIR, PART, DENSE, LIGHT, HOLLOW = range(6)
"""A hollow looks like air, but may hold a light material."""

# These were set on the tests' scans, and on seeds under 3000 of benchmarks/lot. Lengths are in voxels.
_MARGIN = 2  # from an edge, which blur reaches
_THIN_BELOW = 0.15  # a part with a smaller share of inner voxels gets a margin of one
_FEWEST_INNER = 300
_AIR_REACH = 10
_CONE_REACH = 6  # above and below a level face
_LEAST_LIGHT = 0.15  # of the part's level. A lighter material hardens the beam too little to matter
_LEAST_SOLID = 0.04  # the same, without a unit: a lighter one may be foam
_PEAK_PERCENTILE = 75  # of the inserts' voxels, most of which lie on their edges
_MOST_INSERTS = 0.2  # of the part
_EMBEDDED = 0.6  # of the inserts lie within its convex hull


@dataclass(frozen=True, eq=False)
class Layout:
    classes: Array
    """Of the voxels that lie well within one material."""
    materials: Materials
    dense: Array
    """The attenuation of the inserts, and elsewhere 0."""
    light: Array
    """The same for a lighter material than the part's."""
    filled: Array
    """The voxels that hold any material."""
    among_inserts: Array
    fine_dense: Box | None = None

    @classmethod
    def of(cls, image: Array, geometry: Geometry, materials: Materials | None = None) -> Self | None:
        """From an image that may be full of streaks, so the space between inserts is not trusted.

        It is None if the image has no part with a few hundred inner voxels.
        """
        materials = materials or _materials(image, geometry)
        if materials is None:
            return None
        materials = _recast(image, materials, geometry.unit)
        dense = np.zeros_like(image)
        if materials.inserts is not None:
            dense = dense_attenuation(image, materials.part, materials.inserts)
        classes, filled = _classes(image, materials, dense)
        among_inserts = grown(convex_hull(dense > 0), _MARGIN + 1)
        classes[(classes == AIR) & among_inserts] = UNKNOWN
        layout = cls(classes, materials, dense, np.zeros_like(dense), filled, among_inserts)
        return layout if layout.has_part else None

    @property
    def has_part(self) -> bool:
        return bool(np.count_nonzero(self.classes == PART) >= _FEWEST_INNER)

    def redrawn(self, image: Array, before: Array) -> Self:
        """From a better image than the one `before`, whose levels are other ones."""
        image = image * (self.materials.part / np.median(image[self.classes == PART]))
        materials = self.materials
        if materials.fixture is None or not (was_light := _near(before, materials.fixture)).any():
            classes, filled = _classes(image, materials, self.dense)
            return replace(self, classes=classes, filled=filled)
        level = float(np.median(image[was_light]))
        classes, filled = _classes(image, replace(materials, fixture=level), self.dense)
        if materials.fixture < _LEAST_LIGHT * materials.part:
            return replace(self, classes=classes, filled=filled)
        is_light = grown(_near(image, level))
        classes[eroded(is_light & (before != 0), _MARGIN)] = LIGHT
        return replace(self, classes=classes, filled=filled, light=is_light * np.float32(materials.fixture))


def _materials(image: Array, geometry: Geometry) -> Materials | None:
    overview = Overview(Cells((1, 1, 1), geometry.grid), image, image, seen=image != 0)
    try:
        materials = find_materials(overview, air=0.0, unit=f"1/{geometry.unit}")
    except InputError:  # the image is empty
        return None
    if materials.fixture is not None or materials.inserts is not None:
        return materials
    # Streaks blur the edge of a light material, which is then taken for haze.
    levels = material_levels(image, overview.seen, overview.noise)
    lighter = [level for level in levels if DISTINCT_RATIO * level < materials.part]
    if not lighter:
        return materials
    recast = _recast(image, replace(materials, fixture=lighter[-1]), geometry.unit)
    return materials if recast.inserts is None else recast


def _recast(image: Array, materials: Materials, unit: str) -> Materials:
    """Haze can join a part to its fixture, and streaks can cut pins loose from their part. Sizes tell the two apart."""
    if materials.inserts is not None:
        is_dense = image > np.sqrt(materials.part * materials.inserts)
        if not is_dense.any():
            return replace(materials, inserts=None)
        if is_dense.sum() > _MOST_INSERTS * np.count_nonzero((image > materials.part / 2) & ~is_dense):
            return Materials(materials.air, materials.inserts, fixture=materials.part)
        return replace(materials, inserts=float(np.percentile(image[is_dense], _PEAK_PERCENTILE)))  # as blurred here
    lightest = DENSEST_FOAM_PER_MM if unit == "mm" else _LEAST_SOLID * materials.part
    if materials.fixture is None or materials.fixture < lightest:
        return materials
    is_light = grown(_near(image, materials.fixture))
    is_dense = image > (materials.part + materials.fixture) / 2
    if 0 < is_dense.sum() < _MOST_INSERTS * is_light.sum() and convex_hull(is_light)[is_dense].mean() > _EMBEDDED:
        return Materials(materials.air, materials.fixture, inserts=materials.part)
    return materials


def _near(image: Array, level: float) -> Array:
    """The voxels at about this level, without those on the edges of denser materials."""
    return eroded(np.abs(image - level) < level / 2)


def _classes(image: Array, materials: Materials, dense: Array) -> tuple[Array, Array]:
    """Also the voxels that hold any material."""
    seen = eroded(image != 0, _MARGIN)
    solid = image > (materials.part + materials.ground) / 2
    filled = solid if materials.fixture is None else solid | grown(_near(image, materials.fixture))
    # Above and below a level face, a cone beam leaves a haze that no spectrum explains.
    beside = np.concatenate([grown(plane[None], _AIR_REACH) for plane in solid])
    over = _along_z(np.maximum, filled, _CONE_REACH)
    air = _along_z(np.minimum, beside, _MARGIN) & ~grown(filled, _MARGIN + 1) & ~over

    classes = np.full(image.shape, UNKNOWN, np.int8)
    classes[air & seen] = AIR
    inner = eroded(solid, _MARGIN)
    if inner.sum() < _THIN_BELOW * solid.sum():
        inner = eroded(solid)
    classes[inner & seen & ~grown(dense > 0, _MARGIN)] = PART
    if dense.any():
        classes[eroded(dense == dense.max(), _MARGIN) & seen] = DENSE
    return classes, filled


def _along_z(pick: np.ufunc, mask: Array, reach: int) -> Array:
    padded = np.pad(mask, ((reach, reach), (0, 0), (0, 0)), "edge")
    return pick.reduce([padded[shift : shift + len(mask)] for shift in range(2 * reach + 1)])

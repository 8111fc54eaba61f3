"""Where a porous sample ends and the air around it begins, on the cells of an overview."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from tomoloom import Array
from tomoloom.materials import grown
from tomoloom_plugins.measure.phase import dimensions_of

# These were set on seeds under 3000 of benchmarks/lot, and on measured foams and fibers.
_CROP_COVERS = 0.55  # of the faces of the volume. A cylinder that just fits covers 0.4 to 0.5
_ENVELOPE_BALL = 3  # of the usual pore's radius: a sample's envelope is what such a ball cannot enter
_SMALLEST_BALL = 3  # cells
_USUAL_PORE_PERCENTILE = 75

# These were set on crops of random foams and fibers, and of measured snow, felt, bone and cement.
_DEEPEST_PORE = 2  # times the radius of the widest pore: a deeper void along a whole side is outside air
_SHALLOWEST_AIR = 2  # cells
_SMALLEST_SURFACE = 0.1  # of the volume's smallest face
_SPARSE_UNDER = 0.3  # the solid's share. So little of it cannot show a surface
_SOLID_AT_SURFACE = 0.6  # of the solid's share within
_AIR_IN_SURFACE = 0.15  # the share of a cell on the envelope that may be outside air


@dataclass(frozen=True)
class Sample:
    solid: Array
    hull: Array
    """The solid's convex hull."""
    air: Array
    seen: Array
    radii: Array
    """The distance to the solid."""

    @cached_property
    def is_crop(self) -> bool:
        """Whether the material runs out of view on all sides but one. A cylinder that just fits the volume does not."""
        is_covered = self._beyond_hull <= self._usual_pore
        covered = np.mean([side.mean() for side in _sides_of_view(is_covered, self.seen)])
        return bool(self._untouched_sides <= 1 and covered > _CROP_COVERS)

    @cached_property
    def outside(self) -> Array:
        """All beyond the hull, and what a ball much larger than the pores can sweep, as in a bush's bore."""
        if self._fills_view:
            return np.zeros_like(self.air)
        beyond = self.air & ~self.hull
        centers = self.air & self.hull & (self.radii >= grown(self.radii))
        if not centers.any():
            return beyond
        ball = max(_ENVELOPE_BALL * np.median(self.radii[centers]), _SMALLEST_BALL)
        room = self.air & (self.radii >= ball)
        swept = ndimage.binary_propagation(room & grown(~self.hull, 2), mask=room)
        if not swept.any():
            return beyond
        return beyond | (self.air & (ndimage.distance_transform_edt(~swept) <= ball))

    def envelope_margins(self) -> list[float]:
        """As shares of the envelope: the void in it that may be outside air, and the outside air that may be pores.

        The first lies beyond the hull, or in the cells along the surface. The second is the mouths of the pores
        that the surface has cut open.
        """
        inside = self.seen & ~self.outside
        if self._fills_view:
            return [np.count_nonzero(self.air & ~self.hull) / inside.sum(), 0.0]
        is_near = ndimage.distance_transform_edt(~inside) <= self._usual_pore
        of_skin = _AIR_IN_SURFACE * np.count_nonzero(inside & grown(self.outside))
        return [of_skin / inside.sum(), np.count_nonzero(self.outside & self.hull & is_near) / inside.sum()]

    @cached_property
    def _fills_view(self) -> bool:
        """Whether it is a crop that shows no outside air."""
        if not self.is_crop:
            return False
        deepest = self._beyond_hull[self.air].max(initial=0)
        if self._untouched_sides and deepest > _DEEPEST_PORE * self.radii[self.hull].max():
            return False
        return not self._has_surface

    @property
    def _has_surface(self) -> bool:
        """Whether the hull runs along the material. Where it only spans a pore in a corner, it touches little."""
        beyond = self.air & ~self.hull
        open_air = beyond & grown(self.air & (self._beyond_hull >= _SHALLOWEST_AIR), _SHALLOWEST_AIR)
        skin = self.hull & grown(open_air)
        solid_share = self.solid[self.hull].mean()
        if solid_share < _SPARSE_UNDER or skin.sum() < _SMALLEST_SURFACE * skin.size / max(skin.shape):
            return False
        return bool(self.solid[skin].mean() > _SOLID_AT_SURFACE * solid_share)

    @cached_property
    def _beyond_hull(self) -> Array:
        """The distance to it."""
        return ndimage.distance_transform_edt(~self.hull)

    @cached_property
    def _usual_pore(self) -> float:
        """Its radius, and at least one cell."""
        pores = self.radii[self.hull & ~self.solid]
        return max(float(np.percentile(pores, _USUAL_PORE_PERCENTILE)), 1) if pores.size else 1

    @cached_property
    def _untouched_sides(self) -> int:
        return sum(not side.any() for side in _sides_of_view(grown(self.solid), self.seen))


def _sides_of_view(mask: Array, seen: Array) -> Iterator[Array]:
    """The mask at the outermost cells that are seen, from each side."""
    for axis in range(3 - dimensions_of(seen.shape), 3):
        for step in (1, -1):
            in_view = np.moveaxis(seen, axis, 0)[::step]
            outermost = np.take_along_axis(np.moveaxis(mask, axis, 0)[::step], in_view.argmax(axis=0)[None], 0)
            yield outermost[0][in_view.any(axis=0)]

"""What each connected set of marked voxels is: a defect of some kind, a designed feature, or an artifact."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tomoloom import Array, Grid
from tomoloom_plugins.measure.phase import dimensions_of, side_of
from tomoloom_plugins.measure.prepare.contrast import Contrast
from tomoloom_plugins.measure.search import codes
from tomoloom_plugins.measure.sizes.counting import TO_AIR, TO_DENSE
from tomoloom_plugins.measure.sizes.pieces import Pieces
from tomoloom_plugins.measure.sizes.volumes import SURFACE_PER_FACE, Volumes, equivalent_diameter

KINDS = ["pore", "crack", "sponge", "powder", "inclusion", "missing", "extra"]
PORE, CRACK, SPONGE, POWDER, INCLUSION, MISSING, EXTRA = range(len(KINDS))

# These were set on seeds under 3000 of benchmarks/lot. Lengths are in voxels.
_SHORTEST_CRACK = 4
_SMALLEST_CRACK = 6  # voxels that it lacks
_CRACK_ASPECT = 5  # its breadth over its width
_FLAT = 0.6  # the least axis over the middle one
_FLAT_WHEN_BLURRED = 0.74
_BLURRED_SHEET_VOXELS = 24
_CURVED_FROM_AREA = 80  # a larger crack need not be flat
_ZONE_SHARE = 0.25  # of its voxels lie in a zone of sponge or powder
_FILLED = 0.72  # a pore lacks at least this share of the material in its marked voxels
_SMALLEST_ZONE = 150
_SMALLEST_HINT = 25
_SMALLEST_HINT_AT_INSERT = 45
_ALL_ENCLOSED = 0.9
_GRAINY = 2  # sponge varies so many times as much as the noise does
_PLAIN_SHARE = 0.15  # of a defect's voxels stand out plainly, if it is sure
_OVER_ARTIFACTS = 2  # how much deeper than the artifacts there it must be, for that
_THINNEST_LINE = 0.6  # its section
_SKIN = 2  # of a gap's depth goes to the air
_NOTCH_ASPECT = 3  # a gap that is shallower than so many widths is a corner or a groove
_GAP_ASPECT = 5  # from so many it surely is none
_SHALLOWEST = 1.5
_SLOT_FROM = 0.85  # of the narrowest designed gap
_BORE_FROM = 1.3  # the same
_BORE_MOUTH = 1.5  # its section over its mouth
_BORE_ASPECT = 2
_SMALL_MOUTH = 0.15  # of its surface
_THICKEST_CURVED = 3.5  # voxels that a curved crack is marked across
_ON_AXIS = 1  # how near to the axis the middle of a ring lies,
_WIDEST_RING = 4  # and how wide a ring may be that looks like a spot
_LEAST_GRAIN = 0.02  # of the material's level: the standard deviation within a sponge
_BEHIND_GAP_SHARE = 0.25  # of a gap's voxels may be other than void
_BEHIND_GAP_VOXELS = 3
_LENGTH_PER_AXIS = np.sqrt(12)  # of a rod, over its standard deviation
_DIAMETER_PER_AXIS = 4  # of a disc


@dataclass(frozen=True)
class Shapes:
    """Arrays with an entry for each of the sets, in voxels."""

    found: Pieces
    volume: Volumes
    contrast: Contrast
    grid: Grid
    narrowest_gap: float
    """From which a gap may be designed. It is infinite where a nominal says what is."""
    is_porous: bool
    """Then the narrow voids are a network of pores, and none is a designed gap."""

    def _with(self, *marks: int) -> Array:
        return self.found.sums["marks"][:, list(marks)].sum(axis=1)

    @cached_property
    def axes(self) -> Array:
        return self.found.axes(self.grid)

    @property
    def _is_cut(self) -> bool:
        return dimensions_of(self.grid.shape) == 2

    @cached_property
    def area(self) -> Array:
        """Of one side, if it is a sheet."""
        on_inserts = SURFACE_PER_FACE * self.found.sums["faces"][:, TO_DENSE]
        return np.maximum((self.found.area + on_inserts) / 2, 1)

    @cached_property
    def width(self) -> Array:
        return self.volume.value / self.area

    @cached_property
    def is_flat(self) -> Array:
        breadth = self.area / self.grid.shape[0] if self._is_cut else np.sqrt(self.area)
        is_thin = breadth >= _CRACK_ASPECT * self.width
        is_long = _DIAMETER_PER_AXIS * self.axes[:, -1] >= _SHORTEST_CRACK
        least_volume = 0 if self._is_cut else _SMALLEST_CRACK
        is_blurred = self.is_faint & (self.found.voxels >= _BLURRED_SHEET_VOXELS)
        is_sheet = self.axes[:, 0] < np.where(is_blurred, _FLAT_WHEN_BLURRED, _FLAT) * self.axes[:, 1]
        is_curved_sheet = (self.area > _CURVED_FROM_AREA) & (self.found.voxels < _THICKEST_CURVED * self.area)
        is_sheet |= is_curved_sheet & ~self._is_in_zone & (not self.is_porous)
        return is_thin & is_long & is_sheet & (self.volume.value >= least_volume)

    @cached_property
    def _is_in_zone(self) -> Array:
        return self._with(codes.DIFFUSE) > _ZONE_SHARE * self.found.voxels

    @cached_property
    def kind(self) -> Array:
        voxels = self.found.voxels
        is_filled = (voxels > _SMALLEST_ZONE) & (self.volume.value < _FILLED * voxels) & (self.void_share < 0.5)
        is_zone = self._is_in_zone | is_filled
        count, total, squares = self.found.sums["inner"].T
        variance = squares / np.maximum(count, 1) - (total / np.maximum(count, 1)) ** 2
        is_grainy = variance > _GRAINY * self.contrast.noise**2 + _LEAST_GRAIN**2
        return np.select([self.is_flat, is_zone & is_grainy, is_zone], [CRACK, SPONGE, POWDER], PORE)

    @cached_property
    def is_faint(self) -> Array:
        return self._with(codes.VOID, codes.ENCLOSED) == 0

    @cached_property
    def void_share(self) -> Array:
        """Of its voxels, those that are less than half material."""
        return self._with(codes.VOID, codes.ENCLOSED) / self.found.voxels

    @cached_property
    def touches_air(self) -> Array:
        return self.found.sums["faces"][:, TO_AIR] > 0

    @cached_property
    def has_small_mouth(self) -> Array:
        """Then a wall that is too thin to see may close it."""
        return SURFACE_PER_FACE * self.found.sums["faces"][:, TO_AIR] < _SMALL_MOUTH * self.found.area

    @cached_property
    def _gap_depth(self) -> Array:
        """How far a set that touches the air leads into the material."""
        mouth = SURFACE_PER_FACE * self.found.sums["faces"][:, TO_AIR]
        return self._with(codes.VOID) / np.maximum(mouth, 1)

    @cached_property
    def _is_gap(self) -> Array:
        """It is only what the air left over, with no cavity and no faint crack behind it."""
        rest = self._with(codes.ENCLOSED, codes.DIFFUSE, codes.CLEAR)
        return self.touches_air & (rest <= np.maximum(_BEHIND_GAP_SHARE * self.found.voxels, _BEHIND_GAP_VOXELS))

    @cached_property
    def is_designed(self) -> Array:
        """A corner, a groove, a slot or a bore that is a little too narrow to count as air."""
        is_notch = (self._gap_depth < _SHALLOWEST) | (self._gap_depth + _SKIN < _NOTCH_ASPECT * self.width)
        is_slot = (self.width >= _SLOT_FROM * self.narrowest_gap) & (self.axes[:, 0] < _FLAT * self.axes[:, 1])
        return self._is_gap & (is_notch | is_slot | self._is_bore)

    @property
    def _is_bore(self) -> Array:
        """It is long, and as wide at its mouth as within. Haze keeps one in dense metal from looking like air."""
        length = _LENGTH_PER_AXIS * self.axes[:, -1]
        diameter = 2 * self.found.voxels / self.area
        has_wide_mouth = self._gap_depth < _BORE_MOUTH * length
        return (
            (diameter >= _BORE_FROM * self.narrowest_gap)
            & (length > _BORE_ASPECT * diameter)
            & has_wide_mouth
            & (self.axes[:, 0] > _FLAT * self.axes[:, 1])
        )

    @cached_property
    def is_streak(self) -> Array:
        """A faint line, which lacks too little for a crack of its length."""
        if self._is_cut:
            return np.zeros_like(self.is_faint)
        length = self.found.widths[:, 3] / side_of(self.grid)
        return self.is_faint & (length > _SHORTEST_CRACK) & (self.volume.value < _THINNEST_LINE * length)

    @cached_property
    def is_mere_hint(self) -> Array:
        """Nothing in it stands out, and it is small enough for noise, or for a streak that starts at an insert."""
        has_only_hints = self._with(codes.HINT) == self.found.voxels
        touches_insert = self.found.sums["faces"][:, TO_DENSE] > 0
        return has_only_hints & (self.found.voxels < np.where(touches_insert, _SMALLEST_HINT_AT_INSERT, _SMALLEST_HINT))

    @cached_property
    def is_roughness(self) -> Array:
        """A nick in the surface, too small to be told from the noise on its edge."""
        return self.touches_air & (self.volume.value < _SMALLEST_CRACK) & bool(self.contrast.is_gray)

    @cached_property
    def is_defect(self) -> Array:
        is_artifact = self.is_streak | self.is_mere_hint | self.is_roughness
        return (self.volume.value > 0) & ~self.is_designed & ~is_artifact

    @cached_property
    def is_unsure(self) -> Array:
        """It may be an artifact or a designed gap."""
        plain = self._with(codes.CLEAR, codes.VOID, codes.ENCLOSED, codes.DIFFUSE)
        is_weak = (plain < _PLAIN_SHARE * self.found.voxels) | (self.volume.value < 2 * self.volume.noise)
        mean_tolerance = self.found.sums["tolerance"] / self.found.voxels
        depth = np.minimum(self.volume.value / self.found.voxels, 1)
        may_be_streak = depth < _OVER_ARTIFACTS * mean_tolerance
        may_be_streak |= (self.void_share < _PLAIN_SHARE) & (self.found.sums["among_streaks"] > 0)
        is_shallow = self._gap_depth + _SKIN < _GAP_ASPECT * self.width
        may_be_designed = ((self._is_gap & is_shallow) | self._is_wide_open) & (not self.is_porous)
        return (is_weak & bool(self.contrast.is_gray)) | may_be_streak | may_be_designed | self._may_be_ring

    @property
    def _may_be_ring(self) -> Array:
        """A pixel that responds unevenly draws a ring, which on the axis of rotation is a strong spot."""
        side = side_of(self.grid)
        _, y, x = (self.found.centers * self.grid.voxel_mm + self.grid.corners[0, ::-1]).T
        is_small = equivalent_diameter(self.volume.value, self.grid) < _WIDEST_RING * side
        return (np.hypot(y, x) < _ON_AXIS * side) & is_small & bool(self.contrast.is_gray)

    @property
    def _is_wide_open(self) -> Array:
        """A cavity whose mouth is as wide as itself. The cells are too coarse to follow a narrow, slanted bore."""
        mouth = SURFACE_PER_FACE * self.found.sums["faces"][:, TO_AIR]
        section = np.pi * (2 * self.axes[:, 0]) * (2 * self.axes[:, 1])
        is_cavity = self._with(codes.ENCLOSED) > _ALL_ENCLOSED * self.found.voxels
        return is_cavity & (mouth > section)

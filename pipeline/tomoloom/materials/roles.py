"""Which of a volume's materials is the part, which holds it, and which is set into it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tomoloom.arrays.histograms import histogram, otsu
from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.materials.levels import DISTINCT_RATIO, air_level, material_levels
from tomoloom.materials.masks import convex_hull, count_handles, eroded, grown, largest_piece
from tomoloom.materials.overview import Overview
from tomoloom.operators.smoothing import smoothed

DENSEST_FOAM_PER_MM = 0.006  # solid plastics have over 0.011 up to 300 keV, and rigid foams a tenth of that
# These were set on seeds under 3000 of benchmarks/lot.
_FOAM_RATIO = 0.05  # without a unit, a material this much lighter than the next may be foam
_SHARP_SHARE = 0.5  # of a real material's rim lies within two cells of the air
_HOLDS_BELOW = 0.2  # of a denser body, the share that a fixture touches or embeds
_HOLDS_LARGER_BELOW = 0.45  # the haze of a large, dense body seems to be more of its fixture
_EMBEDS_FROM = 0.45  # the same, for the part around an insert
_SURROUNDS_FROM = 0.75  # of its surface: no fixture or haze touches so much
_LEAST_PART = 0.05  # of its fixture
_DENSE_CELLS = 30  # fewer are specks
_BEYOND_LAST = 4  # times the densest level: where a next one is supposed to be
_PEAK_PERCENTILE = 75  # of a thin body's cells, most of which lie on its edges
_SMOOTHING = ((0.08, 1.2), (0.03, 0.7))  # over this share of the contrast in noise, that width in cells
_LEVEL_RANGE = (0.7, 1.4)  # of a material's level
_AIR_BELOW = 0.3  # the same
_MAIN_PIECE = 0.2  # of the largest
_SMALL_INSERTS = 0.15  # of the part. Parts on a tray make up more than 0.2 of it
_GRIPS_FROM = 0.5  # of a small, dense body's surface: one that only stands on a fixture touches less
_SHAPED_BELOW = 0.7  # of its convex hull, the share that a part fills. Blocks and plates fill over 0.9
_BLOCK_FROM = 0.95
_RESTS_BELOW = 0.3  # of a body that rests on a block, the share that touches it
_MOST_INSERTS = 0.3  # of the part
_INSERTS_IN_FOAM = 0.03  # the same: more, in a very light material, may be a part in foam
_AIR_NOISES = 10
_FEWEST_HOLLOWS = 4  # cells
_FEWEST_ON_RIM = 10


@dataclass(frozen=True)
class Materials:
    """Gray levels, in the image's unit."""

    air: float
    part: float
    fixture: float | None = None
    """The densest that is not the part."""
    inserts: float | None = None
    padding: float | None = None
    doubt: str | None = None
    """Why another material may be the part."""

    @property
    def contrast(self) -> float:
        return self.part - self.air

    @property
    def ground(self) -> float:
        """The highest level that is outside the part."""
        return self.air if self.fixture is None else self.fixture

    @property
    def levels(self) -> dict[str, float]:
        roles = ("padding", "air", "fixture", "part", "inserts")
        return {role: level for role in roles if (level := getattr(self, role)) is not None}

    def __str__(self) -> str:
        words = {"padding": "padding", "air": "air", "fixture": "a fixture", "part": "the part", "inserts": "inserts"}
        return ", ".join(f"{level:.4g} for {words[role]}" for role, level in self.levels.items())


def known_air(scene: Any) -> float | None:
    """The level of air in a scene's image, where its unit or its origin tells."""
    if scene["image"].attrs.get("units") == "HU":
        return -1000.0
    return 0.0 if "geometry" in scene and scene.is_made_from("image", "data") else None


def find_materials(overview: Overview, air: float | None = None, unit: str = "", least: float = -np.inf) -> Materials:
    """`air` is its level, if that is known. The part is a material over `least`."""
    materials = _by_levels(overview, air, unit, least)
    is_over_padding = overview.padding is not None and materials.air - overview.padding > _AIR_NOISES * overview.noise
    if is_over_padding and not overview.is_round and least == -np.inf:
        return replace(materials, doubt="What was taken for the air may be the part, and the padding its air")
    return materials


def _by_levels(overview: Overview, air: float | None, unit: str, least: float) -> Materials:
    samples, noise = _denoised(overview)
    values = samples[overview.seen]
    if not values.size:
        raise InputError("the image holds no finite values")
    air = air_level(samples, overview.seen, noise, air)
    above_air = np.where(overview.seen, samples - air, 0)
    levels = [level for level in material_levels(above_air, overview.seen, noise) if level]
    if not levels:
        (threshold,), _ = otsu([histogram(values)], 2)
        levels = [max(float(np.median(values[values > threshold])) - air, 1e-30)]

    fixture = doubt = None
    for level, denser in zip(levels, [*levels[1:], None], strict=True):
        is_dense = above_air > np.sqrt(level * (denser or _BEYOND_LAST * level))
        if denser is None and is_dense.sum() < _DENSE_CELLS and air + level >= least:
            return Materials(air, air + level, fixture, None, overview.padding, doubt)
        body = _Body(level, above_air, is_dense, overview.seen, noise)
        if not body.is_real():
            continue
        is_foam = level < DENSEST_FOAM_PER_MM and unit == "1/mm"
        if air + level >= least and not is_foam and body.embeds_denser():
            inserts = air + float(np.percentile(above_air[is_dense], _PEAK_PERCENTILE))
            doubt = None if least > -np.inf else body.doubt_as_part(inserts - air, has_unit=unit == "1/mm")
            return Materials(air, air + level, fixture, inserts, overview.padding, doubt)
        fixture = air + level
        if air + level >= least and not is_foam:
            doubt = doubt or body.doubt_as_fixture(has_unit=unit == "1/mm")
    # The part has no level of its own, as with thin walls on a fixture.
    rest = above_air[(above_air > DISTINCT_RATIO * levels[-1]) & (air + above_air >= least)]
    if not rest.size:
        if air + levels[-1] < least:
            raise InputError("there is no material: every voxel has the label 0")
        return Materials(air, air + levels[-1], None, None, overview.padding)
    return Materials(air, air + float(np.percentile(rest, _PEAK_PERCENTILE)), fixture, None, overview.padding, doubt)


def _denoised(overview: Overview) -> tuple[Array, float]:
    """The samples and their noise, smoothed as little as it takes to show their peaks."""
    noise = overview.noise
    contrast = np.ptp(np.percentile(overview.samples[overview.seen], [1, 99.5])) if overview.seen.any() else 0
    width = next((width for share, width in _SMOOTHING if noise > share * contrast), None)
    if width is None:
        return overview.samples, noise
    weights = smoothed(overview.seen.astype(np.float32), width)
    samples = smoothed(np.where(overview.seen, overview.samples, 0), width) / np.maximum(weights, 1e-6)
    dimensions = sum(size > 2 for size in samples.shape)
    return samples, noise / (2 * np.sqrt(np.pi) * width) ** (dimensions / 2 - 0.5)  # CT noise is not white


class _Body:
    """The cells of one material, beside those of all that are denser."""

    def __init__(self, level: float, above_air: Array, is_dense: Array, seen: Array, noise: float) -> None:
        self.level = level
        self.above_air = above_air
        self.seen = seen
        self.dense = is_dense
        near_dense = grown(is_dense)
        self.around_dense = grown(near_dense) & ~near_dense & seen
        self.filled = above_air > level / 2
        self.cells = self.filled & ~near_dense
        lowest, highest = level * np.array(_LEVEL_RANGE)
        is_level = (above_air > lowest) & (grown(above_air) < highest + 3 * noise)
        self.is_level = is_level
        # Only the rim within each slice counts, since a cone beam blurs level faces.
        inner = np.array([eroded(plane) for plane in is_level | ~seen])
        self.rim = is_level & ~inner & ~grown(near_dense, 2)
        self.sharp_rim = self.rim & grown(seen & (above_air < _AIR_BELOW * level), 2)

    def is_real(self) -> bool:
        """Haze has no sharp edge, and powder in a cavity has none toward the air."""
        if self.cells.sum() > self.dense.sum() and not (self.seen & ~grown(self.filled)).any():
            return True
        return bool(self.sharp_rim.sum() > max(_SHARP_SHARE * self.rim.sum(), _DENSE_CELLS))

    @cached_property
    def contact(self) -> float:
        """The share of the denser bodies' surface that it touches."""
        return float((self.around_dense & self.filled).sum() / max(self.around_dense.sum(), 1))

    @cached_property
    def embedded(self) -> float:
        """The share of the denser bodies that lies within the hull of its main surfaces."""
        from scipy.ndimage import label

        if not self.dense.any():
            return 1
        # Haze and streaks are thin, and so is a body that has no thick part at all.
        thick = eroded(self.is_level, 2)
        main = thick if thick.sum() > self.dense.sum() / 2 else self.sharp_rim
        pieces, _ = label(main, np.ones((3, 3, 3)))
        sizes = np.bincount(pieces[main], minlength=1)
        main = main & (sizes >= _MAIN_PIECE * sizes.max())[pieces]
        body = grown(main, 3) & self.cells if main.any() else self.cells
        return float(convex_hull(body)[self.dense].mean())

    @property
    def dwarfs_denser(self) -> bool:
        return bool(self.dense.sum() < _SMALL_INSERTS * self.cells.sum())

    @cached_property
    def _main_body(self) -> Array:
        return grown(largest_piece(self.is_level)) & self.filled

    @cached_property
    def is_shaped(self) -> bool:
        """A fixture is a plain block, a plate or a cup, or it goes on to the table. This has ribs, and bores."""
        if _leaves_view(self._main_body, self.seen) or self._convexity > _SHAPED_BELOW:
            return False
        return count_handles(self._main_body | self.dense) > 0

    @cached_property
    def _convexity(self) -> float:
        return float(self.filled[convex_hull(self._main_body)].mean())

    @property
    def _is_part_by_shape(self) -> bool:
        return self.dwarfs_denser and self.contact > _HOLDS_BELOW and self.is_shaped

    def embeds_denser(self) -> bool:
        if self.dense.sum() < _DENSE_CELLS or self._is_part_by_shape:
            return True
        if self.dwarfs_denser and self.contact > _GRIPS_FROM:
            return True
        is_larger = self.cells.sum() > self.dense.sum()
        if is_larger and self.contact > _SURROUNDS_FROM:
            return True
        return is_larger and self.contact > (_HOLDS_BELOW + _EMBEDS_FROM) / 2 and self.embedded > _HOLDS_BELOW

    def doubt_as_part(self, inserts: float, has_unit: bool) -> str | None:
        is_within = self.contact > _SURROUNDS_FROM or min(self.contact, self.embedded) >= _EMBEDS_FROM
        is_clear = is_within and self.dense.sum() < _MOST_INSERTS * self.cells.sum()
        is_very_light = not has_unit and self.level < _FOAM_RATIO * inserts
        may_be_foam = is_very_light and self.dense.sum() > _INSERTS_IN_FOAM * self.cells.sum()
        if self.dense.sum() < _DENSE_CELLS:
            return None
        if _hollows(self.above_air > inserts / 2).sum() >= _FEWEST_HOLLOWS:
            return "What was taken for an insert has a cavity, and inserts are not measured"
        if (is_clear and not may_be_foam) or self._is_part_by_shape:
            return None
        return "What was taken for inserts may be the part, and the lighter material around it its fixture"

    def doubt_as_fixture(self, has_unit: bool) -> str | None:
        is_very_light = not has_unit and self.level < _FOAM_RATIO * np.median(self.above_air[self.dense])
        if is_very_light and not self.is_shaped:
            return None
        is_smaller = self.cells.sum() < self.dense.sum()
        if self.contact > _HOLDS_BELOW and self.embedded > (_HOLDS_LARGER_BELOW if is_smaller else _HOLDS_BELOW):
            return "The denser bodies lie partly within what was taken for their fixture, which may be the part"
        stands_free = self.dwarfs_denser and not _leaves_view(self._main_body, self.seen)
        is_block_under = self._convexity > _BLOCK_FROM and self.contact < _RESTS_BELOW
        if (stands_free and not is_block_under) or self.dense.sum() < _LEAST_PART * self.cells.sum():
            return "What was taken for the part is very small beside its fixture, which may be the part"
        if _leaves_view(self.dense, self.seen) and not _leaves_view(self.cells, self.seen):
            return "The denser body runs out of the volume, so it may be the fixture, and the lighter one the part"
        hollows = _hollows(self.filled) & (self.above_air < _AIR_BELOW * self.level) & ~grown(self.dense, 3)
        if hollows.sum() >= _FEWEST_HOLLOWS:
            return "What was taken for a fixture has cavities, so it may be a part too"
        return None


def _hollows(mask: Array) -> Array:
    from scipy.ndimage import binary_fill_holes

    return binary_fill_holes(mask) & ~mask


def _leaves_view(mask: Array, seen: Array) -> bool:
    rim = grown(np.pad(~seen, 1, constant_values=True))[1:-1, 1:-1, 1:-1]
    return bool((mask & rim).sum() > _FEWEST_ON_RIM)

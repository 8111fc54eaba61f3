"""Finds the curve that undoes beam hardening, scatter and the streaks between dense inserts.

The corrected data are a polynomial in the line integral p and the path d through the inserts. Back-projection is
linear, so each term is reconstructed once on a coarse grid, and the terms are weighed so that the part and the air
come out flat (the empirical correction of Kachelriess, Sourbelle and Kalender 2006, and Kyriakou et al. 2010).
"""

from dataclasses import astuple, dataclass, replace
from typing import Self

import numpy as np

from tomoloom import Array, Geometry
from tomoloom.materials import Materials, Overview, eroded, grown, spread
from tomoloom.operators import fbp, projector_for, smoothed
from tomoloom_plugins.measure.prepare.robust import robust_fit, some_of

# These were set on seeds under 3000 of benchmarks/lot.
_SAMPLES = 15_000  # of the part, and as many of the air
_FEWEST_SAMPLES = 300
_AIR_REACH = 6  # cells around the part
_AIR_WEIGHT = 0.3
_LEAST_SHADING = 0.006  # of the contrast: under this, a correction changes no pore's volume by 2%
_MOST_LEFT = 0.85  # of the unevenness, for a correction to be worth making
_LONGEST_PERCENTILE = 99.9  # of the line integrals
_LEAST_SLOPE = 0.2  # of the curve
_FALLING_PERCENT = 0.5  # of the rays, on which it may be less
_LEVEL_WIDTH = 1.5  # cells over which the noise is averaged out


@dataclass(frozen=True)
class Curve:
    linear: float = 1
    square: float = 0
    cube: float = 0
    mixed: float = 0
    dense_square: float = 0
    mixed_cube: float = 0
    longest: float = np.inf
    """The line integral from which the curve goes on straight, since nothing was fitted there."""
    dense_from: float = np.inf
    """The level at which a voxel starts to count as insert."""
    dense_level: float = np.inf

    @classmethod
    def fitted(cls, data: Array, geometry: Geometry, overview: Overview, materials: Materials) -> Self:
        """To a reduced scan whose grid is the overview's. If no curve helps, it is the straight one."""
        curve = cls(longest=float(np.percentile(data, _LONGEST_PERCENTILE)))
        path = floor = None
        if materials.inserts is not None:
            start = materials.part + min(materials.contrast, (materials.inserts - materials.part) / 3)
            curve = replace(curve, dense_from=start, dense_level=materials.inserts)
            path = projector_for(geometry, "cpu")(curve.dense_share(overview.samples))
        terms = np.array([fbp(term, geometry, "hann") for term in curve.terms(data, path)]) / materials.contrast
        image = terms[0]
        if path is not None:  # the simplest way to lose the streaks would be to lose the inserts
            in_inserts = terms[:, curve.dense_share(overview.samples) > 0.5].mean(axis=1)
            floor = (in_inserts, in_inserts[0])
        for _ in range(2):  # the streaks spoil the first classes
            places, target, weights = _classes(image, overview, materials)
            if np.count_nonzero(target == 1) < _FEWEST_SAMPLES:
                return cls()
            features = terms.reshape(len(terms), -1)[:, places]
            coefficients = robust_fit(features, target, weights, image.take(places), floor)
            image = np.tensordot(coefficients.astype(np.float32), terms, 1)
        before, after = (_unevenness(values, places, target) for values in (terms[0], image))
        weights_by_name = dict(zip(vars(curve), coefficients.tolist(), strict=False))
        curve = replace(curve, **weights_by_name)
        is_worthwhile = before > _LEAST_SHADING and after < _MOST_LEFT * before
        return curve if is_worthwhile and curve._rises(data, path) else cls()

    @property
    def is_straight(self) -> bool:
        return self == type(self)()

    @property
    def has_inserts(self) -> bool:
        return bool(np.isfinite(self.dense_level))

    def dense_share(self, image: Array) -> Array:
        return np.clip((image - self.dense_from) / np.float32(self.dense_level - self.dense_from), 0, 1)

    def terms(self, data: Array, path: Array | None) -> list[Array]:
        within = np.clip(data, 0, np.float32(self.longest))
        beyond = np.maximum(data - within, 0)
        terms = [data, within * (within + 2 * beyond), within**2 * (within + 3 * beyond)]
        if path is not None:
            dense = path * np.float32(self.dense_level)
            terms += [dense * data, dense**2, dense * data**2]
        return terms

    def applied(self, data: Array, path: Array | None) -> Array:
        terms = self.terms(data, path)
        return np.asarray(sum(np.float32(weight) * term for weight, term in zip(astuple(self), terms, strict=False)))

    def _rises(self, data: Array, path: Array | None) -> bool:
        """Whether more material gives more attenuation, on all but a few rays. Otherwise pores could vanish."""
        step = np.float32(0.01)
        slope = (self.applied(data + step, path) - self.applied(data, path)) / step
        return bool(np.percentile(slope, _FALLING_PERCENT) > _LEAST_SLOPE)


def _classes(image: Array, overview: Overview, materials: Materials) -> tuple[Array, Array, Array]:
    """Cells that lie well inside the part, the air or the inserts, the level that each should have, and its weight."""
    ground = (materials.ground - materials.air) / materials.contrast
    inserts = ((materials.inserts or np.inf) - materials.air) / materials.contrast
    margin = 2 if max(overview.cells.factors) == 1 else 1
    seen = eroded(overview.seen, 2)
    solid = image > (1 + ground) / 2
    dense = image > min(2, (1 + inserts) / 2) if materials.inserts else np.zeros_like(solid)
    part = eroded(solid & ~grown(dense), margin) & seen
    air = grown(solid, _AIR_REACH) & ~grown(solid, margin + 1) & seen
    if materials.fixture is not None:
        air &= ~grown(eroded(np.abs(image - ground) < ground / 2), 2)
    in_part = some_of(part, _SAMPLES)
    in_air = some_of(air, _SAMPLES)
    counts = (len(in_part), len(in_air))
    return np.r_[in_part, in_air], np.repeat((1.0, 0.0), counts), np.repeat((1.0, _AIR_WEIGHT), counts)


def _unevenness(image: Array, places: Array, target: Array) -> float:
    """Of the part's level, without the noise. Its tails count, since streaks cover little of the part."""
    part = np.zeros(image.shape, np.float32)
    part.flat[places[target == 1]] = 1
    inside = part > 0
    level = smoothed(image * part, _LEVEL_WIDTH)[inside] / smoothed(part, _LEVEL_WIDTH)[inside]
    of_tails = np.ptp(np.percentile(level, [2, 98])) / 4  # the normal law has four standard deviations between these
    return float(max(spread(level), of_tails) / np.median(level))

"""Ring removal for `correct`, which applies it only to a scan that has rings."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from tomoloom import Array, Geometry, Outputs, Value, spans
from tomoloom.formats import THICKNESS
from tomoloom_plugins.preprocess.correct.coarse import CoarseScan, binned_views
from tomoloom_plugins.preprocess.correct.correction import Correction
from tomoloom_plugins.preprocess.correct.projections import Projections
from tomoloom_plugins.preprocess.rings.survey import LEAST_SIZE, USUAL_WIDTH, Rings

# Plain choices, which benchmarks/detector.py tries on scans with and without rings.
_STRONG_STRIPES = 0.6  # of one view's noise in air; the noise of four flats leaves 0.5
_STRONG_STRIPE = 3  # of the same, for a few columns among sound ones
_FAINTEST = 0.002  # in line integral
_LEAST_STRIPED_SHARE = 0.002  # of the pixels
_NORMAL_MAD = 0.6745
_NOISE_VIEWS = 8
_QUIET_PERCENTILE = 25  # of the columns' noise, which is least in air


@dataclass(frozen=True, eq=False)
class RingRemoval(Correction):
    name: ClassVar[str] = "rings"
    title: ClassVar[str] = "Rings"
    stripes: Array
    stuck: Array

    @classmethod
    def fitted(cls, scan: CoarseScan) -> Self | None:
        whole = scan.whole
        views, rows, columns = whole.shape
        if min(views, columns) < LEAST_SIZE:
            return None
        angles = whole.geometry.angles
        bands = spans(rows, THICKNESS)
        middle = bands[len(bands) // 2]
        tried = Rings.in_rows(whole, middle, angles, USUAL_WIDTH)
        stripes, _ = tried.sparing_the_axis(whole.geometry, USUAL_WIDTH)
        if not _are_strong(stripes, tried.stuck, _noise_in(whole, middle)):
            return None
        parts = [tried if band == middle else Rings.in_rows(whole, band, angles, USUAL_WIDTH) for band in bands]
        rings = Rings.joined(parts)
        stripes, _ = rings.sparing_the_axis(whole.geometry, USUAL_WIDTH)
        return cls(stripes, rings.stuck)

    def applied(self, views: Array, geometry: Geometry, numbers: Array) -> Array:
        """For all rows at full size."""
        return self._of_rows(views, slice(None))

    def findings(self) -> Outputs:
        size = 100 * np.sqrt(np.mean(np.square(self.stripes, dtype=float)))
        return {"stripes_percent": Value(float(size)), "stuck_pixels": Value(int(self.stuck.sum()))}

    def improves(self, before: CoarseScan, after: CoarseScan) -> bool:
        """Rings are an object that fits the data, so the residual cannot tell."""
        return True

    def on_whole(self, whole: Projections) -> Projections:
        return replace(whole, read=lambda views, rows: self._of_rows(whole.read(views, rows), rows))

    def _of_rows(self, views: Array, rows: slice) -> Array:
        from tomoloom_plugins.preprocess.rings.stripes import remove_stripes

        values = np.array(views, np.float32, order="C")
        remove_stripes(values, self.stripes[rows], self.stuck[rows])
        return values

    def on_coarse(self, scan: CoarseScan) -> CoarseScan:
        whole = self.on_whole(scan.whole)
        factors = np.round(np.divide(scan.geometry.pixel_at_axis_mm, whole.geometry.pixel_at_axis_mm)).astype(int)
        return replace(scan, data=binned_views(whole, scan.numbers, tuple(factors.tolist())), whole=whole)


def _noise_in(whole: Projections, rows: slice) -> float:
    """The standard deviation of one view's line integrals, in air."""
    values = whole[:_NOISE_VIEWS, rows]
    squares = np.diff(values, 2, axis=0) ** 2 / 6
    return float(np.sqrt(np.percentile(squares.mean(axis=(0, 1)), _QUIET_PERCENTILE)))


def _are_strong(stripes: Array, stuck: Array, noise: float) -> bool:
    """Whether they exceed what the noise of the flats leaves in any scan."""
    sizes = np.abs(stripes)
    usual = np.median(sizes) / _NORMAL_MAD
    is_striped = stuck | (sizes > max(_STRONG_STRIPE * noise, 2 * _FAINTEST))
    return bool(usual > max(_STRONG_STRIPES * noise, _FAINTEST / 2) or is_striped.mean() > _LEAST_STRIPED_SHARE)

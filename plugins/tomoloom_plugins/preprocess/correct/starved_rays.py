"""Lets rays with hardly any photons count for less, by pooling their photons with their neighbors'.

The logarithm makes a spike of each, and filtered back-projection a streak of each spike. This is adaptive filtering
(Kachelriess, Watzke and Kalender 2001). It takes only measured photons, and nothing from a model of the object.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tomoloom import Array, Geometry, Outputs, Value
from tomoloom.solvers import noise_growth, noise_level
from tomoloom_plugins.preprocess.correct.coarse import CoarseScan
from tomoloom_plugins.preprocess.correct.correction import Correction
from tomoloom_plugins.preprocess.projections import Projections

# Plain choices.
_ENOUGH_PHOTONS = (16, 6)  # for each pass: a ray with fewer is blended with the mean of the nine about it
_HALO = len(_ENOUGH_PHOTONS)
_SAMPLED_VIEWS = 24
_SAMPLED_PIXELS = 2**21
_LEAST_SHARE = 1e-4  # of the rays
_LEAST_GROWTH = 0.3  # of the noise with the line integral; it is 1 for counted photons, and 0 for added noise


@dataclass(frozen=True, eq=False)
class StarvedRays(Correction):
    name = "starvation"
    title = "Starved rays"
    photons: float
    """In a pixel of the open beam."""
    share: float

    @classmethod
    def fitted(cls, scan: CoarseScan) -> Self | None:
        """The noise of the darkest rows tells how many photons there are."""
        _, rows, columns = scan.whole.shape
        darkest = (scan.data.max(axis=2).mean(axis=0).argmax() + 0.5) * rows / scan.geometry.rows
        reach = _SAMPLED_PIXELS / (2 * _SAMPLED_VIEWS * columns)
        band = slice(max(int(darkest - reach), 0), int(darkest + reach) + 1)
        sample = scan.whole[:: 1 + len(scan.whole) // _SAMPLED_VIEWS, band]
        transmission = np.exp(-sample)
        photons = 1 / max(noise_level(sample, transmission) ** 2, 1e-30)
        share = np.mean(_means_of_nine(transmission) * photons < _ENOUGH_PHOTONS[0])
        if share < _LEAST_SHARE or noise_growth(sample) < _LEAST_GROWTH:
            return None
        return cls(photons, float(share))

    def applied(self, views: Array, geometry: Geometry, numbers: Array) -> Array:
        transmission = np.exp(-views)
        pooled = transmission
        for enough in _ENOUGH_PHOTONS:
            means = _means_of_nine(pooled)
            lack = np.clip(2 - means * np.float32(2 * self.photons / enough), 0, 1)
            pooled = pooled + lack * (means - pooled)
        return np.where(pooled == transmission, views, -np.log(pooled))

    def findings(self) -> Outputs:
        return {"starved_rays_percent": Value(100 * self.share)}

    def on_whole(self, whole: Projections) -> Projections:
        without_halo = super().on_whole(whole).read

        def read(views: slice, rows: slice) -> Array:
            first = max(rows.start - _HALO, 0)
            with_halo = without_halo(views, slice(first, min(rows.stop + _HALO, whole.shape[1])))
            return with_halo[:, rows.start - first : rows.stop - first]

        return replace(whole, read=read)

    def on_coarse(self, scan: CoarseScan) -> CoarseScan:
        """Photons are pooled before the pixels are merged."""
        return CoarseScan.of(self.on_whole(scan.whole))


def _means_of_nine(views: Array) -> Array:
    padded = np.pad(views, ((0, 0), (1, 1), (1, 1)), "edge")
    down = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    return (down[..., :-2] + down[..., 1:-1] + down[..., 2:]) / 9

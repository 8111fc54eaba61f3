"""Finds motion without opposite views: the centroid of a still object's shadow follows a sine curve.

That holds as far as the shadow keeps its sum. Beam hardening, truncation and a drifting beam change the sum, so its
changes say how far the centroid may stray without any motion.
"""

import numpy as np

from tomoloom import Array
from tomoloom_plugins.measure.scan.rays import Rays

# benchmarks/scan_doubts.py measures what these limits find, and how often they doubt an ordinary scan.
_SECTORS = 18
_LEAST_ARC_RAD = np.radians(160)
_LEAST_STRAY = 0.02  # pixels, which sampling leaves
_STRAY_PER_CHANGE = 1.5  # in half-widths of the detector, for a sum that changes by all of itself
_MOST_CHANGE = 0.05


def centroid_stray(sinograms: Array, rays: Rays) -> float:
    """From the best sine, as a root mean square in pixels, where the sum changes least. It is 0 unless it is clear."""
    offsets = rays.offsets
    if len(offsets) < _SECTORS or rays.count < 2 * _SECTORS:
        return 0
    first, last = rays.directions(offsets)
    if last - first < _LEAST_ARC_RAD:
        return 0
    directions = np.linspace(first, last, rays.count // _SECTORS * _SECTORS)
    places, widths = rays.spacing(offsets)
    weights = np.c_[widths, widths * places]
    measured = (rays.as_measured(sinogram, offsets) for sinogram in sinograms)
    moments = np.array([rays.at(band, directions, offsets) @ weights for band in measured])
    sums, first_moments = moments.reshape(len(sinograms), _SECTORS, -1, 2).mean(axis=2).transpose(2, 0, 1)
    is_clear = sums.min(axis=1) > 0
    if not is_clear.any():
        return 0
    changes = sums[is_clear].std(axis=1) / sums[is_clear].mean(axis=1)
    if changes.min() > _MOST_CHANGE:
        return 0
    centroids = (first_moments[is_clear] / sums[is_clear])[changes.argmin()]
    allowed = _LEAST_STRAY + _STRAY_PER_CHANGE * changes.min() * len(offsets) / 2

    sines = np.c_[np.ones(len(directions)), np.cos(directions), np.sin(directions)]
    sines = sines.reshape(_SECTORS, -1, 3).mean(axis=1)
    fitted = np.linalg.lstsq(sines, centroids)[0]
    stray = float(np.std(centroids - sines @ fitted))
    return stray if stray > allowed else 0

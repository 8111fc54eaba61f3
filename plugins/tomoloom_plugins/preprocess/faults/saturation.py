"""Finds a detector that the open beam drives past its full scale. Its air then has no noise, but its shadows have."""

from math import comb, sqrt

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tomoloom import Array, Doubt, Scene
from tomoloom.arrays import spread_about_zero
from tomoloom.formats import THICKNESS
from tomoloom_plugins.preprocess.faults.starvation import HIGHEST_MEASURED

# benchmarks/scan_doubts.py measures what these limits find, and how often they doubt an ordinary scan.
_MOST_ROWS = 32
_LEAST_VIEWS = 8  # in which a pixel must read the same
_AIR_PERCENTILE = 95
_AIR_RANGE = 0.1  # under that percentile, as a share of the way to the darkest pixel
_UNEVEN_AIR = 0.1  # in line integral; a pixel that always reads more than the air by this lies in a shadow
_MOST_PINNED = 0.25  # of the air
_MOST_PINNED_CORRECTED = 0.9  # corrected data may have been padded with perfect air
_MOST_FULL_IN_FLAT = 0.05  # of its pixels, at full scale
_MOST_FULL = 0.95  # of the views' pixels, which leaves too few to show noise
_LEAST_NOISE_COUNTS = 0.5  # rounding alone gives 0.29
_LEAST_NOISE_SHARE = 1e-4  # of the highest count; sharp edges give a tenth of this
_LEAST_NOISE_CORRECTED = 5e-4  # that of 4 million photons
_DIFFERENCE_ORDER = 6  # a difference this high leaves hardly anything of a smooth shadow
_DIFFERENCE_GAIN = sqrt(comb(2 * _DIFFERENCE_ORDER, _DIFFERENCE_ORDER))  # what it makes of noise of size 1
_LEAST_NOISE_IN_SUMS = 0.6  # of what the noise of single pixels would give
_FULL_SCALES = 2 ** np.arange(8, 25) - 1


def saturation_doubts(scene: Scene) -> dict[str, Doubt]:
    """From the flat, and from a run of views in the middle of the scan."""
    data = scene["data"]
    middle = len(data) // 2 // THICKNESS * THICKNESS
    start = max(min(middle, len(data) - THICKNESS), 0)
    stride = max(data.sizes["row"] // _MOST_ROWS, 1)
    readings = data[start : start + THICKNESS, ::stride].values.astype(np.float32)
    readings = np.nan_to_num(readings, posinf=0, neginf=0)
    if data.attrs["quantity"] == "counts":
        is_flat_full = "flat" in scene and _share_at_full_scale(scene["flat"].values) > _MOST_FULL_IN_FLAT
        is_all_full = _share_at_full_scale(readings) > _MOST_FULL
        least_noise = max(_LEAST_NOISE_COUNTS, _LEAST_NOISE_SHARE * readings.max())
        is_saturated = is_flat_full or is_all_full or _has_pinned_air(readings, _MOST_PINNED, least_noise)
    elif data.attrs["quantity"] == "line_integrals":
        is_saturated = _is_clipped(readings)
    else:
        is_saturated = _has_pinned_air(readings, _MOST_PINNED_CORRECTED, _LEAST_NOISE_CORRECTED)
    if not is_saturated:
        return {}
    text = (
        "The open beam saturates the detector, so thin parts vanish and attenuations read low."
        " Scan with a shorter exposure or a filter."
    )
    return {"saturated": Doubt(text, "scan")}


def saturation_bytes(shape: tuple[int, int, int]) -> int:
    """The memory for a few copies of the readings, and for the flat."""
    _, rows, columns = shape
    return 4 * columns * (6 * THICKNESS * min(rows, 2 * _MOST_ROWS) + 2 * rows)


def _is_clipped(line_integrals: Array) -> bool:
    """A simulation has perfect air too, and a fine texture in its shadows looks like noise.

    But a texture only moves along each row, while noise changes the row's sum.
    """
    readings = np.exp(-np.clip(line_integrals, -1, None))
    if line_integrals.max() > HIGHEST_MEASURED:
        return False
    if not _has_pinned_air(readings, _MOST_PINNED_CORRECTED, _LEAST_NOISE_CORRECTED):
        return False
    air = np.median(line_integrals.min(axis=2))
    is_shadow = line_integrals > np.minimum(line_integrals.min(axis=0), air + _UNEVEN_AIR)
    pixels = is_shadow.sum(axis=2).mean(axis=0)
    changes = np.diff(line_integrals.sum(axis=2), _DIFFERENCE_ORDER, axis=0)[:, pixels > 0]
    in_sums = spread_about_zero(changes / np.sqrt(pixels[pixels > 0])) / _DIFFERENCE_GAIN
    return in_sums > _LEAST_NOISE_IN_SUMS * _noise(line_integrals, is_shadow, axis=0)


def _share_at_full_scale(counts: Array) -> float:
    highest = counts.max()
    return float(np.mean(counts == highest)) if highest in _FULL_SCALES else 0


def _has_pinned_air(readings: Array, most_pinned: float, least_noise: float) -> bool:
    """Whether many of the brightest pixels stay at their highest reading, although the scan has noise."""
    if min(len(readings), readings.shape[2]) < _LEAST_VIEWS:
        return False
    brightest = readings.max(axis=0)
    is_pinned = np.sum(readings == brightest, axis=0) >= _LEAST_VIEWS
    air_level = np.percentile(brightest, _AIR_PERCENTILE)
    is_air = brightest >= air_level - _AIR_RANGE * (air_level - brightest.min())
    if is_pinned[is_air].mean() <= most_pinned:
        return False
    # A shadow without noise is smooth from view to view, or else from column to column.
    is_shadow = ~is_air | (readings < brightest)
    return bool(np.fmin(_noise(readings, is_shadow, axis=0), _noise(readings, is_shadow, axis=2)) > least_noise)


def _noise(readings: Array, is_shadow: Array, axis: int) -> float:
    """Its standard deviation along an axis, within the shadows. It is NaN if they are all too short to tell."""
    stays_in_shadow = sliding_window_view(is_shadow, _DIFFERENCE_ORDER + 1, axis).all(axis=-1)
    if not stays_in_shadow.any():
        return np.nan
    differences = np.diff(readings, _DIFFERENCE_ORDER, axis)[stays_in_shadow]
    return spread_about_zero(differences, quantile=0.25) / _DIFFERENCE_GAIN

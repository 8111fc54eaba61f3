"""Finds a detector that the open beam drives past its full scale. Its air then has no noise, but its shadows have."""

from math import comb

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tomoloom import Array, Doubt, Scene
from tomoloom.formats import THICKNESS

# benchmarks/scan_doubts.py measures what these limits find, and how often they doubt an ordinary scan.
_MOST_ROWS = 32
_LEAST_VIEWS = 8  # in which a pixel must read the same
_AIR_PERCENTILE = 95
_AIR_RANGE = 0.1  # under that percentile, as a share of the way to the darkest pixel
_MOST_PINNED = 0.25  # of the air
_MOST_PINNED_CORRECTED = 0.9  # corrected data may have been padded with perfect air
_MOST_FULL_IN_FLAT = 0.05  # of its pixels, at full scale
_MOST_FULL = 0.95  # of the views' pixels, which leaves too few to show noise
_LEAST_NOISE_COUNTS = 0.5  # rounding alone gives 0.29
_LEAST_NOISE_SHARE = 1e-4  # of the highest count; sharp edges give a tenth of this
_LEAST_NOISE_CORRECTED = 5e-4  # that of 4 million photons
_DIFFERENCE_ORDER = 6  # a difference this high leaves hardly anything of a smooth shadow
_LOWER_QUARTILE = 0.319  # of a normal variable's absolute value, in standard deviations
_FULL_SCALES = 2 ** np.arange(8, 25) - 1


def saturation_doubts(scene: Scene) -> dict[str, Doubt]:
    """From the flat, and from a run of views in the middle of the scan, as counts or transmission."""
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
    gain = np.sqrt(comb(2 * _DIFFERENCE_ORDER, _DIFFERENCE_ORDER))
    return float(np.percentile(np.abs(differences), 25) / _LOWER_QUARTILE / gain)

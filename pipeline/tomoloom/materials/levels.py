"""The gray levels of the air and of the materials in an overview."""

import numpy as np

from tomoloom.base.types import Array
from tomoloom.materials.masks import grown

# These were set on seeds under 3000 of benchmarks/lot.
_BINS = 1024
_LEAST_SHARE_OF_AIR = 0.01  # of the cells
_AIR_SHIFT = 0.06  # of the contrast
_LEAST_CELLS = 40  # of a material
_LEAST_SHARE = 0.002  # of the cells above the air, for a material
_CREST = 0.88  # a cell this near to the brightest beside it lies on no edge
_PEAK_WIDTH = 0.07  # of a material's level
DISTINCT_RATIO = 1.5
"""Levels nearer than this are one material's: beam hardening alone varies it so much."""
_FAINTEST = 0.012  # of the brightest
_DARK_SHARE = 0.45  # of the range of values, in which the air may lie
_DARK_NOISES = 5
_CREST_NOISES = 4  # a lower crest may be noise
_CLEAR_OF_LEAST = 1.3  # a peak nearer to the least crest is only where the noise was cut off
_RANGE = (0.1, 99.8)  # percentiles that leave out wild values
_BINNED_RANGE = (0.05, 99.95)
_BRIGHTEST = 99.9
_BULK = 95
_BINS_PER_WIDTH = 4


def air_level(samples: Array, seen: Array, noise: float, known: float | None) -> float:
    """Of the histogram's dark peaks, the one nearest to the `known` level, or else the commonest at the sides.

    With no such peak, there is no air in view but that of small pores.
    """
    values = samples[seen]
    darkest, brightest = np.percentile(values, _RANGE)
    peaks, width = _gray_peaks(values, noise)
    if known is not None:  # scatter and truncation move the air a little
        reach = _AIR_SHIFT * (np.percentile(values, _BULK) - known)
        peaks = [peak for peak in peaks if abs(peak - known) < reach]
        chosen = min(peaks, key=lambda peak: abs(peak - known), default=None)
    else:
        beyond = np.pad(~seen, ((0, 0), (1, 1), (1, 1)), constant_values=True)
        sides = samples[seen & grown(beyond)[:, 1:-1, 1:-1]]
        highest = darkest + max(_DARK_SHARE * (brightest - darkest), _DARK_NOISES * noise)
        peaks = [peak for peak in peaks if peak <= highest]
        chosen = max(peaks, key=lambda peak: np.sum(np.abs(sides - peak) <= 3 * width), default=None)
    if chosen is None:
        return float(darkest) if known is None else known
    near = values[np.abs(values - chosen) <= 2 * width]
    return float(np.median(near)) if near.size else chosen


def _gray_peaks(values: Array, noise: float) -> tuple[list[float], float]:
    """Those that could be the air's by their size, and the width to which the histogram was smoothed."""
    low, high = np.percentile(values, _BINNED_RANGE)
    if high <= low:
        return [float(low)], 0
    margin = 0.05 * (high - low)
    counts, edges = np.histogram(values, _BINS, (low - margin, high + margin))
    step = edges[1] - edges[0]
    width = max(noise / 2, 3 * step)
    peaks = [peak for peak, mass in _peaks(counts, width / step) if mass >= _LEAST_SHARE_OF_AIR * values.size]
    return (edges[peaks] + step / 2).tolist(), width


def material_levels(above_air: Array, seen: Array, noise: float) -> list[float]:
    """Rising, as heights over the air. Only crests count, so that edges make no material and thin walls do."""
    least = max(_CREST_NOISES * noise, _FAINTEST * np.percentile(above_air[seen], _BRIGHTEST))
    is_crest = seen & (above_air > least) & (above_air + 2 * noise >= _CREST * grown(above_air))
    if least <= 0 or is_crest.sum() < min(_LEAST_CELLS, seen.sum() / 20):
        return []
    logs = np.log(above_air[is_crest])
    step = _PEAK_WIDTH / _BINS_PER_WIDTH
    margin = 4 * _PEAK_WIDTH  # for the outermost peaks to fall off
    counts, edges = np.histogram(logs, np.arange(logs.min() - margin, logs.max() + margin, step))
    fewest = min(max(_LEAST_CELLS, _LEAST_SHARE * logs.size), logs.size / 4)
    levels: list[float] = []
    for peak, mass in sorted(_peaks(counts, _PEAK_WIDTH / step), key=lambda item: -item[1]):
        near = logs[np.abs(logs - edges[peak]) < 3 * _PEAK_WIDTH]
        level = float(np.exp(np.median(near))) if near.size else 0
        is_distinct = all(abs(np.log(level / other)) > np.log(DISTINCT_RATIO) for other in levels if level)
        if mass >= fewest and level > _CLEAR_OF_LEAST * least and is_distinct:
            levels.append(level)
    return sorted(levels)


def _peaks(counts: Array, width: float) -> list[tuple[int, float]]:
    """The bin of each peak that is twice as high as the valleys that part it from higher ones, and its count."""
    from scipy.ndimage import gaussian_filter1d

    density = np.pad(gaussian_filter1d(counts.astype(float), width, mode="constant"), 1)
    tops = np.flatnonzero((density[1:-1] > density[:-2]) & (density[1:-1] >= density[2:])) + 1
    peaks = []
    for top in tops:
        is_low = density <= density[top] / 2
        start = np.flatnonzero(is_low[:top])[-1]
        stop = top + np.flatnonzero(is_low[top:])[0]
        if density[start:stop].max() == density[top]:
            peaks.append((int(top) - 1, float(density[start:stop].sum())))
    return peaks

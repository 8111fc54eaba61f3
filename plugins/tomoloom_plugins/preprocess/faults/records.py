"""A few numbers for each view, taken as `normalize` passes over it. The views are later judged by them."""

import numpy as np
from numba import float32, uint64

from tomoloom import Array, inlined, kernel
from tomoloom_plugins.preprocess.faults.fields import (
    BINS,
    FIELDS,
    IN_OBJECT,
    IN_WIDE_GAPS,
    NEAR_PEAK,
    NOISY,
    NOT_FINITE,
    OVER_HALF_PEAK,
    PEAK,
    PINNED,
    PROFILE,
)
from tomoloom_plugins.preprocess.gaps import NARROW_GAP

# Plain choices. Line integrals are -log(transmission).
_MOST_ROWS = 32  # that are looked at, evenly spread
_OBJECT = 0.1  # a larger line integral is in the object's shadow
_DEEP_SHADOW = 3  # 5% transmission
_NEAR = 0.8  # of the peak
_SPIKE = 0.5  # noise gives spikes this high to one pixel in 15 at 10 photons, and to one in 500 at 40


def recorded_rows(rows: int) -> Array:
    stride = max(rows // _MOST_ROWS, 1)
    return np.arange(stride // 2, rows, stride)


def record_views(line_integrals: Array, ceiling: float) -> Array:
    """Their records, from their `recorded_rows`. A line integral over `ceiling` counts as that."""
    views, rows, columns = line_integrals.shape
    edges = np.linspace(0, columns, BINS + 1).astype(np.int64)
    records = np.zeros((views, FIELDS), np.float32)
    sums = np.zeros((views, columns), np.float32)
    peaks = np.zeros((views, columns), np.float32)
    _record(np.ascontiguousarray(line_integrals, np.float32), np.float32(ceiling), sums, peaks, records)
    widths = np.maximum(np.diff(edges), 1)  # on a narrow detector, bins share columns
    records[:, PROFILE:] = np.add.reduceat(sums, edges[:-1], axis=1) / (widths * rows)
    return records


def record_missing(is_missing: Array, records: Array) -> None:
    """Add the pixels that were not finite to the records."""
    from scipy.ndimage import binary_opening

    records[:, NOT_FINITE] = is_missing.mean(axis=(1, 2))
    for view in np.flatnonzero(records[:, NOT_FINITE]):
        records[view, IN_WIDE_GAPS] = binary_opening(is_missing[view], np.ones((1, NARROW_GAP + 1))).sum()


@kernel
def _record(views: Array, ceiling: float, column_sums: Array, column_peaks: Array, records: Array) -> None:
    _, rows, columns = views.shape
    for view in range(len(views)):
        image = views[view]
        sums = column_sums[view]
        peaks = column_peaks[view]
        in_object = 0
        for row in range(rows):
            count = np.int32(0)
            for column in range(columns):
                value = image[row, column]
                sums[column] += value
                peaks[column] = max(peaks[column], value)
                count += np.int32(value > float32(_OBJECT))
            in_object += int(count)
        record = records[view]
        record[IN_OBJECT] = in_object
        for peak in peaks:
            record[PEAK] = max(record[PEAK], min(peak, ceiling))
        if record[PEAK] > _DEEP_SHADOW:
            for row in range(rows):
                pinned, noisy = _starved_in(image[row], record[PEAK])
                record[PINNED] += pinned
                record[NOISY] += noisy
                record[NEAR_PEAK] += _count_over(image[row], float32(_NEAR) * record[PEAK])
                record[OVER_HALF_PEAK] += _count_over(image[row], record[PEAK] / float32(2))


@inlined
def _count_over(line: Array, level: float) -> int:
    count = np.int32(0)
    for column in range(len(line)):
        count += np.int32(line[column] > level)
    return int(count)


@inlined
def _starved_in(line: Array, peak: float) -> tuple[int, int]:
    """The pixels that lie at the peak with both of their neighbors, and the spikes of noise in deep shadow."""
    pinned = np.int32(0)
    noisy = np.int32(0)
    for column in range(len(line) - 2):
        middle = line[uint64(column + 1)]
        lower = min(line[column], line[uint64(column + 2)])
        higher = max(line[column], line[uint64(column + 2)])
        is_spike = (middle > higher + float32(_SPIKE)) | (middle < lower - float32(_SPIKE))
        pinned += np.int32(min(middle, lower) >= peak)
        noisy += np.int32(is_spike & (min(middle, lower) > float32(_DEEP_SHADOW)))
    return int(pinned), int(noisy)

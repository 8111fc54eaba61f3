"""Sums over views, each in one pass."""

import numpy as np
from numba import float32, uint64

from tomoloom import Array, kernel


@kernel
def gather_views(views: Array, first: int, stride: int, group: int, sample: Array, means: Array) -> None:
    """Copy every `stride`th into `sample`, and average groups into `means`. `first` is where in the scan they begin."""
    count, rows, columns = views.shape
    share = float32(1 / group)
    for row in range(rows):
        for view in range(count):
            line = views[view, row]
            number = first + view
            if number % stride == 0:
                copy = sample[row, number // stride]
                for column in range(columns):
                    copy[column] = line[column]
            if number // group < means.shape[1]:
                mean = means[row, number // group]
                if number % group == 0:
                    mean[:] = 0
                for column in range(columns):
                    mean[column] += share * line[column]


@kernel
def changes_and_strays(sinogram: Array) -> tuple[Array, Array]:
    """For each column, the mean size of its change from view to view, and that of its bend less its mean bend."""
    views, columns = sinogram.shape
    changes = np.zeros(columns, np.float32)
    means = np.zeros(columns, np.float32)
    for view in range(views):
        line = sinogram[view]
        before = sinogram[max(view - 1, 0)]
        for column in range(columns):
            changes[column] += abs(line[column] - before[column])
            means[column] += line[column]
    strays = np.zeros(columns, np.float32)
    centered = np.empty(columns, np.float32)
    for view in range(views):
        for column in range(columns):
            centered[column] = sinogram[view, column] - means[column] / float32(views)
        for left in range(columns - 2):
            middle = uint64(left + 1)
            strays[middle] += abs(centered[left] - float32(2) * centered[middle] + centered[uint64(left + 2)])
    for column in range(columns):
        changes[column] /= float32(views - 1)
        strays[column] /= float32(views)
    return changes, strays

"""Estimates that a few wild values do not move."""

import numpy as np

from tomoloom.base.types import Array

_SIGMAS_PER_MEDIAN_DEVIATION = 1.4826  # of the normal law
_MOST_SAMPLES = 50_000  # which fix a median to half a percent of the spread


def spread(values: Array) -> float:
    """The standard deviation, by way of the median deviation. It is 0 for no values."""
    some = values.ravel()[:: 1 + values.size // _MOST_SAMPLES]
    if not some.size:
        return 0.0
    return float(_SIGMAS_PER_MEDIAN_DEVIATION * np.median(np.abs(some - np.median(some))))

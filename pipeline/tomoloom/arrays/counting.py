"""Counts whole numbers. It is apart from `histograms`, since importing it loads numba."""

import numpy as np

from tomoloom.base.jit import kernel
from tomoloom.base.types import Array


@kernel
def tally(codes: Array, dropped_bits: int, counts: Array) -> Array:
    """Adds np.bincount(codes >> dropped_bits) to the counts, without its copies."""
    for code in codes:
        counts[np.uint64(code >> dropped_bits)] += 1
    return counts

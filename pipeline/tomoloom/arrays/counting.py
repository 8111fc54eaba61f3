"""The kernel that counts whole numbers. It has a file of its own so that importing `histograms` loads no numba."""

import numpy as np

from tomoloom.base.jit import kernel
from tomoloom.base.types import Array


@kernel
def tally(codes: Array, dropped_bits: int, counts: Array) -> Array:
    """Add np.bincount(codes >> dropped_bits) to `counts` and return them, with no temporary arrays."""
    for code in codes:
        counts[np.uint64(code >> dropped_bits)] += 1
    return counts

"""Finds a beam that does not get through the object, from the records of the views."""

import numpy as np

from tomoloom import Array
from tomoloom_plugins.preprocess.faults.fields import IN_OBJECT, NEAR_PEAK, NOISY, OVER_HALF_PEAK, PEAK, PINNED

HIGHEST_MEASURED = 15  # a transmission of 3e-7; larger line integrals are in some other unit

# benchmarks/scan_doubts.py measures what these limits find, and how often they doubt an ordinary scan.
_MOST_STARVED = 0.01  # of the object's shadow
_MOST_FLATNESS = 0.85  # a rod's shadow has 0.69, and a box's has 1 face on and 0.4 from a corner
_FLAT_VIEWS_PERCENT = 75


def is_starved(records: Array) -> bool:
    """Whether the line integrals end at one highest value, drown in noise, or rest on a floor of scatter."""
    if not records[:, IN_OBJECT].any():
        return False
    peak = records[:, PEAK].max()
    starved = records[records[:, PEAK] == peak, PINNED].sum()
    if peak < HIGHEST_MEASURED:
        starved += records[:, NOISY].sum()
    return bool(starved > _MOST_STARVED * records[:, IN_OBJECT].sum() or _flatness(records) > _MOST_FLATNESS)


def _flatness(records: Array) -> float:
    """That of most views. No solid casts a flat shadow in all directions, but scatter is flat behind any opaque one."""
    shares = records[:, NEAR_PEAK] / np.maximum(records[:, OVER_HALF_PEAK], 1)
    return float(np.percentile(shares, 100 - _FLAT_VIEWS_PERCENT))

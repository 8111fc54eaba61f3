"""Finds a fixture that is nearly as dense as the part, such as the clay that holds a light alloy.

No threshold parts it from the part's thin walls. It is a thick, even lump that lies bare at one end of the part.
"""

import numpy as np
from scipy import ndimage

from tomoloom import Array
from tomoloom.materials import eroded, grown, spread

# Levels are shares of the step from the air to the part. All are plain choices, for clay at about 0.6 of aluminum.
LIGHTEST = 0.45
"""A lighter fixture lies under half gray, and so is no material anyway."""
DENSEST = 0.8
_FEWEST_CORE_CELLS = 40
_MOST_SPREAD = 0.06  # sponge varies more
_MOST_CONTACT = 0.5  # of its surface is on the part. Powder is enclosed


def putty(means: Array, seen: Array) -> Array:
    """Its cells, with its blurred edge."""
    lumps, _ = ndimage.label(eroded(seen & (means > LIGHTEST) & (means < DENSEST)))
    is_part = means >= DENSEST
    found = np.zeros_like(seen)
    heights = np.flatnonzero(is_part.any(axis=(1, 2)))
    if not len(heights):
        return found
    for number, box in enumerate(ndimage.find_objects(lumps), 1):
        stands_out = box[0].start < heights[0] or box[0].stop - 1 > heights[-1]
        if not stands_out or np.count_nonzero(lumps[box] == number) < _FEWEST_CORE_CELLS:
            continue
        core = lumps == number
        around = grown(core, 3) & ~grown(core, 2)
        if spread(means[core]) < _MOST_SPREAD and is_part[around].mean() < _MOST_CONTACT:
            found |= grown(core, 3) & ~is_part
    return found

"""How far from a pixel its repair may look. Asking loads no kernels."""

import numpy as np

from tomoloom import Array

NARROW_GAP = 3
"""A gap of up to so many pixels is filled along its row, and a wider one from the row below. A plain choice."""

WIDEST_SPOT = 4
"""In pixels. Of a wider one, only the middle is found. A plain choice, which covers the gamma hits of neutron scans."""

# The rows to each side that the repair of a row depends on.
GAP_ROWS = 2
ZINGER_ROWS = GAP_ROWS + 1
SPOT_ROWS = GAP_ROWS + WIDEST_SPOT + 1
"""The last is for a spot's faint rim. It also takes the views before and after."""


def has_dead_patch(gain: Array) -> bool:
    """Whether wide gaps of dead pixels lie on each other. Their values then come from any number of rows away."""
    is_dead = gain == 0
    if is_dead.all() or not is_dead.any():  # in a check, the gain is all zeros
        return False
    from scipy.ndimage import binary_opening

    in_wide_gap = binary_opening(is_dead, np.ones((1, NARROW_GAP + 1)))
    return bool((in_wide_gap[1:] & in_wide_gap[:-1]).any())

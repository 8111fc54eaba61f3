"""Tells a pit, which is a pore that a face cuts open, from the place where bores meet.

Both are wider than their way in. Just outside the widest ball that fits, a pit has material all around,
except for its mouth on one side.
"""

import numpy as np
from scipy import ndimage

from tomoloom import Array

# Set on drawn pits, which have 0.5 to 0.65 of material, and on bores that meet, which have under 0.4.
_SHELL = np.array([0.5, 1.5])  # cells beyond the ball
_LEAST_MATERIAL = 0.5  # of the shell
_ONE_SIDED = 0.4  # the length of the mean direction to the rest. It is 0 in a bore, and 0.5 for half a shell


def pits_among(cores: Array, radii: Array) -> Array:
    """Those connected sets of `cores` that are the middle of a pit. `radii` are the distances to the material."""
    pieces, _ = ndimage.label(cores, np.ones((3, 3, 3)))
    pits = np.zeros_like(cores)
    for number, box in enumerate(ndimage.find_objects(pieces), 1):
        is_own = pieces[box] == number
        widest = np.argwhere(is_own)[radii[box][is_own].argmax()]
        if _is_pit(widest + [side.start for side in box], radii):
            pits[box] |= is_own
    return pits


def _is_pit(center: Array, radii: Array) -> bool:
    inner, outer = radii[*center] + _SHELL
    around = tuple(slice(max(at - int(outer), 0), at + int(outer) + 1) for at in center)
    is_air = radii[around].ravel() > 0
    offsets = np.argwhere(np.ones(radii[around].shape)) + [side.start for side in around] - center
    distances = np.linalg.norm(offsets, axis=1)
    in_shell = (inner < distances) & (distances <= outer)
    to_air = offsets[in_shell & is_air] / distances[in_shell & is_air, None]
    is_walled = len(to_air) < (1 - _LEAST_MATERIAL) * in_shell.sum()
    return bool(is_walled and np.linalg.norm(to_air.sum(axis=0)) >= _ONE_SIDED * len(to_air))

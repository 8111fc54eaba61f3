"""Counts that add up over slabs: the surface by Crofton's formula, and Euler's number.

Each takes a slab's own `slices` and, if there is one, the next slice.
"""

from itertools import product

import numpy as np

from tomoloom import Array

_DIRECTIONS = np.array([move for move in product((-1, 0, 1), repeat=3) if move > (0, 0, 0)])
"""To 13 of a voxel's 26 neighbors. The others lie opposite."""
_CUTS = {-1: (slice(1, None), slice(-1)), 0: (slice(None), slice(None)), 1: (slice(-1), slice(1, None))}


def crossings(is_pore: Array, is_solid: Array, slices: int) -> Array:
    """For each direction, how many pairs of neighbors are a pore's voxel and a solid one."""
    phases = is_pore.view(np.uint8) + 2 * is_solid.view(np.uint8)
    counts = []
    for move in _DIRECTIONS:
        here, there = zip(*(_CUTS[step] for step in move), strict=True)
        counts.append(np.count_nonzero(phases[here][:slices] + phases[there][:slices] == 3))
    return np.array(counts)


def surface_area(counts: Array, voxel_mm: tuple[float, ...]) -> float:
    """A volume holds twice as much surface as a line crosses for each unit of its length, on average.

    Each direction stands for those that are nearest to it (Ohser and Mücklich 2000).
    """
    from scipy.spatial import SphericalVoronoi

    steps = _DIRECTIONS * voxel_mm
    lengths = np.linalg.norm(steps, axis=1)
    units = steps / lengths[:, None]
    weights = SphericalVoronoi(np.r_[units, -units]).calculate_areas()[: len(units)] / (2 * np.pi)
    return float(2 * np.prod(voxel_mm) * weights @ (counts / lengths))


def euler_number(is_pore: Array, slices: int) -> int:
    """Clusters, less loops, plus enclosed grains, where voxels connect through their faces.

    It equals the voxels, less their pairs, plus their squares, less their cubes.
    """
    number = 0
    for spans in product((False, True), repeat=3):
        elements = is_pore
        for axis in np.flatnonzero(spans):
            before = (slice(None),) * axis
            elements = elements[*before, :-1] & elements[*before, 1:]
        number += (-1) ** sum(spans) * np.count_nonzero(elements[:slices])
    return int(number)

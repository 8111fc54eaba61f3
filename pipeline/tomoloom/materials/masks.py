"""Operations on small boolean volumes. A volume's border is no edge of a mask."""

from collections.abc import Callable
from itertools import product

import numpy as np

from tomoloom.base.types import Array


def grown(values: Array, steps: int = 1) -> Array:
    """The greatest value in the cube about each place. For a mask, that is its dilation."""
    return _over_cubes(np.maximum, values, steps)


def eroded(values: Array, steps: int = 1) -> Array:
    """The least value in the cube about each place. For a mask, that is its erosion."""
    return _over_cubes(np.minimum, values, steps)


def _over_cubes(pick: Callable[..., Array], values: Array, steps: int) -> Array:
    """Shifted copies double the window's width each time, which is over ten times as fast as SciPy's filters."""
    width = 2 * steps + 1
    values = np.pad(values, steps, mode="edge")
    for axis in range(values.ndim):
        before = (slice(None),) * axis
        covered = 1
        while covered < width:
            shift = min(covered, width - covered)
            values = pick(values[*before, :-shift], values[*before, shift:])
            covered += shift
    return values


def convex_hull(mask: Array) -> Array:
    """The places whose centers lie in the convex hull of the mask's."""
    from scipy.spatial import ConvexHull

    nz, ny, nx = mask.shape
    z, y = np.nonzero(mask.any(axis=2))
    if not len(z):
        return mask.copy()
    first = mask.argmax(axis=2)[z, y]
    last = nx - 1 - mask[:, :, ::-1].argmax(axis=2)[z, y]
    ends = np.r_[np.c_[z, y, first], np.c_[z, y, last]]
    tiny_tetrahedron = 0.01 * np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])  # a flat mask has no hull
    planes = ConvexHull(np.r_[ends, ends[0] + tiny_tetrahedron, ends[-1] + tiny_tetrahedron], qhull_options="QJ")
    planes = np.unique(planes.equations.round(4), axis=0)

    # Along each row, the planes that face one way bound x from below, and the others from above.
    slack = 0.05
    slope = np.where(np.abs(planes[:, 2]) < 1e-4, 1e-4, planes[:, 2])
    hull = np.empty(mask.shape, bool)
    for level in range(nz):
        crossings = (slack - planes[:, 3] - level * planes[:, 0] - np.outer(range(ny), planes[:, 1])) / slope
        low = crossings[:, slope < 0].max(axis=1, initial=-np.inf)
        high = crossings[:, slope > 0].min(axis=1, initial=np.inf)
        hull[level] = (low[:, None] <= np.arange(nx)) & (np.arange(nx) <= high[:, None])
    return hull | mask


def largest_piece(mask: Array) -> Array:
    """Places that share only a corner are connected."""
    from scipy.ndimage import label

    pieces, count = label(mask, np.ones((3, 3, 3)))
    return pieces == np.bincount(pieces[mask]).argmax() if count else mask


def count_handles(mask: Array) -> int:
    """The ways through the mask's largest piece, from Euler's characteristic: pieces - handles + cavities."""
    from scipy.ndimage import label

    if not mask.any():
        return 0
    body = np.pad(largest_piece(mask), 1)
    euler = 0
    for joined in product((False, True), repeat=3):  # the cubes, faces, edges and corners of its places
        elements = body
        for axis in np.flatnonzero(joined):
            elements = elements | np.roll(elements, 1, axis)
        euler += (-1) ** (3 - sum(joined)) * np.count_nonzero(elements)
    cavities = label(~body)[1] - 1
    return int(1 + cavities - euler)

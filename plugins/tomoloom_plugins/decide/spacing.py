"""How far defects are from each other and from the surface. Each is a run of points, numbered by `owners`."""

import numpy as np

from tomoloom import Array
from tomoloom.operators.threads import thread_count
from tomoloom_plugins.decide.kernels import separations

_NEIGHBORS = 8
_COARSE, _NEAR = 61, 16  # one in so many points of the surface, for depths over so many voxels
_THINNING, _STARTS = 23, 5  # searches begin at one in so many points


def gaps(points: Array, owners: Array, is_counted: Array, voxel: Array) -> Array:
    """From edge to edge, to the nearest other defect that counts. Infinite if there is none."""
    from scipy.spatial import KDTree

    result, ends = np.full(len(is_counted), np.inf), np.searchsorted(owners, np.arange(len(is_counted) + 1))
    rank = np.arange(len(owners)) - ends[owners]
    pairs = []
    # The candidates are the neighbors of one point of each defect, and those of a few points of large ones.
    for chosen in (rank == np.diff(ends)[owners] // 2, rank % _THINNING == 0):
        targets = np.flatnonzero(chosen & is_counted[owners])
        if not len(targets):
            return result
        found = KDTree(points[targets]).query(points[chosen], range(1, min(_NEIGHBORS, len(targets)) + 1))[1]
        these, those = owners[chosen, None], owners[targets[found]]
        pairs.append((np.minimum(these, those) * len(result) + np.maximum(these, those))[these != those])
    a, b = np.divmod(np.unique(np.concatenate(pairs)), len(result))
    distance = _between_edges(separations(points, ends, np.c_[a, b]), voxel)
    for these, those in ((a, b), (b, a)):
        np.minimum.at(result, these[is_counted[those]], distance[is_counted[those]])
    return result


def depths(points: Array, owners: Array, surface: Array, voxel: Array) -> Array:
    """From the edge to the surface. Infinite if the volume shows none."""
    from scipy.spatial import KDTree

    result = np.full(owners.max(initial=-1) + 1, np.inf)
    if len(surface) and len(points):
        tree, firsts = KDTree(surface, 32, balanced_tree=False), np.searchsorted(owners, np.arange(len(result)))
        starts = np.flatnonzero((np.arange(len(owners)) - firsts[owners]) % _STARTS == 0)
        # A search from deep inside a round part visits much of the tree, so it begins in a coarse one.
        coarse = KDTree(surface[::_COARSE])
        far, reached = coarse.query(points[starts], eps=0.1, workers=thread_count())
        near, touched = tree.query(points[starts], distance_upper_bound=_NEAR * voxel.max(), workers=thread_count())
        # From the nearest place on the surface back to the defect's nearest point, and out again.
        place = surface[np.where(near < far, touched, _COARSE * reached)[_least(np.minimum(near, far), owners[starts])]]
        nearest = _least(np.linalg.norm(points - place[owners], axis=1), owners)
        result = _between_edges(tree.query(points[nearest], eps=0.005, workers=thread_count())[0], voxel)
    return result


def _least(values: Array, owners: Array) -> Array:
    """The index of each owner's least value."""
    firsts = np.flatnonzero(np.diff(owners, prepend=-1))
    least = np.flatnonzero(values == np.minimum.reduceat(values, firsts)[owners])
    return least[np.diff(owners[least], prepend=-1) > 0]


def _between_edges(between_centers: Array, voxel: Array) -> Array:
    return np.maximum(between_centers - voxel[1:].mean(), 0)

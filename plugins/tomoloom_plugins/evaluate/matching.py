"""Pairs the defects that were found with the phantom's own."""

import numpy as np

from tomoloom import Array, Scene, grid_of

NO_MATCH = -1
# Both are plain choices.
_LEAST_REACH_VOXELS = 2
_MOST_DIAMETER = 6  # of a finding, over the reach. The body around a lesion is no match, though their centers may meet


def matches_in(scene: Scene) -> Array:
    """For each finding, the number of the true defect that it is, or NO_MATCH.

    A true defect takes the nearest finding, if that lies within its radius or within two voxels.
    """
    from scipy.spatial import KDTree

    found = _centers(scene, "defect_scan" if "defect_scan_x_mm" in scene else "defect")  # `align` makes x the part's
    true = _centers(scene, "true_defect")
    matches = np.full(len(found), NO_MATCH)
    if not (len(found) and len(true)):
        return matches
    distances, nearest = KDTree(found).query(true)
    voxel = max(grid_of(scene["labels"]).voxel_mm[1:])
    reach = np.maximum(scene["true_defect_diameter_mm"].values / 2, _LEAST_REACH_VOXELS * voxel)
    diameters = scene["defect_equivalent_diameter_mm"].values[nearest]
    is_match = (distances <= reach) & (diameters < _MOST_DIAMETER * reach) & is_sought(scene)[nearest]
    for number in np.argsort(-distances):  # of several that take one finding, the nearest comes last and keeps it
        if is_match[number]:
            matches[nearest[number]] = number
    return matches


def is_sought(scene: Scene) -> Array:
    """Which findings are of a kind that the true defects are. Inclusions are neither hits nor false calls."""
    if "defect_kind" not in scene:
        return np.ones(scene["defect_x_mm"].size, bool)
    kinds = scene["defect_kind"]
    return kinds.values != kinds.attrs["names"].index("inclusion")


def _centers(scene: Scene, table: str) -> Array:
    """In the scanner's coordinates. After `align`, those of the defects have another name."""
    if f"{table}_scan_x_mm" in scene:
        table = f"{table}_scan"
    return np.column_stack([scene[f"{table}_{dim}_mm"].values for dim in "zyx"])

"""How often the intervals of a drawing's values hold: `python benchmarks/drawing.py [PARTS]`.

Each part is a plate with a cluster of pores, in a random pose and a polychromatic cone beam. The truth comes from the
pores' own ellipsoids: gaps from points on their surfaces, and the worst section from many planes at random.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import trimesh
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist, pdist
from scipy.spatial.transform import Rotation

from tomoloom import Scene
from tomoloom.testing import apply
from tomoloom_plugins.measure.measure import Measure
from tomoloom_plugins.preprocess.normalize import Normalize
from tomoloom_plugins.reconstruct.fbp import Fbp
from tomoloom_plugins.segment.threshold import Threshold
from tomoloom_plugins.simulate.fields import CENTER, RADII, TURN
from tomoloom_plugins.simulate.phantom import Phantom
from tomoloom_plugins.simulate.scanner import Scanner

VOXEL_MM = 0.3
CLUSTER_MM = 6.5  # across, so that a square as wide as the plate is thick holds any section of it
MEDIUM_MM = (1.2, 1.8)
SPHERE = trimesh.creation.icosphere(3).vertices


def cluster(random):
    """Two to six pores of 3 to 7 voxels, at least a voxel apart."""
    pores = []
    for diameter in random.uniform(3, 7, random.integers(2, 7)) * VOXEL_MM:
        for center in random.uniform(-0.5, 0.5, (200, 3)) * CLUSTER_MM:
            is_inside = np.linalg.norm(center) + diameter / 2 < CLUSTER_MM / 2
            if is_inside and all(np.linalg.norm(center - at) > (diameter + size) / 2 + VOXEL_MM for size, at in pores):
                pores.append((diameter, center))
                break
    return [{"diameter_mm": diameter, "at_mm": tuple(center)} for diameter, center in pores]


def truths(solids, wall, random):
    centers = solids[:, CENTER : CENTER + 3]
    radii = solids[:, RADII : RADII + 3]
    axes = Rotation.from_euler("z", solids[:, TURN, None]).as_matrix() * radii[:, None]
    lengths = 2 * radii.max(axis=1)
    surfaces = [center + SPHERE @ own.T for center, own in zip(centers, axes, strict=True)]
    gaps = np.array([[cdist(one, other).min() for one in surfaces] for other in surfaces])
    _, nests = connected_components(gaps < np.minimum.outer(lengths, lengths))
    extents = [pdist(np.concatenate([surfaces[i] for i in np.flatnonzero(nests == nest)])).max() for nest in set(nests)]

    normals = random.normal(size=(400_000, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    reaches = np.linalg.norm(np.einsum("ni,pij->npj", normals, axes), axis=2)
    heights = normals @ (centers - centers.mean(axis=0)).T - random.uniform(-2.5, 2.5, (len(normals), 1))
    areas = np.pi * radii.prod(axis=1) / reaches * np.maximum(1 - (heights / reaches) ** 2, 0)
    return {
        "area_porosity_percent": 100 * areas.sum(axis=1).max() / CLUSTER_MM**2,
        "size_to_wall_percent": 100 * lengths.max() / wall,
        "largest_nest_mm": max(extents),
        "nest_count": np.count_nonzero(np.bincount(nests) > 1),
        "medium_count": np.count_nonzero((MEDIUM_MM[0] <= lengths) & (lengths < MEDIUM_MM[1])),
    }


def trial(seed, folder):
    random = np.random.default_rng(seed)
    wall = random.uniform(7.5, 10)
    path = Path(folder, f"{seed}.stl")
    trimesh.creation.box((16, 15, wall)).export(path)
    stages = [
        Phantom(path=path, voxel_mm=VOXEL_MM, turn_deg="random", flaws=cluster(random)),
        Scanner(geometry={"beam": "cone"}, spectrum={"kvp": 120}, blur_pixels=random.uniform(0, 0.8)),
        Normalize(),
        Fbp(),
        Threshold(),
        Measure(drawing={"square_mm": CLUSTER_MM, "size_classes_mm": {"medium": MEDIUM_MM}}),
    ]
    scene = Scene()
    for stage in stages:
        scene = apply(stage, scene, seed=seed)
    known = truths(scene["solids"].values, wall, random)
    return {name: (truth, scene[name].value, *scene[name].ends) for name, truth in known.items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        trials = [trial(seed, folder) for seed in range(int(sys.argv[1]) if sys.argv[1:] else 40)]
    print("| Value | Held | Truth above the interval | Median error | Median width |\n|---|--:|--:|--:|--:|")
    for name in trials[0]:
        truth, value, low, high = np.array([each[name] for each in trials]).T
        held = np.count_nonzero((low <= truth) & (truth <= high))
        error, width = (np.median(spread / np.maximum(truth, 1)) for spread in (value - truth, high - low))
        print(f"| `{name}` | {held} of {len(trials)} | {np.sum(truth > high)} | {error:+.0%} | {width:.0%} |")

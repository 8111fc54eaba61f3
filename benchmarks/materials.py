"""Mislabeled voxels and time of `potts` and `bayes`, beside `tv`: `python benchmarks/materials.py`."""

import numpy as np

from peers import best_seconds
from scans import scanned
from tomoloom.testing import apply
from tomoloom_plugins.reconstruct.bayes import Bayes
from tomoloom_plugins.reconstruct.potts import Potts
from tomoloom_plugins.reconstruct.regularized import Tv
from tomoloom_plugins.segment.threshold import Threshold

# The seed, the classes, the slices and the size. The constants of `potts` were set on other objects.
OBJECTS = [(320, 4, 24, 96), (321, 4, 24, 96), (322, 3, 24, 96), (323, 3, 1, 160)]


def mixed_object(seed, slices, size, classes):
    """Ellipsoids of several materials, loose or in a cylinder: fine voxels, and the class at each voxel's center."""
    means = np.r_[0, np.cumsum(np.random.default_rng(seed).uniform(0.6, 1.4, classes - 1))]
    values = (means * 2.5 / size / means[1:].mean()).astype(np.float32)
    return values[labels_of(seed, 2 * slices, 2 * size, classes)], labels_of(seed, slices, size, classes)


def labels_of(seed, slices, size, classes):
    random, is_loose = np.random.default_rng([seed, 1]), seed % 2
    z, y, x = np.ix_(*((2 * np.arange(count) - count + 1) / size for count in (slices, size, size)))
    labels = (1 - is_loose) * (x * x + y * y + 0 * z < 0.85**2).astype(np.uint8)
    for number in range(24 if slices > 2 else 10):
        radii, turn = random.uniform(0.07, 0.2) * random.uniform(0.8, 1.2, 3), random.uniform(0, 2 * np.pi)
        off = np.sqrt(random.random()) * (0.8 - radii.max())
        center = random.uniform(-1, 1) * slices / size, off * np.sin(turn), off * np.cos(turn)
        inside = sum(((axis - at) / radius) ** 2 for axis, at, radius in zip((z, y, x), center, radii, strict=True)) < 1
        labels[inside] = [is_loose, *range(2, classes)][number % (classes - 1)]
    return labels


def rows():
    for slices, size, views, photons in [(32, 128, 7, 1e8), (32, 128, 16, 3e3), (48, 200, 90, 1e4)]:
        scene, work = scanned(mixed_object(9, slices, size, 4)[0], views, photons), f"{slices} x {size}², {views} views"
        given = Tv(weight=apply(Tv(), scene)["weight"].value)
        for ours, peer, name in [(Potts(), Tv(), "Our `tv`"), (Bayes(), given, "Our `tv`, weight given")]:
            seconds = [best_seconds(lambda stage=stage, scene=scene: apply(stage, scene), 1) for stage in (ours, peer)]
            yield f"`{ours.name}`, {work}", seconds[0], name, seconds[1]


if __name__ == "__main__":
    for seed, classes, slices, size in OBJECTS:
        fine, labels = mixed_object(seed, slices, size, classes)
        for views, photons in [(6 + seed % 3, 1e8), (16, 3e3)]:
            scene = scanned(fine, views, photons)
            plain = apply(Threshold(classes=classes), start := apply(Tv(), scene))["labels"].values
            joint = apply(Potts(weight=start["weight"].value), scene)
            ratio = np.sum(joint["labels"].values != labels) / np.sum(plain != labels)
            print(
                f"{slices} x {size}², {views} views: {ratio:.2f}; {joint['classes'].value} of {classes} classes",
                flush=True,
            )

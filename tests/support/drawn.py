"""Volumes drawn from masks three times as fine, then blurred and made noisy. Lengths are in voxels of 1 mm."""

import numpy as np
from scipy import ndimage

from tomoloom import Grid, Scene, volume_template
from tomoloom.testing import apply
from tomoloom_plugins.measure.measure import Measure
from tomoloom_plugins.segment.threshold import Threshold

SIZE = 56
FINE = 3
_AXIS = ((np.arange(FINE * SIZE) + 0.5) / FINE - SIZE / 2).astype(np.float32)
Z, Y, X = np.ix_(_AXIS, _AXIS, _AXIS)


def box(half, center=(0, 0, 0)):
    """Triples are x, y and z."""
    x, y, z = (np.abs(axis - at) < reach for axis, at, reach in zip((X, Y, Z), center, half, strict=True))
    return x & y & z


def ball(radius, center=(0, 0, 0)):
    return (X - center[0]) ** 2 + (Y - center[1]) ** 2 + (Z - center[2]) ** 2 < radius**2


def rod(radius, x=0, y=0, half_height=99):
    return ((X - x) ** 2 + (Y - y) ** 2 < radius**2) & (np.abs(Z) < half_height)


def sheet(width, normal=(0.48, 0.6, 0.64)):
    return np.abs(normal[0] * X + normal[1] * Y + normal[2] * Z) < width / 2


def volume_of(mask):
    return mask.sum() / FINE**3


BLOCK = box((20, 18, 19))


def drawn(*layers, noise=0.015):
    """Each layer is a mask and its level, and covers those before it."""
    fine = np.zeros((FINE * SIZE,) * 3, np.float32)
    for mask, level in layers:
        fine[np.broadcast_to(mask, fine.shape)] = level
    image = ndimage.gaussian_filter(fine.reshape((SIZE, FINE) * 3).mean(axis=(1, 3, 5)), 0.55)
    return image + np.random.default_rng(0).normal(0, noise, image.shape).astype(np.float32)


def segmented(image, **parameters):
    volume = volume_template(Grid(image.shape, (1, 1, 1))).copy(data=image.astype(np.float32))
    return apply(Threshold(**parameters), Scene().updated({"image": volume}))


def measured(image, **parameters):
    return apply(Measure(**parameters), segmented(image))


def kinds(scene):
    return [scene["defect_kind"].attrs["names"][number] for number in scene["defect_kind"].values]


def holds(value, truth):
    return value.low <= truth <= value.high

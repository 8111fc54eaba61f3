"""Volumes and folders for the tests of segmentation."""

import numpy as np

from tomoloom import Destination


def distance(center, shape=(60, 36, 36)):
    return np.sqrt(sum((axis - at) ** 2 for axis, at in zip(np.ix_(*map(np.arange, shape)), center, strict=True)))


def destination(folder):
    (folder / "store").mkdir()
    return Destination(folder)

"""A slice from before and after a correction."""

import numpy as np

from tomoloom import Pictures
from tomoloom_plugins.preprocess.correct.coarse import CoarseScan


def before_and_after(title: str, before: CoarseScan, after: CoarseScan) -> Pictures:
    """Of the slice that changes most."""
    index = np.square(after.image - before.image).sum(axis=(1, 2)).argmax()
    return Pictures.of(title, {"Before": before.image[index, ::-1], "After": after.image[index, ::-1]})

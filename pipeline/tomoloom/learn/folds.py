"""Which views of a scan are held out together."""

import numpy as np

from tomoloom.base.types import Array
from tomoloom.operators.base import FOLDS

_FOLD_SPACING = 3  # views, so that the first few folds lie apart; a plain choice


def fold_count(views: int, most: int = FOLDS) -> int:
    return min(most, views)


def is_held_out(views: int, number: int, most_folds: int = FOLDS) -> Array:
    """For each view, whether the fold of this number holds it out. Each view is in one fold."""
    count = fold_count(views, most_folds)
    spacing = _FOLD_SPACING if count % _FOLD_SPACING else 1
    return np.arange(views) % count == (count // 2 + spacing * number) % count

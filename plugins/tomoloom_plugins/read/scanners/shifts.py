"""Whether the views of a scan have been moved by its table of shifts already, as told by the views themselves.

As a steady part turns, the sum along each row hardly changes, and its center of mass follows a sine. Both are fitted
with the shifts and without them, and the better fit tells.
"""

import numpy as np

from tomoloom import Array
from tomoloom.formats import Frames

# Plain choices.
_SAMPLED_VIEWS = 48
_HARMONICS = 2  # the second takes up the changing magnification in a cone beam
_DECISIVE = 3  # times the other's squared error; interpolation alone can halve that of the noise
_AIR_PERCENTILE = 99


def are_applied(frames: Frames, angles: Array, shifts: Array) -> bool | None:
    """None if the views do not tell. Pixel (r, c) of an unmoved view holds what belongs at (r, c) + its shift."""
    chosen = np.unique(np.linspace(0, len(frames) - 1, _SAMPLED_VIEWS).astype(int))
    white = np.percentile(frames.read(slice(1)), _AIR_PERCENTILE)
    profiles = []
    centers = []
    for number in chosen:
        counts = frames.read(slice(number, number + 1))[0]
        integrals = -np.log(np.maximum(counts, 1, dtype=np.float32) / np.float32(white))
        profiles.append(integrals.sum(axis=1))
        by_column = integrals.sum(axis=0)
        centers.append(by_column @ np.arange(len(by_column)) / by_column.sum())

    rises, slides = shifts[chosen].T
    rows = np.arange(frames.shape[1])
    margin = int(np.abs(rises).max()) + 1
    inner = rows[margin:-margin]
    moved = [np.interp(inner - rise, rows, profile) for rise, profile in zip(rises, profiles, strict=True)]
    votes = {
        _vote(angles[chosen], np.array(centers), np.array(centers) + slides),
        _vote(angles[chosen], np.array(profiles)[:, inner], np.array(moved)),
    } - {None}
    return votes.pop() if len(votes) == 1 else None


def _vote(angles: Array, as_stored: Array, as_moved: Array) -> bool | None:
    """Whether the values change more smoothly from view to view as they are stored."""
    phases = angles[:, None] * np.arange(1, _HARMONICS + 1)
    basis = np.c_[np.ones(len(angles)), np.cos(phases), np.sin(phases)]
    stored, moved = (
        np.sum((values - basis @ np.linalg.lstsq(basis, values)[0]) ** 2) for values in (as_stored, as_moved)
    )
    if moved > _DECISIVE * stored:
        return True
    return False if stored > _DECISIVE * moved else None

"""Finds sudden motion: a shadow that steps from one view to the next otherwise than it does just before and after."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from tomoloom import Array
from tomoloom.arrays import spread_about_zero
from tomoloom_plugins.measure.scan.shifts import LEAST_PIXELS, blur_for, edges_of, shifts_between, significant

_NEIGHBORS = 5  # steps, whose median is the turning object's own; a plain choice
_WIDEST_STEP_RAD = np.radians(13)  # a plain choice: views that are further apart hardly resemble each other
_OVER_OTHERS = 5  # a jump is this many times as large as the usual one; set by benchmarks/scan_doubts.py
_LEAST_LIKENESS = 0.85  # of each view to the next, about a jump; set by the same benchmark


@dataclass(frozen=True)
class Jumps:
    """Along one side of the detector, in pixels. There is one between each view and the next."""

    pixels: Array
    errors: Array
    views: Array
    """The number of the view after each."""

    @classmethod
    def between(cls, profiles: Array, angles: Array, views: Array) -> Self:
        """Of consecutive views, each reduced to one profile."""
        turns = np.angle(np.exp(1j * np.diff(angles)))
        if (
            len(turns) < _NEIGHBORS
            or profiles.shape[1] < LEAST_PIXELS
            or not 0 < np.abs(turns).max() <= _WIDEST_STEP_RAD
        ):
            return cls(np.zeros(0), np.zeros(0), np.zeros(0, int))
        blur = blur_for(np.abs(turns).max(), profiles.shape[1])
        edges = edges_of(profiles, blur)
        steps = shifts_between(edges[:-1], edges[1:], blur)
        # A thin wall that is seen edge on changes too fast to follow, and so does noise.
        is_followed = ndimage.minimum_filter1d(steps.likeness, _NEIGHBORS) > _LEAST_LIKENESS
        has_turned = np.abs(turns) > np.abs(turns).max() / 100
        rates = np.divide(steps.pixels, turns, out=np.zeros_like(turns), where=has_turned)
        own = turns * ndimage.median_filter(rates, _NEIGHBORS, mode="nearest")
        return cls(steps.pixels - own, np.where(is_followed, steps.errors, np.inf), views[1:])

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(
            np.concatenate([part.pixels for part in parts]),
            np.concatenate([part.errors for part in parts]),
            np.concatenate([part.views for part in parts]),
        )

    @property
    def usual(self) -> float:
        """Their standard deviation, which a few large ones do not change."""
        return spread_about_zero(self.pixels[np.isfinite(self.errors)], quantile=0.75)

    @property
    def shaking(self) -> float:
        """The standard deviation of the object's place, if it changes at random. Each jump is between two places."""
        if not len(self.errors):
            return 0
        return float(significant(self.usual, np.median(self.errors)) / np.sqrt(2))

    def clear(self, usual: float) -> Array:
        """The size of each that stands out from the noise and from the usual ones, and 0 for the rest.

        One that its neighbors undo is no slip. A bright spot in a single view gives that.
        """
        lasting = ndimage.convolve1d(self.pixels, np.ones(3), mode="constant")
        is_undone = np.abs(lasting) < np.abs(self.pixels) / 2
        sizes = np.where(is_undone, 0, significant(np.abs(self.pixels), self.errors))
        return np.where(sizes > _OVER_OTHERS * usual, sizes, 0)

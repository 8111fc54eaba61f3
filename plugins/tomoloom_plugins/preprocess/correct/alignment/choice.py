"""Takes one part after another out of a fitted pose, unless it matters and the views would then match worse."""

from dataclasses import dataclass, replace

import numpy as np

from tomoloom import Array
from tomoloom_plugins.preprocess.correct.alignment.fitting import Freedom, fitted
from tomoloom_plugins.preprocess.correct.alignment.matching import Matching
from tomoloom_plugins.preprocess.correct.alignment.motion import drift_in, with_skipped_views
from tomoloom_plugins.preprocess.correct.coarse import CoarseScan
from tomoloom_plugins.preprocess.pose import ACROSS, UP, Pose

# These were set on seeds under 100 of tests/support/lab.py and benchmarks/lot. benchmarks/alignment.py measures them.
_LEAST_PIXELS = 0.12  # a smaller shift blurs less than the interpolation that undoes it
_LEAST_COARSE_PIXELS = 0.06  # which a fit can be off by
_BESIDE_OTHERS = 0.5
_LEAST_PARALLEL_PIXELS = 0.5
_LEAST_ERRORS = 2.5  # standard errors, of jitter
_LEAST_GAIN = 0.006  # of the mismatch
_LEAST_ROLL_GAIN = 0.02  # for the least roll; a larger one is no error of the fit, and needs less


@dataclass(frozen=True)
class Limits:
    """What is worth correcting, and can be trusted, in a fit to this scan."""

    scan: CoarseScan
    is_truncated: bool
    """Without the air about the part, an image explains any slow motion, and only jitter can be found."""

    @property
    def shifts(self) -> Array:
        """The least root mean squares, up and across, in mm."""
        return np.maximum(
            _LEAST_PIXELS * np.array(self.scan.whole.geometry.pixel_at_axis_mm),
            _LEAST_COARSE_PIXELS * np.array(self.scan.geometry.pixel_at_axis_mm),
        )

    @property
    def angle(self) -> float:
        """The least one moves the detector's farthest edge by as much."""
        sizes_mm = np.multiply(self.scan.geometry.shape[1:], self.scan.geometry.pixel_at_axis_mm)
        return float(self.shifts.max() / (sizes_mm.max() / 2))

    @property
    def lean(self) -> float:
        """The least. Parallel rays that lean have to be interpolated between the rows, which blurs too."""
        whole = self.scan.whole.geometry
        return max(self.angle, _LEAST_PARALLEL_PIXELS / (whole.columns / 2) if whole.beam == "parallel" else 0)

    def has_moved(self, pose: Pose) -> Array:
        """Up, and across."""
        return pose.shifts.std(axis=0) > self.shifts

    def is_sound(self, pose: Pose) -> bool:
        return not (pose.lean or abs(pose.roll) > self.angle or self.has_moved(pose).any())


@dataclass(frozen=True)
class Alignment:
    pose: Pose
    """Of all views."""
    drift: Array
    """The slow part of its shifts."""


class Choice:
    def __init__(self, matching: Matching, pose: Pose, outlier: float, limits: Limits) -> None:
        self._matching = matching
        self._pose = pose
        self._outlier = outlier
        self._limits = limits
        self._mismatch: float | None = None
        """In the pose, once it is known."""

    def alignment(self, errors_mm: Array, free: set[Freedom]) -> Alignment:
        """`errors_mm` are those of a view's shifts."""
        scan = self._matching.scan
        drift = drift_in(self._pose.shifts, scan)
        jitter = self._pose.shifts - drift[scan.numbers]
        is_clear = jitter.std(axis=0) > np.maximum(self._limits.shifts, _LEAST_ERRORS * errors_mm)
        shaken = [direction for direction in (UP, ACROSS) if self._keeps_shifts(jitter, direction, is_clear[direction])]
        sizes = drift.std(axis=0) / np.maximum(self._limits.shifts, errors_mm)
        # Where the views are interpolated anyway, a smaller drift is worth correcting too.
        least = _BESIDE_OTHERS if shaken or sizes.max() > 1 / _BESIDE_OTHERS else 1
        is_clear = (sizes > least) & (not self._limits.is_truncated)
        for direction in (UP, ACROSS):
            if direction in shaken and not self._limits.is_truncated:  # jitter has a slow part too
                continue
            if not self._keeps_shifts(drift[scan.numbers], direction, is_clear[direction]):
                drift[:, direction] = 0
        roll = abs(self._pose.roll) / self._limits.angle
        is_rolled = self._keeps(replace(self._pose, roll=0), roll > 1, _LEAST_ROLL_GAIN / max(roll, 1) ** 2)

        fit = fitted(
            self._matching, self._pose, free & ({"center", "roll"} if is_rolled else {"center"}), self._outlier
        )
        if is_rolled and abs(fit.pose.roll) < self._limits.angle:  # it only made up for shifts that were dropped
            fit = fitted(self._matching, replace(self._pose, roll=0), free & {"center"}, self._outlier)
        self._pose = replace(fit.pose, shifts=self._pose.shifts)
        self._mismatch = fit.comparison.mismatch
        if not (self._pose.moves_pixels or self._pose.lean):  # then a center that was found at full size is better
            matters = abs(self._pose.center) > self._limits.shifts[ACROSS]
            self._keeps(replace(self._pose, center=0), matters, _LEAST_GAIN)
        shifts = with_skipped_views(self._matching, self._pose, drift, shaken, self._outlier) if shaken else drift
        return Alignment(replace(self._pose, shifts=shifts), drift)

    def _keeps_shifts(self, part: Array, direction: int, matters: bool) -> bool:
        shifts = self._pose.shifts.copy()
        shifts[:, direction] -= part[:, direction]
        shifts[np.abs(shifts) < 1e-9 * self._limits.shifts] = 0  # what rounding has left
        return self._keeps(replace(self._pose, shifts=shifts), matters, _LEAST_GAIN)

    def _keeps(self, without: Pose, matters: bool, least_gain: float) -> bool:
        mismatch_without = None
        if matters:
            self._mismatch = self._mismatch or self._matching.compared(self._pose, self._outlier).mismatch
            mismatch_without = self._matching.compared(without, self._outlier).mismatch
            if self._mismatch < (1 - least_gain) * mismatch_without:
                return True
        self._pose = without
        self._mismatch = mismatch_without
        return False

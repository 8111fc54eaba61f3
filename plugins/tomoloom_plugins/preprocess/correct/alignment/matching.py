"""Holds a coarse scan against the reprojection of its own reconstruction, in any pose."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import ndimage

from tomoloom import Array, Geometry, in_parallel, shares
from tomoloom.operators import warped
from tomoloom_plugins.preprocess.correct.alignment.edges import NO_OUTLIERS, Comparison
from tomoloom_plugins.preprocess.correct.coarse import CoarseScan
from tomoloom_plugins.preprocess.pose import ACROSS, Pose, leaned

# These were set on seeds under 100 of tests/support/lab.py. benchmarks/alignment.py measures what they give.
_BLUR_PIXELS = 1
_HAZE = 0.15  # of the material's level; what is much fainter is taken for air
_ROUND_TRIP_TAPS = (0.14, 0.72, 0.14)  # the blur of back-projecting and projecting

_EXACT_CUBIC = 0.5


@dataclass(frozen=True, eq=False)
class Matching:
    scan: CoarseScan
    """Its views are smoothed, so that moving them blurs them no further."""

    @classmethod
    def of(cls, scan: CoarseScan) -> Self:
        smooth = np.empty_like(scan.data)

        def blur(part: slice) -> None:
            ndimage.gaussian_filter(scan.data[part], _BLUR_PIXELS, output=smooth[part], mode="nearest", axes=(1, 2))

        in_parallel(blur, shares(len(smooth)))
        return cls(replace(scan, data=smooth))

    @property
    def geometry(self) -> Geometry:
        return self.scan.geometry

    def posed(self, pose: Pose) -> CoarseScan:
        """The center too moves the views, since the blur of a reconstruction depends a little on where its axis is."""
        shifts = pose.shifts.copy()
        shifts[:, ACROSS] += pose.center
        measured = replace(pose, shifts=shifts).measured(self.geometry)
        views = warped(self.scan.data, measured, self.geometry, _EXACT_CUBIC)
        return replace(self.scan, data=views, geometry=leaned(self.geometry, pose.lean))

    def compared(self, pose: Pose, outlier: float = NO_OUTLIERS) -> Comparison:
        posed = self.posed(pose)
        return compared_with(posed, posed.projected(solid_image(posed)), outlier)


def compared_with(posed: CoarseScan, model: Array, outlier: float) -> Comparison:
    """The posed views become the residual."""
    axes = (1, 2) if posed.geometry.beam == "cone" else (2,)
    residual = posed.data

    def subtract(part: slice) -> None:
        for axis in axes:
            ndimage.correlate1d(residual[part], _ROUND_TRIP_TAPS, axis, residual[part], "nearest")
        residual[part] -= model[part]

    in_parallel(subtract, shares(len(model)))
    return Comparison.of(residual, model, posed.geometry, outlier)


def solid_image(scan: CoarseScan) -> Array:
    """The reconstruction without negative values, and without the haze in the air.

    With those, a blurred image explains views that drift slowly as well as the true image explains the true views.
    """
    image = np.maximum(scan.reconstructed(scan.data), 0)
    squares = image * image
    is_material = squares > squares.mean()
    if not is_material.any():
        return image
    haze = _HAZE * np.median(image[is_material])
    image *= squares
    squares += haze * haze
    image /= squares
    return image

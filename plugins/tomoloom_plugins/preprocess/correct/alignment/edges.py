"""Compares the edges in views with those in their reprojections. Scatter and beam hardening hardly move an edge."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tomoloom import Array, Geometry, in_parallel, kernel, shares

ROLL = 2
"""Its number among the causes, after the two shifts."""
FEW_ROWS = 8
"""With fewer, only what moves across can be found."""

NO_OUTLIERS = 1e30
"""As `outlier`, it lets all pixels count alike."""

_CAUSES = 3
_REACH = 2  # pixels, of a second difference

# Plain choices.
_MARGINS = (0.1, 0.03)  # of the rows and the columns, where a moved view may be made up
_OUTLIER = 3  # times the mismatch
_USUAL_PIXELS = 3  # the prior's standard deviation
_PIXELS_PER_SAMPLE = 3  # compared ones, whose noise is independent


@dataclass(frozen=True)
class Comparison:
    """For each view, the least-squares problem of which causes explain the slopes of a residual.

    The causes are a shift up and a shift across, in pixels, and a roll, in radians.
    """

    normal: Array
    """(view, cause, cause)."""
    right: Array
    """(view, cause)."""
    mismatch: float
    """The mean square of the residual's slope. Outliers count only by their logarithm (Cauchy's loss)."""
    strength: float
    """The mean square of the reprojection's slope."""

    @classmethod
    def of(cls, residual: Array, model: Array, geometry: Geometry, outlier: float) -> Self:
        """A pixel whose squared mismatch is `outlier` counts half."""
        count = len(model)
        normal = np.zeros((count, _CAUSES, _CAUSES))
        right = np.zeros((count, _CAUSES))
        squares = np.zeros((count, 2))
        rows, columns = compared_pixels(geometry)
        height, width = geometry.pixel_at_axis_mm
        per_roll = (rows - (geometry.rows - 1) / 2) * height / width, (geometry.center - columns) * width / height

        def compare(part: slice) -> None:
            sums = (normal[part], right[part], squares[part])
            _compare(residual[part], model[part], rows, columns, *per_roll, height / width, outlier, *sums)

        in_parallel(compare, shares(count))
        samples = len(rows) * len(columns)
        mismatch, strength = (squares.mean(axis=0) / samples).tolist()
        return cls(normal, right, mismatch, strength)

    @property
    def outlier(self) -> float:
        """What suits the next comparisons, if this one had no outliers."""
        return _OUTLIER * self.mismatch + 1e-30

    @property
    def prior_weight(self) -> float:
        """Of a prior on each shift, which holds what the views leave open."""
        return self._noise_variance / _USUAL_PIXELS**2 + 1e-30

    @property
    def errors(self) -> Array:
        """Of a usual view's two shifts, in pixels, if the mismatch is noise."""
        covariances = np.linalg.inv(self.normal[:, :ROLL, :ROLL] + self.prior_weight * np.eye(2))
        return np.sqrt(self._noise_variance * np.median(covariances.diagonal(axis1=1, axis2=2), axis=0))

    @property
    def _noise_variance(self) -> float:
        return _PIXELS_PER_SAMPLE * self.mismatch / 2  # of each slope


def compared_pixels(geometry: Geometry) -> tuple[Array, Array]:
    """Their rows and their columns. The views are smooth, so every other one is enough."""
    rows, columns = (
        np.arange(_REACH + int(margin * size), size - _REACH - int(margin * size), 2)
        for margin, size in zip(_MARGINS, geometry.shape[1:], strict=True)
    )
    return (np.arange(geometry.rows) if geometry.rows < FEW_ROWS else rows), columns


@kernel
def _compare(
    residual: Array,
    model: Array,
    rows: Array,
    columns: Array,
    across_per_roll: Array,
    up_per_roll: Array,
    aspect: float,
    outlier: float,
    normal: Array,
    right: Array,
    squares: Array,
) -> None:
    """A shift s changes a view m by -s . grad m."""
    last_row = model.shape[1] - 1
    on_up = np.zeros(_CAUSES)  # what each cause does to the upward slope,
    on_across = np.zeros(_CAUSES)  # and to the other
    for view in range(len(model)):
        m = model[view]
        r = residual[view]
        for row, i in enumerate(rows):
            below = max(i - 1, 0)
            above = min(i + 1, last_row)
            for column, j in enumerate(columns):
                slope_up = (m[above, j] - m[below, j]) / 2
                slope_across = (m[i, j + 1] - m[i, j - 1]) / 2
                on_up[0] = (2 * m[i, j] - m[min(i + 2, last_row), j] - m[max(i - 2, 0), j]) / 4
                on_up[1] = (m[above, j - 1] + m[below, j + 1] - m[above, j + 1] - m[below, j - 1]) / 4
                on_across[0] = on_up[1]
                on_across[1] = (2 * m[i, j] - m[i, j + 2] - m[i, j - 2]) / 4
                up = up_per_roll[column]
                across = across_per_roll[row]
                on_up[ROLL] = up * on_up[0] + across * on_up[1] - slope_across * aspect
                on_across[ROLL] = up * on_across[0] + across * on_across[1] + slope_up / aspect

                off_up = (r[above, j] - r[below, j]) / 2
                off_across = (r[i, j + 1] - r[i, j - 1]) / 2
                square = off_up**2 + off_across**2
                weight = 1 / (1 + square / outlier)
                for a in range(_CAUSES):
                    right[view, a] += weight * (on_up[a] * off_up + on_across[a] * off_across)
                    for b in range(_CAUSES):
                        normal[view, a, b] += weight * (on_up[a] * on_up[b] + on_across[a] * on_across[b])
                squares[view, 0] += outlier * np.log1p(square / outlier)
                squares[view, 1] += slope_up**2 + slope_across**2

"""Turns projections in their own plane, until the axis stands upright."""

import numpy as np
from numba import float32

from tomoloom import Array, Geometry, inlined, kernel


def rows_needed(geometry: Geometry, rows: slice, slope: float) -> slice:
    reach = int(abs(slope) * _aspect(geometry) ** 2 * geometry.columns + slope**2 * geometry.rows) + 3
    return slice(max(rows.start - reach, 0), min(rows.stop + reach, geometry.rows))


def upright(
    views: Array, first_row: int, rows: slice, geometry: Geometry, slope: float, reach: int | None = None
) -> Array:
    """Some rows of the turned views, which start at `first_row`. The axis' shadow moves `slope` columns a row.

    With `reach`, the result has that many columns on each side of the axis.
    """
    aspect, middle = _aspect(geometry), (geometry.rows - 1) / 2
    angle = np.arctan(slope * aspect)
    turn = np.array([[np.cos(angle), -np.sin(angle) * aspect], [np.sin(angle) / aspect, np.cos(angle)]])
    origin = turn @ [rows.start - middle, -geometry.center if reach is None else -reach] + [
        middle - first_row,
        geometry.center,
    ]
    out = np.empty(
        (len(views), rows.stop - rows.start, geometry.columns if reach is None else 2 * reach + 1), np.float32
    )
    _resample(np.ascontiguousarray(views, np.float32), turn, origin, out)
    return out


def _aspect(geometry: Geometry) -> float:
    return geometry.pixel_at_axis_mm[1] / geometry.pixel_at_axis_mm[0]


@inlined
def _cubic(t: float) -> tuple[float, float, float, float]:
    """Keys' weights, which blur far less than linear ones."""
    t, half = float32(t), float32(0.5)
    before, after = -half * t * (float32(1) - t) ** 2, -half * t * t * (float32(1) - t)
    far = t + before - after - after
    return before, float32(1) - before - far - after, far, after


@kernel
def _resample(views: Array, turn: Array, origin: Array, out: Array) -> None:
    _, rows, columns = views.shape
    for view, row, column in np.ndindex(out.shape):
        y = min(max(origin[0] + turn[0, 0] * row + turn[0, 1] * column, 0), rows - 1)
        x = min(max(origin[1] + turn[1, 0] * row + turn[1, 1] * column, 0), columns - 1)
        down, across, total = _cubic(y - int(y)), _cubic(x - int(x)), float32(0)
        for j in range(4):
            line = np.uint64(min(max(int(y) + j - 1, 0), rows - 1))
            for i in range(4):
                total += down[j] * across[i] * views[view, line, np.uint64(min(max(int(x) + i - 1, 0), columns - 1))]
        out[view, row, column] = total

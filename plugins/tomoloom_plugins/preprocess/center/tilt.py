"""Turns projections in their own plane, until the axis stands upright."""

import numpy as np
from numba import float32, uint64

from tomoloom import Array, Geometry, inlined, kernel

_CUBIC_REACH = 3  # rows: two for the interpolation, and one for rounding


def rows_needed(geometry: Geometry, rows: slice, slope: float) -> slice:
    """The rows from which `upright` makes these."""
    from_turning = abs(slope) * _aspect(geometry) ** 2 * geometry.columns + slope**2 * geometry.rows
    reach = int(from_turning) + _CUBIC_REACH
    return slice(max(rows.start - reach, 0), min(rows.stop + reach, geometry.rows))


def upright(
    views: Array, first_row: int, rows: slice, geometry: Geometry, slope: float, reach: int | None = None
) -> Array:
    """Some rows of the turned views, which start at `first_row`. The axis' shadow moves `slope` columns a row.

    With `reach`, the result has that many columns on each side of the axis.
    """
    aspect = _aspect(geometry)
    angle = np.arctan(slope * aspect)
    turn = np.array([[np.cos(angle), -np.sin(angle) * aspect], [np.sin(angle) / aspect, np.cos(angle)]])
    center = geometry.center
    middle = (geometry.rows - 1) / 2
    columns = geometry.columns if reach is None else 2 * reach + 1
    left_of_axis = center if reach is None else reach
    pivot = np.array([middle - first_row, center])
    origin = turn @ [rows.start - middle, -left_of_axis] + pivot
    out = np.empty((len(views), rows.stop - rows.start, columns), np.float32)
    _resample(np.ascontiguousarray(views, np.float32), turn, origin, out)
    return out


def _aspect(geometry: Geometry) -> float:
    height, width = geometry.pixel_at_axis_mm
    return width / height


@inlined
def _cubic(fraction: float) -> tuple[float, float, float, float]:
    """Keys' weights of the four nearest pixels, which blur far less than linear ones."""
    t = float32(fraction)
    one = float32(1)
    half = float32(0.5)
    first = -half * t * (one - t) ** 2
    fourth = -half * t * t * (one - t)
    third = t + first - fourth - fourth
    second = one - first - third - fourth
    return first, second, third, fourth


@inlined
def _clamped(position: float, count: int) -> float:
    return min(max(position, 0), count - 1)


@kernel
def _resample(views: Array, turn: Array, origin: Array, out: Array) -> None:
    """Each pixel of `out` is taken from origin + turn @ (row, column). Beyond the views, their edges continue."""
    _, rows, columns = views.shape
    for view, row, column in np.ndindex(out.shape):
        y = _clamped(origin[0] + turn[0, 0] * row + turn[0, 1] * column, rows)
        x = _clamped(origin[1] + turn[1, 0] * row + turn[1, 1] * column, columns)
        row_weights = _cubic(y - int(y))
        column_weights = _cubic(x - int(x))
        total = float32(0)
        for j in range(4):
            from_row = uint64(_clamped(int(y) + j - 1, rows))
            for i in range(4):
                from_column = uint64(_clamped(int(x) + i - 1, columns))
                total += row_weights[j] * column_weights[i] * views[view, from_row, from_column]
        out[view, row, column] = total

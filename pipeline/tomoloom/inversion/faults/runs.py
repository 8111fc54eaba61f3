"""Runs of consecutive views, reduced to their sums along the rows and along the columns."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from tomoloom.base.threads import in_parallel, spans, thread_count
from tomoloom.base.types import THICKNESS, Array
from tomoloom.operators.geometry import ROUNDING, Geometry

# Plain choices, which take about a tenth of a second for a scan of 800 cubed.
_LEAST_RUNS = 9  # every 45 degrees of a turn, at both of its ends too
_SAMPLED_PIXELS = 2**26
_PIXELS_AT_ONCE = 2**20
_PIXELS_OF_ONE_PIECE = 2**18  # cutting a smaller scan takes longer than summing it
_EDGE_COLUMNS = 2


@dataclass(frozen=True)
class Run:
    """Each array has one line for each view. Profiles are moved to where they would be on a steady detector."""

    views: Array
    """Their numbers."""
    angles: Array
    """In radians, without jumps of a whole turn."""
    by_row: Array
    """The sum of each row."""
    row_moments: Array
    """The same, with each pixel times its column, counted from the axis."""
    by_column: Array
    column_moments: Array
    """With each pixel times its row, counted from the grid's origin."""
    edges: Array
    """For each row, the line integral at the detector's left and at its right edge."""

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        if len(parts) == 1:
            return replace(parts[0], angles=np.unwrap(parts[0].angles))
        arrays = {field.name: np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)}
        return cls(**arrays | {"angles": np.unwrap(arrays["angles"])})


def sampled_runs(data: Any, geometry: Geometry) -> list[Run]:
    """Spread evenly from the first view to the last. A small scan is a single run."""
    views, rows, columns = geometry.shape
    pieces = spans(views, views if views * rows * columns <= _PIXELS_OF_ONE_PIECE else THICKNESS)
    count = max(_LEAST_RUNS, _SAMPLED_PIXELS // (THICKNESS * rows * columns))
    chosen = np.unique(np.linspace(0, len(pieces) - 1, count).round().astype(int))
    if len(pieces) > 1 and views % THICKNESS:  # the last piece may be too short to stand alone
        chosen = np.union1d(chosen, [len(pieces) - 2])
    angles = geometry.angles
    axis_rows, axis_columns = geometry.project(np.zeros((1, 3)))
    row_shifts = _shifts(axis_rows, geometry)
    column_shifts = _shifts(axis_columns, geometry)
    is_shifted = max(np.ptp(row_shifts), np.ptp(column_shifts)) > ROUNDING

    def reduced(number: int) -> Run:
        piece = pieces[number]
        run = _reduced(data, piece, angles[piece], axis_rows.mean(), axis_columns.mean())
        return _steadied(run, row_shifts[piece], column_shifts[piece]) if is_shifted else run

    parts = dict(zip(chosen, in_parallel(reduced, chosen), strict=True))
    neighbors = np.split(chosen, np.flatnonzero(np.diff(chosen) > 1) + 1)
    return [Run.joined([parts[number] for number in numbers]) for numbers in neighbors]


def runs_bytes(geometry: Geometry) -> int:
    """The memory for the pixels that are being read, and for several copies of the profiles."""
    views, rows, columns = geometry.shape
    sampled = min(views, max((_LEAST_RUNS + 1) * THICKNESS, _SAMPLED_PIXELS // (rows * columns)))
    pixels = min(thread_count(), _LEAST_RUNS) * THICKNESS * min(_rows_at_once(columns), rows) * columns
    return 4 * 3 * pixels + 8 * 16 * sampled * (rows + columns)


def _rows_at_once(columns: int) -> int:
    return THICKNESS * max(_PIXELS_AT_ONCE // (THICKNESS**2 * columns), 1)


def _reduced(data: Any, views: slice, angles: Array, axis_row: float, axis_column: float) -> Run:
    _, rows, columns = data.shape
    from_axis = np.arange(columns) - axis_column
    from_origin = np.arange(rows) - axis_row
    across = np.array([np.ones(columns), from_axis], np.float32).T
    down = np.array([np.ones(rows), from_origin], np.float32)

    by_row = np.empty((len(angles), rows, 2))
    by_column = np.zeros((len(angles), 2, columns))
    edges = np.empty((len(angles), rows, 2))
    for band in spans(rows, _rows_at_once(columns)):
        values = np.asarray(data[views, band], np.float32)
        with np.errstate(invalid="ignore"):
            by_row[:, band] = values @ across
            by_column += down[:, band] @ values
            edges[:, band, 0] = values[..., :_EDGE_COLUMNS].mean(axis=2)
            edges[:, band, 1] = values[..., -_EDGE_COLUMNS:].mean(axis=2)
    for array in (by_row, by_column, edges):  # the step that reconstructs refuses what is not finite
        array[~np.isfinite(array)] = 0
    numbers = np.arange(views.start, views.stop)
    return Run(numbers, angles, by_row[..., 0], by_row[..., 1], by_column[:, 0], by_column[:, 1], edges)


def _shifts(places: Array, geometry: Geometry) -> Array:
    """Of the origin's (view, 1) places on the detector: from their mean, or on a helix from their steady rise."""
    if geometry.is_circular or len(places) < 2:
        return places - places.mean()
    numbers = np.arange(len(places))
    line = np.polynomial.Polynomial.fit(numbers, places[:, 0], 1)
    return places - line(numbers)[:, None]


def _steadied(run: Run, row_shifts: Array, column_shifts: Array) -> Run:
    """Some scanners move the detector or the object between views on purpose, and the geometry says by how much."""
    row_moments = run.row_moments - column_shifts * run.by_row
    column_moments = run.column_moments - row_shifts * run.by_column
    return Run(
        run.views,
        run.angles,
        _moved_back(run.by_row, row_shifts),
        _moved_back(row_moments, row_shifts),
        _moved_back(run.by_column, column_shifts),
        _moved_back(column_moments, column_shifts),
        run.edges,
    )


def _moved_back(profiles: Array, shifts: Array) -> Array:
    positions = np.arange(profiles.shape[1])
    return np.array(
        [np.interp(positions + shift, positions, line) for line, shift in zip(profiles, shifts, strict=True)]
    )

"""The filtering half of Katsevich's formula; see `helix`.

Each view is differentiated along the helix with its rays' directions held, weighted by their cosines, and
Hilbert-transformed along slanting lines. What lies within the window is then back-projected, times the magnification.
"""

from math import ceil

import numpy as np
from ducc0 import fft

from tomoloom.base.threads import in_parallel
from tomoloom.base.types import Array
from tomoloom.operators.analytic.helix import SPARE_COLUMNS, Helix
from tomoloom.operators.coverage import TURN
from tomoloom.operators.cpu.warp import along_columns, cubic_table
from tomoloom.operators.ramp import FilterName, ramp_response


class Katsevich:
    """The filter for the views of a helix, cut to its `rows`. Filtered views have SPARE_COLUMNS more on each side."""

    def __init__(self, helix: Helix, name: FilterName, cutoff: float) -> None:
        geometry = helix.geometry
        self.angles = helix.orbit.angles
        self.shares = np.abs(np.gradient(self.angles))
        w = helix.w(np.arange(helix.rows.start, helix.rows.stop))[:, None]
        row_pitch, column_pitch = helix.pixel_mm
        D = helix.distance

        # The derivative lies between the columns, where two neighbors give it without loss of sharpness.
        u = helix.u(np.arange(geometry.columns - 1) + 0.5)
        cosines = D / np.sqrt(u**2 + w**2 + D**2)
        self.by_view = (cosines / 2).astype(np.float32)
        self.by_column = (cosines * (u**2 + D**2) / (D * column_pitch)).astype(np.float32)
        self.by_row = (u * w / (D * row_pitch)).astype(np.float32)

        filtered_u = helix.u(np.arange(-SPARE_COLUMNS, geometry.columns + SPARE_COLUMNS))
        psi = _line_angles(helix, filtered_u)
        self.to_lines = cubic_table(helix.row(helix.line(psi[:, None], u)) - helix.rows.start, len(w))
        taps, weights = cubic_table(_lines_through(helix, psi, filtered_u, w[:, 0]), len(psi))
        lower, upper = helix.window(filtered_u)
        inside = np.clip((w - lower) / helix.softness + 0.5, 0, 1) - np.clip((w - upper) / helix.softness + 0.5, 0, 1)
        self.to_rows = taps, (weights * inside[..., None] / (TURN * D)).astype(np.float32)

        length = 2 * fft.good_size(len(filtered_u), True)
        self.hilbert = _hilbert_kernel(ramp_response(geometry, length, name, cutoff))

    def with_neighbors(self, views: slice) -> slice:
        """The views that are needed to filter these."""
        return slice(max(views.start - 1, 0), min(views.stop + 1, len(self.angles)))

    def filtered(self, data: Array, views: slice) -> Array:
        """`data` are the views `with_neighbors`."""
        first = self.with_neighbors(views).start
        result = np.empty((views.stop - views.start, *self.to_rows[0].shape[:2]), np.float32)

        def filter_view(view: int) -> None:
            near = self.with_neighbors(slice(view, view + 1))
            turned = float(self.angles[near.stop - 1] - self.angles[near.start])
            change = (data[near.stop - 1 - first] - data[near.start - first]) / turned
            derivative = self._derivative(data[view - first], change)
            derivative *= float(self.shares[view])

            lines = np.zeros((len(self.to_lines[0]), len(self.hilbert)), np.float32)
            along_columns(derivative, *self.to_lines, lines[:, SPARE_COLUMNS:])
            fft.convolve_axis(lines, lines, 1, self.hilbert)
            along_columns(lines, *self.to_rows, result[view - views.start])

        in_parallel(filter_view, range(views.start, views.stop))
        return result

    def _derivative(self, view: Array, change: Array) -> Array:
        """By the chain rule, from the `change` of each pixel with the angle. It is weighted by the rays' cosines."""
        without_columns = (change[:, 1:] + change[:, :-1]) + self.by_row * np.gradient(
            view[:, 1:] + view[:, :-1], axis=0
        )
        return self.by_view * without_columns + self.by_column * np.diff(view, axis=1)


def _line_angles(helix: Helix, u: Array) -> Array:
    """Enough values of psi to fill the window and its soft edges, with lines at most a row apart. Their w rises."""
    widest = np.abs(helix.edge_angles(u)).max()
    tangent = np.abs(u).max() / helix.distance
    spread = (1 + tangent**2) * (1 + widest * tangent)  # of the lines in the window's corner, over that in its middle
    step = helix.pixel_mm[0] / helix.w_per_radian / spread
    beyond = min(helix.softness / abs(helix.w_per_radian), (np.pi - widest) / 2)  # the lines end at psi = pi
    count = ceil((widest + beyond) / abs(step))
    return np.arange(-count, count + 1) * step


def _lines_through(helix: Helix, psi: Array, u: Array, w: Array) -> Array:
    """(row, column): the number of the line through each pixel. Of two that cross, the inner one counts."""
    heights = helix.line(psi, u[:, None])
    middle = len(psi) // 2
    heights[:, middle:] = np.maximum.accumulate(heights[:, middle:], axis=1)
    heights[:, middle::-1] = np.minimum.accumulate(heights[:, middle::-1], axis=1)
    return np.transpose([np.interp(w, column, np.arange(len(psi))) for column in heights])


def _hilbert_kernel(response: Array) -> Array:
    """The kernel that takes differences of neighboring columns to 2 pi times what this ramp gives of the columns.

    So it is the running sum of the ramp's own kernel, and it is odd about the place between its first two taps.
    """
    ramp = np.fft.ifft(response).real
    half = TURN * (np.cumsum(ramp[: len(ramp) // 2]) - ramp[0] / 2)
    return np.roll(np.concatenate([half, -half[::-1]]), 1).astype(np.float32)

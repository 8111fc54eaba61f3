"""Continues each row of an interior scan with the shadow of its surroundings."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from tomoloom import Array, Geometry

# Plain choices.
_EDGE_COLUMNS = 3  # that are averaged where the two meet
_FAINT = 0.02  # of the model's darkest; where it is fainter at the edge, it is not scaled to meet the scan


@dataclass(frozen=True)
class Extension:
    scan: Geometry
    model: xr.DataArray
    """As `Surroundings` gives it."""

    @property
    def geometry(self) -> Geometry:
        return self.scan.window(columns=slice(-self.model.left, self.scan.columns + self.model.right))

    def of(self, measured: Array, views: slice, rows: slice) -> Array:
        """These rows of these views, on the wider detector. Each side is scaled to meet the row's end."""
        columns = self.scan.columns
        model = _sampled(self.model.values[views], np.arange(self.scan.rows)[rows], self.model.band_rows, axis=1)
        faint = _FAINT * model.max(axis=2, keepdims=True) + np.float32(1e-12)

        def side(outside: Array, edge: Array) -> Array:
            beyond, at_edge = (
                _sampled(model, places + self.model.left, self.model.place_columns, axis=2)
                for places in (outside, edge)
            )
            found = measured[..., edge].mean(axis=2, keepdims=True)
            expected = np.maximum(at_edge.mean(axis=2, keepdims=True), 0)
            beyond *= 1 + (found - expected) / np.maximum(expected, faint)
            return beyond

        edge = np.arange(min(_EDGE_COLUMNS, columns))
        left = side(np.arange(-self.model.left, 0), edge)
        right = side(columns + np.arange(self.model.right), columns - 1 - edge)
        return np.concatenate([left, measured, right], axis=2)

    def within_field(self, image: Array) -> Array:
        """Zero where the detector itself did not see."""
        scan = self.scan
        radius = max(scan.center + 0.5, scan.columns - 0.5 - scan.center) * scan.pixel_at_axis_mm[1]
        if scan.beam != "parallel":  # the outermost ray slants, so it passes nearer to the axis
            radius /= np.hypot(1, radius / np.hypot(*scan.source[0, :2]))
        _, y, x = scan.grid.axes
        image *= np.hypot(x, y[:, None]) <= radius
        return image


def _sampled(values: Array, pixels: Array, binning: int, axis: int) -> Array:
    """Binned values at the centers of these unbinned pixels, by linear interpolation."""
    last = values.shape[axis] - 1
    places = np.clip((pixels - (binning - 1) / 2) / binning, 0, last)
    lower = places.astype(int)
    shares = np.expand_dims(places - lower, tuple(range(1, values.ndim - axis))).astype(np.float32)
    result = values.take(lower, axis)
    result += shares * (values.take(np.minimum(lower + 1, last), axis) - result)
    return result

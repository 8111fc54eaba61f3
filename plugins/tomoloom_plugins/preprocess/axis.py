"""Where the axis' shadow lies on the detector: its column, and how that changes with the row."""

from contextlib import suppress

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter

from tomoloom import Array, Geometry, InputError, in_parallel, spans
from tomoloom.operators import mean_of_groups
from tomoloom_plugins.preprocess.symmetry import Search, Sinograms, WrongSense, search
from tomoloom_plugins.preprocess.tilt import rows_needed, upright

_BAND_ROWS, _MOST_BANDS, _ROUGH_PIXELS = 16, 4, 128
_LEAST_SHIFT = 0.4  # columns, between the outer bands; a smaller tilt is not worth resampling for


class Axis:
    def __init__(self, data: xr.DataArray, geometry: Geometry) -> None:
        self.data, self.geometry, self.slope = data, geometry, 0.0
        self._first_views = data[:16].values
        self._rows: dict[tuple[int, int, float], Array] = {}
        self.bands = self._richest_bands()

    def find_center(self) -> Search:
        for bands in self._bands_to_try():
            try:
                return search(self._sinograms(bands))
            except WrongSense:
                raise
            except InputError as cause:
                doubt = cause
        raise InputError(f"cannot tell where the axis is: {doubt}. Give geometry.center instead")

    def find_slope(self, center: float) -> tuple[float, float]:
        """The center at the middle row and the columns per row, which is 0 unless the bands agree on a tilt."""
        if len(self.bands) < 2 or self.geometry.beam == "fan":
            return center, 0.0
        self.geometry, middle = self.geometry.with_center(center), center
        rough = self._rough_slope()
        self.slope = rough if abs(rough) * self.geometry.rows > 1 else 0.0
        for _ in range(6):  # turn the bands upright, and see what tilt is left
            heights, centers = self._band_centers(middle)
            if len(heights) < 2:
                break
            rest, middle = np.polyfit(heights, centers, 1)
            self.slope, self.geometry = self.slope + rest, self.geometry.with_center(middle)
            shift, scatter = abs(self.slope) * np.ptp(heights), np.abs(middle + rest * heights - centers).max()
            if shift < _LEAST_SHIFT * (1 + (len(heights) == 2)):
                break
            if abs(rest) * np.ptp(heights) < 0.05:
                return (float(middle), float(self.slope)) if scatter < 0.2 * shift else (center, 0.0)
        return center, 0.0

    def _rough_slope(self) -> float:
        """The tilt about which a few nearly opposite views are the best mirror images."""
        angles, bins = self.geometry.angles, [-(-size // _ROUGH_PIXELS) for size in self.geometry.shape[1:]]
        opposite = np.abs(np.angle(np.exp(1j * (angles[:, None] - angles[0] - np.pi / 2 * np.arange(4)))))
        pairs = [pair for pair in ([0, 2], [1, 3]) if opposite[:, pair].min(axis=0).max() < 0.2]
        if not pairs:
            return 0.0
        views = np.stack(
            [mean_of_groups(self.data[view].values, *bins) for view in opposite.argmin(axis=0)[pairs].T.ravel()]
        )
        views, small = gaussian_filter(views, 1.5, axes=(1, 2)), self.geometry.binned(*bins)
        reach = int(min(small.center, small.columns - 1 - small.center))

        def difference(center: float, slope: float) -> Array:
            turned = upright(views, 0, slice(0, small.rows), small.with_center(center), slope, reach)
            return (turned[: len(pairs)] - turned[len(pairs) :, :, ::-1]).ravel()

        guess, nudges = np.array([small.center, 0]), np.array([0.05, 0.1 / small.rows])
        for _ in range(6):  # Gauss-Newton
            residual = difference(*guess)
            slopes = np.transpose([difference(*guess + nudge) - residual for nudge in np.diag(nudges)])
            guess -= nudges * np.clip(np.linalg.lstsq(slopes, residual)[0], -40, 40)
        return float(guess[1] * bins[1] / bins[0])

    def _band_centers(self, near: float) -> tuple[Array, Array]:
        """Heights above the middle row, and the axis there, for the bands that show it clearly."""
        points = []
        for band in self.bands:
            with suppress(InputError):
                found = search(self._sinograms([band]))
                # A band's answer holds at the height of its edges, which need not be its middle.
                edges = (np.diff(self._first_views[:, band].mean(axis=0)) ** 2).sum(axis=1) + 1e-30
                height = band.start + np.average(np.arange(len(edges)), weights=edges) - (self.geometry.rows - 1) / 2
                if found.curve.min() < 0.15 and abs(found.center - near) < 3 + 0.05 * self.geometry.rows:
                    points.append((height, found.center))
        return np.reshape(points, (-1, 2)).T  # type: ignore[return-value]

    def _bands_to_try(self) -> list[list[slice]]:
        geometry = self.geometry
        if geometry.beam != "cone":
            return [self.bands]
        # Only in the source's plane do opposite rays retrace each other; the sum of all rows comes close.
        level = np.mean((geometry.source - geometry.corner)[:, 2] / geometry.v[:, 2])
        middle, half = int(np.clip(round(level), 0, geometry.rows - 1)), min(4, geometry.rows // 32 + 1)
        return [[slice(max(middle - half, 0), min(middle + half, geometry.rows))], [slice(0, geometry.rows)]]

    def _richest_bands(self) -> list[slice]:
        """In each zone of the detector's height, the band of rows with the most contrast."""
        if self.geometry.rows < 16:
            return [slice(0, self.geometry.rows)]
        bands = spans(self.geometry.rows, int(np.clip(self.geometry.rows // (2 * _MOST_BANDS), 1, _BAND_ROWS)))
        contrast = np.array([self._first_views[:, band].mean(axis=(0, 1)).var() for band in bands])
        zones = np.array_split(np.arange(len(bands)), _MOST_BANDS)
        best = [zone[contrast[zone].argmax()] for zone in zones]
        return [bands[index] for index in best if contrast[index] >= 0.01 * contrast.max()]

    def _sinograms(self, bands: list[slice]) -> Sinograms:
        return Sinograms.evenly_spaced(np.stack([self._mean_row(band) for band in bands]), self.geometry)

    def _mean_row(self, band: slice) -> Array:
        def mean_of(views: slice) -> Array:
            if not self.slope:
                return self.data[views, band].values.mean(axis=1, dtype=np.float32)
            rows = rows_needed(self.geometry, band, self.slope)
            return upright(self.data[views, rows].values, rows.start, band, self.geometry, self.slope).mean(axis=1)

        key = (band.start, band.stop, self.slope)
        if key not in self._rows:
            step = 16 * max(1, 2**20 // (16 * (band.stop - band.start) * self.geometry.columns))
            self._rows[key] = np.concatenate(in_parallel(mean_of, spans(len(self.data), step)))
        return self._rows[key]

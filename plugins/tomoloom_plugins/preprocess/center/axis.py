"""Where the axis' shadow lies on the detector: its column, and how that changes with the row."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil

import numpy as np
from scipy.ndimage import gaussian_filter

from tomoloom import Array, Geometry, InputError, in_parallel, spans
from tomoloom.formats import THICKNESS
from tomoloom.operators import mean_of_groups, source_row
from tomoloom_plugins.preprocess.center.sinograms import Sinograms
from tomoloom_plugins.preprocess.center.symmetry import Search, WrongSense, search
from tomoloom_plugins.preprocess.pose import Pose
from tomoloom_plugins.preprocess.projections import Projections

# All are plain choices.
_MOST_BANDS = 4
_LEAST_ROWS_FOR_BANDS = 16
_FAINTEST_BAND = 0.01  # of the richest band's variance
_SOURCE_PLANE_ROWS = 4  # on each side of it, at most,
_ROWS_PER_SOURCE_PLANE_ROW = 32  # and otherwise one for so many rows of the detector
_THIN_CUSHION = 2e-4
_PIXELS_PER_READ = 2**20

# For the tilt.
_MOST_ROUNDS = 6
_LEAST_SHIFT = 0.4  # columns, between the outer bands; a smaller tilt is not worth resampling for
_SETTLED_SHIFT = 0.05
_MOST_SCATTER = 0.2  # of the bands' centers about their line, as a share of that shift
_WORST_BAND_FIT = 0.15
_STRAY_COLUMNS = 3  # a band's center may be this far from the middle row's,
_STRAY_PER_ROW = 0.05  # and this much further for each row of the detector

# For its first estimate.
_ROUGH_PIXELS = 128
_ROUGH_BLUR = 1.5
_OPPOSITE_RAD = 0.2  # how far from their angles the views of a pair may be
_NUDGE_COLUMNS = 0.05  # for the derivatives
_MOST_NUDGES = 40  # in one step


class Axis:
    def __init__(self, scan: Projections) -> None:
        self._scan = scan
        self._geometry = scan.geometry
        self._slope = 0.0
        """In columns a row. Bands are read as they would be if it were undone."""
        self._first_views = scan[:THICKNESS, :]
        self._mean_rows: dict[tuple[int, int, float], Array] = {}
        self._bands = self._richest_bands()

    def find_center(self) -> Search:
        for sinograms in self._sinograms_to_try():
            try:
                return search(sinograms)
            except WrongSense:
                raise
            except InputError as failure:
                cause = failure
        raise InputError(f"cannot tell where the axis is: {cause}. Give geometry.center instead")

    def center_of_mean_view(self) -> float:
        """A first guess, for a whole turn. Its mean view is symmetric about the axis, even if the part shook."""
        mean = self._mean_row(slice(0, self._geometry.rows)).mean(axis=0)
        return search(Sinograms(np.tile(mean, (1, 2, 1)), np.pi, fan=0.0, cushion=_THIN_CUSHION)).center

    def find_slope(self, center: float) -> tuple[float, float]:
        """The center at the middle row and the columns per row, which is 0 unless the bands agree on a tilt."""
        if len(self._bands) < 2 or self._geometry.beam == "fan":
            return center, 0.0
        self._geometry = self._geometry.with_center(center)
        rough = _rough_slope(self._scan, self._geometry)
        self._slope = rough if abs(rough) * self._geometry.rows > 1 else 0.0
        middle = center
        for _ in range(_MOST_ROUNDS):  # turn the bands upright, and see what tilt is left
            heights, centers = self._band_centers(middle)
            if len(heights) < 2:
                break
            slope_left, middle = np.polyfit(heights, centers, 1)
            self._slope += slope_left
            self._geometry = self._geometry.with_center(middle)
            shift = abs(self._slope) * np.ptp(heights)
            least_shift = _LEAST_SHIFT if len(heights) > 2 else 2 * _LEAST_SHIFT  # any two points lie on a line
            if shift < least_shift:
                break
            if abs(slope_left) * np.ptp(heights) < _SETTLED_SHIFT:
                scatter = np.abs(middle + slope_left * heights - centers).max()
                if scatter < _MOST_SCATTER * shift:
                    return float(middle), float(self._slope)
                break
        return center, 0.0

    def _band_centers(self, near: float) -> tuple[Array, Array]:
        """Heights above the middle row, and the axis there, for the bands that show it clearly."""

        def searched(band: slice) -> Search | None:
            try:
                return search(self._sinograms([band]))
            except InputError:
                return None

        for band in self._bands:  # here, since a fault in reading is not one of the search
            self._mean_row(band)
        heights = []
        centers = []
        for band, found in zip(self._bands, in_parallel(searched, self._bands), strict=True):
            if found is None:
                continue
            is_near = abs(found.center - near) < _STRAY_COLUMNS + _STRAY_PER_ROW * self._geometry.rows
            if is_near and found.curve.min() < _WORST_BAND_FIT:
                heights.append(self._height_of_edges(band))
                centers.append(found.center)
        return np.array(heights), np.array(centers)

    def _height_of_edges(self, band: slice) -> float:
        """A band's center holds at the height of its edges, which need not be its middle."""
        steps = np.diff(self._first_views[:, band].mean(axis=0))
        strengths = (steps**2).sum(axis=1) + 1e-30
        row = band.start + np.average(np.arange(len(strengths)), weights=strengths)
        return float(row - (self._geometry.rows - 1) / 2)

    def _sinograms_to_try(self) -> Iterator[Sinograms]:
        for bands in self._bands_to_try():
            yield self._sinograms(bands)
        # In an offset scan of a round part, the views overlap only where its shadow is nearly level.
        sinograms = self._sinograms(self._bands_to_try()[0])
        if sinograms.is_full_turn:
            yield replace(sinograms, cushion=_THIN_CUSHION)

    def _bands_to_try(self) -> list[list[slice]]:
        geometry = self._geometry
        if geometry.beam != "cone":
            return [self._bands]
        # Only in the source's plane do opposite rays retrace each other; the sum of all rows comes close.
        middle = int(np.clip(round(source_row(geometry)), 0, geometry.rows - 1))
        half = min(_SOURCE_PLANE_ROWS, geometry.rows // _ROWS_PER_SOURCE_PLANE_ROW + 1)
        source_plane = slice(max(middle - half, 0), min(middle + half, geometry.rows))
        return [[source_plane], [slice(0, geometry.rows)]]

    def _richest_bands(self) -> list[slice]:
        """In each zone of the detector's height, the band of rows with the most contrast."""
        rows = self._geometry.rows
        if rows < _LEAST_ROWS_FOR_BANDS:
            return [slice(0, rows)]
        bands = spans(rows, min(rows // (2 * _MOST_BANDS), THICKNESS))
        contrast = np.array([self._first_views[:, band].mean(axis=(0, 1)).var() for band in bands])
        zones = np.array_split(np.arange(len(bands)), _MOST_BANDS)
        best = [zone[contrast[zone].argmax()] for zone in zones]
        return [bands[index] for index in best if contrast[index] >= _FAINTEST_BAND * contrast.max()]

    def _sinograms(self, bands: list[slice]) -> Sinograms:
        return Sinograms.evenly_spaced(np.stack([self._mean_row(band) for band in bands]), self._geometry)

    def _mean_row(self, band: slice) -> Array:
        """(view, column)."""

        upright = Pose.of_slope(self._slope, self._geometry).resampled(replace(self._scan, geometry=self._geometry))

        def mean_of(views: slice) -> Array:
            return upright[views, band].mean(axis=1)

        key = (band.start, band.stop, self._slope)
        if key not in self._mean_rows:
            chunk_pixels = THICKNESS * (band.stop - band.start) * self._geometry.columns
            views_per_read = THICKNESS * max(1, _PIXELS_PER_READ // chunk_pixels)
            self._mean_rows[key] = np.concatenate(in_parallel(mean_of, spans(len(self._scan), views_per_read)))
        return self._mean_rows[key]


def _rough_slope(scan: Projections, geometry: Geometry) -> float:
    """The tilt about which a few nearly opposite views are the best mirror images, by Gauss-Newton."""
    from tomoloom.operators import warped

    pairs = _opposite_pairs(geometry.angles)
    if not len(pairs):
        return 0.0
    row_binning = ceil(geometry.rows / _ROUGH_PIXELS)
    column_binning = ceil(geometry.columns / _ROUGH_PIXELS)
    numbers = pairs.T.ravel()
    small = geometry.views(numbers).binned(row_binning, column_binning)
    views = np.concatenate([mean_of_groups(scan[view : view + 1, :], row_binning, column_binning) for view in numbers])
    views = gaussian_filter(views, _ROUGH_BLUR, axes=(1, 2))
    reach = int(min(small.center, small.columns - 1 - small.center))
    about_axis = small.window(columns=slice(0, 2 * reach + 1)).with_center(reach)

    def difference(center: float, slope: float) -> Array:
        measured = Pose.of_slope(slope, small).measured(small.with_center(center))
        front, back = np.split(warped(views, measured, about_axis), 2)
        return (front - back[:, :, ::-1]).ravel()

    guess = np.array([small.center, 0])
    nudges = np.array([_NUDGE_COLUMNS, 2 * _NUDGE_COLUMNS / small.rows])
    for _ in range(_MOST_ROUNDS):
        residual = difference(*guess)
        jacobian = np.transpose([difference(*guess + nudge) - residual for nudge in np.diag(nudges)])
        step = np.linalg.lstsq(jacobian, residual)[0]
        guess -= nudges * np.clip(step, -_MOST_NUDGES, _MOST_NUDGES)
    return float(guess[1] * column_binning / row_binning)


def _opposite_pairs(angles: Array) -> Array:
    """The numbers of the views at 0 and 180 degrees from the first, and at 90 and 270, where the scan has both."""
    quarters = angles[0] + np.pi / 2 * np.arange(4)
    distances = np.abs(np.angle(np.exp(1j * (angles[:, None] - quarters))))
    pairs = np.array([[0, 2], [1, 3]])
    is_scanned = distances.min(axis=0)[pairs].max(axis=1) < _OPPOSITE_RAD
    return distances.argmin(axis=0)[pairs[is_scanned]]

"""Follows the beam's brightness from view to view, in the air beside the object."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

from tomoloom import Array
from tomoloom.arrays import spread_about_zero
from tomoloom.formats import THICKNESS

# Plain choices. Transmissions are shares of the open beam.
_OUTLIER = 0.2  # a pixel that is further than this share from the median of its strip counts as that median
_STRIPS = 64  # a strip at the detector's edge is this part of its width,
_LEAST_STRIP_COLUMNS = 2  # but no narrower than this
_LEVEL_AIR = 0.005  # how far the strips may differ in their mean, and still be air
_NOISIEST_AIR = 0.02
_LARGEST_DRIFT = 0.35
_DRIFT_OVER_NOISE = 3  # a beam that varies less than so many times the noise is taken to be steady,
_LEAST_DRIFT = 5e-4  # and so is one that varies less than this
_NOISE_VIEWS = 8
_MOST_PHOTONS = 1e7  # a scan without noise counts as having so many
_FEWEST_PHOTONS = 10
_MOST_OUTLYING = 0.2  # the share of the views in which the beam may be off


@dataclass(frozen=True)
class Band:
    """Some central rows of every view: one chunk of the stored scan."""

    counts: Array
    dark: Array
    gain: Array
    """One over the open beam, and 0 for a dead pixel."""
    rows: slice

    @classmethod
    def central(cls, data: xr.DataArray, dark: Array, gain: Array) -> Self:
        """It lies about the middle of those rows that have few dead pixels."""
        dead_share = (gain == 0).mean(axis=1)
        lit_rows = np.flatnonzero(dead_share <= np.median(dead_share))
        start = lit_rows[len(lit_rows) // 2] // THICKNESS * THICKNESS
        rows = slice(start, start + THICKNESS)
        return cls(data[:, rows].values, dark[rows], gain[rows], rows)

    def transmission(self, views: slice | Array = slice(None), columns: slice = slice(None)) -> Array:
        """Of the working pixels, as (view, pixel)."""
        gain = self.gain[:, columns]
        with np.errstate(invalid="ignore"):
            values = (self.counts[views, :, columns] - self.dark[:, columns]) * gain
        return np.nan_to_num(values[:, gain != 0], posinf=0, neginf=0)

    def brightness(self, first_column: int, end_column: int) -> Array:
        """The mean transmission of these columns in each view, without outliers. It is NaN if all are dead."""
        values = self.transmission(columns=slice(first_column, end_column))
        if not values.size:
            return np.full(len(values), np.nan, np.float32)
        median = np.sort(values)[:, values.shape[1] // 2, None]
        is_usual = np.abs(values - median) < _OUTLIER * median
        return np.where(is_usual, values, median).mean(axis=1)

    def noise(self, beam: Array) -> float:
        """The median step in transmission from a pixel to the next."""
        some = slice(None, None, 1 + len(beam) // _NOISE_VIEWS)
        steps = np.diff(self.transmission(some) / beam[some, None], append=1)
        return float(np.median(np.abs(steps)))

    def photons(self, beam: Array) -> float:
        """How many the open beam brings to a pixel, by the noise from view to view in the brighter pixels."""
        levels = np.nan_to_num((self.counts[:, 0] - self.dark[0]).mean(axis=1), posinf=0, neginf=0)
        lit = np.flatnonzero(levels >= np.percentile(levels, 75) / 2)  # the beam may be off in some views
        runs = [lit[start : start + 3] for start in range(0, len(lit) - 2, 1 + len(lit) // _NOISE_VIEWS)]
        if not runs:
            return _MOST_PHOTONS
        before, view, after = np.concatenate([self.transmission(run) / beam[run, None] for run in runs], axis=1)
        is_bright = (view >= np.median(view)) & (view > 0)
        if not is_bright.any():
            return _MOST_PHOTONS
        noise = (before - 2 * view + after)[is_bright] / np.sqrt(6 * view[is_bright])
        return float(1 / np.clip(spread_about_zero(noise) ** 2, 1 / _MOST_PHOTONS, 1 / _FEWEST_PHOTONS))


def drift_at_edges(band: Band) -> Array | None:
    """The beam's brightness in each view, if both edges of the detector see air and the brightness varies there."""
    columns = band.counts.shape[2]
    width = max(_LEAST_STRIP_COLUMNS, columns // _STRIPS)
    left = band.brightness(0, width)
    inner_left = band.brightness(width, 2 * width)
    inner_right = band.brightness(columns - 2 * width, columns - width)
    right = band.brightness(columns - width, columns)
    beam = (left + right) / 2
    is_lit = np.abs(beam - 1) < _LARGEST_DRIFT
    if is_lit.mean() < 1 - _MOST_OUTLYING:
        return None
    sideways = left - right
    noise = np.std(sideways) / 2

    # Air is level and the same on both sides; an object that overhangs the detector is not.
    tilt = np.mean(sideways)
    bend = np.mean(left + right - inner_left - inner_right)
    is_air = abs(tilt) < _LEVEL_AIR and abs(bend) < _LEVEL_AIR and noise < _NOISIEST_AIR
    drifts = np.std(beam[is_lit]) > _DRIFT_OVER_NOISE * noise + _LEAST_DRIFT
    return np.where(is_lit, beam, np.median(beam)) if is_air and drifts else None

"""Finds the axis in a sinogram: about the right column, each ray equals the one that retraces it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d

from tomoloom import Array, Geometry, InputError, kernel
from tomoloom.operators import TURN, mean_of_groups, view_shares

_COARSE_COLUMNS, _COARSE_VIEWS, _FINE_VIEWS = 200, 60, 400
_SEAM_ONLY = np.radians(190)


class WrongSense(InputError):
    """The angles have the wrong sign."""


@dataclass(frozen=True)
class Sinograms:
    values: Array
    """(band, view, column), at evenly spaced, rising angles."""
    step: float
    fan: float
    """The tangent of the fan angle per column; zero for a parallel beam."""

    @classmethod
    def evenly_spaced(cls, bands: Array, geometry: Geometry) -> "Sinograms":
        _, start, arc = view_shares(geometry.angles, TURN)
        angles, kept = np.unique(np.mod(geometry.angles - start, TURN).round(5), return_index=True)
        step = (TURN / len(angles)) if arc == TURN else np.ptp(angles) / max(len(angles) - 1, 1)
        if len(angles) < 4 or arc < np.pi - max(1.01 * step, np.radians(1.5)):
            raise InputError(f"its views cover {np.degrees(arc):.0f} degrees, and it takes 180")
        position = np.interp(angles[0] + step * np.arange(len(angles)), angles, np.arange(len(angles)))
        values = bands[:, kept[position.round().astype(int)]]
        if np.abs(position - position.round()).max() > 0.02:
            near, far = np.minimum(position.astype(int), len(kept) - 2), position[:, None].astype(np.float32)
            values = bands[:, kept[near]] + (far - near[:, None]) * (bands[:, kept[near + 1]] - bands[:, kept[near]])
        distance = np.linalg.norm(geometry.source[0, :2]) if geometry.beam != "parallel" else np.inf
        return cls(
            np.ascontiguousarray(values, np.float32), float(step), geometry.pixel_at_axis_mm[1] / float(distance)
        )

    @property
    def seam_only(self) -> bool:
        """Half a turn of a parallel beam, where only the first and the last views face each other."""
        return not self.fan and self.values.shape[1] * self.step < _SEAM_ONLY

    def facing(self, binning: int) -> "Sinograms":
        """With columns merged and smoothed, for comparing."""
        values = self.values
        if self.seam_only:
            facing = min(round(np.pi / self.step), values.shape[1] - 1)
            values = values[:, [0, facing]]
        binned = mean_of_groups(values, 1, binning)
        return Sinograms(
            gaussian_filter1d(binned, 1.0, axis=2), np.pi if self.seam_only else self.step, self.fan * binning
        )

    def mismatch(self, doubled_centers: Array, views: int) -> Array:
        """About 0 where the mirror image fits, and about 1 where the two are unrelated."""
        floor = 0.02 * float(self.values[:, :: max(1, self.values.shape[1] // 16)].var(axis=2).mean()) + 1e-20
        stride = max(1, self.values.shape[1] // views) if self.values.shape[1] * self.step > 1.5 * np.pi else 1
        return _mismatch(self.values, self.step, self.fan, doubled_centers, stride, floor)


@dataclass(frozen=True)
class Search:
    center: float
    candidates: Array
    curve: Array


def search(sinograms: Sinograms) -> Search:
    """Try every column on a coarse detector, then close in."""
    columns = sinograms.values.shape[2]
    binning = -(-columns // _COARSE_COLUMNS)
    full_turn = sinograms.values.shape[1] * sinograms.step > 1.9 * np.pi
    edge = max(3, int((0.04 if full_turn else 0.3) * (columns // binning)))
    doubled = np.arange(edge, 2 * (columns // binning - 1) - edge + 1)
    if len(doubled) < 3:
        raise InputError("the detector has too few columns")
    coarse = sinograms.facing(binning)
    curve = coarse.mismatch(doubled, _COARSE_VIEWS)
    best, candidates = int(curve.argmin()), (doubled / 2 + 0.5) * binning - 0.5
    if sinograms.fan:  # a diverging beam can tell the sense of rotation
        near = doubled[max(best - 12, 0) : best + 13] if curve[best] < 0.05 else doubled
        reverse = replace(coarse, fan=-coarse.fan).mismatch(near, _COARSE_VIEWS).min()
        if reverse < min(0.5 * curve[best], curve[best] - 0.005, 0.1):
            raise WrongSense("the views fit far better if the object turned the other way: negate the angles")
    if curve[best] > 0.4:
        raise InputError("no column makes opposite views agree; the object may be too faint or the angles wrong")
    if best in (0, len(curve) - 1):
        raise InputError("the best column is at the end of those that can be tried")
    ridge = np.r_[np.maximum.accumulate(curve[best::-1])[:0:-1], np.maximum.accumulate(curve[best:])]
    rivals = np.flatnonzero((ridge > 2 * curve + 0.1) & (curve < 1.2 * curve[best]))
    if len(rivals):
        raise InputError(f"columns {candidates[best]:.0f} and {candidates[rivals[0]]:.0f} fit equally well")
    return Search(refine(sinograms, candidates[best], binning), candidates, curve)


def refine(sinograms: Sinograms, center: float, reach: float) -> float:
    """The axis, to a fraction of a pixel, given that it is within about `reach` of `center`."""
    if sinograms.seam_only:
        return _smoothest_seam(sinograms, center, reach)
    # Mirroring about whole and half columns needs no interpolation, which would favor where it smooths noise.
    doubled = round(2 * center) + np.arange(-int(2 * reach) - 2, int(2 * reach) + 3)
    return _lowest(doubled / 2, sinograms.facing(1).mismatch(doubled, _FINE_VIEWS))


def _smoothest_seam(sinograms: Sinograms, center: float, reach: float) -> float:
    """Continue half a turn with its mirror image. About the right column, the spectrum stays inside a double
    wedge (Vo et al. 2014). The energy outside it is a correlation, which one FFT gives for every column.
    """
    _, views, columns = sinograms.values.shape
    count = round(np.pi / sinograms.step)
    position = np.minimum(np.arange(count) * np.pi / count / sinograms.step, views - 1)
    near = np.minimum(position.astype(int), views - 2)
    far = (position - near).astype(np.float32)[:, None]
    half_turn = sinograms.values[:, :count]
    if np.abs(position - np.arange(count)).max() > 0.02:
        half_turn = (1 - far) * sinograms.values[:, near] + far * sinograms.values[:, near + 1]
    length = fft.next_fast_len(columns + 2, real=True)
    for _ in range(6):
        # The window is symmetric about the estimate, so a cut-off object looks the same from both sides.
        radius = min(center, columns - 1 - center)
        window = (
            np.sin(np.pi / 2 * np.clip((radius - np.abs(np.arange(columns) - center)) / (0.15 * radius), 0, 1)) ** 2
        )
        frequency = np.arange(1, int(min(0.3, count / (TURN * radius)) * length) + 1) / length
        spectra = fft.rfft(half_turn * window.astype(np.float32), length)[:, :, 1 : len(frequency) + 1]
        spectra, harmonic = fft.fft(spectra, 2 * count, axis=1), fft.fftfreq(2 * count, 0.5 / count)
        outside = np.abs(harmonic)[:, None] > TURN * radius * frequency * 1.05 + 2
        sign = np.where(harmonic.round() % 2, -1, 1)[:, None]
        cross = (np.einsum("bhf,bhf->hf", spectra, np.roll(spectra[:, ::-1], 1, axis=1)) * outside * sign).sum(axis=0)
        trials = center + np.linspace(-1, 1, 81) * (reach + 2)
        before, center = (center, _lowest(trials, (np.exp(2j * TURN * trials[:, None] * frequency) @ cross).real))
        if abs(center - before) < 0.05:
            break
    return center


def _lowest(x: Array, y: Array) -> float:
    """The minimum of a parabola through the lowest point and its neighbors."""
    i = int(np.clip(y.argmin(), 1, len(y) - 2))
    bend = y[i - 1] - 2 * y[i] + y[i + 1]
    return float(x[i] + (x[1] - x[0]) * (np.clip((y[i - 1] - y[i + 1]) / (2 * bend), -1, 1) if bend > 0 else 0))


@kernel
def _mismatch(values: Array, step: float, fan: float, doubled_centers: Array, stride: int, floor: float) -> Array:
    bands, views, columns = values.shape
    turn, result = TURN / step, np.ones(len(doubled_centers))
    closed = turn - views < 0.5
    for trial, doubled in enumerate(doubled_centers):
        first, end = max(0, doubled - columns + 1), min(columns, doubled + 1)
        lag = (np.pi - 2 * np.arctan((np.arange(first, end) - doubled / 2) * fan)) / step
        difference = spread = cushion = 0.0
        for band in range(bands):
            for view in range(0, views, stride):
                count = total = squares = 0.0
                for column in range(first, end):
                    position = view + lag[column - first]
                    position -= turn if position >= turn else 0
                    near = min(int(position), views - 1)
                    if closed or position <= views - 1:
                        a, b = values[band, view, column], values[band, near, doubled - column]
                        b += (position - near) * (
                            values[band, near + 1 if near + 1 < views else 0, doubled - column] - b
                        )
                        count, total, squares = count + 1, total + a + b, squares + a * a + b * b
                        difference += (a - b) ** 2
                if count:
                    spread += squares - total**2 / (2 * count)
                    cushion += floor * count / (end - first) * columns
        # The cushion keeps a narrow overlap that holds only air, or only one bead, from winning.
        result[trial] = (difference + cushion) / (spread + cushion) if cushion else 1.0
    return result

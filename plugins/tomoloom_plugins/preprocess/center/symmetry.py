"""Finds the axis in a sinogram: about the right column, each ray equals the one that retraces it."""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from scipy import fft

from tomoloom import Array, InputError, in_parallel
from tomoloom.operators import TURN
from tomoloom_plugins.preprocess.center.sinograms import Sinograms, views_at

# All are plain choices. benchmarks/corrections.py measures the accuracy that they give.
_COARSE_COLUMNS = 200
_COARSE_VIEWS = 60
_FINE_VIEWS = 400
_LEAST_OVERLAP_FULL_TURN = 0.04  # of the detector, between a view and its mirror image
_LEAST_OVERLAP_HALF_TURN = 0.3
_LEAST_OVERLAP_COLUMNS = 3

# Limits on the mismatch, which is 0 for a perfect fit and 1 for none.
_WORST_FIT = 0.4
_GOOD_FIT = 0.05
_REVERSED_WORST_FIT = 0.1  # the other sense of rotation must fit at least this well,
_REVERSED_RATIO = 0.5  # with at most this share of the mismatch,
_REVERSED_GAIN = 0.005  # and at least this much less
_REVERSED_REACH = 12  # half columns about a good fit, in which it is tried
_RIVAL_RATIO = 1.2  # another dip is a rival if it is this nearly as low,
_RIDGE_RATIO = 2  # and lies behind a ridge that is this many times as high,
_RIDGE_HEIGHT = 0.1  # and higher by this

# For half a turn.
_MOST_ROUNDS = 6
_SETTLED_COLUMNS = 0.05
_TRIALS = 81
_TAPER = 0.15  # of the window's radius
_HIGHEST_FREQUENCY = 0.3  # cycles a column
_WEDGE_STRETCH = 1.05  # a margin about the wedge: this factor,
_WEDGE_MARGIN = 2  # and so many harmonics


class WrongSense(InputError):
    """The angles have the wrong sign."""


@dataclass(frozen=True)
class Search:
    center: float
    candidates: Array
    """The columns that were tried."""
    curve: Array
    """The mismatch at each."""


def search(sinograms: Sinograms) -> Search:
    """Try every whole and half column on a coarse detector, then close in."""
    binning = ceil(sinograms.values.shape[2] / _COARSE_COLUMNS)
    coarse = sinograms.facing(binning)
    doubled = _doubled_centers(coarse.values.shape[2], sinograms.is_full_turn)
    curve = coarse.mismatch(doubled, _COARSE_VIEWS)
    candidates = (doubled / 2 + 0.5) * binning - 0.5
    if sinograms.fan:
        _require_right_sense(coarse, doubled, curve)
    _require_one_clear_dip(candidates, curve)
    return Search(_refined(sinograms, candidates[curve.argmin()], binning), candidates, curve)


def _doubled_centers(columns: int, is_full_turn: bool) -> Array:
    share = _LEAST_OVERLAP_FULL_TURN if is_full_turn else _LEAST_OVERLAP_HALF_TURN
    overlap = max(_LEAST_OVERLAP_COLUMNS, int(share * columns))
    doubled = np.arange(overlap, 2 * (columns - 1) - overlap + 1)
    if len(doubled) < 3:
        raise InputError("the detector has too few columns")
    return doubled


def _require_right_sense(coarse: Sinograms, doubled: Array, curve: Array) -> None:
    """A diverging beam tells the sense of rotation."""
    best = int(curve.argmin())
    if curve[best] < _GOOD_FIT:
        doubled = doubled[max(best - _REVERSED_REACH, 0) : best + _REVERSED_REACH + 1]
    reversed_fit = replace(coarse, fan=-coarse.fan).mismatch(doubled, _COARSE_VIEWS).min()
    if reversed_fit < min(_REVERSED_RATIO * curve[best], curve[best] - _REVERSED_GAIN, _REVERSED_WORST_FIT):
        raise WrongSense("the views fit far better if the object turned the other way: negate the angles")


def _require_one_clear_dip(candidates: Array, curve: Array) -> None:
    best = int(curve.argmin())
    if curve[best] > _WORST_FIT:
        raise InputError(
            "no column makes opposite views agree; the object may be too faint, the angles wrong or the axis horizontal"
        )
    if best in (0, len(curve) - 1):
        raise InputError("the best column is at the end of those that can be tried")
    leftward = np.maximum.accumulate(curve[best::-1])
    rightward = np.maximum.accumulate(curve[best:])
    ridge = np.r_[leftward[:0:-1], rightward]  # the highest mismatch between each column and the best
    is_apart = ridge > _RIDGE_RATIO * curve + _RIDGE_HEIGHT
    rivals = np.flatnonzero(is_apart & (curve < _RIVAL_RATIO * curve[best]))
    if len(rivals):
        raise InputError(f"columns {candidates[best]:.0f} and {candidates[rivals[0]]:.0f} fit equally well")


def _refined(sinograms: Sinograms, center: float, reach: float) -> float:
    """The axis, to a fraction of a pixel, given that it is within about `reach` of `center`."""
    if sinograms.seam_only:
        return _smoothest_seam(sinograms, center, reach)
    # Mirroring about whole and half columns needs no interpolation, which would favor where it smooths noise.
    half_columns = int(2 * reach) + 2
    doubled = round(2 * center) + np.arange(-half_columns, half_columns + 1)
    return _lowest(doubled / 2, sinograms.facing(1).mismatch(doubled, _FINE_VIEWS))


def _smoothest_seam(sinograms: Sinograms, center: float, reach: float) -> float:
    """Continue half a turn with its mirror image, and find the column about which the seam is smoothest."""
    count = round(np.pi / sinograms.step)
    positions = np.arange(count) * np.pi / count / sinograms.step
    half_turn = views_at(sinograms.values, np.minimum(positions, sinograms.values.shape[1] - 1))
    for _ in range(_MOST_ROUNDS):
        trials = center + np.linspace(-1, 1, _TRIALS) * (reach + 2)
        before = center
        center = _lowest(trials, _energy_outside_wedge(half_turn, center, trials))
        if abs(center - before) < _SETTLED_COLUMNS:
            break
    return center


def _energy_outside_wedge(half_turn: Array, center: float, trials: Array) -> Array:
    """About the right column, a whole turn's spectrum stays inside a double wedge (Vo et al. 2014).

    The part of the energy outside it that depends on the column is a correlation, which one FFT gives for all trials.
    """
    _, views, columns = half_turn.shape
    # The window is symmetric about the estimate, so a cut-off object looks the same from both sides.
    radius = min(center, columns - 1 - center)
    from_edge = radius - np.abs(np.arange(columns) - center)
    window = np.sin(np.pi / 2 * np.clip(from_edge / (_TAPER * radius), 0, 1)) ** 2

    length = fft.next_fast_len(columns + 2, real=True)
    count = int(min(_HIGHEST_FREQUENCY, views / (TURN * radius)) * length)
    frequencies = np.arange(1, count + 1) / length

    def products_of(band: Array) -> Array:
        along_rows = fft.rfft(band * window.astype(np.float32), length)[:, 1 : count + 1]
        spectra = fft.fft(along_rows, 2 * views, axis=0)
        negative_harmonics = np.roll(spectra[::-1], 1, axis=0)
        return spectra * negative_harmonics

    products = sum(in_parallel(products_of, half_turn))
    harmonics = fft.fftfreq(2 * views, 0.5 / views)[:, None]
    is_outside = np.abs(harmonics) > TURN * radius * frequencies * _WEDGE_STRETCH + _WEDGE_MARGIN
    half_turn_later = np.where(harmonics.round() % 2, -1, 1)
    cross = np.sum(products * half_turn_later.astype(np.float32), axis=0, dtype=complex, where=is_outside)
    return (np.exp(2j * TURN * trials[:, None] * frequencies) @ cross).real


def _lowest(x: Array, y: Array) -> float:
    """The minimum of a parabola through the lowest point and its neighbors."""
    best = int(np.clip(y.argmin(), 1, len(y) - 2))
    before, at, after = y[best - 1 : best + 2]
    bend = before - 2 * at + after
    if bend <= 0:
        return float(x[best])
    return float(x[best] + (x[1] - x[0]) * np.clip((before - after) / (2 * bend), -1, 1))

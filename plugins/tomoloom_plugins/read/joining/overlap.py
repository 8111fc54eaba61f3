"""Finds the shift at which two stacks of images overlap, and refuses one that the details there do not prove."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, ndimage

from tomoloom import Array
from tomoloom.arrays import spread_about_zero

LEAST_OVERLAP = 6
"""In pixels of the images that are compared."""

# Plain choices. benchmarks/detector.py measures how exact the shifts are, and that scans without overlap are refused.
_BLUR = 1.0
_WIDEST_DETAIL = 9
_FAINT_DETAILS = (0.5, 2.5)  # times the usual slope, which is that of details if they are many, and else of noise
_LEAST_DETAIL = 0.02  # of the steepest
_LEAST_DETAILS = 30  # pixels that have one in both
_LEAST_LIKENESS = 0.6  # the correlation of the details
_MOST_MISFIT = 6  # the mean squared difference, over the mean squared slope: noise gives 3, and 3 pixels of shift 4.5
_LEVEL_ERROR = 0.02  # of the values, which may differ by so much beside that
_MOST_ASIDE = 0.1  # of the images' size, by which scans in a line may be out of line
_MOST_OVERLAP = 0.92  # with more, they show the same, and the detector's own pattern matches too
_RIVAL_DISTANCE = 4
_RIVAL_UNLIKENESS = 2  # a shift is a rival if its details differ less than this many times as much as the best's
_IN_LINE_UNLIKENESS = 1.5  # they count as in line, unless that makes the details differ more by this factor
_LIKENESS_ERROR = 0.03
_ROUNDS = 4
_RIM = 2  # pixels at an image's border, which the blur has spoiled


class NoOverlap(Exception):
    """Its text says why."""


@dataclass(frozen=True)
class Images:
    """As (image, row, column), with noise that is about the same everywhere."""

    values: Array
    is_seen: Array
    """Where they hold: for each image, or once for all."""

    @cached_property
    def blurred(self) -> Array:
        return ndimage.gaussian_filter(self.values, _BLUR, axes=(1, 2), mode="nearest")

    @cached_property
    def slopes(self) -> list[Array]:
        """From row to row, and from column to column."""
        return [ndimage.correlate1d(self.blurred, [-0.5, 0, 0.5], axis, mode="nearest") for axis in (1, 2)]

    def details(self, axis: int) -> list[Array]:
        """The local slopes, without the fainter ones, for each of the limits on what is faint.

        Across the axis of rotation, only what turns proves a place.
        """
        slopes = self.slopes[axis] - ndimage.uniform_filter1d(
            self.slopes[axis], _WIDEST_DETAIL, axis + 1, mode="nearest"
        )
        if axis == 1:
            slopes -= slopes.mean(axis=0)
        slopes *= self.is_seen
        sizes = np.abs(slopes)
        usual = spread_about_zero(sizes[np.broadcast_to(self.is_seen, sizes.shape)])
        limits = np.maximum(np.multiply(_FAINT_DETAILS, usual), _LEAST_DETAIL * sizes.max())
        return [np.sign(slopes) * np.maximum(sizes - limit, 0) for limit in limits.tolist()]


def rough_shift(first: Images, second: Images, axes: tuple[int, ...]) -> Array:
    """The (row, column) of the first at which the second begins, in whole pixels. They lie in a line along an axis."""
    sums = _Sums(first, second)
    fits = sums.fits()
    found = []
    for axis in axes:
        likeness = np.where(fits & sums.in_line(axis), sums.likeness(axis), 0)
        found += [(likeness[peak], sums.shift_at(peak)) for peak in _peaks(likeness, axis, sums.origin)]
    found.sort(key=lambda item: -item[0])
    if not found or found[0][0] < _LEAST_LIKENESS:
        raise NoOverlap("they do not overlap, or too little, or the part shows no detail there")
    (best, shift), *rivals = found
    if rivals and 1 - rivals[0][0] < _RIVAL_UNLIKENESS * (1 - best) + _LIKENESS_ERROR:
        raise NoOverlap("they fit together in several places, as a part with a repeating shape does")
    return shift


def refined_shift(first: Images, second: Images, shift: Array) -> Array:
    """To a part of a pixel, by Gauss-Newton. The second may be brighter by a factor."""
    shift = shift.astype(float)
    for _ in range(_ROUNDS):
        whole = np.round(shift).astype(int)
        in_first, in_second = overlapping(first.values.shape[1:], second.values.shape[1:], whole, _RIM)
        normal = np.zeros((4, 4))
        for number, image in enumerate(second.blurred):
            moved = ndimage.shift(image, shift - whole, order=1, mode="nearest")[in_second]
            slopes = [first.slopes[axis][number][in_first] for axis in (0, 1)]
            terms = np.array([*slopes, moved, first.blurred[number][in_first] - moved], float)
            is_seen = first.is_seen[number % len(first.is_seen)][in_first]
            terms = terms[:, is_seen & second.is_seen[number % len(second.is_seen)][in_second]]
            normal += terms @ terms.T
        step = np.linalg.lstsq(normal[:3, :3], normal[:3, 3], rcond=1e-9)[0]
        shift -= np.clip(step[:2], -1, 1)
    return shift


def overlapping(
    first: tuple[int, ...], second: tuple[int, ...], shift: Array, rim: int = 0
) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """The pixels that two images of these shapes share, in each. A `rim` is left off, where there is room for it."""
    starts = np.maximum(shift, 0)
    stops = np.maximum(np.minimum(first, shift + second), starts)
    rims = np.where(stops - starts > 2 * rim, rim, 0)
    in_first = tuple(map(slice, (starts + rims).tolist(), (stops - rims).tolist()))
    in_second = tuple(map(slice, (starts + rims - shift).tolist(), (stops - rims - shift).tolist()))
    return in_first, in_second


class _Sums:
    """Sums over the overlap, for all shifts at once (Padfield 2012)."""

    def __init__(self, first: Images, second: Images) -> None:
        self.first = first
        self.second = second
        self.sizes = np.array([first.values.shape[1:], second.values.shape[1:]])
        self.origin = self.sizes[1] - 1
        self.shape = self.sizes.sum(axis=0) - 1

    def shift_at(self, index: tuple[int, int]) -> Array:
        return index - self.origin

    def of(self, first: Array, second: Array) -> Array:
        if len(first) != len(second):  # one holds for all images
            first = first.sum(axis=0, keepdims=True)
            second = second.sum(axis=0, keepdims=True)
        padded = [fft.next_fast_len(size, real=True) for size in self.shape.tolist()]
        axes = (1, 2) if padded[1] > 1 else (2, 1)
        lengths = [padded[axis - 1] for axis in axes]
        spectra = [fft.rfftn(values.astype(np.float32), lengths, axes) for values in (first, second[:, ::-1, ::-1])]
        total = np.einsum("nij,nij->ij", *spectra, dtype=complex)[None]
        return fft.irfftn(total, lengths, axes)[0, : self.shape[0], : self.shape[1]]

    def of_both(self, first: Array, second: Array) -> Array:
        """Of the one's values and the other's, where both are seen."""
        masks = self.first.is_seen, self.second.is_seen
        return self.of(first * masks[0], masks[1]) + self.of(masks[0], second * masks[1])

    def fits(self) -> Array:
        """Whether the images differ no more than noise and a shift of a few pixels explain."""
        mean = self.first.blurred.mean()  # it is taken off for the sake of precision
        first, second = ((images.blurred - mean) * images.is_seen for images in (self.first, self.second))
        pixels = np.maximum(self.of_both(np.ones_like(first), np.ones_like(second)) / 2, 1)
        level = self.of_both(first, -second) ** 2 / pixels
        misfit = self.of_both(first**2, second**2) - 2 * self.of(first, second) - level
        steepness = [images.slopes[0] ** 2 + images.slopes[1] ** 2 for images in (self.first, self.second)]
        allowed = _MOST_MISFIT * self.of_both(*steepness) / 2
        return misfit < allowed + _LEVEL_ERROR**2 * self.of_both(first**2, second**2)

    def in_line(self, axis: int) -> Array:
        shifts = np.indices(self.shape) - self.origin[:, None, None]
        own, other = self.sizes[:, :, None, None]
        shared = (np.minimum(own, shifts + other) - np.maximum(shifts, 0)) / np.minimum(own, other)
        is_enough = shared[axis] * self.sizes[:, axis].min() >= LEAST_OVERLAP
        return is_enough & (shared[axis] <= _MOST_OVERLAP) & (shared[1 - axis] >= 1 - _MOST_ASIDE)

    def likeness(self, axis: int) -> Array:
        pairs = zip(self.first.details(axis), self.second.details(axis), strict=True)
        return np.max([self._correlation(*pair) for pair in pairs], axis=0)

    def _correlation(self, first: Array, second: Array) -> Array:
        has_enough = self.of(first != 0, second != 0) >= _LEAST_DETAILS
        energy = np.where(has_enough, self.of_both(first**2, second**2), np.inf)
        return 2 * self.of(first, second) / np.maximum(energy, 1e-30)


def _peaks(likeness: Array, axis: int, origin: Array) -> list[tuple[int, int]]:
    """The indices of the shifts that are better than all nearby along the axis."""
    along = likeness if axis == 0 else likeness.T
    best = along.max(axis=1)
    is_peak = (best > 0) & (best == ndimage.maximum_filter1d(best, 2 * _RIVAL_DISTANCE + 1))
    peaks = []
    for place in np.flatnonzero(is_peak).tolist():
        aside = int(origin[1 - axis])
        if 1 - along[place, aside] > _IN_LINE_UNLIKENESS * (1 - best[place]):
            aside = int(along[place].argmax())
        peaks.append((place, aside) if axis == 0 else (aside, place))
    return peaks

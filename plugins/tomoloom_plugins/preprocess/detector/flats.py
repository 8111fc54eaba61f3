"""What is wrong with taking one mean flat for all views: a beam that changes, and hits in a single flat."""

import numpy as np
import xarray as xr
from scipy import ndimage

from tomoloom import Array
from tomoloom_plugins.preprocess.gaps import WIDEST_SPOT

# Plain choices.
_COARSE_PIXELS = 9  # a change is judged apart in its mean over a square this wide, and in the rest
_OVER_NOISE = 2  # in variance; only where the change exceeds the noise does following it remove more than it adds
_LEAST_CHANGE = 1e-3
_SPOT = 0.1  # a hit is brighter than its surroundings by this share,
_SPOT_OVER_NOISE = 6  # and by so many times the median step between pixels
_SAMPLED_VIEWS = 5


def changes_of(flat_sets: xr.DataArray, dark: Array, gain: Array, photons: float) -> Array | None:
    """Each set of flats over the mean of all, as far as they differ by more than their noise. None if they do not."""
    changes = np.empty(flat_sets.shape, np.float32)
    frames = np.array(flat_sets.attrs["frames"])
    variances = (1 / frames - 1 / frames.sum()) / photons  # of a set's mean about the mean of all
    for number, variance in enumerate(variances):
        with np.errstate(invalid="ignore"):
            ratio = (flat_sets[number].values - dark) * gain
        change = np.where((ratio > 0) & np.isfinite(ratio), ratio - 1, 0).astype(np.float32)
        coarse = ndimage.uniform_filter(change, _COARSE_PIXELS, mode="nearest")
        fine = change - coarse
        averaged_pixels = min(len(change), _COARSE_PIXELS) * _COARSE_PIXELS
        if _stands_out(fine, variance):
            changes[number] = 1 + change
        elif _stands_out(coarse, variance / averaged_pixels):
            changes[number] = 1 + coarse
        else:
            changes[number] = 1
    return changes if (changes != 1).any() else None


def _stands_out(change: Array, noise_variance: float) -> bool:
    return bool(np.mean(change**2) > max(_OVER_NOISE * noise_variance, _LEAST_CHANGE**2))


def without_hits(flat: Array, dark: Array, data: xr.DataArray) -> Array:
    """For a single flat. A bright spot that the views do not share is a hit, and no pixel's own response."""
    size = (min(len(flat), 2 * WIDEST_SPOT + 1), 2 * WIDEST_SPOT + 1)
    open_beam = np.nan_to_num(flat - dark, posinf=0, neginf=0)
    noise = np.median(np.abs(np.diff(open_beam[::WIDEST_SPOT]))) if flat.shape[1] > 1 else 0
    level = ndimage.uniform_filter(open_beam, size, mode="nearest")
    places = np.nonzero(open_beam - level > np.maximum(_SPOT * level, _SPOT_OVER_NOISE * noise))
    if not len(places[0]):
        return flat

    def surroundings(image: Array) -> Array:
        padded = np.pad(image, [(width // 2, width // 2) for width in size], "reflect")
        return np.median(np.lib.stride_tricks.sliding_window_view(padded, size)[places], axis=(1, 2))

    numbers = np.unique(np.linspace(0, len(data) - 1, _SAMPLED_VIEWS).astype(int))
    views = (np.nan_to_num(data[number].values - dark, posinf=0, neginf=0) for number in numbers)
    usual = surroundings(open_beam)
    with np.errstate(divide="ignore", invalid="ignore"):
        in_views = np.median([view[places] / surroundings(view) for view in views], axis=0) - 1
        in_flat = open_beam[places] / usual - 1
    repaired = flat.copy()
    repaired[places] = np.where((in_flat > _SPOT) & (in_views < in_flat / 2), dark[places] + usual, flat[places])
    return repaired

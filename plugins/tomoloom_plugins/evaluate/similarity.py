"""scikit-image's SSIM (Wang et al. 2004), as a sum over windows that blocks can add up."""

import numpy as np

from tomoloom import Array, spans

WINDOW = 7  # scikit-image's default
ROWS_AT_ONCE = 64  # of windows; it bounds the memory, which is that of some sixteen float64 copies
BYTES_PER_VOXEL = 16 * 8


def window_for(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Along an axis that is too short for a window, each index is compared on its own."""
    return tuple(WINDOW if size >= WINDOW else 1 for size in shape)


def window_count(shape: tuple[int, ...], window: tuple[int, ...]) -> int:
    return int(np.prod(np.maximum(np.subtract(shape, window) + 1, 0)))


def similarity_sum(image: Array, truth: Array, window: tuple[int, ...], data_range: float) -> float:
    """Over all the windows that fit into these (z, y, x) arrays."""
    if not window_count(image.shape, window):
        return 0.0
    overlap = window[1] - 1
    total = 0.0
    for rows in spans(image.shape[1] - overlap, ROWS_AT_ONCE):
        band = np.s_[:, rows.start : rows.stop + overlap]
        mean = _mean_similarity(image[band], truth[band], window, data_range)
        total += mean * window_count(image[band].shape, window)
    return total


def _mean_similarity(image: Array, truth: Array, window: tuple[int, ...], data_range: float) -> float:
    from skimage.metrics import structural_similarity

    # In float32, the variance of values far from zero would be lost to rounding.
    image = image.astype(float)
    truth = truth.astype(float)
    short_axes = [axis for axis, size in enumerate(window) if size == 1]
    if len(short_axes) == len(window):
        return structural_similarity(image, truth, win_size=1, data_range=data_range, use_sample_covariance=False)

    def as_channels(volume: Array) -> Array:
        moved = np.moveaxis(volume, short_axes, range(len(short_axes)))
        return moved.reshape(-1, *moved.shape[len(short_axes) :])

    return structural_similarity(
        as_channels(image), as_channels(truth), win_size=WINDOW, data_range=data_range, channel_axis=0
    )

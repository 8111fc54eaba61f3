"""scikit-image's SSIM (Wang et al. 2004), as a sum over windows that blocks can add up."""

import numpy as np

from tomoloom import Array, spans

WINDOW = 7  # scikit-image's default
ROWS_AT_ONCE = 64  # of windows; it bounds the memory, which is that of some sixteen float64 copies
BYTES_PER_VOXEL = 16 * 8


def window_for(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Along an axis that is too short for a window, each index is compared on its own."""
    return tuple(WINDOW if size >= WINDOW else 1 for size in shape)


def similarity_sum(
    image: Array, truth: Array, window: tuple[int, ...], data_range: float, mask: Array
) -> tuple[float, int]:
    """Over the windows that fit into these (z, y, x) arrays and are centered in the mask. Also their number."""
    if np.less(image.shape, window).any():
        return 0.0, 0
    overlap = window[1] - 1
    centers = tuple(slice(size // 2, -(size // 2) or None) for size in window)
    total = 0.0
    for rows in spans(image.shape[1] - overlap, ROWS_AT_ONCE):
        band = np.s_[:, rows.start : rows.stop + overlap]
        local = _similarity_map(image[band], truth[band], window, data_range)
        total += float(local[centers].sum(where=mask[band][centers]))
    return total, int(np.count_nonzero(mask[centers]))


def _similarity_map(image: Array, truth: Array, window: tuple[int, ...], data_range: float) -> Array:
    from skimage.metrics import structural_similarity

    # In float32, the variance of values far from zero would be lost to rounding.
    image = image.astype(float)
    truth = truth.astype(float)
    short_axes = [axis for axis, size in enumerate(window) if size == 1]
    options = {"data_range": data_range, "full": True}
    if len(short_axes) == len(window):
        return structural_similarity(image, truth, win_size=1, use_sample_covariance=False, **options)[1]

    leading = range(len(short_axes))
    moved_shape = np.moveaxis(image, short_axes, leading).shape

    def as_channels(volume: Array) -> Array:
        return np.moveaxis(volume, short_axes, leading).reshape(-1, *moved_shape[len(short_axes) :])

    _, local = structural_similarity(as_channels(image), as_channels(truth), win_size=WINDOW, channel_axis=0, **options)
    return np.moveaxis(local.reshape(moved_shape), leading, short_axes)

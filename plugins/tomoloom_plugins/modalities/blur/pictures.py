"""PNG, JPEG, TIFF and .npy files, with their own values and their rows in their own order."""

from pathlib import Path

import numpy as np

from tomoloom import Array, InputError
from tomoloom.formats import reading
from tomoloom_plugins.modalities.files import finite, read_array, require_small

_COLORS = 3
_CHANNEL_COUNTS = (1, 3, 4)  # gray, color, and color with transparency


def read_picture(path: Path) -> Array:
    """As (channel, z, y, x). Transparency is dropped, and equal channels count as one."""
    readers = {".png": _png, ".jpg": _jpeg, ".jpeg": _jpeg, ".tif": _tiff, ".tiff": _tiff, ".npy": _numpy}
    suffix = path.suffix.lower()
    with reading(path):
        if suffix not in readers:
            raise InputError(f"a picture or a point-spread function is one of {', '.join(readers)}")
        channels = finite(readers[suffix](path))
        if channels.ndim > 4:
            raise InputError("it has more axes than channel, z, y and x")
    while channels.ndim < 4:
        channels = channels[:, None]
    if (channels[1:] == channels[0]).all():
        channels = channels[:1]
    return np.ascontiguousarray(channels, np.float32)


def _without_alpha(pixels: Array) -> Array:
    """From (y, x) or (y, x, channel) to (channel, y, x)."""
    channels = np.moveaxis(np.atleast_3d(pixels), -1, 0)
    return channels[:_COLORS] if len(channels) >= _COLORS else channels[:1]


def _png(path: Path) -> Array:
    from imagecodecs import png_decode  # Pillow would cut 16-bit color to 8
    from PIL import Image

    with Image.open(path) as picture:
        require_small(picture.size)
    return _without_alpha(png_decode(path.read_bytes()))


def _jpeg(path: Path) -> Array:
    from PIL import Image, ImageOps

    with Image.open(path) as picture:
        return _without_alpha(np.asarray(ImageOps.exif_transpose(picture).convert("RGB")))


def _tiff(path: Path) -> Array:
    import tifffile

    with tifffile.TiffFile(path) as file:
        first = file.series[0]
        require_small((len(file.series), *first.shape))
        is_written_by_pages = len(file.series) > 1 and all(other.shape == first.shape for other in file.series)
        if is_written_by_pages:
            values = np.stack([series.asarray() for series in file.series])
            axes = f"Z{first.axes}"
        else:
            values = first.asarray()
            axes = first.axes
        page = file.pages.first
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE and not file.is_imagej:
            return np.asarray(page.colormap)[:, values]
    if "S" in axes:  # tifffile's letter for the samples of a pixel
        return np.moveaxis(values, axes.index("S"), 0)[:_COLORS]
    if "C" in axes:
        return np.moveaxis(values, axes.index("C"), 0)
    return values[None]


def _numpy(path: Path) -> Array:
    values = read_array(path)
    could_be_channels = values.ndim > 2 and values.shape[-1] in _CHANNEL_COUNTS
    if could_be_channels and min(values.shape[-3:-1]) > max(_CHANNEL_COUNTS):
        return np.moveaxis(values, -1, 0)[:_COLORS]
    return values[None]

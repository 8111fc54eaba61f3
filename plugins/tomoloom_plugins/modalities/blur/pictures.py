"""PNG, JPEG, TIFF and .npy files, with their own values and their rows in their own order."""

from pathlib import Path

import numpy as np

from tomoloom import Array, InputError
from tomoloom.formats import reading
from tomoloom_plugins.modalities.files import finite, read_array, require_small


def read_picture(path: Path) -> Array:
    """As (channel, z, y, x). Transparency is dropped, and equal channels count as one."""
    readers = {".png": _png, ".jpg": _jpeg, ".jpeg": _jpeg, ".tif": _tiff, ".tiff": _tiff, ".npy": _numpy}
    with reading(path):
        if path.suffix.lower() not in readers:
            raise InputError(f"a picture or a point-spread function is one of {', '.join(readers)}")
        values = finite(readers[path.suffix.lower()](path))
        if values.ndim > 4:
            raise InputError("it has more axes than channel, z, y and x")
    values = values.reshape(len(values), *(1,) * (4 - values.ndim), *values.shape[1:])
    return np.ascontiguousarray(values[:1] if (values[1:] == values[0]).all() else values, np.float32)


def _without_alpha(pixels: Array) -> Array:
    return np.moveaxis(np.atleast_3d(pixels), -1, 0)[: 3 if np.atleast_3d(pixels).shape[-1] > 2 else 1]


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
        series, page = file.series[0], file.pages.first
        require_small((len(file.series), *series.shape))
        if len(file.series) > 1 and all(other.shape == series.shape for other in file.series):  # written page by page
            values, axes = np.stack([other.asarray() for other in file.series]), f"Z{series.axes}"
        else:
            values, axes = series.asarray(), series.axes
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE and not file.is_imagej:
            return np.asarray(page.colormap)[:, values]
    channel = max(axes.find("S"), axes.find("C"))
    return values[None] if channel < 0 else np.moveaxis(values, channel, 0)[: 3 if "S" in axes else None]


def _numpy(path: Path) -> Array:
    values = read_array(path)
    if values.ndim > 2 and values.shape[-1] in (1, 3, 4) and min(values.shape[-3:-1]) > 4:
        return np.moveaxis(values, -1, 0)[:3]
    return values[None]

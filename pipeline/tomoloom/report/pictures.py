"""Slices as still pictures, for a page whose scripts are off."""

from base64 import b64encode
from io import BytesIO
from typing import Any

import numpy as np
import xarray as xr
from PIL import Image

from tomoloom.base.types import Array
from tomoloom.report.boxes import Box, voxel_of

Window = tuple[float, float]
"""The values at the two ends of a ramp."""

CLASS_COLORS = [(20, 200, 185), (255, 202, 40), (224, 64, 251), (64, 156, 255), (155, 224, 74), (255, 145, 0)]
RAMPS = {
    "gray": [(0, 0, 0), (255, 255, 255)],
    "heat": [(0, 0, 0), (80, 18, 123), (190, 55, 100), (250, 140, 50), (255, 250, 180)],
    "signed": [(150, 215, 255), (30, 105, 200), (0, 0, 0), (205, 70, 30), (255, 205, 140)],
}
# These are plain choices.
USUAL_TOP_PERCENTILE = 99.9
_BOTTOM_PERCENTILE = 0.5
_SAMPLES = 25_000  # of each array, for its percentiles
_LEAST_RELATIVE_WIDTH = 1e-6  # float32 tells about ten values apart in such a window
_MOST_PIXELS = 720
_OUTLINE_PIXELS = 2
JPEG_QUALITY = 85


def window_of(arrays: list[Array], top: float = USUAL_TOP_PERCENTILE) -> Window:
    """Up to the percentile `top`. The ends always differ."""
    is_whole = top == 100
    sample = np.concatenate([array.ravel() if is_whole else _sample(array) for array in arrays])
    sample = sample[np.isfinite(sample)].astype(float)
    if not sample.size:
        return 0.0, 1.0
    low, high = np.percentile(sample, [_BOTTOM_PERCENTILE, top]).tolist()
    if high - low > _LEAST_RELATIVE_WIDTH * abs(high) + 1e-30:
        return low, high
    if not is_whole:
        return window_of(arrays, 100)
    return low - (abs(low) or 1), high + (abs(high) or 1)


def shaded(values: Array, window: Window) -> Array:
    """From 0 to 255."""
    low, high = window
    with np.errstate(over="ignore", invalid="ignore"):
        shades = (values - low) * (255 / (high - low))
        return np.fmin(np.fmax(shades, 0), 255).astype(np.uint8)


def upright(cut: Array, volume: xr.DataArray, dim: str = "y") -> Array:
    """With `dim` along the rows as it is shown. A photograph's first row is its top."""
    return cut if runs_down(volume, dim) else cut[..., ::-1, :]


def runs_down(volume: xr.DataArray, dim: str) -> bool:
    return volume[dim].attrs.get("positive") == "down"


def still(
    volume: xr.DataArray, axis: int, box: Box, shades: Array, ramp: str, labels: Array | None, most_bytes: int
) -> dict[str, Any]:
    """`shades` has one or three channels, and `labels` its two extremes, before the axes of the box."""
    dim = "zyx"[axis]
    up, right = (other for other in "zyx" if other != dim)
    height, width = np.delete(voxel_of(volume) * volume.shape[-3:], axis).tolist()
    picture = _colored(upright(shades.squeeze(1 + axis), volume, up), ramp)

    wanted_pixels = _MOST_PIXELS * np.array([width, height]) / max(width, height)
    zoom = np.maximum(1, wanted_pixels // picture.size).astype(int)
    picture = picture.resize(tuple(zoom * picture.size), Image.Resampling.NEAREST)
    if labels is not None:
        extremes = upright(labels.squeeze(1 + axis), volume, up)
        outlines = _outlines(extremes.repeat(zoom[0], axis=2).repeat(zoom[1], axis=1))
        picture.paste(outlines, mask=outlines)

    unit = volume.z.attrs["units"]
    place = float(volume[dim][box.start[axis]])
    way = "downward" if runs_down(volume, up) else "upward"
    bar = _round_length(width / 4)
    return {
        "url": _jpeg_url(picture, most_bytes),
        "caption": f"{dim} = {place:.4g} {unit}; {right} rightward, {up} {way}",
        "aspect": width / height,
        "bar_percent": 100 * bar / width,
        "bar_label": f"{bar:g} {unit}",
    }


def data_url(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"


def _sample(array: Array) -> Array:
    stride = array.size // (2 * _SAMPLES) * 2 + 1  # odd, so that it seldom keeps to one column
    return array.ravel()[::stride]


def _colored(channels: Array, ramp: str) -> Image.Image:
    if len(channels) == 3:
        return Image.fromarray(np.moveaxis(channels, 0, -1))
    stops = np.linspace(0, 255, len(RAMPS[ramp]))
    palette = np.transpose([np.interp(range(256), stops, part) for part in np.transpose(RAMPS[ramp])])
    picture = Image.fromarray(channels[0])
    picture.putpalette(palette.round().astype(np.uint8).tobytes())
    return picture.convert("RGB")


def _outlines(extremes: Array) -> Image.Image:
    """Each boundary, in the color of the lower class, so that it lies inside a pore."""
    lowest, highest = extremes
    reach = _OUTLINE_PIXELS
    around = np.pad(lowest, reach, mode="edge")
    inner = slice(reach, -reach)
    before = slice(None, -2 * reach)
    after = slice(2 * reach, None)
    neighbors = [around[before, inner], around[after, inner], around[inner, before], around[inner, after]]
    is_edge = np.maximum.reduce([highest, *neighbors]) > lowest
    outlines = Image.fromarray(np.where(is_edge, 1 + lowest % len(CLASS_COLORS), 0))
    transparent = (0, 0, 0, 0)
    outlines.putpalette([*transparent, *(part for color in CLASS_COLORS for part in (*color, 255))], "RGBA")
    return outlines.convert("RGBA")


def _round_length(about: float) -> float:
    """The longest of 1, 2 or 5 times a power of ten that is no longer."""
    decade = 10 ** np.floor(np.log10(about))
    lengths = [step * decade for step in (1, 2, 5)]
    return float(max(length for length in lengths if length <= about or np.isclose(length, about, atol=0)))


def _jpeg_url(picture: Image.Image, most_bytes: int) -> str:
    file = BytesIO()
    picture.save(file, "JPEG", quality=JPEG_QUALITY, subsampling=0)
    url = data_url(file.getvalue(), "jpeg")
    return url if len(url) <= most_bytes else _jpeg_url(picture.reduce(2), most_bytes)

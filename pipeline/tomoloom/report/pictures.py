"""Slices as still pictures, for a page whose scripts are off."""

from base64 import b64encode
from io import BytesIO
from typing import Any

import numpy as np
import xarray as xr
from PIL import Image

from tomoloom.base.types import Array
from tomoloom.report.boxes import Box, voxel_of

_MOST_PIXELS = 720
CLASS_COLORS = [(255, 82, 82), (64, 196, 255), (255, 202, 40), (105, 240, 174), (224, 64, 251), (255, 145, 0)]
RAMPS = {
    "gray": [(0, 0, 0), (255, 255, 255)],
    "heat": [(0, 0, 0), (80, 18, 123), (190, 55, 100), (250, 140, 50), (255, 250, 180)],
    "signed": [(150, 215, 255), (30, 105, 200), (0, 0, 0), (205, 70, 30), (255, 205, 140)],
}


def window_of(arrays: list[Array], top: float = 99.9) -> tuple[float, float]:
    """The values at the two ends of a ramp. They always differ."""
    sample = np.concatenate([array.ravel()[:: array.size // 50_000 * 2 + 1 if top < 100 else 1] for array in arrays])
    sample = sample[np.isfinite(sample)].astype(float)
    low, high = np.percentile(sample, [0.5, top]).tolist() if sample.size else (0.0, 1.0)
    if high - low > 1e-6 * abs(high) + 1e-30:
        return low, high
    return window_of(arrays, 100) if top < 100 else (low - (abs(low) or 1), high + (abs(high) or 1))


def shaded(values: Array, window: tuple[float, float]) -> Array:
    """From 0 to 255."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.fmin(np.fmax((values - window[0]) * (255 / (window[1] - window[0])), 0), 255).astype(np.uint8)


def upright(cut: Array, volume: xr.DataArray, dim: str = "y") -> Array:
    """With `dim` along the rows as it is shown. A photograph's first row is its top."""
    return cut if runs_down(volume, dim) else cut[..., ::-1, :]


def runs_down(volume: xr.DataArray, dim: str) -> bool:
    return volume[dim].attrs.get("positive") == "down"


def still(
    volume: xr.DataArray, axis: int, box: Box, shades: Array, ramp: str, labels: Array | None, most_bytes: int
) -> dict[str, Any]:
    """`shades` has one or three channels, and `labels` its two extremes, before the axes of the box."""
    dim, plane, unit = "zyx"[axis], ("yx", "zx", "zy")[axis], volume.z.attrs["units"]
    up, right = list(plane)
    height, width = np.delete(voxel_of(volume) * volume.shape[-3:], axis).tolist()
    channels = upright(shades.squeeze(1 + axis), volume, up)
    if len(channels) == 3:
        picture = Image.fromarray(np.moveaxis(channels, 0, -1))
    else:
        stops = np.linspace(0, 255, len(RAMPS[ramp]))
        palette = np.transpose([np.interp(range(256), stops, part) for part in np.transpose(RAMPS[ramp])])
        picture = Image.fromarray(channels[0])
        picture.putpalette(palette.round().astype(np.uint8).tobytes())
    zoom = np.maximum(1, _MOST_PIXELS * np.array([width, height]) / max(width, height) // picture.size).astype(int)
    picture = picture.convert("RGB").resize(tuple(zoom * picture.size), Image.Resampling.NEAREST)
    if labels is not None:
        outlines = _outlines(upright(labels.squeeze(1 + axis), volume, up).repeat(zoom[0], 2).repeat(zoom[1], 1))
        picture.paste(outlines, mask=outlines)
    way, bar = "downward" if runs_down(volume, up) else "upward", _round_length(width / 4)
    return {
        "url": _jpeg_url(picture, most_bytes),
        "caption": f"{dim} = {float(volume[dim][box.start[axis]]):.4g} {unit}; {right} rightward, {up} {way}",
        "aspect": width / height,
        "bar_percent": 100 * bar / width,
        "bar_label": f"{bar:g} {unit}",
    }


def data_url(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"


def _outlines(extremes: Array) -> Image.Image:
    """Each boundary, in the color of the lower class, so that it lies inside a pore."""
    low, around = extremes[0], np.pad(extremes[0], 2, mode="edge")
    highest = np.maximum.reduce([extremes[1], around[:-4, 2:-2], around[4:, 2:-2], around[2:-2, :-4], around[2:-2, 4:]])
    outlines = Image.fromarray((1 + low % len(CLASS_COLORS)) * (highest > low))
    outlines.putpalette([0, 0, 0, 0, *(part for color in CLASS_COLORS for part in (*color, 255))], "RGBA")
    return outlines.convert("RGBA")


def _round_length(about: float) -> float:
    decade = 10 ** np.floor(np.log10(about))
    return float(max(step * decade for step in (1, 2, 5) if step * decade <= about * 1.001))


def _jpeg_url(picture: Image.Image, most_bytes: int) -> str:
    picture.save(file := BytesIO(), "JPEG", quality=85, subsampling=0)
    if len(url := data_url(file.getvalue(), "jpeg")) <= most_bytes:
        return url
    return _jpeg_url(picture.reduce(2), most_bytes)

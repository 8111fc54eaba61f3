"""Slices of a volume as pictures that a page can embed."""

from base64 import b64encode
from dataclasses import dataclass
from io import BytesIO

import numpy as np
import xarray as xr
from PIL import Image

from tomoloom.operators.base import Array
from tomoloom.operators.threads import in_parallel

_MOST_PIXELS = 720
CLASS_COLORS = [(255, 82, 82), (64, 196, 255), (255, 202, 40), (105, 240, 174), (224, 64, 251), (255, 145, 0)]
HEAT_COLORS = [(0, 0, 0), (80, 18, 123), (190, 55, 100), (250, 140, 50), (255, 250, 180)]


@dataclass(frozen=True)
class Picture:
    caption: str
    image: str
    overlay: str | None
    aspect: float
    bar_percent: float
    bar_label: str


def orthogonal_slices(
    image: xr.DataArray, labels: xr.DataArray | None, through: dict[str, float], heat: bool = False
) -> tuple[list[Picture], tuple[float, float]]:
    """Cuts through a point (by default the middle), and the values at the two ends of the gray or heat scale."""
    at = {
        dim: int(np.abs(image[dim].values - through[dim]).argmin()) if dim in through else image.sizes[dim] // 2
        for dim in "zyx"
    }
    dims = "zyx" if image.sizes["z"] > 2 else "z"
    cuts = in_parallel(lambda dim: image.isel({dim: at[dim]}).compute(), dims)
    sample = np.concatenate([cut.values.ravel()[:: 1 + cut.size // 100_000] for cut in cuts])
    low, high = (
        map(float, np.percentile(sample[np.isfinite(sample)], [0.5, 99.9])) if np.isfinite(sample).any() else (0, 1)
    )
    low = 0 if heat else low
    if "cut_at" in image.attrs:  # a few voxels hold it all
        high = max(float(cut.max()) for cut in cuts)

    def draw(number: int) -> Picture:
        dim, cut = dims[number], cuts[number]
        gray = np.nan_to_num(np.clip((cut.values - low) / ((high - low) or 1), 0, 1)) * 255
        if "channel" in cut.dims:
            gray, cut = np.moveaxis(gray, 0, -1) if len(gray) == 3 else gray.mean(axis=0), cut[0]
        elif heat:
            stops = np.linspace(0, 255, len(HEAT_COLORS))
            gray = np.stack([np.interp(gray, stops, channel) for channel in np.transpose(HEAT_COLORS)], axis=-1)
        height, width = (cut.sizes[axis] * cut[axis].attrs["spacing"] for axis in cut.dims)
        unit, bar = image.z.attrs["units"], _round_length(width / 4)
        rows, way = (slice(None), "downward") if runs_down(cut) else (slice(None, None, -1), "upward")
        outlines = None if labels is None else _embed(_outlines(labels.isel({dim: at[dim]}).values)[rows])
        caption = f"{dim} = {float(cut[dim]):.4g} {unit}; {cut.dims[1]} rightward, {cut.dims[0]} {way}"
        return Picture(
            caption, _embed(gray.astype(np.uint8)[rows]), outlines, width / height, 100 * bar / width, f"{bar:g} {unit}"
        )

    return in_parallel(draw, range(len(dims))), (low, high)


def runs_down(cut: xr.DataArray) -> bool:
    """A photograph's first row is its top."""
    return cut[cut.dims[0]].attrs.get("positive") == "down"


def _outlines(labels: Array) -> Array:
    """Each boundary, in the color of the lower class, so that it lies inside a pore."""
    zoom = max(1, _MOST_PIXELS // max(labels.shape))
    labels = labels.repeat(zoom, 0).repeat(zoom, 1)
    around = np.pad(labels, 2, mode="edge")
    highest = np.maximum.reduce([around[:-4, 2:-2], around[4:, 2:-2], around[2:-2, :-4], around[2:-2, 4:]])
    colors = np.array([(*color, 255) for color in CLASS_COLORS], np.uint8)
    return colors[labels % len(colors)] * (highest > labels)[:, :, None]


def _round_length(about: float) -> float:
    decade = 10 ** np.floor(np.log10(about))
    return float(max(step * decade for step in (1, 2, 5) if step * decade <= about * 1.001))


def _embed(pixels: Array) -> str:
    picture, file = Image.fromarray(pixels), BytesIO()
    if (zoom := _MOST_PIXELS // max(picture.size)) > 8:  # or the browser would blur so coarse a grid
        picture = picture.resize((zoom * picture.width, zoom * picture.height), Image.Resampling.NEAREST)
    picture.thumbnail((_MOST_PIXELS, _MOST_PIXELS), Image.Resampling.BOX)
    picture.save(file, "PNG", compress_level=1)
    return f"data:image/png;base64,{b64encode(file.getvalue()).decode()}"

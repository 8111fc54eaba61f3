"""Small pictures of central slices, for pages that show many results."""

from base64 import b64encode
from io import BytesIO
from pathlib import Path

import numpy as np
import xarray as xr
from PIL import Image

from tomoloom.engine.result import open_result
from tomoloom.operators.base import Array
from tomoloom.report.pictures import runs_down

_SIDE = 320


def central_slice(volume: xr.DataArray) -> Array:
    cut = volume.isel(z=volume.sizes["z"] // 2)
    picture = Image.fromarray(cut.values[:: 1 if runs_down(cut) else -1].astype(np.float32))
    picture.thumbnail((_SIDE, _SIDE), Image.Resampling.BOX, reducing_gap=None)
    return np.nan_to_num(np.asarray(picture), posinf=0, neginf=0)


def gray_window(slices: list[Array]) -> tuple[float, float]:
    """The values shown as black and white. A few noisy slices do not decide them."""
    low, high = np.median([np.percentile(values, [0.5, 99.9]) for values in slices], axis=0)
    return float(low), float(high)


def as_png(values: Array, window: tuple[float, float]) -> bytes:
    gray, file = np.clip((values - window[0]) / ((window[1] - window[0]) or 1), 0, 1) * 255, BytesIO()
    Image.fromarray(gray.astype(np.uint8)).save(file, "PNG", compress_level=1)
    return file.getvalue()


def picture_of(folder: Path) -> bytes | None:
    """The central slice of a result's image; for a sweep, of its first case."""
    result = open_result(folder)
    if cases := [case["folder"] for case in result.attrs["summary"].get("cases", ()) if not case["error"]]:
        result = open_result(folder / cases[0])
    if "image" not in result:
        return None
    cut = central_slice(result["image"])
    return as_png(cut, gray_window([cut]))


def data_url(png: bytes) -> str:
    return f"data:image/png;base64,{b64encode(png).decode()}"

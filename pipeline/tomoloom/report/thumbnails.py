"""Small pictures of central slices, for pages that show many results."""

from io import BytesIO
from pathlib import Path

import xarray as xr
from PIL import Image

from tomoloom.base.types import Array
from tomoloom.report.boxes import Box, gather, voxel_of
from tomoloom.report.pictures import Window, shaded, upright, window_of
from tomoloom.results.opening import stored_scene
from tomoloom.store.folder import read_summary

_SIDE = 320  # in pixels; a plain choice


def central_slice(volume: xr.DataArray) -> Array:
    box = Box.whole(volume.shape).cut(0, len(volume) // 2)
    reduction = max(volume.shape[1:]) / _SIDE
    box = box.within(box.size / reduction**2, voxel_of(volume), _SIDE)
    (means,) = gather(volume, [box])
    return upright(means[0, 0], volume)


def as_png(values: Array, window: Window) -> bytes:
    file = BytesIO()
    Image.fromarray(shaded(values, window)).save(file, "PNG", compress_level=1)
    return file.getvalue()


def picture_of(folder: Path) -> bytes | None:
    """The central slice of a result's image; for a sweep, of its first case."""
    summary = read_summary(folder)
    if cases := [case["folder"] for case in summary.get("cases", ()) if not case["error"]]:
        return picture_of(folder / cases[0])
    scene = stored_scene(folder, summary)
    if "image" not in scene:
        return None
    cut = central_slice(scene["image"])
    return as_png(cut, window_of([cut]))

"""All that a report shows of a run's arrays. It is kept in the store, so that a repeated run reads none of them."""

from typing import Any

import numpy as np
import xarray as xr

from tomoloom.base.memory import PROGRAM_BYTES
from tomoloom.base.types import Array
from tomoloom.execution.outcome import Outcome, result_branch
from tomoloom.plugin.scene import Scene
from tomoloom.report.boxes import gather, planes_through
from tomoloom.report.defects import Defects
from tomoloom.report.drawing import extremes
from tomoloom.report.pictures import RAMPS, shaded, still, window_of
from tomoloom.report.viewer import Viewer, ramp_of
from tomoloom.store.sealed import read_sealed, write_sealed

MOST_BINS, _FEWEST_BINS, _MEMORY_PER_BIN = 4_500_000, 300_000, 80
_PICTURE_BYTES, _VOXEL_AND_PICTURE_BYTES = 2_000_000, 9_000_000
_MOST_OTHERS = 4


def stored_views(outcomes: list[Outcome], memory: int) -> dict[str, Any]:
    bins = int(np.clip((memory - PROGRAM_BYTES) // _MEMORY_PER_BIN, _FEWEST_BINS, MOST_BINS))
    branch = result_branch(outcomes)
    # Another limit in a rule changes no picture.
    newest = next((outcome for outcome in reversed(branch) if outcome.variables), branch[0])
    path = newest.entry.group.with_suffix(".views")
    views = read_sealed(path) if newest.cached else None
    if views is None or views["bins"] < bins:
        views = views_of(newest.scene, bins) | {"bins": bins}
        write_sealed(path, views)
    return views


def views_of(scene: Scene, bins: int = MOST_BINS) -> dict[str, Any]:
    """`bins` bounds the voxels that are held of each volume."""
    volumes = _volumes(scene)
    image = volumes.get("image")
    defects = Defects.of(scene, image)
    if image is None:
        return {"defects": defects.table}
    if image.shape[:2] == (1, 1):
        titles = {"image": "The estimate", "std": "Its standard deviation"}
        return {"defects": defects.table, "profiles": [_profile(titles[n], volumes[n]) for n in titles if n in volumes]}

    place, point = "the middle", np.array(image.shape) // 2
    if len(defects.places):
        place, point = "the largest defect", np.rint(defects.places[0, :3]).astype(int)
    elif image.attrs.get("cut_at") == "peak":
        place, point = "the peak", np.array(np.unravel_index(np.abs(image.values).argmax(), image.shape))
    viewer = Viewer(volumes, point, defects.places, bins)
    others = [
        item
        for name, item in scene.variables.items()
        if "title" in item.attrs and _is_volume(item) and item.sizes["y"] > 1
    ][:_MOST_OTHERS]
    each = _PICTURE_BYTES // (len(viewer.planes) * (1 + ("std" in volumes)) + 3 * len(others))
    stills = [_of_layer(viewer, "image", f"Slices through {place}", each)]
    stills += [_of_layer(viewer, "std", "The posterior's standard deviation", each)] if "std" in volumes else []
    stills += [_of_other(item, point if item.shape[-3:] == image.shape else None, bins, each) for item in others]
    taken = sum(len(picture["url"]) for row in stills for picture in row["pictures"])
    return {"defects": defects.table, "stills": stills, "viewer": viewer.content(_VOXEL_AND_PICTURE_BYTES - taken)}


def _volumes(scene: Scene) -> dict[str, xr.DataArray]:
    """Under `image`, the best that there is to show; and what else lies on its grid."""
    names = [name for name in ("image", "truth", "labels") if name in scene and scene[name].dims == ("z", "y", "x")]
    if not names:
        return {}
    image = scene[names[0]]
    beside = ["labels", "regions"]
    if names[0] == "image":
        beside += ["std"] if "zero_db" in image.attrs else ["truth", "std"]
    volumes = {name: scene[name] for name in beside if name in scene and scene[name].sizes == image.sizes}
    return {"image": _in_decibels(image) if "zero_db" in image.attrs else image, **volumes}


def _is_volume(array: xr.DataArray) -> bool:
    return array.dims in (("z", "y", "x"), ("channel", "z", "y", "x"))


def _in_decibels(power: xr.DataArray) -> xr.DataArray:
    """The highest 20."""
    ratio = power.values / power.attrs["zero_db"]
    levels = 10 * np.log10(np.maximum(ratio, max(ratio.max() / 100, 1e-30)))
    return power.copy(data=levels).assign_attrs(units="dB")


def _profile(title: str, line: xr.DataArray) -> dict[str, Any]:
    """The arguments of `Chart.line`, for an image with one axis."""
    values = np.abs(line.values.ravel()) if line.dtype.kind == "c" else line.values.ravel()
    kept = extremes(values, 2000)
    labels = {"title": title, "x_label": line.x.attrs["units"], "y_label": line.attrs.get("units") or "value"}
    return labels | {"x": line.x.values[kept].tolist(), "y": values[kept].tolist()}


def _of_layer(viewer: Viewer, name: str, title: str, most_bytes: int) -> dict[str, Any]:
    volume, window, ramp = viewer.volumes[name], viewer.windows[name], ramp_of(name)
    pictures = []
    for axis, plane in enumerate(viewer.planes):
        labels = plane.layers.get("labels") if name == "image" else None
        pictures.append(still(volume, axis, plane.box, shaded(plane.layers[name], window), ramp, labels, most_bytes))
    return _row(title, volume, pictures, window, ramp)


def _of_other(volume: xr.DataArray, point: Array | None, bins: int, most_bytes: int) -> dict[str, Any]:
    """Three channels are a color picture; of any other number, the first is shown."""
    boxes = planes_through(volume, np.array(volume.shape[-3:]) // 2 if point is None else point, bins // 8)
    channels = [volume] if volume.ndim == 3 else list(volume) if len(volume) == 3 else [volume[0]]
    cuts = [np.concatenate(parts) for parts in zip(*(gather(channel, boxes) for channel in channels), strict=True)]
    window = window_of(cuts)
    pictures = [
        still(volume, axis, box, shaded(cuts[axis], window), "gray", None, most_bytes) for axis, box in enumerate(boxes)
    ]
    return _row(volume.attrs["title"], volume, pictures, window, "gray")


def _row(title: str, volume: xr.DataArray, pictures: list[Any], window: Any, ramp: str) -> dict[str, Any]:
    units = volume.attrs.get("units", "")
    return {"title": title, "pictures": pictures, "window": window, "ramp": RAMPS[ramp], "units": units}

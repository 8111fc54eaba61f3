"""All that a report shows of a run's volumes. It is kept in the store, so that a repeated run reads none of them."""

from typing import Any

import numpy as np
import xarray as xr

from tomoloom.base.memory import PROGRAM_BYTES
from tomoloom.base.types import Array
from tomoloom.execution.outcome import Outcome
from tomoloom.plugin.scene import Scene
from tomoloom.report.boxes import gather, planes_through
from tomoloom.report.defects import Defects
from tomoloom.report.drawing import extremes
from tomoloom.report.pictures import RAMPS, Window, shaded, still, window_of
from tomoloom.report.viewer import Viewer, ramp_of
from tomoloom.store.sealed import read_sealed, write_sealed

_LAYOUT = 2  # of the stored views; those of another are made again
_VOXEL_AND_PICTURE_BYTES = 9_000_000  # the rest of a page's 10 MB is for its text
MOST_BINS = _VOXEL_AND_PICTURE_BYTES // 2
# These are plain choices. A test holds the report to its memory.
_FEWEST_BINS = 300_000
_MEMORY_PER_BIN = 80
_PICTURE_BYTES = 2_000_000
_MOST_OTHERS = 4
_BINS_PER_OTHER_BIN = 8
_MOST_PROFILE_POINTS = 2000
_SHOWN_DECIBELS = 20


def stored_views(branch: list[Outcome], defects: Defects, memory: int) -> dict[str, Any]:
    bins = int(np.clip((memory - PROGRAM_BYTES) // _MEMORY_PER_BIN, _FEWEST_BINS, MOST_BINS))
    # Another limit in a rule changes no picture, unless the report then opens at another defect.
    newest = next((outcome for outcome in reversed(branch) if outcome.variables), branch[0])
    path = newest.entry.group.with_suffix(".views")
    made_for = {"layout": _LAYOUT, "opening": defects.featured[:1]}
    views = read_sealed(path) if newest.cached else None
    if views is None or views.get("made_for") != made_for or views["bins"] < bins:
        views = views_of(newest.scene, defects, bins) | {"bins": bins, "made_for": made_for}
        write_sealed(path, views)
    return views


def views_of(scene: Scene, defects: Defects, bins: int) -> dict[str, Any]:
    """`bins` bounds the voxels that are held of each volume."""
    volumes = shown_volumes(scene)
    if not volumes:
        return {}
    image = volumes["image"]
    if image.shape[:2] == (1, 1):
        titles = {"image": "The estimate", "std": "Its standard deviation"}
        return {"profiles": [_profile(title, volumes[name]) for name, title in titles.items() if name in volumes]}

    places = defects.places(defects.featured, image)
    place, point = _opening(image, defects, places)
    part_level = scene["part_level"].value if scene.is_made_from("part_level", "image") else None
    viewer = Viewer(volumes, point, places, bins, part_level)

    layers = {"image": f"Slices through {place}", "std": "The image's standard deviation"}
    layers = {name: title for name, title in layers.items() if name in volumes}
    others = [item for item in scene.variables.values() if _is_other_picture(item)][:_MOST_OTHERS]
    bytes_of_each = _PICTURE_BYTES // (len(viewer.planes) * len(layers) + 3 * len(others))
    stills = [_of_layer(viewer, name, title, bytes_of_each) for name, title in layers.items()]
    for other in others:
        shape = other.shape[-3:]
        through = point if shape == image.shape else np.array(shape) // 2
        stills.append(_of_other(other, through, bins, bytes_of_each))
    taken = sum(len(picture["url"]) for row in stills for picture in row["pictures"])
    return {"stills": stills, "viewer": viewer.content(_VOXEL_AND_PICTURE_BYTES - taken)}


def shown_volumes(scene: Scene) -> dict[str, xr.DataArray]:
    """Under `image`, the best that there is to show; and what else lies on its grid."""
    names = [name for name in ("image", "truth", "labels") if name in scene and scene[name].dims == ("z", "y", "x")]
    if not names:
        return {}
    image = scene[names[0]]
    is_power = "zero_db" in image.attrs
    beside = ["labels", "regions"]
    if names[0] == "image":
        beside += ["std"] if is_power else ["truth", "std"]
    volumes = {name: scene[name] for name in beside if name in scene and scene[name].sizes == image.sizes}
    return {"image": _in_decibels(image) if is_power else image, **volumes}


def _opening(image: xr.DataArray, defects: Defects, places: Array) -> tuple[str, Array]:
    """Where the first slices cross, in words and as indices."""
    if len(places):
        return f"defect {defects.featured[0] + 1}", np.rint(places[0, :3]).astype(int)
    if image.attrs.get("cut_at") == "peak":
        return "the peak", np.array(np.unravel_index(np.abs(image.values).argmax(), image.shape))
    return "the middle", np.array(image.shape) // 2


def _is_other_picture(array: xr.DataArray) -> bool:
    is_volume = array.dims in (("z", "y", "x"), ("channel", "z", "y", "x"))
    return "title" in array.attrs and is_volume and array.sizes["y"] > 1


def _in_decibels(power: xr.DataArray) -> xr.DataArray:
    ratio = power.values / power.attrs["zero_db"]
    floor = max(ratio.max() / 10 ** (_SHOWN_DECIBELS / 10), 1e-30)
    return power.copy(data=10 * np.log10(np.maximum(ratio, floor))).assign_attrs(units="dB")


def _profile(title: str, line: xr.DataArray) -> dict[str, Any]:
    """The arguments of `Chart.line`, for an image with one axis."""
    values = line.values.ravel()
    if line.dtype.kind == "c":
        values = np.abs(values)
    kept = extremes(values, _MOST_PROFILE_POINTS)
    return {
        "title": title,
        "x_label": line.x.attrs["units"],
        "y_label": line.attrs.get("units") or "value",
        "x": line.x.values[kept].tolist(),
        "y": values[kept].tolist(),
    }


def _of_layer(viewer: Viewer, name: str, title: str, most_bytes: int) -> dict[str, Any]:
    volume = viewer.volumes[name]
    window = viewer.windows[name]
    ramp = ramp_of(name)
    pictures = []
    for axis, plane in enumerate(viewer.planes):
        labels = plane.layers.get("labels") if name == "image" else None
        pictures.append(still(volume, axis, plane.box, shaded(plane.layers[name], window), ramp, labels, most_bytes))
    return _row(title, volume, pictures, window, ramp)


def _of_other(volume: xr.DataArray, point: Array, bins: int, most_bytes: int) -> dict[str, Any]:
    """Three channels are a color picture; of any other number, the first is shown."""
    if volume.ndim == 3:
        channels = [volume]
    elif len(volume) == 3:
        channels = list(volume)
    else:
        channels = [volume[0]]
    boxes = planes_through(volume, point, bins // _BINS_PER_OTHER_BIN)
    by_channel = [gather(channel, boxes) for channel in channels]
    cuts = [np.concatenate(parts) for parts in zip(*by_channel, strict=True)]
    window = window_of(cuts)
    pictures = [
        still(volume, axis, box, shaded(cuts[axis], window), "gray", None, most_bytes) for axis, box in enumerate(boxes)
    ]
    return _row(volume.attrs["title"], volume, pictures, window, "gray")


def _row(title: str, volume: xr.DataArray, pictures: list[Any], window: Window, ramp: str) -> dict[str, Any]:
    units = volume.attrs.get("units", "")
    return {"title": title, "pictures": pictures, "window": window, "ramp": RAMPS[ramp], "units": units}

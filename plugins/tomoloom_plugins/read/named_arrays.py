"""Files that hold arrays by name and follow no standard: which is the scan, and which are its flats and angles."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from tomoloom import MOST_VIEWS, Array, Facts, GeometrySpec, InputError, Note, Scan, suggestion
from tomoloom.formats import Frames
from tomoloom_plugins.read.images.names import angle_unit_in, names_angles

_DATA = ("data", "projections", "sinogram", "image", "volume")
_FLATS = ("flat", "flats", "white", "data_white")
_DARKS = ("dark", "darks", "data_dark")
# As in the geometry's own check: fewer views may well lie within a few degrees.
_TELLING_VIEWS = 8
_ONE_TURN_RAD = 2 * np.pi + 0.01
_MOST_NAMED = 8  # arrays in a message; a plain choice


@dataclass(frozen=True)
class Stored:
    """An array that takes slices, and its axes in the order in which a user counts them: frames, rows, columns."""

    array: Any
    axes: tuple[int, ...] | None = None
    is_of_matlab: bool = False
    """MATLAB counts a picture's rows first, and a sinogram's views last."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape[axis] for axis in self._axes)

    @property
    def holds_images(self) -> bool:
        return len(self.shape) > 2 or (len(self.shape) == 2 and min(self.shape) > 1)

    def frames(self, time_index: int | None = None, views: int | None = None) -> Frames:
        """If just one axis is as long as the number of views, it counts the frames."""
        axes = list(self._axes[-3:])
        fitting = [axis for axis in axes if self.array.shape[axis] == views]
        if len(fitting) == 1:
            place = axes.index(fitting[0])
            before, after = axes[:place], axes[place + 1 :]
            axes = fitting + (after + before if self.is_of_matlab else before + after)
        return Frames.of(self.array, axes, time_index)

    def pictures(self, time_index: int | None = None) -> Frames:
        """As flats, darks or slices."""
        if len(self.shape) == 1:  # one row
            return Frames.of(self.listed("it")[None])
        if len(self.shape) == 2 and self.is_of_matlab:
            return replace(self, axes=(1, 0)).frames(time_index)
        return self.frames(time_index)

    def listed(self, name: str) -> Array:
        """All values of an array that has at most one for each view."""
        if (size := prod(self.shape)) > MOST_VIEWS:
            raise InputError(f"{name} claims {size:,} values; the limit is {MOST_VIEWS:,}")
        return np.ravel(self.array[(slice(None),) * len(self.shape)])

    @property
    def _axes(self) -> tuple[int, ...]:
        return self.axes or tuple(range(len(self.array.shape)))


def main_array(arrays: Mapping[str, Stored], dataset: str | None) -> str:
    """The name of the one that was chosen, or that has a usual name, or else of the only stack of images."""
    if dataset is not None:
        if (name := dataset.strip("/")) not in arrays:
            raise InputError(f"it holds no array `{dataset}`. {suggestion(name, arrays)}")
        return name
    if usual := [name for name in _DATA if name in arrays]:
        return usual[0]
    stacks = [name for name, stored in arrays.items() if stored.holds_images and _last(name) not in _FLATS + _DARKS]
    if not stacks:
        raise InputError(f"it holds no images, only {', '.join(list(arrays)[:_MOST_NAMED]) or 'other things'}")
    if len(stacks) > 1:
        names = ", ".join(stacks[:_MOST_NAMED])
        raise InputError(f"it holds several arrays of images: choose one of {names} with `dataset`")
    return stacks[0]


def scan_in(arrays: Mapping[str, Stored], name: str, files: list[Path], time_index: int | None) -> Scan:
    """The named array, with the flats, darks and angles that lie in the same group."""
    group = name.removesuffix(_last(name))
    in_group = [other for other in arrays if other == group + _last(other)]
    beside = {_last(other): arrays[other] for other in in_group if other != name}
    lists = [other for other, stored in beside.items() if names_angles(other) and not stored.holds_images]
    geometry: dict[str, Any] = {}
    facts: Facts = {}
    views = None
    if len(lists) == 1:
        angles = beside[lists[0]].listed(lists[0])
        geometry, facts = angles_in_unit(angles, angle_unit_in(lists[0]))
        views = len(angles)
    flats = next((beside[key].pictures() for key in _FLATS if key in beside), None)
    darks = next((beside[key].pictures() for key in _DARKS if key in beside), None)
    frames = arrays[name].frames(time_index, views)
    volume = Scan(arrays[name].pictures(time_index), files).as_volume()
    return Scan(frames, files, GeometrySpec(**geometry), flats=flats, darks=darks, facts=facts, volume=volume)


def angles_in_unit(angles: Array, unit: str) -> tuple[dict[str, Any], Facts]:
    """As a geometry's `angles_deg` or `angles_rad`. Without a unit, their span tells."""
    if not unit and len(angles) >= _TELLING_VIEWS and np.ptp(angles) <= _ONE_TURN_RAD:
        note = Note("The angles have no unit, and were taken as radians.")
        return {"angles_rad": angles.tolist()}, {"angles_guessed": note}
    if unit.lower().startswith("rad"):
        return {"angles_rad": angles.tolist()}, {}
    if not unit or unit.lower().startswith(("deg", "°")):
        return {"angles_deg": angles.tolist()}, {}
    raise InputError(f"its angles have the unit {unit!r}, which is neither degrees nor radians")


def _last(name: str) -> str:
    return name.rpartition("/")[2]

"""Volumes whose axes have coordinates, and whose values may be packed, as xarray and netCDF write them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tomoloom import Array, InputError, Volume
from tomoloom.formats import Frames, millimeters
from tomoloom_plugins.read.volumes.placement import RAS

_UNEVENNESS = 0.01  # of a step; a plain choice, above the rounding of single precision


@dataclass(frozen=True)
class Axis:
    centers: Array
    unit: str
    spacing: float | None = None
    """It is exact, and an axis of one voxel has no other."""

    def step(self, name: str) -> float:
        steps = np.diff(self.centers.astype(float))
        if not len(steps):
            return float(self.spacing or 0)
        mean = float(steps.mean())
        if np.ptp(steps) > _UNEVENNESS * abs(mean):
            raise InputError(f"its {name} coordinates are unevenly spaced")
        return float(self.spacing) if self.spacing and np.isclose(self.spacing, mean) else mean


def on_axes(volume: Volume, axes: list[Axis], to_ras: Any = None) -> Volume:
    """With each of z, y and x ascending. Without a unit of length for each, it has no voxel size."""
    steps = np.array([axis.step(name) for name, axis in zip("zyx", axes, strict=True)])
    scales = np.array([millimeters(axis.unit) or 0 for axis in axes])
    volume = replace(volume, frames=volume.frames.flipped(*(steps < 0).tolist()))
    if not (steps * scales).all():
        return volume
    return replace(
        volume,
        voxel_mm=tuple((np.abs(steps) * scales).tolist()),
        start_mm=tuple((scales * [axis.centers.min() for axis in axes]).tolist()),
        to_ras=RAS if to_ras is None else np.array(to_ras, float),
    )


def unpacked(frames: Frames, attributes: Mapping[str, Any]) -> Frames:
    """By the attributes of the CF conventions."""
    return frames.scaled(float(attributes.get("scale_factor", 1)), float(attributes.get("add_offset", 0)))

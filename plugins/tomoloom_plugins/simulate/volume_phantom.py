"""A volume file as the object of a simulated scan."""

from pathlib import Path
from typing import Any

import numpy as np

from tomoloom import Grid, InputError, Outputs, Scene, Stage, Volume, volume_template
from tomoloom.formats import open_path, reading

WATER_PER_MM = 0.02  # near 60 keV
DEFAULT_VOXEL_MM = 0.2
_BRIGHTEST_GRAY_PER_MM = 0.075  # that of aluminum at 60 keV


def attenuation_of_hu(hounsfield_units: Any) -> Any:
    return WATER_PER_MM * (1 + hounsfield_units / 1000)


def open_volume(path: Path) -> Volume:
    source = open_path(path)
    with reading(path):
        return source if isinstance(source, Volume) else source.as_volume()


class VolumePhantom(Stage):
    name = "phantom"
    path: Path
    material: str | None
    slices: int | None
    voxel_mm: float | None
    attenuation_per_mm: float | None

    def describe(self, scene: Scene) -> Outputs:
        volume = open_volume(self.path)
        grid = volume.grid(self.voxel_mm or volume.voxel_mm or DEFAULT_VOXEL_MM)
        shape = grid.slab(slice(0, self.slices)).shape
        centered = Grid(shape, grid.voxel_mm)
        return {"truth": volume_template(centered, materials=[self.material or "water"])}

    def run(self) -> Outputs:
        volume = open_volume(self.path)
        count = min(self.slices or len(volume.frames), len(volume.frames))
        start = (len(volume.frames) - count) // 2
        with reading(self.path):
            values = volume.frames.read(slice(start, start + count)).astype(np.float32)
            if not np.isfinite(values).all() or not values.any():
                raise InputError("a phantom's values must be finite, and not all zero")
        if volume.units == "HU":
            values = np.maximum(attenuation_of_hu(values), 0)
        is_gray_levels = volume.frames.dtype.kind != "f" and volume.units != "HU"
        if self.attenuation_per_mm or is_gray_levels:
            values *= (self.attenuation_per_mm or _BRIGHTEST_GRAY_PER_MM) / values.max()
        return {"truth": values}

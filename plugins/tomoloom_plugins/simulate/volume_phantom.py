"""A volume file as the object of a simulated scan."""

from pathlib import Path

import numpy as np

from tomoloom import Grid, InputError, Outputs, Scene, Stage, Volume, volume_template
from tomoloom.formats import open_path, reading

WATER_PER_MM = 0.02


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
        grid = volume.grid(self.voxel_mm or volume.voxel_mm or 0.2)
        return {
            "truth": volume_template(
                Grid(grid.slab(slice(0, self.slices)).shape, grid.voxel_mm), materials=[self.material or "water"]
            )
        }

    def run(self) -> Outputs:
        volume = open_volume(self.path)
        count = min(self.slices or len(volume.frames), len(volume.frames))
        start = (len(volume.frames) - count) // 2
        with reading(self.path):
            values = volume.frames.read(slice(start, start + count)).astype(np.float32)
            if not np.isfinite(values).all() or not values.any():
                raise InputError("a phantom's values must be finite, and not all zero")
        if volume.units == "HU":
            values = np.maximum(WATER_PER_MM * (1 + values / 1000), 0)
        # Whole numbers are gray levels, not attenuations, so they are always scaled.
        if self.attenuation_per_mm or (volume.frames.dtype.kind != "f" and volume.units != "HU"):
            values *= (self.attenuation_per_mm or 0.075) / values.max()
        return {"truth": values}

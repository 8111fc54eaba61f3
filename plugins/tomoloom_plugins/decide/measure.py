import numpy as np
import xarray as xr
from pydantic import NonNegativeFloat

from tomoloom import Access, Array, InputError, Outputs, Reduce, Scene, Stage, Value
from tomoloom.engine.scene import grid_of
from tomoloom_plugins.decide import pores


class Measure(Stage):
    """Measure the pores: the regions of class 0 that the material encloses.

    A void that reaches the volume's border is outside the part. Without a pixel size, names end in `px`.
    """

    name = "measure"
    ignore_below_mm: NonNegativeFloat = 0
    """Pores with a smaller equivalent diameter count as material."""

    def access(self) -> Access:
        return Reduce("z")

    def describe(self, scene: Scene) -> Outputs:
        if self.ignore_below_mm and _unit(scene) != "mm":
            raise InputError("ignore_below_mm needs a pixel size: give geometry.detector.pixel_mm")
        return self._outputs(dict.fromkeys(["voxels", "largest_diameter", "z", "y", "x"], np.zeros(0)), 1, scene)

    def run(self, labels: Array, block: slice, scene: Scene) -> tuple[pores.Found, int]:
        return pores.in_block(labels == 0, block.start, grid_of(scene["labels"])), int(np.count_nonzero(labels))

    def combine(self, parts: list[tuple[pores.Found, int]], scene: Scene) -> Outputs:
        material = sum(count for _, count in parts)
        if not material:
            raise InputError("there is no material: every voxel has the label 0")
        return self._outputs(pores.joined([found for found, _ in parts], grid_of(scene["labels"])), material, scene)

    def _outputs(self, table: pores.Table, material: int, scene: Scene) -> Outputs:
        unit, voxel_volume = _unit(scene), float(np.prod(grid_of(scene["labels"]).voxel_mm))
        volume = table["voxels"] * voxel_volume
        columns = {
            f"volume_{unit}3": volume,
            f"equivalent_diameter_{unit}": np.cbrt(6 / np.pi * volume),
            **{f"{name}_{unit}": table[name] for name in ("largest_diameter", "z", "y", "x")},
        }
        counted = columns[f"equivalent_diameter_{unit}"] >= self.ignore_below_mm
        part = material * voxel_volume + volume.sum()
        return {
            "porosity_percent": Value(float(100 * volume[counted].sum() / part)),
            "defect_count": Value(int(counted.sum())),
            f"largest_diameter_{unit}": Value(float(table["largest_diameter"][counted].max(initial=0))),
            f"largest_volume_{unit}3": Value(float(volume[counted].max(initial=0))),
            f"part_volume_{unit}3": Value(float(part)),
            **{f"defect_{name}": xr.DataArray(column[counted], dims="defect") for name, column in columns.items()},
        }


def _unit(scene: Scene) -> str:
    return "mm" if scene["labels"].z.attrs["units"] == "mm" else "px"

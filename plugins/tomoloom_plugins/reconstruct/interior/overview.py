"""The stage `overview`."""

from math import ceil

import numpy as np
import xarray as xr

from tomoloom import Access, Array, Grid, InputError, Outputs, Reduce, Scene, Stage, grid_of, template, unit_of
from tomoloom.operators import mean_of_groups

# Plain choices.
_VOXELS = 128  # along each side, at most
_MATERIAL = 0.1  # of the densest,
_DENSE_PERCENTILE = 99  # which is this percentile
_MARGIN = 2  # voxels of air that are kept about the sample
_DIMS = ("overview_z", "overview_y", "overview_x")


class KeepOverview(Stage):
    """Keep a coarse copy of the image. A later `fbp` of an interior scan of the same sample takes its level from it."""

    name = "overview"
    outlives_inputs = True

    def access(self) -> Access:
        return Reduce("z")

    def describe(self, scene: Scene) -> Outputs:
        image = scene["image"]
        if unit_of(image) != "mm":
            raise InputError("it needs the size of a voxel")
        grid = _coarse(grid_of(image))
        return {"overview": _on(template(dict(zip(_DIMS, grid.shape, strict=True))).values, grid)}

    def run(self, image: Array, scene: Scene) -> Array:
        _, *factors = _factors(scene["image"].shape)
        return mean_of_groups(np.nan_to_num(image, posinf=0, neginf=0), *factors)

    def combine(self, parts: list[Array], scene: Scene) -> Outputs:
        grid = _coarse(grid_of(scene["image"]))
        along_z, _, _ = _factors(scene["image"].shape)
        slices = np.concatenate(parts)[: grid.shape[0] * along_z]
        values = slices.reshape(-1, along_z, *grid.shape[1:]).mean(axis=1, dtype=np.float32)

        # Without the air about it, the grid stays clear of a source that comes near.
        is_material = (values > _MATERIAL * np.percentile(values, _DENSE_PERCENTILE)).any(axis=0)
        if not is_material.any():
            raise InputError("the image shows no sample")
        y, x = (slice(max(found.min() - _MARGIN, 0), found.max() + 1 + _MARGIN) for found in np.nonzero(is_material))
        _, all_y, all_x = grid.axes
        center = (grid.center_mm[0], float(all_y[y].mean()), float(all_x[x].mean()))
        values = values[:, y, x]
        return {"overview": _on(values, Grid(values.shape, grid.voxel_mm, center))}


def grid_of_overview(overview: xr.DataArray) -> Grid:
    return Grid(overview.shape, tuple(overview.attrs["voxel_mm"]), tuple(overview.attrs["center_mm"]))  # type: ignore[arg-type]


def _on(values: Array, grid: Grid) -> xr.DataArray:
    return xr.DataArray(values, dims=_DIMS, attrs={"voxel_mm": list(grid.voxel_mm), "center_mm": list(grid.center_mm)})


def _factors(shape: tuple[int, ...]) -> list[int]:
    return [ceil(size / _VOXELS) for size in shape]


def _coarse(grid: Grid) -> Grid:
    factors = np.array(_factors(grid.shape))
    center = grid.center_mm - grid.shape % factors * grid.voxel_mm / 2  # what is left over at the far edges is dropped
    return Grid(*(tuple(values.tolist()) for values in (grid.shape // factors, factors * grid.voxel_mm, center)))

"""OME-Zarr 0.5. Level n is the group `sn`, with coordinates, so that xarray opens it too."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from tomoloom.base.threads import in_parallel, spans
from tomoloom.operators.geometry import Grid
from tomoloom.operators.sampling import mean_of_groups
from tomoloom.plugin.templates import grid_of, volume_template
from tomoloom.store.chunks import ChunkedArray
from tomoloom.store.groups import create_arrays, open_arrays

_SMALLEST_SIDE = 64


def write_pyramid(volume: xr.DataArray, path: Path) -> None:
    import zarr

    name, unit, grid, factors = str(volume.name), volume.z.attrs["units"], grid_of(volume), (1, 1, 1)
    datasets: list[dict[str, Any]] = []
    while True:
        level = path / f"s{len(datasets)}"
        (target,) = create_arrays(level, {name: volume_template(grid, unit, volume.dtype, **volume.attrs)}).values()
        _fill(target, volume, factors)
        datasets.append({"path": f"{level.name}/{name}", "coordinateTransformations": _placement(grid)})
        if max(grid.shape) <= _SMALLEST_SIDE:
            break
        volume, (grid, factors) = open_arrays(level)[name], _halved(grid)
    axes = [{"name": dim, "type": "space", **({"unit": "millimeter"} if unit == "mm" else {})} for dim in "zyx"]
    ome: Any = {"version": "0.5", "multiscales": [{"name": name, "axes": axes, "datasets": datasets}]}
    zarr.create_group(path, attributes={"ome": ome})


def _placement(grid: Grid) -> list[dict[str, Any]]:
    return [
        {"type": "scale", "scale": list(grid.voxel_mm)},
        {"type": "translation", "translation": grid.corners[0, ::-1].tolist()},
    ]


def _halved(grid: Grid) -> tuple[Grid, Any]:
    shape, voxel = np.array(grid.shape), np.array(grid.voxel_mm)
    factors = np.where(shape > 1, 2, 1)
    center = grid.center_mm - shape % factors * voxel / 2
    return Grid(*(tuple(values.tolist()) for values in (shape // factors, voxel * factors, center))), factors


def _fill(target: ChunkedArray, source: xr.DataArray, factors: Any) -> None:
    """Means of the finer level; for labels, samples, because a mean of classes is no class."""
    dz, dy, dx = factors

    def write(tile: tuple[slice, slice]) -> None:
        z, y = tile
        values = source[z.start * dz : z.stop * dz, y.start * dy : y.stop * dy, : target.shape[2] * dx].values
        if source.dtype.kind != "f":
            values = values[::dz, ::dy, ::dx]
        elif max(factors) > 1:
            values = mean_of_groups(sum(values[start::dz] for start in range(dz)) / dz, dy, dx)
        target.write((z, y, slice(None)), values)

    slabs, strips = (spans(size, extent) for size, extent in zip(target.shape[:2], target.chunk_shape, strict=False))
    in_parallel(write, [(z, y) for z in slabs for y in strips])

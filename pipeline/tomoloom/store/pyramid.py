"""OME-Zarr 0.5. Level n is the group `sn`, with coordinates, so that xarray opens it too."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from tomoloom.base.threads import in_parallel, spans
from tomoloom.base.types import Array
from tomoloom.operators.geometry import Grid
from tomoloom.operators.sampling import mean_of_groups
from tomoloom.plugin.templates import grid_of, volume_template
from tomoloom.store.chunks import ChunkedArray
from tomoloom.store.groups import create_arrays, open_arrays

Convert = Callable[[Array], Array]
_SMALLEST_SIDE = 64  # a plain choice: a viewer loads such a level at once


def write_pyramid(volume: xr.DataArray, path: Path, convert: Convert = np.asarray) -> None:
    """Write a named volume as OME-Zarr, halved until it is small. Each piece of it passes through `convert`."""
    import zarr

    name = str(volume.name)
    grid = grid_of(volume)
    levels = [_level(path, 0, grid, volume, np.ones(3, int), convert)]
    while max(grid.shape) > _SMALLEST_SIDE:
        finer = open_arrays(path / f"s{len(levels) - 1}")[name]
        factors = np.where(np.array(grid.shape) > 1, 2, 1)
        grid = _coarser(grid, factors)
        levels.append(_level(path, len(levels), grid, finer, factors, np.asarray))

    unit = {"unit": "millimeter"} if volume.z.attrs["units"] == "mm" else {}
    axes = [{"name": dim, "type": "space", **unit} for dim in "zyx"]
    ome: Any = {"version": "0.5", "multiscales": [{"name": name, "axes": axes, "datasets": levels}]}
    zarr.create_group(path, attributes={"ome": ome})


def _level(
    path: Path, number: int, grid: Grid, source: xr.DataArray, factors: Array, convert: Convert
) -> dict[str, Any]:
    """Writes one level, and gives its entry in the list of levels."""
    name = str(source.name)
    dtype = convert(np.zeros(0, source.dtype)).dtype
    template = volume_template(grid, source.z.attrs["units"], dtype, **source.attrs)
    template["z"].attrs = source.z.attrs | template.z.attrs  # with the volume's place in the world
    target = create_arrays(path / f"s{number}", {name: template})[name]
    _fill(target, source, factors, convert)
    placement = [
        {"type": "scale", "scale": list(grid.voxel_mm)},
        {"type": "translation", "translation": grid.corners[0, ::-1].tolist()},
    ]
    return {"path": f"s{number}/{name}", "coordinateTransformations": placement}


def _coarser(grid: Grid, factors: Array) -> Grid:
    """What is left over at the far ends is dropped, which moves the center."""
    shape, left_over = np.divmod(grid.shape, factors)
    center = grid.center_mm - left_over * grid.voxel_mm / 2
    voxel = factors * grid.voxel_mm
    return replace(grid, shape=tuple(shape.tolist()), voxel_mm=tuple(voxel.tolist()), center_mm=tuple(center.tolist()))


def _fill(target: ChunkedArray, source: xr.DataArray, factors: Array, convert: Convert) -> None:
    """Means of the finer level; for labels, samples, because a mean of classes is no class."""
    along_z, along_y, along_x = factors
    is_gray = source.dtype.kind == "f" or "scale_factor" in source.attrs

    def write(tile: tuple[slice, slice]) -> None:
        z, y = tile
        finer_z = slice(z.start * along_z, z.stop * along_z)
        finer_y = slice(y.start * along_y, y.stop * along_y)
        values = source.variable[finer_z, finer_y, : target.shape[2] * along_x].values
        if not is_gray:
            values = values[::along_z, ::along_y, ::along_x]
        elif max(factors) > 1:
            slices = [values[start::along_z].astype(np.float32, copy=False) for start in range(along_z)]
            values = mean_of_groups(sum(slices[1:], slices[0]) / np.float32(along_z), along_y, along_x)
            if source.dtype.kind != "f":
                values = np.rint(values)
        target.write((z, y, slice(None)), convert(values))

    slabs = spans(target.shape[0], target.chunk_shape[0])
    strips = spans(target.shape[1], target.chunk_shape[1])
    in_parallel(write, product(slabs, strips))

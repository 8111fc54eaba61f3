"""Each writer goes through a volume a slab at a time."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from tomoloom import Array, grid_of, in_parallel, spans
from tomoloom.formats import THICKNESS, write_pyramid

_LANES = 2  # one reads while the other writes


def write_csv(table: dict[str, Array], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["defect", *table])
        writer.writerows(
            [number, *(f"{value:.7g}" for value in row)]
            for number, row in enumerate(zip(*table.values(), strict=True), 1)
        )


def write_tiff(volume: xr.DataArray, path: Path) -> None:
    """As ImageJ writes it, which most viewers read. Rows rise along y."""
    import tifffile

    dz, dy, dx = grid_of(volume).voxel_mm
    dtype = volume.dtype if volume.dtype.char in "BHhf" else np.dtype(np.float32)  # ImageJ has no others
    options: dict[str, Any] = {
        "imagej": True,
        "resolution": (1 / dx, 1 / dy),
        "metadata": {"spacing": dz, "unit": volume.z.attrs["units"]},
    }
    if path.suffix.lower() not in (".tif", ".tiff"):
        path.mkdir()

        def write(slab: slice, values: Array) -> None:
            for number, image in enumerate(values, slab.start):
                tifffile.imwrite(path / f"slice_{number:05d}.tif", image.astype(dtype), **options)

        _each_slab(write, volume)
        return
    options["metadata"]["axes"] = "ZYX"
    options["truncate"] = volume.nbytes > 4e9  # ImageJ goes past 4 GB by describing only the first page
    start, _ = tifffile.imwrite(path, shape=volume.shape, dtype=dtype, returnoffset=True, **options)  # type: ignore[misc]
    _fill(path, start, volume, dtype)


def write_nifti(volume: xr.DataArray, path: Path) -> None:
    import nibabel
    from isal import igzip

    grid, header = grid_of(volume), nibabel.Nifti1Header()
    affine = nibabel.affines.from_matvec(np.diag(grid.voxel_mm[::-1]), grid.corners[0])
    header.set_data_shape(volume.shape[::-1])
    header.set_data_dtype(volume.dtype)
    header.set_qform(affine, "scanner")
    header.set_sform(affine, "scanner")
    header.set_xyzt_units("mm" if volume.z.attrs["units"] == "mm" else "unknown")
    if path.suffix.lower() == ".gz":
        with igzip.open(path, "wb", 1) as file:
            header.write_to(file)
            for slab in spans(len(volume), THICKNESS):
                file.write(volume[slab].values.tobytes())
    else:
        with path.open("wb") as file:
            header.write_to(file)
        _fill(path, header.get_data_offset(), volume, volume.dtype)


def _fill(path: Path, start: int, volume: xr.DataArray, dtype: np.dtype) -> None:
    """Write the voxels into a file, after its header."""

    def write(slab: slice, values: Array) -> None:
        with path.open("r+b") as file:
            file.seek(start + slab.start * values[0].size * dtype.itemsize)
            file.write(np.ascontiguousarray(values, dtype).data)

    _each_slab(write, volume)


def _each_slab(write: Callable[[slice, Array], Any], volume: xr.DataArray) -> None:
    slabs = spans(len(volume), THICKNESS)
    in_parallel(
        lambda lane: [write(slab, volume.variable[slab].values) for slab in slabs[lane::_LANES]],
        range(_LANES),
    )


VOLUME_WRITERS = {"ome-zarr": write_pyramid, "tiff": write_tiff, "nifti": write_nifti}

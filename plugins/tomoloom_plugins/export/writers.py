"""Each writer goes through a volume a slab at a time."""

import csv
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from tomoloom import Array
from tomoloom.engine.chunks import THICKNESS
from tomoloom.engine.pyramid import write_pyramid
from tomoloom.engine.scene import grid_of
from tomoloom.operators.threads import spans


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
    options: dict[str, Any] = {
        "imagej": True,
        "resolution": (1 / dx, 1 / dy),
        "metadata": {"spacing": dz, "unit": volume.z.attrs["units"]},
    }
    if path.suffix.lower() not in (".tif", ".tiff"):
        path.mkdir()
        for number, values in enumerate(_slices(volume)):
            tifffile.imwrite(path / f"slice_{number:05d}.tif", values, **options)
        return
    options["metadata"]["axes"] = "ZYX"
    # ImageJ goes past 4 GB by describing only the first page.
    tifffile.imwrite(
        path, _slices(volume), shape=volume.shape, dtype=volume.dtype, truncate=volume.nbytes > 4e9, **options
    )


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
    with igzip.open(path, "wb", 1) if path.suffix.lower() == ".gz" else path.open("wb") as file:
        header.write_to(file)
        for values in _slices(volume):
            file.write(np.ascontiguousarray(values).data)


def _slices(volume: xr.DataArray) -> Iterator[Array]:
    """The next slab is read while this one is written."""
    first, *others = spans(len(volume), THICKNESS)
    values = volume.variable[first].values
    with ThreadPoolExecutor(1) as ahead:
        for slab in others:
            following = ahead.submit(np.asarray, volume.variable[slab])
            yield from values
            values = following.result()
    yield from values


VOLUME_WRITERS = {"ome-zarr": write_pyramid, "tiff": write_tiff, "nifti": write_nifti}

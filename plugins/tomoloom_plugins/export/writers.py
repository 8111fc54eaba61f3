"""A writer for each format of volumes. Each goes through the volume a slab at a time."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tomoloom import Array, grid_of, spans
from tomoloom.formats import THICKNESS, affine_of, write_pyramid
from tomoloom_plugins.export.headers import RAS_TO_LPS, nrrd_header, vgi_header
from tomoloom_plugins.export.voxels import Voxels, outermost

_IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")
_LARGEST_TIFF_BYTES = 4e9  # a little under the 4 GiB that its offsets reach
_MICRONS_PER_MM = 1000
_ITK_TYPES = {"i1": "CHAR", "u1": "UCHAR", "i2": "SHORT", "u2": "USHORT", "i4": "INT", "u4": "UINT"}
_ITK_TYPES |= {"i8": "LONGLONG", "u8": "ULONGLONG", "f4": "FLOAT", "f8": "DOUBLE"}


def write_ome_zarr(voxels: Voxels, path: Path) -> None:
    write_pyramid(voxels.volume.assign_attrs(voxels.attributes), path, voxels.converted)


def write_tiff(voxels: Voxels, path: Path) -> None:
    """As ImageJ writes it, which most viewers read. Rows rise along y."""
    import tifffile

    if voxels.dtype.kind == "f":
        voxels = replace(voxels, dtype=np.dtype("<f4"))
    shape = voxels.volume.shape
    if path.suffix.lower() in (".tif", ".tiff"):
        is_large = voxels.volume.size * voxels.dtype.itemsize > _LARGEST_TIFF_BYTES
        # ImageJ goes past that size by describing only the first page.
        large = "truncate" if voxels.dtype.name in _IMAGEJ_TYPES else "bigtiff"
        options = {**_tiff_options(voxels, shape), large: is_large}
        start, _ = tifffile.imwrite(path, shape=shape, dtype=voxels.dtype, returnoffset=True, **options)  # type: ignore[misc]
        voxels.fill(path, start)
        return

    def write(slices: slice, values: Array) -> None:
        for number, image in enumerate(values, slices.start):
            tifffile.imwrite(path / f"slice_{number:05d}.tif", image, **_tiff_options(voxels, image.shape, number))

    path.mkdir()
    voxels.each_slab(write)


def _tiff_options(voxels: Voxels, shape: tuple[int, ...], first_slice: int = 0) -> dict[str, Any]:
    import tifffile

    grid = grid_of(voxels.volume)
    depth, height, width = grid.voxel_mm
    x, y, z = -grid.corners[0] / (width, height, depth)  # ImageJ's origin is the index at which a coordinate is 0
    metadata: dict[str, Any] = {"axes": "ZYX"[-len(shape) :], "spacing": depth, "unit": voxels.volume.z.attrs["units"]}
    metadata |= {"xorigin": x, "yorigin": y, "zorigin": z - first_slice}
    if voxels.scale:
        slope, intercept = voxels.scale
        metadata |= {"cf": 0, "c0": intercept, "c1": slope}  # a straight line
    if voxels.units:
        metadata["vunit"] = voxels.units
    options = {"resolution": (1 / width, 1 / height), "byteorder": "<"}
    if voxels.dtype.name in _IMAGEJ_TYPES:
        return {**options, "imagej": True, "metadata": metadata}
    # ImageJ writes no wider whole numbers, so tifffile does not in its name.
    description = tifffile.imagej_description(shape, **metadata)
    return {**options, "description": description, "metadata": None, "photometric": "minisblack"}


def write_nifti(voxels: Voxels, path: Path) -> None:
    import nibabel
    from isal import igzip

    header = nibabel.Nifti1Header(endianness="<")
    affine = affine_of(voxels.volume)
    header.set_data_shape(voxels.volume.shape[::-1])
    header.set_data_dtype(voxels.dtype)
    header.set_qform(affine, "scanner")
    header.set_sform(affine, "scanner")
    header.set_slope_inter(*voxels.scale or (1, 0))
    if voxels.is_in_mm:
        header.set_xyzt_units("mm")
    else:
        header["descrip"] = "no voxel size"  # readers take an unknown unit for mm
    if path.suffix.lower() == ".gz":
        with igzip.open(path, "wb", compresslevel=1) as file:
            header.write_to(file)
            for slices in spans(len(voxels.volume), THICKNESS):
                file.write(voxels.slab(slices).data.cast("B"))
        return
    with path.open("wb") as file:
        header.write_to(file)
    voxels.fill(path, header.get_data_offset())


def write_nrrd(voxels: Voxels, path: Path) -> None:
    voxels.fill(path, path.write_bytes(nrrd_header(voxels).encode()))


def write_raw(voxels: Voxels, path: Path, vgi: Path) -> None:
    def ends(values: Array) -> tuple[Any, Any]:
        return np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)  # which pass over NaN

    extremes = outermost(voxels.fill(path, 0, ends))
    vgi.write_text(vgi_header(voxels, path.name, extremes), "utf-8")


def write_hdf5(voxels: Voxels, path: Path) -> None:
    """One dataset, with its voxels stated as each of netCDF, Fiji and ITK reads them."""
    import h5py

    volume = voxels.volume
    with h5py.File(path, "w") as file:
        # h5py writes on one thread at a time, so it only sets the space aside.
        layout = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        layout.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        layout.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
        dataset = file.create_dataset(volume.name, volume.shape, voxels.dtype, dcpl=layout)
        dataset.attrs.update(voxels.attributes)
        start = dataset.id.get_offset()
        for axis, dim in zip(dataset.dims, "zyx", strict=True):
            scale = file.create_dataset(dim, data=volume[dim].values)
            scale.attrs.update(volume[dim].attrs)
            scale.make_scale(dim)
            axis.attach_scale(scale)
        if voxels.is_in_mm:
            dataset.attrs["element_size_um"] = np.multiply(grid_of(volume).voxel_mm, _MICRONS_PER_MM)
            _link_as_itk_image(file.create_group("ITKImage/0"), dataset, RAS_TO_LPS @ affine_of(volume))
    voxels.fill(path, start)


def _link_as_itk_image(group: Any, dataset: Any, affine: Array) -> None:
    import h5py

    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    group["VoxelData"] = h5py.SoftLink(dataset.name)
    group["VoxelType"] = [_ITK_TYPES[dataset.dtype.str[1:]]]
    group["Dimension"] = np.array(dataset.shape[::-1], np.uint64)
    group["Spacing"] = spacing
    group["Directions"] = (affine[:3, :3] / spacing).T
    group["Origin"] = affine[:3, 3]
    group.create_group("MetaData")


BY_FORMAT: dict[str, Callable[..., None]] = {
    "ome-zarr": write_ome_zarr,
    "tiff": write_tiff,
    "nifti": write_nifti,
    "nrrd": write_nrrd,
    "hdf5": write_hdf5,
    "raw": write_raw,
}

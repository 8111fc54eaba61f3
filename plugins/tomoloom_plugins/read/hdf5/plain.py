"""An HDF5 file of no standard layout: an array by its name, with what its attributes say."""

from dataclasses import replace

import numpy as np

from tomoloom import Scan, Volume
from tomoloom_plugins.read.hdf5.linked import Hdf5File, text_of
from tomoloom_plugins.read.hdf5.stacks import with_files
from tomoloom_plugins.read.named_arrays import Stored, main_array, scan_in
from tomoloom_plugins.read.volumes.coordinates import Axis, on_axes, unpacked
from tomoloom_plugins.read.volumes.placement import LPS, placed

_ITK = "ITKImage/0"
_MM_PER_MICRON = 0.001


def source(file: Hdf5File, dataset: str | None, time_index: int | None) -> Scan | Volume:
    # ITK's matrix of directions would pass for an image.
    arrays = {name: Stored(array) for name, array in file.arrays().items() if name != f"{_ITK}/Directions"}
    if dataset is not None and hasattr(file.get(dataset), "dtype"):  # it may be a link, which is not listed
        arrays[dataset.strip("/")] = Stored(file.array(dataset))
    name = main_array(arrays, dataset)
    scan = scan_in(arrays, name, [], time_index)
    file.require_written(name, slice(None) if time_index is None else time_index)

    stored = file.get(name)
    attributes = {key: np.ravel(stored.attrs[key])[0] for key in ("scale_factor", "add_offset") if key in stored.attrs}
    scan = replace(scan, frames=unpacked(scan.frames, attributes))
    volume = scan.as_volume()
    volume = replace(volume, frames=unpacked(volume.frames, attributes))
    stated = _placed(file, name, replace(volume, units=text_of(stored.attrs.get("units", ""))))
    return with_files(stated, file) if stated else with_files(replace(scan, volume=volume), file)


def _placed(file: Hdf5File, name: str, volume: Volume) -> Volume | None:
    """If the file states its voxels: by dimension scales, as ITK does, or as ilastik and Fiji do."""
    stored = file.get(name)
    scales = [axis[0] for axis in stored.dims if len(axis)][-3:]
    if [scale.name.rpartition("/")[2] for scale in scales] == ["z", "y", "x"]:
        axes = [Axis(scale[()], file.unit(scale.name), scale.attrs.get("spacing")) for scale in scales]
        return on_axes(volume, axes, scales[0].attrs.get("to_ras"))
    if name == f"{_ITK}/VoxelData" and stored.ndim == 3:
        directions = file.listed(f"{_ITK}/Directions").reshape(3, 3)
        steps = directions * file.listed(f"{_ITK}/Spacing")[:, None]
        return placed(volume, steps[::-1], file.listed(f"{_ITK}/Origin"), LPS)
    if "element_size_um" in stored.attrs:
        z, y, x = (_MM_PER_MICRON * np.ravel(stored.attrs["element_size_um"])[-3:]).tolist()
        return replace(volume, voxel_mm=(z, y, x))
    return None

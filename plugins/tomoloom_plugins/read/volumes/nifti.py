"""NIfTI volumes."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tomoloom import Array, InputError, Reader, Volume
from tomoloom.formats import millimeters
from tomoloom_plugins.read.raw_arrays import packed_array, plain_array
from tomoloom_plugins.read.streams import Inflated
from tomoloom_plugins.read.volumes.placement import RAS, placed

_NO_VOXEL_SIZE = b"no voxel size"  # as `export` describes such a volume; the format takes any to be in mm
# Plain choices: a body scan has air all around it.
_AIR_HU = -1000
_AIR_SPREAD_HU = 50
_LEAST_AIR_SHARE = 0.05


class NiftiReader(Reader):
    """A NIfTI volume. Its x, y and z are the axes closest to right, anterior and superior.

    The values are scaled as the header says. They are marked as HU if the first slice shows air near -1000. A sheared
    volume is refused.
    """

    name = "nifti"
    suffixes = (".nii", ".nii.gz")

    def open(self, path: Path, time_index: int | None = None) -> Volume:
        import nibabel

        image: Any = nibabel.load(path, mmap=False)
        header = image.header
        stored = image.dataobj
        if len(stored.shape) < 3:
            raise InputError(f"it holds an array of shape {stored.shape}, not a volume")
        layout = (stored.shape[::-1], stored.dtype, stored.offset)
        is_packed = path.suffix.lower() == ".gz"
        array = packed_array(partial(Inflated, path), *layout) if is_packed else plain_array(path, *layout)
        frames = array.frames(time_index=time_index).scaled(stored.slope, stored.inter)
        volume = Volume(frames, [path], units="HU" if _shows_air_in_hu(frames.read(slice(1))) else "")
        if header["descrip"] == _NO_VOXEL_SIZE:
            return volume

        mm = millimeters(header.get_xyzt_units()[0]) or 1
        if not (header["sform_code"] or header["qform_code"]):
            x, y, z = (mm * float(size) for size in header.get_zooms()[:3])
            return Volume(frames, [path], (z, y, x), volume.units)
        affine = mm * image.affine[:3]
        return placed(volume, affine[:, 2::-1].T, affine[:, 3], RAS)


def _shows_air_in_hu(values: Array) -> bool:
    """The format has no field for the values' unit."""
    return bool(np.mean(np.abs(values - float(_AIR_HU)) < _AIR_SPREAD_HU) > _LEAST_AIR_SHARE)

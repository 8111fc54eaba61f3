"""NIfTI volumes."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tomoloom import Array, InputError, Reader, Volume
from tomoloom.formats import millimeters, oriented


class NiftiReader(Reader):
    """x, y and z are the nearest to the file's world axes: right, anterior and superior."""

    name = "nifti"
    suffixes = (".nii", ".nii.gz")

    def open(self, path: Path) -> Volume:
        import nibabel

        image: Any = nibabel.load(path, mmap=False)
        stored = image.dataobj
        if len(stored.shape) < 3:
            raise InputError(f"it holds an array of shape {stored.shape}, not a volume")
        promised = stored.offset + np.prod(stored.shape, dtype=float) * stored.dtype.itemsize
        if not _is_packed(path) and (length := path.stat().st_size) < promised:
            raise InputError(f"it is truncated: its header promises {promised:,.0f} bytes, and it has {length:,}")
        world_axes, signs = nibabel.io_orientation(image.affine).T
        axes = tuple(np.argsort(world_axes)[::-1].tolist())
        mm = millimeters(image.header.get_xyzt_units()[0]) or 1
        z, y, x = (float(np.linalg.norm(image.affine[:3, axis])) * mm for axis in axes)
        is_scaled = (stored.slope, stored.inter) != (1, 0)
        frames = oriented(
            partial(_take, path, (stored.shape, stored.dtype, stored.offset, stored.slope, stored.inter)),
            stored.shape,
            np.dtype(np.float32) if is_scaled else stored.dtype.newbyteorder("="),
            axes,
            tuple(bool(signs[axis] < 0) for axis in axes),
        )
        frames = replace(frames, is_stream=_is_packed(path))
        return Volume(frames, [path], (z, y, x), "HU" if _shows_air_in_hu(stored[:, :, 0]) else "")


def _is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _take(path: Path, spec: tuple[Any, ...], index: tuple[slice, ...]) -> Array:
    from isal import igzip
    from nibabel.arrayproxy import ArrayProxy

    with igzip.open(path) if _is_packed(path) else path.open("rb") as file:  # twice as fast as zlib
        return ArrayProxy(file, spec, mmap=False)[index]


def _shows_air_in_hu(values: Array) -> bool:
    """The format has no field for the values' unit."""
    return bool(np.mean(np.abs(values + 1000.0) < 50) > 0.05)

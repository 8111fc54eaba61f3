"""Reads gzip-compressed HDF5 datasets on all cores. The library itself inflates one chunk at a time."""

from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from tomoloom import Array, in_parallel

if TYPE_CHECKING:
    import h5py

_DEFLATE = 1  # HDF5's numbers for its filters
_SHUFFLE = 2
_LEAST_VALUES = 2**12  # in a chunk; with fewer, Python costs more than it gains


def is_deflated(dataset: "h5py.Dataset") -> bool:
    from h5py.h5t import py_create

    layout = dataset.id.get_create_plist()
    filters = [layout.get_filter(number)[0] for number in range(layout.get_nfilters())]
    if filters not in ([_DEFLATE], [_SHUFFLE, _DEFLATE]) or prod(dataset.chunks) < _LEAST_VALUES:
        return False
    return dataset.id.get_type() == py_create(dataset.dtype)  # or the library has to convert the numbers


def inflated(dataset: "h5py.Dataset", index: tuple[slice, ...]) -> Array:
    from imagecodecs import deflate_decode

    index = tuple(slice(*part.indices(size)) for part, size in zip(index, dataset.shape, strict=True))
    out = np.empty([part.stop - part.start for part in index], dataset.dtype)
    shape = dataset.chunks
    is_shuffled = dataset.shuffle

    def fill(overlap: tuple[slice, ...]) -> None:
        corner = tuple(part.start // extent * extent for part, extent in zip(overlap, shape, strict=True))
        target = out[_moved(overlap, [part.start for part in index])]
        skipped_filters, packed = dataset.id.read_direct_chunk(corner)
        if skipped_filters:
            target[...] = dataset[overlap]
            return
        raw = np.frombuffer(deflate_decode(packed, out=prod(shape) * out.itemsize), np.uint8)
        if is_shuffled:
            raw = np.stack([*raw.reshape(out.itemsize, -1)], axis=1)
        target[...] = raw.view(out.dtype).reshape(shape)[_moved(overlap, corner)]

    in_parallel(fill, dataset.iter_chunks(index))
    return out


def _moved(region: tuple[slice, ...], origin: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(part.start - at, part.stop - at) for part, at in zip(region, origin, strict=True))

"""Which frames of a dataset have been written."""

from math import ceil, prod
from typing import TYPE_CHECKING, Any

import numpy as np

from tomoloom import Array

if TYPE_CHECKING:
    from h5py import Dataset


def written_in_chunks(dataset: "Dataset") -> Array:
    """For each index of the first axis, whether all its chunks exist."""
    layers, *others = (ceil(length / extent) for length, extent in zip(dataset.shape, dataset.chunks, strict=True))
    if dataset.id.get_num_chunks() >= layers * prod(others):
        return np.ones(len(dataset), bool)
    thickness = dataset.chunks[0]
    stored: list[int] = []
    dataset.id.chunk_iter(lambda chunk: stored.append(chunk.chunk_offset[0] // thickness))
    is_whole = np.bincount(np.array(stored, int), minlength=layers) == prod(others)
    return is_whole[np.arange(len(dataset)) // thickness]


def frames_in(selection: Any, length: int) -> Array:
    """The indices along the first axis that a selection covers. One without an end stops at `length`."""
    from h5py import h5s

    if selection.get_select_type() != h5s.SEL_HYPERSLABS:
        return np.arange(length)
    if not selection.is_regular_hyperslab():
        return np.unique(
            np.concatenate([np.arange(low[0], high[0] + 1) for low, high in selection.get_select_hyper_blocklist()])
        )
    start, stride, count, block = (numbers[0] for numbers in selection.get_regular_hyperslab())
    if block == h5s.UNLIMITED:
        return np.arange(start, length)
    if count == h5s.UNLIMITED:
        count = ceil((length - start) / stride)
    return (start + stride * np.arange(count)[:, None] + np.arange(block)).ravel()

"""Outputs that hold several volumes."""

from tomoloom.arrays.functions import Tensor, library


def empty_stack(volume: Tensor, count: int) -> Tensor:
    """Room for so many volumes like this one, where it is. Filling it in turn takes half the memory of np.stack."""
    return library(volume).zeros((count, *volume.shape), dtype=volume.dtype, device=volume.device)

"""Small files that are read whole."""

from math import prod
from pathlib import Path

import numpy as np

from tomoloom import Array, InputError
from tomoloom.formats import read_table, reading

MOST_VALUES = 2**30  # a plain choice: 4 GiB of float32


def require_small(shape: tuple[int, ...]) -> None:
    if not 0 < prod(shape) <= MOST_VALUES:
        raise InputError(f"it has the shape {shape}; the limits are 1 and {MOST_VALUES:,} values")


def finite(values: Array, complex_too: bool = False) -> Array:
    """The same values, unless they are not all finite numbers."""
    if values.dtype.kind not in "biufc":
        raise InputError(f"it holds values of type {values.dtype}, not numbers")
    if np.iscomplexobj(values) and not complex_too:
        raise InputError(f"it holds values of type {values.dtype}, not real numbers")
    if not np.isfinite(values).all():
        raise InputError("it holds NaN or infinity")
    return values


def read_array(path: Path, complex_too: bool = False, columns: tuple[str, ...] = ()) -> Array:
    """A .npy file, or a table as text."""
    with reading(path):
        if path.suffix.lower() != ".npy":
            return finite(read_table(path, columns))
        mapped = np.load(path, mmap_mode="r")
        require_small(mapped.shape)
        return finite(np.array(mapped), complex_too)

"""Arrays whose values are read or computed only when a part of them is asked for."""

from typing import Any

from xarray.backends import BackendArray
from xarray.core import indexing

from tomoloom.base.types import Array

Key = tuple[int | slice, ...]
"""An index or a rising slice for each axis."""


class LazyArray(BackendArray):
    """A subclass has a `shape`, a `dtype` and `read`. xarray turns every other kind of index into a `Key`."""

    shape: tuple[int, ...]

    def read(self, key: Key) -> Array:
        raise NotImplementedError

    def for_xarray(self) -> Any:
        """As the data of a variable, which can then be cut and transposed without being read."""
        return indexing.LazilyIndexedArray(self)

    def __getitem__(self, key: Any) -> Array:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self.read)


def as_slices(key: Key) -> tuple[slice, ...]:
    """The same region, with no axis dropped."""
    return tuple(part if isinstance(part, slice) else slice(part, part + 1) for part in key)


def without_indexed_axes(values: Array, key: Key) -> Array:
    """From the values of `as_slices(key)` to those of the key itself."""
    return values[tuple(slice(None) if isinstance(part, slice) else 0 for part in key)]

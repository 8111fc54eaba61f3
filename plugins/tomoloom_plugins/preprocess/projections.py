"""A scan at its full size, which is corrected as it is read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

from tomoloom import Array, Geometry


@dataclass(frozen=True)
class Projections:
    geometry: Geometry
    read: Callable[[slice, slice], Array]
    """Gives some views and rows as float32. Both slices have a start and a stop, and no step."""

    @classmethod
    def of(cls, data: xr.DataArray, geometry: Geometry) -> Self:
        return cls(geometry, lambda views, rows: np.asarray(data.variable[views, rows].values, np.float32))

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.geometry.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: tuple[slice, slice]) -> Array:
        """Some rows of some views, which may have a step."""
        views = range(self.shape[0])[index[0]]
        rows = slice(*index[1].indices(self.shape[1])[:2])
        if views.step == 1:
            return self.read(slice(views.start, views.stop), rows)
        return np.concatenate([self.read(slice(view, view + 1), rows) for view in views])

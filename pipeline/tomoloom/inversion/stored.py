"""A small fitted model that one phase of a stage hands to a later one."""

from dataclasses import dataclass, fields
from typing import ClassVar, Self

import numpy as np
import xarray as xr

from tomoloom.plugin.scene import Scene


@dataclass(frozen=True, eq=False)
class Stored:
    """A subclass is a frozen dataclass, whose fields are floats and arrays of any shape."""

    name: ClassVar[str]
    """The names of its stored fields start with this."""

    def stored(self) -> dict[str, xr.DataArray]:
        arrays = {}
        for field in fields(self):
            name = f"{self.name}_{field.name}"
            value = np.asarray(getattr(self, field.name))
            dims = [f"{name}_axis_{axis}" for axis in range(max(value.ndim, 1))]
            arrays[name] = xr.DataArray(np.atleast_1d(value), dims=dims, attrs={"axes": value.ndim})
        return arrays

    @classmethod
    def stored_names(cls) -> list[str]:
        return [f"{cls.name}_{field.name}" for field in fields(cls)]

    @classmethod
    def restored(cls, scene: Scene) -> Self:
        arrays = [scene[name] for name in cls.stored_names()]
        return cls(*(array.values if array.attrs["axes"] else array.values.item() for array in arrays))

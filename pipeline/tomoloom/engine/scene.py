"""What a step sees: the latest value of each variable and fact."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike

from tomoloom.engine.facts import Fact, Facts, Model
from tomoloom.operators.base import Array, InputError
from tomoloom.operators.geometry import Geometry, Grid

Outputs = dict[str, Array | xr.DataArray | Fact]
Quantity = Literal["counts", "transmission", "line_integrals"]

_MADE_BY = {
    "data": "read or scan",
    "geometry": "read or scan",
    "image": "a reconstruction such as fbp",
    "labels": "threshold",
    "truth": "phantom",
}


@dataclass(frozen=True)
class Scene:
    """Variables are lazy. While an experiment is only being checked, they are templates without values."""

    variables: Mapping[str, xr.DataArray] = field(default_factory=dict)
    facts: Facts = field(default_factory=dict)
    open_ended: bool = False
    """In a check: an earlier stage did not describe itself, so it may give values that are not listed."""
    ages: Mapping[str, int] = field(default_factory=dict)
    """How many updates ago each name was given."""

    def __contains__(self, name: str) -> bool:
        return name in self.variables or name in self.facts

    def __getitem__(self, name: str) -> Any:
        if name == "geometry":
            self._require_ct()
        if name not in self:
            if name in ("data", "geometry") and "image" in self:
                raise InputError(f"it needs `{name}`, but what was read is already reconstructed: leave this step out")
            advice = f": put {_MADE_BY[name]} before it" if name in _MADE_BY else ""
            raise InputError(f"it needs `{name}`, which no earlier step gives{advice}")
        return self.variables[name] if name in self.variables else self.facts[name]

    def updated(self, outputs: Mapping[str, Any]) -> Self:
        variables = arrays_in(outputs)
        facts = {name: item for name, item in outputs.items() if name not in variables}
        ages = {name: age + 1 for name, age in self.ages.items()} | dict.fromkeys(outputs, 0)
        # The data have one forward model.
        outdated = "geometry" if isinstance(facts.get("model"), Model) else "model" if "geometry" in facts else ""
        kept = {name: fact for name, fact in self.facts.items() if name != outdated}
        return replace(self, variables={**self.variables, **variables}, facts={**kept, **facts}, ages=ages)

    def has_current(self, name: str, of: str = "image") -> bool:
        """Whether `name` is there and came with `of` or after it. A `std` says nothing about a later `image`."""
        return name in self and self.ages.get(name, 0) <= self.ages.get(of, 0)

    def projections(self) -> xr.DataArray:
        """`data`, for a stage that makes sense only in CT."""
        self._require_ct()
        return self["data"]

    def line_integrals(self) -> xr.DataArray:
        """`data`, for a stage that makes sense only after the logarithm and the repairs."""
        data = self.projections()
        if data.attrs["quantity"] != "line_integrals":
            raise InputError(
                f"it needs line integrals, but the data are {data.attrs['quantity']}: put normalize before it"
            )
        if "values_not_finite" in self and "pixels_repaired" not in self:
            raise InputError("the data hold NaN or infinity: put normalize before it, which repairs them")
        return data

    def table(self, dim: str) -> dict[str, Array]:
        """The variables that lie along `dim` alone, as columns, without the prefix `dim_`."""
        return {
            name.removeprefix(f"{dim}_"): variable.values
            for name, variable in self.variables.items()
            if variable.dims == (dim,)
        }

    def _require_ct(self) -> None:
        if "model" in self:
            raise InputError(f"it is for CT scans, but the data are of the model `{self['model'].name}`")


def arrays_in(outputs: Mapping[str, Any]) -> dict[str, xr.DataArray]:
    return {name: item for name, item in outputs.items() if isinstance(item, xr.DataArray)}


def template(sizes: Mapping[Any, int], dtype: DTypeLike = np.float32, coords: Any = None, **attrs: Any) -> xr.DataArray:
    """The description of an array; it takes no memory."""
    return xr.DataArray(np.broadcast_to(np.zeros((), dtype), tuple(sizes.values())), coords, tuple(sizes), attrs=attrs)


def like(variable: xr.DataArray, dtype: DTypeLike = np.float32, **attrs: Any) -> xr.DataArray:
    return template(variable.sizes, dtype, variable.coords, **attrs)


def volume_template(grid: Grid, unit: str = "mm", dtype: DTypeLike = np.float32, **attrs: Any) -> xr.DataArray:
    coords = {
        dim: (dim, axis, {"units": unit, "spacing": float(size)})
        for dim, axis, size in zip("zyx", grid.axes, grid.voxel_mm, strict=True)
    }
    return template(dict(zip("zyx", grid.shape, strict=True)), dtype, coords, **{"units": f"1/{unit}", **attrs})


def data_template(geometry: Geometry, quantity: Quantity, dtype: DTypeLike = np.float32) -> xr.DataArray:
    degrees = np.degrees(np.unwrap(geometry.angles)).round(9)
    sizes = dict(zip(("angle", "row", "column"), geometry.shape, strict=True))
    return template(sizes, dtype, {"angle": ("angle", degrees, {"units": "degree"})}, quantity=quantity)


def grid_of(volume: xr.DataArray) -> Grid:
    axes = [volume[dim] for dim in "zyx"]
    return Grid(
        volume.shape,  # type: ignore[arg-type]
        tuple(axis.attrs["spacing"] for axis in axes),
        tuple(float(axis[0] + axis[-1]) / 2 for axis in axes),  # type: ignore[arg-type]
    )

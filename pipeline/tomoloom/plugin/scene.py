"""What a step sees: the latest value of each variable and fact."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import xarray as xr

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.plugin.facts import Fact, Facts, Model

Outputs = dict[str, Array | xr.DataArray | Fact]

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

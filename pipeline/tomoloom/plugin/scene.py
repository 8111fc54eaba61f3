"""What a step sees: the outputs of the steps before it that still hold."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import xarray as xr

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.plugin.facts import Fact, Facts
from tomoloom.plugin.origins import LEADING, Origin, outdated_by, outdated_columns, table_of

Outputs = dict[str, Array | xr.DataArray | Fact]
"""What a stage returns: arrays and facts, by their names."""

_GIVEN_BY = {
    "data": "reads or simulates a scan",
    "geometry": "reads or simulates a scan",
    "image": "reconstructs",
    "labels": "segments",
    "truth": "makes a phantom",
}


@dataclass(frozen=True)
class Scene:
    """What a step sees: the outputs of the earlier steps on its branch that are still valid, as in `scene["image"]`.

    Variables are lazy. While an experiment is only being checked, they are templates without values.
    """

    variables: Mapping[str, xr.DataArray] = field(default_factory=dict)
    facts: Facts = field(default_factory=dict)
    origins: Mapping[str, Origin] = field(default_factory=dict)
    """The step that made each variable and fact."""
    retired: Mapping[str, str] = field(default_factory=dict)
    """The names that are no longer valid, each with advice for the user."""
    open_ended: bool = False
    """During a check, whether an earlier stage did not describe itself. It may then give values that are not listed."""
    after_step: Mapping[str, "Scene"] = field(default_factory=dict, repr=False)
    """The scene after each step that the stage names in `steps_used`, by the step's id."""
    _asked: set[str] = field(default_factory=set, repr=False, compare=False)

    def __contains__(self, name: str) -> bool:
        return name in self.variables or name in self.facts

    def __getitem__(self, name: str) -> Any:
        if name == "geometry":
            self._require_ct()
        if name not in self:
            raise InputError(self._why_missing(name))
        self._asked.add(name)
        return self.variables[name] if name in self.variables else self.facts[name]

    def is_made_from(self, name: str, source: str) -> bool:
        """Whether both outputs exist, and `name` was derived from `source`, directly or through other outputs."""
        return name in self and source in self and self.origins[name].descends_from(self.origins[source])

    def came_with(self, name: str, other: str) -> bool:
        """Whether both outputs exist, and the same step gave them."""
        return name in self and other in self and self.origins[name] is self.origins[other]

    def projections(self) -> xr.DataArray:
        """`data`, for a stage that works only on CT. Other data are refused."""
        self._require_ct()
        return self["data"]

    def line_integrals(self) -> xr.DataArray:
        """`data`, for a stage that works only on line integrals. Data that still need `normalize` are refused."""
        data = self.projections()
        quantity = data.attrs["quantity"]
        if quantity != "line_integrals":
            raise InputError(f"it needs line integrals, but the data are {quantity}: normalize them first")
        if self.came_with("values_not_finite", "data"):
            raise InputError("the data hold NaN or infinity: normalize them first, which repairs them")
        return data

    def table(self, dim: str) -> dict[str, Array]:
        """The variables that lie along `dim` alone, as columns, without the prefix `dim_`."""
        columns = [name for name, variable in self.variables.items() if variable.dims == (dim,)]
        return {name.removeprefix(f"{dim}_"): self[name].values for name in columns}

    def updated(self, outputs: Mapping[str, Any], origin: Origin | None = None) -> Self:
        """A scene with these outputs in place of any of the same names. Nothing is retired."""
        scene = self._without(set(outputs))
        arrays = arrays_in(outputs)
        facts = {name: item for name, item in outputs.items() if name not in arrays}
        return replace(
            scene,
            variables={**scene.variables, **arrays},
            facts={**scene.facts, **facts},
            origins={**scene.origins, **dict.fromkeys(outputs, origin or Origin())},
            retired={name: advice for name, advice in self.retired.items() if name not in outputs},
        )

    def after(self, origin: Origin, outputs: Mapping[str, Any]) -> Self:
        """The scene that a step leaves: with its outputs, and without what they have outdated."""
        arrays = arrays_in(outputs)
        replaced = {
            column: f"the table `{table_of(column, self.variables[column])}`"
            for column in outdated_columns(arrays, self.variables, self.origins)
        }
        for leading in reversed(LEADING):  # so that a message names `data` rather than its geometry
            if leading in outputs and leading in self:
                outdated = outdated_by(leading, origin, self.origins, self.variables)
                replaced |= dict.fromkeys(outdated, f"`{leading}`")
        retired = {
            name: f"step `{origin.step}` has since replaced {what}, so repeat step `{self.origins[name].step}` after it"
            for name, what in replaced.items()
        }
        return replace(self._without(set(retired)), retired={**self.retired, **retired}).updated(outputs, origin)

    def watched(self, asked: set[str]) -> Self:
        """A copy of the scene that adds to `asked` each name that is taken from it."""
        return replace(self, _asked=asked)

    def _without(self, names: set[str]) -> Self:
        return replace(
            self,
            variables={name: array for name, array in self.variables.items() if name not in names},
            facts={name: fact for name, fact in self.facts.items() if name not in names},
            origins={name: origin for name, origin in self.origins.items() if name not in names},
            _asked=set(),
        )

    def _why_missing(self, name: str) -> str:
        if name in self.retired:
            return f"it needs `{name}`, which no longer holds: {self.retired[name]}"
        if name in ("data", "geometry") and "image" in self:
            return f"it needs `{name}`, but what was read is already reconstructed: leave this step out"
        advice = f": put a step before it that {_GIVEN_BY[name]}" if name in _GIVEN_BY else ""
        return f"it needs `{name}`, which no earlier step gives{advice}"

    def _require_ct(self) -> None:
        if "model" in self:
            raise InputError(f"it is for CT scans, but the data are of the model `{self['model'].name}`")


def arrays_in(outputs: Mapping[str, Any]) -> dict[str, xr.DataArray]:
    return {name: item for name, item in outputs.items() if isinstance(item, xr.DataArray)}

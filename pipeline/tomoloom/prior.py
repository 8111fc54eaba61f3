"""Priors as plugins: what users name under `priors:`, and how each becomes terms of a problem."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from tomoloom.engine.params import Params, suggestion
from tomoloom.engine.registry import components
from tomoloom.solvers.arrays import Tensor
from tomoloom.solvers.priors import Constraint, Penalty


@dataclass(frozen=True)
class Domain:
    """The image that a prior is about. Solvers work on it divided by `scale`, so that its values are about 1."""

    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    scale: float
    load: Callable[[Path], Tensor]
    """A volume file's values, on this image's grid and device."""


class Prior(Params):
    name: ClassVar[str]

    def terms(self, domain: Domain) -> list[Penalty | Constraint]:
        raise NotImplementedError

    def files(self) -> list[Path]:
        return [value for _, value in self if isinstance(value, Path)]


def _by_name(given: Any, info: ValidationInfo) -> Prior:
    if isinstance(given, Prior):
        return given
    entry, known = given if isinstance(given, Mapping) else {str(given): None}, components(Prior)
    if len(entry) != 1:
        raise ValueError("a prior is a name, or a name with its parameters, as in {huber: {corner: 0.1}}")
    ((name, parameters),) = entry.items()
    if name not in known:
        raise ValueError(f"there is no prior `{name}`. {suggestion(name, sorted(known))}")
    return known[name].model_validate(parameters or {}, context=info.context)


NamedPrior = Annotated[
    Prior, PlainValidator(_by_name), PlainSerializer(lambda prior: {prior.name: prior.model_dump(mode="json")})
]

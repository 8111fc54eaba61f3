"""Priors as plugins: what users name under `priors:`, and how each becomes terms of a problem."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from tomoloom.engine.params import Params
from tomoloom.engine.registry import by_name
from tomoloom.solvers.arrays import Tensor
from tomoloom.solvers.priors import Constraint, Penalty


@dataclass(frozen=True)
class Domain:
    """The image that a prior is about. Solvers work on it divided by `scale`, so that its values are about 1."""

    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    """Infinite along an axis whose entries are not neighbors, such as that of the channels."""
    scale: float
    load: Callable[[Path], Tensor]
    """A volume file's values, on this image's grid and device."""

    @property
    def axes(self) -> tuple[int, ...]:
        """Those along which values have neighbors."""
        return tuple(axis for axis, count in enumerate(self.shape) if count > 1 and self.spacing[axis] < inf)


class Prior(Params):
    name: ClassVar[str]

    def terms(self, domain: Domain) -> list[Penalty | Constraint]:
        raise NotImplementedError

    def files(self) -> list[Path]:
        return [value for _, value in self if isinstance(value, Path)]


def _by_name(given: Any, info: ValidationInfo) -> Prior:
    return by_name(Prior, "prior", "{huber: {corner: 0.1}}", given, info.context)


NamedPrior = Annotated[
    Prior, PlainValidator(_by_name), PlainSerializer(lambda prior: {prior.name: prior.model_dump(mode="json")})
]

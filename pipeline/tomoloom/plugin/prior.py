"""Priors as plugins: what users name under `priors:`, and how each becomes terms of a problem."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Annotated, ClassVar

from tomoloom.arrays.functions import Tensor
from tomoloom.base.errors import InputError
from tomoloom.plugin.params import Params
from tomoloom.plugin.registry import WRITTEN_BY_NAME, read_by_name
from tomoloom.solvers.priors import Constraint, Penalty
from tomoloom.solvers.transforms import Gradient, Transform, Wavelet

_WAVELET_LEVELS = 2  # a plain choice


@dataclass(frozen=True)
class Domain:
    """The image that a prior is about. Solvers work on it divided by `scale`, so that its values are about 1."""

    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    """The distance between voxels along each axis. It is infinite along an axis whose entries are not neighbors, such
    as that of the channels."""
    scale: float
    load: Callable[[Path], Tensor]
    """A function that reads a volume file, such as a mask, onto this image's grid and device."""

    @property
    def axes(self) -> tuple[int, ...]:
        """The axes along which values have neighbors."""
        return tuple(axis for axis, count in enumerate(self.shape) if count > 1 and self.spacing[axis] < inf)

    @property
    def gradient(self) -> Transform:
        """The differences between neighbors. It is the identity if the values have no neighbors."""
        return Gradient.on(self.shape, self.spacing) if self.axes else Transform()

    @property
    def wavelet(self) -> Transform:
        """Two levels of Haar details. Like the gradient, it is the identity where values have no neighbors."""
        return Wavelet(self.axes, _WAVELET_LEVELS) if self.axes else Transform()


class Prior(Params):
    """What is believed about the image. Its fields are its parameters.

    Before any work, `terms` is tried on a small image, and its slopes, adjoints and norms are checked. The solvers find
    the minimum only if each potential is convex. One isotropic penalty on the gradient runs nearly as fast as `tv`,
    whatever its potential.
    """

    name: ClassVar[str]

    def terms(self, domain: Domain) -> list[Penalty | Constraint]:
        """Its penalties, which are added up, and its constraints, which must all hold."""
        raise InputError("it needs a method `terms(self, domain)`")

    def checked_terms(self, domain: Domain) -> list[Penalty | Constraint]:
        """`terms`, after a test of each. A mistake in them would otherwise give a plausible image that is wrong."""
        try:
            terms = self.terms(domain)
            is_list = isinstance(terms, list | tuple)
            if not is_list or not all(isinstance(term, Penalty | Constraint) for term in terms):
                raise InputError(f"`terms` has to return a list of Penalty and Constraint, not {terms!r:.80}")
            for term in terms:
                if isinstance(term, Penalty):
                    term.check(domain.shape)
        except InputError as fault:
            name = getattr(self, "name", type(self).__name__)
            raise InputError(f"the prior `{name}`: {fault}") from None
        return terms

    def memory(self, pixels: int) -> int:
        """The bytes that it needs beside the solver's volumes, for slices of so many pixels."""
        return 0


NamedPrior = Annotated[Prior, read_by_name(Prior, "prior", "{huber: {corner: 0.1}}"), WRITTEN_BY_NAME]
"""The type of a parameter that takes a registered prior."""

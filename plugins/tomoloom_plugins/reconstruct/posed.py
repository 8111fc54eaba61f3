"""Data posed as a problem for the solvers, scaled so that no number in it has a unit."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Self

from tomoloom import Outputs
from tomoloom.prior import Domain
from tomoloom.solvers.arrays import Tensor
from tomoloom.solvers.data_terms import LeastSquares
from tomoloom.solvers.problem import Problem, image_scale


class Posed(ABC):
    @cached_property
    @abstractmethod
    def unscaled(self) -> Problem:
        """Weighted least squares, in the data's own units."""

    @cached_property
    @abstractmethod
    def noise(self) -> float:
        """The standard deviation of a datum of weight 1, as estimated."""

    @abstractmethod
    def is_nonnegative(self) -> bool:
        """Whether the image should be, unless the user says otherwise."""

    @abstractmethod
    def first_estimate(self, problem: Problem) -> Tensor: ...

    @abstractmethod
    def domain(self) -> Domain: ...

    @abstractmethod
    def crop(self, f: Tensor) -> Tensor:
        """An iterate without what lies outside the grid."""

    @abstractmethod
    def image(self, f: Tensor) -> Tensor:
        """An iterate as a stage's `image`: on the grid that was asked for, and in its unit."""

    def knows_noise(self) -> bool:
        """If not, `noise` is only a bound, which a better estimate of the image lowers."""
        return True

    def results(self, f: Tensor) -> Outputs:
        return {"image": self.image(f)}

    def std(self, f: Tensor, std: Tensor) -> Tensor:
        """That of the image, from that of an iterate."""
        return self.image(std)

    def sample(self) -> Self:
        """A small part to try things on."""
        return self

    @cached_property
    def scale(self) -> float:
        """A typical value of the image."""
        return image_scale(self.unscaled.H, self.unscaled.data.g)

    @cached_property
    def weight_scale(self) -> float:
        """The mean diagonal of H' W H."""
        return self.unscaled.curvatures[0]

    @cached_property
    def problem(self) -> Problem:
        (weighted, plain), data = self.unscaled.curvatures, self.unscaled.data
        scaled = LeastSquares(data.g / self.scale, data.w / self.weight_scale)
        return Problem(self.unscaled.H, scaled, known_curvatures=(weighted / self.weight_scale, plain))

    def scaled_noise(self, noise: float) -> float:
        return noise / self.scale / self.weight_scale**0.5

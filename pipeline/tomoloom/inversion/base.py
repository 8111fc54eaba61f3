"""Data as a problem for the solvers, scaled so that no number in it has a unit."""

from abc import ABC, abstractmethod
from functools import cached_property
from math import sqrt
from typing import ClassVar, NamedTuple, Self

from tomoloom.arrays.functions import Tensor
from tomoloom.plugin.prior import Domain
from tomoloom.plugin.scene import Outputs
from tomoloom.solvers.driver import Callback, Solver
from tomoloom.solvers.least_squares import LeastSquares
from tomoloom.solvers.problem import Curvatures, Minimizer, Problem, image_scale


class Units(NamedTuple):
    """What a problem is divided by."""

    scale: float
    """A typical value of the image."""
    curvature: float
    """The mean diagonal of H' W H."""


class Inversion(ABC):
    """Turns a scene's data into a `Problem` with no units, and the solvers' estimates back into a stage's outputs."""

    least_noise_share: ClassVar[float] = 0.0
    """Of `noise`, below which a posterior's own estimate of it may not fall."""

    @property
    def problem(self) -> Problem:
        """Weighted least squares, for an image whose values are about 1."""
        problem, _ = self._scaled
        return problem

    @property
    def units(self) -> Units:
        _, units = self._scaled
        return units

    @property
    def scale(self) -> float:
        """What an estimate is multiplied by to get the image's unit."""
        return self.units.scale

    @property
    def noise_unit(self) -> float:
        """What `noise` is divided by to get that of the problem's data."""
        return self.units.scale * sqrt(self.units.curvature)

    @cached_property
    @abstractmethod
    def noise(self) -> float:
        """The standard deviation of a datum of weight 1, in the data's unit."""

    def knows_noise(self) -> bool:
        """If not, `noise` is only an upper bound."""
        return True

    def refined_noise(self, problem: Problem, minimizer: Minimizer) -> float:
        """`noise` or, if that is only a bound, a lower one that this problem's priors allow."""
        return self.noise

    @abstractmethod
    def is_nonnegative(self) -> bool:
        """Whether the image should be, unless the user says otherwise."""

    @abstractmethod
    def domain(self) -> Domain:
        """The image, as priors see it."""

    @abstractmethod
    def first_estimate(self, problem: Problem) -> Tensor:
        """For `problem`, or for one made from it. It uses no data that this one lacks."""

    def sample(self) -> Self:
        """A small part to try things on. It has the same units, so a weight means the same in both."""
        return self

    @abstractmethod
    def crop(self, f: Tensor) -> Tensor:
        """An estimate without what lies outside the grid."""

    @abstractmethod
    def image(self, f: Tensor) -> Tensor:
        """An estimate as a stage's `image`: on the grid that was asked for, and in its unit."""

    def watched(self, solver: Solver, callback: Callback | None) -> Solver:
        """The same solver, which shows each of its estimates to the callback as an `image`."""

        def showing(callback: Callback) -> Solver:
            for number, state in enumerate(solver, 1):
                callback(number, self.image(state.f))
                yield state

        return showing(callback) if callback else solver

    def std(self, f: Tensor, std: Tensor) -> Tensor:
        """The standard deviation of `image`, from that of an estimate."""
        return self.image(std)

    def results(self, f: Tensor) -> Outputs:
        """`image`, and any other outputs that an estimate gives."""
        return {"image": self.image(f)}

    @abstractmethod
    def _unscaled(self) -> Problem:
        """Weighted least squares, in the data's own units."""

    def _units_of(self, unscaled: Problem) -> Units:
        return Units(image_scale(unscaled.H, unscaled.data.g), unscaled.curvatures.weighted)

    @cached_property
    def _scaled(self) -> tuple[Problem, Units]:
        """Both are made at once, so that a GPU or a disk need not keep the unscaled data."""
        unscaled = self._unscaled()
        units = self._units_of(unscaled)
        curvatures = Curvatures(unscaled.curvatures.weighted / units.curvature, unscaled.curvatures.plain)
        data = LeastSquares(unscaled.data.g / units.scale, unscaled.data.w / units.curvature)
        return Problem(unscaled.H, data, known_curvatures=curvatures), units

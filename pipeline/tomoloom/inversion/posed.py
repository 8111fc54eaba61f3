"""Data posed as a problem for the solvers, scaled so that no number in it has a unit."""

from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Self

from tomoloom.arrays.functions import Tensor
from tomoloom.base.errors import InputError
from tomoloom.operators.geometry import Geometry
from tomoloom.plugin.facts import StoredModel
from tomoloom.plugin.opening import open_path
from tomoloom.plugin.prior import Domain
from tomoloom.plugin.reader import Frames
from tomoloom.plugin.scene import Outputs
from tomoloom.solvers.data_terms import LeastSquares
from tomoloom.solvers.problem import Problem, image_scale


class Posed(ABC):
    """`PosedScan` is the one for CT, and `PosedModel` for any other forward model."""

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

    def least_noise(self, found: float) -> float:
        """How far below the noise that was found a posterior's own estimate of it may go."""
        return 0.0

    def units_of(self, unscaled: Problem) -> tuple[float, float]:
        """A typical value of the image, and the mean diagonal of H' W H."""
        return image_scale(unscaled.H, unscaled.data.g), unscaled.curvatures[0]

    @cached_property
    def _scaled(self) -> tuple[Problem, tuple[float, float]]:
        """Made together, so that a GPU or a disk does not keep the unscaled data too."""
        unscaled = self.unscaled()
        (scale, firmness), (weighted, plain) = self.units_of(unscaled), unscaled.curvatures
        data = LeastSquares(unscaled.data.g / scale, unscaled.data.w / firmness)
        return Problem(unscaled.H, data, known_curvatures=(weighted / firmness, plain)), (scale, firmness)

    @property
    def problem(self) -> Problem:
        return self._scaled[0]

    @property
    def units(self) -> tuple[float, float]:
        return self._scaled[1]

    @property
    def scale(self) -> float:
        return self.units[0]

    def scaled_noise(self, noise: float) -> float:
        return noise / self.scale / self.units[1] ** 0.5


def volume_on(path: Path, geometry: Geometry | StoredModel) -> Frames:
    """A volume file that has to match the grid. One slice may be saved as a plain picture."""
    frames, shape = open_path(path).frames, geometry.grid.shape
    if shape[0] == 1 and frames.shape == (shape[1], 1, shape[2]):
        return Frames(shape, frames.dtype, lambda *_: frames.read().reshape(shape))
    if frames.shape != shape:
        raise InputError(f"{path} has the shape {frames.shape}, but the grid has {shape}")
    return frames

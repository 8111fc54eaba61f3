"""The usual data term, which holds a prediction p = H f to the data g."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from tomoloom.arrays.functions import Tensor, total


@dataclass(frozen=True)
class LeastSquares:
    """The sum of w (p - g)^2 / 2. Other data terms derive from it, and agree with it where p is near g."""

    g: Tensor
    w: Tensor
    is_smooth: ClassVar[bool] = True
    """Whether its second derivative has a bound. If not, `curvature` does not apply."""

    def __getitem__(self, index: Any) -> Self:
        return replace(self, g=self.g[index], w=self.w[index])

    def value(self, p: Tensor) -> float:
        return total(self.w * abs(p - self.g) ** 2) / 2

    def gradient(self, p: Tensor) -> Tensor:
        return self.w * (p - self.g)

    def curvature(self) -> Tensor:
        """A bound on the second derivative."""
        return self.w

    def dual(self, v: Tensor, step: float) -> Tensor:
        """The proximal map of the convex conjugate: the gradient at the p where p + gradient / step = v / step."""
        return self.w * (v - step * self.g) / (self.w + step)

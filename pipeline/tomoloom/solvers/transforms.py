"""Linear maps K that a prior looks through. K f has a new first axis, whose parts may be taken as one vector."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tomoloom.arrays.functions import Tensor, library, slabwise
from tomoloom.base.errors import InputError


class Transform:
    """The identity. Others override `forward` and `backward`, which may be given a slab with a halo of `reach`."""

    norm_squared: float = 1.0
    reach: int = 0
    is_periodic: bool = False

    def __call__(self, f: Tensor) -> Tensor:
        return self._by_slabs(self.forward, f)

    def adjoint(self, parts: Tensor) -> Tensor:
        return self._by_slabs(self.backward, parts)

    def normal(self, f: Tensor, stiffness: Tensor = 1.0) -> Tensor:
        """K' S K f, where S is a number or an image."""
        copies = 4 + 3 * self.count()
        return slabwise(self._normal, f, stiffness, halo=2 * self.reach, wrap=self.is_periodic, copies=copies)

    def forward(self, f: Tensor) -> Tensor:
        return f[None, ...]

    def backward(self, parts: Tensor) -> Tensor:
        return parts[0, ...]

    def count(self) -> int:
        """How many parts it gives."""
        return 1

    def check(self, shape: tuple[int, ...]) -> None:
        """That `backward` is the adjoint, and that `norm_squared` is not too small, on an image of this shape."""
        random, name = np.random.default_rng(0), type(self).__name__
        parts = self(f := random.standard_normal(shape))
        if parts.shape != (self.count(), *shape):
            raise InputError(f"`forward` of {name} has to stack `count()` images, but gave the shape {parts.shape}")
        other = random.standard_normal(parts.shape)
        if abs(np.vdot(parts, other) - np.vdot(f, self.adjoint(other))) > 1e-3 * np.linalg.norm(parts):
            raise InputError(f"`backward` of {name} is not the adjoint of its `forward`")
        for _ in range(8):
            f = self.adjoint(self(f / (np.linalg.norm(f) or 1)))
        if (found := np.linalg.norm(f)) > 1.01 * self.norm_squared:
            raise InputError(f"`norm_squared` of {name} is {self.norm_squared:g}, but has to be over {found:.3g}")

    def _normal(self, f: Tensor, stiffness: Tensor) -> Tensor:
        return self.backward(self.forward(f) * stiffness)

    def _by_slabs(self, function: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
        return slabwise(function, values, halo=self.reach, wrap=self.is_periodic, copies=4 + 3 * self.count())


@dataclass(frozen=True)
class Gradient(Transform):
    """Forward differences, zero at the far border. `scales` is the smallest spacing over each axis' own."""

    scales: tuple[float, ...]
    reach = 1

    @classmethod
    def on(cls, shape: Sequence[int], spacing: Sequence[float] | None = None) -> "Gradient":
        spacing = spacing or [1.0] * len(shape)
        finest = min((size for size, count in zip(spacing, shape, strict=True) if count > 1), default=1.0)
        return cls(tuple(finest / size * (count > 1) for size, count in zip(spacing, shape, strict=True)))

    @property
    def norm_squared(self) -> float:  # type: ignore[override]
        return 4 * sum(scale**2 for scale in self.scales) or 1.0

    def count(self) -> int:
        return len(self.scales)

    def forward(self, f: Tensor) -> Tensor:
        parts = library(f).zeros((f.ndim, *f.shape), dtype=f.dtype, device=f.device)
        for axis, scale in enumerate(self.scales):
            here, ahead = _neighbors(axis)
            parts[axis, *here] = scale * (f[ahead] - f[here])
        return parts

    def backward(self, parts: Tensor) -> Tensor:
        f = library(parts).zeros_like(parts[0, ...])
        for axis, scale in enumerate(self.scales):
            here, ahead = _neighbors(axis)
            f[ahead] += scale * parts[axis, *here]
            f[here] -= scale * parts[axis, *here]
        return f

    def _normal(self, f: Tensor, stiffness: Tensor) -> Tensor:
        if not isinstance(f, np.ndarray) or (f.ndim, f.dtype) != (3, np.float32):
            return super()._normal(f, stiffness)
        from tomoloom.solvers.gradient_kernels import normal

        return normal(f, stiffness, self.scales)


def _neighbors(axis: int) -> tuple[Any, Any]:
    before = (slice(None),) * axis
    return (*before, slice(None, -1), ...), (*before, slice(1, None), ...)


@dataclass(frozen=True)
class Wavelet(Transform):
    """The details of the undecimated Haar transform, which has no blocky grid, each halved per coarser level."""

    axes: tuple[int, ...]
    levels: int
    is_periodic = True

    @property
    def reach(self) -> int:  # type: ignore[override]
        return 2**self.levels - 1

    def count(self) -> int:
        return self.levels * (2 ** len(self.axes) - 1)

    def forward(self, f: Tensor) -> Tensor:
        xp = library(f)
        details: list[Tensor] = []
        for level in range(self.levels):
            bands = [f / 2 ** len(self.axes)]
            for axis in self.axes:
                pairs = ((band, xp.roll(band, 2**level, axis=axis)) for band in bands)
                bands = [part for here, behind in pairs for part in (here + behind, here - behind)]
            f, details = bands[0] / 2, details + bands[1:]
        return xp.stack(details)

    def backward(self, parts: Tensor) -> Tensor:
        xp, count = library(parts), 2 ** len(self.axes) - 1
        f = xp.zeros_like(parts[0, ...])
        for level in reversed(range(self.levels)):
            bands = [f / 2, *(parts[level * count + index, ...] for index in range(count))]
            for axis in reversed(self.axes):
                pairs = zip(bands[::2], bands[1::2], strict=True)
                bands = [low + high + xp.roll(low - high, -(2**level), axis=axis) for low, high in pairs]
            f = bands[0] / 2 ** len(self.axes)
        return f

"""Linear maps K that a prior looks through. K f has a new first axis, whose parts may be taken as one vector."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tomoloom.arrays.functions import Tensor, library, slabwise
from tomoloom.base.errors import InputError

# Allowances for a transform's temporaries, in slabs. benchmarks/memory.py measures the resulting peaks.
_COPIES = 4
_COPIES_PER_PART = 3

# Plain choices for the check of a plugin's transform.
_ADJOINT_TOLERANCE = 1e-3
_NORM_TOLERANCE = 1.01
_POWER_ITERATIONS = 8


class Transform:
    """The identity. Other transforms override `forward`, and its adjoint `backward`."""

    norm_squared: float = 1.0
    """A bound on the largest eigenvalue of K' K."""
    reach: int = 0
    """How many slices it looks to either side. On disk, it is given slabs with a halo of this size."""
    is_periodic: bool = False
    """Whether the first slice follows the last."""

    def __call__(self, f: Tensor) -> Tensor:
        return self._by_slabs(self.forward, f, halo=self.reach)

    def adjoint(self, parts: Tensor) -> Tensor:
        return self._by_slabs(self.backward, parts, halo=self.reach)

    def normal(self, f: Tensor, stiffness: Tensor = 1.0) -> Tensor:
        """K' S K f, where S is a number or an image."""
        return self._by_slabs(self._normal, f, stiffness, halo=2 * self.reach)

    def forward(self, f: Tensor) -> Tensor:
        return f[None, ...]

    def backward(self, parts: Tensor) -> Tensor:
        return parts[0, ...]

    def count(self) -> int:
        """How many parts it gives."""
        return 1

    def check(self, shape: tuple[int, ...]) -> None:
        """Refuse a wrong adjoint, or too small a `norm_squared`, by trying them on an image of this shape."""
        name = type(self).__name__
        random = np.random.default_rng(0)
        f = random.standard_normal(shape)
        parts = self(f)
        if parts.shape != (self.count(), *shape):
            raise InputError(f"`forward` of {name} has to stack `count()` images, but gave the shape {parts.shape}")
        other = random.standard_normal(parts.shape)
        mismatch = abs(np.vdot(parts, other) - np.vdot(f, self.adjoint(other)))
        if mismatch > _ADJOINT_TOLERANCE * np.linalg.norm(parts):
            raise InputError(f"`backward` of {name} is not the adjoint of its `forward`")
        for _ in range(_POWER_ITERATIONS):
            f = self.adjoint(self(f / (np.linalg.norm(f) or 1)))
        found = np.linalg.norm(f)
        if found > _NORM_TOLERANCE * self.norm_squared:
            raise InputError(f"`norm_squared` of {name} is {self.norm_squared:g}, but has to be over {found:.3g}")

    def _normal(self, f: Tensor, stiffness: Tensor) -> Tensor:
        return self.backward(self.forward(f) * stiffness)

    def _by_slabs(self, function: Callable[..., Tensor], *arrays: Tensor, halo: int) -> Tensor:
        copies = _COPIES + _COPIES_PER_PART * self.count()
        return slabwise(function, *arrays, halo=halo, wrap=self.is_periodic, copies=copies)


@dataclass(frozen=True)
class Gradient(Transform):
    """Forward differences, which are zero at the far border."""

    scales: tuple[float, ...]
    """For each axis, the finest spacing divided by its own."""
    reach = 1

    @classmethod
    def on(cls, shape: Sequence[int], spacing: Sequence[float] | None = None) -> "Gradient":
        """For an image of this shape. By default its voxels are cubes."""
        axes = list(zip(shape, spacing or [1.0] * len(shape), strict=True))
        finest = min((size for count, size in axes if count > 1), default=1.0)
        return cls(tuple(finest / size if count > 1 else 0.0 for count, size in axes))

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
        if not isinstance(f, np.ndarray) or f.ndim != 3 or f.dtype != np.float32:
            return super()._normal(f, stiffness)
        from tomoloom.solvers.gradient_kernels import normal

        return normal(f, stiffness, self.scales)


def _neighbors(axis: int) -> tuple[Any, Any]:
    """The indices of all entries but the last along an axis, and of all but the first."""
    before = (slice(None),) * axis
    return (*before, slice(None, -1), ...), (*before, slice(1, None), ...)


@dataclass(frozen=True)
class Wavelet(Transform):
    """The details of the undecimated Haar transform, which has no blocky grid. Each level counts half the last."""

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
            details += bands[1:]
            f = bands[0] / 2
        return xp.stack(details)

    def backward(self, parts: Tensor) -> Tensor:
        xp = library(parts)
        count = 2 ** len(self.axes) - 1  # of the details in a level
        f = xp.zeros_like(parts[0, ...])
        for level in reversed(range(self.levels)):
            bands = [f / 2, *(parts[level * count + index, ...] for index in range(count))]
            for axis in reversed(self.axes):
                pairs = zip(bands[::2], bands[1::2], strict=True)
                bands = [low + high + xp.roll(low - high, -(2**level), axis=axis) for low, high in pairs]
            f = bands[0] / 2 ** len(self.axes)
        return f

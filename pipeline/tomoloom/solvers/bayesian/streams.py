"""Random arrays that come out the same wherever they live, and however the work is divided."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tomoloom.arrays.functions import Tensor, assembled, on_host
from tomoloom.base.threads import in_parallel
from tomoloom.base.types import Array


@dataclass(frozen=True)
class RandomStream:
    """A stream of random numbers. `stream[3]` is another, independent one."""

    seed: tuple[int, ...]

    def __getitem__(self, branch: int) -> "RandomStream":
        return RandomStream((*self.seed, branch + 1))  # NumPy ignores trailing zeros in a seed

    @property
    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def normal(self, model: Tensor) -> Tensor:
        """Standard normal numbers, in an array like `model`."""
        return self._by_planes(model, lambda random, _, shape: random.standard_normal(shape, np.float32))

    def each(self, values: Tensor, law: Callable[[np.random.Generator, Array], Array]) -> Tensor:
        """One number for each value, from a law that depends on it."""
        return self._by_planes(values, lambda random, index, _: law(random, on_host(values[index])))

    def _by_planes(self, model: Tensor, draw: Callable[[np.random.Generator, Any, tuple[int, ...]], Array]) -> Tensor:
        """Each plane of a volume has a stream of its own. `draw` takes a generator, an index and its shape."""
        if model.ndim != 3:
            return assembled(model, model.shape, lambda _: draw(self.generator, ..., model.shape))

        def plane(number: int) -> Array:
            return draw(self[number].generator, (number, ...), model.shape[1:])

        def planes(span: slice) -> Array:
            return np.stack(in_parallel(plane, range(span.start, span.stop)))

        return assembled(model, model.shape, planes)

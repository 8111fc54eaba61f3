"""Whether the layout that was typed for a file of bare values is the one that its values suggest.

Neighbors in an image are alike. So values that lie one row apart in the file are more alike than those that lie a
little more or less than a row apart, and the same holds for slices. The right byte order makes neighbors alike too.
"""

from collections.abc import Callable
from functools import cache
from itertools import permutations
from pathlib import Path

import numpy as np

from tomoloom import Array

# Plain choices. The ratios are of mean squared differences.
_RUNS = 16
_RUN_LENGTH = 1024
_SHORTEST_SIDE = 16  # pixels: no narrower image is suggested
_FEWEST_VALUES = 2 * _RUNS * _RUN_LENGTH
_SHIFTS = (0.13, 0.21, 0.34)  # of a side; several, since a lattice repeats after some
_CLEARLY_ROUGHER = 1.5

Shape = tuple[int, int, int]


class BareValues:
    """Compares a few runs of the file with those a given number of values later."""

    def __init__(self, path: Path, dtype: np.dtype, offset: int) -> None:
        self._path = path
        self._dtype = dtype
        self._offset = offset
        self._count = (path.stat().st_size - offset) // dtype.itemsize
        self._roughness: Callable[[int], float] = cache(self._mean_squared_difference)

    @property
    def can_tell(self) -> bool:
        return self._count >= _FEWEST_VALUES

    def are_swapped(self) -> bool:
        """Whether the other byte order is the right one."""
        runs = self._runs(0)
        return _rank_roughness(runs) > _CLEARLY_ROUGHER * _rank_roughness(runs.byteswap())

    def better_order(self, shape: Shape) -> Shape | None:
        """The same lengths in an order that fits the values clearly better, if there is one."""
        orders = [(z, y, x) for z, y, x in set(permutations(shape)) - {shape} if min(y, x) >= _SHORTEST_SIDE]
        if self._fits(shape):  # but each of its rows and slices may hold several true ones
            _, rows, columns = shape
            orders = [(z, y, x) for z, y, x in orders if columns % x == 0 and (rows * columns) % (y * x) == 0]
        best = min(filter(self._fits, orders), key=self._roughness_of, default=None)
        return best if best and self._roughness_of(shape) > _CLEARLY_ROUGHER * self._roughness_of(best) else None

    def _roughness_of(self, shape: Shape) -> float:
        return float(np.mean([self._roughness(length * stride) for length, stride in _sides(shape)]))

    def _fits(self, shape: Shape) -> bool:
        return all(self._ends_after(length, stride) for length, stride in _sides(shape))

    def _ends_after(self, length: int, stride: int) -> bool:
        """Whether an axis, along which neighbors lie `stride` values apart, begins anew after `length` of them."""
        shifts = np.ceil(np.multiply(_SHIFTS, length)).astype(int)
        beside = min(
            np.mean([self._roughness(int(steps) * stride) for steps in others])
            for others in (length - shifts, length + shifts)
        )
        return bool(beside > _CLEARLY_ROUGHER * self._roughness(length * stride))

    def _mean_squared_difference(self, distance: int) -> float:
        with np.errstate(all="ignore"):
            squares = (self._runs(0).astype(float) - self._runs(distance)) ** 2
        return float(np.mean(np.where(np.isfinite(squares), squares, 0)))

    def _runs(self, distance: int) -> Array:
        """They start in the middle of the file, where the object is, and wrap around at its end."""
        starts = np.linspace(self._count // 4, self._count // 2, _RUNS).astype(int) + distance
        starts = np.minimum(starts % self._count, self._count - _RUN_LENGTH)
        runs = np.empty((_RUNS, _RUN_LENGTH), self._dtype)
        with self._path.open("rb") as file:
            for start, run in zip(starts, runs, strict=True):
                file.seek(self._offset + int(start) * self._dtype.itemsize)
                file.readinto(run.view(np.uint8))
        return runs


def _sides(shape: Shape) -> list[tuple[int, int]]:
    """The length and the stride of x, and of y if another slice follows."""
    slices, rows, columns = shape
    return [(columns, 1), (rows, columns)] if slices > 1 else [(columns, 1)]


def _rank_roughness(runs: Array) -> float:
    """Ranks can be compared between byte orders, and are finite even where the values are not."""
    ranks = np.searchsorted(np.sort(runs, axis=None), runs)
    return float(np.mean(np.diff(ranks) ** 2))

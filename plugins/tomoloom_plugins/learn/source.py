"""The objects behind `examples`. Each depends only on the seed and its number."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tomoloom import Array, Grid, InputError
from tomoloom.operators import mean_of_groups
from tomoloom_plugins.learn.library import Slice
from tomoloom_plugins.simulate.lesions import Lesions, room_in_lungs

_OBJECTS = 10  # a stream of random numbers


class Drawn(NamedTuple):
    truth: Array
    fine: Array
    """What is scanned. On the truth's own grid, the data would fit the model better than any measurement does."""
    labels: Array = None  # type: ignore[assignment]


@dataclass(frozen=True)
class Source:
    kind: str | None
    attenuation: float
    slices: list[Slice]
    masks: list[Slice]
    lesions: Lesions | None
    grid: Grid

    @property
    def fineness(self) -> int:
        return 2 if self.slices else 3

    @property
    def has_labels(self) -> bool:
        return bool(self.masks or self.lesions)

    def groups(self) -> Array:
        numbers: dict[object, int] = {}
        owners = (
            index if (turn := self._turn(index)) is None else self.slices[turn % len(self.slices)].group
            for index in range(self.grid.shape[0])
        )
        return np.array([numbers.setdefault(owner, len(numbers)) for owner in owners], np.int32)

    def drawn(self, index: int, seed: int) -> Drawn:
        from tomoloom_plugins.learn import objects

        random, size = np.random.default_rng([seed, _OBJECTS, index]), self.grid.shape[1]
        if (turn := self._turn(index)) is not None:
            return self._from_volumes(*divmod(turn, len(self.slices)), random)
        if self.kind == "ellipses":
            truth = self.attenuation * objects.ellipses(size, random)
            return Drawn(truth, _resized(truth, (size * self.fineness,) * 2, smooth=True))
        fine = self.attenuation * objects.disc(size * self.fineness, random)
        return Drawn(mean_of_groups(fine, self.fineness, self.fineness), fine)

    def _turn(self, index: int) -> int | None:
        """How many slices of volumes come before this example; None for a random object."""
        if not self.slices or (self.kind and index % 2):
            return None
        return index // 2 if self.kind else index

    def _from_volumes(self, repeat: int, number: int, random: np.random.Generator) -> Drawn:
        def placed(source: Slice, smooth: bool) -> Array:
            values = np.rot90(source.values()[:, :: -1 if repeat % 2 else 1], repeat // 2)
            return _resized(values, self.grid.shape[1:], smooth)

        truth, labels = placed(self.slices[number], True), None
        if self.masks:
            labels = placed(self.masks[number], False)
            if labels.min() < 0 or labels.max() > 255 or (labels % 1).any():
                raise InputError(f"{self.masks[number].path} holds other values than classes from 0 to 255")
        if self.lesions:
            room = room_in_lungs(truth[None], self.grid.voxel_mm)
            (truth,), (share,), *_ = self.lesions.inserted(truth[None], room, self.grid.slab(slice(1)), random)
            labels = share > 0.5
        return Drawn(truth, truth.repeat(self.fineness, 0).repeat(self.fineness, 1), labels)  # type: ignore[arg-type]


def _resized(values: Array, shape: tuple[int, ...], smooth: bool) -> Array:
    from PIL import Image

    method = Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST
    return np.asarray(Image.fromarray(np.float32(values)).resize((shape[1], shape[0]), method))

"""The objects behind `examples`. Each depends only on the seed and its number."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tomoloom import Array, Grid, InputError
from tomoloom.operators import mean_of_groups
from tomoloom_plugins.learn.volumes import Lesions, Slice, with_lesion

_OBJECT_STREAM = 10  # of random numbers
# How many times finer than the truth's grid the scanned one is. Both are plain choices.
_FINENESS_OF_VOLUMES = 2
_FINENESS_OF_RANDOM_OBJECTS = 3
_MOSTLY = 0.5  # of a pixel, for it to count as part of a flaw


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
        return _FINENESS_OF_VOLUMES if self.slices else _FINENESS_OF_RANDOM_OBJECTS

    @property
    def has_labels(self) -> bool:
        return bool(self.masks or self.lesions) or self.kind == "parts"

    def groups(self) -> Array:
        """A number for the object or patient of each example. Each random object has its own."""
        numbers: dict[object, int] = {}
        groups = []
        for index in range(self.grid.shape[0]):
            position = self._position_in_volumes(index)
            owner = index if position is None else self.slices[position % len(self.slices)].group
            groups.append(numbers.setdefault(owner, len(numbers)))
        return np.array(groups, np.int32)

    def drawn(self, index: int, seed: int) -> Drawn:
        from tomoloom_plugins.learn import objects, parts

        random = np.random.default_rng([seed, _OBJECT_STREAM, index])
        position = self._position_in_volumes(index)
        if position is not None:
            return self._from_volumes(position, random)
        size = self.grid.shape[1]
        fine_size = size * self.fineness
        if self.kind == "ellipses":
            truth = self.attenuation * objects.ellipses(size, random)
            return Drawn(truth, _resized(truth, (fine_size, fine_size), smooth=True))
        if self.kind == "parts":
            fine, flaw = parts.part(fine_size, random)
            fine *= self.attenuation
            labels = mean_of_groups(flaw.astype(np.float32), self.fineness, self.fineness) > _MOSTLY
            return Drawn(mean_of_groups(fine, self.fineness, self.fineness), fine, labels)
        fine = self.attenuation * objects.disc(fine_size, random)
        return Drawn(mean_of_groups(fine, self.fineness, self.fineness), fine)

    def _position_in_volumes(self, index: int) -> int | None:
        """How many slices of volumes come before this example, or None if it is a random object."""
        if not self.slices:
            return None
        if not self.kind:
            return index
        return None if index % 2 else index // 2

    def _from_volumes(self, position: int, random: np.random.Generator) -> Drawn:
        repeat, number = divmod(position, len(self.slices))
        shape = self.grid.shape[1:]
        truth = _resized(_reoriented(self.slices[number].values(), repeat), shape, smooth=True)
        labels = None
        if self.masks:
            mask = self.masks[number]
            labels = _resized(_reoriented(mask.values(), repeat), shape, smooth=False)
            if labels.min() < 0 or labels.max() > 255 or (labels % 1).any():
                raise InputError(f"{mask.path} holds other values than classes from 0 to 255")
        if self.lesions:
            truth, labels = with_lesion(truth, self.lesions, self.grid, random)
        fine = truth.repeat(self.fineness, axis=0).repeat(self.fineness, axis=1)
        return Drawn(truth, fine, labels)  # type: ignore[arg-type]


def _reoriented(image: Array, repeat: int) -> Array:
    """Each time that a slice comes again, it lies in the next of a square's eight orientations."""
    turns, is_mirrored = divmod(repeat, 2)
    if is_mirrored:
        image = image[:, ::-1]
    return np.rot90(image, turns)


def _resized(image: Array, shape: tuple[int, ...], smooth: bool) -> Array:
    from PIL import Image

    method = Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST
    height, width = shape
    return np.asarray(Image.fromarray(np.float32(image)).resize((width, height), method))

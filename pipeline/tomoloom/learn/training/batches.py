"""Draws each step's batch. It depends only on the seed and the step's number, so a training can resume."""

from dataclasses import dataclass, replace

import numpy as np

from tomoloom.base.types import Array
from tomoloom.learn.examples import Examples
from tomoloom.learn.network import Network
from tomoloom.learn.training.schedule import Schedule

# Streams of random numbers.
_OF_STEPS = 1
_OF_EPOCHS = 2

# The noise that a denoiser trains on, as a share of the image's typical value, is the most times the square of a
# uniform number from the least root to 1. So weak noise is the more common. Both are plain choices.
_MOST_NOISE = 0.4
_LEAST_ROOT = 0.1


@dataclass(frozen=True)
class Batches:
    examples: Examples
    held_out: Array
    """Whether each example is kept for validation."""
    network: Network
    schedule: Schedule
    scale: float
    """The image's typical value."""
    seed: int

    def of_step(self, step: int) -> Examples:
        random = np.random.default_rng([self.seed, _OF_STEPS, step])
        arrays = self.examples.arrays()
        if self.network.takes != "data" and self.schedule.loss == "truth":
            arrays.pop("data", None)
        chosen = self._chosen(step)
        cuts = _patches(arrays, chosen, self.schedule.patch, random) if self.schedule.patch else list(chosen)
        arrays = {name: np.stack([array[cut] for cut in cuts]) for name, array in arrays.items()}
        if self.schedule.flips:
            arrays = _turned_and_mirrored(arrays, random)
        return self._with_noise(Examples(**arrays), random)

    def validation(self, most_pixels: int | None = None) -> Examples:
        """The examples that are held out, or an even sample of them with about so many pixels."""
        numbers = np.flatnonzero(self.held_out)
        if most_pixels:
            numbers = numbers[:: 1 + len(numbers) * self.examples.pixels // most_pixels]
        return self._with_noise(self.examples[numbers], np.random.default_rng(0))

    def _chosen(self, step: int) -> Array:
        """Each epoch goes through the examples in an order of its own. If they are too few, some come twice."""
        pool = np.flatnonzero(~self.held_out)
        size = self.schedule.batch
        epoch, position = divmod(step, max(1, len(pool) // size))
        order = np.random.default_rng([self.seed, _OF_EPOCHS, epoch]).permutation(pool)
        return np.resize(order[position * size :], size)

    def _with_noise(self, examples: Examples, random: np.random.Generator) -> Examples:
        """A denoiser's image is the truth with Gaussian noise."""
        truth = examples.truth
        if self.network.takes != "noisy image" or truth is None:
            return examples
        noise = _MOST_NOISE * self.scale * random.uniform(_LEAST_ROOT, 1, (len(truth), 1, 1)) ** 2
        image = truth + noise * random.standard_normal(truth.shape, np.float32)
        return replace(examples, image=image, noise=noise)


def _patches(arrays: dict[str, Array], chosen: Array, side: int, random: np.random.Generator) -> list:
    """The index of a square in each chosen example."""
    shape = next(iter(arrays.values())).shape[1:]
    corners = random.integers(np.subtract(shape, side - 1), size=(len(chosen), 2))
    if "labels" in arrays:
        # Patches at random would seldom meet a small finding, so every other one is put over one.
        for place in range(1, len(chosen), 2):
            labels = arrays["labels"][chosen[place]]
            if labels.any():
                corners[place] = _corner_over_a_label(labels, side, random)
    return [np.s_[number, y : y + side, x : x + side] for number, (y, x) in zip(chosen, corners, strict=True)]


def _corner_over_a_label(labels: Array, side: int, random: np.random.Generator) -> Array:
    """Of a patch that holds a class above 0."""
    inside = np.unravel_index(random.choice(np.flatnonzero(labels)), labels.shape)
    corner = inside - random.integers(side, size=2)
    return np.clip(corner, 0, np.subtract(labels.shape, side))


def _turned_and_mirrored(arrays: dict[str, Array], random: np.random.Generator) -> dict[str, Array]:
    turns = int(random.integers(4))
    direction = random.choice([1, -1])
    return {name: np.rot90(array[:, ::direction], turns, (1, 2)) for name, array in arrays.items()}

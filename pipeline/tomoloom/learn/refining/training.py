"""Trains the network on patches of the folds. The work depends on the scan's size alone, so results repeat."""

from collections.abc import Callable
from math import isqrt, prod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tomoloom.arrays.functions import TINY
from tomoloom.learn.refining.evidence import Box, Levels
from tomoloom.learn.refining.layers import SYMMETRIES, Symmetry
from tomoloom.learn.refining.lessons import Lesson
from tomoloom.learn.training.optimizer import Optimizer
from tomoloom.learn.training.schedule import Schedule

# Set by trial on concrete, snow and a tooth. `python benchmarks/own_scan.py` scores them on other objects.
_SCHEDULE = Schedule(steps=1000, batch=3, learning_rate=0.01, weight_decay=0.2)
_PATCH_SIDE = 24
_MOST_EPOCHS = 12  # a small scan has too few rays for more: the network would learn their noise
_LEAST_STEPS = 100
_PLACES = 6  # from which each patch is drawn
_SMOOTHNESS = (
    0.002  # the weight of the correction's squared differences, for the finest detail, which views hardly show
)


class _Patch(NamedTuple):
    lesson: Lesson
    box: Box
    symmetry: Symmetry


def fit(
    network: nn.Module, lessons: list[Lesson], levels: Levels, seed: int, progress: Callable[[int, int], None]
) -> None:
    device = next(network.parameters()).device
    shape = lessons[0].pull.shape
    size = _patch_shape(shape)
    steps_per_epoch = len(lessons) * prod(shape) / (_SCHEDULE.batch * prod(size))
    steps = int(np.clip(_MOST_EPOCHS * steps_per_epoch, _LEAST_STEPS, _SCHEDULE.steps))
    optimizer = Optimizer(network, _SCHEDULE.model_copy(update={"steps": steps}))
    random = np.random.default_rng(seed)
    for step in range(steps):
        patches = [_drawn(lessons, size, random) for _ in range(_SCHEDULE.batch)]
        corrections = network(torch.stack([_inputs(patch, levels) for patch in patches]).to(device))
        losses = [_loss(correction, patch, levels) for correction, patch in zip(corrections, patches, strict=True)]
        optimizer.descend(torch.stack(losses).sum(), step)
        progress(step + 1, steps)


def _patch_shape(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """In a thin volume it is wider, so that it holds as many voxels."""
    depth = min(_PATCH_SIDE, shape[0])
    side = min(isqrt(_PATCH_SIDE**3 // depth), *shape[1:])
    return depth, side, side


def _drawn(lessons: list[Lesson], size: tuple[int, int, int], random: np.random.Generator) -> _Patch:
    """Places with more detail are more likely, since much of a scan is often air."""
    lesson = lessons[random.integers(len(lessons))]
    boxes = [_box(lesson.pull.shape, size, random) for _ in range(_PLACES)]
    details = np.array([np.abs(lesson.evidence.detail[box]).sum(dtype=float) + TINY for box in boxes])
    box = boxes[random.choice(_PLACES, p=details / details.sum())]
    return _Patch(lesson, box, SYMMETRIES[random.integers(len(SYMMETRIES))])


def _box(shape: tuple[int, ...], size: tuple[int, int, int], random: np.random.Generator) -> Box:
    """One that overhangs is moved inside, or else the volume's faces would seldom be drawn."""
    last = np.subtract(shape, size)
    overhang = np.floor_divide(size, 4)
    corner = random.integers(-overhang, last + overhang, endpoint=True).clip(0, last)
    z, y, x = (slice(start, start + length) for start, length in zip(corner.tolist(), size, strict=True))
    return z, y, x


def _inputs(patch: _Patch, levels: Levels) -> Tensor:
    return patch.symmetry.applied(torch.from_numpy(patch.lesson.evidence.within(patch.box, levels)))


def _loss(output: Tensor, patch: _Patch, levels: Levels) -> Tensor:
    """Its gradient is that of the error on the held-out views. The network's corrections are in units of the detail."""
    lesson = patch.lesson
    correction = patch.symmetry.undone(output)
    if lesson.low is not None:
        room = (lesson.low - lesson.evidence.image[patch.box]) / levels.detail
        correction = correction.clamp(min=torch.from_numpy(room).to(correction.device))
    gradient = lesson.gradient(levels.detail * correction.numpy(force=True), patch.box) / levels.detail
    of_views = (correction * torch.from_numpy(gradient).to(correction.device)).sum()
    roughness = sum(correction.diff(dim=axis).square().sum() for axis in range(3))
    return (of_views + _SMOOTHNESS * roughness) / correction.numel()

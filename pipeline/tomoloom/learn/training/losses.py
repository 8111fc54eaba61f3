"""The loss of a batch: the image's error, mixed with that of the task (Adler et al. 2018)."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss

from tomoloom.learn.examples import Examples
from tomoloom.learn.folds import is_held_out
from tomoloom.learn.predictor import Predictor
from tomoloom.learn.slices import back_projected
from tomoloom.learn.training.schedule import Schedule

# For `loss: data`; set by trial on simulated parts and bone.
_FOLDS = 4
_BEND_WEIGHT = 0.3

_DICE_SMOOTHING = 1  # in pixels; it gives a class that is rightly absent a Dice of 1


def loss_of(batch: Examples, predictor: Predictor, schedule: Schedule, fold: int = 0) -> Tensor:
    """`fold` says which views `loss: data` holds out."""
    if schedule.loss == "data":
        image, logits, error = _without_fold(batch, predictor, fold)
        error = error + _roughness(image, error.detach(), schedule.tv_weight)
    else:
        image, logits = predictor.module(predictor.inputs(batch))
        error = image.new_zeros(()) if batch.truth is None else mse_loss(image, predictor.tensor(batch.truth))

    task = predictor.module.card.task
    if task is None or logits is None or batch.labels is None:
        return error
    labels = torch.from_numpy(batch.labels.astype(np.int64)).to(image.device)
    task_loss = _of_classification if task.kind == "classify" else _of_segmentation
    return (1 - task.share) * error + task.share * task_loss(logits, labels)


def _without_fold(batch: Examples, predictor: Predictor, fold: int) -> tuple[Tensor, Tensor | None, Tensor]:
    """The image and the logits from most of the views, and that image's error on the others.

    On views that it is given, a network would do best by returning their noise.
    """
    assert batch.data is not None
    assert predictor.H
    H = predictor.H
    is_held = is_held_out(batch.data.shape[1], fold, _FOLDS)
    inputs = predictor.inputs(batch)
    measured = inputs.data
    if predictor.module.card.network.needs_fbp:
        geometry = H.layer.geometry.views(~is_held)  # type: ignore[attr-defined]
        inputs = replace(inputs, image=predictor.tensor(back_projected(batch.data[:, ~is_held], geometry)))
    weights = torch.tensor(~is_held / np.mean(~is_held), dtype=torch.float32, device=measured.device)[:, None]
    image, logits = predictor.module(replace(inputs, data=weights * measured, H=replace(H, view_weights=weights)))

    residual = (H(image) - measured)[:, :, is_held]
    error = (residual * H.filter(residual)).sum() / (float(is_held.mean()) * image.numel())  # about the image's
    return image, logits, error


def _roughness(image: Tensor, error: Tensor, tv_weight: float) -> Tensor:
    """Views hardly show an image's finest noise, so this keeps it out. It grows with the error, as the noise does."""
    variation = sum(image.diff(dim=axis).abs().mean() for axis in (2, 3))
    bends = sum(image.diff(2, dim=axis).square().mean() for axis in (2, 3))
    return tv_weight * error.sqrt() * variation + _BEND_WEIGHT * error * bends


def _of_classification(logits: Tensor, labels: Tensor) -> Tensor:
    """A slice's class is the highest that it holds."""
    return cross_entropy(logits, labels.amax((1, 2), keepdim=True))


def _of_segmentation(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy alone would ignore a class that fills a thousandth of the image, so Dice joins it."""
    classes = torch.arange(1, logits.shape[1], device=labels.device)
    found = logits.softmax(1)[:, 1:]
    true = labels[:, None] == classes[:, None, None]
    overlap = (found * true).sum((0, 2, 3))
    total = (found + true).sum((0, 2, 3))
    dice = (2 * overlap + _DICE_SMOOTHING) / (total + _DICE_SMOOTHING)
    return cross_entropy(logits, labels) + 1 - dice.mean()

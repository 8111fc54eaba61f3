"""The loss of a batch: the image's error, mixed with that of the task (Adler et al. 2018)."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss

from tomoloom.learn.examples import Examples
from tomoloom.learn.predictor import Predictor
from tomoloom.learn.training.schedule import Schedule

_DICE_SMOOTHING = 1  # in pixels; it gives a class that is rightly absent a Dice of 1


def loss_of(batch: Examples, predictor: Predictor, schedule: Schedule) -> Tensor:
    inputs = predictor.inputs(batch)
    image, logits = predictor.module(inputs)
    if schedule.loss == "data":
        variation = sum(image.diff(dim=axis).abs().mean() for axis in (2, 3))
        error = mse_loss(inputs.H(image), inputs.data) + schedule.tv_weight * variation
    elif batch.truth is not None:
        error = mse_loss(image, predictor.tensor(batch.truth))
    else:
        error = image.new_zeros(())

    task = predictor.module.card.task
    if task is None or batch.labels is None:
        return error
    labels = torch.from_numpy(batch.labels.astype(np.int64)).to(image.device)
    task_loss = _of_classification if task.kind == "classify" else _of_segmentation
    return (1 - task.share) * error + task.share * task_loss(logits, labels)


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

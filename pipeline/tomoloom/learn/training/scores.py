"""How well a trained network does on the examples that were held out."""

import numpy as np

from tomoloom.base.types import Array
from tomoloom.learn.examples import Examples
from tomoloom.learn.predictor import Predictor

_TINY = 1e-30  # keeps a perfect or an empty slice from dividing by zero


def validation_scores(predictor: Predictor, examples: Examples) -> dict[str, float]:
    """Those that apply to this network and these examples."""
    card = predictor.module.card
    images, probabilities = predictor(examples)
    scores = {}
    if examples.truth is not None and np.ptp(examples.truth, axis=(1, 2)).any():
        scores["validation_psnr_db"] = _mean_psnr(images, examples.truth)
    if examples.data is not None and card.network.makes_image:
        of_residual, of_data = predictor.squares(images, examples.data).T
        scores["worst_residual"] = float(np.sqrt(of_residual / (of_data + _TINY)).max())
    if card.task and probabilities is not None and examples.labels is not None:
        found = probabilities.argmax(axis=1)
        if card.task.kind == "classify":
            scores["validation_accuracy"] = float(np.mean(found.ravel() == examples.labels.max(axis=(1, 2))))
        else:
            scores["validation_dice"] = _dice(found, examples.labels)
    return scores


def _mean_psnr(images: Array, truth: Array) -> float:
    """Over the slices whose truth is not flat, each with its own range."""
    ranges = np.ptp(truth, axis=(1, 2))
    errors = np.square(images - truth).mean(axis=(1, 2), dtype=float) + _TINY
    ratios = ranges**2 / errors
    return float(np.mean(10 * np.log10(ratios[ranges > 0])))


def _dice(found: Array, true: Array) -> float:
    """Of all classes above 0 together."""
    overlap = np.count_nonzero((found == true) & (true > 0))
    total = int(np.count_nonzero(found) + np.count_nonzero(true))
    return float(2 * overlap / max(total, 1))

"""How well a trained network does on the examples that were held out."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from tomoloom.learn import Examples, Training


def validation_scores(training: "Training", examples: "Examples") -> dict[str, float]:
    running, card = training.running, training.model.card
    examples = training.with_noise(examples, np.random.default_rng(0))
    images, probabilities = running(examples)
    scores = {"validation_loss": float(training.history[-1, 2])}
    if (truth := examples.truth) is not None and (shown := np.ptp(truth, axis=(1, 2)) > 0).any():
        errors = np.square(images - truth).mean(axis=(1, 2), dtype=float) + 1e-30
        scores["validation_psnr_db"] = np.mean(10 * np.log10((np.ptp(truth, axis=(1, 2)) ** 2 / errors)[shown]))
    if examples.data is not None and card.network.kind != "direct":
        squares = running.squares(images, examples.data)
        scores["worst_residual"] = np.sqrt(squares[:, 0] / (squares[:, 1] + 1e-30)).max()
    if card.task and probabilities is not None and examples.labels is not None:
        found, true = probabilities.argmax(axis=1), examples.labels
        if card.task.kind == "classify":
            scores["validation_accuracy"] = np.mean(found.ravel() == true.max(axis=(1, 2)))
        else:
            scores["validation_dice"] = (
                2 * np.sum((found == true) & (true > 0)) / max(np.sum(found > 0) + np.sum(true > 0), 1)
            )
    return {name: float(score) for name, score in scores.items()}

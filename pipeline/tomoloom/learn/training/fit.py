"""From a card and examples to the content of a weights file."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.learn.bridge import Slices
from tomoloom.learn.card import Card
from tomoloom.learn.examples import Examples
from tomoloom.learn.module import NetworkWithTask, seeded
from tomoloom.learn.predictor import Predictor
from tomoloom.learn.signal import Signal, thinned
from tomoloom.learn.spline_activation import Spline
from tomoloom.learn.trained import TrainedNetwork, weights_file
from tomoloom.learn.training.batches import Batches
from tomoloom.learn.training.loop import TrainingLoop
from tomoloom.learn.training.schedule import Schedule
from tomoloom.learn.training.scores import validation_scores
from tomoloom.solvers.driver import Checkpoint

# Both are plain choices.
_KNOT_TOLERANCE = 0.01  # by which removing a spline's knots may move its values, which are about 1
_SLICES_FOR_SCALE = 64


@dataclass(frozen=True)
class TrainingResult:
    card: Card
    """With the signal, the settings and the scores filled in."""
    content: bytes
    """That of the weights file."""
    scores: dict[str, float]
    history: Array
    """Rows of the step, the training loss and the validation loss."""


def train(
    card: Card,
    schedule: Schedule,
    examples: Examples,
    held_out: Array,
    seed: int = 0,
    initial: TrainedNetwork | None = None,
    frozen: bool = False,
    checkpoint: Checkpoint | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> TrainingResult:
    """Train the card's network and task on the examples. `held_out` marks those that are only for validation.

    The parts that `initial` has too start with its weights, and keep them if they are `frozen`.
    """
    with seeded(seed):
        module = NetworkWithTask(card)
    layer = Slices(card.geometry.build()) if card.geometry else None
    uses_operator = card.network.takes == "data" or schedule.loss == "data"
    module.calibrate(_typical_value(examples), layer if uses_operator else None)
    if initial:
        for part in module.adopt(initial.module):
            part.requires_grad_(not frozen)
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise InputError("there is nothing to train: all of the network is frozen, or it has no weights")

    predictor = Predictor(module, layer)
    if layer and card.network.takes == "data" and predictor.device.type != "cpu":
        layer.keep_on(predictor.device)
    batches = Batches(examples, held_out, card.network, schedule, predictor.scale, seed)
    loop = TrainingLoop(predictor, batches)
    loop.run(checkpoint, progress)

    scores = {}
    if loop.splines:
        scores["knots_per_activation"] = _remove_knots(loop.splines)
    scores["validation_loss"] = float(loop.history[-1, 2])
    scores |= validation_scores(predictor, batches.validation())
    worst_residual = scores.pop("worst_residual", None)
    signal = None
    if examples.data is not None:
        signal = Signal.of(examples.data).model_copy(update={"residual": worst_residual})
    settings = schedule.model_dump(include=set(Schedule.model_fields))
    record = {**settings, "seed": seed, "examples": len(examples), "device": predictor.device.type, **scores}
    card = card.model_copy(update={"signal": signal, "training": record})
    return TrainingResult(card, weights_file(module, card), scores, loop.history.numpy())


def _typical_value(examples: Examples) -> float:
    """The root mean square of the truth, or else of the image."""
    images = examples.image if examples.truth is None else examples.truth
    assert images is not None
    value = float(np.sqrt(np.square(thinned(images, _SLICES_FOR_SCALE), dtype=float).mean()))
    if not value:
        raise InputError("the examples are empty")
    return value


def _remove_knots(splines: list[Spline]) -> float:
    """Returns the mean number that an activation keeps."""
    kept = sum(spline.remove_knots(_KNOT_TOLERANCE) for spline in splines)
    return kept / sum(len(spline.values) for spline in splines)

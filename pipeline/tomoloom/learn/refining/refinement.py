"""From a regularized problem and its minimum to a better image: training, the check on held-out views, and use."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import nn

from tomoloom.arrays.functions import TINY, Tensor, dot
from tomoloom.base.types import Array
from tomoloom.learn.card import Card
from tomoloom.learn.folds import is_held_out
from tomoloom.learn.held_out import Fold
from tomoloom.learn.module import NetworkWithTask, seeded
from tomoloom.learn.predictor import Predictor
from tomoloom.learn.refining.correcting import corrected, true_to_data
from tomoloom.learn.refining.design import Refiner
from tomoloom.learn.refining.evidence import Evidence, Levels
from tomoloom.learn.refining.layers import SYMMETRIES
from tomoloom.learn.refining.lessons import Lesson
from tomoloom.learn.refining.training import fit
from tomoloom.learn.trained import TrainedNetwork, weights_file
from tomoloom.plugin.scene import Outputs
from tomoloom.solvers.driver import Progress
from tomoloom.solvers.problem import Problem

# Plain choices. On snow, the mean over 8 symmetries is 0.2 dB better than one.
_SYMMETRIES_TO_APPLY = 8
_SYMMETRIES_TO_CHECK = 2


@dataclass(frozen=True)
class Refinement:
    problem: Problem
    f: Tensor
    """Its minimum."""
    start: Callable[[Problem], Tensor]
    """Gives a first estimate from a problem's own data."""

    def train(self, seed: int, progress: Progress) -> tuple[Card, bytes, Outputs]:
        """The card and the content of a weights file, and what `check` says of it. Fold 0 is not trained on."""
        card = Card(network=Refiner())
        with seeded(seed):
            module = NetworkWithTask(card)
        network = _network_of(module)
        count = Refiner.lesson_count(self.problem.H.data_shape[0], self.f.size)
        lessons = [Lesson.of(self._fold(1 + number), self._spectrum) for number in range(count)]
        fit(network, lessons, self._levels, seed, progress)
        del lessons

        # Only as much of the correction is kept as helps to predict views: a scan may be too small to learn from.
        fold = self._fold(0)
        change = self._change(module, fold)
        weighted = fold.weighted(change)
        share = float(np.clip(dot(weighted, fold.residual()) / (dot(weighted, change) + TINY), 0, 1))
        network.amplify(share)  # type: ignore[operator]
        card = card.model_copy(update={"training": {"seed": seed, "folds": count, "share": share}})
        return card, weights_file(module, card), fold.verdict(fold.held.H(fold.f) + share * change)

    def check(self, weights: TrainedNetwork) -> Outputs:
        """How well weights from another scan predict held-out views of this one, and a doubt if they do harm."""
        fold = self._fold(0)
        return fold.verdict(fold.held.H(fold.f) + self._change(weights.module, fold))

    def image(self, weights: TrainedNetwork) -> Tensor:
        image = corrected(_network_of(weights.module), self._evidence, self._levels, SYMMETRIES[:_SYMMETRIES_TO_APPLY])
        return true_to_data(image, self.f, self.problem)

    def _change(self, module: NetworkWithTask, fold: Fold) -> Tensor:
        """What the network adds to the prediction of a fold's held-out views."""
        evidence = Evidence.of(fold.kept, fold.f, self._spectrum)
        image = corrected(_network_of(module), evidence, self._levels, SYMMETRIES[:_SYMMETRIES_TO_CHECK])
        return fold.held.H(true_to_data(image, fold.f, fold.kept) - fold.f)

    def _fold(self, number: int) -> Fold:
        return Fold.of(self.problem, is_held_out(self.problem.H.data_shape[0], number), self.start)

    @cached_property
    def _spectrum(self) -> Array:
        return np.asarray(self.problem.H.spectrum(), np.float32)

    @cached_property
    def _evidence(self) -> Evidence:
        return Evidence.of(self.problem, self.f, self._spectrum)

    @cached_property
    def _levels(self) -> Levels:
        return self._evidence.levels()


def _network_of(module: NetworkWithTask) -> nn.Module:
    """On the device that it is to run on."""
    return Predictor(module).module.network

"""Takes the steps of a training: Muon for convolutions between many channels, and Adam for the other weights."""

import torch
from torch import Tensor, nn

from tomoloom.learn.training.muon import Muon, suits_muon
from tomoloom.learn.training.schedule import Schedule

_MOST_GRADIENT_NORM = 1  # as in Adler and Oktem 2018

# These are plain choices. The shipped weights were trained with them, and benchmarks/learned.py scores those.
_ADAM_BETAS = (0.9, 0.99)
_ADAM_EPSILON = 1e-12
_WARM_UP_SHARE = 0.02  # of the steps


class Optimizer:
    def __init__(self, module: nn.Module, schedule: Schedule) -> None:
        self.module = module
        self.schedule = schedule
        self.parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
        self.parts: list[torch.optim.Optimizer] = []
        if wide := [parameter for parameter in self.parameters if suits_muon(parameter)]:
            self.parts.append(Muon(wide, schedule.learning_rate, schedule.weight_decay))
        if others := [parameter for parameter in self.parameters if not suits_muon(parameter)]:
            self.parts.append(torch.optim.Adam(others, betas=_ADAM_BETAS, eps=_ADAM_EPSILON, foreach=True))

    def descend(self, loss: Tensor, step: int) -> None:
        self.module.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.parameters, _MOST_GRADIENT_NORM)
        for part in self.parts:
            for group in part.param_groups:
                group["lr"] = self._learning_rate(step)
            part.step()

    def _learning_rate(self, step: int) -> float:
        """It rises briefly, and then falls in a straight line to zero."""
        steps = self.schedule.steps
        rising = (step + 1) / (1 + _WARM_UP_SHARE * steps)
        falling = 1 - step / steps
        return self.schedule.learning_rate * min(rising, falling)

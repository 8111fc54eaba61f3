"""The training loop. Each step draws from its own seed, so a run that resumes ends as an unbroken one does."""

from collections.abc import Callable

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from tomoloom.base.errors import InputError
from tomoloom.learn.examples import Examples
from tomoloom.learn.module import seeded
from tomoloom.learn.predictor import Predictor
from tomoloom.learn.spline_activation import Spline
from tomoloom.learn.training.batches import Batches
from tomoloom.learn.training.losses import loss_of
from tomoloom.learn.training.muon import Muon, suits_muon
from tomoloom.solvers.driver import Checkpoint

_MOST_GRADIENT_NORM = 1  # as in Adler and Oktem 2018

# These are plain choices. The shipped weights were trained with them, and benchmarks/learned.py scores those.
_ADAM_BETAS = (0.9, 0.99)
_ADAM_EPSILON = 1e-12
_WARM_UP_SHARE = 0.02  # of the steps

# These only set what is reported.
_VALIDATIONS = 12
_PIXELS_PER_VALIDATION = 2**21
_STEPS_PER_PROGRESS = 10


class TrainingLoop:
    def __init__(self, predictor: Predictor, batches: Batches) -> None:
        self.predictor = predictor
        self.module = predictor.module
        self.batches = batches
        self.schedule = batches.schedule
        self.parameters = [parameter for parameter in self.module.parameters() if parameter.requires_grad]
        splines = [part for part in self.module.modules() if isinstance(part, Spline)]
        self.splines = [spline for spline in splines if spline.values.requires_grad]
        self.optimizers = self._optimizers()
        self.history = torch.zeros(0, 3, dtype=torch.float64)
        """Rows of the step, the mean training loss since the row before, and the validation loss."""
        self.losses = torch.zeros(self.schedule.steps, device=predictor.device)
        self.done = 0

    def run(self, checkpoint: Checkpoint | None, progress: Callable[[int, int], None]) -> None:
        steps = self.schedule.steps
        sample = self.batches.validation(_PIXELS_PER_VALIDATION)
        saved = checkpoint.load("training") if checkpoint else None
        if saved is not None:
            self._resume(safetensors.torch.load(saved.tobytes()))
        for step in range(self.done, steps):
            self.losses[step] = self.step(step)
            self.done = step + 1
            if self.done * _VALIDATIONS // steps > step * _VALIDATIONS // steps:
                self._validate(sample)
            if checkpoint and checkpoint.is_due():
                checkpoint.save("training", np.frombuffer(safetensors.torch.save(self._state()), np.uint8))
            if self.done % _STEPS_PER_PROGRESS == 0:
                progress(self.done, steps)

    def step(self, step: int) -> Tensor:
        """Returns the loss before it, without the penalty on splines."""
        batch = self.batches.of_step(step)
        self.module.train()
        with seeded(self.batches.seed + 1 + step):  # for layers such as dropout
            loss = loss_of(batch, self.predictor, self.schedule)
        bends = sum(spline.bends().abs().sum() for spline in self.splines)
        self.module.zero_grad()
        (loss + self.schedule.spline_penalty * bends).backward()
        torch.nn.utils.clip_grad_norm_(self.parameters, _MOST_GRADIENT_NORM)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = self._learning_rate(step)
            optimizer.step()
        return loss.detach()

    def _optimizers(self) -> list[torch.optim.Optimizer]:
        optimizers: list[torch.optim.Optimizer] = []
        if wide := [parameter for parameter in self.parameters if suits_muon(parameter)]:
            optimizers.append(Muon(wide, self.schedule.learning_rate, self.schedule.weight_decay))
        if others := [parameter for parameter in self.parameters if not suits_muon(parameter)]:
            optimizers.append(torch.optim.Adam(others, betas=_ADAM_BETAS, eps=_ADAM_EPSILON, foreach=True))
        return optimizers

    def _learning_rate(self, step: int) -> float:
        """It rises briefly, and then falls in a straight line to zero."""
        steps = self.schedule.steps
        rising = (step + 1) / (1 + _WARM_UP_SHARE * steps)
        falling = 1 - step / steps
        return self.schedule.learning_rate * min(rising, falling)

    @torch.no_grad()
    def _validate(self, sample: Examples) -> None:
        self.module.eval()
        total = sum(float(loss_of(batch, self.predictor, self.schedule)) * len(batch) for batch in sample.batches())
        since = int(self.history[-1, 0]) if len(self.history) else 0
        training_loss = float(self.losses[since : self.done].mean())
        row = torch.tensor([[self.done, training_loss, total / len(sample)]])
        if not row.isfinite().all():
            raise InputError(f"the training diverged by step {self.done}: lower learning_rate")
        self.history = torch.cat([self.history, row])

    def _state(self) -> dict[str, Tensor]:
        tensors = {"history": self.history, "losses": self.losses, "done": torch.tensor(self.done)}
        for name, tensor in self.module.state().items():
            tensors[f"module/{name}"] = tensor
        for number, optimizer in enumerate(self.optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                for name, tensor in state.items():
                    tensors[f"{number}/{index}/{name}"] = tensor.contiguous()
        return tensors

    def _resume(self, tensors: dict[str, Tensor]) -> None:
        def under(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}

        self.history = tensors["history"]
        self.losses.copy_(tensors["losses"])
        self.done = int(tensors["done"])
        self.module.load_state_dict(under("module/"))
        for number, optimizer in enumerate(self.optimizers):
            indices = {int(name.partition("/")[0]) for name in under(f"{number}/")}
            state = {index: under(f"{number}/{index}/") for index in indices}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})

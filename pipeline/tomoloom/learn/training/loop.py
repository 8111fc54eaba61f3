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
from tomoloom.learn.training.optimizer import Optimizer
from tomoloom.solvers.driver import Checkpoint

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
        splines = [part for part in self.module.modules() if isinstance(part, Spline)]
        self.splines = [spline for spline in splines if spline.values.requires_grad]
        self.optimizer = Optimizer(self.module, self.schedule)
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
            loss = loss_of(batch, self.predictor, self.schedule, fold=step)
        bends = sum(spline.bends().abs().sum() for spline in self.splines)
        self.optimizer.descend(loss + self.schedule.spline_penalty * bends, step)
        return loss.detach()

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
        for number, optimizer in enumerate(self.optimizer.parts):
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
        for number, optimizer in enumerate(self.optimizer.parts):
            indices = {int(name.partition("/")[0]) for name in under(f"{number}/")}
            state = {index: under(f"{number}/{index}/") for index in indices}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})

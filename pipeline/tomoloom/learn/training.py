"""The training loop. Each step draws from its own seed, so a run that resumes ends as an unbroken one does."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.learn import muon
from tomoloom.learn.card import Schedule
from tomoloom.learn.inference import Examples, Running
from tomoloom.learn.splines import Spline
from tomoloom.solvers.driver import Checkpoint

_REVIEWS, _REVIEWED_PIXELS = 12, 2**21
_MOST_NOISE = 0.4  # that a denoiser trains on, as a share of the image's typical value
_KNOT_TOLERANCE = 0.01


class Training:
    def __init__(self, running: Running, schedule: Schedule, seed: int) -> None:
        self.running, self.model, self.schedule, self.seed = running, running.model, schedule, seed
        self.parameters = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        self.splines = [part for part in self.model.modules() if isinstance(part, Spline) and part.values.requires_grad]
        wide, rest = ([p for p in self.parameters if muon.suits(p) == suits] for suits in (True, False))
        self.optimizers: list[torch.optim.Optimizer] = [
            *([muon.Muon(wide, schedule.learning_rate, schedule.weight_decay)] if wide else []),
            *([torch.optim.Adam(rest, betas=(0.9, 0.99), eps=1e-12, foreach=True)] if rest else []),
        ]
        self.history = torch.zeros(0, 3, dtype=torch.float64)
        """Rows of (step, mean training loss since the last row, validation loss)."""
        self.losses = torch.zeros(schedule.steps, device=running.device)
        self.done = torch.tensor(0)

    def run(
        self, examples: Examples, held_out: Array, checkpoint: Checkpoint | None, progress: Callable[[int, int], None]
    ) -> None:
        steps = self.schedule.steps
        pool, reviewed = np.flatnonzero(~held_out), np.flatnonzero(held_out)
        pixels = len(reviewed) * max(array[0].size for array in examples.arrays().values())
        sample = self.with_noise(examples[reviewed[:: 1 + pixels // _REVIEWED_PIXELS]], np.random.default_rng(0))
        if checkpoint and (saved := checkpoint.load("training")) is not None:
            self._resume(load(saved.tobytes()))
        for step in range(int(self.done), steps):
            self.losses[step] = self.step(self.drawn(examples, pool, step), step)
            self.done += 1
            if (step + 1) * _REVIEWS // steps > step * _REVIEWS // steps:
                self._review(sample)
            if checkpoint and checkpoint.is_due():
                checkpoint.save("training", np.frombuffer(save(self._state()), np.uint8))
            if step % 10 == 9:
                progress(step + 1, steps)

    def remove_knots(self) -> float:
        """The mean number that an activation keeps."""
        kept = sum(spline.remove_knots(_KNOT_TOLERANCE) for spline in self.splines)
        return kept / sum(len(spline.values) for spline in self.splines)

    def drawn(self, examples: Examples, pool: Array, step: int) -> Examples:
        random, size = np.random.default_rng([self.seed, 1, step]), self.schedule.batch
        epoch, position = divmod(step, max(1, len(pool) // size))
        order = np.random.default_rng([self.seed, 2, epoch]).permutation(pool)
        chosen, arrays = np.resize(order[position * size :], size), examples.arrays()
        if self.model.card.network.takes != "data" and self.schedule.loss == "truth":
            arrays.pop("data", None)
        if patch := self.schedule.patch:
            corners = random.integers(np.subtract(next(iter(arrays.values())).shape[1:], patch - 1), size=(size, 2))
            for corner, index in zip(corners[1::2], chosen[1::2], strict=True) if "labels" in arrays else ():
                corner[:] = _over_a_label(corner, arrays["labels"][index], patch, random)
            cuts = [np.s_[i, y : y + patch, x : x + patch] for i, (y, x) in zip(chosen, corners, strict=True)]
        else:
            cuts = list(chosen)
        arrays = {name: np.stack([array[cut] for cut in cuts]) for name, array in arrays.items()}
        if self.schedule.flips:
            turns, order = int(random.integers(4)), random.choice([1, -1])
            arrays = {name: np.rot90(array[:, ::order], turns, (1, 2)) for name, array in arrays.items()}
        return self.with_noise(Examples(**arrays), random)

    def with_noise(self, examples: Examples, random: np.random.Generator) -> Examples:
        if self.model.card.network.takes != "noisy image" or (truth := examples.truth) is None:
            return examples
        noise = _MOST_NOISE * self.running.scale * random.uniform(0.1, 1, (len(truth), 1, 1)) ** 2
        return replace(examples, image=truth + noise * random.standard_normal(truth.shape, np.float32), noise=noise)

    def step(self, batch: Examples, step: int) -> Tensor:
        schedule, loss = self.schedule, self.loss(batch)
        bends = sum(spline.bends().abs().sum() for spline in self.splines)
        self.model.zero_grad()
        (loss + schedule.spline_penalty * bends).backward()
        torch.nn.utils.clip_grad_norm_(self.parameters, 1)
        rate = schedule.learning_rate * min((step + 1) / (1 + 0.02 * schedule.steps), 1 - step / schedule.steps)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate
            optimizer.step()
        return loss.detach()

    def loss(self, batch: Examples) -> Tensor:
        given, task = self.running.given(batch), self.model.card.task
        image, logits = self.model(given)
        if self.schedule.loss == "data":
            variation = sum(image.diff(dim=axis).abs().mean() for axis in (2, 3))
            error = mse_loss(given.H(image), given.g) + self.schedule.tv_weight * variation
        else:
            error = (
                mse_loss(image, self.running.tensor(batch.truth)) if batch.truth is not None else image.new_zeros(())
            )
        if not task or batch.labels is None:
            return error
        labels = torch.from_numpy(batch.labels.astype(np.int64)).to(image.device)
        return (1 - task.share) * error + task.share * _task_loss(logits, labels, task.kind)

    @torch.no_grad()
    def _review(self, sample: Examples) -> None:
        done, before = int(self.done), int(self.history[-1, 0]) if len(self.history) else 0
        validation = sum(float(self.loss(batch)) * len(batch) for batch in sample.batches()) / len(sample)
        row = torch.tensor([[done, float(self.losses[before:done].mean()), validation]])
        if not row.isfinite().all():
            raise InputError(f"the training diverged by step {done}: lower learning_rate")
        self.history = torch.cat([self.history, row])

    def _state(self) -> dict[str, Tensor]:
        tensors = {f"model/{name}": tensor for name, tensor in self.model.state_dict().items()}
        tensors |= {name: getattr(self, name) for name in ("history", "losses", "done")}
        for number, optimizer in enumerate(self.optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"{number}/{index}/{name}": tensor for name, tensor in state.items()}
        return {name: tensor.contiguous() for name, tensor in tensors.items()}

    def _resume(self, tensors: dict[str, Tensor]) -> None:
        def under(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}

        self.model.load_state_dict(under("model/"))
        self.history, self.done = tensors["history"], tensors["done"]
        self.losses.copy_(tensors["losses"])
        for number, optimizer in enumerate(self.optimizers):
            indices = {int(name.partition("/")[0]) for name in under(f"{number}/")}
            state = {index: under(f"{number}/{index}/") for index in indices}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def _over_a_label(corner: Array, labels: Array, patch: int, random: np.random.Generator) -> Array:
    """A patch that holds a class above 0, if there is one. Patches at random would seldom meet a small finding."""
    if not len(marked := np.flatnonzero(labels != 0)):
        return corner
    inside = np.unravel_index(random.choice(marked), labels.shape)
    return np.clip(inside - random.integers(patch, size=2), 0, np.subtract(labels.shape, patch))


def _task_loss(logits: Tensor, labels: Tensor, kind: str) -> Tensor:
    if kind == "classify":
        return cross_entropy(logits, labels.amax((1, 2), keepdim=True))
    # Cross-entropy alone would ignore a class that fills a thousandth of the image, so Dice joins it.
    found = logits.softmax(1)[:, 1:]
    true = labels[:, None] == torch.arange(1, logits.shape[1], device=labels.device)[:, None, None]
    dice = (2 * (found * true).sum((0, 2, 3)) + 1) / ((found + true).sum((0, 2, 3)) + 1)
    return cross_entropy(logits, labels) + 1 - dice.mean()

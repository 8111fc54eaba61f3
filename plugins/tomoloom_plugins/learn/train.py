from collections.abc import Callable
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from pydantic import Field

from tomoloom import Array, Chart, Destination, InputError, Note, Outputs, Scene, Stage, Value, grid_of, template
from tomoloom.learn import Card, Network, Schedule, Task, require_extra, require_slices, sinograms, spec_of
from tomoloom.solvers import Checkpoint
from tomoloom_plugins.learn.footprint import activation_bytes, torch_bytes
from tomoloom_plugins.learn.weights import Weights, card_of, files_of, model_of

if TYPE_CHECKING:
    from tomoloom.learn import Examples, Training

_MOST_ENTRIES = 2**26  # of a dense matrix


class Train(Stage, Schedule):
    """Train a network on the slices that earlier steps give, and write its weights into the result folder."""

    name = "train"
    outlives_inputs = True
    network: Network = Field(default_factory=Network)
    """A kind, or its `kind` and sizes. By default, filtered back-projection and a U-Net."""
    task: Task | None = None
    """Also segment or classify. It learns `true_labels`, or else `labels`."""
    validation_percent: float = Field(10, gt=0, le=50)
    """The share of the objects or patients that is held out; of a single one, its last slices."""
    initial: Weights | None = None
    """Weights to begin with, for the parts of the same design. `trained` are an earlier step's."""
    frozen: bool = False
    """Keep those parts as they are."""
    any_contrast: bool = False
    """Scale each slice's data to one level, so that the weights serve any attenuation."""
    beam_hardening: list[float] = Field([], max_length=5)
    """The scanner's coefficients, which `learned` then applies to a scan that has not been corrected."""
    about: str = Field("", max_length=2000)
    """What the data are, and their credit. It is kept in the weights."""
    save_as: str = Field("weights", pattern=r"^[\w-]{1,100}$")
    """The file's name, before .safetensors."""

    def previewed(self) -> Stage:
        return self.model_copy(update={"steps": min(self.steps, 10)})

    def files(self) -> list[Path]:
        return files_of(self.initial)

    def targets(self, out: Path) -> list[Path]:
        return [out / f"{self.save_as}.safetensors"]

    def describe(self, scene: Scene) -> Outputs:
        require_extra()
        self._check_settings()
        shapes = self._shapes(scene)
        count, *size = shapes.get("image") or shapes["truth"]
        if count < 2:
            raise InputError("it needs at least two slices, since one is held out")
        for name, shape in shapes.items():
            if name != "data" and shape != (count, *size):
                raise InputError(f"the {name} has the shape {shape}, but the image has {(count, *size)}")
        if self.patch and self.patch > min(size):
            raise InputError(f"patch is {self.patch}, but the slices are {size[0]} x {size[1]}")
        for network in (self.network, self.network.start):
            is_dense = network and network.kind in ("dense", "svd")
            if is_dense and prod(size) * max(prod(size), prod(shapes["data"][1:])) > _MOST_ENTRIES:
                raise InputError("`dense` and `svd` networks hold a full matrix: they are for up to about 64 x 64")
        if self.initial:
            self._check_initial(card_of(self.initial, scene))
        return {"weights": template({"byte": 1}, np.uint8, card=self._card(scene).model_dump_json())}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        shapes = self._shapes(scene)
        pixels = self.patch**2 if self.patch else prod((shapes.get("image") or shapes["truth"])[1:])
        rays = prod(shapes["data"][1:]) if self.network.takes == "data" else 0
        held = 4 * sum(map(prod, shapes.values())) * (2 if self.any_contrast else 1.2)
        return int(torch_bytes() + held + 8 * self.batch * activation_bytes(self._card(scene), pixels, rays, kept=True))

    def run(
        self,
        scene: Scene,
        seed: int,
        destination: Destination | None,
        checkpoint: Checkpoint | None,
        progress: Callable[[int, int], None],
    ) -> Outputs:
        from tomoloom_plugins.learn.scores import validation_scores

        examples, card = self._examples(scene)
        held_out, notes = self._held_out(scene, len(examples), seed)
        training = self.prepared(scene, examples, card, seed)
        training.run(examples, held_out, checkpoint, progress)

        scores = {"knots_per_activation": training.remove_knots()} if training.splines else {}
        scores |= validation_scores(training, examples[held_out])
        signal = card.signal and card.signal.model_copy(update={"residual": scores.pop("worst_residual", None)})
        record = {**self.model_dump(include=set(Schedule.model_fields)), "seed": seed, "examples": len(examples)}
        record |= {"device": training.running.device.type, **scores}
        training.model.card = card = card.model_copy(update={"signal": signal, "training": record})
        content = training.model.saved()
        if destination:
            with destination.writing(self.targets(destination.out)[0]) as draft:
                draft.write_bytes(content)
        weights = xr.DataArray(np.frombuffer(content, np.uint8), dims="byte", attrs={"card": card.model_dump_json()})
        values = {name: Value(score) for name, score in scores.items()}
        return {"weights": weights, **values, **_curves(training.history.numpy()), **notes}

    def prepared(self, scene: Scene, examples: "Examples", card: Card, seed: int) -> "Training":
        import torch

        from tomoloom.learn import Model, Running, Slices, Training, seeded

        with seeded(seed):
            model = Model(card)
        layer = Slices(card.geometry.build()) if card.geometry else None
        typical = (examples.image if examples.truth is None else examples.truth)[:: 1 + len(examples) // 64]  # type: ignore[index]
        if not (scale := float(np.sqrt(np.square(typical, dtype=float).mean()))):
            raise InputError("the examples are empty")
        model.calibrate(scale, layer if self.network.takes == "data" or self.loss == "data" else None)
        for part in model.adopt(model_of(self.initial, scene)) if self.initial else ():
            part.requires_grad_(not self.frozen)
        if not any(parameter.requires_grad for parameter in model.parameters()):
            raise InputError("all of the network is frozen, so there is nothing to train")
        running = Running(model, layer)
        if layer and self.network.takes == "data" and running.device != torch.device("cpu"):
            layer.keep_on(running.device)
        return Training(running, self, seed)

    def _check_settings(self) -> None:
        kind, takes = self.network.kind, self.network.takes
        if kind in ("fbp", "image", "direct") and not self.task:
            raise InputError(f"a `{kind}` network has nothing to learn without a `task`")
        if kind == "direct" and self.task and self.task.kind != "classify":
            raise InputError("a `direct` network makes no image to segment: its task is classify")
        if takes == "noisy image" and self.task:
            raise InputError("a denoiser takes no task")
        if self.loss == "data" and (kind == "direct" or not self.network.takes_scan):
            raise InputError(f"`loss: data` is for a network that makes an image from a scan, unlike `{kind}`")
        if (self.patch or self.flips) and (takes == "data" or self.loss == "data"):
            raise InputError("`patch` and `flips` are for networks and losses that do not use the data")
        if (self.any_contrast or self.beam_hardening) and not self.network.takes_scan:
            raise InputError("`any_contrast` and `beam_hardening` are for networks that take a scan")
        if self.frozen and not self.initial:
            raise InputError("`frozen` needs `initial`")

    def _check_initial(self, initial: Card) -> None:
        if initial.network not in (self.network, self.network.start):
            design = initial.network.model_dump(exclude_defaults=True) | {"kind": initial.network.kind}
            raise InputError(f"the initial weights are of another network: {design}")
        if initial.any_contrast != self.any_contrast:
            raise InputError(f"the initial weights need `any_contrast: {str(initial.any_contrast).lower()}`")

    def _sources(self, scene: Scene) -> dict[str, str]:
        """The variable that gives each part of the examples."""
        sources = {"image": "image"} if self.network.takes == "image" else {}
        if self.loss == "truth" and self.network.kind not in ("fbp", "image", "direct"):
            if "truth" not in scene and self.network.takes_scan:
                raise InputError("it needs `truth`: put examples or phantom before it, or train with `loss: data`")
            sources["truth"] = "truth" if "truth" in scene else "image"
        if self.task:
            sources["labels"] = "true_labels" if "true_labels" in scene else "labels"
        return sources

    def _shapes(self, scene: Scene) -> dict[str, tuple[int, ...]]:
        shapes = {part: scene[name].shape for part, name in self._sources(scene).items()}
        if self.network.takes_scan:
            scene.line_integrals()
            require_slices(geometry := scene["geometry"])
            shapes |= {"data": (geometry.grid.shape[0], *geometry.shape[::2]), "image": geometry.grid.shape}
        return shapes

    def _card(self, scene: Scene) -> Card:
        scans = self.network.takes_scan
        grid = scene["geometry"].grid if scans else grid_of(scene[next(iter(self._sources(scene).values()))])
        return Card(
            geometry=spec_of(scene["geometry"]) if scans else None,
            voxel_mm=grid.voxel_mm[2],
            units=scene["image"].attrs.get("units", "") if self.network.takes == "image" else "",
            **{name: getattr(self, name) for name in ("network", "task", "any_contrast", "beam_hardening", "about")},
        )

    def _examples(self, scene: Scene) -> tuple["Examples", Card]:
        from tomoloom.learn import Examples, back_projected, gains, signal_of

        card, arrays = self._card(scene), {part: scene[name].values for part, name in self._sources(scene).items()}
        if self.task and (highest := arrays["labels"].max()) >= self.task.classes:
            raise InputError(f"the labels go up to {highest}, but the task has {self.task.classes} classes")
        if card.geometry:
            data = sinograms(scene["data"].values, scene["geometry"])
            if self.any_contrast:
                gain = gains(data, card)
                data, arrays = data * gain, arrays | ({"truth": arrays["truth"] * gain} if "truth" in arrays else {})
            arrays["data"], card = data, card.model_copy(update={"signal": signal_of(data)})
            if self.network.needs_fbp or "truth" not in arrays:
                arrays["image"] = back_projected(data, scene["geometry"])
        return Examples(**arrays), card

    def _held_out(self, scene: Scene, count: int, seed: int) -> tuple[Array, dict[str, Note]]:
        groups = scene["group"].values if "group" in scene and len(scene["group"]) == count else np.zeros(count)
        names, share = np.unique(groups), self.validation_percent / 100
        if len(names) > 1:
            chosen = np.random.default_rng([seed, 0]).permutation(names)[: max(1, round(share * len(names)))]
            return np.isin(groups, chosen), {}
        note = Note("All slices are of one object. Its last ones are held out, so the validation scores may flatter.")
        return np.arange(count) >= count - max(1, round(share * count)), {"one_object": note}


def _curves(history: Array) -> dict[str, Any]:
    steps, *losses = history.T
    return {
        f"{name}_curve": Chart.line(
            f"{name.capitalize()} loss", "step", "log10 of the loss", steps.tolist(), np.log10(loss + 1e-30).tolist()
        )
        for name, loss in zip(("training", "validation"), losses, strict=True)
    }

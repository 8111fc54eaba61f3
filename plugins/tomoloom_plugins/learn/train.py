"""The stage `train`: it gathers examples from the scene, and writes the weights that they train."""

from collections.abc import Callable
from math import prod
from pathlib import Path

import numpy as np
from pydantic import Field

from tomoloom import Array, Chart, Destination, InputError, Note, Outputs, Scene, Stage, Value, grid_of
from tomoloom.learn import Card, Examples, NamedNetwork, Schedule, Task, stacked
from tomoloom.solvers import Checkpoint
from tomoloom_plugins.learn.networks.designs import FbpUnet
from tomoloom_plugins.learn.weights import (
    SHIPPED,
    FileName,
    Weights,
    as_variable,
    card_of,
    describe_weights,
    load,
    require_pytorch,
    save,
    target_of,
)

_PREVIEW_STEPS = 10
_LEAST_VIEWS = 3
_LEAST_LOSS = 1e-30  # so that a loss of zero has a logarithm
# How much memory the examples take, over their own size. Both are estimates.
_EXAMPLE_COPIES = 1.2
_SCALED_EXAMPLE_COPIES = 2


class Train(Stage, Schedule):
    """Train a network on the slices that earlier steps give, and write its weights into the result folder.

    ```yaml
    steps:
      - examples:
          path: volumes/                          # or kind: ellipses, discs, or parts
          photons: 10000
          geometry:
            angles_deg: {stop: 180, count: 60}
            detector: {columns: 384, pixel_mm: 0.1}
            grid: {shape: [1, 256, 256]}
      - train: {network: primal_dual, steps: 5000}
    ```

    The file is `weights.safetensors`, later steps find it as `trained`, and the report has the loss curves. An
    interrupted run resumes from its last checkpoint, on a CPU to the same bits.

    Each slice along z is one example, so it also follows `phantom` and `scan`, or `read`. Whole objects are held out
    for validation: a volume file is one object, and so are the single-slice files of one folder. `loss: data` trains
    without a truth, by predicting a quarter of the views from the others. It stays well below `tv`.

    `activation: spline` makes any network's activations learned splines. After training, knots that move no value by
    0.01 are removed.

    With a `task`, the reconstruction and the task train together, or with `initial: trained` and `frozen: true`, one
    after the other. `learned` then also gives `finding_probability`, and `labels` if it segments.
    """

    name = "train"
    outlives_inputs = True
    network: NamedNetwork = Field(default_factory=FbpUnet)
    """A network's name, or a mapping of `kind: NAME` and its parameters. By default `unet`."""
    task: Task | None = None
    """Also segment or classify. It learns `true_labels`, or else `labels`."""
    validation_percent: float = Field(10, gt=0, le=50)
    """The share of the objects or patients that is held out. Of a single one, its last slices are."""
    initial: Weights | None = None
    """Weights to begin with, for the parts of the same design. `trained` are an earlier step's."""
    frozen: bool = False
    """Do not train the parts that `initial` gives."""
    any_contrast: bool = False
    """Scale each slice's data to one level, so that the weights serve any attenuation."""
    beam_hardening: list[float] = Field([], max_length=5)
    """The scanner's coefficients, which `learned` then applies to a scan that has not been corrected."""
    about: str = Field("", max_length=2000)
    """What the data are, and their credit. It is kept in the weights."""
    save_as: FileName = "weights"
    """The file's name, before .safetensors."""

    def previewed(self) -> Stage:
        return self.model_copy(update={"steps": min(self.steps, _PREVIEW_STEPS)})

    def files(self) -> list[Path]:
        """Shipped weights are given by a name, and not by a path."""
        shipped = [path for name, path in SHIPPED.items() if name == self.initial]
        return [*super().files(), *shipped]

    def targets(self, out: Path) -> list[Path]:
        return [target_of(self.save_as, out)]

    def describe(self, scene: Scene) -> Outputs:
        require_pytorch()
        if self.network.takes == "tv":
            raise InputError(f"a `{self.network.name}` network is trained by `learned: {{weights: self}}`")
        self._check_task()
        self._check_settings()
        self._check_shapes(self._shapes(scene))
        if self.initial:
            self._check_initial(card_of(self.initial, scene))
        return {"weights": describe_weights(self._card(scene))}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        shapes = self._shapes(scene)
        pixels = self.patch**2 if self.patch else prod(_image_shape(shapes)[1:])
        rays = prod(shapes["data"][1:]) if self.network.takes == "data" else 0
        copies = _SCALED_EXAMPLE_COPIES if self.any_contrast else _EXAMPLE_COPIES
        example_bytes = 4 * sum(prod(shape) for shape in shapes.values())
        return int(copies * example_bytes) + self._card(scene).memory_to_train(pixels, rays, self.batch)

    def run(
        self,
        scene: Scene,
        seed: int,
        destination: Destination | None,
        checkpoint: Checkpoint | None,
        progress: Callable[[int, int], None],
    ) -> Outputs:
        from tomoloom.learn import train

        card = self._card(scene)
        examples = self._examples(scene, card)
        groups = _groups(scene, len(examples))
        held_out = held_out_of(groups, self.validation_percent / 100, seed)
        initial = load(self.initial, scene) if self.initial else None
        result = train(card, self, examples, held_out, seed, initial, self.frozen, checkpoint, progress)
        save(result.content, self.save_as, destination)

        outputs: Outputs = {"weights": as_variable(result.card, result.content)}
        outputs |= {name: Value(score) for name, score in result.scores.items()}
        steps, training_loss, validation_loss = result.history.T
        outputs["training_curve"] = _loss_chart("Training loss", steps, training_loss)
        outputs["validation_curve"] = _loss_chart("Validation loss", steps, validation_loss)
        if len(np.unique(groups)) == 1:
            outputs["one_object"] = Note(
                "All slices are of one object. Its last ones are held out, so the validation scores may flatter."
            )
        return outputs

    def _check_task(self) -> None:
        network = self.network
        if not self.task:
            # No stage applies a network that takes an image for anything but its task.
            if not network.learns or not network.makes_image or network.takes == "image":
                raise InputError(f"a `{network.name}` network is of no use without a `task`")
            return
        if not network.makes_image and self.task.kind != "classify":
            raise InputError(f"a `{network.name}` network makes no image to segment: its task is classify")
        if network.takes == "noisy image":
            raise InputError("a denoiser takes no task")

    def _check_settings(self) -> None:
        network = self.network
        if self.loss == "data" and not (network.takes_scan and network.makes_image):
            raise InputError(f"`loss: data` is for a network that makes an image from a scan, unlike `{network.name}`")
        if (self.patch or self.flips) and (network.takes == "data" or self.loss == "data"):
            raise InputError("`patch` and `flips` are for networks and losses that do not use the data")
        if (self.any_contrast or self.beam_hardening) and not network.takes_scan:
            raise InputError("`any_contrast` and `beam_hardening` are for networks that take a scan")
        if self.frozen and not self.initial:
            raise InputError("`frozen` needs `initial`")

    def _check_shapes(self, shapes: dict[str, tuple[int, ...]]) -> None:
        expected = _image_shape(shapes)
        count, height, width = expected
        if count < 2:
            raise InputError("it needs at least two slices, since one is held out")
        if self.loss == "data" and shapes["data"][1] < _LEAST_VIEWS:
            raise InputError("there are too few views for `loss: data` to hold any out")
        for name, shape in shapes.items():
            if name != "data" and shape != expected:
                raise InputError(f"the {name} has the shape {shape}, but the image has {expected}")
        if self.patch and self.patch > min(height, width):
            raise InputError(f"patch is {self.patch}, but the slices are {height} x {width}")
        for part in self.network.parts():
            part.check((height, width), shapes.get("data", ())[1:])

    def _check_initial(self, initial: Card) -> None:
        if initial.network not in (self.network, *self.network.inner().values()):
            design = initial.network.model_dump(exclude_defaults=True)
            raise InputError(f"the initial weights are of another network: {design}")
        if initial.any_contrast != self.any_contrast:
            raise InputError(f"the initial weights need `any_contrast: {str(initial.any_contrast).lower()}`")

    def _sources(self, scene: Scene) -> dict[str, str]:
        """For each part of the examples but the scan, the variable that gives it."""
        sources = {}
        if self.network.takes == "image":
            sources["image"] = "image"
        if self.loss == "truth" and self.network.learns and self.network.makes_image:
            if "truth" not in scene and self.network.takes_scan:
                raise InputError("it needs `truth`: put examples or phantom before it, or train with `loss: data`")
            sources["truth"] = "truth" if "truth" in scene else "image"
        if self.task:
            sources["labels"] = "true_labels" if "true_labels" in scene else "labels"
        return sources

    def _shapes(self, scene: Scene) -> dict[str, tuple[int, ...]]:
        """Those of the parts of the examples."""
        shapes = {part: scene[name].shape for part, name in self._sources(scene).items()}
        if self.network.takes_scan:
            scene.line_integrals()
            grid = scene["geometry"].grid
            views, _, columns = stacked(scene["geometry"], 1).shape
            shapes["data"] = (grid.shape[0], views, columns)
            shapes["image"] = grid.shape
        return shapes

    def _card(self, scene: Scene) -> Card:
        if self.network.takes_scan:
            geometry = scene["geometry"]
            grid = geometry.grid
        else:
            geometry = None
            first, *_ = self._sources(scene).values()
            grid = grid_of(scene[first])
        return Card(
            network=self.network,
            task=self.task,
            geometry=geometry,
            voxel_mm=grid.voxel_mm[2],
            units=scene["image"].attrs.get("units", "") if self.network.takes == "image" else "",
            any_contrast=self.any_contrast,
            beam_hardening=self.beam_hardening,
            about=self.about,
        )

    def _examples(self, scene: Scene, card: Card) -> Examples:
        examples = Examples(**{part: scene[name].values for part, name in self._sources(scene).items()})
        if self.task and examples.labels is not None:
            lowest = int(examples.labels.min())
            highest = int(examples.labels.max())
            if lowest < 0 or highest >= self.task.classes:
                raise InputError(
                    f"the labels go from {lowest} to {highest}, but the task has {self.task.classes} classes"
                )
        if self.network.takes_scan:
            return examples.with_scan(scene["data"].values, scene["geometry"], card)
        return examples


def held_out_of(groups: Array, share: float, seed: int) -> Array:
    """Whether each example is kept for validation. Whole groups are or, if there is only one, its last examples."""
    names = np.unique(groups)
    if len(names) == 1:
        count = max(1, round(share * len(groups)))
        return np.arange(len(groups)) >= len(groups) - count
    count = max(1, round(share * len(names)))
    chosen = np.random.default_rng([seed, 0]).permutation(names)[:count]
    return np.isin(groups, chosen)


def _groups(scene: Scene, count: int) -> Array:
    """The object or patient that each example is of."""
    if "group" in scene and len(scene["group"]) == count:
        return scene["group"].values
    return np.zeros(count)


def _image_shape(shapes: dict[str, tuple[int, ...]]) -> tuple[int, ...]:
    return shapes["image"] if "image" in shapes else shapes["truth"]


def _loss_chart(title: str, steps: Array, loss: Array) -> Chart:
    return Chart.line(title, "step", "log10 of the loss", steps.tolist(), np.log10(loss + _LEAST_LOSS).tolist())

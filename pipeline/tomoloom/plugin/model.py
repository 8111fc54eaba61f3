"""Forward models other than CT's. A scene holds one as the fact `model`, and its arrays as variables."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.operators.base import FOLDS, Operator
from tomoloom.operators.geometry import Grid
from tomoloom.plugin.facts import StoredModel
from tomoloom.plugin.params import Params
from tomoloom.plugin.registry import by_name, components
from tomoloom.plugin.scene import Outputs, Scene
from tomoloom.plugin.stage import Stage
from tomoloom.plugin.templates import volume_template


@dataclass(frozen=True)
class Unknowns:
    """What the solvers look for: an array (channel, z, y, x). Priors do not couple its channels."""

    shape: tuple[int, ...]
    """Along z, y and x."""
    channels: int = 1
    is_complex: bool = False
    margins: tuple[tuple[int, int], ...] = ((0, 0),) * 3
    """What the operator sees beyond `shape`, at each end of each axis."""
    have_neighbors: bool = True
    """If not, a prior on the gradient holds for the values themselves."""
    are_sparse: bool = False
    """Most are zero, so `bayes` puts its prior on the values."""

    @property
    def parts(self) -> int:
        """How many real numbers there are in each place."""
        return self.channels * (1 + self.is_complex)

    @property
    def padded(self) -> tuple[int, ...]:
        return tuple(size + sum(ends) for size, ends in zip(self.shape, self.margins, strict=True))

    def crop(self, f: Array) -> Array:
        z, y, x = (slice(low, low + size) for size, (low, _) in zip(self.shape, self.margins, strict=True))
        return f[..., z, y, x]


class ForwardModel(Params):
    """Its fields are what users give under `read: {model: {NAME: ...}}`. Only `operator` is required."""

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it when what the model stores changes its meaning."""
    units: ClassVar[str] = ""
    """Of the image."""

    def operator(self, scene: Scene) -> Operator:
        """From the unknowns, with their margins, to `data`. Only the sizes have to match, not the shapes."""
        raise NotImplementedError

    def read(self, path: Path) -> Outputs:
        """`data`, `model` (see `on`), and the arrays that the operator needs."""
        raise InputError(f"the model `{self.name}` reads no files")

    def preparation(self) -> list[Stage]:
        """Work that follows the reading, and that a mere check should not do."""
        return []

    def on(self, grid: Grid, unit: str = "mm", caption: str = "") -> StoredModel:
        """This model as a fact, with the grid of `image`, its unit of length, and a line for the report."""
        return StoredModel(self.name, self.version, self.model_dump(mode="json"), grid, unit, caption)

    def unknowns(self, scene: Scene) -> Unknowns:
        return Unknowns(scene["model"].grid.shape)

    def image(self, f: Array, scene: Scene) -> Array:
        """The real volume that later stages see, from the unknowns without their margins."""
        return f[0] if len(f) == 1 and f.dtype.kind != "c" else np.linalg.norm(f, axis=0)

    def volume(self, scene: Scene, **attrs: Any) -> Any:
        """The template of `image`."""
        return volume_template(scene["model"].grid, scene["model"].unit, **{"units": self.units, **attrs})

    def results(self, f: Array, scene: Scene) -> Outputs:
        """`image`, and whatever else an estimate tells."""
        return {"image": self.volume(scene).copy(deep=False, data=self.image(f, scene).astype(np.float32, copy=False))}

    def describe(self, scene: Scene) -> Outputs:
        unknowns = self.unknowns(scene)
        zero = np.zeros((), np.complex64 if unknowns.is_complex else np.float32)
        return self.results(np.broadcast_to(zero, (unknowns.channels, *unknowns.shape)), scene)

    def weights(self, scene: Scene) -> Array | float:
        """The inverse variances of the data, up to a factor."""
        return 1.0

    def noise(self, scene: Scene) -> float | None:
        """The standard deviation of a real datum of weight 1. If unknown, the error on held-out data stands in."""
        return None

    def folds(self, scene: Scene) -> Array:
        """For each datum, the turn in which it is held out, or -1 for never. It broadcasts to the data."""
        return random_folds(scene["data"].shape)

    def start(self, scene: Scene) -> Array | None:
        """A first estimate of the unknowns, with their margins. It must not give held-out data away."""
        return None

    def is_nonnegative(self, scene: Scene) -> bool:
        return False

    def is_like_ct(self, scene: Scene) -> bool:
        """Whether the calibration of `bayes`, which is fitted on CT, holds for it."""
        return False


def random_folds(shape: tuple[int, ...]) -> Array:
    turns = np.resize(np.arange(FOLDS, dtype=np.int8), np.prod(shape))
    return np.random.default_rng(0).permutation(turns).reshape(shape)


def model_of(scene: Scene) -> ForwardModel:
    fact: StoredModel = scene["model"]
    if (kind := components(ForwardModel).get(fact.name)) is None:
        raise InputError(f"the model `{fact.name}` is from a plugin that is not installed")
    if fact.version != kind.version:
        raise InputError(f"`{fact.name}` was stored by version {fact.version} of its model: run it into a new folder")
    return kind.model_validate(fact.parameters)


def _by_name(given: Any, info: ValidationInfo) -> ForwardModel:
    return by_name(ForwardModel, "model", "{blur: {psf: psf.npy}}", given, info.context)


NamedModel = Annotated[
    ForwardModel, PlainValidator(_by_name), PlainSerializer(lambda model: {model.name: model.model_dump(mode="json")})
]

"""Forward models other than CT's. A scene holds one as the fact `model`, and its arrays as variables."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.operators.base import FOLDS, Operator
from tomoloom.operators.geometry import Grid
from tomoloom.plugin.facts import StoredModel
from tomoloom.plugin.params import Params
from tomoloom.plugin.registry import WRITTEN_BY_NAME, components, read_by_name
from tomoloom.plugin.scene import Outputs, Scene
from tomoloom.plugin.stage import Stage
from tomoloom.plugin.templates import volume_template


@dataclass(frozen=True)
class Unknowns:
    """What the solvers look for: an array (channel, z, y, x). Priors do not couple its channels."""

    shape: tuple[int, ...]
    """The number of unknowns along z, y and x."""
    channels: int = 1
    is_complex: bool = False
    margins: tuple[tuple[int, int], ...] = ((0, 0),) * 3
    """How many more unknowns the operator sees beyond `shape`, at each end of each axis."""
    have_neighbors: bool = True
    """Whether the unknowns lie on a grid. If not, a prior on the gradient applies to the values themselves."""
    are_sparse: bool = False
    """Whether most unknowns are zero. A prior on the values then suits them better than one on the gradient."""

    @property
    def parts(self) -> int:
        """How many real numbers there are in each place."""
        return 2 * self.channels if self.is_complex else self.channels

    @property
    def padded(self) -> tuple[int, ...]:
        """The shape with the margins."""
        return tuple(size + sum(ends) for size, ends in zip(self.shape, self.margins, strict=True))

    def crop(self, f: Array) -> Array:
        """The unknowns `f` without their margins."""
        z, y, x = (slice(low, low + size) for size, (low, _) in zip(self.shape, self.margins, strict=True))
        return f[..., z, y, x]


class ForwardModel(Params):
    """An inverse problem other than CT. Only `operator` is required.

    Its fields are the parameters that users give under `read: {model: {NAME: ...}}`. The fact `model` stores its name,
    version, parameters and grid. Any arrays that the operator needs are further outputs of `read`, so later steps never
    open its files again. An operator's `dtype` may be `complex64`. The report shows those volumes of `results` that
    have a `title`.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it when what the model stores changes its meaning."""
    units: ClassVar[str] = ""
    """The unit of the image's values."""

    def operator(self, scene: Scene) -> Operator:
        """The map from the unknowns, with their margins, to `data`. Only the sizes have to match, not the shapes."""
        raise NotImplementedError

    def read(self, path: Path) -> Outputs:
        """Read a file. Return `data`, `model` (see `on`), and any arrays that the operator needs."""
        raise InputError(f"the model `{self.name}` reads no files")

    def preparation(self) -> list[Stage]:
        """Phases to run after the reading. Put work here that would take too long in `tomoloom check`."""
        return []

    def on(self, grid: Grid, unit: str = "mm", caption: str = "") -> StoredModel:
        """This model as a fact, with the grid of `image`, its unit of length, and a line for the report."""
        return StoredModel(self.name, self.version, self.model_dump(mode="json"), grid, unit, caption)

    def unknowns(self, scene: Scene) -> Unknowns:
        """What the solvers look for. By default it is one real value in each voxel of the grid."""
        return Unknowns(scene["model"].grid.shape)

    def image(self, f: Array, scene: Scene) -> Array:
        """The real volume that later stages see, from the unknowns without their margins."""
        if len(f) == 1 and not np.iscomplexobj(f):
            return f[0]
        return np.linalg.norm(f, axis=0)

    def volume(self, scene: Scene, **attrs: Any) -> Any:
        """The template of `image`."""
        return volume_template(scene["model"].grid, scene["model"].unit, **{"units": self.units, **attrs})

    def results(self, f: Array, scene: Scene) -> Outputs:
        """The outputs for the estimate `f`: `image`, and any others."""
        image = self.image(f, scene).astype(np.float32, copy=False)
        return {"image": self.volume(scene).copy(deep=False, data=image)}

    def describe(self, scene: Scene) -> Outputs:
        """The templates of `results`. By default, they are the results for unknowns that are all zero."""
        unknowns = self.unknowns(scene)
        zero = np.zeros((), np.complex64 if unknowns.is_complex else np.float32)
        return self.results(np.broadcast_to(zero, (unknowns.channels, *unknowns.shape)), scene)

    def weights(self, scene: Scene) -> Array | float:
        """The inverse variances of the data, up to a factor."""
        return 1.0

    def noise(self, scene: Scene) -> float | None:
        """The standard deviation of a real datum of weight 1. With None, the error on held-out data is used."""
        return None

    def folds(self, scene: Scene) -> Array:
        """For each datum, the fold of cross-validation that holds it out, or -1 for none. It broadcasts to the data."""
        return random_folds(scene["data"].shape)

    def start(self, scene: Scene) -> Array | None:
        """A first estimate of the unknowns, with their margins. It must not depend on the data that are held out."""
        return None

    def is_nonnegative(self, scene: Scene) -> bool:
        """Whether the solvers keep the unknowns at or above zero, unless the user says otherwise."""
        return False

    def is_like_ct(self, scene: Scene) -> bool:
        """Whether the calibration of error bars, which is fitted on CT, holds for it."""
        return False


@dataclass(frozen=True)
class HeldModel(StoredModel):
    """The fact for a model that is at hand, and need not be registered. It cannot be stored."""

    model: ForwardModel = field(kw_only=True)


def random_folds(shape: tuple[int, ...]) -> Array:
    """Folds of equal size, for `ForwardModel.folds`. They are the same in every run."""
    folds = np.resize(np.arange(FOLDS, dtype=np.int8), np.prod(shape))
    return np.random.default_rng(0).permutation(folds).reshape(shape)


def model_of(scene: Scene) -> ForwardModel:
    """The model that a scene's fact `model` stands for."""
    fact: StoredModel = scene["model"]
    if isinstance(fact, HeldModel):
        return fact.model
    kind = components(ForwardModel).get(fact.name)
    if kind is None:
        raise InputError(f"the model `{fact.name}` is from a plugin that is not installed")
    if fact.version != kind.version:
        raise InputError(f"`{fact.name}` was stored by version {fact.version} of its model: run it into a new folder")
    return kind.model_validate(fact.parameters)


NamedModel = Annotated[ForwardModel, read_by_name(ForwardModel, "model", "{blur: {psf: psf.npy}}"), WRITTEN_BY_NAME]
"""The type of a parameter that takes a registered model."""

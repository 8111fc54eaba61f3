"""What `compare` holds the image against, and where: volumes that come from an earlier step or from a file."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat, StringConstraints, field_validator

from tomoloom import Array, InputError, Params, Scene, grid_of
from tomoloom.formats import open_path, reading
from tomoloom.inversion import volume_on

_SAME_PLACE = 0.01  # voxels, within which two grids count as one
_ALL = slice(None)

StepOrFile = Annotated[
    Annotated[str, StringConstraints(pattern=r"^[^./\\~$]+$")] | Path | None, Field(union_mode="left_to_right")
]
"""A step's id has nothing of a path in it."""
Read = Callable[..., Array]
"""Takes some slices of a volume and perhaps some of their rows, and gives the values."""


class References(Params):
    reference: StepOrFile = None
    """In place of `truth`: the id of an earlier step on any branch, for its image; or a volume on the same grid."""
    mask: StepOrFile = None
    """A volume, or the id of an earlier step with labels. Only the voxels that are not 0 in it are scored."""
    range: PositiveFloat | tuple[float, float] | None = None
    """The span of values that PSNR and SSIM take, or [low, high]. By default it is the whole reference's."""
    fsc_threshold: float = Field(0.5, gt=0, lt=1)
    """The resolution is the period at which the Fourier shell correlation falls to this. Between two halves of one
    scan, 0.143 is usual."""

    @field_validator("range")
    @classmethod
    def _rises(cls, given: Any) -> Any:
        if isinstance(given, tuple) and given[0] >= given[1]:
            raise ValueError("give [low, high], with the lower one first")
        return given

    def steps_used(self) -> list[str]:
        return [source for source in (self.reference, self.mask) if isinstance(source, str)]

    def files(self) -> list[Path]:
        sources = (source for source in (self.reference, self.mask) if isinstance(source, Path))
        return [file for source in sources for file in open_path(source).files]

    def reference_in(self, scene: Scene) -> Read:
        if self.reference is None:
            if "truth" not in scene and "truth" not in scene.retired:
                raise InputError("it needs `truth`: put a step before it that makes a phantom, or give a `reference`")
            return _of_variable(scene["truth"], scene, "the truth")
        if isinstance(self.reference, Path):
            return _of_file(self.reference, scene)
        return _of_step(self.reference, ("image", "truth"), scene)

    def mask_in(self, scene: Scene) -> Read | None:
        if self.mask is None:
            return None
        read = _of_file(self.mask, scene) if isinstance(self.mask, Path) else _of_step(self.mask, ("labels",), scene)
        return lambda *cut: read(*cut) != 0


def _of_step(id: str, names: tuple[str, ...], scene: Scene) -> Read:
    """The first of these variables that held after it."""
    there = scene.after_step[id]
    for name in names:
        if name in there:
            return _of_variable(there[name], scene, f"`{name}` of step `{id}`")
    raise InputError(f"there is no `{names[0]}` after step `{id}`")


def _of_variable(volume: Any, scene: Scene, title: str) -> Read:
    own = grid_of(scene["image"])
    other = grid_of(volume)
    tolerance = _SAME_PLACE * min(other.voxel_mm)
    if own.shape != other.shape or not np.allclose(own.corners, other.corners, atol=tolerance):
        raise InputError(f"the image and {title} are on different grids: {own} and {other}")
    return lambda slices, rows=_ALL: volume.variable[slices, rows].values


def _of_file(path: Path, scene: Scene) -> Read:
    frames = volume_on(path, grid_of(scene["image"]))

    def read(slices: slice, rows: slice = _ALL) -> Array:
        with reading(path):
            values = frames.read(slices, rows).astype(np.float32, copy=False)
            if not np.isfinite(values).all():
                raise InputError("it holds NaN or infinity")
            return values

    return read

"""What a weights file says about itself: its network, and the geometry, noise and data that it was trained for."""

import json
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, ValidationError, field_validator, model_validator

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.learn.footprint import peak_bytes, slices_at_once
from tomoloom.learn.network import NamedNetwork, Network, UNetSize
from tomoloom.learn.signal import Signal, levels_of
from tomoloom.learn.slices import spec_of
from tomoloom.operators.geometry import Geometry
from tomoloom.plugin.geometry_spec import GeometrySpec
from tomoloom.plugin.mistakes import explain
from tomoloom.plugin.params import Params
from tomoloom.plugin.registry import components

FORMAT = 1
METADATA_KEY = "tomoloom"
_LEAST_LEVEL = 1e-20  # so that an empty slice has a finite gain
_WRITTEN_FOR_EVERY_KIND = {"widths", "depth", "fold", "iterations", "tied", "dual_width", "dual_limit", "threshold"}
"""Version 0.1.0 recorded these parameters for each network, also for one that has no use for them."""


class Task(UNetSize):
    """A U-Net after the reconstruction."""

    kind: Literal["segment", "classify"] = "segment"
    """Give each voxel a class, or give each slice the highest class that it holds."""
    classes: int = Field(2, ge=2, le=32)
    """How many classes there are, the background included."""
    share: float = Field(0.5, gt=0, le=1)
    """The task's share of the loss. The rest is the image's error."""


class Card(Params):
    """The description in a weights file."""

    format: int = FORMAT
    network: NamedNetwork
    task: Task | None = None
    geometry: GeometrySpec | None = None
    """That of one slice, for a network that takes a scan. A `Geometry` may be given for it."""
    voxel_mm: PositiveFloat = 1
    units: str = ""
    """The unit of the image's values, for a network that takes an image."""
    signal: Signal | None = None
    any_contrast: bool = False
    beam_hardening: list[float] = Field([], max_length=5)
    about: str = ""
    training: dict[str, Any] = Field({})
    """The settings and the validation scores."""

    @field_validator("geometry", mode="before")
    @classmethod
    def _as_users_write_it(cls, given: Any) -> Any:
        return spec_of(given) if isinstance(given, Geometry) else given

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.network.takes_scan and (self.geometry is None or self.geometry.files()):
            raise ValueError("the geometry is missing")
        return self

    @classmethod
    def read(cls, path: Path) -> Self:
        """From a weights file, without its tensors."""
        text = _description_in(path)
        try:
            content = json.loads(text)
            if content["format"] > FORMAT:
                raise InputError(f"{path} has format {content['format']}, which needs a newer tomoloom")
            return cls.model_validate(content | {"network": _installed(content["network"], path)})
        except ValidationError as failure:
            cause = explain(failure)[1]
            raise InputError(f"{path} is damaged, or its network has changed since its training: {cause}") from None
        except (json.JSONDecodeError, KeyError, TypeError):
            raise InputError(f"{path} is damaged: its description cannot be read") from None

    def gains(self, sinograms: Array) -> Array:
        """What each slice is multiplied by before the network, and divided by after it."""
        levels = levels_of(sinograms) if self.any_contrast else np.ones(len(sinograms), np.float32)
        return 1 / np.maximum(levels, _LEAST_LEVEL)[:, None, None]

    def check_signal(self, sinograms: Array) -> str | None:
        """Raise InputError if the strongest of these slices is unlike the training's. Returns any lesser doubt."""
        if not self.signal:
            return None
        strongest = sinograms[None, levels_of(sinograms).argmax()]
        return self.signal.check(strongest * self.gains(strongest))

    def memory_to_apply(self, pixels: int, rays: int = 0) -> int:
        """In bytes, for slices of so many pixels and sinograms of so many rays."""
        batch = slices_at_once(max(pixels, rays))
        return peak_bytes(batch * self._feature_count(pixels, rays, training=False), training=False)

    def memory_to_train(self, pixels: int, rays: int, batch: int) -> int:
        """In bytes, without the examples."""
        return peak_bytes(batch * self._feature_count(pixels, rays, training=True), training=True)

    def _feature_count(self, pixels: int, rays: int, training: bool) -> float:
        count = sum(part.feature_count(pixels, rays, training) for part in self.network.parts())
        if self.task:
            count += self.task.features_per_pixel(training) * (pixels + rays)
        return count


def _description_in(path: Path) -> str:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
    except (SafetensorError, OSError):
        raise InputError(f"{path} is damaged, or is no safetensors file") from None
    if not metadata.get(METADATA_KEY):
        raise InputError(f"{path} does not say what it was trained for: it was not written by `train`")
    return metadata[METADATA_KEY]


def _installed(recorded: dict[str, Any], path: Path) -> dict[str, Any]:
    """The parameters of a recorded network and of its `start`, as they are now. Raises if no plugin offers them."""
    kind = recorded["kind"]
    network = components(Network).get(kind)
    if network is None:
        raise InputError(
            f"{path} holds the weights of a `{str(kind)[:60]}` network, which is not installed: "
            "install the plugin that adds it, or register it with `@tomoloom.register`"
        )
    is_from_0_1_0 = recorded.keys() >= _WRITTEN_FOR_EVERY_KIND - {"dual_limit"}  # the shipped weights predate that
    unused = _WRITTEN_FOR_EVERY_KIND - network.model_fields.keys() if is_from_0_1_0 else set()
    parameters = network.formerly | {name: value for name, value in recorded.items() if name not in unused}
    if isinstance(start := parameters.get("start"), dict) and "kind" in start:
        parameters["start"] = _installed(start, path)
    return parameters

"""What a weights file says about itself: its network, and the geometry, noise and data that it was trained for."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat, ValidationError, model_validator

from tomoloom.base.errors import InputError
from tomoloom.plugin.geometry_spec import GeometrySpec
from tomoloom.plugin.params import Params, explain

FORMAT = 1
PIXELS_AT_ONCE = 2**17
Width = Annotated[int, Field(ge=1, le=512)]
Widths = Annotated[list[Width], Field(min_length=1, max_length=6)]
Activation = Literal["relu", "prelu", "spline"]


class Kind(NamedTuple):
    takes: Literal["data", "fbp", "image", "noisy image"]
    options: set[str]
    fixed_size: bool = False


_BLOCK = {"widths", "depth", "fold", "activation"}
_UNROLLED = {"iterations", "tied", "widths", "activation"}
KINDS = {
    "dense": Kind("data", {"activation"}, fixed_size=True),
    "filter": Kind("data", {"activation"}),
    "fourier": Kind("data", {"activation"}, fixed_size=True),
    "svd": Kind("data", {"activation"}, fixed_size=True),
    "descent": Kind("data", _UNROLLED),
    "ista": Kind("data", _UNROLLED | {"threshold"}),
    "primal_dual": Kind("data", _BLOCK | _UNROLLED | {"dual_width", "dual_limit", "start"}),
    "direct": Kind("data", set(), fixed_size=True),
    "unet": Kind("fbp", _BLOCK),
    "fbp": Kind("fbp", set()),
    "image": Kind("image", set()),
    "shrinkage": Kind("noisy image", {"widths", "activation"}),
    "denoiser": Kind("noisy image", _BLOCK),
}


class Block(Params):
    """The size of a U-Net."""

    widths: Widths = Field([32, 48])
    """Channels at each level, from the finest."""
    depth: int = Field(1, ge=0, le=8)
    """Convolutions on each side of a level."""
    fold: int = Field(2, ge=1, le=8)
    """Squares of this many pixels a side become channels, which trades fine detail for speed."""
    activation: Activation | None = None
    """By default, the usual one for the kind."""


class Network(Block):
    kind: Literal[tuple(KINDS)] = "unet"  # type: ignore[valid-type]
    """What it computes. Each kind has only some of the other parameters."""
    iterations: int = Field(8, ge=1, le=100)
    """Of `descent`, `ista` and `primal_dual`."""
    tied: bool = False
    """All iterations share one set of weights."""
    dual_width: Width = 16
    """The channels of `primal_dual` in the data's domain."""
    dual_limit: PositiveFloat = 8
    """How far the dual step may raise or lower a ray's weight. Without a limit, its feedback can overflow."""
    threshold: NonNegativeFloat = 0.001
    """Where ISTA's shrinkage starts, as a share of the image's typical value."""
    start: "Network | None" = None
    """A network whose result the iterations begin with."""

    model_config = ConfigDict(json_schema_extra={"type": ["object", "string"]})

    @model_validator(mode="before")
    @classmethod
    def _bare_kind(cls, given: Any) -> Any:
        return {"kind": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _known_options(self) -> Self:
        for name, field in type(self).model_fields.items():
            if name not in {"kind", *KINDS[self.kind].options} and getattr(self, name) != field.default:
                raise ValueError(f"a `{self.kind}` network has no `{name}`")
        if self.start and (self.start.kind == "direct" or self.start.takes not in ("data", "fbp")):
            raise ValueError(f"`start` must make an image from a scan, which `{self.start.kind}` does not")
        return self

    @property
    def takes(self) -> str:
        return KINDS[self.kind].takes

    @property
    def takes_scan(self) -> bool:
        return self.takes in ("data", "fbp")

    @property
    def needs_fbp(self) -> bool:
        return self.takes == "fbp" or bool(self.start and self.start.needs_fbp)

    @property
    def fixed_size(self) -> bool:
        return KINDS[self.kind].fixed_size or bool(self.start and self.start.fixed_size)


class Task(Block):
    """A U-Net after the reconstruction."""

    kind: Literal["segment", "classify"] = "segment"
    """A class for each voxel, or for each slice the highest class that it holds."""
    classes: int = Field(2, ge=2, le=32)
    """How many there are, the background included."""
    share: float = Field(0.5, gt=0, le=1)
    """Of the task in the loss; the rest is the image's error."""


class Signal(Params):
    """What the training scans were like."""

    level: tuple[NonNegativeFloat, NonNegativeFloat]
    """The range of a slice's mean absolute line integral."""
    noise: tuple[NonNegativeFloat, NonNegativeFloat]
    """The range of the noise in air."""
    growth: NonNegativeFloat
    """The noise's variance rises as exp(growth * line integral)."""
    residual: NonNegativeFloat | None = None
    """The highest relative residual of a validation example."""


class Schedule(Params):
    steps: int = Field(1000, ge=1)
    """Of the optimizer, each on one batch."""
    batch: int = Field(4, ge=1, le=4096)
    """Slices or patches in each step."""
    patch: int | None = Field(None, ge=8)
    """Train on squares of this many pixels a side. It is for networks that do not use the data."""
    flips: bool = False
    """Turn and mirror the images at random. It is for the same networks, and for views all around."""
    learning_rate: float = Field(0.003, gt=0, le=1)
    """At its peak. It falls to zero by the last step."""
    weight_decay: float = Field(0.05, ge=0, le=1)
    """Of the convolutions between many channels."""
    spline_penalty: NonNegativeFloat = 1e-4
    """On the second-order total variation of spline activations."""
    loss: Literal["truth", "data"] = "truth"
    """The image's error, or with no truth its residual in the data plus `tv_weight` times its total variation."""
    tv_weight: NonNegativeFloat = 0.001
    """For `loss: data`."""


class Card(Params):
    format: int = FORMAT
    network: Network
    task: Task | None = None
    geometry: GeometrySpec | None = None
    """Of one slice."""
    voxel_mm: PositiveFloat = 1
    units: str = ""
    """Of the image, for a network that takes one."""
    signal: Signal | None = None
    any_contrast: bool = False
    beam_hardening: list[float] = Field([], max_length=5)
    about: str = ""
    training: dict[str, Any] = Field({})
    """The settings and the validation scores."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.network.takes_scan and (self.geometry is None or self.geometry.files()):
            raise ValueError("the geometry is missing")
        return self


def require_extra() -> None:
    if not (find_spec("torch") and find_spec("safetensors")):
        raise InputError('it needs PyTorch: in a clone of tomoloom, run pip install ".[learn]"')


def read_card(path: Path) -> Card:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get("tomoloom")
    except (SafetensorError, OSError):
        raise InputError(f"{path} is damaged, or is no safetensors file") from None
    if not text:
        raise InputError(f"{path} does not say what it was trained for: it was not written by `train`")
    try:
        content = json.loads(text)
        if content["format"] > FORMAT:
            raise InputError(f"{path} has format {content['format']}, which needs a newer tomoloom")
        return Card.model_validate(content)
    except ValidationError as failure:
        raise InputError(f"{path} is damaged: {explain(failure)[1]}") from None
    except (json.JSONDecodeError, KeyError, TypeError):
        raise InputError(f"{path} is damaged: its description cannot be read") from None

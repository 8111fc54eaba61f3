"""Networks as plugins: what users name under `network:`, and what the author of one writes. It needs no PyTorch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, get_args

from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo, computed_field

from tomoloom.base.errors import InputError
from tomoloom.plugin.params import Params
from tomoloom.plugin.registry import by_name, components

if TYPE_CHECKING:
    from torch import Tensor, nn

    from tomoloom.learn.scaled_operator import ScaledOperator

Takes = Literal["data", "fbp", "image", "noisy image", "tv"]
DEFAULT_KIND = "unet"

# For the memory forecast of a network that does not state its size. Both are plain choices.
_USUAL_IMAGE_CHANNELS = 32
_USUAL_DATA_CHANNELS = 6
_SPLINE_COPIES = 4  # an estimate of the arrays that a spline activation makes of its input's size


@dataclass(frozen=True)
class Inputs:
    """What a network's module is called with. It finds here what the network `takes`.

    Tensors are (batch, 1, height, width). They are scaled so that the image's values are about 1.
    """

    data: "Tensor" = None  # type: ignore[assignment]
    """The sinograms, with the angles along the height."""
    H: "ScaledOperator" = None  # type: ignore[assignment]
    """Comes with `data`. `H(image)` projects, `H.adjoint(data)` projects back, and `H.filter(data)` is a ramp."""
    image: "Tensor" = None  # type: ignore[assignment]
    """The filtered back-projection, or the image to work on."""
    noise: "Tensor" = None  # type: ignore[assignment]
    """Comes with a noisy image: the standard deviation of each image's noise, as (batch, 1, 1, 1)."""


class Network(Params):
    """The design of a network. Its fields are its parameters, and a weights file records them.

    The module may be used for `learned` if it takes `"fbp"` or `"data"`, for `unet` if it takes `"image"`, and for the
    prior `learned_denoiser` if it takes `"noisy image"`. A network with layers much wider than 32 channels states its
    size in `feature_count`. Its code is part of the key of each step that trains or applies its weights.
    """

    name: ClassVar[str]
    takes: ClassVar[Takes] = "fbp"
    """The sinograms, their filtered back-projection, the scene's `image`, or an image with noise to remove.

    `tv` is only for the network of `learned: {weights: self}`.
    """
    fixed_size: ClassVar[bool] = False
    """Its weights serve only the very geometry that they were trained for."""
    learns: ClassVar[bool] = True
    """If not, it only hands its input to the task."""
    makes_image: ClassVar[bool] = True
    """If not, only the task uses what it returns."""
    formerly: ClassVar[dict[str, Any]] = {}
    """For a parameter that was added later, its value in the weights that do not record it."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def kind(self) -> str:
        """Its name, under the key that experiments and weights files give it."""
        return self.name

    def build(self, image_shape: tuple[int, ...], data_shape: tuple[int, ...]) -> "nn.Module":
        """A PyTorch module from `Inputs` to images, with its first weights. Import PyTorch in here.

        The shapes are (y, x) and (angle, column), or empty if it takes no scan. If the module has a method
        `calibrate(H)`, that is called once before the training.
        """
        raise InputError(f"the network `{self.name}` needs a method `build(self, image_shape, data_shape)`")

    def check(self, image_shape: tuple[int, ...], data_shape: tuple[int, ...]) -> None:
        """Raise InputError if it cannot be trained on slices of these shapes."""

    def feature_count(self, pixels: int, rays: int, training: bool) -> float:
        """For the memory forecast: how many numbers its widest layer holds for a slice.

        In training, every block keeps its features, so count one layer of each.
        """
        return _USUAL_IMAGE_CHANNELS * pixels + _USUAL_DATA_CHANNELS * rays

    def inner(self) -> dict[str, "Network"]:
        """The parameters that are networks themselves. Its module holds their modules under the same names."""
        return {name: value for name, value in self if isinstance(value, Network)}

    def parts(self) -> list["Network"]:
        """Itself, and the networks within it to any depth."""
        return [self, *(part for network in self.inner().values() for part in network.parts())]

    @property
    def takes_scan(self) -> bool:
        return self.takes in ("data", "fbp")

    @property
    def needs_fbp(self) -> bool:
        return any(part.takes == "fbp" for part in self.parts())


def network_of(given: Any, info: ValidationInfo) -> Network:
    """From a kind, or from a mapping of `kind` and the network's parameters."""
    if isinstance(given, Network):
        return given
    parameters = dict(given or {}) if isinstance(given, Mapping | None) else {"kind": given}
    if "kind" not in parameters and (names := parameters.keys() & components(Network).keys()):
        raise ValueError(f"write it as {{kind: {min(names)}}}, with its parameters beside `kind`")
    kind = str(parameters.pop("kind", DEFAULT_KIND))
    network = by_name(Network, "network", "{kind: unet, depth: 2}", {kind: parameters}, info.context)
    if network.takes not in get_args(Takes):
        raise ValueError(f"the network `{kind}` takes {network.takes!r}, which is not one of {get_args(Takes)}")
    return network


NamedNetwork = Annotated[
    Network, PlainValidator(network_of), PlainSerializer(lambda network: network.model_dump(mode="json"))
]


class UNetSize(Params):
    """The size of a U-Net."""

    widths: list[Annotated[int, Field(ge=1, le=512)]] = Field([32, 48], min_length=1, max_length=6)
    """Channels at each level, from the finest."""
    depth: int = Field(1, ge=0, le=8)
    """Convolutions on each side of a level."""
    fold: int = Field(2, ge=1, le=8)
    """Squares of this many pixels a side become channels, which trades fine detail for speed."""
    activation: Literal["relu", "prelu", "spline"] | None = None
    """By default `relu`."""

    def features_per_pixel(self, training: bool) -> float:
        """Those of the finest level, which has the most."""
        layers = 1 + self.depth if training else 1
        copies = _SPLINE_COPIES if self.activation == "spline" else 1
        return copies * layers * self.widths[0] / self.fold**2

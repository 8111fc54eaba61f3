"""The networks that `train` offers. Each imports its module, and so PyTorch, only when it is built."""

from math import prod
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from tomoloom import InputError, Params
from tomoloom.learn import NamedNetwork, Network, Refiner, UNetSize

if TYPE_CHECKING:
    from torch import nn

Shape = tuple[int, ...]
Activation = Literal["relu", "prelu", "spline"]
Width = Annotated[int, Field(ge=1, le=512)]
_MOST_MATRIX_ENTRIES = 2**26  # 256 MB of float32


class _OneLayer(Network):
    takes = "data"
    activation: Activation | None = None
    """Applied to the image at the end. By default there is none."""


class _FullMatrix(_OneLayer):
    fixed_size = True

    def check(self, image_shape: Shape, data_shape: Shape) -> None:
        pixels = prod(image_shape)
        if pixels * max(pixels, prod(data_shape)) > _MOST_MATRIX_ENTRIES:
            raise InputError(f"a `{self.name}` network holds a full matrix: it is for up to about 64 x 64")


class Dense(_FullMatrix):
    """One learned matrix from the data to the image. It knows nothing of the scanner, and serves up to 64 x 64."""

    name = "dense"

    def build(self, image_shape: Shape, data_shape: Shape) -> "nn.Module":
        from tomoloom_plugins.learn.networks.one_layer import Matrix

        return Matrix(self.activation, image_shape, data_shape)


class Filter(_OneLayer):
    """A learned convolution after the back-projection."""

    name = "filter"

    def build(self, image_shape: Shape, data_shape: Shape) -> "nn.Module":
        from tomoloom_plugins.learn.networks.one_layer import Convolution

        return Convolution(self.activation)


class Fourier(_OneLayer):
    """A learned factor for each frequency of the back-projection."""

    name = "fourier"
    fixed_size = True

    def build(self, image_shape: Shape, data_shape: Shape) -> "nn.Module":
        from tomoloom_plugins.learn.networks.one_layer import FourierDiagonal

        return FourierDiagonal(self.activation, image_shape)


class Svd(_FullMatrix):
    """A learned factor for each singular vector of the projector. It serves up to about 64 x 64."""

    name = "svd"

    def build(self, image_shape: Shape, data_shape: Shape) -> "nn.Module":
        from tomoloom_plugins.learn.networks.one_layer import SingularDiagonal

        return SingularDiagonal(self.activation, image_shape)


class _Unrolled(Network):
    takes = "data"
    iterations: int = Field(8, ge=1, le=100)
    """How many iterations become layers."""
    tied: bool = False
    """All iterations share one set of weights."""

    @property
    def layer_count(self) -> int:
        return 1 if self.tied else self.iterations


class _OneLevel(Params):
    widths: list[Width] = Field([32, 48], min_length=1, max_length=6)
    """The first is the number of learned filters. Any others are not used."""

    def features_per_pixel(self, activation: Activation | None) -> float:
        level = UNetSize(widths=self.widths, depth=0, fold=1, activation=activation)
        return level.features_per_pixel(training=False)


class Descent(_Unrolled, _OneLevel):
    """Unrolled gradient descent with a learned regularizer. Untrained, it is Landweber's method."""

    name = "descent"
    activation: Activation | None = None
    """Between the regularizer's two convolutions. By default there is none."""

    def build(self, image_shape: Shape, data_shape: Shape) -> "nn.Module":
        return self._built(threshold=None)

    def feature_count(self, pixels: int, rays: int, training: bool) -> float:
        kept = self.iterations if training else 1
        return kept * (self.features_per_pixel(self.activation) * pixels + super().feature_count(0, rays, training))

    def _built(self, threshold: float | None) -> "nn.Module":
        from tomoloom_plugins.learn.networks.unrolled import GradientStep, UnrolledDescent

        layers = [GradientStep(self.widths[0], self.activation, threshold) for _ in range(self.layer_count)]
        return UnrolledDescent(layers, self.iterations)


class Ista(Descent):
    """Unrolled gradient descent with a learned regularizer and a soft threshold. Untrained, it is ISTA."""

    name = "ista"
    threshold: NonNegativeFloat = 0.001
    """The soft threshold before the training, as a share of the image's typical value."""

    def build(self, image_shape: Shape, data_shape: Shape) -> "nn.Module":
        return self._built(self.threshold)


class PrimalDual(_Unrolled, UNetSize):
    """Learned Primal-Dual (Adler and Oktem 2018), with a filtered adjoint and U-Nets as its blocks."""

    name = "primal_dual"
    dual_width: Width = 16
    """The channels of the block that works on the data."""
    dual_limit: PositiveFloat = 8
    """How far that block may raise or lower a ray's weight. Without a limit, its feedback can overflow."""
    start: NamedNetwork | None = None
    """A network whose image the iterations begin with. By default they begin with the filtered adjoint."""

    @model_validator(mode="after")
    def _starts_from_the_scan(self) -> Self:
        if self.start and not (self.start.takes_scan and self.start.makes_image):
            raise ValueError(f"`start` must make an image from a scan, which `{self.start.name}` does not")
        return self

    def build(self, image_shape: Shape, data_shape: Shape) -> "nn.Module":
        from tomoloom_plugins.learn.networks.unrolled import PrimalDualStep, UnrolledPrimalDual

        start = self.start.build(image_shape, data_shape) if self.start else None
        dual = UNetSize(widths=[self.dual_width], depth=0, fold=self.fold, activation=self.activation)
        layers = [PrimalDualStep(self, dual, self.dual_limit, bool(self.start)) for _ in range(self.layer_count)]
        return UnrolledPrimalDual(start, layers, self.iterations)

    def feature_count(self, pixels: int, rays: int, training: bool) -> float:
        kept = self.iterations if training else 1
        per_ray = 2 + self.dual_width / self.fold**2  # with the residual and the data
        return kept * (self.features_per_pixel(training) * pixels + per_ray * rays)


class _WithUNet(Network, UNetSize):
    def feature_count(self, pixels: int, rays: int, training: bool) -> float:
        return self.features_per_pixel(training) * pixels


class FbpUnet(_WithUNet):
    """The filtered back-projection plus a U-Net's correction (Jin et al. 2017). It can train on patches."""

    name = "unet"
    takes = "fbp"

    def build(self, image_shape: Shape, data_shape: Shape) -> "nn.Module":
        from tomoloom_plugins.learn.networks.on_images import Correction

        return Correction(self)


class Denoiser(_WithUNet):
    """A U-Net that is told the noise's strength, for the prior `learned_denoiser`."""

    name = "denoiser"
    takes = "noisy image"

    def build(self, image_shape: Shape, data_shape: Shape) -> "nn.Module":
        from tomoloom_plugins.learn.networks.on_images import UNetDenoiser

        return UNetDenoiser(self)


class Shrinkage(Network, _OneLevel):
    """Convolves, thresholds and convolves back, for the prior `learned_denoiser`."""

    name = "shrinkage"
    takes = "noisy image"
    activation: Activation | None = None
    """Takes the place of the soft threshold. A spline starts as that threshold."""

    def build(self, image_shape: Shape, data_shape: Shape) -> "nn.Module":
        from tomoloom_plugins.learn.networks.on_images import ShrinkageDenoiser

        return ShrinkageDenoiser(self.widths[0], self.activation)

    def feature_count(self, pixels: int, rays: int, training: bool) -> float:
        return self.features_per_pixel(self.activation) * pixels


class _ForTask(Network):
    learns = False

    def build(self, image_shape: Shape, data_shape: Shape) -> "nn.Module":
        from tomoloom_plugins.learn.networks.on_images import Unchanged

        return Unchanged("image")


class PlainFbp(_ForTask):
    """No network: the `task` gets the filtered back-projection."""

    name = "fbp"
    takes = "fbp"


class PlainImage(_ForTask):
    """No network: the `task` gets the `image` of an earlier step. The stage `unet` applies such weights."""

    name = "image"
    takes = "image"


class Direct(_ForTask):
    """No network: the `task` gets the sinogram, and classifies each slice from it."""

    name = "direct"
    takes = "data"
    fixed_size = True
    makes_image = False
    formerly: ClassVar = {"filtered": False}
    filtered: bool = True
    """Each view first passes a ramp filter. Without it, a small flaw's trace is lost in the object's own shadow."""

    def build(self, image_shape: Shape, data_shape: Shape) -> "nn.Module":
        from tomoloom_plugins.learn.networks.on_images import Filtered, Unchanged

        return Filtered() if self.filtered else Unchanged("data")


NETWORKS = [
    Dense,
    Filter,
    Fourier,
    Svd,
    Descent,
    Ista,
    PrimalDual,
    FbpUnet,
    Shrinkage,
    Denoiser,
    PlainFbp,
    PlainImage,
    Direct,
    Refiner,
]

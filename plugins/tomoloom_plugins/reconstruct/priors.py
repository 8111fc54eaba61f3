"""The built-in priors. Sizes such as `corner` are shares of the image's typical value, so they have no unit."""

from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import Field, PositiveFloat

from tomoloom.arrays import library, via_host
from tomoloom.prior import Constraint, Domain, Huber, Penalty, Potential, Power, Prior, Transform
from tomoloom_plugins.reconstruct.potentials import Fair, Hyperbolic

Terms = list[Penalty | Constraint]

_GAUSSIAN_REACH = 4  # standard deviations, at which SciPy cuts its filter off


class _Penalty(Prior):
    strength: PositiveFloat = 1
    """How much this prior counts, beside the other priors."""
    on: Literal["image", "gradient", "wavelet"] = "image"
    """What the prior applies to: the values, their differences from their neighbors, or their Haar details."""
    reference: Path | None = None
    """A volume on the same grid. The prior then applies to the difference from it."""

    def _penalty(self, potential: Potential, domain: Domain, share: float = 1, isotropic: bool = False) -> Penalty:
        transform = {"image": Transform(), "gradient": domain.gradient, "wavelet": domain.wavelet}[self.on]
        reference = domain.load(self.reference) / domain.scale if self.reference else None
        is_one_vector = isotropic and self.on == "gradient"
        return Penalty(potential, transform, self.strength * share, is_one_vector, reference)


class Lp(_Penalty):
    """The sum of |values|^p / p."""

    name = "lp"
    p: float = Field(1.5, ge=1, le=2)
    """The exponent. 1 gives `l1`, and 2 gives `l2`."""

    def terms(self, domain: Domain) -> Terms:
        return [self._penalty(Power(self.p), domain)]


class L1(_Penalty):
    """The sum of absolute values. It favors images in which most values are zero."""

    name = "l1"

    def terms(self, domain: Domain) -> Terms:
        return [self._penalty(Power(1), domain)]


class L2(_Penalty):
    """Half the sum of squares. It favors images in which all values are small."""

    name = "l2"

    def terms(self, domain: Domain) -> Terms:
        return [self._penalty(Power(2), domain)]


class WaveletSparsity(L1):
    """The sum of |details| in two levels of the undecimated Haar transform.

    The transform wraps around at the borders.
    """

    name = "wavelet"
    on: Literal["wavelet"] = "wavelet"


class ElasticNet(_Penalty):
    """A mix of l1 and l2."""

    name = "elastic_net"
    l1_share: float = Field(0.5, gt=0, lt=1)
    """The share of l1 in the mix. The rest is l2."""

    def terms(self, domain: Domain) -> Terms:
        return [self._penalty(Power(1), domain, self.l1_share), self._penalty(Power(2), domain, 1 - self.l1_share)]


class TotalVariation(_Penalty):
    """The sum of the gradient's length, in 3D: the image is flat between sharp edges."""

    name = "tv"
    on: Literal["gradient"] = "gradient"

    def terms(self, domain: Domain) -> Terms:
        return [self._penalty(Power(1), domain, isotropic=True)]


class HuberPrior(_Penalty):
    """Like l2 below `corner`, and like tv above: edges stay, and slopes do not become stairs."""

    name = "huber"
    on: Literal["image", "gradient", "wavelet"] = "gradient"
    corner: PositiveFloat = 0.05
    """Where the penalty turns from a square into a line, as a share of the image's typical value."""

    def terms(self, domain: Domain) -> Terms:
        return [self._penalty(self.potential(), domain, isotropic=True)]

    def potential(self) -> Potential:
        return Huber(self.corner)


class HyperbolicPrior(HuberPrior):
    """sqrt(t^2 + corner^2): Huber's shape with a smooth corner."""

    name = "hyperbolic"

    def potential(self) -> Potential:
        return Hyperbolic(self.corner)


class FairPrior(HuberPrior):
    """t - corner log(1 + t / corner): Huber's shape with a very wide corner."""

    name = "fair"

    def potential(self) -> Potential:
        return Fair(self.corner)


class Bounds(Prior):
    """Every value lies between `min` and `max`, which are in the image's units."""

    name = "bounds"
    min: float | None = 0
    """The lower bound. `null` leaves it to the stage's `nonnegative`."""
    max: float | None = None
    """The upper bound. By default there is none."""

    def terms(self, domain: Domain) -> Terms:
        low = None if self.min is None else self.min / domain.scale
        high = None if self.max is None else self.max / domain.scale
        return [Constraint(low, high)]


class Support(Prior):
    """The image is held at zero where a mask is zero."""

    name = "support"
    mask: Path
    """A volume on the same grid."""

    def terms(self, domain: Domain) -> Terms:
        mask = domain.load(self.mask)
        return [Constraint(support=library(mask).astype(mask != 0, mask.dtype))]


class Denoiser(Prior):
    """Favors images that a denoising filter would leave unchanged."""

    name = "denoiser"
    kind: Literal["median", "gaussian"] = "median"
    """The filter."""
    radius: int = Field(1, ge=1, le=5)
    """In voxels: the median's reach, or the Gaussian's standard deviation."""
    strength: PositiveFloat = 1
    """How much this prior counts, beside the other priors."""

    def terms(self, domain: Domain) -> Terms:
        from scipy import ndimage

        if self.kind == "median":
            denoise = partial(ndimage.median_filter, size=2 * self.radius + 1)
            halo = self.radius
        else:
            denoise = partial(ndimage.gaussian_filter, sigma=self.radius)
            halo = _GAUSSIAN_REACH * self.radius
        return [Penalty(Power(2), weight=self.strength, denoiser=partial(via_host, denoise, halo=halo))]


PRIORS = [
    L1,
    L2,
    Lp,
    WaveletSparsity,
    ElasticNet,
    TotalVariation,
    HuberPrior,
    HyperbolicPrior,
    FairPrior,
    Bounds,
    Support,
    Denoiser,
]

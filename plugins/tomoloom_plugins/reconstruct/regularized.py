"""Stages that minimize a data term plus weighted priors."""

from typing import Literal

from pydantic import Field, NonNegativeFloat

from tomoloom.prior import NamedPrior, Prior
from tomoloom_plugins.reconstruct.minimize import Minimize
from tomoloom_plugins.reconstruct.priors import L2, HuberPrior, TotalVariation

CORNER = 0.03
"""The default of `tv`. A plain choice; benchmarks/quality.py scores `tv` with it."""


class Regularized(Minimize):
    """Minimize a data term plus the weighted sum of any priors, by any algorithm.

    It minimizes `data(H f) + weight * R(f)`, as do `tv` and `tikhonov`. The image is first divided by its typical
    value, and the data term by its mean curvature. So results do not change with the units of length or attenuation.

    ```yaml
    steps:
      - phantom: {size: 64, slices: 4}
      - scan: {photons: 1e4, geometry: {angles_deg: {stop: 180, count: 24}}}
      - normalize
      - regularized:
          priors: [huber, {wavelet: {strength: 0.3}}, {bounds: {min: 0, max: 0.4}}]
          data_term: poisson
      - compare
    ```

    For line integrals that did not come from `normalize`, the data term `weighted` estimates how the noise grows with
    them. `robust` is linear past three standard deviations, and `kullback_leibler` needs `pdhg`. Step sizes are
    automatic. `gradient_descent` and `ista` take small steps, so give them a smaller `tolerance`.

    `weight: auto` tries weights on 8 central slices that hold the object, or for a helix or a tilted scan on the whole
    volume. Each trial starts from the last one's result, and takes at most 150 iterations. The report plots them.

    - `holdout` best predicts every eighth view when those are left out. It then takes 1.4 times that weight, since data
      hardly show fine noise. With few views, it takes the largest that predicts up to 4% worse.
    - `gcv` takes its degrees of freedom from a second, nudged solve.
    - `discrepancy` tends to smooth too much.
    - `lcurve` takes the sharpest bend within a factor of 2 of `holdout`'s weight, since clean data have no corner.

    A crack hardly changes a prediction, so in a uniform part the best weight would erase it. The weight of a prior that
    keeps edges is therefore held to 1.2 times the noise. A crack that is five times FBP's noise then keeps over half
    its depth.
    """

    name = "regularized"
    priors: list[NamedPrior] = Field([TotalVariation()], min_length=1)
    """Each a name, or a name with parameters. `tomoloom stages` lists them."""

    def chosen_priors(self) -> list[Prior]:
        return list(self.priors)


class Tikhonov(Minimize):
    """Least squares with a quadratic prior: a smooth image."""

    name = "tikhonov"
    on: Literal["gradient", "image"] = "gradient"
    """Whether the prior keeps the image's gradient small, or its values."""
    nonnegative: bool | None = False
    """Whether to keep the image at or above zero. It is then no longer linear in the data."""

    def chosen_priors(self) -> list[Prior]:
        return [L2(on=self.on)]


class Tv(Minimize):
    """Least squares with isotropic total variation in 3D: sharp edges from few or noisy views."""

    name = "tv"
    corner: NonNegativeFloat = CORNER
    """Slopes below this share of the image's typical value count by their square, as in `huber`. 0 is exact TV."""

    def chosen_priors(self) -> list[Prior]:
        return [HuberPrior(corner=self.corner) if self.corner else TotalVariation()]

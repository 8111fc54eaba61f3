"""Stages that minimize a data term plus weighted priors."""

from typing import Literal

from pydantic import Field, NonNegativeFloat

from tomoloom.prior import NamedPrior, Prior
from tomoloom_plugins.reconstruct.minimize import Minimize
from tomoloom_plugins.reconstruct.priors import L2, HuberPrior, TotalVariation

CORNER = 0.03
"""The default of `tv`. A plain choice; benchmarks/quality.py scores `tv` with it."""


class Regularized(Minimize):
    """Minimize a data term plus the weighted sum of any priors, by any algorithm."""

    name = "regularized"
    priors: list[NamedPrior] = Field([TotalVariation()], min_length=1)
    """Each a name, or a name with parameters. `tomoloom stages` lists them."""

    def chosen_priors(self) -> list[Prior]:
        return list(self.priors)


class Tikhonov(Minimize):
    """Least squares with a quadratic prior: a smooth image."""

    name = "tikhonov"
    on: Literal["gradient", "image"] = "gradient"
    """What is kept small."""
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

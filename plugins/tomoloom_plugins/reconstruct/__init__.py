"""Stages that turn projections into an image, and their priors."""

from tomoloom import hookimpl
from tomoloom_plugins.reconstruct.bayes import Bayes
from tomoloom_plugins.reconstruct.disc import Disc
from tomoloom_plugins.reconstruct.fbp import Fbp
from tomoloom_plugins.reconstruct.potts import Potts
from tomoloom_plugins.reconstruct.priors import PRIORS
from tomoloom_plugins.reconstruct.regularized import Regularized, Tikhonov, Tv
from tomoloom_plugins.reconstruct.unregularized import Cgls, Landweber, Mlem, Sart, Sirt, Tsvd


@hookimpl
def tomoloom_components() -> list[type]:
    return [Fbp, Landweber, Sirt, Sart, Cgls, Mlem, Tsvd, Regularized, Tikhonov, Tv, Bayes, Potts, Disc, *PRIORS]

"""Stages that turn projections into an image, with their priors and algorithms."""

from tomoloom import hookimpl
from tomoloom_plugins.reconstruct.algorithms import ALGORITHMS
from tomoloom_plugins.reconstruct.bayes import Bayes
from tomoloom_plugins.reconstruct.disc import Disc
from tomoloom_plugins.reconstruct.fbp import Fbp
from tomoloom_plugins.reconstruct.interior.overview import KeepOverview
from tomoloom_plugins.reconstruct.potts import Potts
from tomoloom_plugins.reconstruct.priors import PRIORS
from tomoloom_plugins.reconstruct.regularized import Regularized, Tikhonov, Tv
from tomoloom_plugins.reconstruct.try_center import TryCenter
from tomoloom_plugins.reconstruct.tsvd import Tsvd
from tomoloom_plugins.reconstruct.unregularized import Cgls, Landweber, Mlem, Sart, Sirt


@hookimpl
def tomoloom_components() -> list[type]:
    stages = [Fbp, Landweber, Sirt, Sart, Cgls, Mlem, Tsvd, Regularized, Tikhonov, Tv, Bayes, Potts, Disc]
    return [*stages, KeepOverview, TryCenter, *PRIORS, *ALGORITHMS]

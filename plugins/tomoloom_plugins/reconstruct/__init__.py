"""Stages that turn line integrals into an image. All work without parameters.

| Stage | Use it for |
|---|---|
| `fbp` | Many views and low noise. It is by far the quickest |
| `tv` | Few or noisy views, or a trajectory that is neither a circle nor a helix |
| `tikhonov` | A smooth image that is linear in the data |
| `regularized` | Any sum of priors, data term and algorithm |
| `sirt`, `sart`, `cgls`, `landweber`, `mlem`, `tsvd` | Fitting without a prior |
| `bayes` | An error bar on each voxel |
| `potts` | Objects of a few materials, from very few or noisy views |

The iterative stages without a prior stop early, which keeps the noise out. `iterations: auto` stops where held-out
views are predicted best, or where the fit is well inside the noise, and after 400 at most.

All iterative stages solve on a grid that is grown to hold all that the rays pass through, and crop it afterwards. A
long object adds slices. One that is wider than the detector takes up to 2.25 times the area, which `check` cannot
foresee. `tv` holds about 9 volumes and 4 copies of the data, and other priors up to 30 volumes.
"""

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

"""How much each line integral of a scan counts: in proportion to the photons that its ray let through."""

from typing import Literal

import numpy as np

from tomoloom.arrays.functions import Tensor, slabwise
from tomoloom.base.types import Array
from tomoloom.solvers.noise import noise_growth

Weighting = Literal["none", "smoothed", "exact"]
"""`exact` is each ray's own count, for the Poisson likelihood. It would bias least squares, which takes `smoothed`."""

_SMOOTHED_COLUMNS = 3  # a plain choice


def ray_weights(data: Tensor, weighting: Weighting, is_from_counts: bool) -> Tensor:
    """Relative to the open beam's. If the data are not known to come from counts, their noise tells how those fall."""
    from scipy.ndimage import uniform_filter1d

    if weighting == "none":
        return np.ones_like(data)
    if weighting == "exact":
        return np.exp(-data)
    growth = 1 if is_from_counts else noise_growth(data)

    def counts(views: Array) -> Array:
        weights = uniform_filter1d(views, _SMOOTHED_COLUMNS)
        weights *= -growth
        np.minimum(weights, 0, out=weights)
        return np.exp(weights, out=weights)

    return slabwise(counts, data)

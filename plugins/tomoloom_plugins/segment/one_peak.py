"""The doubt that an image holds no two classes at all."""

from tomoloom import Doubt, Outputs
from tomoloom.materials import Materials, Overview

TWO_PEAKS_FROM = 0.7
"""The share of the variance that lies between two classes. The best split of a single normal peak gives 0.64."""
_DISTINCT_NOISES = 8  # set on seeds under 3000 of benchmarks/lot


def one_peak_doubt(materials: Materials, overview: Overview) -> Outputs:
    """For a histogram with one peak. A small part, or one that fills the view, has one too, but is clear of noise."""
    if materials.contrast > _DISTINCT_NOISES * overview.noise:
        return {}
    return {"one_peak": Doubt("The image's values form one broad peak, so the classes may only split noise.", "scan")}

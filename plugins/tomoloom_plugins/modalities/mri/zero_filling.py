"""The classical reconstruction of undersampled k-space."""

import numpy as np

from tomoloom import Array, Scene
from tomoloom_plugins.modalities.method import Method
from tomoloom_plugins.modalities.mri.encoding import fourier, zero_filled
from tomoloom_plugins.modalities.mri.model import Mri

_LEAST_POWER = 1e-6  # of the highest, where no coil is sensitive; a plain choice


class ZeroFilling(Method):
    """The inverse Fourier transform of each coil, with zeros for what is missing, combined by the sensitivities."""

    name = "zero_filling"
    suits = Mri

    def estimate(self, model: Mri, scene: Scene) -> Array:
        maps = scene["sensitivities"].values
        conjugates = maps.conj()
        images = fourier(zero_filled(scene), inverse=True)
        combined = np.einsum("c...,c...", conjugates, images)
        power = np.einsum("c...,c...", conjugates, maps).real
        return (combined / (power + _LEAST_POWER * power.max()))[None]

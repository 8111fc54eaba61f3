"""The classical reconstruction of emission counts."""

from tomoloom import Array, Scene
from tomoloom_plugins.modalities.emission.model import Emission
from tomoloom_plugins.modalities.method import Method


class CorrectedFbp(Method):
    """Filtered back-projection, with Hann's window, of emission counts that are corrected for attenuation."""

    name = "corrected_fbp"
    suits = Emission

    def estimate(self, model: Emission, scene: Scene) -> Array:
        from tomoloom.operators import fbp

        corrected = scene["data"].values / model.operator(scene).survival
        return fbp(corrected, scene["scanner"], "hann")[None]

"""A trained denoiser as a prior."""

from functools import partial

from pydantic import Field, PositiveFloat

from tomoloom import Array, InputError, Scene
from tomoloom.prior import Constraint, Domain, Penalty, Power, Prior, via_host
from tomoloom_plugins.learn.weights import UsesWeights, Weights, card_of, load


class LearnedDenoiser(Prior, UsesWeights):
    """Favors images whose slices a trained denoiser would leave unchanged."""

    name = "learned_denoiser"
    weights: Weights = "denoiser"
    """The shipped `denoiser`, or a file."""
    noise: float = Field(0.1, gt=0, le=0.5)
    """The noise that the denoiser is told to remove, as a share of the image's typical value."""
    strength: PositiveFloat = 1
    """Its weight among the other priors."""

    def terms(self, domain: Domain) -> list[Penalty | Constraint]:
        network = card_of(self.weights, Scene()).network
        if network.takes != "noisy image":
            raise InputError(f"the weights are of a `{network.name}` network, which is no denoiser")
        return [Penalty(Power(2), weight=self.strength, denoiser=partial(via_host, self._denoised, halo=0))]

    def memory(self, pixels: int) -> int:
        return card_of(self.weights, Scene()).memory_to_apply(pixels)

    def _denoised(self, f: Array) -> Array:
        slices = f.reshape(-1, *f.shape[-2:])
        return load(self.weights, Scene()).denoise(slices, self.noise).reshape(f.shape)

"""An X-ray tube's spectrum, and how real materials attenuate it."""

from functools import lru_cache

import numpy as np
from pydantic import Field, NonNegativeFloat

from tomoloom import Array, InputError, Params

REFERENCE_KEV = 60
"""The energy at which a phantom's attenuations hold."""


class Spectrum(Params):
    kvp: float = Field(ge=20, le=500)
    """The voltage of a tungsten tube."""
    filters_mm: dict[str, NonNegativeFloat] = Field(default_factory=lambda: {"Al": 1.0})
    """Thickness by material."""

    def transmission(self, line_integrals: list[Array], materials: list[str]) -> Array:
        """The share of photons that passes, given each material's line integrals at the reference energy."""
        energies, photons = _tube(self.kvp)
        for material, thickness in self.filters_mm.items():
            photons = photons * np.exp(-attenuation_per_mm(material, energies) * thickness)
        ratios = np.array(
            [attenuation_per_mm(name, energies) / attenuation_per_mm(name) for name in materials], np.float32
        )
        shares, paths = (photons / photons.sum()).astype(np.float32), np.maximum(line_integrals, 0)
        total = np.zeros(paths.shape[1:], np.float32)
        for share, ratio in zip(shares[shares > 1e-7], ratios.T[shares > 1e-7], strict=True):
            total += share * np.exp(-np.tensordot(ratio, paths, 1))
        return total


def attenuation_per_mm(material: str, kev: Array | float = REFERENCE_KEV) -> Array:
    """Of an element at its usual density, or of one of xraydb's named materials."""
    import xraydb

    try:
        density = None if xraydb.find_material(material) else xraydb.atomic_density(material)
        return xraydb.material_mu(material, 1000 * np.asarray(kev, float), density) / 10
    except (ValueError, Warning):
        raise InputError(f"`{material}` is neither an element nor a material that xraydb names") from None


@lru_cache
def _tube(kvp: float) -> tuple[Array, Array]:
    import spekpy

    return spekpy.Spek(kvp=kvp, th=12, dk=kvp / 40).get_spectrum()

"""An X-ray tube's spectrum, and how real materials attenuate it."""

import warnings
from functools import lru_cache
from types import ModuleType
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from tomoloom import Array, InputError, Params

REFERENCE_KEV = 60
"""The energy at which a phantom's attenuations hold."""

_USUAL_PER_MM = {"Al": 0.075, "Ti": 0.345, "pmma": 0.0227}  # from xraydb, whose import would take a second
_SPEKPY_TO_MM = 1000**2 / 100  # its photons are for a square centimeter at one meter, and for each keV and mAs
_CESIUM_IODIDE_DENSITY = 4.51  # g/cm3

# Plain choices.
_ANODE_ANGLE_DEG = 12
_ENERGY_BINS = 40
_LEAST_SHARE = 1e-7  # of the photons; an energy with fewer is left out


class Exposure(Params):
    power_w: PositiveFloat
    """The tube's voltage times its current."""
    seconds: PositiveFloat
    """The exposure time of all views together."""


class Spectrum(Params):
    kvp: float = Field(ge=20, le=500)
    """The voltage of a tungsten tube."""
    filters_mm: dict[str, NonNegativeFloat] = Field(default_factory=lambda: {"Al": 1.0})
    """The thickness of each filter, by its material."""
    detector: Literal["counting", "integrating"] = "counting"
    """Whether all photons count alike, or each by its energy, as on a flat panel."""
    scintillator_mm: PositiveFloat | None = None
    """The thickness of the detector's cesium iodide, which hard photons may pass. By default it stops them all."""

    def transmission(self, line_integrals: list[Array], materials: list[str]) -> Array:
        """The share of the signal that passes, given each material's line integrals at the reference energy."""
        energies, shares = self._filtered()
        ratios = [attenuation_per_mm(name, energies) / attenuation_per_mm(name) for name in materials]
        ratios_by_energy = np.array(ratios, np.float32).T
        paths = np.maximum(line_integrals, 0)
        total = np.zeros(paths.shape[1:], np.float32)
        for share, ratio in zip(shares, ratios_by_energy, strict=True):
            if share > _LEAST_SHARE:
                total += share * np.exp(-np.tensordot(ratio, paths, 1))
        return total

    def fluence(self) -> float:
        """The photons that are detected in a square millimeter, 1 mm from the focus, for each joule in the tube."""
        _, photons = self._detected()
        kev_per_bin = self.kvp / _ENERGY_BINS
        joules_per_mas = self.kvp
        return float(photons.sum() * kev_per_bin * _SPEKPY_TO_MM / joules_per_mas)

    def _detected(self) -> tuple[Array, Array]:
        """The energies in keV, and the photons of each that pass the filters and are stopped by the detector."""
        energies, photons = _tube(self.kvp)
        for material, thickness in self.filters_mm.items():
            photons = photons * np.exp(-attenuation_per_mm(material, energies) * thickness)
        if self.scintillator_mm:
            photons = photons * -np.expm1(-_cesium_iodide_per_mm(self.kvp) * self.scintillator_mm)
        return energies, photons

    def _filtered(self) -> tuple[Array, Array]:
        """The energies in keV, and each one's share of the signal behind the filters."""
        energies, photons = self._detected()
        signal = photons * energies if self.detector == "integrating" else photons
        return energies, (signal / signal.sum()).astype(np.float32)


@lru_cache
def _xraydb() -> ModuleType:
    with warnings.catch_warnings():  # its import turns on every warning that the user has turned off
        import xraydb
    return xraydb


def attenuation_per_mm(material: str, kev: Array | float = REFERENCE_KEV) -> Array:
    """Of an element at its usual density, or of one of xraydb's named materials."""
    xraydb = _xraydb()
    try:
        density = None if xraydb.find_material(material) else xraydb.atomic_density(material)
        per_cm = xraydb.material_mu(material, 1000 * np.asarray(kev, float), density)
    except (ValueError, Warning):
        raise InputError(f"`{material}` is neither an element nor a material that xraydb names") from None
    return per_cm / 10


def usual_per_mm(material: str) -> float:
    """At the reference energy."""
    return _USUAL_PER_MM.get(material) or float(attenuation_per_mm(material))


@lru_cache
def _cesium_iodide_per_mm(kvp: float) -> Array:
    """At the energies of a tube."""
    energies, _ = _tube(kvp)
    return _xraydb().material_mu("CsI", 1000 * energies, _CESIUM_IODIDE_DENSITY) / 10


@lru_cache
def _tube(kvp: float) -> tuple[Array, Array]:
    import spekpy

    return spekpy.Spek(kvp=kvp, th=_ANODE_ANGLE_DEG, dk=kvp / _ENERGY_BINS).get_spectrum()

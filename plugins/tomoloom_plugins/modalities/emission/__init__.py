"""Emission tomography, as in PET."""

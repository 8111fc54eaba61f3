"""Point-spread functions from formulas, as (z, y, x). Lengths are in pixels, and the sums are not yet 1."""

import numpy as np

from tomoloom import Array

_GAUSSIAN_REACH = 3.5  # standard deviations; a plain choice


def gaussian(sigmas: Array, is_volume: bool) -> Array:
    z, y, x = (np.exp(-0.5 * (_offsets(_GAUSSIAN_REACH * sigma) / sigma) ** 2) for sigma in sigmas)
    if not is_volume:
        z = np.ones(1)
    return z[:, None, None] * y[:, None] * x


def disc(radius: float) -> Array:
    x = _offsets(radius + 0.5)
    return _coverage(radius, np.hypot(x, x[:, None]))[None]


def line(length: float, angle_deg: float) -> Array:
    """It is one pixel wide."""
    x = _offsets(length / 2 + 0.5)
    turned = (x + 1j * x[:, None]) * np.exp(-1j * np.radians(angle_deg))
    along = _coverage(length / 2, abs(turned.real))
    across = _coverage(0.5, abs(turned.imag))
    return (along * across)[None]


def _coverage(reach: float, distance: Array) -> Array:
    """The share of a pixel at this distance that lies within the reach."""
    return np.clip(reach + 0.5 - distance, 0, 1)


def _offsets(reach: float) -> Array:
    return np.arange(-int(reach), int(reach) + 1)

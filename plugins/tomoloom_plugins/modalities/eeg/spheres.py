"""Lead fields of a spherical head about the origin: (sensor, orientation, source), in SI units."""

import numpy as np

from tomoloom import Array

RADII, SIEMENS_PER_M = (0.90, 0.92, 0.97, 1.0), (0.33, 1.0, 0.004, 0.33)  # brain, fluid, skull and scalp
_TERMS = 60


def electric(
    electrodes: Array, sources: Array, radius: float, conductivities: tuple[float, ...] = SIEMENS_PER_M
) -> Array:
    """The potential of dipoles in concentric shells, as a series in Legendre's polynomials."""
    n = np.arange(1, _TERMS + 1)
    potential, current = np.ones(_TERMS), np.zeros(_TERMS)  # at the scalp, and then at each shell inward
    for outer, inner, sigma in zip(RADII[::-1], (*RADII[-2::-1], 1), conductivities[::-1], strict=True):
        falling = (n * potential - current / sigma) / (2 * n + 1)
        rising, falling = (potential - falling) * (inner / outer) ** n, falling * (outer / inner) ** (n + 1)
        potential, current = rising + falling, sigma * (n * rising - (n + 1) * falling)

    toward = electrodes / np.linalg.norm(electrodes, axis=1, keepdims=True)
    depth = np.linalg.norm(sources, axis=1) / radius
    outward = np.where(depth[:, None], sources, [0, 0, 1]) / np.where(depth, depth * radius, 1)[:, None]
    cosine = toward @ outward.T
    before, legendre, slope, radial, sideways = np.ones_like(cosine), cosine, np.ones_like(cosine), 0.0, 0.0
    for order, gain in zip(n, 1 / falling, strict=True):
        size = gain * depth ** (order - 1)
        radial, sideways = radial + size * order * legendre, sideways + size * slope
        slope = (order + 1) * legendre + cosine * slope
        before, legendre = legendre, ((2 * order + 1) * cosine * legendre - order * before) / (order + 1)
    field = (radial - cosine * sideways)[:, None] * outward.T + np.asarray(sideways)[:, None] * toward[..., None]
    return field / (4 * np.pi * conductivities[0] * radius**2)


def magnetic(sensors: Array, sources: Array) -> Array:
    """The field's radial part, to which the currents through the tissues add nothing (Sarvas 1987)."""
    outward = sensors / np.linalg.norm(sensors, axis=1, keepdims=True)
    apart = sensors[:, None] - sources
    return 1e-7 * (np.cross(apart, outward[:, None]) / np.linalg.norm(apart, axis=2, keepdims=True) ** 3).swapaxes(1, 2)

"""Lead fields of a spherical head about the origin: (sensor, orientation, source), in SI units."""

import numpy as np

from tomoloom import Array, in_parallel, spans

RADII, SIEMENS_PER_M = (0.90, 0.92, 0.97, 1.0), (0.33, 1.0, 0.004, 0.33)  # brain, fluid, skull and scalp
_TERMS, _PAIRS_AT_ONCE = 60, 2**15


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

    toward = (electrodes / np.linalg.norm(electrodes, axis=1, keepdims=True)).astype(np.float32)
    gains = (1 / (4 * np.pi * conductivities[0] * radius**2 * falling)).tolist()
    parts = spans(len(sources), 1 + _PAIRS_AT_ONCE // len(electrodes))
    return np.concatenate(in_parallel(lambda part: _series(toward, sources[part] / radius, gains), parts), axis=2)


def _series(toward: Array, sources: Array, gains: list[float]) -> Array:
    """On the unit sphere."""
    depth = np.linalg.norm(sources, axis=1).astype(np.float32)
    outward = (np.where(depth[:, None], sources, [0, 0, 1]) / np.where(depth, depth, 1)[:, None]).astype(np.float32)
    cosine = toward @ outward.T
    # n P_n - cosine P_n' = -P_(n-1)', and the slopes follow a recurrence of their own.
    before, slope, radial, sideways = np.zeros_like(cosine), np.ones_like(cosine), 0 * cosine, 0 * cosine
    for n, gain in enumerate(gains, 1):
        size = gain * np.maximum(depth ** (n - 1), 1e-15)  # tinier numbers are slow
        radial -= size * before
        sideways += size * slope
        before, slope = slope, (2 * n + 1) / n * cosine * slope - (n + 1) / n * before
    return radial[:, None] * outward.T + sideways[:, None] * toward[..., None]


def magnetic(sensors: Array, sources: Array) -> Array:
    """The field's radial part, to which the currents through the tissues add nothing (Sarvas 1987)."""
    outward = sensors / np.linalg.norm(sensors, axis=1, keepdims=True)
    apart = sensors[:, None] - sources
    return 1e-7 * (np.cross(apart, outward[:, None]) / np.linalg.norm(apart, axis=2, keepdims=True) ** 3).swapaxes(1, 2)

"""Lead fields of a spherical head about the origin: (sensor, orientation, source), in SI units."""

import numpy as np

from tomoloom import Array, in_parallel, spans

# Of the brain, the fluid, the skull and the scalp. They are MNE's defaults, and a test holds the potentials to MNE's.
RADII = (0.90, 0.92, 0.97, 1.0)
_SIEMENS_PER_M = (0.33, 1.0, 0.004, 0.33)
_MU_0_OVER_4_PI = 1e-7

# Plain choices.
_TERMS = 60
_PAIRS_AT_ONCE = 2**15
_LEAST_POWER = 1e-15  # tinier numbers are slow


def electric(electrodes: Array, sources: Array, radius: float) -> Array:
    """The potential of dipoles in concentric shells, as a series in Legendre's polynomials."""
    toward = (electrodes / np.linalg.norm(electrodes, axis=1, keepdims=True)).astype(np.float32)
    gains = _term_gains(radius).tolist()

    def of_sources(part: slice) -> Array:
        return _series(toward, sources[part] / radius, gains)

    parts = spans(len(sources), 1 + _PAIRS_AT_ONCE // len(electrodes))
    return np.concatenate(in_parallel(of_sources, parts), axis=2)


def magnetic(sensors: Array, sources: Array) -> Array:
    """The field's radial part, to which the currents through the tissues add nothing (Sarvas 1987)."""
    outward = sensors / np.linalg.norm(sensors, axis=1, keepdims=True)
    apart = sensors[:, None] - sources
    field = np.cross(apart, outward[:, None]) / np.linalg.norm(apart, axis=2, keepdims=True) ** 3
    return _MU_0_OVER_4_PI * field.swapaxes(1, 2)


def _term_gains(radius: float) -> Array:
    """From a source's term of each order n to the potential on the scalp.

    In each shell the potential has a part that rises as r^n, and one that falls as r^-(n + 1). They are followed
    inward from the scalp, where no current leaves. The falling part in the brain is the source's own.
    """
    n = np.arange(1, _TERMS + 1)
    potential = np.ones(_TERMS)
    current = np.zeros(_TERMS)
    inner_radii = (1.0, *RADII[:-1])  # the brain's parts are taken at the head's radius
    for shell in reversed(range(len(RADII))):
        conductivity = _SIEMENS_PER_M[shell]
        falling = (n * potential - current / conductivity) / (2 * n + 1)
        rising = (potential - falling) * (inner_radii[shell] / RADII[shell]) ** n
        falling = falling * (RADII[shell] / inner_radii[shell]) ** (n + 1)
        potential = rising + falling
        current = conductivity * (n * rising - (n + 1) * falling)
    return 1 / (4 * np.pi * _SIEMENS_PER_M[0] * radius**2 * falling)


def _series(toward: Array, sources: Array, gains: list[float]) -> Array:
    """On the unit sphere. As n P_n - cosine P_n' = -P_(n-1)', only the polynomials' slopes are needed."""
    distance = np.linalg.norm(sources, axis=1).astype(np.float32)
    outward = np.zeros(sources.shape, np.float32)
    outward[:, 2] = 1  # any direction serves for a source at the center
    is_off_center = distance > 0
    outward[is_off_center] = sources[is_off_center] / distance[is_off_center, None]
    cosine = toward @ outward.T
    slope_before = np.zeros_like(cosine)
    slope = np.ones_like(cosine)
    along_source = np.zeros_like(cosine)
    along_electrode = np.zeros_like(cosine)
    for n, gain in enumerate(gains, 1):
        size = gain * np.maximum(distance ** (n - 1), _LEAST_POWER)
        along_source -= size * slope_before
        along_electrode += size * slope
        next_slope = (2 * n + 1) / n * cosine * slope - (n + 1) / n * slope_before
        slope_before = slope
        slope = next_slope
    return along_source[:, None] * outward.T + along_electrode[:, None] * toward[..., None]

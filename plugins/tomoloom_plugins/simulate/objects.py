"""The simple phantoms, as solids within -1 to 1 along each axis, with the main material at attenuation 1."""

import numpy as np

from tomoloom_plugins.simulate.shapes import solid

Solids = list[list[float]]

# Plain choices, for the random ellipsoids.
_RADII = (0.05, 0.35)
_VALUES = (0.1, 0.6)
_FIELD_RADIUS = 0.9


def shepp_logan() -> Solids:
    """The three-dimensional head, with Toft's stronger contrasts."""
    return [
        solid((0, 0, 0), (0.69, 0.92, 0.81), 1),
        solid((0, -0.0184, 0), (0.6624, 0.874, 0.78), -0.8),
        solid((0.22, 0, 0), (0.11, 0.31, 0.22), -0.2, turn_deg=-18),
        solid((-0.22, 0, 0), (0.16, 0.41, 0.28), -0.2, turn_deg=18),
        solid((0, 0.35, -0.15), (0.21, 0.25, 0.41), 0.1),
        solid((0, 0.1, 0.25), (0.046, 0.046, 0.05), 0.1),
        solid((0, -0.1, 0.25), (0.046, 0.046, 0.05), 0.1),
        solid((-0.08, -0.605, 0), (0.046, 0.023, 0.05), 0.1),
        solid((0, -0.606, 0), (0.023, 0.023, 0.02), 0.1),
        solid((0.06, -0.605, 0), (0.023, 0.046, 0.02), 0.1),
    ]


def ellipsoids(count: int, height: float, random: np.random.Generator) -> Solids:
    """They may overlap, and lie within `height` of the middle where they fit."""
    solids = []
    for _ in range(count):
        a, b, c = random.uniform(*_RADII, 3)
        x, y = point_in_ring(0, _FIELD_RADIUS - max(a, b), random)
        z = random.uniform(-1, 1) * max(_FIELD_RADIUS * height - c, 0)
        value = random.uniform(*_VALUES)
        solids.append(solid((x, y, z), (a, b, c), value, turn_deg=random.uniform(0, 180)))
    return solids


def point_in_ring(inner: float, outer: float, random: np.random.Generator) -> tuple[float, float]:
    """Each place between the two radii is as likely as any other."""
    radius = np.sqrt(random.uniform(inner**2, outer**2))
    angle = random.uniform(0, 2 * np.pi)
    return radius * np.cos(angle), radius * np.sin(angle)

"""The built-in phantoms, as solids inside the unit cube, with the main material at attenuation 1."""

import numpy as np

from tomoloom import InputError
from tomoloom_plugins.simulate.shapes import solid

Solids = list[list[float]]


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
    solids = []
    for _ in range(count):
        a, b, c = random.uniform(0.05, 0.35, 3)
        x, y = _in_ring(0, 0.9 - max(a, b), random)
        z = random.uniform(-1, 1) * max(0.9 * height - c, 0)
        solids.append(solid((x, y, z), (a, b, c), random.uniform(0.1, 0.6), random.uniform(0, 180)))
    return solids


def casting(
    pores: int, inclusions: int, radii: tuple[float, float], inclusion_value: float, random: np.random.Generator
) -> tuple[Solids, float, Solids]:
    """A flanged bush with a bore and four bolt holes; its porosity in percent; and its pores alone."""
    body, bore, flange, bolt = 0.55, 0.18, 0.85, 0.07
    bottom, shoulder, top = -0.75, -0.45, 0.75
    pieces: list[tuple[float, ...]] = [
        (0, 0, body, shoulder, top, 1),
        (0, 0, flange, bottom, shoulder, 1),
        (0, 0, bore, bottom, top, -1),
    ]
    pieces += [(x, y, bolt, bottom, shoulder, -1) for x, y in ((0.7, 0), (-0.7, 0), (0, 0.7), (0, -0.7))]
    solids = [
        solid((x, y, (low + high) / 2), (radius, radius, (high - low) / 2), sign, form="cylinder")
        for x, y, radius, low, high, sign in pieces
    ]
    volume = sum(sign * np.pi * radius**2 * (high - low) for _, _, radius, low, high, sign in pieces)

    wall, hollow, voids = 0.04, 0.0, []
    placed: list[tuple[tuple[float, float, float], float]] = []
    for number, size in enumerate(np.exp(random.uniform(np.log(radii[0]), np.log(radii[1]), pores + inclusions))):
        for _ in range(1000 if 2 * (size + wall) < body - bore else 0):
            center = (
                *_in_ring(bore + size + wall, body - size - wall, random),
                random.uniform(bottom + size + wall, top - size - wall),
            )
            if all(np.linalg.norm(np.subtract(center, other)) > size + reach + wall for other, reach in placed):
                break
        else:
            raise InputError("the defects do not fit into the casting: ask for fewer or smaller ones")
        placed.append((center, size))
        axes, turn = ((size, size * random.uniform(0.7, 1), size * random.uniform(0.7, 1)), random.uniform(0, 180))
        solids.append(solid(center, axes, -1, turn))
        if number < pores:
            hollow += 4 / 3 * np.pi * float(np.prod(axes))
            voids.append(solids[-1])
        else:
            solids.append(solid(center, axes, inclusion_value, turn, material=1))
    return solids, 100 * hollow / volume, voids


def _in_ring(inner: float, outer: float, random: np.random.Generator) -> tuple[float, float]:
    radius, angle = np.sqrt(random.uniform(inner**2, outer**2)), random.uniform(0, 2 * np.pi)
    return radius * np.cos(angle), radius * np.sin(angle)

"""Random slices of cast parts, sound or scrap. They are drawn on the square from -1 to 1, as the other objects are.

A sound part has bores and small pores too, and its size and density vary, so no single total tells the two apart.
"""

import numpy as np

from tomoloom import Array
from tomoloom_plugins.learn.objects import filled, point_within
from tomoloom_plugins.learn.outlines import Random, wobbly

# Plain choices. The radii are shares of half the grid's width; on 64 pixels, a pore is scrap from 3.5 pixels across.
_BORE_RADIUS = (0.18, 0.26)
_SMALL_PORE_RADIUS = (0.015, 0.04)
_SCRAP_PORE_RADIUS = (0.055, 0.09)
_MOST_BORES = 2
_MOST_SMALL_PORES = 4
_SCRAP_SHARE = 0.5
_WALL = 0.03  # around every hole
_PLACES_TRIED = 30


def part(size: int, random: Random) -> tuple[Array, Array]:
    """An image with values up to 1, and a mask of the pore that makes it scrap, if it has one."""
    outline = wobbly(random, amount=random.uniform(0.03, 0.2))
    material = filled(outline * random.uniform(0.7, 0.95) / np.abs(outline).max(), size).copy()
    for _ in range(random.integers(_MOST_BORES + 1)):
        material &= ~_hole(material, random.uniform(*_BORE_RADIUS), random)
    for _ in range(random.integers(_MOST_SMALL_PORES + 1)):
        material &= ~_hole(material, random.uniform(*_SMALL_PORE_RADIUS), random)
    flaw = np.zeros_like(material)
    if random.random() < _SCRAP_SHARE:
        flaw = _hole(material, random.uniform(*_SCRAP_PORE_RADIUS), random)
    return np.float32(random.uniform(0.7, 1)) * (material & ~flaw), flaw


def _hole(material: Array, radius: float, random: Random) -> Array:
    """A disc with material all around it. The mask is empty if no such place is found."""
    size = len(material)
    axis = np.linspace(-1 + 1 / size, 1 - 1 / size, size)
    hole = np.zeros_like(material)
    for _ in range(_PLACES_TRIED):
        center = point_within(0.9 - radius, random)
        rows, columns = (
            slice(*axis.searchsorted([at - radius - _WALL, at + radius + _WALL])) for at in (center.imag, center.real)
        )
        distances = np.hypot(axis[rows, None] - center.imag, axis[columns] - center.real)
        if material[rows, columns][distances < radius + _WALL].all():
            hole[rows, columns] = distances < radius
            break
    return hole

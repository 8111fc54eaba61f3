"""Random closed outlines of about unit radius, for the holes in discs. A point is the complex number x + i y.

The ranges are plain choices, made with the discs of the Helsinki Tomography Challenge in view.
"""

import numpy as np

from tomoloom import Array

Random = np.random.Generator
CIRCLE = np.exp(2j * np.pi * np.arange(64) / 64)
_WAVE_ORDERS = np.arange(2, 8)[:, None]  # how many lobes each wave of a wobbly outline has


def direction(random: Random) -> complex:
    return complex(np.exp(2j * np.pi * random.random()))


def wobbly(random: Random, amount: float) -> Array:
    """A circle whose radius varies by about this share."""
    amplitudes = random.standard_normal((len(_WAVE_ORDERS), 2)) @ [[1], [1j]]
    waves = amplitudes * CIRCLE**_WAVE_ORDERS / _WAVE_ORDERS
    return CIRCLE * np.exp(amount * waves.real.sum(axis=0))


def _circle(random: Random) -> Array:
    return CIRCLE


def _ellipse(random: Random) -> Array:
    outline = wobbly(random, amount=0.06 * random.random())
    return _squeezed(outline, ratio=random.uniform(0.45, 0.95))


def _blob(random: Random) -> Array:
    outline = wobbly(random, amount=random.uniform(0.08, 0.4))
    return _squeezed(outline, ratio=random.uniform(0.5, 1))


def _slab(random: Random) -> Array:
    corners = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
    jitter = 0.25 * random.random()
    corners += jitter * (random.standard_normal(4) + 1j * random.standard_normal(4))
    shear = random.uniform(-0.35, 0.35)
    return _squeezed(corners + shear * corners.imag, ratio=random.uniform(0.25, 0.8))


def _polygon(random: Random) -> Array:
    corners = random.integers(3, 8)
    turns = (np.arange(corners) + random.uniform(-0.3, 0.3, corners)) / corners
    radii = random.uniform(0.7, 1.3, corners)
    return radii * np.exp(2j * np.pi * turns)


def _cross(random: Random) -> Array:
    arms = random.choice([3, 4, 4, 5])
    half_width = random.uniform(0.18, 0.4)
    lengths = random.uniform(0.9, 1.5, (arms, 1))
    # An arm along x has two outer corners, and the inner corner that it shares with the next arm.
    corners = lengths * [1, 1, 0] + half_width * np.array([-1j, 1j, 1j + 1 / np.tan(np.pi / arms)])
    headings = np.exp(2j * np.pi * np.arange(arms) / arms)
    return (corners * headings[:, None]).ravel()


def _worm(random: Random) -> Array:
    along = np.linspace(-1, 1, 24)
    bend = random.uniform(-1.5, 1.5)
    twist = random.uniform(-1.5, 1.5)
    heading = np.exp(1j * (bend * along + twist * along**2))
    step = random.uniform(0.1, 0.2)
    half_width = random.uniform(0.15, 0.4)
    spine = np.cumsum(heading) * step
    side = 1j * heading * half_width
    return np.r_[spine + side, (spine - side)[::-1]] - spine.mean()


def _squeezed(outline: Array, ratio: float) -> Array:
    return outline.real + 1j * ratio * outline.imag


SHAPES = {_circle: 0.12, _ellipse: 0.18, _blob: 0.24, _slab: 0.2, _polygon: 0.1, _cross: 0.08, _worm: 0.08}
"""Each draws an outline, and has this chance of being chosen."""

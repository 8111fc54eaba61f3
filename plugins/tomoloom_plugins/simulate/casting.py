"""A flanged bush with a bore and four bolt holes, within -1 to 1 along each axis, and the defects in its wall."""

from typing import NamedTuple

import numpy as np

from tomoloom import InputError
from tomoloom_plugins.simulate.fields import Triple
from tomoloom_plugins.simulate.objects import Solids, point_in_ring
from tomoloom_plugins.simulate.shapes import solid

# The numbers of its materials.
_INCLUSION = 1
_FIXTURE = 2

# Plain choices.
_BODY_RADIUS = 0.55
_BORE_RADIUS = 0.18
_FLANGE_RADIUS = 0.85
_BOLT_RADIUS = 0.07
_BOLT_HOLES = ((0.7, 0), (-0.7, 0), (0, 0.7), (0, -0.7))
_FIXTURE_RADIUS = 0.92
_BOTTOM = -0.75
_SHOULDER = -0.45
_TOP = 0.75
_CLEARANCE = 0.04  # of material around each defect
_FLATTEST = 0.7  # a pore's shortest axis over its longest
_CRACK_TILTS_DEG = (20, 70)  # a level or upright crack could lie between two planes of rays, which would miss it
_MOST_TRIES = 1000


class _Cylinder(NamedTuple):
    x: float
    y: float
    radius: float
    low: float
    high: float
    value: float

    @property
    def volume(self) -> float:
        """Negative for a hole."""
        return self.value * np.pi * self.radius**2 * (self.high - self.low)

    def as_solid(self, material: int = 0) -> list[float]:
        center = (self.x, self.y, (self.low + self.high) / 2)
        radii = (self.radius, self.radius, (self.high - self.low) / 2)
        return solid(center, radii, self.value, form="cylinder", material=material)


_BUSH = [
    _Cylinder(0, 0, _BODY_RADIUS, _SHOULDER, _TOP, 1),
    _Cylinder(0, 0, _FLANGE_RADIUS, _BOTTOM, _SHOULDER, 1),
    _Cylinder(0, 0, _BORE_RADIUS, _BOTTOM, _TOP, -1),
    *(_Cylinder(x, y, _BOLT_RADIUS, _BOTTOM, _SHOULDER, -1) for x, y in _BOLT_HOLES),
]


class Casting:
    """It starts sound, with its metal at attenuation 1. Each defect is put where it touches no other."""

    def __init__(self, random: np.random.Generator) -> None:
        self.solids: Solids = [piece.as_solid() for piece in _BUSH]
        self.voids: Solids = []
        """The pores and the cracks, which are among the solids too."""
        self._random = random
        self._void_volume = 0.0
        self._taken: list[tuple[Triple, float]] = []

    @property
    def porosity_percent(self) -> float:
        return 100 * self._void_volume / sum(piece.volume for piece in _BUSH)

    def add_pore(self, radius: float) -> None:
        center, radii, turn_deg = self._ellipsoid(radius)
        self._add_void(solid(center, radii, -1, turn_deg), 4 / 3 * np.pi * float(np.prod(radii)))

    def add_inclusion(self, radius: float, value: float) -> None:
        center, radii, turn_deg = self._ellipsoid(radius)
        self.solids.append(solid(center, radii, -1, turn_deg))
        self.solids.append(solid(center, radii, value, turn_deg, material=_INCLUSION))

    def add_crack(self, radius: float, width: float) -> None:
        """A void in the shape of a coin."""
        center = self._free_place(float(np.hypot(radius, width / 2)))
        turn_deg = self._random.uniform(0, 360)
        tilt_deg = self._random.uniform(*_CRACK_TILTS_DEG)
        crack = solid(center, (radius, radius, width / 2), -1, turn_deg, "cylinder", tilt_deg=tilt_deg)
        self._add_void(crack, np.pi * radius**2 * width)

    def add_fixture(self, value: float) -> None:
        """A round block, from the flange down to the end of the grid."""
        block = _Cylinder(0, 0, _FIXTURE_RADIUS, -1, _BOTTOM, value)
        self.solids.append(block.as_solid(_FIXTURE))

    def _add_void(self, void: list[float], volume: float) -> None:
        self.solids.append(void)
        self.voids.append(void)
        self._void_volume += volume

    def _ellipsoid(self, radius: float) -> tuple[Triple, Triple, float]:
        """The center, the radii and the turn in degrees of a random one, whose longest radius is this."""
        center = self._free_place(radius)
        second = radius * self._random.uniform(_FLATTEST, 1)
        third = radius * self._random.uniform(_FLATTEST, 1)
        return center, (radius, second, third), self._random.uniform(0, 180)

    def _free_place(self, radius: float) -> Triple:
        """A random place in the wall for a ball of this radius, which is then taken."""
        if 2 * (radius + _CLEARANCE) < _BODY_RADIUS - _BORE_RADIUS:
            for _ in range(_MOST_TRIES):
                center = self._place_in_wall(radius)
                if self._is_free(center, radius):
                    self._taken.append((center, radius))
                    return center
        raise InputError("the defects do not fit into the casting: ask for fewer or smaller ones")

    def _place_in_wall(self, radius: float) -> Triple:
        x, y = point_in_ring(_BORE_RADIUS + radius + _CLEARANCE, _BODY_RADIUS - radius - _CLEARANCE, self._random)
        z = self._random.uniform(_BOTTOM + radius + _CLEARANCE, _TOP - radius - _CLEARANCE)
        return x, y, z

    def _is_free(self, center: Triple, radius: float) -> bool:
        return all(
            np.linalg.norm(np.subtract(center, other)) > radius + other_radius + _CLEARANCE
            for other, other_radius in self._taken
        )

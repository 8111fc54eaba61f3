"""The flaws that can be seeded in a mesh, each as solids about its center."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from tomoloom import Array, Params
from tomoloom_plugins.simulate.fields import Triple
from tomoloom_plugins.simulate.objects import Solids
from tomoloom_plugins.simulate.shapes import solid

KINDS = ["pore", "crack", "sponge", "powder", "inclusion"]
"""Numbered as `measure` numbers them."""

# Plain choices.
_USUAL_VOXELS = {"pore": (0.75, 3.5), "crack": (4, 8), "sponge": (6, 9), "powder": (6, 9), "inclusion": (1, 4)}
_USUAL_VOID_PERCENT = {"sponge": 25, "powder": 40}
_CRACK_WIDTH_VOXELS = 0.5
_FLATTEST = 0.7  # a pore's shortest axis over its longest
_GRAIN_VOXELS = 2  # between the small pores of a sponge
_GRAINS_ACROSS = (4, 10)


class Flaws(Params):
    kind: Literal["pore", "crack", "sponge", "powder", "inclusion"] = "pore"
    """A round void, a coin-shaped one, a zone of small pores, a cavity with loose powder, or a dense grain."""
    count: int = Field(1, ge=0, le=2000)
    """How many there are."""
    diameter_mm: PositiveFloat | tuple[PositiveFloat, PositiveFloat] | None = None
    """The greatest extent, or its range. By default a few voxels, or what the walls have room for."""
    at_mm: Triple | None = None
    """The center's x, y and z, in the mesh's own coordinates. By default each flaw has a random place."""
    width_mm: PositiveFloat | None = None
    """The gap of a crack. By default half a voxel."""
    void_percent: float | None = Field(None, gt=0, le=50)
    """How much of a zone is void. By default 25 in sponge, and 40 in powder."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.at_mm and self.count > 1:
            raise ValueError("`at_mm` is the place of one flaw: list each on its own")
        if self.width_mm and self.kind != "crack":
            raise ValueError("only a crack has a `width_mm`")
        if self.void_percent and self.kind not in _USUAL_VOID_PERCENT:
            raise ValueError("only sponge and powder have a `void_percent`")
        return self

    def drawn(self, voxel_mm: float, room_mm: float, random: np.random.Generator) -> list["Flaw"]:
        """Their diameters are even in the logarithm. Those that were not given keep within the room."""
        usual = np.minimum(np.multiply(_USUAL_VOXELS[self.kind], voxel_mm), (room_mm / 2, room_mm))
        ends = np.log(self.diameter_mm or usual)
        diameters = np.exp(random.uniform(ends.min(), ends.max(), self.count))
        width = self.width_mm or _CRACK_WIDTH_VOXELS * voxel_mm
        void_share = (self.void_percent or _USUAL_VOID_PERCENT.get(self.kind, 100)) / 100
        return [Flaw(self.kind, diameter / 2, self.at_mm, width, void_share, voxel_mm) for diameter in diameters]


@dataclass(frozen=True)
class Flaw:
    kind: str
    radius: float
    at_mm: Triple | None
    crack_width: float
    void_share: float
    voxel_mm: float

    @property
    def reach(self) -> float:
        """The radius of the ball that holds it."""
        return float(np.hypot(self.radius, self.crack_width / 2)) if self.kind == "crack" else self.radius

    def voids(self, center: Array, turn: Array, random: np.random.Generator) -> Solids:
        """What it takes from a material of attenuation 1, in a part that is turned by this matrix."""
        at = tuple(center)
        if self.kind == "crack":
            x, y, z = turn @ random.standard_normal(3)
            turn_deg = np.degrees(np.arctan2(x, -y))
            tilt_deg = np.degrees(np.arctan2(np.hypot(x, y), z))
            return [solid(at, (self.radius, self.radius, self.crack_width / 2), -1, turn_deg, "cylinder", 0, tilt_deg)]
        if self.kind == "powder":
            return [solid(at, (self.radius,) * 3, -self.void_share)]
        if self.kind == "sponge":
            offsets, radius = self._grains(random)
            return [solid(tuple(center + turn @ offset), (radius,) * 3, -1) for offset in offsets]
        second, third = self.radius * random.uniform(_FLATTEST, 1, 2)
        return [solid(at, (self.radius, second, third), -1, random.uniform(0, 180))]

    def _grains(self, random: np.random.Generator) -> tuple[Array, float]:
        """The centers and the radius of a sponge's pores. Each keeps to its own cell of a lattice, so none overlap."""
        across = int(np.clip(2 * self.radius / (_GRAIN_VOXELS * self.voxel_mm), *_GRAINS_ACROSS))
        cell = 2 * self.radius / across
        radius = cell * float(np.cbrt(3 * self.void_share / (4 * np.pi)))
        lattice = (np.indices((across,) * 3).reshape(3, -1).T + 0.5) * cell - self.radius
        centers = lattice + random.uniform(-1, 1, lattice.shape) * (cell / 2 - radius)
        return centers[np.linalg.norm(centers, axis=1) + radius <= self.radius], radius

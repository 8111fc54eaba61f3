"""What is known of each cell of the overview, kept for the passes over the voxels."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import xarray as xr

from tomoloom import Array, Scene, template
from tomoloom.materials import Cells

INSIDE, SEED, ENCLOSED, UNSEEN = range(4)
"""What `Maps.place` holds."""


@dataclass(frozen=True)
class Maps:
    cells: Cells
    air: float
    padding: float
    is_porous: bool
    unevenness: float
    """Of the level, as a share of it."""
    centers: list[list[float]]
    """Of the bodies, as z, y and x in the grid's unit."""
    envelope_margins: list[float]
    """The shares by which a porous sample's envelope may be smaller and larger."""
    level: Array
    """That of sound material, over the air's."""
    ground: Array
    """That of what lies around the part there, such as a fixture, as a share of the material's."""
    noise: Array
    """Relative to that of most of the part."""
    tolerance: Array
    """How deep a streak may be there, as a share of the material's level."""
    overlooked: Array
    """How much of that is passed over, without even a hint."""
    cone: Array
    """How deep the artifacts of a cone beam may be."""
    level_face: Array
    """How dim a cone beam may leave the skin under a level face."""
    zones: Array
    """Over 1 in sponge and powder."""
    sound: Array
    """1 in the cells that lie well inside the material."""
    place: Array
    body: Array

    @classmethod
    def plain(cls, cells: Cells, **known: Any) -> Self:
        """Where nothing is known, the image is taken as it is."""
        zeros = np.zeros(cells.grid.shape, np.float32)
        maps = dict.fromkeys(_NAMES, zeros) | {"level": zeros + 1, "noise": zeros + 1}
        numbers = {"air": 0.0, "padding": 0.0, "is_porous": False, "unevenness": 0.0, "centers": []}
        return cls(cells, **{**maps, **numbers, "envelope_margins": [0.0, 0.0], **known})

    @classmethod
    def of(cls, scene: Scene, cells: Cells) -> Self:
        stored = scene["maps"]
        numbers = (stored.air, stored.padding, bool(stored.is_porous), stored.unevenness)
        return cls(cells, *numbers, stored.centers, stored.envelope_margins, *stored.values)

    @staticmethod
    def template(cells: Cells) -> xr.DataArray:
        return template(dict(zip(_DIMS, (len(_NAMES), *cells.grid.shape), strict=True)))

    def stored(self) -> xr.DataArray:
        values = np.array([getattr(self, name) for name in _NAMES], np.float32)
        numbers = {name: float(getattr(self, name)) for name in ("air", "padding", "is_porous", "unevenness")}
        lists = {"names": _NAMES, "centers": self.centers, "envelope_margins": self.envelope_margins}
        return xr.DataArray(values, dims=_DIMS, attrs=lists | numbers)

    @property
    def factors(self) -> Array:
        return np.array(self.cells.factors)


_NAMES = [field.name for field in fields(Maps) if field.type is Array]
_DIMS = ("map", "cell_z", "cell_y", "cell_x")

"""What a nominal says of the cells of the overview."""

from typing import NamedTuple

import numpy as np

from tomoloom import Array, Grid
from tomoloom.meshes import Nominal


class DesignedCells(NamedTuple):
    air: Array
    """Their centers lie in the nominal's air."""
    material: Array
    """They lie in its material, and its surface does not run through them."""
    bodies: Array
    centers: list[list[float]]
    """Of the parts, as z, y and x."""

    @classmethod
    def of(cls, nominal: Nominal, cells: Grid) -> "DesignedCells":
        mesh = nominal.mesh()
        inside = nominal.voxels(mesh, cells)
        middle = np.r_[mesh.bounds.mean(axis=0), 1]
        centers = (nominal.poses() @ middle)[:, 2::-1].tolist()
        return cls(~inside, inside & ~nominal.surface_voxels(mesh, cells), nominal.owners(), centers)

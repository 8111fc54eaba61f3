"""Keeps the cavities, channels and slits of the nominal out of the search for defects."""

import numpy as np

from tomoloom import Array, Grid
from tomoloom.materials import eroded, grown
from tomoloom.meshes import Nominal
from tomoloom_plugins.measure.search.codes import AIR, DIFFUSE, SEED, WIDE

_WIDE_REACH = 2  # voxels from wide air, in which its gray layer is known for air without the nominal


def mark_designed_air(marks: Array, block: slice, grid: Grid, nominal: Nominal, narrowest: int) -> None:
    """Changes the `marks` of a block of the grid.

    Wide air is left to spread from its seeds, as far as it really reaches. A gap that is too narrow for that, being
    under 2 * `narrowest` + 1 voxels wide, is air where it is drawn, give or take its blur and half the tolerance.
    """
    margin = max(round(nominal.tolerance_mm / max(grid.voxel_mm) / 2), 1)
    halo = 2 * narrowest + _WIDE_REACH + margin
    first = max(block.start - halo, 0)
    own = slice(block.start - first, block.stop - first)
    grid = grid.slab(slice(first, block.stop + halo))
    mesh = nominal.mesh()
    air = ~nominal.voxels(mesh, grid)
    gaps = (air | nominal.surface_voxels(mesh, grid)) & ~grown(eroded(air, narrowest), narrowest + _WIDE_REACH)
    if gaps.any():
        gaps = grown(gaps, margin)
    for plane, is_air, is_gap in zip(marks, air[own], gaps[own], strict=True):
        np.copyto(plane, SEED, where=is_air & (plane == WIDE))
        np.copyto(plane, AIR, where=(is_air | is_gap) & (plane >= DIFFUSE) & (plane < SEED))

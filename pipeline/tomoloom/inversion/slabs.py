"""How a stage that does filtered back-projection is cut into slabs."""

from math import prod

import numpy as np

from tomoloom.base.types import FLOAT_BYTES, THICKNESS, Array
from tomoloom.operators.analytic.plan import Method, Plan
from tomoloom.operators.analytic.stack import as_own_scan, circles_of
from tomoloom.operators.geometry import Geometry
from tomoloom.plugin.stage import Blocks

_BLEND_PLANES = 6  # for each circle of a stack: its limits, margins and weights


def slabs_of_fbp(beam: str) -> Blocks:
    """A cone's slabs overlap on the detector and its kernels vectorize along z, so thick slabs pay."""
    if beam == "cone":
        return Blocks("z", size=256, threaded=True)
    return Blocks("z", size=THICKNESS)


def slab_bytes(geometry: Geometry, thickness: int, method: Method = "auto") -> int:
    """The peak memory of the costliest slab, which lies at one end of the grid."""
    if len(circles := circles_of(geometry)) > 1:
        slices, *plane = geometry.grid.shape
        blend_bytes = FLOAT_BYTES * (min(thickness, slices) + _BLEND_PLANES * len(circles)) * prod(plane)
        return blend_bytes + max(slab_bytes(as_own_scan(geometry, views), thickness, method) for views in circles)
    plan = Plan.of(geometry, method)
    starts = {0, max(0, geometry.grid.shape[0] - thickness)}
    return max(plan.slab(slice(start, start + thickness)).peak_bytes() for start in starts)


def covered_slices(geometry: Geometry, method: Method = "auto") -> Array:
    """Whether it gives each slice: a helix leaves its ends out. Raises if the scan or the method does not suit."""
    circles = circles_of(geometry)
    helix = Plan.of(geometry if len(circles) == 1 else geometry.views(circles[0]), method).helix
    z = geometry.grid.axes[0]
    return helix.is_covered(z) if helix else np.ones(len(z), bool)

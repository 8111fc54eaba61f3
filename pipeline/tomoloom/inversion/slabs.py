"""How a stage that does filtered back-projection is cut into slabs."""

import numpy as np

from tomoloom.base.types import THICKNESS, Array
from tomoloom.operators.analytic.plan import Method, Plan
from tomoloom.operators.geometry import Geometry
from tomoloom.plugin.stage import Blocks


def slabs_of_fbp(beam: str) -> Blocks:
    """A cone's slabs overlap on the detector and its kernels vectorize along z, so thick slabs pay."""
    if beam == "cone":
        return Blocks("z", size=256, threaded=True)
    return Blocks("z", size=THICKNESS)


def slab_bytes(geometry: Geometry, thickness: int, method: Method = "auto") -> int:
    """The peak memory of the costliest slab, which lies at one end of the grid."""
    plan = Plan.of(geometry, method)
    starts = {0, max(0, geometry.grid.shape[0] - thickness)}
    return max(plan.slab(slice(start, start + thickness)).peak_bytes() for start in starts)


def covered_slices(geometry: Geometry, method: Method = "auto") -> Array:
    """Whether it gives each slice: a helix leaves its ends out. Raises if the scan or the method does not suit."""
    helix = Plan.of(geometry, method).helix
    z = geometry.grid.axes[0]
    return helix.is_covered(z) if helix else np.ones(len(z), bool)
